//! A supervisor's transactions, which are retried while the store is unreachable.

use std::time::Duration;

use super::{Host, Supervisor};
use crate::model::duration::SECOND;
use crate::model::error::Fault;
use crate::model::error::{CoreError, CoreResult};
use crate::model::run::Run;
use crate::ports::locks::Lock;
use crate::ports::transaction::Transaction;
use crate::run::{admission, gates, renames};
use crate::write_path::transact;

impl<H: Host> Supervisor<'_, H> {
    /// Retries an unreachable store for up to `patience`, so `work` must be safe to run after its
    /// own earlier commit.
    pub(super) async fn retry_until<T>(
        &self,
        patience: Duration,
        mut work: impl FnMut() -> CoreResult<T>,
    ) -> CoreResult<T> {
        let began = self.machine.reading().awake;
        let mut was_away = false;
        loop {
            let result = work();
            let spent = self.machine.reading().awake.since(began);
            let is_away =
                matches!(&result, Err(CoreError::Store(error)) if error.fault != Fault::Unusable);
            if !is_away || spent >= patience || self.host.stop_signal().is_some() {
                self.waited.update(|waited| if was_away { waited + spent } else { waited });
                return result;
            }
            was_away = true;
            self.host.pause((patience - spent).min(SECOND)).await;
        }
    }

    /// Runs a transaction on the current run, as it is stored now.
    pub(super) async fn with_run<T>(
        &self,
        patience: Duration,
        mut work: impl FnMut(&mut Transaction<'_>, &mut Run) -> CoreResult<T>,
    ) -> CoreResult<Option<(Run, T)>> {
        let locks = admission::locks(self.job);
        let txn = || {
            transact(self.machine, self.policy, &locks, |txn| {
                let Some(mut run) = self.find_run(txn)? else { return Ok(None) };
                let value = work(txn, &mut run)?;
                Ok(Some((run, value)))
            })
        };
        self.retry_until(patience, txn).await
    }

    /// Shows that this supervisor is still there, and says whether its wait still has a point.
    pub(super) fn check_in(&self) -> bool {
        let still_wanted =
            transact(self.machine, self.policy, &admission::locks(self.job), |txn| {
                let Some(mut run) = self.find_run(txn)?.filter(|run| txn.me().holds(run)) else {
                    return Ok(false);
                };
                run.heard_at = txn.now;
                txn.tx.skip_sync();
                txn.save(&mut run)?;
                let job = self.job.named(&run.job);
                Ok(!gates::Query::new(txn, &job, &run, &self.progress).is_paused()?)
            });
        still_wanted.unwrap_or(true)
    }

    fn find_run(&self, txn: &mut Transaction<'_>) -> CoreResult<Option<Run>> {
        Ok(match self.id {
            Some(id) => match txn.tx.run(id)? {
                // Its job has been renamed, so the lock that counts is another.
                Some(run) if run.job != self.job.name && txn.me().supervises(&run) => {
                    txn.tx.lock(&[Lock::Job(run.job)])?;
                    txn.tx.run(id)?
                }
                found => found.filter(|run| run.job == self.job.name),
            },
            None => {
                let job = self.job.named(&renames::follow(txn, &self.job.name)?);
                let open = txn.tx.open_runs(Some(&job.name))?;
                let already_stored = open.into_iter().find(|run| txn.me().supervises(run));
                let run = already_stored.map_or_else(|| admission::called_now(txn, &job), Ok)?;
                Some(Run { forced: self.options.force, ..run })
            }
        })
    }

    /// A shared store is one more destination, and has the same limit as the others.
    pub(super) fn patience(&self) -> Duration {
        match self.machine.identity().shares_store {
            true => self.job.wait_limit.saturating_sub(self.waited.get()),
            false => Duration::ZERO,
        }
    }
}
