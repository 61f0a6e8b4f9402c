//! Notices, from real runs to receivers on loopback.

use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, mpsc};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::daemon::Daemon;
use crate::processes::shell;
use crate::sandbox::{Ran, Sandbox, eventually};
use crate::servers::{ClosedPort, Identity, Request, Server, reply};

pub const TOKEN: &str = "s3cret-t0ken";

fn hook(url: &str) -> String {
    format!("[notify]\nwebhook = '{url}{TOKEN}'\n")
}

#[track_caller]
pub fn await_requests(server: &Server, count: usize) -> Vec<Request> {
    eventually(&format!("{count} requests have come"), || server.requests().len() >= count);
    server.requests()
}

fn body(request: &Request) -> Value {
    serde_json::from_str(&request.body).unwrap()
}

pub fn events(server: &Server) -> Vec<String> {
    let notices = |request: &Request| body(request)["notices"].as_array().unwrap().clone();
    let event = |notice: Value| notice["event"].as_str().unwrap().to_owned();
    server.requests().iter().flat_map(notices).map(event).collect()
}

#[track_caller]
fn await_event(server: &Server, event: &str) {
    eventually(&format!("{event} is told"), || events(server).iter().any(|told| told == event));
}

#[track_caller]
fn await_problem(sandbox: &Sandbox, words: &str) {
    eventually(words, || sandbox.json("notify list")[0]["problem"].to_string().contains(words));
}

#[track_caller]
fn await_all_delivered(sandbox: &Sandbox) {
    eventually("all is delivered", || sandbox.json("notify list") == json!([]));
}

/// Only the copies of the jobs file may hold an address.
pub fn assert_no_token_in_state(sandbox: &Sandbox) {
    let found = shell(sandbox, &format!("grep -rl {TOKEN} state journal | grep -v /jobs"));
    assert_eq!(found.stdout, "");
}

#[test]
fn a_failure_is_told_once_after_its_retries_and_so_is_the_recovery() {
    let server = Server::http(200);
    let sandbox = Sandbox::with_jobs(&hook(&server.url()));
    sandbox.run("run 記事 --retries 2 --retry-delay 10ms -- false").expect(1);
    let told = body(&await_requests(&server, 1)[0]);
    assert_eq!((&told["event"], &told["job"]), (&json!("failed"), &json!("記事")));
    assert_eq!(told["notices"][0]["text"], "記事 failed: it exited 1 (attempt 3)");
    await_all_delivered(&sandbox);

    sandbox.run("run 記事 -- false").expect(1);
    sandbox.run("run 記事 -- false").expect(1);
    sandbox.run("notify list").expect(0).prints("webhook 1: 1 notice").prints("(2 times since");
    assert_eq!(sandbox.run("run 記事 -- true").expect(0).stderr, "");
    await_all_delivered(&sandbox);
    assert_eq!(events(&server), ["failed", "recovered"]);
}

#[test]
fn timeouts_waits_and_unknown_cards_are_told() {
    let (server, closed) = (Server::http(200), ClosedPort::new());
    let sandbox = Sandbox::with_jobs(&(hook(&server.url()) + "[quotas.blog]\nper_day = 5\n"));
    sandbox.run("run slow --timeout 50ms -- sleep 600").expect(124);
    await_event(&server, "timed_out");
    sandbox.run(&format!("run early --needs {} --wait-limit 0 -- true", closed.url())).expect(1);
    await_event(&server, "gave_up");
    sandbox.run("card add blog --id post-1").expect(0);
    sandbox.run("run publish --cards blog -- false").expect(1);
    await_all_delivered(&sandbox);
    assert_eq!(events(&server), ["timed_out", "gave_up", "unknown_card"]);
    assert!(server.requests()[2].body.contains("card post-1 of blog is unknown"));
}

#[test]
fn a_card_whose_date_passes_is_told_once_whoever_sees_it_first() {
    let server = Server::http(200);
    let in_zone =
        |zone| hook(&server.url()) + &format!("[quotas.blog]\nper_day = 5\ntimezone = '{zone}'");
    let sandbox = Sandbox::with_jobs(&in_zone("Etc/GMT+12"));
    sandbox.run("card add blog --id late --draft").expect(0);
    // 26 hours ahead, it is always a later date.
    sandbox.write("offpeak.toml", in_zone("Etc/GMT-14"));
    sandbox.run("card add blog --id other").expect(0);
    assert_eq!(sandbox.json("status")["attention"][0]["kind"], "expired_card");
    for _ in 0..2 {
        sandbox.run("run publish --cards blog -- true").expect(0);
        await_all_delivered(&sandbox);
    }
    assert_eq!(events(&server), ["expired_card"]);
    sandbox.run("card cancel blog --id late").expect(0);
    sandbox.run("status --check").expect(0);
}

#[test]
fn a_notice_outlasts_a_dead_network_and_its_address_is_never_shown() {
    let port = ClosedPort::new();
    let sandbox = Sandbox::with_jobs(&hook(&port.url()));
    sandbox.run("run backup -- false").expect(1);
    await_problem(&sandbox, "connection refused");
    for line in ["notify list", "notify list --json", "notify deliver", "notify test --json"] {
        let ran = sandbox.run(line).prints("connection refused");
        assert_eq!(ran.code, Some((!line.contains("list")).into()));
        assert!(!format!("{ran:?}").contains(TOKEN), "{ran:?}");
    }
    assert_no_token_in_state(&sandbox);
    let server = port.open(200);
    await_all_delivered(&sandbox);
    assert_eq!(events(&server), ["failed"]);
}

#[test]
fn a_slow_receiver_keeps_neither_the_run_nor_its_callers_pipes() {
    let (release, released) = mpsc::channel::<()>();
    let released = Mutex::new(released);
    let server = Server::answering(move |_| {
        let _ = released.lock().unwrap().recv();
        reply(200, "")
    });
    let sandbox = Sandbox::with_jobs(&hook(&server.url()));
    // This returns only once every copy of the pipe has been closed.
    shell(&sandbox, "offpeak run backup -- false 7>&1").expect(1);
    await_requests(&server, 1);
    let others: Vec<_> = (0..4).map(|_| sandbox.spawn("notify deliver")).collect();
    drop(release);
    for other in others {
        other.finish().expect(0).prints("nothing to deliver");
    }
    assert_eq!(events(&server), ["failed"]);
}

#[test]
fn a_refusal_or_a_request_to_slow_down_rests_the_channel_and_loses_nothing() {
    let dates =
        "Date: Sun, 06 Nov 1994 08:00:00 GMT\r\nRetry-After: Sun, 06 Nov 1994 08:40:00 GMT\r\n";
    for (status, header, rest) in
        [(429, "Retry-After: 1800\r\n", 1800), (503, dates, 2400), (404, "", 3600)]
    {
        let is_mended = Arc::new(AtomicBool::new(false));
        let mended = Arc::clone(&is_mended);
        let server = Server::answering(move |_| match mended.load(Ordering::SeqCst) {
            true => reply(204, ""),
            false => reply(status, header),
        });
        let sandbox = Sandbox::with_jobs(&hook(&server.url()));
        sandbox.run("run a -- false").expect(1);
        await_problem(&sandbox, &format!("HTTP {status}"));
        sandbox.run("run b -- false").expect(1);
        let backlog = &sandbox.json("notify list")[0];
        let second =
            |at: &Value| at.as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_second();
        let wait = second(&backlog["next_try"]) - second(&backlog["notices"][0]["last_at"]);
        assert!((rest..rest + 600).contains(&wait), "{backlog}");

        is_mended.store(true, Ordering::SeqCst);
        sandbox.run("notify deliver").expect(0).prints("2 notices");
        assert_eq!(server.requests().len(), 2);
    }
}

#[test]
fn each_service_gets_its_own_format() {
    let server = Server::http(200);
    let table = |format| format!("{{ url = '{}{format}', format = '{format}' }}", server.url());
    let (slack, discord) = (table("slack"), table("discord"));
    let sandbox = Sandbox::with_jobs(&format!(
        "[notify]\nwebhook = [{slack}, {discord}, {{ url_env = 'NTFY', format = 'ntfy' }}]"
    ));
    sandbox.run("notify test").expect(1).prints("the variable NTFY is not set");
    let ntfy = format!("http://:tk_1@{}/ntfy", server.address);
    let mut run = sandbox.command("run '<!here> 記事_1' -- false");
    Ran::of(run.env("NTFY", ntfy).env("OFFPEAK_HOST", "mini")).expect(1);
    let requests = await_requests(&server, 5);
    let at = |path: &str| requests[2..].iter().find(|it| it.line().contains(path)).unwrap();

    let slack = body(at("POST /slack "));
    assert!(
        slack["text"]
            .as_str()
            .unwrap()
            .starts_with("offpeak on mini: &lt;!here&gt; 記事_1 failed\n")
    );
    assert_eq!(slack["mrkdwn"], false);
    let discord = body(at("POST /discord?wait=true "));
    assert!(discord["content"].as_str().unwrap().contains(r"\<!here\> 記事\_1 failed"));
    assert_eq!(discord["allowed_mentions"], json!({ "parse": [] }));
    let ntfy = at("POST /ntfy ");
    let title = BASE64_STANDARD.encode("offpeak on mini: <!here> 記事_1 failed");
    assert_eq!(ntfy.header("title").unwrap(), format!("=?UTF-8?B?{title}?="));
    assert_eq!(
        ntfy.header("authorization").unwrap(),
        format!("Basic {}", BASE64_STANDARD.encode(":tk_1"))
    );
    assert!(ntfy.body.ends_with(" <!here> 記事_1 failed: it exited 1"), "{}", ntfy.body);
}

#[test]
fn a_login_is_sent_decoded_to_a_webhook_and_to_a_monitor() {
    for (typed, sent) in
        [("me:p%40ss%3A%25", "me:p@ss:%"), ("m%C3%A9:p@ss", "mé:p@ss"), ("key", "key:")]
    {
        let server = Server::http(200);
        let url = format!("http://{typed}@{}/", server.address);
        let sandbox = Sandbox::with_jobs(&format!(
            "{}[jobs.a]\ncommand = 'true'\nping = '{url}'",
            hook(&url)
        ));
        sandbox.run("notify test").expect(0);
        sandbox.run("notify test --ping a").expect(0);
        let expected = format!("Basic {}", BASE64_STANDARD.encode(sent));
        for request in await_requests(&server, 2) {
            assert_eq!(request.header("authorization"), Some(expected.as_str()));
        }
    }
}

#[test]
fn discord_is_asked_in_the_version_that_counts_in_seconds() {
    let lines = |server: &Server| -> Vec<String> {
        server.requests().iter().map(|request| request.line().into()).collect()
    };
    let (current, typed) = ("/api/v10/webhooks/1/x?wait=true", "/api/webhooks/1/x?wait=true");
    let post = |path| format!("POST {path} HTTP/1.1");
    let relay = Server::answering(|request| {
        reply(if request.line().contains("v10") { 404 } else { 204 }, "")
    });
    for (server, expected) in
        [(Server::http(204), vec![post(current)]), (relay, vec![post(current), post(typed)])]
    {
        let url = format!("{}api/webhooks/1/x", server.url());
        let file = format!("notify.webhook = {{ url = '{url}', format = 'discord' }}");
        Sandbox::with_jobs(&file).run("notify test").expect(0);
        assert_eq!(lines(&server), expected);
    }
}

#[test]
fn a_relative_certificate_file_is_found_by_the_process_that_delivers() {
    let identity = Identity::new("127.0.0.1");
    let server = Server::https(&identity, 200);
    let sandbox = Sandbox::with_jobs(&hook(&server.url()));
    sandbox.write("trusted.pem", &identity.trust_pem);
    Ran::of(sandbox.command("run a -- false").env("SSL_CERT_FILE", "trusted.pem")).expect(1);
    await_event(&server, "failed");
}

#[test]
fn a_command_gets_the_text_as_data() {
    let sandbox = Sandbox::with_jobs(
        r#"notify.command = 'cat > stdin; printf %s "$OFFPEAK_NOTICE_JOB" > job; printenv OFFPEAK_NOTICE_JSON > json'"#,
    );
    let name = "$(touch made) `touch made`; \"記事\"";
    sandbox.run(&format!("run '{name}' -- false")).expect(1);
    await_all_delivered(&sandbox);
    assert!(sandbox.read("stdin").ends_with(&format!(" {name} failed: it exited 1\n")));
    assert_eq!(sandbox.read("job"), name);
    assert_eq!(serde_json::from_str::<Value>(&sandbox.read("json")).unwrap()["event"], "failed");
    assert!(!sandbox.path("made").exists());
}

#[test]
fn a_test_says_why_a_channel_cannot_work() {
    Sandbox::new().run("notify test").expect(2).says("add [notify]");
    let test = |command: &str| {
        Sandbox::with_jobs(&format!("notify.command = {command}")).run("notify test")
    };
    test("['no-such-program']").expect(1).prints("no-such-program is not found");
    test("'echo no route >&2; exit 7'").expect(1).prints("it exited 7").says("no route");
    Sandbox::with_jobs("notify.mute = ['mised']")
        .run("check")
        .expect(2)
        .says("did you mean `missed`?");
}

#[test]
#[cfg_attr(target_os = "macos", ignore = "it would show a real banner")]
fn the_desktop_is_told_through_notify_send() {
    let sandbox = Sandbox::with_jobs("notify.desktop = true");
    let script =
        sandbox.write("bin/notify-send", "#!/bin/sh\nprintf '%s\\n' \"$@\" > \"$HOME/shown\"\n");
    std::fs::set_permissions(script, std::fs::Permissions::from_mode(0o755)).unwrap();
    // A child that another test is starting may still hold the script open for writing.
    eventually("it is shown", || {
        Ran::of(sandbox.command("notify test").env("PATH", sandbox.path("bin"))).code == Some(0)
    });
    assert!(sandbox.read("shown").starts_with("--app-name=offpeak\n--\noffpeak on "));
}

#[test]
fn the_daemon_tells_of_its_jobs_and_of_a_broken_edit_once_the_network_is_back() {
    let port = ClosedPort::new();
    let file = hook(&port.url()) + "[jobs.sync]\ncommand = 'exit 3'\nschedule = 'every 1s'\n";
    let sandbox = Sandbox::with_jobs(&file);
    let edit = |text: &str| {
        std::fs::rename(sandbox.write("draft", text), sandbox.path("offpeak.toml")).unwrap();
    };
    let daemon = Daemon::start(&sandbox);
    let complaint = "notices wait for webhook 1: connection refused";
    eventually("the daemon says so", || sandbox.read("journal").contains(complaint));
    let server = port.open(200);
    await_event(&server, "failed");
    edit(&format!("{file}shedule = 1\n"));
    await_event(&server, "broken_edit");
    edit(&file);
    await_event(&server, "recovered");
    daemon.stop();
    assert_eq!(events(&server).iter().filter(|event| *event == "failed").count(), 1);
    assert!(server.requests().iter().all(|request| !request.body.contains(TOKEN)));
    assert_no_token_in_state(&sandbox);
}
