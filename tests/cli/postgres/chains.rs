//! Joins whose leaders run on several hosts.

use offpeak_test_server::Server;

use super::Host;
use crate::sandbox::{Sandbox, eventually};

#[test]
#[ignore = "needs PostgreSQL"]
fn leaders_that_end_together_on_two_hosts_start_their_join_once() {
    const ROUNDS: usize = 6;
    let (server, shared) = (Server::start(), Sandbox::new());
    let dir = shared.root().display();
    // Each waits for the other, so that their ends are recorded at the same moment.
    let jobs = format!(
        "[defaults]\ndir = '{dir}'\n\
         [jobs.x]\ncommand = 'echo > meet'\n[jobs.y]\ncommand = 'read line < meet'\n\
         [jobs.both]\nafter = ['x', 'y']\ncommand = 'echo $OFFPEAK_AFTER_RUN_ID >> ran'"
    );
    assert!(shared.program("mkfifo").arg("meet").status().unwrap().success());
    let hosts = ["a", "b"].map(|name| Host::new(name, &server.url(), &jobs));
    let _daemons = hosts.each_ref().map(|host| host.spawn("daemon"));
    for round in 1..=ROUNDS {
        for call in [hosts[0].spawn("run x"), hosts[1].spawn("run y")] {
            call.finish().expect(0);
        }
        assert_eq!(hosts[0].column("history both", "origin"), vec!["after"; round]);
    }
    eventually("every run has ended", || {
        hosts[1].column("history both", "outcome") == ["succeeded"; ROUNDS]
    });
    assert_eq!(shared.read("ran").lines().count(), ROUNDS);
    assert_eq!(server.sql("SELECT count(*) FROM offpeak.join_marks"), "0");
}
