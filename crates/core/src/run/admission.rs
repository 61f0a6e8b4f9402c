//! Takes a pending run through the gates, in order, and starts it.
//!
//! Every [`step`] begins again at the first gate, so the transaction that starts a run has itself
//! checked them all. The gates that need the outside world are cleared by the supervisor between
//! steps, and remembered in [`Progress`].

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;

use super::ending::{self, Report};
use super::gates::{self, Answer, Gate};
use super::{Origin, Outcome, Reason, Run, RunId, recovery};
use crate::clock::{after, between};
use crate::duration::{DAY, MINUTE, SECOND, rough};
use crate::job::Job;
use crate::name::{CardId, QuotaRef};
use crate::quota::{self, QuotaResult, Work};
use crate::records::Filter;
use crate::schedule::Slot;
use crate::store::{Lock, StoreResult};
use crate::turn::Turn;

const DEFAULT_QUEUE_LIMIT: Duration = Duration::from_secs(30 * 60);

/// What is known of the network.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Reach {
    #[default]
    Unknown,
    Confirmed,
    /// It was reachable, but that was before a sleep or a long queue.
    Stale,
}

/// How far a supervisor has brought its run.
#[derive(Clone, Debug, Default)]
pub struct Progress {
    /// The awake time still wanted after a sleep.
    pub unsettled: Duration,
    /// Whether the machine has slept since the last step.
    pub slept: bool,
    pub reach: Reach,
    pub only_if_passed: bool,
    /// Whether that was before a sleep or a long queue.
    pub only_if_is_stale: bool,
    /// The doubts that `verify` has been asked about.
    pub asked: BTreeSet<(RunId, Option<(QuotaRef, CardId)>)>,
    /// Awake time spent in queues.
    pub queued: Duration,
    /// Narrows the job's cards to one.
    pub only_card: Option<CardId>,
    /// For the run's story; the next step writes them down.
    pub notes: Vec<String>,
}

impl Progress {
    pub fn note_asked(&mut self, doubt: Doubt) {
        self.asked.insert((doubt.run, doubt.card.map(|card| (card.quota, card.id))));
    }
}

/// Earlier work that may or may not have been done.
#[derive(Clone, Debug, PartialEq)]
pub struct Doubt {
    /// 0 for a card that an outside worker started.
    pub run: RunId,
    pub card: Option<Work>,
}

/// What the supervisor does next.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// The start is recorded: spawn the job.
    Start(Option<Work>),
    /// The run has ended without starting; another attempt may follow.
    Ended(Option<Box<Run>>),
    /// The run is no longer this supervisor's.
    Leave,
    /// Step again after this long, or when nudged.
    Pause(Duration),
    AwaitNetwork,
    /// Try each target once, keeping the run's place in line.
    ConfirmNetwork,
    AskVerify(Doubt),
    AskOnlyIf,
    Recover(Vec<Run>),
}

pub fn locks(job: &Job) -> Vec<Lock> {
    let quotas = job.quota.iter().map(|charge| &charge.to).chain(&job.cards);
    let mut locks = vec![Lock::Job(job.name.clone())];
    locks.extend(job.pool.iter().map(|pool| Lock::Pool(pool.name.clone())));
    locks.extend(quotas.map(|used| Lock::Quota(used.quota.clone())));
    locks
}

/// The run of a standalone call. Its slot is this moment, unless the job has a run that follows
/// another job's success and that no supervisor has taken: the call then takes over the latest.
pub fn called_now(turn: &mut Turn<'_>, job: &Job) -> StoreResult<Run> {
    let now = turn.now;
    let is_free =
        |run: &Run| run.origin == Origin::After && run.attempt == 1 && run.supervisor.is_none();
    let followers =
        if job.after.is_some() { turn.tx.open_runs(Some(&job.name))? } else { Vec::new() };
    let run = followers.into_iter().rfind(is_free).unwrap_or_else(|| {
        let slot = Slot { at: now, due: now };
        Run::pending(
            job.name.clone(),
            Origin::Manual,
            slot,
            job.zone().civil(now),
            turn.me().host.clone(),
        )
    });
    Ok(Run {
        origin: Origin::Manual,
        local_slot: job.zone().civil(run.slot),
        due: now,
        not_before: now,
        paced: false,
        ..run
    })
}

/// Makes a pending run this supervisor's, unless it is another's.
pub fn adopt(turn: &mut Turn<'_>, job: &Job, run: &mut Run) -> StoreResult<()> {
    if run.outcome != Outcome::Pending || run.supervisor.is_some() {
        return Ok(());
    }
    turn.machine.register()?;
    run.supervisor = Some(turn.me().process.clone());
    run.host = turn.me().host.clone();
    hear_from(run, turn.now);
    if run.origin == Origin::After {
        // Its predecessor wrote the slot in its own zone.
        run.local_slot = job.zone().civil(run.slot);
    }
    turn.save(run)
}

/// Notes that the run's supervisor is there. A time that a wrong clock set is not waited for.
fn hear_from(run: &mut Run, now: Timestamp) {
    if gates::is_misdated(run, now) {
        run.reschedule(run.not_before.min(now));
    }
    run.heard_at = now;
}

/// Takes a run as far as it can go now. `resumed` says that nobody has watched it for a while.
pub fn step(
    turn: &mut Turn<'_>,
    job: &Job,
    run: &mut Run,
    progress: &Progress,
    resumed: bool,
) -> QuotaResult<Step> {
    if !turn.me().holds(run) {
        return Ok(Step::Leave);
    }
    let stored = run.clone();
    progress.notes.iter().for_each(|note| run.note(turn.now, note));
    if between(run.heard_at, turn.now) >= recovery::HEARTBEAT || run.heard_at > turn.now {
        hear_from(run, turn.now);
    }
    let mut admission = Admission { turn, job, run, progress };
    let step = admission.walk(resumed || progress.slept)?;
    if run.outcome == Outcome::Pending {
        if *run != stored {
            turn.save(run)?;
        }
        if stored.pool.is_some() && run.pool.is_none() {
            turn.wake_those_behind(&stored)?;
        }
    }
    if run.outcome != Outcome::Running {
        turn.tx.skip_sync();
    }
    Ok(step)
}

struct Admission<'a, 't> {
    turn: &'a mut Turn<'t>,
    job: &'a Job,
    run: &'a mut Run,
    progress: &'a Progress,
}

impl Admission<'_, '_> {
    fn walk(&mut self, resumed: bool) -> QuotaResult<Step> {
        if let Some(report) = resumed.then(|| self.lateness()).flatten() {
            return self.end(report);
        }
        let first =
            [gates::calendar, gates::paused, gates::overlap, gates::done, gates::quiet_hours];
        if let Some(step) = self.ask(&first)? {
            return Ok(step);
        }
        crate::fleet::agreement::require_for_job(self.turn, self.job)?;
        if let Some(step) = self.outside_gates()? {
            return Ok(step);
        }
        self.join_line()?;
        if let Some(step) = self.ask(&[gates::pool, gates::quota])? {
            return Ok(step);
        }
        let work =
            match gates::card(self.turn, self.job, self.run, self.progress.only_card.as_ref())? {
                Ok(work) => work,
                Err(answer) => return self.obey(answer),
            };
        if let Some(step) = self.ask(&[gates::pace])? {
            return Ok(step);
        }
        match self.progress.reach {
            Reach::Stale if !self.job.needs.is_empty() => Ok(Step::ConfirmNetwork),
            _ if self.progress.only_if_is_stale => Ok(Step::AskOnlyIf),
            _ => self.start(work),
        }
    }

    fn ask(&mut self, gates: &[Gate]) -> QuotaResult<Option<Step>> {
        for gate in gates {
            match gate(self.turn, self.job, self.run)? {
                Answer::Open => {}
                answer => return self.obey(answer).map(Some),
            }
        }
        Ok(None)
    }

    /// A slot that lay unwatched, through a sleep or a stopped daemon, has become a catch-up.
    fn lateness(&mut self) -> Option<Report> {
        let (run, now) = (&mut *self.run, self.turn.now);
        // A run that has been waiting its turn was judged by the daemon.
        let is_unjudged = self.progress.slept || !run.paced;
        run.paced |= run.origin != Origin::Manual && between(run.not_before, now) > gates::ON_TIME;
        is_unjudged.then(|| gates::missed(self.job.catch_up, run, now)).flatten()
    }

    fn outside_gates(&mut self) -> QuotaResult<Option<Step>> {
        let (job, progress, now) = (self.job, self.progress, self.turn.now);
        if !progress.unsettled.is_zero() {
            self.run.wait_for(now, Reason::Settle, "waits for the machine to stay awake".into());
            return Ok(Some(Step::Pause(progress.unsettled.min(recovery::HEARTBEAT))));
        }
        if progress.reach == Reach::Unknown && !job.needs.is_empty() {
            let targets: Vec<String> = job.needs.iter().map(ToString::to_string).collect();
            self.run.wait_for(now, Reason::Network, format!("waits for {}", targets.join(", ")));
            self.run.pool = None;
            return Ok(Some(Step::AwaitNetwork));
        }
        let step = match self.next_doubt()? {
            Some(doubt) => Step::AskVerify(doubt),
            None if job.only_if.is_some() && !progress.only_if_passed => Step::AskOnlyIf,
            None => return Ok(None),
        };
        // These commands may use the network, as the job may.
        let is_stale = progress.reach == Reach::Stale && !job.needs.is_empty();
        Ok(Some(if is_stale { Step::ConfirmNetwork } else { step }))
    }

    /// Earlier work that `verify` has yet to be asked about.
    fn next_doubt(&mut self) -> QuotaResult<Option<Doubt>> {
        let (turn, job, Progress { asked, only_card, .. }) =
            (&mut *self.turn, self.job, self.progress);
        if job.verify.is_none() {
            return Ok(None);
        }
        if let Some(source) = &job.cards {
            let is_wanted = |to: &QuotaRef, id: &CardId, run| {
                only_card.as_ref().is_none_or(|only| only == id)
                    && !asked.contains(&(run, Some((to.clone(), id.clone()))))
            };
            let unknown = quota::unknown_card(turn.tx, &turn.policy.quotas, source, is_wanted)?;
            return Ok(unknown.map(|(card, run)| Doubt { run, card: Some(card) }));
        }
        let through = Some(after(turn.now, DAY));
        let last =
            turn.tx.latest_run(Filter { only_started: true, through, ..Filter::job(&job.name) })?;
        let is_in_doubt =
            |last: &Run| last.outcome == Outcome::Interrupted && !asked.contains(&(last.id, None));
        Ok(last.filter(is_in_doubt).map(|last| Doubt { run: last.id, card: None }))
    }

    fn join_line(&mut self) -> StoreResult<()> {
        let Some(pool) = &self.job.pool else { return Ok(()) };
        if self.run.ticket.is_none() {
            // The time of arrival, unless the clock has gone back.
            let behind_the_last =
                self.turn.tx.last_ticket(&pool.name)?.map_or(i64::MIN, |last| last + 1);
            self.run.ticket = Some(self.turn.now.as_microsecond().max(behind_the_last));
        }
        self.run.pool = Some(pool.name.clone());
        Ok(())
    }

    fn obey(&mut self, answer: Answer) -> QuotaResult<Step> {
        match answer {
            Answer::Open => Ok(Step::Pause(Duration::ZERO)),
            Answer::Recover(runs) => Ok(Step::Recover(runs)),
            Answer::Shut(outcome, reason, detail) => {
                self.end(Report::unstarted(outcome, reason, detail))
            }
            Answer::Wait(reason, detail, until) => self.wait(reason, detail, until),
        }
    }

    fn end(&mut self, report: Report) -> QuotaResult<Step> {
        let retry = ending::record(self.turn, self.run, &report)?;
        Ok(Step::Ended(retry.map(Box::new)))
    }

    fn wait(
        &mut self,
        reason: Reason,
        detail: String,
        until: Option<Timestamp>,
    ) -> QuotaResult<Step> {
        let (now, queued) = (self.turn.now, self.progress.queued);
        let needed = until.map(|until| between(now, until));
        let (detail, allowed) =
            match limit_wait(self.job, self.run, (now, queued), reason, detail, until) {
                Ok(wait) => wait,
                Err(report) => return self.end(report),
            };
        self.run.wait_for(now, reason, detail);
        if !matches!(reason, Reason::Pool | Reason::CatchUp) {
            self.run.pool = None;
        }
        // The daemon keeps the time for a long wait, so that no process has to.
        let is_long = matches!(reason, Reason::QuietHours | Reason::Retry | Reason::Clock);
        if let Some(until) = until.filter(|_| is_long && self.run.origin != Origin::Manual) {
            self.run.not_before = until;
            self.run.paced |= reason == Reason::QuietHours;
            self.run.disown();
            return Ok(Step::Leave);
        }
        // Nudges end a pause at once; looking again covers a killed process, which sends none.
        let round = self.turn.machine.rounds().waiter;
        let look_again = if is_long { round.max(5 * SECOND) } else { round };
        Ok(Step::Pause([needed, allowed].into_iter().flatten().fold(look_again, Duration::min)))
    }

    fn start(&mut self, work: Option<Work>) -> QuotaResult<Step> {
        let (turn, job, id) = (&mut *self.turn, self.job, self.run.id);
        let quotas = &turn.policy.quotas;
        let mut taken = Ok(());
        if !job.quota.is_empty() {
            taken = quota::charge(turn.tx, quotas, &job.quota, id)?;
        }
        if let (Ok(()), Some(card)) = (&taken, &work) {
            taken = quota::start_card(turn.tx, quotas, card, id)?;
            if taken.is_err() {
                quota::refund(turn.tx, quotas, id)?;
            }
        }
        if let Err(refusal) = taken {
            return self.obey(gates::refused(refusal));
        }
        let run = &mut *self.run;
        if run.paced {
            turn.tx.set_last_paced_start(&turn.me().host, turn.now)?;
        }
        run.outcome = Outcome::Running;
        run.reason = None;
        run.detail.clear();
        run.started_at = Some(turn.now);
        run.heard_at = turn.now;
        run.timeout_at = job.timeout.map(|timeout| turn.machine.reading().awake + timeout);
        run.card = work.as_ref().map(|card| (card.quota.clone(), card.id.clone()));
        turn.save(run)?;
        turn.wake_those_behind(run)?;
        Ok(Step::Start(work))
    }
}

/// Holds a gate's wait to the run's limit, at `now` and after it has `queued` so long. Gives what the
/// run then says and how much longer it may wait, or else its end.
pub(super) fn limit_wait(
    job: &Job,
    run: &Run,
    (now, queued): (Timestamp, Duration),
    reason: Reason,
    detail: String,
    until: Option<Timestamp>,
) -> Result<(String, Option<Duration>), Report> {
    let allowed = match reason {
        // A scheduled run's default limit is its next slot, which takes over its place.
        Reason::Pool
            if job.queue_limit.is_none()
                && run.origin.is_scheduled()
                && next_slot(job, run).is_some() =>
        {
            None
        }
        Reason::Pool | Reason::Quota => Some(queue_time_left(job, run, queued, now)),
        Reason::Overlap => job.queue_limit.map(|limit| limit.saturating_sub(queued)),
        _ => None,
    };
    match (reason, allowed) {
        (Reason::Quota, _) if until.map(|until| between(now, until)) > allowed => {
            Err(Report::unstarted(Outcome::Skipped, reason, detail))
        }
        (Reason::Quota, _) => Ok((format!("waits for quota: {detail}"), allowed)),
        (_, Some(Duration::ZERO)) => {
            let awaited = detail.trim_start_matches("waits ");
            let detail = format!("gave up after {} of waiting {awaited}", rough(queued));
            Err(Report::gave_up(job, run, reason, detail))
        }
        _ => Ok((detail, allowed)),
    }
}

fn next_slot(job: &Job, run: &Run) -> Option<Timestamp> {
    let since = run.due.max(run.not_before);
    job.timings.iter().filter_map(|timing| timing.first_due_after(since)).map(|slot| slot.due).min()
}

/// What is left of `queue_limit`, for a run that has already `queued` so long.
pub fn queue_time_left(job: &Job, run: &Run, queued: Duration, now: Timestamp) -> Duration {
    match (job.queue_limit, next_slot(job, run)) {
        (None, Some(next)) => between(now, next),
        (limit, _) => limit.unwrap_or(DEFAULT_QUEUE_LIMIT).saturating_sub(queued),
    }
}

/// After this long in a queue, the network and `only_if` are asked again before the start.
pub const ANSWER_KEEPS: Duration = MINUTE;
