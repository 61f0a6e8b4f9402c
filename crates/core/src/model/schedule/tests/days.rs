//! Day fields: the hints for Quartz's, and the warnings for cron's own.

use std::collections::BTreeSet;

use jiff::ToSpan;
use jiff::civil::{Date, Weekday, date};

use super::*;

/// Every date falls on every weekday in these 28 years.
fn dates() -> impl Iterator<Item = Date> {
    date(2027, 1, 1).series(1.day()).take_while(|day| day.year() < 2055)
}

/// The dates of the calendar expressions that stand for these day fields.
fn translated(days: &str) -> Vec<Date> {
    let mut found = BTreeSet::new();
    for expression in as_calendar(&format!("30 4 {days}")).unwrap() {
        let timing = timing(&expression, "UTC");
        let starts = slots(&timing, instant("2027-01-01T00:00Z"));
        for start in starts.map(|slot| Zone::utc().civil(slot.at)) {
            if start.year() >= 2055 {
                break;
            }
            assert_eq!((start.hour(), start.minute()), (4, 30));
            found.insert(start.date());
        }
    }
    found.into_iter().collect()
}

fn nearest_working_day(day: Date) -> Date {
    match day.weekday() {
        Weekday::Saturday if day.day() == 1 => day + 2.days(),
        Weekday::Saturday => day - 1.day(),
        Weekday::Sunday if day == day.last_of_month() => day - 2.days(),
        Weekday::Sunday => day + 1.day(),
        _ => day,
    }
}

#[test]
fn the_hint_for_a_working_day_loses_no_month() {
    let moved = |is_it: &dyn Fn(&Date) -> bool| -> Vec<Date> {
        dates().filter(is_it).map(nearest_working_day).collect()
    };
    for day in [1, 2, 15, 27, 28, 29, 30, 31] {
        assert_eq!(translated(&format!("{day}W * *")), moved(&|it| it.day() == day), "{day}W");
    }
    assert_eq!(translated("LW * ?"), moved(&|it| *it == it.last_of_month()));
    assert_eq!(
        translated("15W 3,6 *"),
        moved(&|it| it.day() == 15 && [3, 6].contains(&it.month()))
    );
}

#[test]
fn other_days_are_translated_exactly() {
    type IsIt = fn(&Date) -> bool;
    let cases: [(&str, IsIt); 7] = [
        ("15,L * *", |it| it.day() == 15 || *it == it.last_of_month()),
        ("L-2 * *", |it| it.day() + 2 == it.days_in_month()),
        ("? 2 5L", |it| {
            it.month() == 2 && it.weekday() == Weekday::Friday && it.day() + 7 > it.days_in_month()
        }),
        ("* * mon#1,1#3", |it| {
            it.weekday() == Weekday::Monday && [0, 2].contains(&((it.day() - 1) / 7))
        }),
        ("1,15 * sun", |it| [1, 15].contains(&it.day()) || it.weekday() == Weekday::Sunday),
        ("*/100,1-7 * mon", |it| it.day() <= 7 && it.weekday() == Weekday::Monday),
        ("*/2 */3 *", |it| it.day() % 2 == 1 && it.month() % 3 == 1),
    ];
    for (days, is_it) in cases {
        assert_eq!(translated(days), dates().filter(is_it).collect::<Vec<_>>(), "{days}");
    }
}

#[test]
fn a_star_in_a_list_of_days_makes_cron_need_both_fields() {
    let timing = timing("0 9 */100,1-7 * mon", "UTC");
    assert_eq!(shown(&timing, "2027-02-01T00:00Z", 3, "%m-%d"), "02-01, 03-01, 04-05");
}

#[test]
fn day_fields_that_mislead_get_a_warning() {
    use DayMistake::*;
    for (days, expected) in [
        ("*/100,1-7 * mon", Some(NeedsBoth)),
        ("1-7 * */7", Some(NeedsBoth)),
        ("*/2 * 1-5", Some(NeedsBoth)),
        ("1-31 * mon", Some(EveryDay)),
        ("15 * 0-6", Some(EveryDay)),
        ("*/14 * *", Some(StepRestarts)),
        ("* * */2", Some(StepRestarts)),
        ("31 * *", Some(ShortMonth)),
        ("31 3,6,9,12 *", Some(ShortMonth)),
        ("28-31 * *", None),
        ("29 2 *", None),
        ("31 1,7 *", None),
        ("*/1 * mon", None),
        ("1-31 * *", None),
        ("1,15 * mon", None),
        ("H * *", None),
    ] {
        let warning = Schedule::cron(&format!("0 9 {days}")).unwrap().day_warning();
        assert_eq!(warning.map(|warning| warning.mistake), expected, "{days}");
    }
}
