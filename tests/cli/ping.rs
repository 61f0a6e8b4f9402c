//! A job's `ping`, to a monitor on loopback.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::daemon::Daemon;
use crate::notify::{TOKEN, assert_no_token_in_state, await_requests};
use crate::sandbox::Sandbox;
use crate::servers::{Request, Server, reply};

/// What follows the check's own address, and the run id, which may be empty.
fn signal(request: &Request) -> (&str, &str) {
    let address = request.line().strip_prefix(&format!("POST /{TOKEN}")).unwrap();
    let address = address.strip_suffix(" HTTP/1.1").unwrap();
    address.split_once("?rid=").unwrap_or((address, ""))
}

fn with_job(server: &Server, keys: &str) -> Sandbox {
    Sandbox::with_jobs(&format!("[jobs.a]\nping = '{}{TOKEN}'\n{keys}", server.url()))
}

#[test]
fn each_ending_has_its_signal() {
    for (keys, signals) in [
        ("command = 'true'", &["/start", ""][..]),
        ("command = 'exit 3'", &["/start", "/3"]),
        ("command = 'sleep 600'\ntimeout = '200ms'", &["/start", "/124"]),
        ("command = 'true'\nverify = 'false'", &["/start", "/fail"]),
        (
            "command = 'false'\nretries = 1\nretry_delay = '10ms'",
            &["/start", "/log", "/start", "/1"],
        ),
    ] {
        let server = Server::http(200);
        let sandbox = with_job(&server, keys);
        sandbox.run("run a");
        let requests = await_requests(&server, signals.len());
        let (steps, ids): (Vec<_>, Vec<_>) = requests.iter().map(signal).unzip();
        assert_eq!(steps, signals, "{keys}");
        assert!(ids.chunks(2).all(|run| run.first() == run.last()) && ids.get(2) != ids.first());
        assert_eq!(ids[0].split('-').map(str::len).collect::<Vec<_>>(), [8, 4, 4, 4, 12]);
        assert_no_token_in_state(&sandbox);
    }
}

/// With another run's `rid`, a success does not clear a start whose end was lost.
#[test]
fn an_end_has_no_run_id_unless_the_monitor_took_its_start() {
    let server = Server::http(200);
    with_job(&server, "command = 'true'\nonly_if = 'false'").run("run a").expect(0);
    assert_eq!(await_requests(&server, 1)[0].line(), format!("POST /{TOKEN} HTTP/1.1"));

    let server = Server::answering(|request| {
        reply(if signal(request).0 == "/start" { 400 } else { 200 }, "")
    });
    with_job(&server, "command = 'true'").run("run a").expect(0);
    assert_eq!(signal(&await_requests(&server, 2)[1]), ("", ""));
}

#[test]
fn a_paused_job_does_not_keep_the_monitor_content_and_a_lost_ping_is_sent_again() {
    let is_up = AtomicBool::new(false);
    let server = Server::answering(move |_| {
        reply(if is_up.swap(true, Ordering::SeqCst) { 200 } else { 502 }, "")
    });
    let sandbox = with_job(&server, "command = 'true'");
    sandbox.run("pause a").expect(0);
    sandbox.run("run a").expect(0);
    let requests = await_requests(&server, 2);
    assert_eq!(signal(&requests[0]), signal(&requests[1]));
    assert_eq!(signal(&requests[1]).0, "/log");
    assert!(requests[1].body.starts_with("a skipped: "), "{}", requests[1].body);
}

#[test]
fn the_daemons_runs_ping_too() {
    let server = Server::http(200);
    let sandbox = with_job(&server, "command = 'true'\nschedule = '@reboot'");
    let daemon = Daemon::start(&sandbox);
    let requests = await_requests(&server, 2);
    daemon.stop();
    assert_eq!([signal(&requests[0]).0, signal(&requests[1]).0], ["/start", ""]);
}

#[test]
fn a_test_finds_a_check_that_does_not_exist() {
    let server =
        Server::answering(|_| "HTTP/1.1 200 OK\r\nContent-Length: 14\r\n\r\nOK (not found)".into());
    let sandbox = with_job(&server, "command = 'true'");
    sandbox.run("notify test --ping a").expect(1).prints("the monitor has no such check");
    assert_eq!(signal(&server.requests()[0]).0, "/log");
}
