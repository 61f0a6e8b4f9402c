//! Makes a playback go on from what the real store holds.

use std::collections::BTreeSet;

use jiff::Timestamp;
use offpeak_core::daemon::agenda::Agenda;
use offpeak_core::model::cause::Absence;
use offpeak_core::model::clock::{after, between};
use offpeak_core::model::end::{Finish, Report};
use offpeak_core::model::error::{CoreResult, StoreResult};
use offpeak_core::model::job::Job;
use offpeak_core::model::name::{QuotaName, QuotaRef};
use offpeak_core::model::process::{Exit, ProcessId};
use offpeak_core::model::progress::Progress;
use offpeak_core::model::queue::Queued;
use offpeak_core::model::run::{Origin, Outcome, Run};
use offpeak_core::model::turn::Turn;
use offpeak_core::ports::ledger::{Hold, Use};
use offpeak_core::ports::records::Filter;
use offpeak_core::ports::transaction::Transaction;
use offpeak_core::run::ending;
use offpeak_playback::Playback;

use super::input::{PlanInput, TICK};
use super::standing::Standing;

/// A real run, as the playback's store has it.
pub(super) struct Carried<'a> {
    pub job: &'a Job,
    pub real: &'a Run,
    pub copy: Run,
}

impl Carried<'_> {
    /// When it succeeds, if it is running.
    pub fn end(&self) -> Option<Timestamp> {
        let end = after(self.copy.started_at?, self.job.takes.unwrap_or_default());
        Some(end.max(after(self.copy.heard_at, TICK)))
    }

    pub fn succeed(&self, txn: &mut Transaction<'_>) -> CoreResult<()> {
        let mut run = self.copy.clone();
        let took = between(run.started_at.unwrap_or(txn.now), txn.now);
        let finish = Finish::new(Exit::SUCCESS, None);
        let report = Report::of_finish(self.job, &run, &finish, None, took);
        txn.wake_daemon();
        ending::record(txn, &mut run, &report).map(drop)
    }
}

/// Writes the standing of `jobs` into a playback whose daemon has just started.
pub(super) fn apply<'a>(
    world: &Playback,
    input: &'a PlanInput,
    jobs: &[&'a Job],
) -> CoreResult<Vec<Carried<'a>>> {
    let own = |name| jobs.binary_search_by(|job| job.name.cmp(name)).ok().map(|index| jobs[index]);
    let owed = input.standing.open.iter().filter_map(|run| Some((own(&run.job)?, run)));
    let queued = input.queue.runs.iter().filter(|it| own(&it.run.job).is_some());
    let open = owed.chain(queued.map(|it| (&it.job, &it.run)));
    let open = Vec::from_iter(open.map(|(job, run)| (job, run, world.request_for(0, job))));
    let charges = jobs.iter().chain(open.iter().map(|(job, ..)| job)).flat_map(|job| &job.quota);
    let charged: BTreeSet<&QuotaName> = charges.map(|charge| &charge.to.quota).collect();
    let daemon = world.daemon();
    world.transact(|txn| {
        // The new daemon has recorded each one-date schedule that has passed as missed.
        for missed in txn.tx.runs(&Filter::default())? {
            txn.tx.delete_run(missed.id)?;
        }
        jobs.iter().try_for_each(|job| copy_job(txn, &input.standing, job))?;
        for (to, uses) in input.standing.uses.iter().filter(|(to, _)| charged.contains(&to.quota)) {
            copy_uses(txn, to, uses)?;
        }
        copy_limits(txn, &input.standing)?;
        txn.wake_daemon();
        let carried = open.iter().map(|&(job, real, request)| {
            let mut copy = copy_of(txn, real, daemon.as_ref())?;
            copy.queued = copy.queued.map(|it| Queued { request, only_card: None, ..*it }.into());
            txn.save(&mut copy)?;
            Ok(Carried { job, real, copy })
        });
        let carried = carried.collect::<CoreResult<_>>()?;
        jobs.iter().try_for_each(|job| catch_up(txn, &input.standing, job))?;
        Ok(carried)
    })
}

/// Does what a daemon that started now would do with the slots that have passed.
fn catch_up(txn: &mut Transaction<'_>, standing: &Standing, job: &Job) -> CoreResult<()> {
    let Some(cursor) = standing.behind.get(&job.name) else { return Ok(()) };
    txn.tx.set_cursor(&job.name, Some(cursor))?;
    let (absence, news) = (Absence::NotRunning, &mut Vec::new());
    let mut agenda = Agenda { txn, job: &job.name, absence, news };
    agenda.adopt(job, false)?;
    agenda.claim().map(drop)
}

/// A running run has no process in the playback. It is given to the daemon, so that it is not
/// recovered, and [`Carried::succeed`] ends it.
fn copy_of(txn: &Transaction<'_>, real: &Run, daemon: Option<&ProcessId>) -> StoreResult<Run> {
    let (now, next) = (txn.now, after(txn.now, TICK));
    let Progress { queued, without_room, .. } = real.progress;
    let mut copy = Run {
        due: if real.origin == Origin::Queue { real.due.max(next) } else { real.due.min(now) },
        not_before: real.not_before.max(next),
        host: txn.me().host.clone(),
        ticket: real.ticket,
        progress: Progress { queued, without_room, ..Progress::default() },
        ..real.sibling(now)
    };
    if real.outcome == Outcome::Running {
        copy.due = real.started_at.map_or(now, |start| start.min(now));
        copy.start(copy.due, None, None)?;
        (copy.supervisor, copy.pool, copy.heard_at) = (daemon.cloned(), real.pool.clone(), now);
    }
    Ok(copy)
}

fn copy_job(txn: &mut Transaction<'_>, standing: &Standing, job: &Job) -> StoreResult<()> {
    let (name, now) = (&job.name, txn.now);
    if let Some(turn) = standing.turns.get(name) {
        let [started_at, refused_at] =
            [turn.started_at, turn.refused_at].map(|at| at.map(|at| at.min(now)));
        txn.tx.set_turn(name, &Turn { started_at, refused_at, ..turn.clone() })?;
    }
    if let Some(marks) = standing.done.get(name).filter(|marks| !marks.is_empty()) {
        txn.tx.add_done_marks(name, marks, marks.len() as u32)?;
    }
    let mut marks = standing.joins.get(name).into_iter().flatten();
    marks.try_for_each(|mark| txn.tx.set_join_mark(name, mark))
}

fn copy_limits(txn: &mut Transaction<'_>, standing: &Standing) -> StoreResult<()> {
    for hold in &standing.holds {
        txn.tx.put_hold(&Hold { since: txn.now, also_since: None, ..hold.clone() })?;
    }
    for (name, state) in &standing.agents {
        let mut state = state.clone();
        // The playback gives that number to another run.
        state.refusal.iter_mut().for_each(|refusal| refusal.trial = None);
        txn.tx.set_agent_state(name, &state)?;
    }
    standing.past_pauses.iter().try_for_each(|pause| txn.tx.add_past_pause(pause))?;
    standing.pauses.iter().try_for_each(|pause| txn.tx.set_pause(pause))
}

fn copy_uses(txn: &mut Transaction<'_>, to: &QuotaRef, real: &[Use]) -> StoreResult<()> {
    let (now, quotas) = (txn.now, &txn.policy.quotas);
    let copy = |real: &Use| {
        let (id, at) = (format!("real {}", real.id), real.at.min(now));
        Use { id, at, cost: real.cost, run: None, source: None, noted_at: at, misdated: None }
    };
    let zone = quotas.rules.get(&to.quota).and_then(|rules| rules.timezone.as_ref());
    txn.tx.remember(to, zone.unwrap_or(&quotas.zone))?;
    txn.tx.add_uses(to, &Vec::from_iter(real.iter().map(copy))).map(drop)
}
