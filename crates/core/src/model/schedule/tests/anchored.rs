use jiff::ToSpan;

use super::*;

const NEW_YORK: &str = "America/New_York";

#[track_caller]
fn check(schedule: &str, from: &str, expected: &str) {
    let count = expected.split(", ").count();
    assert_eq!(shown(&timing(schedule, NEW_YORK), from, count, "%m-%d %H:%M%z"), expected);
}

#[test]
fn whole_days_keep_their_wall_time_and_nothing_comes_before_the_first() {
    for schedule in [
        "every 2w from 2027-01-08 09:00",
        "Every 14d FROM 2027/1/8 9:00",
        "every 1w 7d from 2027-01-08T09:00",
        "ｅｖｅｒｙ　２ｗ　ｆｒｏｍ　2027年1月8日9時",
    ] {
        check(schedule, "2020-01-01T00:00Z", "01-08 09:00-0500, 01-22 09:00-0500");
        check(schedule, "2027-03-01T00:00Z", "03-05 09:00-0500, 03-19 09:00-0400");
        check(schedule, "2027-10-20T00:00Z", "10-29 09:00-0400, 11-12 09:00-0500");
        assert_eq!(timing(schedule, NEW_YORK).last_slot_by(instant("2027-01-08T13:59Z")), None);
    }
    check("every 3d from 2027-01-08", "2027-01-09T00:00Z", "01-11 00:00-0500");
    check(
        "every 1w from 2027-03-12 09:00 UTC",
        "2027-03-01T00:00Z",
        "03-12 04:00-0500, 03-19 05:00-0400",
    );
}

#[test]
fn a_skipped_time_runs_when_the_gap_ends_and_a_repeated_one_runs_once() {
    check(
        "every 1w from 2027-03-07 02:30",
        "2027-03-08T00:00Z",
        "03-14 03:00-0400, 03-21 02:30-0400",
    );
    check(
        "every 1w from 2027-10-31 01:30",
        "2027-11-01T00:00Z",
        "11-07 01:30-0400, 11-14 01:30-0500",
    );
    check("every 1w from 2027-10-31 01:30", "2027-11-07T01:05-05:00", "11-14 01:30-0500");
}

#[test]
fn another_step_is_real_time() {
    let expected = "03-13 09:00-0500, 03-14 22:00-0400";
    check("every 36h from 2027-03-13 09:00", "2027-01-01T00:00Z", expected);
}

#[test]
fn slots_forwards_backwards_and_counted_agree_with_the_calendar() {
    let mut random = fastrand::Rng::with_seed(15);
    for _ in 0..200 {
        let name = random.choice([NEW_YORK, "Australia/Lord_Howe", "America/Santiago"]).unwrap();
        let (days, hour) = (random.i64(1..30), random.i8(0..4));
        let first = jiff::civil::date(2027, 1, random.i8(1..29)).at(hour, 15, 0, 0);
        let timing = timing(&format!("every {days}d from {}", first.strftime("%F %R")), name);
        let wanted: Vec<_> =
            (0..40).map(|n| zone(name).first_instant(first + (n * days).days())).collect();
        let from = instant("2026-06-01T00:00Z");
        assert!(slots(&timing, from).take(40).map(|slot| slot.at).eq(wanted.iter().copied()));
        let index = random.usize(1..40);
        let last_by = |at| timing.last_slot_by(at).unwrap().at;
        assert_eq!(last_by(wanted[index]), wanted[index]);
        assert_eq!(last_by(wanted[index] - 1.nanosecond()), wanted[index - 1]);
        assert_eq!(timing.count_between(from, wanted[index]), index as u64 + 1);
    }
    let timing = timing("every 2w from 2027-01-08 09:00", NEW_YORK);
    assert_eq!(timing.next_slot(Timestamp::MAX), None);
    assert!(
        timing.last_slot_by(Timestamp::MAX).is_some() && timing.next_slot(Timestamp::MIN).is_some()
    );
}

#[test]
fn a_mistake_is_named() {
    for (typed, words) in [
        ("every 2w from", "`from` needs a date"),
        ("every 2w from 09:00", "`from` needs a date"),
        ("every 2w from friday", "`from` needs a date"),
        ("every from 2027-01-08", "it has no length"),
        ("every 0w from 2027-01-08", "cannot be zero"),
        ("every 2 weeks from 2027-01-08", "not a duration"),
        ("every 9999w from 2027-01-08", "too long"),
        ("every 2w from 2027-02-30", "not in the calendar"),
        ("every 2w from 8/1/2027", "more than one way"),
        ("every 2w from 2027-01-08 25:00", "not a time of day"),
        ("every 2w from 2027-01-08 09:00-10:00", "not a time of day"),
        ("every 2w from 2027-01-08 09:00 Mars", "not a time zone"),
        ("every 2w from 1027-01-08", "out of range"),
    ] {
        let error = typed.parse::<Schedule>().unwrap_err();
        assert!(error.message.contains(words), "{typed}: {}", error.message);
    }
}
