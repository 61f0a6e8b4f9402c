//! The server stopped, restarted or cut off, and a host frozen.

use offpeak_test_server::{Cut, PASSWORD, Proxy, Server};
use rustix::process::Signal;

use super::{Host, UNTIL_TOLD};
use crate::daemon::await_lines;
use crate::sandbox::{Background, Ran, eventually};

const QUOTA: &str = "[quotas.q]\nper_day = 50";

#[test]
#[ignore = "needs PostgreSQL"]
fn nothing_starts_without_the_server_and_a_run_waits_for_it() {
    let mut server = Server::start();
    let host = Host::new("a", &server.url(), QUOTA);
    server.stop();
    let place = format!("127.0.0.1:{}/app", server.port);
    let waiting = host.spawn("run j -- echo ran");
    let gave_up = host.run("run k --wait-limit 1s -- echo ran").expect(1).says("gave up after");
    assert_eq!(gave_up.says(&place).stdout, "");
    host.run("card add q --id a").expect(125).says(&place);
    assert!(!host.path("state/offpeak.db").exists(), "it fell back to SQLite");
    server.start_again();
    waiting.finish().expect(0).prints("ran");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_daemon_survives_a_crash_of_the_server() {
    let mut server = Server::start();
    let jobs = "[jobs.j]\ncommand = 'echo $OFFPEAK_SLOT >> slots'\nschedule = 'every 1s'";
    let host = Host::new("a", &server.url(), jobs);
    let _daemon = host.spawn("daemon");
    let starts = || host.read("slots").lines().count();
    eventually("it runs", || starts() > 0);
    server.stop();
    server.start_again();
    let before = starts();
    eventually("it runs again", || starts() >= before + 2);
    let slots = host.read("slots");
    assert!(slots.lines().is_sorted_by(|a, b| a < b), "{slots}");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_result_from_an_outage_arrives_afterwards() {
    let mut server = Server::start();
    let [a, b] = ["a", "b"].map(|name| Host::new(name, &server.url(), QUOTA));
    a.run("card add q --id one").expect(0);
    let running = a.spawn(&format!("run post --cards q -- {UNTIL_TOLD}"));
    eventually("the job begins", || a.path("began").exists());
    server.stop();
    a.write("go", "");
    running.finish().expect(0).says("will be recorded later");

    server.start_again();
    assert_eq!(b.json("run post --cards q -- false")["reason"], "overlap");
    a.run("run anything -- true").expect(0);
    assert_eq!(b.column("history post", "outcome"), ["succeeded", "skipped"]);
    assert_eq!(b.column("card list", "state"), ["done"]);
    assert_eq!(a.read("began"), "x\n");
}

#[test]
#[ignore = "needs PostgreSQL and PgBouncer"]
fn no_card_is_posted_twice_or_lost_whichever_commit_is_cut_off() {
    let server = Server::start();
    let pooler = server.pooler();
    let proxy = Proxy::to(pooler.port);
    let (host, direct) =
        (Host::new("a", &proxy.url(), QUOTA), Host::new("b", &server.url(), QUOTA));
    let mut ids = String::new();
    for cut in [Cut::Request, Cut::Reply, Cut::ReplyAndStayDown] {
        // The start, the record of the job's process, and the end.
        for commit in 0..3 {
            let id = format!("{cut:?}{commit}");
            direct.run(&format!("card add q --id {id}")).expect(0);
            proxy.cut_after(commit, "INSERT INTO receipts", cut);
            let run = host.spawn("run post --cards q -- sh -c 'echo $OFFPEAK_CARD_ID >> posted'");
            eventually("the commit is cut", || proxy.has_cut());
            if cut == Cut::ReplyAndStayDown {
                eventually("it asks what became of it", || proxy.has_refused());
            }
            proxy.restore();
            run.finish().expect(0);
            ids += &format!("{id}\n");
            assert_eq!(host.read("posted"), ids);
        }
    }
    assert_eq!(direct.column("card list", "state"), ["done"; 9]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_worker_that_gets_no_reply_to_its_start_is_not_told_to_post() {
    let server = Server::start();
    let proxy = Proxy::to(server.port);
    let host = Host::new("a", &proxy.url(), QUOTA);
    host.run("card add q --id one").expect(0);
    proxy.cut_at("INSERT INTO receipts", Cut::ReplyAndStayDown);
    host.run("card start q --id one").expect(125).says("may or may not");
    proxy.restore();
    host.run("card start q --id one").expect(3);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_host_frozen_in_mid_transaction_holds_nothing_for_long() {
    let server = Server::start();
    let proxy = Proxy::to(server.port);
    let (a, b) = (Host::new("a", &proxy.url(), QUOTA), Host::new("b", &server.url(), QUOTA));
    b.run("card add q --id one").expect(0);
    // It has the quota's lock, and its commit goes nowhere.
    proxy.cut_at("INSERT INTO receipts", Cut::Silence);
    let mut start = a.command("card start q --id one");
    let mut frozen = Background::of(start.env("OFFPEAK_DATABASE_TIMEOUT", "8s"));
    eventually("it tries to commit", || proxy.has_cut());
    frozen.signal(Signal::STOP);
    b.run("card start q --id one").expect(0);
    frozen.signal(Signal::CONT);
    assert_ne!(frozen.finish().code, Some(0), "both were told to post");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_server_that_never_answers_is_given_up() {
    let server = Server::start();
    let proxy = Proxy::to(server.port);
    let host = Host::new("a", &proxy.url(), QUOTA);
    for (at, line, code) in
        [("application_name", "run j --wait-limit 0 -- echo ran", 1), ("BEGIN", "card list", 125)]
    {
        proxy.cut_at(at, Cut::Silence);
        let ran = Ran::of(host.command(line).env("OFFPEAK_DATABASE_TIMEOUT", "2s"));
        assert_eq!(ran.expect(code).says("no answer within 2s").stdout, "");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_emptied_jobs_file_takes_the_password_from_no_supervisor_or_nested_call() {
    let server = Server::start();
    let jobs = "[jobs.j]\nschedule = 'every 1s'\n\
                command = 'env; offpeak run inner -- true && echo >> ran'";
    let host = Host::new("a", &server.url(), jobs);
    let _daemon = host.spawn("daemon");
    await_lines(&host, "ran", 1);
    host.write("offpeak.toml", "");
    await_lines(&host, "ran", host.read("ran").lines().count() + 3);
    Ran::of(host.program("grep").args(["-rq", "OFFPEAK_JOB=j", "state"])).expect(0);
    assert_eq!(Ran::of(host.program("grep").args(["-rl", PASSWORD, "state"])).stdout, "");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_daemon_starts_afresh_when_its_database_goes_back() {
    let server = Server::start();
    let jobs = "notify.command = 'cat >> notices'\n\
                [jobs.j]\nschedule = 'every 1s'\ncommand = 'echo >> ran'";
    let host = Host::new("a", &server.url(), jobs);
    let _daemon = host.spawn("daemon");
    await_lines(&host, "ran", 1);
    server.sql("DELETE FROM offpeak.cursors");
    eventually("it is told", || host.read("notices").contains("went back"));
    await_lines(&host, "ran", host.read("ran").lines().count() + 2);
}
