//! Which schedules start in the same hour of the coming year, whatever their forms and zones.

use std::collections::BTreeMap;
use std::iter::successors;

use jiff::{SignedDuration, Timestamp};
use offpeak_core::model::schedule::Timing;
use offpeak_core::model::zone::Zone;

use super::days::{self, Row};
use super::minutes::{Minutes, each};

const HOUR: i64 = 3600;
const HOURS_IN_WEEK: u64 = 7 * 24;

/// Bounds the work for very many schedules, by looking at fewer days.
const MOST_MEMBERS: u64 = 2_000_000;

/// The hours of the host's clock from now on, which start on the half hour of UTC in some zones.
pub struct Hours<'a> {
    zone: &'a Zone,
    start: Timestamp,
}

/// The minutes at which a schedule starts.
#[derive(Clone, Copy)]
pub struct StartMinutes {
    /// As they are written, in its own zone.
    pub own: Minutes,
    pub on_host: Minutes,
}

fn later(instant: Timestamp, seconds: i64) -> Timestamp {
    instant.checked_add(SignedDuration::from_secs(seconds)).unwrap_or(Timestamp::MAX)
}

fn first_from(timing: &Timing, from: Timestamp) -> Option<Timestamp> {
    Some(timing.next_slot(later(from, -1))?.at).filter(|at| *at < Timestamp::MAX)
}

impl<'a> Hours<'a> {
    pub fn from(now: Timestamp, zone: &'a Zone) -> Self {
        let past_the_hour =
            (now.as_second() + i64::from(zone.rules().to_offset(now).seconds())) % HOUR;
        Self { zone, start: Timestamp::from_second(now.as_second() - past_the_hour).unwrap_or(now) }
    }

    pub fn starts_every_minute(&self, timing: &Timing) -> bool {
        timing.count_between(self.start, later(self.start, HOUR)) >= 60
    }

    /// `None` if it never starts again.
    pub fn minutes(&self, timing: &Timing) -> Option<StartMinutes> {
        let first = first_from(timing, self.start)?;
        let minute = |zone: &Zone, at| zone.civil(at).minute() as usize;
        let own = match timing.schedule().as_cron() {
            Some(cron) if !cron.is_hashed() => cron.minutes().iter().map(|it| 1 << it).sum(),
            _ => {
                let next_minute =
                    |at: &Timestamp| first_from(timing, later(*at, 60 - at.as_second() % 60));
                // A day of them, since the first may be the last of its hour.
                let starts = successors(Some(first), next_minute)
                    .take_while(|at| *at < later(first, 24 * HOUR));
                starts.take(120).fold(0, |all, at| all | 1 << minute(timing.zone(), at))
            }
        };
        let ahead = 60 + minute(self.zone, first) - minute(timing.zone(), first);
        Some(StartMinutes { own, on_host: each(own).map(|it| 1 << ((it + ahead) % 60)).sum() })
    }

    /// The hours of the day, in its own zone, in which it starts: one bit each.
    pub fn of_the_day(&self, timing: &Timing) -> u32 {
        let starts = self.first_in_each(timing).take(48);
        starts.fold(0, |all, (_, at)| all | 1 << timing.zone().civil(at).hour())
    }

    /// The number of each hour in which it starts, with its first start there.
    fn first_in_each(&self, timing: &Timing) -> impl Iterator<Item = (usize, Timestamp)> {
        let start = self.start;
        let from_hour = move |hour: usize| {
            let at = first_from(timing, later(start, hour as i64 * HOUR))?;
            Some((at.duration_since(start).as_hours() as usize, at))
        };
        successors(from_hour(0), move |(hour, _)| from_hour(hour + 1))
    }

    /// Each job is some timings and the minutes at which they start on the host's clock.
    pub fn rows(&self, jobs: &[(&[Timing], Minutes)]) -> Vec<Row> {
        let in_a_week = |timing: &Timing| {
            timing.count_between(self.start, later(self.start, 7 * 24 * HOUR)).min(HOURS_IN_WEEK)
        };
        let members: u64 = jobs.iter().flat_map(|(timings, _)| *timings).map(in_a_week).sum();
        let days = (7 * MOST_MEMBERS / members.max(1)).clamp(7, 366) as usize;
        let mut hours = vec![Vec::new(); 24 * days];
        for (job, (timings, minutes)) in jobs.iter().enumerate() {
            for timing in *timings {
                for (hour, at) in
                    self.first_in_each(timing).take_while(|(hour, _)| *hour < 24 * days)
                {
                    // A time that a clock change skips starts at another minute, on that day only.
                    let is_usual =
                        minutes >> (at.duration_since(self.start).as_mins() % 60) & 1 == 1;
                    if is_usual && hours[hour].last() != Some(&job) {
                        hours[hour].push(job);
                    }
                }
            }
        }
        let mut counts: BTreeMap<Vec<usize>, usize> = BTreeMap::new();
        hours.into_iter().for_each(|members| *counts.entry(members).or_default() += 1);
        // Jobs in two zones may meet every week of the winter, and never in the summer.
        let is_weekly = |count: usize| count * 21 >= days;
        days::needed_rows(counts.into_iter().map(|(members, count)| (members, is_weekly(count))))
    }
}
