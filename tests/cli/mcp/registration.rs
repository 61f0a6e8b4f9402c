//! `mcp --print`, and a client that starts the server from it.

use std::process::Command;

use serde_json::{Value, json};

use super::{JOBS, next_week};
use crate::manual::project;
use crate::sandbox::{Ran, Sandbox};

#[test]
fn a_registration_spells_out_every_option_and_no_password() {
    let sandbox = Sandbox::new();
    let file = sandbox.write("it's $here/jobs.toml", JOBS);
    let (file, state) = (file.to_str().unwrap(), sandbox.path("state"));
    let print =
        |more: &str| sandbox.run(&format!("mcp --config \"it's \\$here/jobs.toml\" {more}"));
    let args =
        ["mcp", "--config", file, "--state-dir", state.to_str().unwrap(), "--timezone", "UTC"];
    for client in ["claude", "codex", "gemini"] {
        let line = print(&format!("--allow run,cards --print {client}")).expect(0).stdout;
        let words = shlex::split(&line).unwrap();
        assert_eq!(words[..3], [client, "mcp", "add"]);
        assert_eq!(
            words[words.len() - 11..],
            [&args[..], &["--allow", "cards", "--allow", "run"]].concat()
        );
    }
    assert_eq!(
        print("--print json").expect(0).json()["mcpServers"]["offpeak"]["args"],
        json!(args)
    );
    print("--print codex --database postgres://me@127.0.0.1/jobs").expect(0).prints("me@127");
    for address in ["me:hunter2@127.0.0.1/jobs", "me@127.0.0.1/jobs?password=hunter2"] {
        let ran = print(&format!("--print codex --database postgres://{address}")).expect(2);
        assert!(!ran.says(".pgpass").stderr.contains("hunter2"));
    }
    sandbox.run("mcp --print claude").expect(0).says("offpeak init");
}

#[test]
#[ignore = "needs Python and pip"]
fn the_official_client_library_is_served_in_both_revisions() {
    let library = Ran::of(&mut Command::new(project(".ci/install-mcp-client"))).expect(0).stdout;
    for (mode, revision) in [("auto", "2026-07-28"), ("legacy", "2025-11-25")] {
        let sandbox = Sandbox::with_jobs(JOBS);
        let registration = sandbox.run("mcp --allow cards --print json").expect(0).stdout;
        let date = next_week();
        let card = |id| json!({ "quota": "posts", "id": id, "date": date, "pin": true });
        let calls = json!([
            ["card_add", card("a")],
            ["card_add", card("b")],
            ["card_list", {}],
            ["pause", {}]
        ]);
        let mut client = sandbox.program("python3");
        client.env("PYTHONPATH", library.trim()).arg(project("tests/cli/mcp/official_client.py"));
        let seen = Ran::of(client.args([mode, &registration, &calls.to_string()])).expect(0).json();
        assert_eq!(seen["revision"], revision);
        assert!(seen["tools"].as_array().unwrap().contains(&"card_add".into()));
        let results: &[Value] = seen["results"].as_array().unwrap();
        assert_eq!(results[0]["structuredContent"]["state"], "queued");
        assert_eq!(results[1]["isError"], true);
        assert_eq!(results[2]["structuredContent"]["items"], sandbox.json("card list"));
        assert!(results[3]["refused"].as_str().unwrap().contains("--allow run"));
    }
}
