//! The minutes of an ordinary week in which a schedule may start: what placement avoids.

use super::anchored::Anchored;
use super::interval::Ticks;
use super::pattern::{DAY, Pattern};
use super::set::Set;
use super::{Form, Schedule, Window};
use crate::model::zone::Zone;

const DAY_MINUTES: u32 = 1440;

pub(crate) struct Footprint {
    pub zone: Zone,
    /// Sunday is 0. A date of the month can fall on any weekday, and so counts on them all.
    pub weekdays: Set,
    /// From midnight, in rising order. A window's may run on into the next day.
    pub minutes: Vec<u32>,
    /// The latest second of its minute at which a start comes.
    pub second: u32,
    /// Whether it uses only some of these minutes, and others from one day to the next.
    pub drifts: bool,
}

impl Footprint {
    /// What an entry of `avoid` covers. `H` and intervals cover nothing, because they need a job's name.
    pub(crate) fn of_avoided(schedule: &Schedule, zone: &Zone) -> Option<Self> {
        match schedule.form() {
            Form::Cron(cron) if !cron.is_hashed() => {
                Some(Self::of_pattern(&cron.resolve(None), zone))
            }
            Form::Calendar(expression) => Some(Self::of_pattern(
                &expression.pattern,
                expression.zone.as_ref().unwrap_or(zone),
            )),
            Form::Window(window) => Some(Self::of_whole(window, zone)),
            Form::Anchored(anchored) => {
                Some(Self::of_anchored(anchored, anchored.zone.as_ref().unwrap_or(zone)))
            }
            Form::Cron(_) | Form::Interval(_) | Form::Reboot => None,
        }
    }

    pub(crate) fn of_whole(window: &Window, zone: &Zone) -> Self {
        Self { minutes: window.minutes().collect(), ..Self::of_start(window, 0, zone) }
    }

    pub(super) fn of_start(window: &Window, place: u32, zone: &Zone) -> Self {
        let (start, weekdays) = (window.opens() + place, window.weekdays());
        Self {
            zone: zone.clone(),
            weekdays,
            minutes: vec![start / 60],
            second: start % 60,
            drifts: false,
        }
    }

    pub(super) fn of_pattern(pattern: &Pattern, zone: &Zone) -> Self {
        let Pattern { dates, times, .. } = pattern;
        let of_hour = |hour: u32| times.minutes.iter().map(move |minute| hour * 60 + minute);
        Self {
            zone: zone.clone(),
            weekdays: if dates.either { Set::span(0, 6) } else { dates.weekdays },
            minutes: times.hours.iter().flat_map(of_hour).collect(),
            second: times.seconds.last_by(59).unwrap_or(0),
            drifts: false,
        }
    }

    /// A step of whole weeks counts in every week, and any other number of days on every day.
    pub(super) fn of_anchored(anchored: &Anchored, zone: &Zone) -> Self {
        let Some(days) = anchored.days() else { return Self::of_ticks(anchored.ticks(zone)) };
        let time = anchored.first.time();
        let weekday = anchored.first.weekday().to_sunday_zero_offset() as u32;
        Self {
            zone: zone.clone(),
            weekdays: if days % 7 == 0 { Set::only(weekday) } else { Set::span(0, 6) },
            minutes: vec![time.hour() as u32 * 60 + time.minute() as u32],
            second: time.second() as u32,
            drifts: false,
        }
    }

    /// An interval's times of day lie on a grid, whose step divides both the interval and the day.
    pub(super) fn of_ticks(ticks: Ticks) -> Self {
        const MINUTE_MS: i64 = 60_000;
        const DAY_MS: i64 = DAY * 1000;
        let (mut grid, mut rest) = (DAY_MS, ticks.millis);
        while rest > 0 {
            (grid, rest) = (rest, grid % rest);
        }
        let times = (ticks.phase % grid..DAY_MS).step_by(grid as usize);
        let (minutes, second) = match grid < MINUTE_MS {
            true => ((0..DAY_MINUTES).collect(), 0),
            false => (
                times.clone().map(|time| (time / MINUTE_MS) as u32).collect(),
                times.map(|time| (time / 1000 % 60) as u32).max().unwrap_or(0),
            ),
        };
        let drifts = ticks.millis > MINUTE_MS && grid != ticks.millis && grid != DAY_MS;
        Self { zone: Zone::utc(), weekdays: Set::span(0, 6), minutes, second, drifts }
    }

    /// Whether no minute is clear of it, so that none is better than another.
    pub(crate) fn fills_the_day(&self) -> bool {
        self.minutes.len() == DAY_MINUTES as usize
    }
}
