//! An iCalendar `RRULE` for whole days.

use std::str::FromStr;

use jiff::ToSpan;
use jiff::civil::{Date, Weekday, date};
use offpeak_core::model::input::InputError;
use offpeak_core::model::schedule::parse_date;
use offpeak_core::model::text::quoted;

/// A rule with no end stops here, so that a file reads the same on any day.
const LAST_DAY: Date = date(2099, 12, 31);

#[derive(Clone, Copy, PartialEq)]
enum Frequency {
    Daily,
    Weekly,
    Monthly,
    Yearly,
}

pub struct Rule {
    frequency: Frequency,
    interval: i64,
    count: usize,
    until: Date,
    week_start: Weekday,
    months: Vec<i8>,
    /// From the month's end, if negative.
    month_days: Vec<i8>,
    /// Each with its place in the month, as in `-1MO`, or 0 for every one.
    weekdays: Vec<(i8, Weekday)>,
}

fn weekday(code: &str) -> Option<Weekday> {
    let place = ["MO", "TU", "WE", "TH", "FR", "SA", "SU"].iter().position(|it| *it == code)?;
    Weekday::from_monday_zero_offset(place as i8).ok()
}

fn nth_weekday(typed: &str) -> Option<(i8, Weekday)> {
    let (nth, code) = typed.split_at_checked(typed.len().checked_sub(2)?)?;
    Some((if nth.is_empty() { 0 } else { number(nth, -5, 5)? }, weekday(code)?))
}

fn number(typed: &str, least: i8, most: i8) -> Option<i8> {
    typed.parse().ok().filter(|number| *number != 0 && (least..=most).contains(number))
}

fn list<T>(typed: &str, read: impl Fn(&str) -> Option<T>) -> Option<Vec<T>> {
    typed.splitn(100, ',').map(read).collect()
}

impl FromStr for Rule {
    type Err = InputError;

    fn from_str(typed: &str) -> Result<Self, InputError> {
        let unsupported = |what: &str| {
            InputError::new(format!("{what} in an RRULE is not supported"))
                .with_hint("list the event's days in RDATE, or give each an event of its own")
        };
        let typed = typed.to_uppercase();
        let mut rule = Self {
            frequency: Frequency::Yearly,
            interval: 1,
            count: usize::MAX,
            until: LAST_DAY,
            week_start: Weekday::Monday,
            months: Vec::new(),
            month_days: Vec::new(),
            weekdays: Vec::new(),
        };
        for part in typed.split_terminator(';') {
            rule.set(part).ok_or_else(|| unsupported(&quoted(part)))?;
        }
        let counts_in_month = match rule.frequency {
            Frequency::Yearly => !rule.months.is_empty(),
            frequency => frequency == Frequency::Monthly,
        };
        if !typed.contains("FREQ=") {
            return Err(InputError::new("the RRULE has no FREQ").with_hint("add FREQ=YEARLY"));
        }
        match !counts_in_month && rule.weekdays.iter().any(|(nth, _)| *nth != 0) {
            true => Err(unsupported("a numbered `BYDAY` with no `BYMONTH`")),
            false => Ok(rule),
        }
    }
}

impl Rule {
    fn set(&mut self, part: &str) -> Option<()> {
        match part.split_once('=')? {
            ("FREQ", "DAILY") => self.frequency = Frequency::Daily,
            ("FREQ", "WEEKLY") => self.frequency = Frequency::Weekly,
            ("FREQ", "MONTHLY") => self.frequency = Frequency::Monthly,
            ("FREQ", "YEARLY") => self.frequency = Frequency::Yearly,
            ("INTERVAL", value) => self.interval = value.parse().ok().filter(|it| *it > 0)?,
            ("COUNT", value) => self.count = value.parse().ok().filter(|it| *it > 0)?,
            ("UNTIL", value) => self.until = parse_date(value.get(..8)?).ok()?.min(LAST_DAY),
            ("WKST", value) => self.week_start = weekday(value)?,
            ("BYMONTH", value) => self.months = list(value, |it| number(it, 1, 12))?,
            ("BYMONTHDAY", value) => self.month_days = list(value, |it| number(it, -31, 31))?,
            ("BYDAY", value) => self.weekdays = list(value, nth_weekday)?,
            _ => return None,
        }
        Some(())
    }

    /// The occurrences after `start`, which is the first. `work` counts the days looked at.
    pub fn after(&self, start: Date, work: &mut usize) -> Vec<Date> {
        let months = start.first_of_month().series(1.month()).take_while(|it| *it <= self.until);
        let days = months.flat_map(|first| {
            let length = if self.has_month(start, first) { first.days_in_month() } else { 0 };
            *work += 1 + length as usize;
            (1..=length).map(move |day| date(first.year(), first.month(), day))
        });
        let days =
            days.filter(|day| *day > start && *day <= self.until && self.has_day(start, *day));
        days.take(self.count - 1).collect()
    }

    fn names_days(&self) -> bool {
        !self.month_days.is_empty() || !self.weekdays.is_empty()
    }

    fn has_month(&self, start: Date, month: Date) -> bool {
        let years = i64::from(month.year() - start.year());
        let is_in_step = match self.frequency {
            Frequency::Yearly => years % self.interval == 0,
            Frequency::Monthly => {
                (years * 12 + i64::from(month.month() - start.month())) % self.interval == 0
            }
            Frequency::Weekly | Frequency::Daily => true,
        };
        let keeps_month = self.frequency == Frequency::Yearly && !self.names_days();
        is_in_step
            && match self.months.is_empty() {
                true => !keeps_month || month.month() == start.month(),
                false => self.months.contains(&month.month()),
            }
    }

    fn has_day(&self, start: Date, day: Date) -> bool {
        let days = || day.duration_since(start).as_hours() / 24;
        let is_in_step = match self.frequency {
            Frequency::Daily => days() % self.interval == 0,
            Frequency::Weekly => {
                let weeks = (days() + i64::from(start.weekday().since(self.week_start))) / 7;
                weeks % self.interval == 0
                    && (self.names_days() || day.weekday() == start.weekday())
            }
            Frequency::Monthly | Frequency::Yearly => self.names_days() || day.day() == start.day(),
        };
        let places = [day.day(), day.day() - day.days_in_month() - 1];
        let is_weekday = |(nth, weekday): &(i8, Weekday)| {
            *weekday == day.weekday() && [0, (places[0] + 6) / 7, (places[1] - 6) / 7].contains(nth)
        };
        is_in_step
            && (self.month_days.is_empty() || places.iter().any(|it| self.month_days.contains(it)))
            && (self.weekdays.is_empty() || self.weekdays.iter().any(is_weekday))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rules_give_the_days_that_a_calendar_shows() {
        for (start, rule, days) in [
            ("2027-01-01", "FREQ=YEARLY;COUNT=3", "2028-01-01 2029-01-01"),
            ("2024-02-29", "FREQ=YEARLY;UNTIL=20300101T000000Z", "2028-02-29"),
            ("2026-11-26", "FREQ=YEARLY;BYMONTH=11;BYDAY=4TH;COUNT=2", "2027-11-25"),
            ("2026-05-25", "FREQ=YEARLY;BYMONTH=5;BYDAY=-1MO;COUNT=3", "2027-05-31 2028-05-29"),
            ("2027-01-31", "FREQ=MONTHLY;BYMONTHDAY=-1;COUNT=2", "2027-02-28"),
            ("2027-01-31", "FREQ=MONTHLY;COUNT=2", "2027-03-31"),
            ("2027-01-01", "FREQ=DAILY;INTERVAL=20;COUNT=3", "2027-01-21 2027-02-10"),
            (
                "1997-08-05",
                "FREQ=WEEKLY;INTERVAL=2;COUNT=4;BYDAY=TU,SU;WKST=SU",
                "1997-08-17 1997-08-19 1997-08-31",
            ),
        ] {
            let found = rule.parse::<Rule>().unwrap().after(start.parse().unwrap(), &mut 0);
            assert_eq!(found.iter().map(Date::to_string).collect::<Vec<_>>().join(" "), days);
        }
    }
}
