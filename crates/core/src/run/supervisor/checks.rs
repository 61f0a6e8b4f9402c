//! The gates that the store cannot answer: the network, `only_if`, and `verify` of earlier work.

use std::time::Duration;

use super::{Flow, Host, Network, Supervisor};
use crate::model::duration::rough;

use crate::model::cause::Cause;
use crate::model::end::Report;
use crate::model::error::CoreResult;
use crate::model::job::EndRules;
use crate::model::progress::Checked;
use crate::model::run::Run;
use crate::ports::transaction::Transaction;
use crate::run::ending::{self, UnverifiedRun};

impl<H: Host> Supervisor<'_, H> {
    pub(super) async fn probe(&mut self, limit: Duration) -> Network {
        let began = self.machine.reading().awake;
        let network = self.host.await_network(&self.job.needs, limit, &|| self.check_in()).await;
        self.reached_at = self.machine.reading().awake;
        self.waited.update(|waited| waited + self.reached_at.since(began));
        self.progress.network =
            if network == Network::Reachable { Checked::NOW } else { Checked::No };
        network
    }

    pub(super) async fn await_network(&mut self, run: &Run) -> CoreResult<Flow> {
        match self.probe(self.job.wait_limit.saturating_sub(self.waited.get())).await {
            Network::Reachable => {
                self.notes
                    .push(format!("the network was there after {}", rough(self.waited.get())));
            }
            Network::Unreachable(findings) => {
                let cause = Cause::Unreachable { after: self.waited.get(), findings };
                return self.end_unstarted(Report::gave_up(self.job, run, cause)).await;
            }
            Network::Interrupted => {}
        }
        Ok(Flow::Continue(()))
    }

    pub(super) async fn ask_only_if(&mut self, run: &Run) -> CoreResult<Flow> {
        let Some(command) = &self.job.only_if else { return Ok(Flow::Continue(())) };
        let finish =
            self.host.check(run, command, self.variables(run, None), EndRules::CHECK_LIMIT).await;
        if finish.stopped_by.is_none() {
            if let Some(report) = Report::of_only_if(&finish.exit) {
                return self.end_unstarted(report).await;
            }
            self.progress.only_if = Checked::NOW;
            self.notes.push(Cause::OnlyIf(finish.exit).to_string());
        }
        Ok(Flow::Continue(()))
    }

    pub(super) async fn ask_verify(&mut self, run: &Run, doubt: UnverifiedRun) -> CoreResult<()> {
        let Some(command) = &self.job.verify else { return Ok(()) };
        // It is asked about the earlier run, so it gets that run's slot and date.
        let earlier =
            self.with_run(self.patience(), |txn, _| Ok((txn.tx.run(doubt.run)?, txn.now)));
        let Some((_, (subject, asked_at))) = earlier.await? else { return Ok(()) };
        let variables = self.variables(subject.as_ref().unwrap_or(run), doubt.card.as_ref());
        let finish =
            self.host.check(run, command, variables, self.job.end_rules.verify_timeout).await;
        if finish.stopped_by.is_none() {
            let resolve = |txn: &mut Transaction<'_>, run: &mut Run| {
                ending::resolve(txn, &self.job.named(&run.job), &doubt, (&finish.exit, asked_at))
            };
            let note = self.with_run(self.patience(), resolve).await?;
            self.notes.extend(note.map(|(_, note)| note));
            self.note_verified(doubt);
        }
        Ok(())
    }

    pub(super) fn note_verified(&mut self, UnverifiedRun { run, card }: UnverifiedRun) {
        self.progress.verified.insert((run, card.map(|card| (card.quota, card.id))));
    }
}
