//! What blocks a use, and the message for it.

use super::locked::LockedQuota;
use std::time::Duration;

use jiff::Timestamp;

use crate::model::amount::Measure;
use crate::model::clock::after;
use crate::model::name::QuotaRef;
use crate::model::period::{Calendar, Period, Unit};
use crate::model::quota::{Rolling, span};

/// What one calendar period holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Tally {
    pub used: u64,
    /// The part of `used` that is started or unknown.
    pub unsettled: u64,
    pub queued: u64,
}

impl Tally {
    pub fn total(self) -> u64 {
        self.used.saturating_add(self.queued)
    }

    /// `1 done + 0 queued of 1`. Used money includes what running jobs have reserved.
    fn of(self, limit: u64, unit: Measure) -> String {
        let [done, unsettled, queued, limit] =
            [self.used.saturating_sub(self.unsettled), self.unsettled, self.queued, limit]
                .map(|figure| unit.show(figure));
        let (verb, names_queued) = match unit {
            Measure::Count => ("done", true),
            Measure::Usd => ("spent or reserved", self.queued > 0),
        };
        let parts = [
            Some(format!("{done} {verb}")),
            (self.unsettled > 0).then(|| format!("{unsettled} started or unknown")),
            names_queued.then(|| format!("{queued} queued")),
        ];
        format!("{} of {limit}", Vec::from_iter(parts.into_iter().flatten()).join(" + "))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Obstacle {
    /// The cost is more than a whole limit. No `unit` means a rolling one.
    TooDear {
        cost: u64,
        limit: u64,
        unit: Option<Unit>,
    },
    Full {
        unit: Unit,
        period: Period,
        tally: Tally,
        limit: u64,
    },
    Held {
        until: Timestamp,
    },
    Rolling {
        rule: Rolling,
        load: u64,
        clears: Timestamp,
    },
    Gap {
        gap: Duration,
        neighbour: Timestamp,
        clears: Timestamp,
    },
}

impl Obstacle {
    /// The first instant at which it no longer blocks, if there is one.
    pub fn clears(self) -> Option<Timestamp> {
        match self {
            Self::TooDear { .. } => None,
            Self::Full { period, .. } => Some(period.end),
            Self::Held { until } => Some(until),
            Self::Rolling { clears, .. } | Self::Gap { clears, .. } => Some(clears),
        }
    }

    /// A run waits out a hold or a gap, and is skipped when a period is full.
    pub fn is_worth_waiting(self) -> bool {
        !matches!(self, Self::TooDear { .. } | Self::Full { .. })
    }

    /// Whether it is the span or gap that follows a use or booking at `instant`.
    pub fn follows(self, instant: Timestamp) -> bool {
        match self {
            Self::Rolling { rule, clears, .. } => clears == after(instant, rule.within),
            Self::Gap { neighbour, .. } => neighbour == instant,
            Self::TooDear { .. } | Self::Full { .. } | Self::Held { .. } => false,
        }
    }

    /// `2026-09-02 is full: 1 done + 0 queued of 1 per day`.
    pub fn clause(self, locked: &LockedQuota) -> String {
        match self {
            Self::Full { unit, period, tally, limit } => {
                let name = period_name(unit, period, &locked.calendar, locked.now);
                let load = tally.of(limit, locked.unit());
                format!("{name} is {}: {load} per {unit}", fullness(tally, limit))
            }
            _ => self.sentence_about("the quota", locked),
        }
    }

    /// `agent-runs is full for 2026-09-02: 45 done + 0 queued of 45 per day`.
    pub fn sentence(self, to: &QuotaRef, locked: &LockedQuota) -> String {
        self.sentence_about(&to.to_string(), locked)
    }

    fn sentence_about(self, quota: &str, locked: &LockedQuota) -> String {
        let (calendar, now, measure) = (&locked.calendar, locked.now, locked.unit());
        let time = |instant| calendar.zone.brief(instant, now);
        match self {
            Self::TooDear { cost, limit, unit } => {
                let (cost, limit) = (measure.show(cost), measure.show(limit));
                let per = unit.map_or("in any span".into(), |unit| format!("per {unit}"));
                format!("{quota} allows {limit} {per}, so a cost of {cost} never fits")
            }
            Self::Full { unit, period, tally, limit } => format!(
                "{quota} is {} for {}: {} per {unit}",
                fullness(tally, limit),
                period_name(unit, period, calendar, now),
                tally.of(limit, measure)
            ),
            Self::Held { until } => format!("{quota} is on hold until {}", time(until)),
            Self::Rolling { rule, load, clears } => format!(
                "{quota} is full until {}: {} {} of {} in any {}",
                time(clears),
                measure.show(load),
                if measure == Measure::Usd { "spent or reserved" } else { "done or queued" },
                measure.show(rule.limit),
                span(rule.within)
            ),
            Self::Gap { gap, neighbour, .. } => format!(
                "{quota} keeps uses {} apart, and has one at {}",
                span(gap),
                time(neighbour)
            ),
        }
    }
}

/// A period with room left is still too full for a greater cost.
fn fullness(tally: Tally, limit: u64) -> &'static str {
    if tally.total() < limit { "too full" } else { "full" }
}

pub(super) fn period_name(
    unit: Unit,
    period: Period,
    calendar: &Calendar,
    now: Timestamp,
) -> String {
    let date = calendar.date_of(period.start);
    match unit {
        Unit::Minute | Unit::Hour => {
            format!("the {unit} from {}", calendar.zone.brief(period.start, now))
        }
        Unit::Day => date.to_string(),
        Unit::Week if calendar.week_starts.is_some_and(|start| start.time.is_some()) => {
            format!("the week from {}", calendar.zone.civil(period.start).strftime("%F %H:%M"))
        }
        Unit::Week => format!("the week of {date}"),
        Unit::Month if date.day() > 1 => format!("the month from {date}"),
        Unit::Month => date.strftime("%Y-%m").to_string(),
    }
}
