//! What happened in 24 hours, and what is planned for them.
//!
//! Every read has a limit, so a page costs the same however long the history is.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use jiff::Timestamp;
use offpeak_core::model::clock::{after, before, between};
use offpeak_core::model::duration::{DAY, MINUTE};
use offpeak_core::model::error::StoreResult;
use offpeak_core::model::job::Job;
use offpeak_core::model::name::{HostName, JobName, PoolName};
use offpeak_core::model::period::Period;
use offpeak_core::model::run::{Outcome, Run};
use offpeak_core::model::zone::Zone;
use offpeak_core::ports::records::{Event, EventKind, Filter, Pause};
use offpeak_core::ports::transaction::Transaction;
use offpeak_core::report::{self, JobState, SlotState};

/// The most runs read for the whole span: enough for a thousand hourly jobs.
pub(super) const MOST_RUNS: u32 = 25_000;
/// If there are more, the lanes of one page are read by themselves, and share this many.
const MOST_IN_LANES: u32 = 8_000;
/// The runs read from before the span: a catch-up or a long run reaches into it. A count serves
/// better than a time, because a machine that is off for a week adds no rows.
const EARLIER_RUNS: u32 = 2_000;
/// Planned starts closer than this are drawn as one.
const FINEST: Duration = Duration::from_secs(240);
/// Short runs in one state that follow each other within this are drawn as one bar.
pub const CROWDED: Duration = Duration::from_secs(9 * 60);
const TICK: Duration = Duration::from_micros(1);

/// From when a run was due to when it ended.
pub fn extent(run: &Run, now: Timestamp) -> Period {
    let start = run.due.min(run.started_at.unwrap_or(run.due));
    let end = match run.outcome {
        // It is written when the machine is back, which says nothing about the slot.
        Outcome::Missed => run.last_slot,
        _ => run.ended_at.unwrap_or(now),
    };
    Period { start, end: end.max(start) }
}

fn touches(part: Period, span: Period) -> bool {
    part.start < span.end && part.end >= span.start
}

/// The runs that touch a span, in order of slot.
pub struct Runs {
    pub all: Vec<Run>,
    /// There were too many: those before this instant are left out.
    pub cut_at: Option<Timestamp>,
}

impl Runs {
    pub(super) fn read(
        txn: &mut Transaction<'_>,
        of: Filter,
        span: Period,
        most: u32,
    ) -> StoreResult<Self> {
        let last = |instant| Some(before(instant, TICK));
        let within = Filter { from: Some(span.start), through: last(span.end), ..of.clone() };
        let mut within = txn.tx.runs(&Filter { latest: Some(most + 1), ..within })?;
        let cut_at = (within.len() > most as usize).then(|| within.remove(0).slot);
        let mut all = txn.tx.open_runs(of.job.as_ref())?;
        let stretches = Filter { through: last(span.end), only_stretches: true, ..of.clone() };
        all.extend(txn.tx.runs(&stretches)?);
        if cut_at.is_none() {
            let latest = Some(EARLIER_RUNS.min(most));
            all.extend(txn.tx.runs(&Filter { through: last(span.start), latest, ..of })?);
        }
        all.extend(within);
        all.retain(|run| touches(extent(run, txn.now), span));
        all.sort_by_key(|run| (run.slot, run.id));
        all.dedup_by_key(|run| run.id);
        Ok(Self { all, cut_at })
    }
}

/// One job's row.
pub struct Lane {
    pub job: JobName,
    pub takes: Option<Duration>,
    pub runs: Runs,
    /// The starts that the schedule holds and that have no row yet.
    pub to_come: Vec<Timestamp>,
}

/// A time in which a host could start nothing.
pub struct Gap {
    /// `Sleep`, or `Stopped` for a daemon that was not running.
    pub kind: EventKind,
    pub span: Period,
}

pub struct Day<'a> {
    pub span: Period,
    pub now: Timestamp,
    pub runs: Runs,
    /// Under `None` where the store has one host, whose name may change.
    pub gaps: BTreeMap<Option<HostName>, Vec<Gap>>,
    jobs: &'a [Job],
    pauses: Vec<Pause>,
    today: Timestamp,
}

impl<'a> Day<'a> {
    /// A day in which nothing has happened yet.
    pub fn to_come(span: Period, now: Timestamp) -> Self {
        let (runs, gaps) = (Runs { all: Vec::new(), cut_at: None }, BTreeMap::new());
        Self { span, now, runs, gaps, jobs: &[], pauses: Vec::new(), today: now }
    }

    pub fn read(
        txn: &mut Transaction<'_>,
        jobs: &'a [Job],
        zone: &Zone,
        span: Period,
    ) -> StoreResult<Self> {
        let now = txn.now;
        // A daemon that was stopped some days ago explains an empty timeline.
        let events = txn.tx.events(before(span.start, 14 * DAY))?;
        let mut gaps = gaps(&events, txn.me().shares_store, now);
        gaps.values_mut().for_each(|gaps| gaps.retain(|gap| touches(gap.span, span)));
        gaps.retain(|_, gaps| !gaps.is_empty());
        Ok(Self {
            span,
            now,
            runs: Runs::read(txn, Filter::default(), span, MOST_RUNS)?,
            gaps,
            jobs,
            pauses: txn.tx.pauses()?,
            today: zone.first_instant(zone.date(now).into()),
        })
    }

    /// The jobs with something to show, in the order in which they begin. Past `fits` of them,
    /// those in trouble come first, so that every failure is on the first page.
    pub fn order<'s>(
        &'s self,
        known: &'s [JobState],
        wanted: impl Fn(&str) -> bool,
        fits: usize,
    ) -> Vec<&'s JobName> {
        let mut keys = BTreeMap::new();
        for run in &self.runs.all {
            let (is_well, first) = keys.entry(&run.job).or_insert((true, Timestamp::MAX));
            *is_well &= !SlotState::of_run(run).is_trouble();
            *first = run.due.min(*first);
        }
        // Where runs were left out, any job may have run.
        let is_cut = self.runs.cut_at.is_some();
        for job in known.iter().filter(|_| is_cut) {
            keys.entry(&job.name).or_insert((true, Timestamp::MAX)).0 &= job.failure.is_none();
        }
        let from = self.span.start.max(self.today);
        for job in self.jobs {
            if let Some(due) =
                self.next_start(job, before(from, TICK)).filter(|due| *due < self.span.end)
            {
                keys.entry(&job.name).or_insert((true, due));
            }
        }
        let mut keys: Vec<_> = keys.into_iter().filter(|(job, _)| wanted(job.as_str())).collect();
        let is_long = keys.len() > fits;
        keys.sort_by_key(|(_, (is_well, first))| {
            (is_long && *is_well, (!is_cut).then_some(*first))
        });
        keys.into_iter().map(|(job, _)| job).collect()
    }

    pub fn lanes(&self, txn: &mut Transaction<'_>, names: &[&JobName]) -> StoreResult<Vec<Lane>> {
        let mut own: HashMap<_, _> = names.iter().map(|name| (*name, Vec::new())).collect();
        for run in self.runs.all.iter().filter(|_| self.runs.cut_at.is_none()) {
            if let Some(runs) = own.get_mut(&run.job) {
                runs.push(run.clone());
            }
        }
        let lane = |name: &&JobName| {
            let runs = match self.runs.cut_at {
                Some(_) => Runs::read(
                    txn,
                    Filter::job(name),
                    self.span,
                    MOST_IN_LANES / names.len() as u32,
                )?,
                None => Runs { all: own.remove(*name).unwrap_or_default(), cut_at: None },
            };
            let job = self.jobs.iter().find(|job| job.name == **name);
            // Slots that a stopped daemon has not claimed are shown as planned.
            let owed_from = match txn.tx.cursor(name)? {
                Some(cursor) => cursor.next_due().map_or(self.now, |due| due.min(self.now)),
                None => self.today,
            };
            let from = before(owed_from.max(self.span.start), TICK);
            let to_come = job.into_iter().flat_map(|job| {
                std::iter::successors(self.next_start(job, from), |due| {
                    self.next_start(job, after(*due, FINEST))
                })
                .take_while(|due| *due < self.span.end)
            });
            Ok(Lane {
                job: (*name).clone(),
                takes: job.and_then(|job| job.takes),
                to_come: to_come.collect(),
                runs,
            })
        };
        names.iter().map(lane).collect()
    }

    /// The parts of `run`'s time `whole` in which its machine was awake.
    pub fn awake_parts(&self, run: &Run, whole: Period) -> Vec<Period> {
        let gaps = self.gaps.get(&None).or_else(|| self.gaps.get(&Some(run.host.clone())));
        let (mut parts, mut start) = (Vec::new(), whole.start);
        for Gap { kind, span } in gaps.into_iter().flatten() {
            if *kind == EventKind::Sleep && start < span.start && span.end < whole.end {
                parts.push(Period { start, end: span.start });
                start = span.end;
            }
        }
        parts.push(Period { start, end: whole.end });
        parts
    }

    /// For each pool, the instants at which the number of seats taken changes, with the new number.
    pub fn loads(&self) -> BTreeMap<&PoolName, Vec<(Timestamp, u32)>> {
        let mut seats: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for run in &self.runs.all {
            let Some((pool, start)) = run.pool.as_ref().zip(run.started_at) else { continue };
            let taken = Period { start, end: run.ended_at.unwrap_or(self.now) };
            if touches(taken, self.span) {
                seats.entry(pool).or_default().push(taken);
            }
        }
        seats.into_iter().map(|(pool, periods)| (pool, at_once(periods))).collect()
    }

    fn next_start(&self, job: &Job, instant: Timestamp) -> Option<Timestamp> {
        report::next_start(job, &self.pauses, instant)
    }
}

/// The instants at which the number of `periods` at once changes, with the new number.
pub fn at_once(periods: Vec<Period>) -> Vec<(Timestamp, u32)> {
    let edges = |it: Period| [(it.start, 1), (it.end.max(after(it.start, TICK)), -1)];
    let mut changes = Vec::from_iter(periods.into_iter().flat_map(edges));
    // At one instant a seat is given back before it is taken again.
    changes.sort_unstable();
    let mut taken = 0_u32;
    let step = |(at, change)| {
        taken = taken.saturating_add_signed(change);
        (at, taken)
    };
    changes.into_iter().map(step).collect()
}

fn gaps(events: &[Event], by_host: bool, now: Timestamp) -> BTreeMap<Option<HostName>, Vec<Gap>> {
    let mut hosts: BTreeMap<_, Vec<Gap>> = BTreeMap::new();
    for event in events {
        let gaps = hosts.entry(by_host.then(|| event.host.clone())).or_default();
        match (event.kind, gaps.last_mut()) {
            // A closed laptop wakes for a few seconds at a time, so such sleeps are shown as one.
            (EventKind::Sleep, Some(Gap { kind: EventKind::Sleep, span }))
                if between(span.end, event.began_at) < MINUTE =>
            {
                span.end = event.ended_at;
            }
            (kind @ EventKind::Sleep, _) => {
                gaps.push(Gap {
                    kind,
                    span: Period { start: event.began_at, end: event.ended_at },
                });
            }
            (kind @ EventKind::Stopped, _) => {
                gaps.push(Gap { kind, span: Period { start: event.ended_at, end: now } });
            }
            (EventKind::Started, Some(Gap { kind: EventKind::Stopped, span })) => {
                span.end = span.end.min(event.began_at);
            }
            _ => {}
        }
    }
    hosts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn brief_wakes_join_sleeps_and_a_start_ends_a_stop() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let event = |kind, from, to| Event {
            host: "laptop".parse().unwrap(),
            kind,
            began_at: at(from),
            ended_at: at(to),
            detail: String::new(),
        };
        let events = [
            event(EventKind::Sleep, 0, 1000),
            event(EventKind::Sleep, 1020, 2000),
            event(EventKind::Stopped, 3000, 3000),
            event(EventKind::Started, 4000, 4000),
            event(EventKind::Started, 5000, 5000),
            event(EventKind::Stopped, 6000, 6000),
        ];
        let found = &gaps(&events, false, at(7000))[&None];
        let seconds = |gap: &Gap| (gap.span.start.as_second(), gap.span.end.as_second());
        let found: Vec<_> = found.iter().map(seconds).collect();
        assert_eq!(found, [(0, 2000), (3000, 4000), (6000, 7000)]);
    }
}
