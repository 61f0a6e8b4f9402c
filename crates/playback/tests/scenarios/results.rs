//! What a job did is stored before anything else can go wrong.

use offpeak_core::model::card::State;
use offpeak_core::model::job::Job;
use offpeak_core::model::period::Unit;
use offpeak_core::model::policy::Policy;
use offpeak_core::model::quota::Rules;
use offpeak_core::quota::{self, Request};

use crate::laptop::*;

/// Its one card is posted at 08:00, and `verify` then takes a minute.
fn in_verify() -> Laptop {
    let mut policy = Policy::default();
    let rules = Rules { per: [(Unit::Day, 5)].into(), ..Rules::default() };
    policy.quotas.rules.insert("site".parse().unwrap(), rules);
    let post =
        Job { cards: vec!["site".parse().unwrap()], verify: check(), ..job("post", "08:00") };
    let laptop = Laptop::with_policy("01 07:00", policy, [post]).watchful();
    let request = Request::new("site".parse().unwrap(), "one".parse().unwrap());
    laptop.transact(|txn| quota::add_card(txn.tx, &txn.policy.quotas, &request)).unwrap().unwrap();
    laptop.cue("post verify", "1m", 75);
    laptop.until("01 08:00:10");
    laptop
}

fn state(laptop: &Laptop) -> State {
    let cards = laptop.transact(|txn| quota::list_cards(txn.tx, &txn.policy.quotas, None));
    cards.unwrap()[0].card.state
}

#[test]
fn a_card_whose_job_exited_0_is_never_started_again_however_verify_is_cut_short() {
    let endings: [fn(&Laptop); 3] = [
        |laptop| laptop.kill(&laptop.processes_of("post").1),
        |laptop| laptop.terminate(&laptop.processes_of("post").1),
        |laptop| laptop.off_until("01 09:00"),
    ];
    for ending in endings {
        let laptop = in_verify();
        ending(&laptop);
        // The site is slow to show the post.
        laptop.cue("post verify", "1s", 75);
        laptop.until("02 12:00");
        assert_eq!(state(&laptop), State::Unknown);
        laptop.until("03 12:00");
        assert_eq!(state(&laptop), State::Done);
        assert_eq!(laptop.starts("post"), ["01 08:00"]);
        assert_eq!(laptop.runs("post")[0].exit_code, Some(0));
    }
}

#[test]
fn a_result_waits_for_room_on_the_disk() {
    let daily = Job { once_per: Some(Unit::Day), ..job("a", "08:00 + 13:00") };
    let laptop = Laptop::new("01 07:00", [daily, follower("next", "a")]);
    laptop.cue("a", "10m", 0);
    laptop.until("01 08:05");
    laptop.set_disk_full(true);
    laptop.until("01 09:00");
    laptop.set_disk_full(false);
    laptop.until("01 14:00");
    assert_eq!(laptop.rows("a"), ["01 08:00 succeeded", "01 13:00 skipped done"]);
    assert_eq!(laptop.runs("a")[0].ended_at, Some(at("01 08:10")));
    assert_eq!(laptop.rows("next"), ["01 08:00 succeeded"]);
}

#[test]
fn a_sleep_in_the_middle_of_a_run_is_noted() {
    let laptop = Laptop::new("01 08:00", [job("a", "")]);
    laptop.cue("a", "10m", 0);
    laptop.run("a");
    laptop.until("01 08:05");
    laptop.sleep_until("01 10:05");
    laptop.until("01 11:00");
    let notes = &laptop.runs("a")[0].notes;
    assert!(notes.iter().any(|it| it.text.contains("slept for 2h while the job ran")), "{notes:?}");
}
