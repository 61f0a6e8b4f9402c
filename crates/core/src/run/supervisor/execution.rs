//! From a recorded start to a recorded end: the job's process, `verify`, and the result.

use std::time::Duration;

use super::{Flow, Host, Supervisor};
use crate::clock::{Reading, after};
use crate::process::ProcessId;
use crate::quota::{QuotaError, QuotaResult, Work};
use crate::run::Run;
use crate::run::admission::Doubt;
use crate::run::ending::{self, Report};
use crate::store::Fault;
use crate::turn::Turn;

impl<H: Host> Supervisor<'_, H> {
    pub(super) async fn run_job(&mut self, run: Run, card: Option<Work>) -> QuotaResult<Flow> {
        let started = self.machine.reading();
        let variables = self.variables(&run, card.as_ref());
        let (mut began, mut recorded) = (started.awake, Ok(true));
        let finish = self.host.run_job(&run, variables.clone(), async |process| {
            recorded = self.record_process(process).await;
            began = self.machine.reading().awake;
            matches!(recorded, Ok(true))
        });
        let Some(finish) = finish.await else { return recorded.map(|_| Flow::Continue(())) };
        let took = self.machine.reading().awake.since(began);
        let verify = match &self.job.verify {
            Some(command) if ending::wants_verify(&run, &finish) => {
                Some(self.host.check(&run, command, variables).await)
            }
            _ => None,
        };
        self.progress.asked.push(Doubt { run: run.id, card });
        let report = Report::of_finish(self.job, &run, &finish, verify.as_ref(), took);
        self.record_end(&run, report, started).await
    }

    /// Says whether the job may begin. It may not if the machine slept since the start, or if the
    /// run was taken away; the next step then goes through the gates again.
    async fn record_process(&self, process: ProcessId) -> QuotaResult<bool> {
        let recorded = self.with_run(self.patience(), |turn, run| {
            if !turn.me().holds(run) {
                return Ok(false);
            }
            run.process = Some(process.clone());
            run.timeout_at = self.job.timeout.map(|timeout| turn.machine.reading().awake + timeout);
            turn.tx.skip_sync();
            turn.save(run)?;
            Ok(true)
        });
        let is_recorded = match recorded.await {
            // The next step takes the start back, or it would pass for a job that was cut off.
            Err(QuotaError::Store(error)) if error.fault == Fault::InDoubt => false,
            recorded => recorded?.is_some_and(|(_, is_recorded)| is_recorded),
        };
        Ok(is_recorded && self.machine.reading().slept_since(&self.last_seen).is_none())
    }

    async fn record_end(
        &mut self,
        run: &Run,
        mut report: Report,
        started: Reading,
    ) -> QuotaResult<Flow> {
        const PATIENCE: Duration = Duration::from_secs(15);
        let passed = self.machine.reading().uptime.0.saturating_sub(started.uptime.0);
        let only_card = self.options.only_card.as_ref();
        let record = |turn: &mut Turn<'_>, run: &mut Run, report: &Report| match run.is_open() {
            true => ending::record_and_go_on(turn, self.job, run, report, only_card),
            false => Ok(turn
                .tx
                .open_runs(Some(&run.job))?
                .into_iter()
                .find(|next| turn.me().supervises(next))),
        };
        let mut recorded =
            self.with_run(Duration::ZERO, |turn, run| record(turn, run, &report)).await;
        if recorded.is_err() {
            // Whoever finds this run once the store is back records the result that is kept here.
            report.ended_at = run.started_at.map(|start| after(start, passed));
            self.host.keep_report(run, Some(&report));
            recorded = Ok(self.with_run(PATIENCE, |turn, run| record(turn, run, &report)).await?);
            self.host.keep_report(run, None);
        }
        Ok(recorded?.map_or(Flow::Break(()), |(run, next)| self.move_on(run, next)))
    }
}
