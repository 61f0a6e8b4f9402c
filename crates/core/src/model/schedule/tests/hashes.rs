//! A change to any figure here moves people's jobs.

use std::collections::BTreeSet;
use std::time::Duration;

use super::*;

const FROM: &str = "2027-01-01T00:00Z";

#[test]
fn the_offset_is_cksum_modulo_sixty_and_never_round() {
    let minute = |name: &str, salt| offset_minute(&name.parse().unwrap(), salt);
    let names = ["blog-verify", "blog-generate", "記事生成", "job-77", "job-15"];
    assert_eq!(names.map(|name| minute(name, None)), [13, 10, 38, 7, 52]);
    // From `printf %s TEXT | cksum`. The second has a length of two bytes.
    assert_eq!(minute("blog-verify", Some("web-1")), 13);
    assert_eq!(minute(&"x".repeat(256), None), 20);
    assert_eq!(minute("blog-verify", Some("")), 13);
}

#[test]
fn every_drawn_time_is_pinned() {
    let starts = |timing: Timing| shown(&timing, FROM, 2, "%m-%d %T");
    let schedules = [
        "H H * * *",
        "H/15 * * * *",
        "H(0-29) H(1-4) * * H",
        "0 0 H H *",
        "20:00-23:00",
        "20:20-20:40",
        "20:00:00-20:00:30",
        "every 15m",
        "every 2d",
    ];
    let jittered = timing("06:30", "UTC").with_jitter(Duration::from_secs(600));
    let all = schedules.iter().map(|schedule| timing(schedule, "UTC")).chain([jittered]);
    assert_eq!(
        all.map(starts).collect::<Vec<_>>(),
        [
            "01-01 10:13:00, 01-02 10:13:00",
            "01-01 00:14:00, 01-01 00:29:00",
            "01-03 03:29:00, 01-10 03:29:00",
            "10-16 00:00:00, 10-16 00:00:00",
            "01-01 20:13:00, 01-02 20:13:00",
            "01-01 20:24:00, 01-02 20:24:00",
            "01-01 20:00:18, 01-02 20:00:18",
            "01-01 00:13:22, 01-01 00:28:22",
            "01-01 04:13:22, 01-03 04:13:22",
            "01-01 06:38:18, 01-02 06:39:05"
        ]
    );
}

/// What `form` shows of the first start, over many names.
fn spread(schedule: &str, form: &str) -> BTreeSet<u32> {
    let first =
        |n| shown(&named(&format!("job-{n}"), schedule, "UTC"), "2026-12-31T23:59:59Z", 1, form);
    (0..600).map(|n| first(n).parse().unwrap()).collect()
}

#[test]
fn hashes_use_their_whole_range_and_no_more() {
    let not_round =
        |range: std::ops::Range<u32>| range.filter(|minute| !is_round(*minute)).collect();
    assert_eq!(spread("H * * * *", "%M"), not_round(0..60));
    assert_eq!(spread("H(10-29) * * * *", "%M"), not_round(10..30));
    assert_eq!(spread("H/15 * * * *", "%M"), not_round(0..15));
    assert_eq!(spread("every 15m", "%M"), not_round(0..15));
    assert_eq!(spread("H/2 * * * *", "%M"), (0..2).collect());
    assert_eq!(spread("H(30-30) * * * *", "%M"), [30].into());
    assert_eq!(spread("0 H(9-17)/4 * * *", "%H"), (9..13).collect());
    assert_eq!(spread("0 H * * *", "%H"), (0..24).collect());
    assert_eq!(spread("0 0 H * *", "%d"), (1..29).collect());
    assert_eq!(spread("0 0 1 H *", "%m"), (1..13).collect());
    assert_eq!(spread("0 0 * * H", "%w"), (0..7).collect());
    assert_eq!(spread("20:00-23:00", "%H"), (20..23).collect());
    assert_eq!(spread("every 1m", "%S"), (0..60).collect());
}

#[test]
fn each_field_is_hashed_apart() {
    assert!(spread("0 H 1 H *", "%m%H").len() > 200);
}
