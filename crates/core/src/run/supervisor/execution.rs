//! From a recorded start to a recorded end: the job's process, `verify`, and the result.

use std::cell::Cell;
use std::time::Duration;

use super::{Flow, Host, Supervisor};
use crate::model::cause::{Effect, RunId};
use crate::model::clock::{Reading, after};
use crate::model::duration::{SECOND, rough};
use crate::model::end::{self, Finish, Report};
use crate::model::error::{CoreError, CoreResult};
use crate::model::error::{Fault, StoreError};
use crate::model::process::ProcessId;
use crate::model::run::Run;
use crate::ports::transaction::Transaction;
use crate::quota::CardRef;
use crate::run::ending::UnverifiedRun;
use crate::run::{admission, dark_wake};

impl<H: Host> Supervisor<'_, H> {
    pub(super) async fn run_job(&mut self, run: Run, card: Option<CardRef>) -> CoreResult<Flow> {
        self.keep_awake_if_needed();
        let started = self.machine.reading();
        let variables = self.variables(&run, card.as_ref());
        let (began, mut recorded, has_kept) =
            (Cell::new(started.awake), Ok(true), Cell::new(false));
        let took = || self.machine.reading().awake.since(began.get());
        let keep_exit = |finish: &Finish| {
            let report = Report::of_exit(self.job, &run, finish, took());
            has_kept.set(self.host.keep_report(&run, &self.dated(&run, report, started)));
            has_kept.get()
        };
        let may_begin = async |process| {
            recorded = self.record_process(process).await;
            began.set(self.machine.reading().awake);
            matches!(recorded, Ok(true))
        };
        let exited = |finish: &Finish| _ = keep_exit(finish);
        let Some(finish) = self.host.run_job(&run, variables.clone(), may_begin, &exited).await
        else {
            return recorded.map(|_| Flow::Continue(()));
        };
        let (took, slept) = (took(), self.machine.reading().slept_since(&started));

        let verify = match &self.job.verify {
            Some(command) if end::wants_verify(self.job, &run, &finish) => {
                // A job that exited 0 must never start again, whatever `verify` says later. The
                // file needs no lock, and the row is for other hosts.
                loop {
                    let is_kept = keep_exit(&finish);
                    let stored = self.record_exit(&run, &finish, took).await;
                    if is_kept || !self.may_pass(&stored) {
                        break;
                    }
                    self.host.pause(SECOND).await;
                }
                Some(self.host.check(&run, command, variables, run.end_rules.verify_timeout).await)
            }
            _ => None,
        };
        let (report, has_kept) =
            (Report::of_finish(self.job, &run, &finish, verify.as_ref(), took), has_kept.get());
        let report = self.with_cause_of_signal(report);
        if report.effect == Effect::Unknown {
            self.note_verified(UnverifiedRun { run: run.id, card });
        }
        let note =
            slept.map(|slept| format!("the machine slept for {} while the job ran", rough(slept)));
        self.record_end(&run, report, started, note, has_kept).await
    }

    /// The report with the time of its end, for the process that records it later.
    fn dated(&self, run: &Run, report: Report, started: Reading) -> Report {
        let passed = self.machine.reading().uptime.0.saturating_sub(started.uptime.0);
        Report { ended_at: run.started_at.map(|start| after(start, passed)), ..report }
    }

    /// Whether a write failed in a way that waiting may mend, as on a full disk.
    fn may_pass<T>(&self, written: &CoreResult<T>) -> bool {
        matches!(written, Err(CoreError::Store(error)) if error.fault != Fault::Unusable)
            && self.host.stop_signal().is_none()
    }

    async fn record_exit(&self, started: &Run, finish: &Finish, took: Duration) -> CoreResult<()> {
        let recorded = self.with_run(Duration::ZERO, |txn, run| {
            if run.started_at != started.started_at || !txn.me().holds(run) {
                return Ok(());
            }
            (run.exit_code, run.took) = (Some(finish.exit.code()), Some(took));
            Ok(txn.save(run)?)
        });
        recorded.await.map(drop)
    }

    /// Says whether the job may begin. It may not if the machine slept since the start or is about
    /// to, or if the run was taken away; the next step then goes through the gates again.
    async fn record_process(&self, process: ProcessId) -> CoreResult<bool> {
        let recorded = self.with_run(self.patience(), |txn, run| {
            if !txn.me().holds(run) {
                return Ok(false);
            }
            run.process = Some(process.clone());
            run.timeout_at = self.job.timeout.map(|timeout| txn.machine.reading().awake + timeout);
            txn.tx.skip_sync();
            txn.save(run)?;
            Ok(true)
        });
        let is_recorded = match recorded.await {
            // The next step takes the start back, or it would pass for a job that was cut off.
            Err(CoreError::Store(error)) if error.fault == Fault::InDoubt => false,
            recorded => recorded?.is_some_and(|(_, is_recorded)| is_recorded),
        };
        self.keep_awake_if_needed();
        Ok(is_recorded
            && self.machine.reading().slept_since(&self.last_seen).is_none()
            && dark_wake::blocks_for(self.machine.power()).is_none())
    }

    async fn record_end(
        &mut self,
        run: &Run,
        report: Report,
        started: Reading,
        note: Option<String>,
        mut has_kept: bool,
    ) -> CoreResult<Flow> {
        const PATIENCE: Duration = Duration::from_secs(15);
        let only_card = self.options.only_card.as_ref();
        let record = |txn: &mut Transaction<'_>, run: &mut Run, report: &Report| {
            // After a restore, this number may be another run's.
            if !txn.me().supervises(run) {
                return Err(not_in_store(run.id));
            }
            if !run.is_open() {
                return Ok(txn
                    .tx
                    .open_runs(Some(&run.job))?
                    .into_iter()
                    .find(|next| txn.me().supervises(next)));
            }
            note.iter().for_each(|note| run.note(txn.now, note));
            admission::record_and_go_on(txn, &self.job.named(&run.job), run, report, only_card)
        };

        let dated = self.dated(run, report.clone(), started);
        let mut recorded =
            self.with_run(Duration::ZERO, |txn, run| record(txn, run, &report)).await;
        let mut has_said = false;
        while recorded.is_err() {
            // The next process to find this run in the store records the result kept here.
            let is_kept = self.host.keep_report(run, &dated);
            if is_kept || !has_said {
                self.host.observe_unrecorded(run, &dated, is_kept);
            }
            (has_kept, has_said) = (has_kept || is_kept, true);
            recorded = self.with_run(PATIENCE, |txn, run| record(txn, run, &dated)).await;
            if is_kept || !self.may_pass(&recorded) {
                break;
            }
        }
        let (ended, next) = recorded?.ok_or_else(|| not_in_store(run.id))?;
        if has_kept {
            self.host.forget_report(run);
        }
        Ok(self.move_on(ended, next))
    }
}

fn not_in_store(run: RunId) -> CoreError {
    let message = format!("run {run} is no longer in the store, so its result cannot be recorded");
    let hint =
        "if the store was restored meanwhile, note any post with `offpeak card done --force`";
    StoreError::new(Fault::Unusable, message).with_hint(hint).into()
}
