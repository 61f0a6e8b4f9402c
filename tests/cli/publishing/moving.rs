//! `card move`, and the warnings of a booking that did not do what was meant.

use jiff::ToSpan;
use jiff::civil::Weekday;
use offpeak::os::clock;
use serde_json::json;

use crate::cards::{NOON, add_all, board, day, limited};
use crate::processes::run;

#[test]
fn a_card_moves_to_another_date_and_leaves_a_hole() {
    let sandbox = limited("per_day = 1");
    add_all(&sandbox, "a b c");
    let moved = sandbox.json(&format!("card move q --id a --date {}", day(1)));
    assert_eq!((&moved["moved_from"], &moved["cards_moved"]), (&json!(day(0)), &json!(0)));
    assert_eq!(board(&sandbox), "b queued +1, c queued +2, a queued +3");
    sandbox.run("card move q --id c").expect(0).prints(&format!("booked for {}", day(0)));
    assert_eq!(board(&sandbox), "c queued +0, b queued +1, a queued +3");
}

#[test]
fn a_card_that_is_put_first_goes_out_first_and_the_rest_slide_round_a_pin() {
    let sandbox = limited("per_day = 1");
    sandbox.run("card add q --id pinned --date tomorrow --pin").expect(0);
    add_all(&sandbox, "a b urgent");
    sandbox.run("card move q --id urgent --first").expect(0).prints("2 other cards moved later");
    assert_eq!(board(&sandbox), "urgent queued +0, pinned queued +1, a queued +2, b queued +3");
    assert_eq!(sandbox.run(&run("p --cards q", "echo $OFFPEAK_CARD_ID")).stdout, "urgent\n");
    let story = &sandbox.json("card show q --id a")["story"];
    assert_eq!(story[1]["reason"], format!("moved from {}: card urgent was put first", day(0)));
}

#[test]
fn among_the_cards_of_one_day_the_first_goes_first() {
    let sandbox = limited("per_day = 3");
    add_all(&sandbox, "a b c");
    sandbox.run("card move q --id c --first").expect(0);
    assert_eq!(sandbox.run(&run("p --cards q", "echo $OFFPEAK_CARD_ID")).stdout, "c\na\nb\n");
}

#[test]
fn a_move_that_cannot_be_made_is_exit_3_and_changes_nothing() {
    let sandbox = limited("per_day = 1");
    add_all(&sandbox, "posted");
    sandbox.run("card add q --id pinned --date tomorrow --pin").expect(0);
    add_all(&sandbox, "a");
    sandbox.run("card start q --id posted").expect(0);
    let before = sandbox.json("card show q --id a");
    for (flags, words) in [
        ("--id a --date tomorrow --pin --first", "no room on"),
        ("--id a --date today --pin", "no room on"),
        ("--id a --date 2020-01-01 --pin", "has passed"),
        (&format!("--id a --date {}", day(95)), "horizon"),
        ("--id posted --date tomorrow", "only a waiting card"),
    ] {
        sandbox.run(&format!("card move q {flags}")).expect(3).says(words);
    }
    sandbox.run("card move q --id none").expect(2).says("has no card");
    assert_eq!(sandbox.json("card show q --id a"), before);
}

#[test]
fn a_card_with_a_time_of_day_waits_for_it() {
    let sandbox = limited("per_day = 2");
    let due = |line: &str| sandbox.json(line)["due"].as_str().unwrap()[..16].to_owned();
    assert_eq!(due("card add q --id a --date 'today 20:00'"), format!("{}T20:00", day(0)));
    sandbox.run("card start q --id a").expect(3).says("not due until");
    assert_eq!(due("card move q --id a --date 'tomorrow 9am'"), format!("{}T09:00", day(1)));
    sandbox.run("card move q --id a").expect(0);
    sandbox.run("card start q --id a").expect(0);
}

#[test]
fn adding_a_known_id_warns_if_it_asks_for_something_else() {
    let sandbox = limited("per_day = 1");
    add_all(&sandbox, "a b");
    assert_eq!(sandbox.run("card add q --id b").expect(0).stderr, "");
    let other_date = format!("card add q --id a --date {}", day(5));
    sandbox.run(&other_date).expect(0).says("was not booked for").says("card move q --id a");
    assert_eq!(sandbox.json(&other_date)["warnings"].as_array().unwrap().len(), 1);
    sandbox.run("card cancel q --id b").expect(0);
    sandbox.run("card add q --id b").expect(0).says("was cancelled");
    assert_eq!(board(&sandbox), "a queued +0, b cancelled +1");
}

#[test]
fn a_date_on_which_no_publisher_runs_is_warned_of() {
    let sandbox = limited(
        "per_day = 1\n[jobs.post]\ncommand = 'true'\ncards = 'q'\nschedule = '0 9 * * 1-5'",
    );
    let saturday = NOON.date(clock::now()).nth_weekday(1, Weekday::Saturday).unwrap();
    let add =
        |id: &str, flags: &str| sandbox.run(&format!("card add q --id {id} {flags}")).expect(0);
    add("a", &format!("--date {saturday} --pin")).says("no job that publishes").says("will expire");
    add("b", &format!("--date {}", saturday + 1.day())).says("will wait until Mon");
    let monday = format!("card move q --id a --date {} --pin", saturday + 2.days());
    assert_eq!(sandbox.run(&monday).expect(0).stderr, "");
    sandbox
        .run(&format!("card move q --id a --date {saturday} --pin"))
        .expect(0)
        .says("will expire");
}
