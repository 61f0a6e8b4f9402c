use super::*;

const NEW_YORK: &str = "America/New_York";
/// 02:00 becomes 03:00 two hours after this.
const SPRING: &str = "2027-03-14T00:00-05:00";
/// 02:00 becomes 01:00 two hours after this.
const AUTUMN: &str = "2027-11-07T00:00-04:00";

#[track_caller]
fn check(schedules: &[&str], zone: &str, from: &str, expected: &str) {
    for schedule in schedules {
        let count = expected.split(", ").count();
        let found = shown(&timing(schedule, zone), from, count, "%d %H:%M%z");
        assert_eq!(found, expected, "{schedule}");
    }
}

#[test]
fn a_fixed_time_in_a_gap_runs_once_when_the_gap_ends() {
    check(&["30 2 * * *", "02:30"], NEW_YORK, SPRING, "14 03:00-0400, 15 02:30-0400");
    check(&["0,30 2,3 * * *", "2,3:0,30"], NEW_YORK, SPRING, "14 03:00-0400, 14 03:30-0400");
    check(&["H 2 * * *", "02:00-03:00"], NEW_YORK, SPRING, "14 03:00-0400, 15 02:13-0400");
}

#[test]
fn a_fixed_time_in_a_repeated_hour_runs_the_first_time() {
    let daily = ["13 1 * * *", "01:13", "01:00-02:00"];
    check(&daily, NEW_YORK, AUTUMN, "07 01:13-0400, 08 01:13-0500");
    check(&daily, NEW_YORK, "2027-11-07T01:05-05:00", "08 01:13-0500");
}

#[test]
fn a_wildcard_follows_the_wall_clock() {
    let hourly = ["30 * * * *", "*:30"];
    check(&hourly, NEW_YORK, SPRING, "14 00:30-0500, 14 01:30-0500, 14 03:30-0400");
    check(&hourly, NEW_YORK, AUTUMN, "07 00:30-0400, 07 01:30-0400, 07 01:30-0500");
    check(&["@hourly", "hourly"], NEW_YORK, AUTUMN, "07 01:00-0400, 07 01:00-0500");
    check(&["*/30 2 * * *", "2:*"], NEW_YORK, SPRING, "15 02:00-0400");
}

#[test]
fn an_interval_keeps_real_time() {
    check(&["every 1h"], NEW_YORK, AUTUMN, "07 00:13-0400, 07 01:13-0400, 07 01:13-0500");
}

#[test]
fn odd_changes_follow_the_same_rule() {
    let lord_howe = "Australia/Lord_Howe";
    check(&["02:10"], lord_howe, "2027-10-03T00:00+10:30", "03 02:30+1100, 04 02:10+1100");
    let sao_paulo = "America/Sao_Paulo";
    check(&["@daily"], sao_paulo, "2018-11-03T12:00-03:00", "04 01:00-0200, 05 00:00-0200");
    // Samoa had no 30 December 2011.
    check(&["09:00"], "Pacific/Apia", "2011-12-29T12:00-10:00", "31 00:00+1400, 31 09:00+1400");
}

#[test]
fn a_wildcard_that_every_gap_swallows_never_comes() {
    let swallowed = timing("Sun *-03-08..14 02:*", NEW_YORK);
    assert_eq!(swallowed.next_slot(instant(SPRING)), None);
}

#[test]
fn the_last_repeated_hour_of_a_schedule_still_comes_round() {
    check(&["2027-11-07 01:*"], NEW_YORK, "2027-11-07T01:59-04:00", "07 01:00-0500");
}

#[test]
fn quiet_hours_end_once() {
    let quiet = |window: &str, at: &str| {
        let (hours, zone) =
            (QuietHours::new(vec![window.parse().unwrap()]).unwrap(), zone(NEW_YORK));
        hours.ends(instant(at), &zone).map(|end| zone.rfc3339(end))
    };
    assert_eq!(quiet("23:00-02:30", SPRING).unwrap(), "2027-03-14T03:00:00-04:00");
    assert_eq!(quiet("02:10-02:30", "2027-03-14T03:00-04:00"), None);
    assert_eq!(quiet("23:00-01:30", AUTUMN).unwrap(), "2027-11-07T01:30:00-04:00");
    assert_eq!(quiet("23:00-01:30", "2027-11-07T01:10-05:00"), None);
}
