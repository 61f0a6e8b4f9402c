use super::*;

/// A Tuesday.
const NOW: &str = "2026-12-29T15:04:00+09:00";

fn shown(reset: &Reset, now: &str) -> String {
    let zone: Zone = "Asia/Tokyo".parse().unwrap();
    zone.civil(reset.instant(now.parse().unwrap(), &zone)).to_string()
}

#[test]
fn each_wording_is_read() {
    for (typed, meant) in [
        ("8pm", "2026-12-29T20:00:00"),
        ("８：３０ ＰＭ", "2026-12-29T20:30:00"),
        ("8:00\u{202f}p.m.", "2026-12-29T20:00:00"),
        ("12am", "2026-12-30T00:00:00"),
        ("20:15:30", "2026-12-29T20:15:30"),
        ("3pm (America/New_York)", "2026-12-30T05:00:00"),
        ("7am (UTC)", "2026-12-29T16:00:00"),
        ("midnight PT", "2026-12-29T17:00:00"),
        ("Fri 4:00 PM", "2027-01-01T16:00:00"),
        ("Tuesday at 9am", "2027-01-05T09:00:00"),
        ("tomorrow at 3pm", "2026-12-30T15:00:00"),
        ("Jan 12, 10:59am (America/New_York)", "2027-01-13T00:59:00"),
        ("Tue, 12 January 11:00", "2027-01-12T11:00:00"),
        ("Jan 1 3:05 PM", "2027-01-01T15:05:00"),
        ("Jan 2", "2027-01-02T00:00:00"),
        ("Feb 29, 1am", "2028-02-29T01:00:00"),
        ("Dec 29th, 2026 8:00 PM", "2026-12-29T20:00:00"),
        ("2027-01-03 9am (UTC)", "2027-01-03T18:00:00"),
        ("@1798531200", "2026-12-29T17:00:00"),
        ("@1798531200000", "2026-12-29T17:00:00"),
        ("113h11m4s", "2027-01-03T08:15:04"),
        ("in 1 day, 2 hours and 3 minutes", "2026-12-30T17:07:00"),
    ] {
        assert_eq!(shown(&typed.parse().expect(typed), NOW), meant, "{typed}");
    }
}

#[test]
fn a_time_that_has_just_passed_is_now() {
    for (typed, now, meant) in [
        ("3pm", NOW, "2026-12-29T15:04:00"),
        ("Tue 3pm", NOW, "2026-12-29T15:04:00"),
        ("2:50pm", NOW, "2026-12-30T14:50:00"),
        ("11:59pm", "2027-01-01T00:01+09:00", "2027-01-01T00:01:00"),
        ("Dec 31, 11pm", "2027-01-01T00:01+09:00", "2026-12-31T23:00:00"),
    ] {
        assert_eq!(shown(&typed.parse().unwrap(), now), meant, "{typed}");
    }
}

#[test]
fn a_repeated_hour_does_not_put_a_reset_off_for_a_day() {
    let reset = "1:30am (America/New_York)".parse().unwrap();
    assert_eq!(shown(&reset, "2026-11-01T01:10-05:00"), "2026-11-01T15:30:00");
}

#[test]
fn what_is_unclear_is_refused() {
    for typed in [
        "",
        "at",
        "later",
        "3",
        "13pm",
        "25:00",
        "3pm CST",
        "Feb 30, 3pm",
        "1/2 3pm",
        "@",
        "@-5",
        "@1e9",
        "@99999999999999999999",
        "-2h",
        "2h ago",
        "2 months",
        "(Asia/Tokyo)",
    ] {
        assert!(typed.parse::<Reset>().is_err(), "{typed}");
    }
    let typo = "3pm (Asia/Tokio)".parse::<Reset>().unwrap_err();
    assert_eq!(typo.hint.unwrap(), "did you mean `Asia/Tokyo`?");
}

#[test]
fn a_reset_is_found_in_a_message() {
    for (message, meant) in [
        ("You've hit your 5-hour limit · resets 8pm (Asia/Tokyo)", "2026-12-29T20:00:00"),
        ("Weekly limit reached ∙ resets Jan 2 at 9am · /upgrade", "2027-01-02T09:00:00"),
        ("Your limit will reset at 7am (UTC). Upgrade to go on.", "2026-12-29T16:00:00"),
        ("Claude AI usage limit reached|1798531200", "2026-12-29T17:00:00"),
        (
            "You’ve hit your usage limit. Buy credits or try again at 8:00 PM.",
            "2026-12-29T20:00:00",
        ),
        ("Try again at Dec 30th, 2026 8:00 PM. See https://a.example/b", "2026-12-30T20:00:00"),
        ("try again in 4 days 3 hours 2 minutes.", "2027-01-02T18:06:00"),
        ("Your quota will reset after 2h30m10s.", "2026-12-29T17:34:10"),
        ("Please retry in 17.5s.", "2026-12-29T15:04:17.5"),
        ("Resets in 113h11m4s.", "2027-01-03T08:15:04"),
    ] {
        assert_eq!(shown(&Reset::find(message).expect(message), NOW), meant, "{message}");
    }
    for message in [
        "You have exhausted your daily quota on this model.",
        "Please try again later.",
        "Connection reset by peer at 3pm",
        "resets 3pm (Mars/Olympus)",
        "resets 3pm CST.",
        "resets",
    ] {
        assert_eq!(Reset::find(message), None, "{message}");
    }
}
