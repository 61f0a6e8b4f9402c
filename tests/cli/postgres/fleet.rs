//! What must hold across hosts while all is well.

use std::collections::BTreeSet;

use offpeak_test_server::Server;

use super::{Host, UNTIL_TOLD};
use crate::liveness::{CONTAINER, has_containers};
use crate::sandbox::{Background, Ran, Sandbox, eventually, shift_clock};

fn three_hosts(url: &str, jobs: &str) -> [Host; 3] {
    ["a", "b", "c"].map(|name| Host::new(name, url, jobs))
}

/// The schema does not exist yet when they set off.
fn race_48_processes(url: &str) {
    let jobs =
        "[quotas.posts]\nper_day = 2\n[quotas.calls]\nrolling = { limit = 5, within = '24h' }";
    let hosts = three_hosts(url, jobs);
    let race = |line: &dyn Fn(usize) -> String| {
        let racers: Vec<_> = (0..48).map(|n| hosts[n % 3].spawn(&line(n))).collect();
        racers.into_iter().map(|racer| racer.finish().expect(0)).collect::<Vec<_>>()
    };
    let first = offpeak::os::clock::now() + jiff::SignedDuration::from_hours(48);
    let first = first.strftime("%Y-%m-%d").to_string();
    race(&|n| format!("card add posts/me --id c{n} --date {first}"));
    let mut dates = hosts[0].column("card list", "date");
    dates.sort();
    let cards_a_day: Vec<_> = dates.chunk_by(|a, b| a == b).map(<[_]>::len).collect();
    assert_eq!(cards_a_day, [2; 24]);

    let runs = race(&|n| format!("run job{n} --quota calls --queue-limit 0 -- echo ran"));
    assert_eq!(runs.iter().filter(|run| run.stdout == "ran\n").count(), 5);
    assert_eq!(hosts[1].column("history", "outcome").len(), 48);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn one_quota_is_never_overbooked() {
    race_48_processes(&Server::start().url());
}

#[test]
#[ignore = "needs PostgreSQL and PgBouncer"]
fn one_quota_is_never_overbooked_through_pgbouncer() {
    race_48_processes(&Server::start().pooler().url());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn three_daemons_start_each_slot_once_and_outlive_one_another() {
    let (server, shared) = (Server::start(), Sandbox::new());
    let job = |name: &str, more: &str| {
        let file = shared.path(name);
        format!(
            "[jobs.{name}]\nschedule = 'every 1s'\noverlap = 'allow'\n{more}\n\
             command = 'echo $OFFPEAK_SLOT $OFFPEAK_HOST >> {}'\n",
            file.display()
        )
    };
    let jobs = format!("catch_up_gap = '0s'\n{}{}", job("any", ""), job("pinned", "hosts = ['c']"));
    let hosts = three_hosts(&server.url(), &jobs);
    let [first, others @ ..] = hosts.each_ref().map(|host| host.spawn("daemon"));
    let starts = |job| shared.read(job).lines().count();
    eventually("every host is heard from", || {
        starts("any") >= 4 && server.sql("SELECT count(*) FROM offpeak.hosts") == "3"
    });
    drop(first);
    let before = starts("any");
    eventually("the others go on", || starts("any") >= before + 4 && starts("pinned") > 0);
    drop(others);

    for job in ["any", "pinned"] {
        let lines = shared.read(job);
        let slots: BTreeSet<_> = lines.lines().map(|line| line.split(' ').next()).collect();
        assert_eq!(slots.len(), lines.lines().count(), "a slot started twice:\n{lines}");
    }
    assert!(shared.read("pinned").lines().all(|line| line.ends_with(" c")));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn overlap_seats_done_marks_and_pauses_hold_across_hosts() {
    let server = Server::start();
    let [a, b, _] = three_hosts(&server.url(), "");
    let running = a.spawn(&format!("run j --pool ai=1 -- {UNTIL_TOLD}"));
    eventually("the job begins", || a.path("began").exists());
    assert_eq!(b.json("run j -- false")["reason"], "overlap");
    b.run("run k --pool ai=1 --queue-limit 0 -- true").expect(1).says("1 of 1 taken by j");
    let waiting = b.spawn("run k --pool ai=1 -- echo seated");
    eventually("the running job holds no connection", || {
        let clients = "SELECT count(*) FROM pg_stat_activity WHERE usename = 'app'";
        b.column("history k", "outcome").len() == 2 && server.sql(clients) == "1"
    });
    a.write("go", "");
    running.finish().expect(0);
    waiting.finish().expect(0).prints("seated");

    // Both are within the month, unless it turns between them.
    let slot = |run: &serde_json::Value| run["slot"].as_str().unwrap()[..7].to_owned();
    let [first, second] = [&a, &b].map(|host| host.json("run m --once-per month -- true"));
    assert!(second["reason"] == "done" || slot(&first) != slot(&second));
    a.run("pause j").expect(0);
    assert_eq!(b.json("run j -- false")["reason"], "paused");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_host_that_disagrees_is_refused_until_it_applies() {
    let server = Server::start();
    let file =
        |limit| format!("[quotas.q]\nper_day = {limit}\n[jobs.j]\ncommand = 'true'\ncards = 'q'");
    let (a, b) = (Host::new("a", &server.url(), &file(1)), Host::new("b", &server.url(), &file(3)));
    a.run("card add q --id one").expect(0);
    for line in ["card add q --id two", "card start q --id one", "run j", "daemon", "quota show"] {
        b.run(line).expect(2).says("quota q is 3 per day here, but 1 per day in the database");
    }
    b.run("apply --dry-run").expect(0).prints("quota q would be 3 per day (was 1 per day)");
    b.run("card add q --id two").expect(2).says("offpeak apply");
    b.run("apply").expect(0).prints("is now 3 per day");
    b.run("apply").expect(0).prints("nothing to apply");
    b.run("card add q --id two").expect(0);
    a.run("card add q --id three").expect(2).says("as b applied it");

    a.run("run p --pool ai=1 -- true").expect(0);
    b.run("run p --pool ai=2 -- true").expect(2).says("2 seats here, but 1 seat");
    b.run("apply --pool ai=2").expect(0);
    b.run("run p --pool ai=2 -- true").expect(0);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_daemon_follows_an_apply_made_elsewhere() {
    let server = Server::start();
    let file = |size| {
        format!(
            "[pools.p]\nsize = {size}\n[jobs.j]\ncommand = 'echo >> ran'\npool = 'p'\n\
                 schedule = 'every 1s'\n[jobs.k]\ncommand = 'echo >> other'\nschedule = 'every 1s'"
        )
    };
    let (a, b) = (Host::new("a", &server.url(), &file(1)), Host::new("b", &server.url(), &file(2)));
    let _daemon = a.spawn("daemon");
    let count = |file| a.read(file).lines().count();
    eventually("it runs", || count("ran") > 0);
    b.run("apply").expect(0);
    let settled = count("other") + 3;
    eventually("what had started has ended", || {
        count("other") >= settled && !b.column("history j", "outcome").contains(&"running".into())
    });
    let (ran, other) = (count("ran"), count("other"));
    eventually("its other job goes on", || count("other") >= other + 2);
    assert_eq!(count("ran"), ran);
    a.configure(&server.url(), &file(2));
    eventually("it runs again", || count("ran") > ran);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_stranded_run_is_told_of_and_released() {
    let server = Server::start();
    let jobs = "[quotas.q]\nper_day = 5\n[notify]\ncommand = 'cat >> told'";
    let [a, b, _] = three_hosts(&server.url(), jobs);
    a.run("card add q --id one").expect(0);
    let running = a.spawn(&format!("run post --cards q -- {UNTIL_TOLD}"));
    eventually("the job begins", || a.path("began").exists());
    drop(running);
    b.run("release post").expect(2).says("may still be running").says("--force");

    let an_hour = "heard_at = heard_at - 3600000000";
    server.sql(&format!("UPDATE offpeak.runs SET {an_hour}; UPDATE offpeak.hosts SET {an_hour}"));
    assert_eq!(b.json("run post --cards q -- false")["reason"], "overlap");
    eventually("the notice arrives", || b.read("told").contains("offpeak release post"));
    b.run("release post").expect(0).prints("interrupted").says("may have gone out");
    assert_eq!(b.column("card list", "state"), ["unknown"]);
    assert_eq!(b.json("run post --cards q -- false")["reason"], "no_card");
    b.run("release --host a").expect(0).prints("no such run");
}

#[test]
#[ignore = "needs PostgreSQL and libfaketime"]
fn a_host_whose_clock_is_a_day_off_books_by_the_servers_day() {
    let server = Server::start();
    let host = Host::new("a", &server.url(), "[quotas.q]\nper_day = 9");
    let today = || server.sql("SELECT CAST(now() AT TIME ZONE 'UTC' AS date)");
    for shift in ["+1d", "-1d"] {
        let run = |line: &str| Ran::of(shift_clock(&mut host.command(line), shift)).expect(0);
        let before = today();
        let own_date = run("next 'every 1s' -n 1").stdout[..10].to_owned();
        let card = run(&format!("card add q --json --id=c{shift}")).json();
        let seen = run("run j --quota q -- printenv OFFPEAK_DATE").stdout;
        // At midnight there is no one day to compare with.
        if before == today() {
            assert_ne!(own_date, before, "its clock is not off");
            assert_eq!((card["date"].as_str(), seen.trim()), (Some(&*before), &*before));
        }
    }
}

#[test]
#[ignore = "needs PostgreSQL and PgBouncer"]
fn every_command_works_on_a_server() {
    let server = Server::start();
    let pooler = server.pooler();
    let jobs = "[quotas.q]\nper_day = 5\n[jobs.j]\ncommand = 'echo out'\nschedule = '06:30'";
    for url in [server.url(), format!("{}?schema=pooled", pooler.url())] {
        let host = Host::new("日本", &url, jobs);
        host.write("old.csv", "platform,account,published_at,id\nq,me,2020-01-02,x\n");
        host.run("run j -- false").expect(1);
        for line in [
            "run j",
            "run j --dry-run",
            "daemon --for 1s",
            "history",
            "history j",
            "pause j",
            "resume",
            "stop j",
            "status",
            "why j",
            "logs j",
            "card add q/me --id a --draft --data {}",
            "card ready q/me --id a",
            "card start q/me --id a",
            "card done q/me --id a",
            "card show q/me --id a",
            "card list",
            "quota import old.csv --dry-run",
            "quota import old.csv",
            "quota record q/me --id r",
            "quota hold q --for 1h",
            "quota show",
            "quota export",
            "prune",
        ] {
            host.run(line).expect(0);
        }
        host.run("status").expect(0).prints("日本");
        host.run("doctor").prints("time zone, store");
    }
}

#[test]
#[ignore = "needs PostgreSQL and root"]
fn two_machines_with_one_name_leave_each_others_runs_alone_and_say_so() {
    let server = Server::start();
    let [one, other] = ["same"; 2].map(|name| Host::new(name, &server.url(), ""));
    if !has_containers(&one) {
        return;
    }
    let contained = |host: &Host, line: &str| {
        let mut command = host.program("sh");
        command
            .args(["-c", &format!("exec {CONTAINER} offpeak {line}")])
            .env("OFFPEAK_HOST", "same");
        command
    };
    let first = Background::of(&mut contained(&one, &format!("run j -- {UNTIL_TOLD}")));
    eventually("it runs", || one.path("began").exists());
    let second = Ran::of(&mut contained(&other, "run j -- echo ran")).expect(0);
    assert_eq!(second.says("another machine uses this host's name").stdout, "");
    Ran::of(&mut contained(&other, "status --check")).expect(1).prints("OFFPEAK_HOST");
    one.write("go", "");
    first.finish().expect(0);
    assert_eq!(one.column("history", "outcome"), ["succeeded", "skipped"]);
}
