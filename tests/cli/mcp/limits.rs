//! What a client cannot do, and what it is told.

use serde_json::{Value, json};

use super::{JOBS, Session, next_week};
use crate::daemon::Daemon;
use crate::sandbox::Sandbox;

const READ: &str = "status why logs history digest plan job_list quota_show card_list";
const GROUPS: [(&str, &str); 3] = [
    ("cards", "card_add card_ready card_start card_done card_move card_cancel quota_hold"),
    ("run", "queue_add queue_cancel retry pause resume stop ack"),
    ("define", "job_add job_set job_remove queue_add"),
];

fn names(tools: &[Value]) -> String {
    Vec::from_iter(tools.iter().map(|tool| tool["name"].as_str().unwrap())).join(" ")
}

#[test]
fn a_tool_that_is_not_allowed_is_neither_listed_nor_called() {
    let sandbox = Sandbox::with_jobs(JOBS);
    assert_eq!(names(&Session::open(&sandbox, "").tools()), READ);
    for (group, own) in GROUPS {
        let mut session = Session::open(&sandbox, &format!("--allow {group}"));
        assert_eq!(names(&session.tools()), format!("{READ} {own}"));
        let all = GROUPS.iter().flat_map(|(_, tools)| tools.split(' '));
        for tool in all.filter(|tool| own.split(' ').all(|it| it != *tool)) {
            session.begin(1, tool, json!({}));
            let error = session.answer()["error"].clone();
            assert!(error["message"].as_str().unwrap().contains("--allow"), "{tool}: {error}");
        }
    }
    assert!(!sandbox.path("state").exists());
    sandbox.run("mcp --allow everything").expect(2).says("define");
}

#[test]
fn no_argument_brings_in_a_command_a_file_or_a_variable() {
    let sandbox = Sandbox::with_jobs(JOBS);
    let secret = format!("@{}", sandbox.write("secret", "\"hidden\"").display());
    let mut session = Session::open(&sandbox, "--allow cards --allow run");
    for tool in session.tools() {
        assert_eq!(tool["inputSchema"]["additionalProperties"], false);
        for name in "command env env_file dir shell verify only_if needs ping user agent_arg \
                     prompt_file skip_dates config state_dir database quota_file"
            .split(' ')
        {
            let said =
                session.refusal(tool["name"].as_str().unwrap(), json!({ name: "touch ran" }));
            assert!(said.contains("has no argument"), "{said}");
        }
    }
    for job in ["touch", "--env=A=1", "copy -- touch ran"] {
        assert!(session.refusal("queue_add", json!({ "job": job })).contains("there is no job"));
    }
    for data in [secret.as_str(), "@-"] {
        let said =
            session.refusal("card_add", json!({ "quota": "posts", "id": "a", "data": data }));
        assert!(said.contains("not JSON") && !said.contains("hidden"), "{said}");
    }
    let inputs = [secret.as_str(), "@-", "--env=EXTRA=1", "$(touch ran)"];
    for input in inputs {
        session.call("queue_add", json!({ "job": "copy", "input": input, "id": input }));
    }
    let daemon = Daemon::start(&sandbox);
    sandbox.run("queue wait 1 2 3 4").expect(0);
    daemon.stop();
    assert_eq!(sandbox.read("got"), inputs.concat());
    assert!(!sandbox.read("seen").contains("EXTRA") && !sandbox.path("ran").exists());
}

#[test]
fn annotations_say_what_a_call_can_do() {
    let sandbox = Sandbox::with_jobs(JOBS);
    let mut session = Session::open(&sandbox, "--allow cards,run,define");
    let tools = session.tools();
    let with = |hint: &str, value: bool| {
        names(&Vec::from_iter(tools.iter().filter(|it| it["annotations"][hint] == value).cloned()))
    };
    assert_eq!(with("readOnlyHint", true), READ);
    assert_eq!(with("destructiveHint", false), format!("{READ} card_add card_start"));
    assert_eq!(with("openWorldHint", true), "retry resume job_add job_set queue_add");
    assert!(tools.iter().all(|tool| tool["description"].as_str().unwrap().len() < 2000));

    for tool in READ.split(' ') {
        let is_of_a_job = ["why", "logs"].contains(&tool);
        session.call(tool, if is_of_a_job { json!({ "job": "copy" }) } else { json!({}) });
    }
    assert!(!sandbox.path("state").exists(), "a tool that only reads wrote");
}

#[test]
fn an_error_says_what_to_do_next() {
    let sandbox = Sandbox::with_jobs(JOBS);
    let mut session = Session::open(&sandbox, "--allow cards,run");
    let date = next_week();
    let pinned = |id| json!({ "quota": "posts", "id": id, "date": date, "pin": true });
    session.call("card_add", pinned("a"));
    for (tool, arguments, words) in [
        ("card_add", pinned("b"), "`quota_show` says when there is room"),
        ("card_add", json!({ "quota": "post", "id": "b" }), "`posts`"),
        ("card_add", json!({ "quota": "posts" }), "call again with `id`"),
        ("card_add", json!({ "quota": "posts", "id": "b", "pin": "maybe" }), "true or false"),
        ("why", json!({ "job": "cpoy" }), "did you mean `copy`?"),
        ("history", json!({ "job": "cpoy" }), "did you mean `copy`?"),
        ("history", json!({ "limt": 3 }), "did you mean `limit`?"),
        ("plan", json!({ "days": 0 }), "from 1 to 31"),
        ("queue_add", json!({ "job": "copy", "at": "2020-01-01 09:00" }), "give a later time"),
        ("queue_add", json!({ "job": "deploy" }), "`offpeak job list` lists the jobs"),
        ("queue_cancel", json!({}), "give `run`, `job` or `all`"),
        ("pause", json!({ "match": [] }), "empty list"),
        ("pause", json!({ "for": "1h", "until": "09:00" }), "one of them"),
        ("pause", json!({ "note": "a\0b" }), "no NUL"),
        ("stop", json!({}), "give `job` or `match`"),
    ] {
        let said = session.refusal(tool, arguments);
        assert!(said.contains(words), "{tool}: {said}");
    }
    assert_eq!(sandbox.json("status")["pauses"], json!([]));
}

#[test]
fn a_large_result_is_cut_and_says_so() {
    let jobs = (0..500).map(|job| format!("[jobs.j{job}]\ncommand = 'seq 20000'\n"));
    let sandbox = Sandbox::with_jobs(&jobs.collect::<String>());
    sandbox.run("run j0").expect(0);
    let mut session = Session::open(&sandbox, "");
    let status = session.call("status", json!({}));
    let left_out = status["truncated"]["jobs"].as_u64().unwrap() as usize;
    assert_eq!(status["jobs"].as_array().unwrap().len() + left_out, 500);
    for lines in [Value::Null, 60_000.into()] {
        let log = session.call("logs", json!({ "job": "j0", "lines": lines }));
        assert!(log["text"].as_str().unwrap().ends_with("\n19999\n20000\n"));
        assert!(log["notes"][0].as_str().unwrap().contains("the end of a log"));
    }
}

#[test]
fn a_client_cannot_add_to_a_limit_by_naming_a_new_account() {
    let sandbox = Sandbox::with_jobs(&format!(
        "quotas.news.per_day = 1\n{JOBS}[jobs.post]\ncommand = 'true'\ncards = ['posts', 'news/me']\n"
    ));
    let mut session = Session::open(&sandbox, "--allow cards");
    let card = |quota: &str| json!({ "quota": quota, "id": "a" });
    assert!(session.refusal("card_add", card("posts/me")).contains("new account"));
    sandbox.run("card add posts/me --id first").expect(0);
    session.refusal("quota_hold", json!({ "quota": "posts/my", "for": "1s" }));
    for tool in ["card_start", "card_done", "card_move", "card_cancel", "card_ready"] {
        session.refusal(tool, card("posts/my"));
    }
    session.refusal("card_start", json!({ "quota": "posts/my" }));
    session.call("quota_show", json!({ "quota": "posts/my" }));
    for (new, known) in [("posts/my", "posts/me"), ("news/my", "news/me")] {
        let said = session.refusal("card_add", card(new));
        assert!(said.contains("new account") && said.contains(known), "{said}");
        assert_eq!(session.call("card_add", card(known))["state"], "queued");
    }
    assert_eq!(sandbox.json("card list").as_array().unwrap().len(), 3);
}

#[test]
fn a_booking_that_will_not_go_out_as_asked_has_a_note() {
    let sandbox = Sandbox::with_jobs(&format!(
        "{JOBS}[jobs.post]\ncommand = 'true'\ncards = 'posts'\nschedule = '2099-01-01 09:00'\n"
    ));
    let mut session = Session::open(&sandbox, "--allow cards");
    let card = json!({ "quota": "posts", "id": "a" });
    for tool in ["card_add", "card_move"] {
        let result = session.call(tool, card.clone());
        assert!(result["notes"].to_string().contains("post"), "{result}");
    }
    session.call("card_cancel", card.clone());
    assert!(session.call("card_add", card)["notes"].to_string().contains("will not go out"));
}
