//! Seeing to the runs that are open: those without a supervisor get one, or an end.

use std::time::Duration;

use jiff::Timestamp;

use super::{Dispatched, Dispatcher, Tick};
use crate::clock::{Awake, after, between};
use crate::duration::{MINUTE, SECOND};
use crate::quota::QuotaResult;
use crate::run::ending::{self, Report};
use crate::run::{Origin, Outcome, Reason, Run, RunId, gates, recovery};
use crate::store::StoreResult;
use crate::turn::{Machine, Turn, take_turn};

/// How long a run that another host claimed is left to that host.
const CLAIMERS_HEAD_START: Duration = Duration::from_secs(5);

/// The open runs at one moment.
struct View {
    now: Timestamp,
    awake: Awake,
    /// By id.
    open: Vec<Run>,
    unattended: Vec<Run>,
    /// Those that may not start any more.
    lapsed: Vec<RunId>,
}

impl Dispatcher {
    pub(super) fn attend(&mut self, machine: &dyn Machine, tick: &mut Tick) -> QuotaResult<()> {
        let mut view = self.view(machine)?;
        for run in &view.unattended {
            tick.overdue.extend(recovery::recover(machine, &self.policy, run)?);
        }
        if !view.unattended.is_empty() {
            view = self.view(machine)?;
        }
        if !view.lapsed.is_empty() {
            let has_lapsed = |run: &Run| view.lapsed.binary_search(&run.id).is_ok();
            self.change_open_runs(machine, has_lapsed, |turn, run| {
                match self.lapse(turn, run)? {
                    Some(report) => ending::record(turn, run, &report).map(drop),
                    None => Ok(()),
                }
            })?;
            view = self.view(machine)?;
        }
        // If it slept in the meantime, what it has claimed waits with everything else.
        self.notice_sleep(machine)?;
        if self.last_seen.awake < self.settled_at || self.watching_since.is_none() {
            tick.wake_at = self.last_seen.awake;
        } else {
            self.dispatch(machine, view, tick);
        }
        Ok(())
    }

    /// Why a run that has not started never will, if that is so.
    fn lapse(&self, turn: &mut Turn<'_>, run: &Run) -> StoreResult<Option<Report>> {
        if run.outcome != Outcome::Pending || run.origin == Origin::Manual {
            return Ok(None);
        }
        let Some(standing) = self.jobs.get(&run.job) else {
            // In a fleet the job may be another host's, whose daemon may not have started yet.
            let may_be_anothers = turn.me().shares_store
                && (run.origin == Origin::After || turn.tx.cursor(&run.job)?.is_some());
            let detail = "the job is no longer in the jobs file".into();
            let report = Report::unstarted(Outcome::Skipped, Reason::Removed, detail);
            return Ok((!may_be_anothers).then_some(report));
        };
        // Lateness counts up to the daemon's return. From then on a run only waits its turn.
        let back_at = self.watching_since.filter(|_| run.supervisor.is_none());
        Ok(back_at.and_then(|back_at| gates::missed(standing.catch_up, run, back_at)))
    }

    fn dispatch(&mut self, machine: &dyn Machine, view: View, tick: &mut Tick) {
        let View { now, awake, mut open, .. } = view;
        let mut wake_by = |at: Awake| tick.wake_at = tick.wake_at.min(at);
        let on_awake_clock = |instant| awake + between(now, instant);
        if let Some(due) = self.jobs.values().filter_map(|standing| standing.next_due).min() {
            wake_by(on_awake_clock(due));
        }
        self.dispatched.retain(|id, _| open.binary_search_by_key(id, |run| run.id).is_ok());
        open.sort_by_key(|run| (run.due, run.id));
        let mut chosen = Vec::new();
        for run in open {
            let dispatched = self.dispatched.get(&run.id);
            if dispatched.is_some_and(|dispatched| !dispatched.has_exited) {
                continue;
            }
            if run.supervisor.is_some() {
                // It is not this daemon's child, so nothing will announce its death.
                let round = 2 * machine.rounds().waiter;
                wake_by(awake + if tick.overdue.is_empty() { round } else { SECOND / 2 });
                continue;
            }
            if !self.jobs.contains_key(&run.job) {
                continue;
            }
            let is_anothers = !machine.identity().is_here(&run) && run.origin != Origin::After;
            let ready_at = after(
                run.not_before,
                if is_anothers { CLAIMERS_HEAD_START } else { Duration::ZERO },
            );
            let mut turn_at =
                if gates::is_misdated(&run, now) { awake } else { on_awake_clock(ready_at) };
            // A supervisor that dies at once must not be started again without rest.
            let times = dispatched.map_or(0, |dispatched| dispatched.times);
            if let Some(dispatched) = dispatched {
                turn_at =
                    turn_at.max(dispatched.at + (SECOND / 4 * (1 << times.min(8))).min(MINUTE));
            }
            let is_paced = run.paced || between(run.not_before, now) > gates::ON_TIME;
            if is_paced {
                turn_at = turn_at.max(self.next_paced_at);
            }
            if turn_at > awake {
                wake_by(turn_at);
                continue;
            }
            if is_paced {
                self.next_paced_at = awake + self.policy.catch_up_gap;
            }
            self.dispatched
                .insert(run.id, Dispatched { has_exited: false, times: times + 1, at: awake });
            chosen.push(run);
        }
        chosen.sort_by_key(|run| run.ticket.unwrap_or(i64::MAX));
        tick.dispatch = chosen.into_iter().map(|run| (run.id, run.job)).collect();
    }

    fn view(&self, machine: &dyn Machine) -> QuotaResult<View> {
        take_turn(machine, &self.policy, &[], |turn| {
            let awake = machine.reading().awake;
            let open = turn.tx.open_runs(None)?;
            let has_living_child =
                |run: &Run| self.dispatched.get(&run.id).is_some_and(|it| !it.has_exited);
            let needs_recovery =
                |run: &&Run| !has_living_child(run) && recovery::is_needed(turn, run);
            let unattended = open.iter().filter(needs_recovery).cloned().collect();
            let mut lapsed = Vec::new();
            for run in &open {
                lapsed.extend(self.lapse(turn, run)?.map(|_| run.id));
            }
            Ok(View { now: turn.now, awake, open, unattended, lapsed })
        })
    }
}
