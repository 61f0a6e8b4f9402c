//! `offpeak mcp`, as a client sees it.

mod limits;
mod registration;

use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdout, Stdio};

use offpeak_test_server::Server;
use serde_json::{Value, json};

use crate::daemon::{Daemon, await_lines};
use crate::processes::UNTIL_GO;
use crate::run::{await_verdict, verdicts};
use crate::sandbox::{Background, Sandbox};

const JOBS: &str = "quotas.posts.per_day = 1\n[jobs.copy]\ncommand = 'cat >> got; env > seen'\n";

fn next_week() -> String {
    (offpeak::os::clock::now() + jiff::SignedDuration::from_hours(7 * 24))
        .strftime("%F")
        .to_string()
}

/// A server, and the older revision's session with it.
struct Session {
    server: Background,
    answers: BufReader<ChildStdout>,
}

impl Session {
    fn open(sandbox: &Sandbox, flags: &str) -> Self {
        let mut command = sandbox.command(&format!("mcp {flags}"));
        command.env("OFFPEAK_DATABASE_TIMEOUT", "3m").env("PGCONNECT_TIMEOUT", "180");
        let mut server = Background::of(command.stdin(Stdio::piped()));
        let answers = BufReader::new(server.child().stdout.take().unwrap());
        let mut session = Self { server, answers };
        let client = json!({ "name": "test", "version": "1" });
        let hello =
            json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client });
        assert_eq!(session.ask("initialize", hello)["result"]["serverInfo"]["name"], "offpeak");
        session.send(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
        session
    }

    fn send(&mut self, message: Value) {
        writeln!(self.server.child().stdin.as_mut().unwrap(), "{message}").unwrap();
    }

    fn begin(&mut self, id: usize, tool: &str, arguments: Value) {
        let params = json!({ "name": tool, "arguments": arguments });
        self.send(json!({ "jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params }));
    }

    fn answer(&mut self) -> Value {
        let mut line = String::new();
        self.answers.read_line(&mut line).unwrap();
        serde_json::from_str(&line).unwrap()
    }

    fn ask(&mut self, method: &str, params: Value) -> Value {
        self.send(json!({ "jsonrpc": "2.0", "id": 0, "method": method, "params": params }));
        self.answer()
    }

    fn tools(&mut self) -> Vec<Value> {
        self.ask("tools/list", json!({}))["result"]["tools"].as_array().unwrap().clone()
    }

    #[track_caller]
    fn result(&mut self, tool: &str, arguments: Value, is_error: bool) -> Value {
        self.begin(0, tool, arguments);
        let answer = self.answer();
        let (result, text) = (&answer["result"], answer["result"]["content"][0]["text"].as_str());
        assert_eq!(result["isError"], is_error, "{tool}: {answer}");
        assert!(text.unwrap().len() <= 40_000);
        assert_eq!(text.unwrap().parse::<Value>().unwrap(), result["structuredContent"]);
        result["structuredContent"].clone()
    }

    #[track_caller]
    fn call(&mut self, tool: &str, arguments: Value) -> Value {
        self.result(tool, arguments, false)
    }

    /// The error and the next step of a call that must fail.
    #[track_caller]
    fn refusal(&mut self, tool: &str, arguments: Value) -> String {
        let error = self.result(tool, arguments, true);
        let [kind, message, next] =
            ["kind", "error", "next_step"].map(|it| error[it].as_str().unwrap());
        format!("{kind}: {message}; {next}")
    }
}

/// What a server with these flags lists.
pub fn tools(sandbox: &Sandbox, flags: &str) -> Vec<Value> {
    Session::open(sandbox, flags).tools()
}

#[test]
fn a_result_is_the_command_lines_json() {
    let sandbox = Sandbox::with_jobs(&format!(
        "{JOBS}[jobs.say]\ncommand = 'echo 日本語'\nschedule = '0 0 1 1 *'"
    ));
    sandbox.run("run say").expect(0);
    sandbox.run("card add posts --id a --date tomorrow --data '{\"n\": 1}'").expect(0);
    let mut session = Session::open(&sandbox, "");
    for (tool, arguments, line) in [
        ("why", json!({ "job": "say", "run": 1 }), "why say --run 1"),
        ("logs", json!({ "job": "say" }), "logs say"),
        ("history", json!({ "outcome": ["succeeded"] }), "history --outcome succeeded"),
        ("plan", json!({ "from": "2030-01-01", "days": 2 }), "plan --from 2030-01-01 --days 2"),
        ("job_list", json!({}), "job list"),
        ("card_list", json!({ "state": "queued", "quota": null }), "card list --state queued"),
    ] {
        let printed = sandbox.json(line);
        let expected = if printed.is_array() { json!({ "items": printed }) } else { printed };
        assert_eq!(session.call(tool, arguments), expected, "{tool}");
    }
    assert_eq!(session.call("digest", json!({ "since": "1h" }))["done"][0]["job"], "say");
    assert_eq!(session.call("status", json!({}))["jobs"], sandbox.json("status")["jobs"]);
    assert_eq!(session.call("quota_show", json!({ "days": "3" }))["items"][0]["quota"], "posts");
    assert!(session.call("logs", json!({ "job": "copy" })).to_string().contains("never started"));
    assert_eq!(session.server.finish().expect(0).stderr, "");
}

#[test]
fn a_card_goes_through_its_life_and_a_hold_only_extends() {
    let sandbox = Sandbox::with_jobs("quotas.posts.per_day = 5");
    let mut session = Session::open(&sandbox, "--allow cards");
    let card = |more: Value| {
        let mut card = json!({ "quota": "posts", "id": 42 });
        card.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        card
    };
    assert_eq!(session.call("card_add", card(json!({ "draft": true })))["state"], "draft");
    assert_eq!(session.call("card_add", card(json!({ "draft": true })))["existing"], true);
    assert!(session.refusal("card_start", card(json!({}))).starts_with("no_room"));
    let data = json!({ "title": "題" });
    assert_eq!(session.call("card_ready", card(json!({ "data": data })))["data"], data);
    assert_eq!(session.call("card_start", json!({ "quota": "posts" }))["id"], "42");
    assert!(session.refusal("card_start", card(json!({}))).contains("do not post"));
    assert_eq!(session.call("card_done", card(json!({ "source": "u/1" })))["state"], "done");

    session.call("card_add", card(json!({ "id": "b", "data": "[1]" })));
    let date = next_week();
    let moved = session.call("card_move", card(json!({ "id": "b", "date": date })));
    assert_eq!((&moved["date"], &moved["data"]), (&json!(date), &json!([1])));
    assert_eq!(session.call("card_cancel", card(json!({ "id": "b" })))["state"], "cancelled");

    let held_until = || sandbox.json("status")["quotas"][0]["held_until"].clone();
    session.call("quota_hold", json!({ "quota": "posts", "for": "3d" }));
    let first = held_until();
    session.call("quota_hold", json!({ "quota": "posts", "until": "3pm (Asia/Tokyo)" }));
    session.refusal("quota_hold", json!({ "quota": "posts", "lift": true }));
    session.refusal("quota_hold", json!({ "quota": "posts" }));
    assert!(first.is_string() && held_until() == first);
}

#[test]
fn runs_are_queued_cancelled_stopped_retried_and_acknowledged() {
    let sandbox = Sandbox::with_jobs(&format!(
        "{JOBS}[jobs.long]\ncommand = 'echo >> began; {UNTIL_GO}'\n[jobs.bad]\ncommand = 'test -e mended'"
    ));
    let mut session = Session::open(&sandbox, "--allow run");
    let later = json!({ "job": "copy", "at": "in 2h", "id": "x" });
    let queued = session.call("queue_add", later.clone());
    assert!(queued["notes"][0].as_str().unwrap().contains("no daemon"));
    assert_eq!(session.call("queue_add", later)["existing"], true);
    let cancelled = session.call("queue_cancel", json!({ "run": [queued["id"]] }));
    assert_eq!(cancelled["items"][0]["reason"], "cancelled");

    let daemon = Daemon::start(&sandbox);
    session.call("queue_add", json!({ "job": "long" }));
    await_lines(&sandbox, "began", 1);
    assert_eq!(session.call("stop", json!({ "job": "long" }))["items"][0]["reason"], "stopped");

    sandbox.run("run bad").expect(1);
    assert_eq!(session.call("ack", json!({ "match": ["b*"] }))["items"][0]["job"], "bad");
    sandbox.write("mended", "");
    session.call("retry", json!({ "job": "bad" }));
    await_verdict(&sandbox, "bad", "succeeded");

    assert_eq!(
        session.call("pause", json!({ "job": "bad", "for": "1h", "note": "n" }))["note"],
        "n"
    );
    sandbox.run("run bad").expect(0);
    assert_eq!(verdicts(&sandbox, "bad").last().unwrap(), "skipped/paused");
    assert_eq!(session.call("resume", json!({ "job": "bad" }))["items"][0]["job"], "bad");
    daemon.stop();
}

#[test]
fn jobs_are_defined_with_the_flags_of_run() {
    let sandbox = Sandbox::with_jobs(JOBS);
    let mut session = Session::open(&sandbox, "--allow define");
    let text = "-a\"\n[jobs.other]\ncommand = 'x'";
    let job = json!({
        "name": "new", "command": ["printf", "%s", text], "schedule": ["03:00", "15:00"], "retries": 2,
        "priority": -1, "env": ["A=b=c"], "description": text, "set": { "catch_up": false },
    });
    assert_eq!(session.call("job_add", job)["next_starts"].as_array().unwrap().len(), 3);
    let keys = sandbox.json("job show new")["keys"].clone();
    assert_eq!([&keys["retries"], &keys["priority"]], [2, -1]);
    assert_eq!((&keys["description"], &keys["catch_up"]), (&json!(text), &json!(false)));
    assert_eq!(sandbox.run("run new").expect(0).stdout, text);

    let before = sandbox.read("offpeak.toml");
    let bad = session.refusal("job_set", json!({ "job": "new", "set": { "timeout": "soon" } }));
    assert!(bad.contains("soon") && bad.contains("left as it was"), "{bad}");
    let tried = session.call("job_remove", json!({ "job": "new", "dry_run": true }));
    assert!(tried["diff"].as_str().unwrap().contains("-[jobs.new]"));
    assert_eq!(sandbox.read("offpeak.toml"), before);
    session
        .call("job_set", json!({ "job": "new", "set": { "retries": null }, "command": "echo $A" }));
    assert_eq!(sandbox.run("run new").expect(0).stdout, "b=c\n");
    session.call("job_set", json!({ "job": "new", "set": r#"{"env.A": "d"}"# }));
    assert_eq!(sandbox.run("run new").expect(0).stdout, "d\n");
    session.call("job_remove", json!({ "job": "new" }));
    assert_eq!(sandbox.read("offpeak.toml").trim(), JOBS.trim());

    let daemon = Daemon::start(&sandbox);
    let once = json!({ "job": "once", "command": ["sh", "-c", "echo $A > once"], "env": "A=1" });
    sandbox.run(&format!("queue wait {}", session.call("queue_add", once)["id"])).expect(0);
    assert_eq!(sandbox.read("once"), "1\n");
    daemon.stop();
}

#[test]
fn an_agents_log_is_a_transcript() {
    let sandbox =
        Sandbox::with_jobs("[jobs.a]\nagent = 'claude'\nneeds = []\ncommand = 'cat stream'");
    let text = json!({ "type": "assistant", "message": { "content": [{ "type": "text", "text": "All done" }] } });
    let end = json!({ "type": "result", "is_error": false, "result": "All done" });
    sandbox.write("stream", format!("{text}\n{end}\n"));
    sandbox.run("run a").expect(0);
    let log = Session::open(&sandbox, "").call("logs", json!({ "job": "a" }));
    let text = log["text"].as_str().unwrap();
    assert!(text.contains("All done") && !text.contains("is_error"), "{text}");
}

fn sixteen_servers_book_at_once(database: &str) {
    let sandbox = Sandbox::with_jobs(&format!("{database}quotas.posts.per_day = 3"));
    let mut sessions = Vec::from_iter((0..16).map(|_| Session::open(&sandbox, "--allow cards")));
    let date = next_week();
    for (server, session) in sessions.iter_mut().enumerate() {
        let card = |id, pin| json!({ "quota": "posts", "id": id, "date": date, "pin": pin });
        session.begin(1, "card_add", card(format!("pinned-{server}"), true));
        session.begin(2, "card_add", card(format!("free-{server}"), false));
        session.begin(3, "card_add", card("shared".into(), false));
    }
    let answers = sessions.iter_mut().flat_map(|session| [(); 3].map(|()| session.answer()));
    let results =
        Vec::from_iter(answers.map(|answer| answer["result"]["structuredContent"].clone()));
    assert!(
        results.iter().all(|it| it["state"] == "queued" || it["kind"] == "no_room"),
        "{results:?}"
    );
    let cards = sandbox.json("card list").as_array().unwrap().clone();
    assert_eq!(cards.len(), results.iter().filter(|it| it["existing"] == false).count());
    assert_eq!(cards.iter().filter(|card| card["pinned"] == false).count(), 17);
    let on_its_date = |card: &Value| cards.iter().filter(|it| it["date"] == card["date"]).count();
    assert_eq!(cards.iter().map(on_its_date).max(), Some(3));
}

#[test]
fn sixteen_servers_never_overbook() {
    sixteen_servers_book_at_once("");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn sixteen_servers_never_overbook_on_postgres() {
    let server = Server::start();
    sixteen_servers_book_at_once(&format!("database = '{}'\n", server.url()));
}

#[test]
fn a_client_that_leaves_or_sends_nonsense_harms_nothing() {
    let sandbox = Sandbox::with_jobs(JOBS);
    assert_eq!(sandbox.run("mcp").expect(0).stdout, "");
    let mut session = Session::open(&sandbox, "--allow cards");
    session.send(json!({ "jsonrpc": "2.0", "id": 7, "method": "no/such" }));
    assert_eq!(session.answer()["error"]["code"], -32601);
    sandbox.write("offpeak.toml", "[broken");
    assert!(session.refusal("job_list", json!({})).contains("offpeak.toml:1"));
    sandbox.write("offpeak.toml", JOBS);
    session.begin(1, "card_add", json!({ "quota": "posts", "id": "last" }));
    session.server.finish().expect(0);
    assert_eq!(sandbox.json("card list")[0]["id"], "last");
}
