//! Starts in each minute of a span.

use std::collections::HashMap;
use std::iter::successors;

use jiff::{SignedDuration, Timestamp};
use offpeak_core::period::Period;
use offpeak_core::schedule::{Slot, Timing};
use offpeak_core::zone::Zone;

use super::Job;

pub const MINUTES_IN_DAY: usize = 24 * 60;

pub struct Load {
    span: Period,
    starts: Vec<u32>,
}

pub struct Day {
    pub worst: [u32; MINUTES_IN_DAY],
    pub worst_at: Vec<Timestamp>,
    pub by_minute_of_hour: [u64; 60],
}

fn just_before(instant: Timestamp) -> Timestamp {
    instant.checked_sub(SignedDuration::from_micros(1)).unwrap_or(instant)
}

fn minutes_after(instant: Timestamp, minutes: usize) -> Timestamp {
    instant.checked_add(SignedDuration::from_mins(minutes as i64)).unwrap_or(Timestamp::MAX)
}

pub fn starts_in_minute(timings: &[Timing], minute: Timestamp) -> bool {
    let mut next = timings.iter().filter_map(|timing| timing.first_due_after(just_before(minute)));
    next.any(|slot| slot.due < minutes_after(minute, 1))
}

impl Load {
    pub fn new(span: Period) -> Self {
        let minutes = span.end.duration_since(span.start).as_mins();
        Self { span, starts: vec![0; minutes.try_into().unwrap_or(0)] }
    }

    /// Counts each job's runs into the job and the load. Jobs with the same times share the work.
    pub fn add(&mut self, jobs: &mut [Job]) {
        let mut alike: HashMap<String, Vec<usize>> = HashMap::new();
        for (index, job) in jobs.iter().enumerate() {
            let times = |timing: &Timing| {
                let is_own = timing.schedule().depends_on_name() || job.entry.jitter.is_some();
                format!("{} {} {:?};", timing.schedule(), timing.zone(), is_own.then_some(index))
            };
            alike.entry(job.timings.iter().map(times).collect()).or_default().push(index);
        }
        for group in alike.values() {
            let timings = &jobs[group[0]].timings;
            let runs = self.add_timings(timings, group.len() as u32);
            let first = timings.iter().filter_map(|timing| self.slots(timing).next()).min();
            for index in group {
                jobs[*index].runs = runs;
                jobs[*index].first_run = first.map(|slot| slot.at);
            }
        }
    }

    fn slots<'a>(&self, timing: &'a Timing) -> impl Iterator<Item = Slot> + use<'a> {
        let Period { start, end } = self.span;
        successors(timing.next_slot(just_before(start)), |slot| timing.next_slot(slot.at))
            .take_while(move |slot| slot.at < end)
    }

    fn add_timings(&mut self, timings: &[Timing], copies: u32) -> u64 {
        let mut runs = 0;
        let mut slots = Vec::new();
        for timing in timings {
            let count = |from, to| timing.count_between(just_before(from), just_before(to));
            let total = count(self.span.start, self.span.end);
            if total <= self.starts.len() as u64 {
                slots.extend(self.slots(timing));
                continue;
            }
            // Several a minute: counting is quicker than listing.
            runs += total;
            for (index, starts) in self.starts.iter_mut().enumerate() {
                let from = minutes_after(self.span.start, index);
                let added = count(from, minutes_after(from, 1)) as u32;
                *starts = starts.saturating_add(added.saturating_mul(copies));
            }
        }
        // A job whose schedules coincide still starts once.
        slots.sort_unstable();
        slots.dedup_by_key(|slot| slot.at);
        for slot in &slots {
            let minute = slot.due.duration_since(self.span.start).as_mins();
            if let Some(starts) = self.starts.get_mut(minute as usize) {
                *starts = starts.saturating_add(copies);
            }
        }
        runs + slots.len() as u64
    }

    pub fn by_time_of_day(&self, zone: &Zone) -> Day {
        let mut day = Day {
            worst: [0; MINUTES_IN_DAY],
            worst_at: vec![self.span.start; MINUTES_IN_DAY],
            by_minute_of_hour: [0; 60],
        };
        for (index, starts) in self.starts.iter().enumerate().filter(|(_, starts)| **starts > 0) {
            let at = minutes_after(self.span.start, index);
            let civil = zone.civil(at);
            let minute = civil.hour() as usize * 60 + civil.minute() as usize;
            day.by_minute_of_hour[minute % 60] += u64::from(*starts);
            if *starts > day.worst[minute] {
                (day.worst[minute], day.worst_at[minute]) = (*starts, at);
            }
        }
        day
    }
}
