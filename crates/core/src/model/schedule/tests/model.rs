//! The evaluator against a model that watches the wall clock minute by minute, as cron does.

use std::time::Duration;

use fastrand::Rng;
use jiff::ToSpan;
use jiff::civil::DateTime;

use super::*;
use crate::model::clock;
use crate::model::duration::{HOUR, MINUTE};

/// A zone, and an instant about a day and a half before its clocks change.
const CHANGES: [(&str, &str); 12] = [
    ("America/New_York", "2027-03-13T00:00Z"),
    ("America/New_York", "2027-11-06T00:00Z"),
    ("Australia/Lord_Howe", "2027-04-02T00:00Z"),
    ("Australia/Lord_Howe", "2027-10-01T00:00Z"),
    ("America/Sao_Paulo", "2018-02-17T00:00Z"),
    ("America/Sao_Paulo", "2018-11-03T00:00Z"),
    ("Pacific/Apia", "2011-12-29T00:00Z"),
    ("Antarctica/Troll", "2027-10-30T00:00Z"),
    // Back from 00:01 to 23:01 of the day before.
    ("America/Goose_Bay", "2006-10-28T00:00Z"),
    // Back by 23 hours.
    ("Pacific/Kwajalein", "1969-09-29T00:00Z"),
    ("Asia/Kathmandu", "1985-12-30T00:00Z"),
    // No change, but a leap day.
    ("Asia/Tokyo", "2028-02-28T00:00Z"),
];
const MINUTES: u32 = 3 * 1440;

struct Case {
    text: String,
    wildcard: bool,
    matches: Box<dyn Fn(DateTime) -> bool>,
}

/// A field's text, and the values that it means. `dash` writes a range.
fn field(random: &mut Rng, low: i8, high: i8, dash: &str) -> (String, Vec<i8>) {
    let (a, b, step) = (random.i8(low..=high), random.i8(low..=high), random.usize(1..4));
    let (a, b) = (a.min(b), a.max(b));
    match random.u8(..6) {
        0 | 1 => ("*".into(), (low..=high).collect()),
        2 if dash == "-" => (format!("*/{step}"), (low..=high).step_by(step).collect()),
        // Most edge cases are just after midnight or at the end of a month.
        2 | 3 => (format!("{low},{},{high}", low + 2), vec![low, low + 2, high]),
        4 => (format!("{low}{dash}{a:02}"), (low..=a).collect()),
        _ => (format!("{a}{dash}{b}/{step}"), (a..=b).step_by(step).collect()),
    }
}

fn cron(random: &mut Rng) -> Case {
    let bounds = [(0, 59), (0, 23), (1, 31), (0, 7)];
    let [minute, hour, day, weekday] = bounds.map(|(low, high)| field(random, low, high, "-"));
    let both = day.0.starts_with('*') || weekday.0.starts_with('*');
    Case {
        text: format!("{} {} {} * {}", minute.0, hour.0, day.0, weekday.0),
        wildcard: minute.0.starts_with('*') || hour.0.starts_with('*'),
        matches: Box::new(move |at| {
            let on_day = day.1.contains(&at.day());
            let on_weekday =
                weekday.1.iter().any(|n| n % 7 == at.weekday().to_sunday_zero_offset());
            let on_date = if both { on_day && on_weekday } else { on_day || on_weekday };
            on_date && hour.1.contains(&at.hour()) && minute.1.contains(&at.minute())
        }),
    }
}

fn calendar(random: &mut Rng) -> Case {
    let from_end = random.bool();
    let bounds = [(0, 59), (0, 23), (1, if from_end { 28 } else { 31 })];
    let [minute, hour, day] = bounds.map(|(low, high)| field(random, low, high, ".."));
    Case {
        text: format!("*-*{}{} {}:{}", if from_end { '~' } else { '-' }, day.0, hour.0, minute.0),
        wildcard: minute.0 == "*" || hour.0 == "*",
        matches: Box::new(move |at| {
            let number = if from_end { at.days_in_month() + 1 - at.day() } else { at.day() };
            let on_date = day.0 == "*" || day.1.contains(&number);
            on_date && hour.1.contains(&at.hour()) && minute.1.contains(&at.minute())
        }),
    }
}

fn window(random: &mut Rng) -> Case {
    let (hour, minute) = (random.choice([22, 23, 0, 1, 2]).unwrap(), random.i8(0..60));
    let closes = (hour + random.choice([1, 3, 23]).unwrap()) % 24;
    Case {
        text: format!("{hour}:{minute:02}-{closes}:{minute:02}"),
        wildcard: false,
        matches: Box::new(move |at| (at.hour(), at.minute()) == (hour, minute)),
    }
}

/// The minutes after `from` at which it fires, each with the latest reading shown by then.
fn watch(case: &Case, zone: &Zone, from: Timestamp) -> Vec<(Timestamp, DateTime)> {
    let mut latest = zone.civil(from);
    let ticks = (1..=MINUTES).map(|minutes| clock::after(from, minutes * MINUTE));
    let fired = ticks.filter_map(|now| {
        let shown = zone.civil(now);
        let mut reached = false;
        while latest < shown {
            latest = latest.saturating_add(1.minute());
            reached |= (case.matches)(latest);
        }
        let fires = if case.wildcard { (case.matches)(shown) } else { reached };
        fires.then_some((now, latest))
    });
    fired.collect()
}

fn agrees_with_the_model(seed: u64, generate: fn(&mut Rng) -> Case) {
    let mut random = Rng::with_seed(seed);
    for (zone_name, from) in CHANGES.repeat(12) {
        let (case, zone, from) = (generate(&mut random), zone(zone_name), instant(from));
        let any_instant = |random: &mut Rng| {
            let minute = clock::after(from, random.u32(..MINUTES) * MINUTE);
            clock::after(minute, Duration::from_millis(random.choice([0, 1, 59_999]).unwrap()))
        };
        let skipped = random.bool().then(|| zone.date(any_instant(&mut random)));
        let timing = timing(&case.text, zone_name)
            .with_skip_dates(SkipDates::new(skipped))
            .with_jitter(random.u32(..2) * HOUR);
        let context = format!("{} in {zone} from {from}, skipping {skipped:?}", case.text);

        let fired = watch(&case, &zone, from).into_iter();
        let kept = fired.filter(|(_, reading)| Some(reading.date()) != skipped);
        let expected: Vec<Timestamp> = kept.map(|(at, _)| at).collect();
        let end = clock::after(from, MINUTES * MINUTE);
        let found: Vec<Slot> = slots(&timing, from).take_while(|slot| slot.at <= end).collect();
        assert_eq!(found.iter().map(|slot| slot.at).collect::<Vec<_>>(), expected, "{context}");
        assert!(found.iter().all(|slot| slot.at <= slot.due), "{context}");
        assert!(found.windows(2).all(|pair| pair[0].due < pair[1].at), "{context}");

        for _ in 0..40 {
            let at = any_instant(&mut random);
            let opened = found.partition_point(|slot| slot.at <= at);
            let due = found.partition_point(|slot| slot.due <= at);
            assert_eq!(timing.count_between(from, at), opened as u64, "{context} to {at}");
            assert_eq!(timing.count_between(at, end), (found.len() - opened) as u64, "{context}");
            if (1..found.len()).contains(&opened) {
                assert_eq!(timing.last_slot_by(at), Some(found[opened - 1]), "{context} at {at}");
                assert_eq!(timing.next_slot(at), Some(found[opened]), "{context} at {at}");
            }
            if (1..found.len()).contains(&due) {
                assert_eq!(timing.last_due_by(at), Some(found[due - 1]), "{context} at {at}");
                assert_eq!(timing.first_due_after(at), Some(found[due]), "{context} at {at}");
            }
        }
    }
}

#[test]
fn cron_agrees() {
    agrees_with_the_model(1, cron);
}

#[test]
fn calendar_expressions_agree() {
    agrees_with_the_model(2, calendar);
}

#[test]
fn windows_agree() {
    agrees_with_the_model(3, window);
}
