//! A supervisor's turns at the store, which may be away for a while.

use std::time::Duration;

use super::{Host, Supervisor};
use crate::duration::SECOND;
use crate::quota::{QuotaError, QuotaResult};
use crate::run::{Run, admission, gates};
use crate::store::Fault;
use crate::turn::{Turn, take_turn};

impl<H: Host> Supervisor<'_, H> {
    /// Tries a store that is away again for up to `patience`, so `work` must be able to meet its
    /// own earlier commit.
    pub(super) async fn patiently<T>(
        &self,
        patience: Duration,
        mut work: impl FnMut() -> QuotaResult<T>,
    ) -> QuotaResult<T> {
        let began = self.machine.reading().awake;
        let mut was_away = false;
        loop {
            let result = work();
            let spent = self.machine.reading().awake.since(began);
            let is_away =
                matches!(&result, Err(QuotaError::Store(error)) if error.fault != Fault::Unusable);
            if !is_away || spent >= patience || self.host.stop_signal().is_some() {
                self.waited.update(|waited| if was_away { waited + spent } else { waited });
                return result;
            }
            was_away = true;
            self.host.pause((patience - spent).min(SECOND)).await;
        }
    }

    /// Takes a turn with the run in hand, as it is stored now.
    pub(super) async fn with_run<T>(
        &self,
        patience: Duration,
        mut work: impl FnMut(&mut Turn<'_>, &mut Run) -> QuotaResult<T>,
    ) -> QuotaResult<Option<(Run, T)>> {
        let locks = admission::locks(self.job);
        let turn = || {
            take_turn(self.machine, self.policy, &locks, |turn| {
                let Some(mut run) = self.find_run(turn)? else { return Ok(None) };
                let value = work(turn, &mut run)?;
                Ok(Some((run, value)))
            })
        };
        self.patiently(patience, turn).await
    }

    /// Shows that this supervisor is still there, and says whether its wait still has a point.
    pub(super) fn check_in(&self) -> bool {
        let still_wanted =
            take_turn(self.machine, self.policy, &admission::locks(self.job), |turn| {
                let Some(mut run) = self.find_run(turn)?.filter(|run| turn.me().holds(run)) else {
                    return Ok(false);
                };
                run.heard_at = turn.now;
                turn.tx.skip_sync();
                turn.save(&mut run)?;
                Ok(!gates::Query::new(turn, self.job, &run, &self.progress).is_paused()?)
            });
        still_wanted.unwrap_or(true)
    }

    fn find_run(&self, turn: &mut Turn<'_>) -> QuotaResult<Option<Run>> {
        Ok(match self.id {
            Some(id) => turn.tx.run(id)?.filter(|run| run.job == self.job.name),
            None => {
                let open = turn.tx.open_runs(Some(&self.job.name))?;
                let already_stored = open.into_iter().find(|run| turn.me().supervises(run));
                Some(already_stored.map_or_else(|| admission::called_now(turn, self.job), Ok)?)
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
