//! A dry run: every gate is asked once, and none stops the others from being asked.

use super::admission::{self, Next};
use super::gates::{Check, GATES, LedgerAccess, Query};
use super::limits::Waiting;
use super::recovery;
use crate::model::cause::{Cause, Wait};
use crate::model::end::Report;
use crate::model::error::CoreResult;
use crate::model::job::{Command, Job};
use crate::model::name::CardId;
use crate::model::process::Exit;
use crate::model::progress::Progress;
use crate::model::run::{Outcome, Run};
use crate::network::ProbeResult;
use crate::ports::transaction::Transaction;

crate::word_enum! {
    pub enum Would ("a result") {
        Pass = "pass",
        Wait = "wait",
        Skip = "skip",
        Fail = "fail",
    }
}

impl Would {
    fn end(report: &Report) -> Self {
        if report.outcome == Outcome::Failed { Self::Fail } else { Self::Skip }
    }
}

#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct GateResult {
    pub gate: &'static str,
    pub result: Would,
    pub detail: String,
}

/// What the store's side of each gate has said.
pub struct DryRun {
    pub run: Run,
    gates: Vec<(&'static str, Next, Option<String>)>,
}

/// What the call asks for, besides its job.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    /// The attempt that `retry` would make. `None` for a run whose slot is now.
    pub attempt: Option<&'a Run>,
    pub only_card: Option<&'a CardId>,
    pub force: bool,
}

/// The caller undoes the transaction.
pub fn ask(txn: &mut Transaction<'_>, job: &Job, call: Call<'_>) -> CoreResult<DryRun> {
    for run in recovery::unattended(txn)? {
        recovery::recover_in(txn, &run)?;
    }
    let run = call.attempt.cloned().map_or_else(|| admission::called_now(txn, job), Ok)?;
    let run = Run { forced: call.force, ..run };
    let progress = Progress::default();
    let mut query = Query::new(txn, job, &run, &progress);
    query.only_card = call.only_card.or(query.only_card);
    query.ledger = LedgerAccess::Read { can_wait: false };
    let mut gates = Vec::new();
    for gate in &GATES {
        let answer = (gate.ask)(&mut query)?;
        gates.push((gate.name, admission::within_limits(&query, answer), (gate.when_open)(&query)));
    }
    Ok(DryRun { run, gates })
}

impl DryRun {
    /// What each of the job's gates would do. `probe` tries its targets once, and `check` runs a
    /// command. `verify` is not asked, since its answer would be recorded.
    pub fn finish<E>(
        &self,
        job: &Job,
        probe: impl Fn() -> Vec<ProbeResult>,
        check: impl Fn(&Command) -> Result<Exit, E>,
    ) -> Result<Vec<GateResult>, E> {
        let mut results = Vec::new();
        if let Some(follows) = self.run.follows.as_ref().filter(|it| it.is_taken_over) {
            let (run, leader) = (self.run.id, &follows.last);
            let detail =
                format!("takes over run {run}, which follows run {} of {}", leader.run, leader.job);
            results.push(GateResult { gate: "after", result: Would::Pass, detail });
        }
        for (gate, next, when_open) in &self.gates {
            let mut say = |result, detail| results.push(GateResult { gate, result, detail });
            match (next, &job.only_if) {
                (Next::Start(_), _) => when_open.iter().for_each(|it| say(Would::Pass, it.clone())),
                (Next::End(report), _) => say(Would::end(report), report.detail.clone()),
                (Next::Wait(Waiting { wait: Wait::Network { .. }, .. }), _) => {
                    let if_down = if job.wait_limit.is_zero() { Would::Fail } else { Would::Wait };
                    for found in probe() {
                        say(
                            if found.is_reachable() { Would::Pass } else { if_down },
                            found.to_string(),
                        );
                    }
                }
                (Next::Wait(waiting), _) => {
                    say(Would::Wait, Cause::Waits(waiting.wait.clone()).to_string())
                }
                (Next::Check(Check::OnlyIf), Some(command)) => {
                    let exit = check(command)?;
                    say(
                        Report::of_only_if(&exit).as_ref().map_or(Would::Pass, Would::end),
                        exit.to_string(),
                    );
                }
                (Next::Check(_), _) => {}
                (Next::Recover(_), _) => {
                    say(
                        Would::Wait,
                        "an earlier run is past its timeout, and would be ended first".into(),
                    );
                }
            }
        }
        Ok(results)
    }
}
