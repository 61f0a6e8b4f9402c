//! Lists of holidays in each format, and the rows in them that are no holiday.

use jiff::ToSpan;
use jiff::civil::date;
use offpeak_core::model::schedule::SkipDates;

use super::load;
use crate::sandbox::Sandbox;

fn with_list(list: &str) -> Sandbox {
    let sandbox = Sandbox::with_jobs("jobs.a = { command = 'x', skip_dates = 'days' }");
    sandbox.write("days", list);
    sandbox
}

/// The list must hold these days of January 2027, and no others.
#[track_caller]
fn assert_days(list: &str, days: &[i8]) {
    let expected = SkipDates::new(days.iter().map(|day| date(2027, 1, *day)));
    assert_eq!(load(&with_list(list)).jobs[0].skip_dates, expected, "{list}");
}

fn calendar(events: &[&str]) -> String {
    let events = events.iter().map(|event| format!("BEGIN:VEVENT\n{event}\nEND:VEVENT\n"));
    let zone =
        "BEGIN:VTIMEZONE\nBEGIN:STANDARD\nDTSTART:19700101T020000\nEND:STANDARD\nEND:VTIMEZONE";
    format!("BEGIN:VCALENDAR\n{zone}\n{}END:VCALENDAR\n", events.collect::<String>())
        .replace('\n', "\r\n")
}

#[test]
fn a_row_that_denies_its_holiday_is_left_out() {
    for (heading, holiday, not) in [
        ("is_holiday", "TRUE", "false"),
        ("Working Day", "0", "1"),
        ("休日フラグ", "1", ""),
        ("営業日", "", "○"),
        ("cancelled", "", "yes"),
        ("ステータス", "有効", "中止"),
        ("type", "national", "working day"),
        ("区分", "祝日", "平日"),
        ("種別", "", "振替出勤"),
    ] {
        let rows = format!("2027-01-01,\"a,\nb\",{holiday}\n2027-01-04,c,{not}\n");
        let list = format!("2027\ndate,name,{heading}\n{rows}");
        assert_days(&list, &[1]);
        with_list(&list).run("check").expect(0).says(&format!("`{heading}` leaves out 1 row"));
    }
    assert_days(
        "date,holiday,state,fixed\n2027-01-01,New Year,CA,true\n2027-01-04,,NY,false",
        &[1, 4],
    );
    let month = |first: &str, others: &str| {
        let days = date(2027, 1, 2).series(1.day()).take(30);
        format!(
            "2027-01-01,{first}\n{}",
            days.map(|day| format!("{day},{others}\n")).collect::<String>()
        )
    };
    assert_days(&format!("date,holiday\n{}", month("New Year", "")), &[1]);
    with_list(&format!("date,x\n{}", month("1", "0"))).run("check").expect(2).says("`x` says no");
}

#[test]
fn free_text_and_comments_deny_no_row() {
    for list in [
        "2027-01-02 not a working day",
        "2027-01-02 no newsletter",
        "2027-01-02 # newsletter cancelled",
        "2027-01-02 # newsletter, no",
        "2027-01-02,cancelled",
        "date,note\n2027-01-02,cancelled",
        "date name type\n2027-01-02 not working day",
        "Days off\n2027-01-02 cancelled",
    ] {
        assert_days(list, &[2]);
    }
    assert_days("date is_holiday\n2027-01-02 true\n2027-01-04 false", &[2]);
}

#[test]
fn json_is_read_in_each_shape() {
    for list in [
        r#"["2027-01-01", "2027/1/11"]"#,
        r#"{"2027-01-01": "元日", "2027-01-04": false, "2027-01-11": true}"#,
        r#"{"2027": {"2027-01-01": {}, "2027-01-04": {"isOffDay": false}, "2027-01-11": {}}}"#,
        r#"[{"date": "2027-01-01", "global": false}, {"date": {"iso": "2027-01-11T00:00:00Z"}}]"#,
        r#"[{"date": "2027-01-01 00:00:00", "start": "2026-12-31T15:00:00.000Z",
             "end": "2027-01-01T15:00:00.000Z"}, {"date": "2027-01-11"}]"#,
        r#"[["2027-01-01", "New Year"], ["2027-01-11", "Coming of Age"]]"#,
        r#"{"New Year": "2027-01-01", "Coming of Age": "2027-01-11"}"#,
        r#"{"date": "2026-12-01", "holidays": ["2027-01-01", 20270111], "workdays": ["2027-01-09"]}"#,
        r#"{"scotland": {"division": "scotland", "events": [
            {"title": "a", "date": "2027-01-01", "notes": "", "bunting": true},
            {"title": "b", "date": "2027-01-04", "is_holiday": false},
            {"title": "c", "date": "2027-01-11", "notes": "", "bunting": false}]}}"#,
    ] {
        assert_days(list, &[1, 11]);
    }
}

#[test]
fn one_of_several_lists_is_chosen_by_name() {
    let sandbox = with_list(
        r#"{"england": {"events": [{"date": "2027-01-01"}]},
            "scotland": {"events": [{"date": "2027-01-04"}]}}"#,
    );
    sandbox.run("check").expect(2).says("`england`, `scotland`").says("#england");
    sandbox.write("offpeak.toml", "jobs.a = { command = 'x', skip_dates = 'days#scotland' }");
    assert_eq!(load(&sandbox).jobs[0].skip_dates, SkipDates::new([date(2027, 1, 4)]));
    sandbox.run("run b --skip-dates days#wales -- true").expect(2).says("no list `wales`");
}

#[test]
fn a_calendar_gives_each_day_of_each_event_that_stands() {
    let list = calendar(&[
        "DTSTART;VALUE=DATE:2027\n 0101\nDTEND;VALUE=DATE:20270104\nDTSTAMP:20261201T101010Z",
        "DTSTART;VALUE=DATE:20270105\nSTATUS:CANCELLED",
        "DTSTART;VALUE=DATE:20270106\nDESCRIPTION:Observance\\nTo hide observances",
        "DTSTART;TZID=\"a:b\":20270107T000000\nDTEND:20270107T235959",
        "BEGIN:VALARM\nDURATION:PT5M\nEND:VALARM\nDTSTART:20270108\nDURATION:P2D",
        "UID:w\nDTSTART:20270110\nRRULE:FREQ=WEEKLY;COUNT=4\nEXDATE:20270117",
        "UID:w\nRECURRENCE-ID:20270124\nDTSTART:20270125",
        "UID:w\nRECURRENCE-ID:20270131\nDTSTART:20270131\nSTATUS:CANCELLED",
    ]);
    assert_days(&list, &[1, 2, 3, 7, 8, 9, 10, 25]);
    let yearly = with_list(&calendar(&["DTSTART:19700101\nRRULE:FREQ=YEARLY"]));
    assert!(load(&yearly).jobs[0].skip_dates.contains(date(2040, 1, 1)));
}

#[test]
fn a_refusal_names_its_true_cause() {
    let event = |text| calendar(&[text]);
    for (list, words) in [
        ("02/15/2027,a".into(), "days:1: `02/15/2027` has its year last"),
        ("15.02.2027,a".into(), "2027-02-15"),
        ("02/03/2027,a".into(), "more than one way"),
        ("02/30/2027,a".into(), "not in the calendar"),
        ("date,is_holiday\n2027-01-01,half".into(), "`is_holiday` is `half`"),
        ("date,status\n2027-01-01,proposed".into(), "`status` is `proposed`"),
        ("2027-01-01,true\n2027-01-04,false".into(), "days:2: it is unclear"),
        ("営業日\n2027-01-04".into(), "headed `営業日`"),
        ("[\n\"2027-01-01\",\n]".into(), "days:3: it is not JSON: it has a trailing comma"),
        (r#"[{"date": "2027-01-01"}, {"date": "soon"}]"#.into(), "has no date"),
        (r#"[{"start": "2027-01-01", "end": "2027-01-03"}]"#.into(), "more than one day"),
        (r#"["2026-12-31T15:00:00.000Z"]"#.into(), "depends on the zone"),
        ("{}".into(), "holds no dates"),
        (event("DTSTART:20270101T090000"), "not for whole days"),
        (event("DTSTART:20270101\nRRULE:FREQ=YEARLY;BYWEEKNO=1"), "`BYWEEKNO=1`"),
        (event("DTSTART:20270101").replace("END:VCALENDAR", ""), "ends too early"),
    ] {
        with_list(&list).run("check").expect(2).says(words);
    }
}
