//! The dashboard of a store that several hosts share.

use offpeak_test_server::{PASSWORD, Server};

use super::Dashboard;
use crate::sandbox::{Background, Ran, Sandbox, eventually};

#[test]
#[ignore = "needs PostgreSQL"]
fn it_names_each_host_outlives_an_outage_and_never_shows_the_password() {
    let mut server = Server::start();
    let jobs = format!("database = '{}'\n[quotas.q]\nper_day = 1", server.url());
    assert!(jobs.contains(PASSWORD));
    let (laptop, desk) = (Sandbox::with_jobs(&jobs), Sandbox::with_jobs(&jobs));
    let on = |sandbox: &Sandbox, host: &str, line: &str| {
        let mut command = sandbox.command(line);
        command.env("OFFPEAK_HOST", host).env("OFFPEAK_DATABASE_TIMEOUT", "3m");
        command
    };
    Ran::of(&mut on(&desk, "desk", "card add q --id one")).expect(0);
    let line = "run post -- sh -c 'touch began; while [ -e began ]; do sleep 0.1; done'";
    let supervisor = Background::of(&mut on(&laptop, "laptop", line));
    eventually("the job begins", || laptop.path("began").exists());
    let web =
        Dashboard::of(Background::of(&mut on(&desk, "desk", "web --listen 0 --allow-actions")));

    eventually("the laptop is heard", || web.page("/").body.contains(" · holds "));
    web.page("/").has("<bdi>laptop</bdi>").lacks("is silent");
    web.page("/job?name=post").has("The log is kept on <bdi>laptop</bdi>");
    web.page("/metrics").has("offpeak_host_last_heard_timestamp_seconds{host=\"laptop\"}");

    drop(supervisor);
    let an_hour = "heard_at = heard_at - 3600000000";
    server.sql(&format!("UPDATE offpeak.runs SET {an_hour}; UPDATE offpeak.hosts SET {an_hour}"));
    web.page("/").has("is silent").has("heard 1h").has("offpeak release post");

    let paths = [
        "/",
        "/jobs",
        "/job?name=post",
        "/quotas",
        "/metrics",
        "/timeline",
        "/runs",
        "/job?name=post&only=trouble",
        "/cost",
        "/cards?quota=q&date=2026-09-02",
    ];
    server.stop();
    for path in paths {
        web.ask(path).is(503).lacks(PASSWORD);
    }
    server.start_again();
    for path in paths {
        web.page(path).lacks(PASSWORD);
    }

    let held = web.page("/runs?state=running").runs()[0];
    web.page(&format!("/runs/{held}")).section("why").form("Release");
    let question = web.press(&web.page("/").form("Release")).has("may be done twice");
    web.press(&question.form("Release the run")).is(200).has("interrupted");
    web.press(&question.form("Release the run")).is(409);
}
