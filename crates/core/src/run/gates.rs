//! The table of gates, in their order. A gate only looks; admission, the daemon, the dry run and the
//! forecast for priorities all read this table, and each acts on the answers in its own way.

mod agent;
mod cards;
mod checks;
mod forecast;
mod ledger;
mod lines;
mod next_start;
mod power;
mod priority;
mod queue;
mod quota;
mod times;
mod turns;

use std::time::Duration;

use jiff::Timestamp;

pub use self::agent::{AgentWait, agent_wait};
pub use self::cards::next_card;
pub use self::ledger::LedgerAccess;
pub use self::lines::seat_wait;
pub use self::next_start::NextStarts;
pub use self::quota::refused;
pub use self::times::pause_cause;
use super::ending::UnverifiedRun;
use crate::model::cause::{Cause, Wait};
use crate::model::error::CoreResult;
use crate::model::job::{Job, Overlap};
use crate::model::name::CardId;
use crate::model::progress::Progress;
use crate::model::run::{Outcome, Run};
use crate::ports::records::Pause;
use crate::ports::transaction::Transaction;
use crate::quota::CardRef;

pub struct Gate {
    /// As `run --dry-run` shows it.
    pub name: &'static str,
    pub ask: fn(&mut Query<'_, '_>) -> CoreResult<Answer>,
    /// What a dry run says when it is open. With `None` it is left out.
    pub when_open: fn(&Query<'_, '_>) -> Option<String>,
    /// Whether its answer for a later time is known now.
    is_predictable: bool,
}

impl Gate {
    const fn new(name: &'static str, ask: fn(&mut Query<'_, '_>) -> CoreResult<Answer>) -> Self {
        Self { name, ask, when_open: |_| None, is_predictable: false }
    }

    const fn saying(self, when_open: fn(&Query<'_, '_>) -> Option<String>) -> Self {
        Self { when_open, ..self }
    }

    const fn predictable(self) -> Self {
        Self { is_predictable: true, ..self }
    }
}

pub static GATES: [Gate; 20] = [
    Gate::new("calendar", times::calendar),
    Gate::new("queue", queue::turn),
    Gate::new("paused", times::paused)
        .predictable()
        .saying(|query| Some(forced_or(query, "not paused".into()))),
    Gate::new("overlap", lines::overlap).saying(|query| match query.job.overlap {
        Overlap::Allow => Some("runs may overlap".into()),
        _ => Some("no other run".into()),
    }),
    Gate::new("done", times::done).predictable().saying(|query| {
        let unit = query.job.once_per.filter(|_| !query.run.is_queued_work())?;
        Some(forced_or(query, format!("not yet done this {unit}")))
    }),
    Gate::new("quiet_hours", times::quiet_hours).predictable(),
    Gate::new("agreement", quota::agreement),
    Gate::new("agent", agent::allowance)
        .saying(|query| query.job.agent.as_ref().map(|it| format!("{} is not on hold", it.name))),
    Gate::new("settle", checks::settle),
    Gate::new("dark_wake", power::dark_wake),
    Gate::new("power", power::mains).saying(power::when_on_mains),
    Gate::new("network", checks::network),
    Gate::new("verify", checks::verify),
    Gate::new("only_if", checks::only_if),
    Gate::new("pool", lines::pool).saying(|query| {
        query.job.pool.as_ref().map(|pool| format!("{} has a free seat", pool.name))
    }),
    Gate::new("ledger", ledger::new_rows),
    Gate::new("quota", quota::charges).saying(|query| {
        let names: Vec<_> = query.job.quota.iter().map(|charge| charge.to.to_string()).collect();
        (!names.is_empty()).then(|| format!("room in {}", names.join(", ")))
    }),
    Gate::new("card", cards::card).saying(cards::when_open),
    Gate::new("catch_up", lines::catch_up_gap),
    Gate::new("recheck", checks::recheck),
];

fn forced_or(query: &Query<'_, '_>, words: String) -> String {
    if query.run.forced { "not asked, because of --force".into() } else { words }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Open,
    /// The run ends here.
    End(Outcome, Cause),
    /// The run waits, until the instant if one is known.
    Wait(Wait, Option<Timestamp>),
    /// Only the outside world can answer.
    Check(Check),
    /// These runs are in the way, but their owners are gone. Ask again once they are recovered.
    Recover(Vec<Run>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Check {
    /// Try each target once more, keeping the run's place in line.
    Network,
    Verify(UnverifiedRun),
    OnlyIf,
    /// The user's ledger is being written. Ask again shortly.
    Ledger,
}

fn skip(cause: Cause) -> CoreResult<Answer> {
    Ok(Answer::End(Outcome::Skipped, cause))
}

/// A run at the gates, and what they have found so far.
pub struct Query<'a, 't> {
    pub txn: &'a mut Transaction<'t>,
    pub job: &'a Job,
    pub run: &'a Run,
    pub progress: &'a Progress,
    /// Narrows the job's cards to one.
    pub only_card: Option<&'a CardId>,
    /// The awake time still wanted after a sleep.
    pub unsettled: Duration,
    pub ledger: LedgerAccess,
    /// For a forecast, the later time that is asked about.
    forecast_at: Option<Timestamp>,
    /// The job's pauses, once they have been read.
    pauses: Option<Vec<Pause>>,

    /// Whether the run has come as far as its pool's line.
    pub is_at_pool: bool,
    /// The card that the run would take.
    pub card: Option<CardRef>,
}

impl<'a, 't> Query<'a, 't> {
    pub fn new(
        txn: &'a mut Transaction<'t>,
        job: &'a Job,
        run: &'a Run,
        progress: &'a Progress,
    ) -> Self {
        Self {
            txn,
            job,
            run,
            progress,
            only_card: run.only_card(),
            unsettled: Duration::ZERO,
            ledger: LedgerAccess::Skip,
            forecast_at: None,
            pauses: None,
            is_at_pool: false,
            card: None,
        }
    }

    fn now(&self) -> Timestamp {
        self.forecast_at.unwrap_or(self.txn.now)
    }

    /// The answer of the first gate that is not open.
    pub fn ask_all(&mut self) -> CoreResult<Answer> {
        self.ask(GATES.iter())
    }

    fn ask<'g>(&mut self, gates: impl Iterator<Item = &'g Gate>) -> CoreResult<Answer> {
        let closed = gates.map(|gate| (gate.ask)(self)).find(|it| !matches!(it, Ok(Answer::Open)));
        closed.unwrap_or(Ok(Answer::Open))
    }

    /// Whether the period of the run's slot has a success.
    pub fn is_done(&mut self) -> CoreResult<bool> {
        Ok(matches!(times::done(self)?, Answer::End(Outcome::Skipped, _)))
    }

    /// Whether a pause keeps the run from starting.
    pub fn is_paused(&mut self) -> CoreResult<bool> {
        Ok(times::paused(self)? != Answer::Open)
    }
}
