//! A queued run stays on the host that queued it.

use offpeak_test_server::Server;
use serde_json::Value;

use super::Host;
use crate::queue::kills::{JOBS, drain_under_kills};
use crate::sandbox::{Background, eventually};

#[test]
#[ignore = "needs PostgreSQL"]
fn a_queue_drains_on_its_own_host_while_that_hosts_daemon_is_killed() {
    let server = Server::start();
    let [a, b] = ["a", "b"].map(|name| Host::new(name, &server.url(), JOBS));
    let _bystander = Background::quiet(&mut b.command("daemon"));
    drain_under_kills(&a, &|line| a.command(line));
    assert!(a.column("history work", "host").iter().all(|host| host == "a"));
    assert_eq!(b.read("record"), "");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_host_with_no_daemon_holds_up_no_other_and_any_host_can_cancel() {
    let server = Server::start();
    let jobs = "[jobs.j]\ncommand = 'cat >> got'";
    let [a, b] = ["a", "b"].map(|name| Host::new(name, &server.url(), jobs));
    let add = |host: &Host, line: &str| host.json(&format!("queue add j {line}"))["id"].clone();
    let (first, second) = (add(&a, "--id one --input first"), add(&a, "--input second"));
    assert_eq!(add(&b, "--id one --input other"), first);
    let _daemon = b.spawn("daemon");
    b.run(&format!("queue wait {}", add(&b, "--input third"))).expect(0);
    assert_eq!(b.column("queue list", "host"), ["a", "a"]);

    b.run(&format!("queue cancel {second}")).expect(0);
    let _daemon = a.spawn("daemon");
    b.run(&format!("queue wait {first}")).expect(0);
    assert_eq!([a.read("got"), b.read("got")], ["first", "third"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn each_host_plans_from_the_database_and_changes_nothing_in_it() {
    let server = Server::start();
    let jobs = "defaults.command = 'true'\nquotas.q.per_day = 9\n\
                jobs = { held.quota = 'q', next.after = 'held', paused = {} }";
    let [a, b] = ["a", "b"].map(|name| Host::new(name, &server.url(), jobs));
    // A whole second, because a plan rounds its times to milliseconds.
    let hold =
        format!("quota hold q --until @{}", offpeak::os::clock::now().as_second() + 5 * 3600);
    for line in [hold.as_str(), "pause paused", "queue add held", "queue add paused"] {
        a.run(line).expect(0);
    }
    assert_eq!(a.column("queue list", "reason"), ["quota", "paused"]);
    let held_until = a.json("why held")["next_start"].clone();
    assert!(held_until.is_string());

    let everything = "SELECT schema_to_xml('offpeak', true, false, '')";
    let before = server.sql(everything);
    assert!(before.contains("held"), "{before}");
    for host in [&a, &b] {
        let plan = host.json("plan --days 2");
        let start_of = |job: &str| {
            let runs = plan["runs"].as_array().unwrap();
            runs.iter().find(|run| run["job"] == job).map(|run| run["start"].clone())
        };
        let expected = [held_until.clone(), held_until.clone(), Value::Null].map(Some);
        assert_eq!(["held", "next", "paused"].map(start_of), expected, "{plan}");
    }
    assert_eq!(server.sql(everything), before);

    let _daemon = a.spawn("daemon");
    eventually("the other host has the reasons", || {
        b.column("queue list", "reason") == ["quota", "paused"]
    });
}
