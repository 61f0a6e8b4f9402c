//! The counts and marks that stand for some of a job's runs lead to exactly those.

use super::{Answer, Dashboard};
use crate::daemon::Daemon;
use crate::owed::Noon;
use crate::processes::{UNTIL_GO, outcomes};
use crate::run::await_verdict;
use crate::sandbox::{Sandbox, eventually};

/// The runs behind the link whose text is `words`.
#[track_caller]
fn behind(web: &Dashboard, page: &Answer, words: &str) -> Vec<i64> {
    let (before, _) = page.body.split_once(&format!(">{words}</a>")).expect(&page.body);
    let link = before.rsplit_once(" href=\"").unwrap().1.trim_end_matches('"');
    web.get(&link.replace("&amp;", "&")).is(200).runs()
}

fn drain(sandbox: &Sandbox, runs: usize) {
    let daemon = Daemon::start(sandbox);
    eventually("the queue is empty", || {
        let outcomes = outcomes(sandbox);
        outcomes.len() == runs && outcomes.iter().all(|it| it != "pending" && it != "running")
    });
    daemon.stop();
}

#[test]
fn the_cost_of_a_queued_run_leads_to_each_of_its_attempts() {
    let sandbox = Sandbox::with_jobs(
        "[jobs.j]\ncommand = 'offpeak result --cost 0.25; [ $OFFPEAK_RUN_ID != 1 ]'
        retries = 1\nretry_delay = '0s'",
    );
    sandbox.run("queue add j").expect(0);
    drain(&sandbox, 2);
    sandbox.run("queue add j").expect(0);
    drain(&sandbox, 3);
    sandbox.run("run j").expect(0);
    let web = Dashboard::start(&sandbox);
    for (latest, cost, runs) in
        [(2, "$0.50", vec![2, 1]), (3, "$0.25", vec![3]), (4, "$0.25", vec![4])]
    {
        let row = web.page("/").section("done").part(&format!("data-key=\"{latest}\""), "</li>");
        assert_eq!(behind(&web, &row, cost), runs);
    }
}

#[test]
fn a_queued_run_that_took_several_cards_leads_to_the_run_of_each() {
    let sandbox = Sandbox::with_jobs(
        "quotas.q.per_day = 9\njobs.post = { cards = 'q', command = '[ $OFFPEAK_RUN_ID -lt 3 ]' }",
    );
    for id in ["a", "b", "c", "d"] {
        sandbox.run(&format!("card add q --id {id}")).expect(0);
    }
    sandbox.run("queue add post").expect(0);
    drain(&sandbox, 4);
    let web = Dashboard::start(&sandbox);
    assert_eq!(behind(&web, &web.page("/"), "2 times"), [2, 1]);
    assert_eq!(behind(&web, &web.page("/"), "2 slots"), [4, 3]);
}

#[test]
fn the_lost_runs_of_a_queue_are_listed_whenever_they_ended() {
    let sandbox = Sandbox::with_jobs("jobs.j.command = '[ $OFFPEAK_RUN_ID = 2 ]'");
    (0..4).for_each(|_| drop(sandbox.run("queue add j").expect(0)));
    drain(&sandbox, 4);
    let web = Dashboard::start(&sandbox);
    for path in ["/", "/?since=now"] {
        assert_eq!(behind(&web, &web.page(path), "3 queued runs"), [4, 3, 1]);
    }
}

#[test]
fn a_mark_has_runs_of_one_state_and_leads_to_them() {
    let noon = Noon::new(&format!("jobs.j.command = '{UNTIL_GO}'"));
    for _ in 0..2 {
        let run = noon.spawn("run j");
        eventually("it runs", || outcomes(&noon).last().is_some_and(|it| it == "running"));
        noon.run("stop j").expect(0);
        run.finish();
        noon.run("run j -- false").expect(1);
    }
    let killed = noon.spawn("run j");
    eventually("it runs", || outcomes(&noon).last().is_some_and(|it| it == "running"));
    drop(killed);
    noon.write("go", "");
    await_verdict(&noon, "j", "interrupted/crash");

    let web = Dashboard::start(&noon);
    let marks = web.page("/timeline").part("<li class=\"lane\" data-key=\"j\"", "</li>");
    let links = marks.part("<svg class=\"plot\"", "</li>").links();
    let listed = |link: &str| web.get(link).has("id=\"count\">2<").runs();
    assert_eq!((listed(&links[0]), listed(&links[1])), (vec![3, 1], vec![4, 2]));
    assert_eq!(links[2..], [web.link("/runs/5")]);
}

#[test]
fn what_a_quota_used_today_leaves_out_its_waiting_cards() {
    let noon = Noon::new("quotas.q.per_day = 9\njobs.post = { cards = 'q', command = 'true' }");
    for line in [
        "card add q --id posted",
        "run post",
        "card add q --id next",
        "quota record q --id by-hand",
    ] {
        noon.run(line).expect(0);
    }
    let web = Dashboard::start(&noon);
    let links =
        web.page("/").section("allowances").has("2 used today").has("1 card booked").links();
    let [used, booked] = [0, 1].map(|index| web.get(&links[index]).part("<main", "</main>").text());
    used.has("posted").has("by-hand").lacks("next");
    booked.has("next").lacks("posted").lacks("by-hand");
}
