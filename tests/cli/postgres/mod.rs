//! Several hosts on one real PostgreSQL server.

mod access;
mod agents;
mod chains;
mod digest;
mod fleet;
mod moving;
mod outages;
mod publishing;
mod queue;

use std::ops::Deref;
use std::process::Command;

use serde_json::Value;

use crate::sandbox::{Background, Ran, Sandbox};

/// A machine of the fleet: its own name, jobs file and state directory.
struct Host {
    name: &'static str,
    sandbox: Sandbox,
}

impl Host {
    fn new(name: &'static str, url: &str, jobs: &str) -> Self {
        let host = Self { name, sandbox: Sandbox::new() };
        host.configure(url, jobs);
        host
    }

    fn configure(&self, url: &str, jobs: &str) {
        let draft = self.write("draft.toml", format!("database = \"{url}\"\n{jobs}"));
        std::fs::rename(draft, self.path("offpeak.toml")).unwrap();
    }

    fn command(&self, line: &str) -> Command {
        let mut command = self.sandbox.command(line);
        // A busy test machine must not pass for a frozen host.
        command.env("OFFPEAK_HOST", self.name).env("OFFPEAK_DATABASE_TIMEOUT", "3m");
        command.env("PGCONNECT_TIMEOUT", "180");
        command
    }

    fn run(&self, line: &str) -> Ran {
        Ran::of(&mut self.command(line))
    }

    fn spawn(&self, line: &str) -> Background {
        Background::of(&mut self.command(line))
    }

    #[track_caller]
    fn json(&self, line: &str) -> Value {
        self.run(&format!("--json {line}")).expect(0).json()
    }

    /// One field of each entry of the list that `line` prints.
    #[track_caller]
    fn column(&self, line: &str, field: &str) -> Vec<String> {
        let text = |entry: &Value| entry[field].as_str().unwrap_or_default().to_owned();
        self.json(line).as_array().unwrap().iter().map(text).collect()
    }
}

impl Deref for Host {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

/// A job that makes the file `began`, and goes on until `go` appears or its directory is gone.
const UNTIL_TOLD: &str =
    "sh -c 'echo x >> began; while [ -e began ] && [ ! -e go ]; do sleep 0.05; done'";
