//! Each kind of problem has the button of the fix that it names, and no other.

use std::collections::BTreeSet;
use std::time::Duration;

use offpeak_core::report::Topic;
use offpeak_playback::Act;

use super::actions::with_unknown_card;
use super::{Answer, Dashboard};
use crate::owed::Noon;
use crate::processes::UNTIL_GO;
use crate::run::{await_verdict, verdicts};
use crate::sandbox::Sandbox;

const SETTLE: &[&str] = &["It was posted", "It was not", "Drop"];

/// `None` for a kind that needs a second host, an agent, a ledger or a stuck daemon. Of those, only
/// a stranded run and a bad login have a button, and each has a test of its own.
fn expected(kind: Topic) -> Option<&'static [&'static str]> {
    use Topic::*;
    match kind {
        NoDaemon | BrokenEdit | Undelivered => Some(&[]),
        UnknownCard => Some(SETTLE),
        ExpiredCard => Some(&["Book again", "Drop"]),
        Failed | Missed => Some(&["Retry", "Dismiss"]),
        Trimmed => Some(&["Retry"]),
        Stale => Some(&["Run now"]),
        Starved => Some(&["Dismiss"]),
        Overlap => Some(&["Stop"]),
        StalledDaemon | Dispute | HostClash | Stranded | Auth | Ledger | OverLimit => None,
    }
}

impl Answer {
    fn buttons(&self) -> Vec<String> {
        let label = |before: &str| before.rsplit('>').next().unwrap().to_owned();
        let mut pieces = Vec::from_iter(self.body.split("</button>").map(label));
        pieces.pop();
        pieces
    }

    fn problem(&self, kind: Topic) -> Self {
        self.part(&format!("<li class=\"problem\" data-key=\"{kind} "), "</li>")
    }
}

#[test]
fn every_kind_of_problem_has_the_buttons_of_its_fix() {
    let jobs = format!(
        "notify.command = 'false'
        defaults.command = 'true'
        quotas = {{ q.per_day = 9, never.rolling = {{ limit = 1, within = '99d' }} }}
        [jobs]
        starved = {{ schedule = '09:00', quota = 'never', queue_limit = '0s' }}
        trimmed = {{ quota = 'never' }}
        stale = {{ schedule = '08:00', stale_after = '1d', only_if = 'false' }}
        missed = {{ schedule = '11:30', catch_up = false }}
        post = {{ cards = 'q', command = 'false' }}
        failed = {{ command = 'false' }}
        long = {{ command = '{UNTIL_GO}' }}\n"
    );
    let noon = Noon::new(&jobs);
    noon.play_past(5, |call| {
        Act::exits((call.job.name.as_str() == "stale").into(), Duration::ZERO)
    });
    let _long = noon.spawn("run long");
    await_verdict(&noon, "long", "running");
    for line in ["daemon --for 0", "run trimmed", "run long", "run long", "run long"] {
        noon.run(line).expect(0);
    }
    noon.run("card add q --id one").expect(0);
    noon.run("run post").expect(1);
    noon.run("run failed").expect(1);
    noon.run("card add q --id old --pin").expect(0);
    let store = rusqlite::Connection::open(noon.path("state/offpeak.db")).unwrap();
    store.execute("UPDATE cards SET state = 'expired' WHERE id = 'old'", []).unwrap();
    noon.run("notify deliver");
    noon.edit(&(jobs + "oops"));

    let web = Dashboard::acting(&noon);
    let (page, digest) = (web.page("/"), noon.json("digest --since 'yesterday 18:00'"));
    let problems = digest["problems"].as_array().unwrap();
    let kinds = BTreeSet::from_iter(problems.iter().map(|it| it["kind"].as_str().unwrap()));
    for (kind, buttons) in Topic::ALL.iter().filter_map(|kind| Some((*kind, expected(*kind)?))) {
        assert!(kinds.contains(kind.as_str()), "no {kind} in {problems:#?}");
        let row = page.problem(kind);
        assert_eq!(row.buttons(), buttons, "{}", row.body);
        let step = &problems.iter().find(|it| it["kind"] == kind.as_str()).unwrap()["next_step"];
        row.text().has(&step.as_str().unwrap().replace('`', ""));
    }
    // With the file mended, each of them acts.
    noon.write("offpeak.toml", noon.read("offpeak.toml").replace("oops", ""));
    for kind in Topic::ALL.iter().copied() {
        let Some(label) = expected(kind).and_then(|buttons| buttons.first()) else { continue };
        web.press(&page.problem(kind).form(label).with("confirmed=yes")).is(200).has("Done.");
    }
}

#[test]
fn a_failed_post_names_a_retry_only_while_its_card_waits() {
    for (verb, step, buttons) in [
        ("done", "none, card one is done now", &["Dismiss"][..]),
        ("cancel", "none, card one is cancelled now", &["Dismiss"]),
        ("requeue", "then offpeak retry post --run 1", &["Retry", "Dismiss"]),
    ] {
        let sandbox = with_unknown_card();
        sandbox.run(&format!("card {verb} q --id one")).expect(0);
        let row = Dashboard::acting(&sandbox).page("/").problem(Topic::Failed);
        assert_eq!(row.buttons(), buttons);
        row.text().has(step);
    }
}

#[test]
fn a_later_post_does_not_hide_that_a_card_has_to_be_settled() {
    let sandbox = with_unknown_card();
    sandbox.run("card ready q --id two").expect(0);
    sandbox.run("run post -- true").expect(0);
    let row = Dashboard::acting(&sandbox).page("/").problem(Topic::Failed);
    assert_eq!(row.lacks("succeeded since").buttons(), SETTLE);
}

#[test]
fn a_runs_page_can_lift_the_pause_or_stop_the_run_that_was_in_its_way() {
    let sandbox = Sandbox::with_jobs(&format!("jobs.j.command = '{UNTIL_GO}'"));
    let web = Dashboard::acting(&sandbox);
    let why = |id: u8| web.page(&format!("/runs/{id}")).section("why");
    sandbox.run("pause j").expect(0);
    sandbox.run("run j").expect(0);
    web.press(&why(1).has("offpeak resume j").form("Resume")).is(200);

    let _ahead = sandbox.spawn("run j");
    await_verdict(&sandbox, "j", "running");
    sandbox.run("run j").expect(0);
    let question = web.press(&why(3).has("offpeak stop j").form("Stop the run ahead"));
    web.press(&question.has("Stop run 2 of j?").form("Stop it")).is(200);
    assert_eq!(
        verdicts(&sandbox, "j"),
        ["skipped/paused", "interrupted/stopped", "skipped/overlap"]
    );
    assert_eq!([why(1).buttons(), why(3).buttons()].concat(), [""; 0]);
}
