use std::time::Duration;

use jiff::civil::date;

use super::*;
use crate::model::clock;
use crate::model::duration::{HOUR, MINUTE};

const FROM: &str = "2027-01-01T00:00+09:00";

#[test]
fn a_windows_slot_is_its_opening() {
    let timing = timing("Sat 23:30-00:30", "Asia/Tokyo");
    let slot =
        Slot { at: instant("2027-01-02T23:30+09:00"), due: instant("2027-01-03T00:13+09:00") };
    let inside = instant("2027-01-03T00:00+09:00");
    assert_eq!(timing.first_due_after(inside), Some(slot));
    assert_eq!(timing.last_slot_by(inside), Some(slot));
    assert_eq!(timing.last_due_by(inside).unwrap().at, instant("2026-12-26T23:30+09:00"));
    assert_eq!(timing.last_due_by(slot.due), Some(slot));
}

#[test]
fn jitter_varies_but_never_reaches_the_next_slot_or_leaves_the_window() {
    for (schedule, jitter, below) in [
        ("06:30", 10 * MINUTE, 10 * MINUTE),
        ("*/5 * * * *", HOUR, 5 * MINUTE),
        ("every 2s", HOUR, Duration::from_secs(2)),
        ("20:00-20:20", HOUR, 20 * MINUTE),
    ] {
        let timing = timing(schedule, "Asia/Tokyo").with_jitter(jitter);
        let delays = slots(&timing, instant(FROM)).map(|slot| clock::between(slot.at, slot.due));
        let delays: std::collections::BTreeSet<Duration> = delays.take(100).collect();
        assert!(delays.len() > 50, "{schedule}");
        assert!((below * 9 / 10..below).contains(delays.last().unwrap()), "{schedule}");
    }
}

#[test]
fn dates_are_skipped_in_the_jobs_zone() {
    let skip = SkipDates::new([date(2027, 1, 3), date(2027, 1, 1), date(2027, 1, 3)]);
    let timing = timing("20:00 UTC", "Asia/Tokyo").with_skip_dates(skip);
    assert_eq!(shown(&timing, FROM, 2, "%d %R"), "02 05:00, 04 05:00");
}

#[test]
fn a_year_of_seconds_is_counted() {
    let year =
        |timing: Timing| timing.count_between(instant(FROM), instant("2028-01-01T00:00+09:00"));
    let all = 365 * 86_400;
    assert_eq!(year(timing("*:*:*", "Europe/Berlin")), all);
    // The gap's seconds fire as one with 03:00:00, and the repeated hour fires once.
    assert_eq!(year(timing("0..23:0..59:*", "Europe/Berlin")), all - 3600);
    let skip = SkipDates::new([date(2027, 3, 28)]);
    assert_eq!(year(timing("every 1s", "Europe/Berlin").with_skip_dates(skip)), all - 23 * 3600);
}

#[test]
fn rare_and_finished_schedules_have_their_ends() {
    assert_eq!(shown(&timing("Mon *-02-29", "UTC"), FROM, 3, "%Y"), "2044, 2072, 2112");
    let once = timing("2020-05-01 12:00", "UTC");
    assert_eq!(once.next_slot(instant(FROM)), None);
    assert_eq!(once.last_due_by(instant(FROM)).unwrap().at, instant("2020-05-01T12:00Z"));
    assert_eq!(once.last_due_by(instant("2020-05-01T11:59Z")), None);
    assert_eq!(timing("@reboot", "UTC").next_slot(instant(FROM)), None);
}

#[test]
fn the_ends_of_time_are_safe() {
    let (first, last) = (Timestamp::MIN, Timestamp::MAX);
    for schedule in ["* * * * *", "06:30", "22:00-02:00", "every 36500d", "every 1ms"] {
        for zone in ["Pacific/Kiritimati", "Pacific/Pago_Pago"] {
            let skip = SkipDates::new([date(-9999, 1, 1), date(9998, 12, 31), date(9999, 12, 31)]);
            let timing = timing(schedule, zone).with_jitter(Duration::MAX).with_skip_dates(skip);
            assert_eq!(timing.next_slot(last), None, "{schedule}");
            assert!(timing.next_slot(first).is_some() && timing.last_due_by(last).is_some());
            assert!(timing.last_due_by(first).is_none_or(|slot| slot.due == first));
            assert!(timing.count_between(first, last) > 0);
            assert_eq!(timing.count_between(last, first), 0);
        }
    }
    let quiet = QuietHours::new(vec!["22:00-02:00".parse().unwrap()]).unwrap();
    assert_eq!([first, last].map(|edge| quiet.ends(edge, &Zone::utc())), [None, None]);
}

#[test]
fn a_timing_is_small_and_its_stored_form_is_fixed() {
    assert!(size_of::<Timing>() <= 64);
    let skip = SkipDates::new([date(2027, 1, 1), date(2027, 1, 11), date(2027, 2, 11)]);
    let timing = timing("20:00〜21:00", "Asia/Tokyo").with_jitter(MINUTE).with_skip_dates(skip);
    let stored = r#"{"schedule":"20:00~21:00","zone":"Asia/Tokyo","seed":3656895253,"place":780,"jitter_ms":60000,"skip":"2027-01-01+10+31"}"#;
    assert_eq!(serde_json::to_string(&timing).unwrap(), stored);
    assert_eq!(serde_json::from_str::<Timing>(stored).unwrap(), timing);
}

fn quiet(windows: &[&str]) -> Result<QuietHours, InputError> {
    QuietHours::new(windows.iter().map(|window| window.parse().unwrap()).collect())
}

#[test]
fn quiet_hours_that_touch_are_one() {
    let (hours, tokyo) =
        (quiet(&["23:00-07:00", "Sat,Sun 00:00-24:00"]).unwrap(), zone("Asia/Tokyo"));
    let ends = |at| hours.ends(instant(at), &tokyo);
    assert_eq!(ends("2027-01-01T22:59:59+09:00"), None);
    assert_eq!(ends("2027-01-01T23:00+09:00"), Some(instant("2027-01-04T07:00+09:00")));
    assert_eq!(ends("2027-01-04T07:00+09:00"), None);
    assert_eq!(serde_json::from_value::<QuietHours>(serde_json::json!(hours)).unwrap(), hours);
}

#[test]
fn quiet_hours_must_leave_some_time() {
    assert!(quiet(&["00:00-24:00"]).is_err());
    assert!(quiet(&["22:00-10:00", "09:00-22:00"]).is_err());
    assert!(quiet(&["22:00-10:00", "Mon..Sat 09:00-22:00"]).is_ok());
}
