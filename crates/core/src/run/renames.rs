//! Carries a job's past over to its new name.
//!
//! One transaction moves the rows and records the rename. A process that still has the old name,
//! such as a live run's supervisor or another host, finds that record and starts no second history.

use std::collections::BTreeSet;

use jiff::Timestamp;

use crate::model::error::{CoreResult, StoreResult};
use crate::model::name::JobName;
use crate::model::policy::Policy;
use crate::model::rename::{Names, Rename};
use crate::notice;
use crate::ports::locks::Lock;
use crate::ports::records::Pause;
use crate::ports::transaction::{Machine, Transaction, look};
use crate::write_path::transact;

/// What the store needs, to agree with a jobs file.
#[derive(Debug, PartialEq, Eq)]
enum Step {
    Move {
        from: JobName,
        to: JobName,
    },
    /// The file no longer has this former name, which is free for another job.
    Forget(JobName),
}

impl Step {
    fn locks(&self) -> Vec<Lock> {
        match self {
            Self::Move { from, to } => {
                vec![Lock::Job(from.clone()), Lock::Job(to.clone())]
            }
            Self::Forget(old) => vec![Lock::Job(old.clone())],
        }
    }
}

/// The steps for recorded renames that the file does not declare.
fn withdrawn(txn: &Transaction<'_>, names: &Names, recorded: &[Rename]) -> Vec<Step> {
    let me = txn.me();
    let step = |Rename { old, new, host }: &Rename| {
        // Any other host's file may only be older.
        let is_own = !me.shares_store || *host == me.host;
        let has_new = names.is_present(new) || names.successor(new).is_some();
        let is_renamed_back = names.successor(new) == Some(old);
        match (names.is_present(old), has_new) {
            _ if is_renamed_back || names.successor(old).is_some() => None,
            (true, true) => Some(Step::Forget(old.clone())),
            // The edit has been undone.
            (true, false) => is_own.then(|| Step::Move { from: new.clone(), to: old.clone() }),
            (false, _) => is_own.then(|| Step::Forget(old.clone())),
        }
    };
    recorded.iter().filter_map(step).collect()
}

/// The steps for the file's renames that are not recorded.
fn declared(txn: &Transaction<'_>, names: &Names, recorded: &[Rename]) -> Vec<Step> {
    let me = txn.me();
    let done: BTreeSet<_> = recorded.iter().map(|it| (&it.old, &it.new)).collect();
    // The store is a rename ahead of the file.
    let outdated: BTreeSet<_> = (recorded.iter())
        .filter(|it| names.successor(&it.new) != Some(&it.old))
        .map(|it| &it.old)
        .collect();
    (names.former.iter())
        .filter(|(old, job)| !done.contains(&(old, &job.name)) && !outdated.contains(&job.name))
        // A host that cannot run the job would only take it from those that can.
        .filter(|(_, job)| !me.shares_store || job.hosts.is_empty() || job.hosts.contains(&me.host))
        .map(|(old, job)| Step::Move { from: old.clone(), to: job.name.clone() })
        .collect()
}

/// Brings the store into step with a jobs file's names. It writes only if they differ.
/// `may_withdraw` says whether the file is recent enough to take a rename back.
pub fn reconcile(
    machine: &dyn Machine,
    policy: &Policy,
    names: &Names,
    may_withdraw: &dyn Fn() -> bool,
) -> CoreResult<()> {
    let steps = look(machine, policy, |txn| {
        let recorded = txn.tx.renames()?;
        let mut steps = withdrawn(txn, names, &recorded);
        steps.retain(|_| may_withdraw());
        steps.extend(declared(txn, names, &recorded));
        Ok(steps)
    })?;
    if steps.is_empty() {
        return Ok(());
    }
    let locks: Vec<_> = steps.iter().flat_map(Step::locks).chain([Lock::Chains]).collect();
    transact(machine, policy, &locks, |txn| Ok(reconcile_in(txn, names, may_withdraw())?))
}

/// [`reconcile`], within a transaction.
pub fn reconcile_in(
    txn: &mut Transaction<'_>,
    names: &Names,
    may_withdraw: bool,
) -> StoreResult<()> {
    if may_withdraw {
        let recorded = txn.tx.renames()?;
        withdrawn(txn, names, &recorded).iter().try_for_each(|step| take(txn, step))?;
    }
    let recorded = txn.tx.renames()?;
    declared(txn, names, &recorded).iter().try_for_each(|step| take(txn, step))
}

fn take(txn: &mut Transaction<'_>, step: &Step) -> StoreResult<()> {
    txn.tx.lock(&step.locks())?;
    match step {
        Step::Move { from, to } => carry_over(txn, from, to),
        Step::Forget(old) => txn.tx.delete_rename(old),
    }
}

fn carry_over(txn: &mut Transaction<'_>, old: &JobName, new: &JobName) -> StoreResult<()> {
    txn.tx.lock(&[Lock::Chains])?;
    // If both names are paused, the longer pause stays.
    let pauses = txn.tx.pauses()?;
    let end = |name| {
        let pause = pauses.iter().find(|pause| pause.job.as_ref() == Some(name));
        pause.map(|pause: &Pause| pause.until.unwrap_or(Timestamp::MAX))
    };
    if end(new) > end(old) {
        txn.tx.delete_pause(Some(old))?;
    }
    notice::rename_topics(txn, old, new)?;
    txn.tx.move_rows(old, new)?;
    txn.wake_daemon();
    txn.tx.add_rename(&Rename { old: old.clone(), new: new.clone(), host: txn.me().host.clone() })
}

/// The name under which the store now keeps a job whose name was read earlier. To write under
/// it, hold [`Lock::Chains`].
pub fn current(txn: &mut Transaction<'_>, name: &JobName) -> StoreResult<JobName> {
    Ok(txn.tx.renamed_to(name)?.unwrap_or(name.clone()))
}

/// [`current`], for a caller that holds the lock of `name`. It then holds that of the result too.
pub fn follow(txn: &mut Transaction<'_>, name: &JobName) -> StoreResult<JobName> {
    let mut name = name.clone();
    while let Some(new) = txn.tx.renamed_to(&name)? {
        txn.tx.lock(&[Lock::Job(new.clone())])?;
        name = new;
    }
    Ok(name)
}

/// Whether `name` is the new name in a rename, which a daemon that lacks the job has yet to read.
pub fn is_new_name(txn: &mut Transaction<'_>, name: &JobName) -> StoreResult<bool> {
    Ok(txn.tx.renames()?.iter().any(|rename| rename.new == *name))
}
