//! Makes the runs of followers, and passes them between the daemon and `offpeak run`.
//!
//! The transaction that records a leader's success also stores the follower's run, or the join's
//! mark. So a killed process can neither lose a follower nor make it twice.

use jiff::civil::Date;

use super::renames;
use crate::model::cause::{Cause, Reason};
use crate::model::chain::{Follower, Follows, JoinMark, Leaders, Success};
use crate::model::error::StoreResult;
use crate::model::job::Job;
use crate::model::name::JobName;
use crate::model::progress::Progress;
use crate::model::run::{Origin, Outcome, Run};
use crate::model::schedule::Slot;
use crate::ports::locks::Lock;
use crate::ports::transaction::Transaction;

/// What follows from the success of `run`, whose `OFFPEAK_DATE` was `date`.
pub(super) fn follow(
    txn: &mut Transaction<'_>,
    run: &Run,
    date: Date,
    followers: &[Follower],
) -> StoreResult<()> {
    if followers.is_empty() {
        return Ok(());
    }
    // Two leaders that end together, on two hosts, must each see the other's mark or be seen.
    txn.tx.lock(&[Lock::Chains])?;
    let mark = JoinMark {
        success: Success { job: run.job.clone(), run: run.id, date },
        slot: run.slot,
        local_slot: run.local_slot,
        marked_at: txn.now,
    };
    for follower in followers {
        match &under_current_names(txn, follower)? {
            Follower::Sole(job) => make_run(txn, job, mark.clone(), Vec::new(), Some(run))?,
            Follower::Join { job, leaders } => {
                let mut marks = marks_of(txn, job, leaders)?;
                marks.retain(|earlier| earlier.success.job != run.job);
                if marks.len() + 1 < leaders.len() {
                    txn.tx.set_join_mark(job, &mark)?;
                } else {
                    txn.tx.delete_join_marks(job, None)?;
                    make_run(txn, job, mark.clone(), marks, Some(run))?;
                }
            }
        }
    }
    Ok(())
}

/// A run keeps the names that its followers had at its start, and a rename may have changed them.
fn under_current_names(txn: &mut Transaction<'_>, follower: &Follower) -> StoreResult<Follower> {
    let job = renames::current(txn, follower.name())?;
    let Follower::Join { leaders, .. } = follower else { return Ok(Follower::Sole(job)) };
    let leaders = leaders.iter().map(|it| renames::current(txn, it)).collect::<StoreResult<_>>()?;
    Ok(Follower::Join { job, leaders })
}

/// The successes of `leaders` that count towards the next run of `job`, oldest first.
pub fn marks_of(
    txn: &mut Transaction<'_>,
    job: &JobName,
    leaders: &Leaders,
) -> StoreResult<Vec<JoinMark>> {
    let mut marks = txn.tx.join_marks(job)?;
    marks.retain(|mark| leaders.contains(&mark.success.job));
    Ok(marks)
}

/// `leader` is the run of `last`, if that has only now succeeded.
fn make_run(
    txn: &mut Transaction<'_>,
    job: &JobName,
    last: JoinMark,
    earlier: Vec<JoinMark>,
    leader: Option<&Run>,
) -> StoreResult<()> {
    let (slot, host) = (Slot { at: last.slot, due: txn.now }, txn.me().host.clone());
    let mut run = Run::pending(job.clone(), Origin::After, slot, last.local_slot, host);
    run.generation = leader.map_or(0, |leader| leader.generation);
    let others = match earlier.len() {
        0 => String::new(),
        others => format!(", the last of its {} leaders to succeed", others + 1),
    };
    run.note(txn.now, format!("follows run {} of {}{others}", last.success.run, last.success.job));
    let earlier = earlier.into_iter().map(|mark| mark.success).collect();
    let is_queued_work = leader.is_some_and(Run::is_queued_work);
    run.follows = Some(Box::new(Follows {
        last: last.success,
        earlier,
        is_queued_work,
        is_taken_over: false,
    }));
    txn.save(&mut run)
}

/// A join that has succeeded in a run that no leader asked for waits for each of them afresh.
pub(super) fn restart_join(txn: &mut Transaction<'_>, run: &Run) -> StoreResult<()> {
    let Some(started_at) = run.started_at.filter(|_| run.follows.is_none()) else { return Ok(()) };
    txn.tx.lock(&[Lock::Chains])?;
    txn.tx.delete_join_marks(&run.job, Some(started_at))
}

/// Takes in an edit of `after`. A join may have lost the only leader that it still waited for.
/// `job` is `None` if the file no longer has it. The caller holds [`Lock::Chains`].
pub fn review_marks(
    txn: &mut Transaction<'_>,
    name: &JobName,
    job: Option<&Job>,
) -> StoreResult<()> {
    let leaders = match job {
        Some(job) => job.after.clone(),
        // It may be in another host's file.
        None if txn.me().shares_store => return Ok(()),
        None => Leaders::default(),
    };
    let mut marks = marks_of(txn, name, &leaders)?;
    if leaders.is_join() && marks.len() < leaders.len() {
        return Ok(());
    }
    txn.tx.delete_join_marks(name, None)?;
    marks.pop().map_or(Ok(()), |last| make_run(txn, name, last, marks, None))
}

/// The run that a standalone call takes over, if the job is owed one that has no supervisor: the
/// first that a daemon holds, so that the call waits behind none, or else the latest.
pub(super) fn take_over(txn: &mut Transaction<'_>, job: &Job) -> StoreResult<Option<Run>> {
    if job.after.is_empty() || !job.runs_on(&txn.me().host) {
        return Ok(None);
    }
    let mut owed = txn.tx.open_runs(Some(&job.name))?;
    owed.retain(|run| run.origin == Origin::After && run.supervisor.is_none());
    let first_held = owed.iter().find(|run| run.daemon.is_some());
    let Some(mut run) = first_held.or(owed.last()).cloned() else { return Ok(None) };
    txn.wake_owner(&run);
    run.follows.iter_mut().for_each(|follows| follows.is_taken_over = true);
    // The call has limits of its own, and asks every gate for itself.
    run.progress = Progress::default();
    run.note(txn.now, "taken over by `offpeak run`");
    Ok(Some(run))
}

/// Leaves a follower's work owed, if the call that took it over has ended before it could start.
pub(super) fn give_back(txn: &mut Transaction<'_>, run: &mut Run) -> StoreResult<()> {
    let is_meant = match (run.reason, &run.cause) {
        (Some(Reason::OnlyIf), _) => true,
        (Some(Reason::Quota | Reason::Overlap | Reason::Paused), _) => false,
        (_, Some(Cause::SkipDate(date))) => *date == run.local_slot.date() && !run.is_queued_work(),
        _ => run.outcome == Outcome::Skipped,
    };
    if is_meant || !run.is_taken_over() {
        return Ok(());
    }
    let mut owed = Run { origin: Origin::After, ticket: run.ticket, ..run.sibling(txn.now) };
    owed.note(
        txn.now,
        format!("still owed, because run {} took it over and did not start", run.id),
    );
    txn.save(&mut owed)?;
    run.follows = None;
    run.note(txn.now, format!("its work stays owed, as run {}", owed.id));
    txn.save(run)
}
