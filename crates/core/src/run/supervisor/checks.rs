//! The gates that the store cannot answer: the network, `only_if`, and `verify` of earlier work.

use std::time::Duration;

use super::{Flow, Host, Network, Supervisor};
use crate::duration::rough;
use crate::process::Exit;
use crate::quota::QuotaResult;
use crate::run::admission::{Doubt, Reach};
use crate::run::ending::{self, Report};
use crate::run::{Outcome, Reason, Run};
use crate::turn::Turn;

impl<H: Host> Supervisor<'_, H> {
    pub(super) async fn probe(&mut self, limit: Duration) -> Network {
        let began = self.machine.reading().awake;
        let network = self.host.await_network(&self.job.needs, limit, &|| self.check_in()).await;
        self.reached_at = self.machine.reading().awake;
        self.waited.update(|waited| waited + self.reached_at.since(began));
        self.progress.reach =
            if network == Network::Reachable { Reach::Confirmed } else { Reach::Unknown };
        network
    }

    pub(super) async fn await_network(&mut self, run: &Run) -> QuotaResult<Flow> {
        match self.probe(self.job.wait_limit.saturating_sub(self.waited.get())).await {
            Network::Reachable => {
                self.progress
                    .notes
                    .push(format!("the network was there after {}", rough(self.waited.get())));
            }
            Network::Unreachable(why) => {
                let detail = format!("gave up after {}: {why}", rough(self.waited.get()));
                return self
                    .end_unstarted(Report::gave_up(self.job, run, Reason::Network, detail))
                    .await;
            }
            Network::Interrupted => {}
        }
        Ok(Flow::Continue(()))
    }

    pub(super) async fn ask_only_if(&mut self, run: &Run) -> QuotaResult<Flow> {
        let Some(command) = &self.job.only_if else { return Ok(Flow::Continue(())) };
        let finish = self.host.check(run, command, self.variables(run, None)).await;
        let detail = format!("only_if {}", ending::describe(&finish.exit));
        let report = match finish.exit {
            _ if finish.stopped_by.is_some() => return Ok(Flow::Continue(())),
            Exit::SUCCESS => {
                (self.progress.only_if_passed, self.progress.only_if_is_stale) = (true, false);
                self.paused_since_only_if = Duration::ZERO;
                self.progress.notes.push(detail);
                return Ok(Flow::Continue(()));
            }
            Exit::Code(_) => Report::unstarted(Outcome::Skipped, Reason::OnlyIf, detail),
            // A check that gives no answer would otherwise skip every run in silence.
            _ => Report {
                exit_code: Some(finish.exit.code()),
                ..Report::unstarted(Outcome::Failed, Reason::OnlyIf, detail)
            },
        };
        self.end_unstarted(report).await
    }

    pub(super) async fn ask_verify(&mut self, run: &Run, doubt: Doubt) -> QuotaResult<()> {
        let Some(command) = &self.job.verify else { return Ok(()) };
        // It is asked about the earlier run, so it is told that run's slot and date.
        let earlier = self.with_run(self.patience(), |turn, _| Ok(turn.tx.run(doubt.run)?)).await?;
        let subject = earlier.and_then(|(_, earlier)| earlier);
        let variables = self.variables(subject.as_ref().unwrap_or(run), doubt.card.as_ref());
        let finish = self.host.check(run, command, variables).await;
        if finish.stopped_by.is_none() {
            let resolve = |turn: &mut Turn<'_>, _: &mut Run| {
                ending::resolve(turn, self.job, &doubt, &finish.exit)
            };
            let note = self.with_run(self.patience(), resolve).await?;
            self.progress.notes.extend(note.map(|(_, note)| note));
            self.progress.note_asked(doubt);
        }
        Ok(())
    }
}
