//! The user's own ledger, and drafts, on a shared store.

use offpeak_test_server::Server;

use super::{Host, UNTIL_TOLD};
use crate::cards::day;
use crate::publishing::ledger_edits::{all_at_once, each_edit_in_turn, jobs};
use crate::sandbox::eventually;

#[test]
#[ignore = "needs PostgreSQL"]
fn no_edit_of_the_ledger_lets_a_post_past_the_limit() {
    let server = Server::start();
    let host = Host::new("a", &server.url(), &jobs());
    each_edit_in_turn(&host, &|line| host.command(line));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn edits_bookings_and_posts_at_once_keep_the_limit() {
    let server = Server::start();
    let host = Host::new("a", &server.url(), &jobs());
    all_at_once(&host, &|line| host.command(line));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn each_host_reads_its_own_ledger_and_a_draft_has_one_writer_in_the_fleet() {
    let server = Server::start();
    let [a, b] = ["a", "b"].map(|name| Host::new(name, &server.url(), &jobs()));
    a.write("ledger", format!("date,id\n{0},1\n{0},both\n", day(0)));
    b.write("ledger", format!("date,id\n{0},2\n{0},both\n", day(0)));
    assert_eq!(a.json("card add q --id x --draft")["date"], day(0));
    assert_eq!(b.json("card add q --id y")["date"], day(1));
    b.write("ledger", "broken\n");
    b.run("card add q --id z").expect(2);
    a.run("card add q --id z").expect(0);

    let writer = a.spawn(&format!("run w --drafts q -- {UNTIL_TOLD}"));
    eventually("it writes", || a.path("began").exists());
    b.run("run other --drafts q --card x -- true").expect(3).says("is being written");
    a.write("go", "");
    writer.finish().expect(0);
    assert_eq!(b.column("card list", "state"), ["queued"; 3]);
}
