//! Puts the daemon's waiting runs to the gates. Each then ends, waits on, or gets a supervisor.

use std::collections::BTreeMap;
use std::time::Duration;

use super::jobs::{EDIT_TAKES, Found};
use super::wakeups::AwakeNeed;
use super::{Dispatcher, Tick};
use crate::daemon::probes::Reach;
use crate::daemon::wait_list::{Entry, Line, Place};
use crate::model::clock::{Awake, between};
use crate::model::duration::{HOUR, MINUTE, SECOND, rough};
use crate::model::job::{Job, Overlap};
use crate::model::name::JobName;
use crate::network as deadline;

use crate::model::cause::{Cause, Reason, RunId, Wait};
use crate::model::end::Report;
use crate::model::error::StoreResult;
use crate::model::error::{CoreError, CoreResult};
use crate::model::progress::Checked;
use crate::model::run::{Origin, Outcome, Run};
use crate::ports::locks::Lock;
use crate::ports::transaction::{Machine, Transaction};
use crate::run::admission::{self, Next};
use crate::run::gates::Query;
use crate::run::limits::{self, ON_TIME, Waiting};
use crate::run::{dark_wake, ending, recovery, renames};
use crate::write_path::transact;

/// The most runs that one transaction looks at, so that other writers soon get in.
pub(super) const BATCH: usize = 100;
/// The longest that a run which has been let go keeps others from its quota, or from catching up.
pub(super) const START_TAKES: Duration = Duration::from_secs(2);
/// A supervisor that has not taken its run by then no longer holds up a pool's line.
const ADOPTION_TAKES: Duration = recovery::HEARTBEAT.saturating_mul(2);

/// What became of one run.
enum Ruling {
    /// It has ended, or is another's.
    Gone,
    /// Its job has this name now, and it is looked at again under that name's lock.
    Renamed(JobName),
    /// It is not at the gates: its time has not come, or its turn among the late runs.
    Early(Place),
    Waits(Place),
    AwaitsNetwork(Place),
    /// With the lines that wait for its start.
    Dispatch(Vec<Line>),
    Recover(Vec<Run>),
}

/// What the earlier runs of a transaction have taken, besides what is in the store.
#[derive(Default)]
struct Taken {
    has_late_run: bool,
    resources: Vec<Line>,
}

/// In a fleet a job that is not here may be another host's, whose daemon may not have started yet.
/// On any store it may be the new name of a job, in an edit that this daemon has yet to read.
pub(super) fn may_be_anothers(txn: &mut Transaction<'_>, run: &Run) -> StoreResult<bool> {
    let is_shared = txn.me().shares_store && run.origin != Origin::Queue;
    Ok(is_shared && (run.origin == Origin::After || txn.tx.cursor(&run.job)?.is_some())
        || renames::is_new_name(txn, &run.job)?)
}

fn timer(at: Awake) -> Place {
    Place { timer: Some(at), ..Place::default() }
}

impl Dispatcher {
    /// Looks at `heads`, and then at a batch of those that are due.
    pub(super) fn judge(
        &mut self,
        machine: &dyn Machine,
        heads: Vec<RunId>,
        tick: &mut Tick,
    ) -> CoreResult<()> {
        let mut ids = heads;
        ids.truncate(BATCH);
        ids.extend(
            self.waiting.due().filter(|id| !ids.contains(id)).take(BATCH).collect::<Vec<_>>(),
        );
        if ids.is_empty() {
            return Ok(());
        }
        let entries = || ids.iter().filter_map(|id| Some((*id, self.waiting.get(*id)?)));
        let (file, mut jobs, mut locks) = (self.file.clone(), BTreeMap::new(), Vec::new());
        for (id, Entry { job, request, .. }) in entries() {
            let found = self.find_job(machine, &file, job, request.as_ref())?;
            locks.extend(found.job().map_or(vec![Lock::Job(job.clone())], admission::locks));
            jobs.insert(id, found);
        }
        let awake = self.last_seen.awake;
        let is_dark = dark_wake::should_keep_awake(machine.power());
        let mut needs = BTreeMap::new();
        let (rulings, changed, taken) = transact(machine, &self.file.policy, &locks, |txn| {
            let (mut rulings, mut changed, mut taken) = (Vec::new(), Vec::new(), Taken::default());
            needs.clear();
            for (id, entry) in entries() {
                let Some(mut run) = own_run(txn, id)? else {
                    rulings.push((id, (None, 0), Ruling::Gone));
                    continue;
                };
                if run.job != entry.job {
                    rulings.push((id, (None, 0), Ruling::Renamed(run.job)));
                    continue;
                }
                let stored = run.clone();
                let ruling = self.rule(txn, (entry, &jobs[&id]), &mut run, &mut taken)?;
                if run.is_open() {
                    admission::save_changes(txn, &mut run, &stored)?;
                }
                let wakes = jobs[&id].job().is_some_and(|job| job.wake);
                // In a dark wake that can be prolonged, any run that can soon start does so.
                let counts = |need: &AwakeNeed| wakes || is_dark && matches!(need, AwakeNeed::Now);
                needs.insert(id, awake_need(&run, &ruling, txn.now).filter(counts));
                rulings.push((id, (run.reason, run.due.as_microsecond()), ruling));
                if (run.outcome, run.reason) != (stored.outcome, stored.reason) {
                    changed.push(run);
                }
            }
            // A wait that a power cut undoes is begun again. An end is reported, so it must last.
            if changed.iter().all(Run::is_open) {
                txn.tx.skip_sync();
            }
            Ok((rulings, changed, taken))
        })?;
        tick.changed = changed;
        self.wakeups.note(needs);
        if taken.has_late_run {
            self.next_late_at = awake + self.file.policy.catch_up_gap;
        }
        let mut in_the_way = Vec::new();
        for (id, row, ruling) in rulings {
            in_the_way.extend(self.carry_out((id, jobs[&id].job()), row, ruling, tick));
        }
        // The next in a line may be able to go on too.
        tick.wake_by(awake);
        // An error here must not lose the runs that are to be dispatched. They are found again.
        let _ = self.recover_each(machine, &in_the_way, tick);
        Ok(())
    }

    /// Decides one run, and makes the changes to its row.
    fn rule(
        &self,
        txn: &mut Transaction<'_>,
        (entry, found): (&Entry, &Found<'_>),
        run: &mut Run,
        taken: &mut Taken,
    ) -> CoreResult<Ruling> {
        let (now, awake, me) = (txn.now, self.last_seen.awake, txn.me());
        let end = |txn: &mut Transaction<'_>, run: &mut Run, report: &Report| {
            ending::record(txn, run, report).map(|_| Ruling::Gone)
        };
        let Some(job) = found.job() else {
            if may_be_anothers(txn, run)? {
                run.release();
                return Ok(Ruling::Gone);
            }
            if run.origin == Origin::Queue && matches!(found, Found::Removed | Found::NotFor(_)) {
                if run.daemon.is_none() {
                    txn.machine.register()?;
                    run.hold(&me.process, &me.host, now);
                }
                let left = EDIT_TAKES.saturating_sub(between(run.heard_at, now));
                if !left.is_zero() {
                    run.leave_line();
                    return Ok(Ruling::Early(timer(awake + left)));
                }
            }
            return end(txn, run, &found.report());
        };
        let was_held = run.daemon.is_some();
        if let Some((at, _)) = entry.dispatched.filter(|_| was_held && entry.supervisors > 0) {
            if awake < at + ADOPTION_TAKES {
                return Ok(Ruling::Waits(timer(at + ADOPTION_TAKES)));
            }
            run.leave_line();
            return Ok(Ruling::Waits(Place::default()));
        }

        if was_held {
            run.progress.spend(entry.reason, awake.since(entry.since));
        } else {
            txn.machine.register()?;
            if between(run.heard_at, now) > ON_TIME {
                run.progress.expire();
            }
            if run.origin == Origin::After {
                // Its predecessor wrote the slot in its own zone.
                run.local_slot = job.zone().civil(run.slot);
            }
        }
        if let Some(ahead) = run.cause.as_ref().and_then(Cause::run_ahead) {
            txn.tx.run(ahead)?.inspect(|ahead| limits::share_wait(ahead, run));
        }
        if !was_held || run.is_misdated(now) {
            run.hold(&me.process, &me.host, now);
        }
        if run.reason == Some(Reason::QuietHours) {
            // An edit may have changed them.
            run.reschedule(
                job.quiet_hours.ends(now, job.zone()).unwrap_or(run.not_before.min(now)),
            );
        }
        if now < run.not_before && !run.has_slot_ahead(now) {
            run.leave_line();
            return Ok(Ruling::Early(timer(awake + between(now, run.not_before))));
        }
        if let Some(slept) = entry.slept.filter(|_| entry.is_at_the_gates) {
            run.note(now, format!("the machine slept for {}", rough(slept)));
            run.progress.expire();
        }
        // Lateness counts up to the daemon's return. From then on a run only waits its turn.
        if (!entry.is_at_the_gates || entry.slept.is_some())
            && let Some(missed) = limits::resume(job, run, self.watching_since.unwrap_or(now), now)
        {
            return end(txn, run, &missed);
        }
        if run.paced && !entry.is_at_the_gates && !txn.policy.catch_up_gap.is_zero() {
            let rank = run.due.as_microsecond();
            let is_first =
                self.waiting.first_in(&Line::Late).is_none_or(|first| (rank, run.id) <= first);
            if !is_first
                || awake < self.next_late_at
                || std::mem::replace(&mut taken.has_late_run, true)
            {
                return Ok(Ruling::Early(Place {
                    line: Some((Line::Late, rank)),
                    ..Place::default()
                }));
            }
        }
        if let Some(at) = next_try(entry).filter(|at| awake < *at) {
            run.leave_line();
            return Ok(Ruling::Waits(timer(at)));
        }

        let reach =
            entry.probing_since.map_or(Reach::Unknown, |since| self.probes.reach(job, since));
        if matches!(reach, Reach::Reachable) && run.progress.network == Checked::No {
            run.progress.network = Checked::NOW;
            run.note(now, format!("the network was there after {}", rough(run.progress.waited)));
        }
        let mut query = Query::new(txn, job, run, &run.progress);
        let next = match admission::decide(&mut query) {
            // The supervisor meets the same error, and fails the run with it.
            Err(CoreError::Input(_)) => Next::Start(None),
            next => next?,
        };
        if query.is_at_pool {
            admission::join_line(txn, job, run)?;
        }
        Ok(match next {
            Next::End(report) => end(txn, run, &report)?,
            Next::Recover(runs) => Ruling::Recover(runs),
            Next::Wait(Waiting {
                wait: Wait::Network { .. },
                allowed: Some(Duration::ZERO),
                ..
            }) if matches!(reach, Reach::Down)
                || entry.probing_since.is_some() && !job.wait_limit.is_zero() =>
            {
                let findings = deadline::sentence(&self.probes.findings(job));
                let cause = Cause::Unreachable { after: run.progress.waited, findings };
                end(txn, run, &Report::gave_up(job, run, cause))?
            }
            Next::Wait(waiting) => {
                let ruling = wait_of(job, run, &waiting, awake, now);
                run.wait_for(now, waiting.wait, waiting.until);
                ruling
            }
            Next::Start(_) | Next::Check(_) => {
                let charged = job
                    .quota
                    .iter()
                    .map(|it| (Line::Quota(it.to.clone(), it.cost.usd().millionths()), 0));
                let is_paced = run.paced && !txn.policy.catch_up_gap.is_zero();
                let lines =
                    charged.chain(is_paced.then(|| (Line::CatchUpGap, run.due.as_microsecond())));
                let lines: Vec<_> = lines.filter(|_| matches!(next, Next::Start(_))).collect();
                // Otherwise every run that sees room would get a process, to find that room gone.
                let is_busy = |line: Line| {
                    self.starting.get(&line).is_some_and(|(id, _)| *id != run.id)
                        || taken.resources.contains(&line)
                };
                if let Some(line) = lines.iter().find(|(line, _)| is_busy(line.resource())) {
                    return Ok(Ruling::Waits(Place {
                        line: Some(line.clone()),
                        ..timer(awake + START_TAKES)
                    }));
                }
                let resources: Vec<_> = lines.iter().map(|(line, _)| line.resource()).collect();
                taken.resources.extend(resources.clone());
                run.hear_from_owner(now);
                Ruling::Dispatch(resources)
            }
        })
    }

    /// Brings the wait list into step with a ruling that has been committed. Gives the runs to recover.
    fn carry_out(
        &mut self,
        (id, job): (RunId, Option<&Job>),
        (reason, rank): (Option<Reason>, i64),
        ruling: Ruling,
        tick: &mut Tick,
    ) -> Vec<Run> {
        let awake = self.last_seen.awake;
        let Some(entry) = self.waiting.get_mut(id) else { return Vec::new() };
        if let Ruling::Renamed(name) = ruling {
            entry.job = name;
            self.waiting.make_due(id);
            return Vec::new();
        }

        (entry.reason, entry.rank, entry.since, entry.slept) = (reason, rank, awake, None);
        entry.is_at_the_gates = !matches!(ruling, Ruling::Early(_));
        match (job, &ruling) {
            (Some(job), Ruling::AwaitsNetwork(_)) => {
                self.probes.watch(id, job, *entry.probing_since.get_or_insert(awake))
            }
            (Some(job), _) if entry.probing_since.take().is_some() => self.probes.unwatch(id, job),
            _ => {}
        }
        match ruling {
            // It stays for as long as its supervisor, which may hand it back.
            Ruling::Gone if entry.supervisors > 0 => self.waiting.put(id, Place::default()),
            Ruling::Gone | Ruling::Renamed(_) => self.waiting.remove(id),
            Ruling::Early(place) | Ruling::Waits(place) => self.waiting.put(id, place),
            Ruling::AwaitsNetwork(mut place) => {
                // Another run may have had the verdict already, and then no probe would wake this one.
                match job.map(|job| self.probes.reach(job, awake)) {
                    Some(Reach::Reachable) => place.timer = Some(awake),
                    Some(Reach::Down) => _ = place.timer.get_or_insert(awake),
                    _ => {}
                }
                self.waiting.put(id, place);
            }
            Ruling::Recover(runs) => {
                let is_slow = runs.iter().any(|run| run.outcome == Outcome::Running);
                self.waiting
                    .put(id, timer(awake + if is_slow { SECOND / 4 } else { SECOND / 1000 }));
                return runs;
            }
            Ruling::Dispatch(resources) => {
                entry.dispatched =
                    Some((awake, entry.dispatched.map_or(1, |(_, times)| times + 1)));
                entry.supervisors += 1;
                tick.dispatch.push((id, entry.job.clone()));
                self.starting.extend(resources.into_iter().map(|line| (line, (id, awake))));
                self.waiting.put(id, timer(awake + ADOPTION_TAKES));
            }
        }
        Vec::new()
    }

    /// If the first run of a line still waits there, gives the time until its gate opens, if known.
    pub(super) fn still_waits(
        &self,
        txn: &mut Transaction<'_>,
        id: RunId,
    ) -> CoreResult<Option<Option<Duration>>> {
        let (now, awake) = (txn.now, self.last_seen.awake);
        let Some(entry) = self.waiting.get(id) else { return Ok(None) };
        let found = self.find_job(txn.machine, &self.file, &entry.job, entry.request.as_ref())?;
        let (Some(job), Some(mut run)) = (found.job(), own_run(txn, id)?) else {
            return Ok(None);
        };
        run.progress.spend(entry.reason, awake.since(entry.since));
        let waiting = match admission::decide(&mut Query::new(txn, job, &run, &run.progress)) {
            Ok(Next::Wait(waiting)) if run.daemon.is_some() && run.job == job.name => waiting,
            Err(error @ CoreError::Store(_)) => return Err(error),
            _ => return Ok(None),
        };
        let Ruling::Waits(place) = wait_of(job, &run, &waiting, awake, now) else {
            return Ok(None);
        };
        let is_same = (&place.line, place.blocker) == (&entry.place().line, entry.place().blocker)
            && place.opens_at == entry.place().opens_at
            && run.reason == Some(waiting.wait.reason());
        Ok(is_same.then(|| waiting.until.map(|until| between(now, until))))
    }
}

/// The run, if it is pending and this daemon's, or nobody's.
fn own_run(txn: &mut Transaction<'_>, id: RunId) -> StoreResult<Option<Run>> {
    let me = &txn.me().process;
    let is_free =
        |run: &Run| run.supervisor.is_none() && run.daemon.as_ref().is_none_or(|it| it == me);
    Ok(txn.tx.run(id)?.filter(|run| run.outcome == Outcome::Pending && is_free(run)))
}

/// A supervisor that dies at once must not be started again without rest. A second is usual: the
/// first may only have asked `only_if`.
fn next_try(entry: &Entry) -> Option<Awake> {
    let (at, times) = entry.dispatched.filter(|(_, times)| *times > 1)?;
    Some(at + (SECOND / 4 * (1 << (times - 2).min(8))).min(MINUTE))
}

fn awake_need(run: &Run, ruling: &Ruling, now: jiff::Timestamp) -> Option<AwakeNeed> {
    match (ruling, run.reason) {
        (Ruling::Gone | Ruling::Renamed(_), _) => None,
        _ if run.not_before > now => Some(AwakeNeed::At(run.not_before)),
        (Ruling::Waits(place), Some(Reason::Quota | Reason::Paused)) => {
            place.opens_at.map(AwakeNeed::At)
        }
        // The run ahead of it has a need of its own. Nobody knows when power returns.
        (Ruling::Waits(_), Some(Reason::Overlap | Reason::Power)) => None,
        _ => Some(AwakeNeed::Now),
    }
}

/// Where a run waits for a gate.
fn wait_of(job: &Job, run: &Run, waiting: &Waiting, awake: Awake, now: jiff::Timestamp) -> Ruling {
    let limit = waiting.allowed.filter(|left| !left.is_zero()).map(|left| awake + left);
    // The time waited is stored at each look, and a wait of days must outlast a daemon.
    let is_long = run.origin.waits_for_room()
        && matches!(waiting.wait.reason(), Reason::Pool | Reason::Quota | Reason::Power);
    let limit = limit.map(|at| if is_long { at.min(awake + HOUR) } else { at });
    let opens_at = waiting
        .until
        .filter(|_| job.wake && matches!(waiting.wait.reason(), Reason::Quota | Reason::Paused));
    let line = |line, rank, blocker| {
        Ruling::Waits(Place { line: Some((line, rank)), timer: limit, blocker, opens_at })
    };
    match &waiting.wait {
        Wait::Overlap(blocker) if !run.origin.waits_for_room() => {
            line(Line::Slots(job.name.clone()), 0, blocker.run)
        }
        Wait::Overlap(blocker) => line(Line::Job(job.name.clone()), 0, blocker.run),
        Wait::Turn(ahead) => {
            // If runs may overlap, the start of the one ahead is enough.
            let blocker = ahead.filter(|_| job.overlap != Overlap::Allow);
            line(Line::Queue(job.name.clone()), run.slot.as_microsecond(), blocker)
        }
        Wait::Resume { .. } => line(Line::Pause(job.name.clone()), 0, None),
        Wait::Priority(_) => line(Line::Priority(job.name.clone()), 0, None),
        Wait::Seat { pool, .. } => {
            line(Line::Pool(pool.clone()), run.ticket.unwrap_or(i64::MAX), None)
        }
        Wait::Quota(shortage) => match &shortage.quota {
            Some(to) => {
                let charge = job.quota.iter().find(|charge| charge.to == *to);
                line(
                    Line::Quota(to.clone(), charge.map_or(0, |it| it.cost.usd().millionths())),
                    // A continuation has a new id, and goes before the runs that waited behind it.
                    if job.agent.is_some() { run.due.as_microsecond() } else { 0 },
                    None,
                )
            }
            None => line(Line::Cards(job.name.clone()), 0, None),
        },
        Wait::FullWake => line(Line::FullWake, run.due.as_microsecond(), None),
        Wait::Mains => line(Line::Mains, run.due.as_microsecond(), None),
        Wait::CatchUpGap(_) => line(Line::CatchUpGap, run.due.as_microsecond(), None),
        Wait::Network { .. } => Ruling::AwaitsNetwork(Place { timer: limit, ..Place::default() }),
        _ => Ruling::Early(timer(awake + between(now, waiting.until.unwrap_or(now)))),
    }
}
