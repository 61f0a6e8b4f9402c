//! Starts in each minute of a span.

use std::collections::HashMap;
use std::iter::successors;

use jiff::{SignedDuration, Timestamp};
use offpeak_core::model::input::InputError;
use offpeak_core::model::period::Period;
use offpeak_core::model::schedule::Timing;
use offpeak_core::model::zone::Zone;

use super::Job;

pub const MINUTES_IN_DAY: usize = 24 * 60;

/// Each different schedule is followed start by start, or minute by minute if that is less. This
/// many steps take some seconds.
const MOST_STEPS: u64 = 50_000_000;

pub struct Load {
    span: Period,
    starts: Vec<u32>,
}

pub struct Day {
    pub worst: [u32; MINUTES_IN_DAY],
    pub worst_at: Vec<Timestamp>,
}

fn just_before(instant: Timestamp) -> Timestamp {
    instant.checked_sub(SignedDuration::from_micros(1)).unwrap_or(instant)
}

fn minutes_after(instant: Timestamp, minutes: usize) -> Timestamp {
    instant.checked_add(SignedDuration::from_mins(minutes as i64)).unwrap_or(Timestamp::MAX)
}

fn first_start(timings: &[Timing], from: Timestamp) -> Option<Timestamp> {
    timings.iter().filter_map(|timing| Some(timing.next_slot(just_before(from))?.at)).min()
}

pub fn starts_in_minute(timings: &[Timing], minute: Timestamp) -> bool {
    first_start(timings, minute).is_some_and(|start| start < minutes_after(minute, 1))
}

fn count(timing: &Timing, from: Timestamp, until: Timestamp) -> u64 {
    timing.count_between(just_before(from), just_before(until))
}

/// A job whose schedules coincide still starts once.
fn drop_repeats(instants: &mut Vec<Timestamp>) {
    instants.sort_unstable();
    instants.dedup();
}

impl Load {
    pub fn new(span: Period) -> Self {
        let minutes = span.end.duration_since(span.start).as_mins();
        Self { span, starts: vec![0; minutes.try_into().unwrap_or(0)] }
    }

    pub fn first_start(&self, timings: &[Timing]) -> Option<Timestamp> {
        first_start(timings, self.span.start)
    }

    /// Whether it starts so often that every minute has a start, whatever its phase.
    pub fn is_filled_by(&self, timing: &Timing) -> bool {
        count(timing, self.span.start, self.span.end) >= self.starts.len() as u64
    }

    /// Counts each job's runs into the job and the load. Jobs with the same times share the work.
    pub fn add(&mut self, jobs: &mut [Job]) -> Result<(), InputError> {
        let mut alike: HashMap<String, Vec<usize>> = HashMap::new();
        for (index, job) in jobs.iter().enumerate() {
            let times = |timing: &Timing| {
                let own = timing.schedule().depends_on_name().then_some(index);
                format!("{} {} {own:?};", timing.schedule(), timing.zone())
            };
            alike.entry(job.timed.iter().map(times).collect()).or_default().push(index);
        }
        let Period { start, end } = self.span;
        let different = alike.values().flat_map(|group| &jobs[group[0]].timed);
        let steps = different.map(|timing| count(timing, start, end).min(self.starts.len() as u64));
        if steps.sum::<u64>() > MOST_STEPS {
            return Err(InputError::new("these schedules have over 50 million different starts")
                .with_hint("count fewer --days, or fewer files at a time"));
        }
        for group in alike.values() {
            let runs = self.add_timings(&jobs[group[0]].timed, group.len() as u32);
            for index in group {
                let job = &mut jobs[*index];
                let untimed = job.untimed.iter().map(|timing| count(timing, start, end));
                job.runs = runs + untimed.sum::<u64>();
            }
        }
        Ok(())
    }

    fn add_timings(&mut self, timings: &[Timing], copies: u32) -> u64 {
        let Period { start, end } = self.span;
        let mut runs = 0;
        let (mut instants, mut different) = (Vec::new(), 0);
        for timing in timings {
            let total = count(timing, start, end);
            if total <= self.starts.len() as u64 {
                let first = timing.next_slot(just_before(start));
                let slots = successors(first, |slot| timing.next_slot(slot.at));
                instants.extend(slots.map(|slot| slot.at).take_while(|at| *at < end));
                // Duplicates are removed as they accumulate, so similar schedules take little memory.
                if instants.len() > 2 * different + self.starts.len() {
                    drop_repeats(&mut instants);
                    different = instants.len();
                }
                continue;
            }
            // Several a minute: counting is quicker than listing.
            runs += total;
            for (index, starts) in self.starts.iter_mut().enumerate() {
                let from = minutes_after(start, index);
                let added = count(timing, from, minutes_after(from, 1)) as u32;
                *starts = starts.saturating_add(added.saturating_mul(copies));
            }
        }
        drop_repeats(&mut instants);
        for at in &instants {
            if let Some(starts) = self.starts.get_mut(at.duration_since(start).as_mins() as usize) {
                *starts = starts.saturating_add(copies);
            }
        }
        runs + instants.len() as u64
    }

    pub fn by_time_of_day(&self, zone: &Zone) -> Day {
        let mut day =
            Day { worst: [0; MINUTES_IN_DAY], worst_at: vec![self.span.start; MINUTES_IN_DAY] };
        for (index, starts) in self.starts.iter().enumerate().filter(|(_, starts)| **starts > 0) {
            let at = minutes_after(self.span.start, index);
            let civil = zone.civil(at);
            let minute = civil.hour() as usize * 60 + civil.minute() as usize;
            if *starts > day.worst[minute] {
                (day.worst[minute], day.worst_at[minute]) = (*starts, at);
            }
        }
        day
    }
}
