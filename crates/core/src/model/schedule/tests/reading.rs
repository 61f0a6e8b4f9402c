use super::*;

/// 1 February 2027 is a Monday.
#[track_caller]
fn starts(schedule: &str, count: usize) -> String {
    shown(&timing(schedule, "UTC"), "2027-02-01T00:00Z", count, "%a %F %T")
}

#[test]
fn spellings_of_one_schedule_agree() {
    let groups: &[&[&str]] = &[
        &[
            "0 9 * * 1-5",
            "00 09 ? * MON-FRI",
            "0\t9  * jan-dec monday-friday",
            "Mon..Fri 09:00",
            "mon-fri 9:0",
        ],
        &["0 0 * * 0", "0 0 * * 7", "0 0 * * sun", "@weekly", "Sunday", "Sun, *-*-* 00:00:00.000"],
        &[
            "0 0 * * *",
            "0 0 * * mon-sun",
            "0 0 * * 0-7",
            "0 */24 * * *",
            "@DAILY",
            "@midnight",
            "daily",
        ],
        &[
            "0 0 * * 6,0",
            "0 0 * * sat-sun",
            "Sat..Sun",
            "Sat,Sun 00:00 UTC",
            "Sat,Sun 09:00 Asia/Tokyo",
        ],
        &["0 */3 * * *", "00/03:00", "0..23/3:00"],
        &["0,15 6 * * *", "*-*-* 06:00,15:00"],
        &["0 6,18 * * *", "6,18:00"],
        &["0 9 * * *", "9時", "９時００分"],
        &["30 9 * * mon", "Mon 9時30分"],
        &["0-17 9 * * *", "*-*-* 09:00..17:00"],
        &["0 0 17 9 *", "*-9-17", "09-17"],
        &["*/5 * * * *", "0-59/5 * * * *", "*:0/5", "＊／５　＊　＊　＊　＊"],
        &["0 0 * * 1", "weekly", "Weekly UTC"],
        &["0 0 1 */3 *", "quarterly"],
        &["0 0 1 1,7 *", "semiannually"],
        &["@yearly", "@annually", "yearly", "01-01"],
        &["Mon *-*~1..7", "Mon *-*~7/1"],
        &["2027-03-01 12:00", "27-3-1 12:00", "@1803902400"],
        &["every 90m", "every 1h 30m", "@every 1h30m", "Every 5400"],
        &["20:00-23:00", "20:00〜23:00", "２０：００～２３：００", "20:00 – 23:00", "20時〜23時"],
        &["Sat,Sun 22:00-02:00", "Sat..Sun 22:00-26:00", "sat, sun 22:00-2:00"],
        &["22:00-00:00", "22:00-24:00"],
    ];
    for group in groups {
        for schedule in *group {
            assert_eq!(starts(schedule, 20), starts(group[0], 20), "{schedule}");
        }
    }
}

#[test]
fn cron_days_combine_with_or_unless_one_begins_with_a_star() {
    let dates = |schedule| shown(&timing(schedule, "UTC"), "2027-02-01T12:00Z", 4, "%m-%d");
    assert_eq!(dates("0 0 2,3 * mon"), "02-02, 02-03, 02-08, 02-15");
    assert_eq!(dates("0 0 */2 * mon"), "02-15, 03-01, 03-15, 03-29");
    assert_eq!(dates("0 0 31 2 mon"), "02-08, 02-15, 02-22, 02-07");
    assert_eq!(dates("Sun *-*-1..7"), "02-07, 03-07, 04-04, 05-02");
    assert_eq!(dates("*-*~1"), "02-28, 03-31, 04-30, 05-31");
}

#[test]
fn mistakes_are_refused_with_the_way_to_say_it() {
    for (typed, words) in [
        ("", "it is empty"),
        ("0 9 * *", "it has 4 fields"),
        ("0 9", "it has 2 fields"),
        ("0 0 9 * * *", "drop the seconds"),
        ("0 9 * * * ./backup.sh", "leave out the user and the command"),
        ("60 * * * *", "the minute cannot be `60`; use 0 to 59"),
        ("0 24 * * *", "midnight is hour 0"),
        ("1, * * * *", "a value is missing in the minute"),
        ("0 9 * * 1#2", "`Mon *-*-8..14 09:00`"),
        ("0 9 * * 5L", "`Fri *-*~1..7 09:00`"),
        ("0 9 L * *", "`*-*~1 09:00`"),
        ("0 22-2 * * *", "`22-23,0-2`"),
        ("0 22-6/2 * * *", "`22,0,2,4,6`"),
        ("0 9 */45 * *", "`every 45d`"),
        ("0~30 * * * *", "`H(0-30)`"),
        ("5/10 * * * *", "`5-59/10`"),
        ("*/90 * * * *", "`every 90m`"),
        ("*/0 * * * *", "use a step from 1 to 60"),
        ("H(5 * * * *", "`H(0-29)`"),
        ("0 0 31 2 *", "never comes"),
        ("0 0 H(28-30) 2 *", "never comes"),
        ("@dayly", "did you mean `@daily`?"),
        ("dayly", "did you mean `daily`?"),
        ("5min", "`every 5m`"),
        ("*:*/5", "`0/5`"),
        ("*:0/90", "`every 90m`"),
        ("9-17:00", "`9..17`"),
        ("24:00", "midnight is `00:00`"),
        ("9:30 pm", "`21:30`"),
        ("06:30,13:30", "[\"06:30\", \"13:30\"]"),
        ("06:30、13:30", "[\"06:30\", \"13:30\"]"),
        ("Sat 6:30, 13:30", "[\"Sat 6:30\", \"Sat 13:30\"]"),
        ("Mon..Fri 09:00..17:00", "`Mon..Fri 09:00-17:00`"),
        ("9-17", "`9:00-17:00`"),
        ("Sat ９〜１７", "`Sat 9:00-17:00`"),
        ("daily 09:00", "`daily` stands alone"),
        ("25時", "is not a time of day"),
        ("09:00 Mon", "the order is weekdays, date, time, zone"),
        ("09:00 JST", "`Asia/Tokyo`"),
        ("Sun..Thu 09:00", "`Sun,Mon..Thu`"),
        ("Mon 2027-02-02", "never comes"),
        ("every", "it has no length"),
        ("every 0s", "cannot be zero"),
        ("every day", "`every 2d`"),
        ("20:00-20:00", "`00:00-24:00`"),
        ("20:00-", "is not a time of day"),
        ("20:00-23:60", "`23:60` is not a time of day"),
        ("20:00-45:00", "longer than a day"),
        ("24:00-02:00", "before 24:00"),
        (&"1,".repeat(2000), "too long"),
    ] {
        let message = typed.parse::<Schedule>().expect_err(typed).to_string();
        assert!(message.contains(words), "{message}");
    }
}

#[test]
fn a_form_can_be_asked_for_alone() {
    assert!(matches!(Schedule::cron("daily"), Err(ScheduleError::Invalid(_))));
    assert!(matches!(Schedule::calendar("0 0 * * *"), Err(ScheduleError::Invalid(_))));
    assert!(matches!(Schedule::cron("0 0 30 2 *"), Err(ScheduleError::NeverComes(_))));
    assert!(matches!(Schedule::calendar("04-31"), Err(ScheduleError::NeverComes(_))));
    let schedule = Schedule::cron("*/20 3 1 * 5-7").unwrap();
    let cron = schedule.as_cron().unwrap();
    assert_eq!(cron.minutes().iter().collect::<Vec<_>>(), [0, 20, 40]);
    assert_eq!(cron.weekdays().iter().collect::<Vec<_>>(), [0, 5, 6]);
    assert!(cron.is_wildcard() && cron.days_combine_with_or() && !schedule.is_fixed());
}

#[test]
fn times_dates_and_instants_read_as_people_type_them() {
    for typed in ["6:30", "06:30:00", " ０６：３０ ", "6時30分"] {
        assert_eq!(parse_time(typed), Ok(jiff::civil::time(6, 30, 0, 0)), "{typed}");
    }
    for typed in ["2026-09-02", "2026/9/2", "2026.9.2", "20260902", "２０２６年９月２日"] {
        assert_eq!(parse_date(typed), Ok(jiff::civil::date(2026, 9, 2)), "{typed}");
    }
    let tokyo = zone("Asia/Tokyo");
    for typed in [
        "2026-09-02",
        "2026-09-02T00:00",
        "2026/9/2 0:00:00",
        "2026-09-02 00:00:00.000",
        "2026年9月2日 0時",
        "2026-09-01T15:00:00Z",
        "2026/9/1 15:00 UTC",
        "2026-09-01 10:00:00 -0500",
        "2026-09-02 00:00 JST",
    ] {
        assert_eq!(parse_instant(typed, &tokyo), Ok(instant("2026-09-01T15:00Z")), "{typed}");
    }
    for typed in ["", "6", "24:00", "6:3", "6:60", "-1:00", "6:30pm"] {
        assert!(parse_time(typed).is_err(), "{typed}");
    }
    for typed in ["", "2/9/2026", "26-09-02", "2026-02-30", "2026-09", "2026-09-02-1", "tomorrow"] {
        assert!(parse_date(typed).is_err() && parse_instant(typed, &tokyo).is_err(), "{typed}");
    }
    for typed in ["06:30", "2026-09-02 25:00", "2026-09-02 6:30 pm", "2026-09-02 06:30 CST"] {
        assert!(parse_instant(typed, &tokyo).is_err(), "{typed}");
    }
}

#[test]
fn mangled_text_is_refused_or_works_and_reads_back() {
    let samples = [
        "H(0-29)/10 1-4,9 */2 jan-mar mon-sun",
        "Mon..Fri 2027..2030-*~7/2 9..17:0/5:30 UTC",
        "Sat,Sun 22:00-02:00",
        "20時〜23時30分",
        "every 1h30m",
        "@1803902400",
        "2026-09-02T06:30:00.5+09:00",
        "0 9 L * 1#2",
    ];
    let pieces =
        ["", "", " ", "*", "/", ",", "-", "~", ":", "..", "H", "0", "9", "4294967295", "日", "@"];
    let mut random = fastrand::Rng::with_seed(1);
    let mut accepted = 0;
    for _ in 0..20_000 {
        let mut letters: Vec<String> =
            random.choice(samples).unwrap().chars().map(String::from).collect();
        for _ in 0..random.usize(1..4) {
            let index = random.usize(..letters.len());
            letters[index] = random.choice(pieces).unwrap().into();
        }
        let typed = letters.concat();
        if let Ok(instant) = parse_instant(&typed, &Zone::utc()) {
            assert_eq!(parse_instant(&instant.to_string(), &Zone::utc()), Ok(instant));
        }
        let Ok(schedule) = typed.parse::<Schedule>() else { continue };
        accepted += 1;
        assert_eq!(schedule.to_string().parse().as_ref(), Ok(&schedule));
        if let Some(window) = schedule.as_window() {
            assert_eq!(window.to_string().parse(), Ok(*window), "{typed}");
        }
        let from = instant("2027-01-01T00:00Z");
        assert!(timing(&typed, "UTC").next_slot(from).is_none_or(|slot| slot.at > from));
    }
    assert!(accepted > 500);
}
