name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - run: cargo clippy --workspace --all-targets --locked -- -D warnings
      - run: cargo run --locked -- doctor --self-test
      - run: cargo test --locked

  # With PostgreSQL, a browser, the shells, the package and the licences.
  everything:
    runs-on: ubuntu-latest
    container:
      image: rust:1.95-bookworm
      # The agent clients run in namespaces of their own.
      options: --init --privileged
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup component add clippy rustfmt
      - run: .ci/run
