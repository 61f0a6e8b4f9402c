//! The use and bookings of one account, laid out in time, and the question of what else fits.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use super::obstacle::{Obstacle, Tally};
use crate::model::amount::Measure;
use crate::model::clock::{after, before};
use crate::model::period::{Calendar, Period, Unit};
use crate::model::quota::{Rolling, Rules};

#[derive(Clone)]
pub(super) struct Timeline {
    calendar: Calendar,
    /// The longest unit comes first, since it rules out the most time.
    counters: Vec<Counter>,
    rolling: Vec<Rolling>,
    unit: Measure,
    gap: Option<Duration>,
    held_until: Option<Timestamp>,
    /// In time order. Empty unless `rolling` or `gap` needs them.
    marks: Vec<Mark>,
}

#[derive(Clone)]
struct Counter {
    unit: Unit,
    limit: u64,
    /// By the start of each period.
    tallies: BTreeMap<Timestamp, Tally>,
}

#[derive(Clone, Copy)]
struct Mark {
    at: Timestamp,
    /// The cost of this mark and of all before it, so that any span is one subtraction.
    total: u64,
}

impl Timeline {
    pub fn new(rules: &Rules, calendar: Calendar, held_until: Option<Timestamp>) -> Self {
        let counters = rules.per.iter().rev().map(|(unit, limit)| Counter {
            unit: *unit,
            limit: rules.usable(*limit),
            tallies: BTreeMap::new(),
        });
        let rolling =
            rules.rolling.iter().map(|rule| Rolling { limit: rules.usable(rule.limit), ..*rule });
        Self {
            calendar,
            counters: counters.collect(),
            rolling: rolling.collect(),
            unit: rules.unit,
            gap: rules.min_gap.filter(|gap| !gap.is_zero()),
            held_until,
            marks: Vec::new(),
        }
    }

    pub fn add_use(&mut self, at: Timestamp, cost: u64) {
        self.count(at, |tally| tally.used += cost);
        self.mark(at, cost);
    }

    pub fn add_booking(&mut self, at: Timestamp, cost: u64) {
        self.keep_date(at, cost);
        self.mark(at, cost);
    }

    /// Counts a booking in its calendar periods, though it has no instant at which it may start.
    pub fn keep_date(&mut self, at: Timestamp, cost: u64) {
        self.count(at, |tally| tally.queued += cost);
    }

    /// Says that some use which is already counted is not known to be done.
    pub fn note_unsettled(&mut self, at: Timestamp, cost: u64) {
        self.count(at, |tally| tally.unsettled += cost);
    }

    fn count(&mut self, at: Timestamp, change: impl Fn(&mut Tally)) {
        for counter in &mut self.counters {
            let start = self.calendar.period(counter.unit, at).start;
            change(counter.tallies.entry(start).or_default());
        }
    }

    fn mark(&mut self, at: Timestamp, cost: u64) {
        if self.rolling.is_empty() && self.gap.is_none() {
            return;
        }
        let index = self.marks_up_to(at);
        self.marks.insert(index, Mark { at, total: self.cost_of_first(index) });
        for mark in &mut self.marks[index..] {
            mark.total += cost;
        }
    }

    fn marks_up_to(&self, instant: Timestamp) -> usize {
        self.marks.partition_point(|mark| mark.at <= instant)
    }

    fn cost_of_first(&self, count: usize) -> u64 {
        count.checked_sub(1).map_or(0, |last| self.marks[last].total)
    }

    fn periods(&self, at: Timestamp) -> impl Iterator<Item = (&Counter, Period, Tally)> {
        self.counters.iter().map(move |counter| {
            let period = self.calendar.period(counter.unit, at);
            (counter, period, counter.tallies.get(&period.start).copied().unwrap_or_default())
        })
    }

    /// The load of the fullest span that holds `at`, and the number of marks up to its end.
    /// A span gains only where it takes in a mark, so those ending at `at` or a later mark suffice.
    fn fullest_span(&self, at: Timestamp, within: Duration) -> (u64, usize) {
        let later = self.marks[self.marks_up_to(at)..].iter().map(|mark| mark.at);
        let too_late = after(at, within);
        let ends = std::iter::once(at).chain(later.take_while(|end| *end < too_late));
        let spans = ends.map(|end| {
            let (outside, last) = (self.marks_up_to(before(end, within)), self.marks_up_to(end));
            (self.cost_of_first(last) - self.cost_of_first(outside), last)
        });
        spans.max().unwrap_or_default()
    }

    /// What keeps a use of `cost` from happening at `at`.
    pub fn obstacle(&self, at: Timestamp, cost: u64) -> Option<Obstacle> {
        self.too_dear(cost)
            .or_else(|| self.full_period(at, cost))
            .or_else(|| {
                self.held_until.filter(|end| at < *end).map(|until| Obstacle::Held { until })
            })
            .or_else(|| {
                let full = self.rolling.iter().filter_map(|rule| self.full_span(*rule, at, cost));
                full.max_by_key(|obstacle| obstacle.clears())
            })
            .or_else(|| self.near_neighbour(at))
    }

    fn too_dear(&self, cost: u64) -> Option<Obstacle> {
        let calendar = self.counters.iter().map(|counter| (counter.limit, Some(counter.unit)));
        let mut limits = calendar.chain(self.rolling.iter().map(|rule| (rule.limit, None)));
        let (limit, unit) = limits.find(|(limit, _)| cost > *limit)?;
        Some(Obstacle::TooDear { cost, limit, unit })
    }

    fn full_period(&self, at: Timestamp, cost: u64) -> Option<Obstacle> {
        self.periods(at).find_map(|(&Counter { unit, limit, .. }, period, tally)| {
            (tally.total().saturating_add(cost) > limit).then_some(Obstacle::Full {
                unit,
                period,
                tally,
                limit,
            })
        })
    }

    fn full_span(&self, rule: Rolling, at: Timestamp, cost: u64) -> Option<Obstacle> {
        let (load, last) = self.fullest_span(at, rule.within);
        let allowed = rule.limit.saturating_sub(cost);
        if load <= allowed {
            return None;
        }
        // The latest mark that must leave the span before what follows it is light enough.
        let must_leave = self.cost_of_first(last) - allowed;
        let leaver = self.marks.get(self.marks.partition_point(|mark| mark.total < must_leave))?;
        Some(Obstacle::Rolling { rule, load, clears: after(leaver.at, rule.within) })
    }

    fn near_neighbour(&self, at: Timestamp) -> Option<Obstacle> {
        let gap = self.gap?;
        let far_enough = after(at, gap);
        let nearer = &self.marks[..self.marks.partition_point(|mark| mark.at < far_enough)];
        let neighbour = nearer.last()?.at;
        let clears = after(neighbour, gap);
        (at < clears).then_some(Obstacle::Gap { gap, neighbour, clears })
    }

    /// Why `cost` does not fit `at` that time, and when it does, if a run may wait for that.
    pub fn refusal(&self, at: Timestamp, cost: u64) -> Option<(Obstacle, Option<Timestamp>)> {
        let obstacle = self.obstacle(at, cost)?;
        let opens_at = obstacle.is_worth_waiting().then(|| self.earliest(at, Timestamp::MAX, cost));
        Some((obstacle, opens_at.flatten()))
    }

    /// The first instant from `from` to `last` at which a use of `cost` fits.
    pub fn earliest(&self, from: Timestamp, last: Timestamp, cost: u64) -> Option<Timestamp> {
        let mut at = from;
        while at <= last {
            match self.obstacle(at, cost) {
                None => return Some(at),
                Some(obstacle) => at = obstacle.clears().filter(|later| *later > at)?,
            }
        }
        None
    }

    /// What is left of each period that holds `at`, and what a rolling limit leaves for that day.
    pub fn left(&self, at: Timestamp) -> Vec<(Unit, Period, u64)> {
        let periods = self.periods(at);
        let mut left = Vec::from_iter(periods.map(|(counter, period, tally)| {
            (counter.unit, period, counter.limit.saturating_sub(tally.total()))
        }));
        if !self.rolling.is_empty() {
            let day = self.calendar.period(Unit::Day, at);
            // A gap counts starts, and not cost.
            let ungapped = Self { gap: None, ..self.clone() };
            let (free, or_more) = ungapped.free(at, before(day.end, Duration::from_micros(1)));
            left.extend((!or_more).then_some((Unit::Day, day, free)));
        }
        left
    }

    /// How much more fits from `from` to `last`, and whether counting stopped early.
    pub fn free(&self, from: Timestamp, last: Timestamp) -> (u64, bool) {
        // More than a day's minutes, and few enough to be quick when `min_gap` is a second.
        const MOST_STEPS: usize = 2000;
        let (mut filled, mut from, mut free) = (self.clone(), from, 0_u64);
        for _ in 0..MOST_STEPS {
            let Some(at) = filled.earliest(from, last, 1) else { return (free, false) };
            let calendar =
                filled.periods(at).map(|(counter, _, tally)| counter.limit - tally.total());
            let rolling = filled
                .rolling
                .iter()
                .map(|rule| rule.limit - filled.fullest_span(at, rule.within).0);
            // One start may spend any amount of money.
            let gap = filled.gap.filter(|_| self.unit == Measure::Count).map(|_| 1);
            let most = if self.unit == Measure::Count { u32::MAX.into() } else { 1 << 50 };
            let batch = calendar.chain(rolling).chain(gap).fold(most, u64::min);
            filled.add_booking(at, batch);
            (from, free) = (at, free + batch);
        }
        (free, true)
    }
}
