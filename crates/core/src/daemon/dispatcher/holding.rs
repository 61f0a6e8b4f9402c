//! Finds the runs that need a look: new ones, those whose time has come, and the first of each line.

use std::collections::BTreeSet;
use std::time::Duration;

use super::judging::START_TAKES;
use super::{Dispatcher, Tick};
use crate::daemon::wait_list::{Line, Place};
use crate::model::cause::RunId;
use crate::model::clock::{Awake, after, between};
use crate::model::duration::{MINUTE, SECOND};
use crate::model::error::CoreResult;
use crate::model::run::{Origin, Outcome, Run};
use crate::ports::transaction::{Machine, look};
use crate::run::recovery;

/// How long a run that another host claimed is left to that host.
const CLAIMERS_HEAD_START: Duration = Duration::from_secs(5);

impl Dispatcher {
    pub(super) fn attend(&mut self, machine: &dyn Machine, tick: &mut Tick) -> CoreResult<()> {
        let running = self.recover(machine, tick)?;
        self.take_new(machine, tick)?;
        // If it slept in the meantime, what it has claimed waits with everything else.
        self.notice_time(machine)?;
        let awake = self.last_seen.awake;
        if awake < self.settled_at || self.watching_since.is_none() {
            tick.wake_by(awake);
            return Ok(());
        }
        self.waiting.ring_timers(awake);
        let heads = self.heads_that_can_move(machine, &running, tick)?;
        self.judge(machine, heads, tick)?;
        self.waiting.ring_timers(awake).inspect(|at| tick.wake_by(*at));
        // A supervisor could not know of a sleep that came before its own start.
        let noticed = self.notice_time(machine);
        if noticed.is_err() || self.last_seen.awake < self.settled_at {
            std::mem::take(&mut tick.dispatch)
                .into_iter()
                .for_each(|(run, _)| self.supervisor_exited(run));
        }
        noticed
    }

    /// Recovers the runs whose owners are gone, and gives those that are running.
    fn recover(&mut self, machine: &dyn Machine, tick: &mut Tick) -> CoreResult<BTreeSet<RunId>> {
        let (file, awake) = (self.file.clone(), self.last_seen.awake);
        let is_audit_due = self.next_audit_at <= awake;
        let is_child = |run: &Run| self.waiting.get(run.id).is_some_and(|it| it.supervisors > 0);
        let (supervised, unattended, held) = look(machine, &file.policy, |txn| {
            let supervised = txn.tx.supervised_runs(None)?;
            let mut others: Vec<_> =
                supervised.iter().filter(|run| !is_child(run)).cloned().collect();
            let held = is_audit_due.then(|| txn.tx.held_by(&txn.me().process)).transpose()?;
            if is_audit_due {
                others.extend(txn.tx.first_held_by_each_daemon()?);
            }
            Ok((supervised, recovery::in_need(txn, &others)?, held))
        })?;
        if supervised.iter().any(|run| !is_child(run)) {
            // It is not this daemon's child, so nothing will announce its death.
            tick.wake_by(awake + 2 * machine.poll_intervals().waiter);
        }
        self.recover_each(machine, &unattended, tick)?;
        if let Some(held) = held {
            // Others may have ended some of these, as `stop` and a newer slot do.
            let ids: BTreeSet<_> = held.iter().map(|(id, ..)| *id).collect();
            let strays = self.waiting.ids().into_iter().filter(|id| !ids.contains(id));
            strays.for_each(|id| self.waiting.make_due(id));
            for (id, job, request) in &held {
                if self.waiting.get(*id).is_none() {
                    self.waiting.add(*id, job, *request, awake);
                }
            }
            self.next_audit_at = awake + (MINUTE - SECOND);
        }
        let running = supervised.iter().filter(|run| run.outcome == Outcome::Running);
        let running: BTreeSet<_> = running
            .map(|run| run.id)
            .filter(|id| unattended.iter().all(|it| it.id != *id))
            .collect();
        let waiting = &self.waiting;
        self.starting.retain(|_, (id, since)| {
            let is_under_way = waiting.get(*id).is_some_and(|entry| entry.supervisors > 0);
            is_under_way && !running.contains(id) && awake.since(*since) < START_TAKES
        });
        Ok(running)
    }

    pub(super) fn recover_each(
        &self,
        machine: &dyn Machine,
        runs: &[Run],
        tick: &mut Tick,
    ) -> CoreResult<()> {
        for run in runs {
            if let Some(orphan) = recovery::recover(machine, &self.file.policy, run)? {
                tick.overdue.push((orphan, run.end_rules.grace));
                tick.wake_by(self.last_seen.awake + SECOND / 2);
            }
        }
        Ok(())
    }

    /// Adds the runs that nobody has to those that need a look.
    fn take_new(&mut self, machine: &dyn Machine, tick: &mut Tick) -> CoreResult<()> {
        let (file, awake) = (self.file.clone(), self.last_seen.awake);
        // A burst is read once, and not again for each batch of it.
        let has_backlog = self.waiting.due().nth(super::judging::BATCH).is_some();
        let mut new = look(machine, &file.policy, |txn| {
            let now = txn.now;
            let next_due = self.jobs.values().filter_map(|standing| standing.next_due).min();
            next_due.inspect(|due| tick.wake_by(awake + between(now, *due)));
            let mut new = Vec::new();
            let host = txn.me().shares_store.then_some(&txn.me().host);
            for run in if has_backlog { Vec::new() } else { txn.tx.unowned_runs(host)? } {
                let is_anothers = !txn.is_here(&run) && run.origin != Origin::After;
                let ready_at = after(run.not_before, CLAIMERS_HEAD_START);
                if is_anothers && now < ready_at && !run.is_misdated(now) {
                    tick.wake_by(awake + between(now, ready_at));
                } else if self.jobs.contains_key(&run.job)
                    || !super::judging::may_be_anothers(txn, &run)?
                {
                    let request = run.request().copied();
                    new.push((run.ticket.unwrap_or(i64::MAX), run.due, run.id, run.job, request));
                }
            }
            Ok(new)
        })?;
        self.news.extend(self.membership.keep_up(machine, &file.policy, !new.is_empty())?);
        new.sort();
        for (_, _, id, name, request) in new {
            let job = file.job(&name);
            if !job
                .is_some_and(|job| self.membership.leaves_to_others(&file.policy, job, id, awake))
            {
                self.waiting.add(id, &name, request, awake);
            }
        }
        Ok(())
    }

    /// Asks the gates about the first run of each line. It only reads, so waiting takes no write lock.
    fn heads_that_can_move(
        &self,
        machine: &dyn Machine,
        running: &BTreeSet<RunId>,
        tick: &mut Tick,
    ) -> CoreResult<Vec<RunId>> {
        let awake = self.last_seen.awake;
        let (mut movable, mut to_ask) = (Vec::new(), Vec::new());
        for (line, id) in self.waiting.heads() {
            let blocker = self.waiting.get(id).and_then(|entry| entry.place().blocker);
            // A slot may pass a run that has gone back to waiting.
            let waits_here = |id| {
                !matches!(line, Line::Slots(_))
                    && self.waiting.get(id).is_some_and(|entry| entry.place().line.is_some())
            };
            match line {
                Line::Late if self.next_late_at <= awake => movable.push(id),
                Line::Late => tick.wake_by(self.next_late_at),
                _ if self.starting.contains_key(&line.resource()) => {
                    tick.wake_by(awake + START_TAKES)
                }
                _ if blocker.is_some_and(|it| running.contains(&it) || waits_here(it)) => {}
                _ => to_ask.push(id),
            }
        }
        if !to_ask.is_empty() {
            // A lifted hold or a killed process may send no nudge.
            tick.wake_by(awake + machine.poll_intervals().waiter);
            movable.extend(look(machine, &self.file.policy, |txn| {
                let mut movable = Vec::new();
                for id in &to_ask {
                    match self.still_waits(txn, *id)? {
                        Some(opens_in) => {
                            opens_in.into_iter().for_each(|it| tick.wake_by(awake + it))
                        }
                        None => movable.push(*id),
                    }
                }
                Ok(movable)
            })?);
        }
        Ok(movable)
    }

    /// No earlier probe counts, and no queue counts the time for which the machine settles.
    pub(super) fn note_sleep(&mut self, slept: Duration, now: Awake) {
        self.probes.reset();
        for id in self.waiting.ids() {
            let Some(entry) = self.waiting.get_mut(id) else { continue };
            entry.slept = Some(entry.slept.unwrap_or_default() + slept);
            if entry.probing_since.take().is_none() {
                entry.since = entry.since + self.settled_at.since(now.max(entry.since));
            }
            self.waiting.put(id, Place::default());
            self.waiting.make_due(id);
        }
    }
}
