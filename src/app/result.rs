//! A job's report on its own run.

use jiff::Timestamp;
use offpeak_core::model::cause::RunId;
use offpeak_core::model::error::CoreResult;
use offpeak_core::model::input::InputError;
use offpeak_core::model::result::RunResult;
use offpeak_core::model::run::Run;
use offpeak_core::model::zone::Zone;
use offpeak_core::ports::locks::Lock;
use offpeak_core::ports::transaction::Transaction;
use offpeak_core::run::results;

use crate::base::failure::{Failure, Result};
use crate::config;
use crate::config::globals::Globals;
use crate::runtime::machine::LocalMachine;

pub struct Reported {
    pub run: Run,
    pub zone: Zone,
}

/// The run that this process is part of.
struct OwnRun {
    id: RunId,
    /// Tells it from the run of the same number in another store.
    slot: Option<Timestamp>,
}

impl OwnRun {
    fn from_environment() -> Result<Self> {
        let id = std::env::var("OFFPEAK_RUN_ID").ok().and_then(|id| id.parse().ok());
        let id = id.ok_or_else(|| {
            Failure::input("there is no run to report on: OFFPEAK_RUN_ID does not name one")
                .with_hint("call `offpeak result` from a job that offpeak runs")
        })?;
        Ok(Self { id, slot: std::env::var("OFFPEAK_SLOT").ok().and_then(|it| it.parse().ok()) })
    }

    fn find(&self, txn: &mut Transaction<'_>) -> CoreResult<Run> {
        let is_ours = |run: &Run| {
            self.slot.is_none_or(|slot| slot.as_millisecond() == run.slot.as_millisecond())
        };
        txn.tx.run(self.id)?.filter(is_ours).ok_or_else(|| {
            InputError::new(format!("this store does not have the job's run {}", self.id))
                .with_hint("keep the OFFPEAK_ variables that the job was given")
                .into()
        })
    }
}

/// A broken jobs file must not keep a cost or a post from being recorded.
pub fn report(globals: &Globals, result: &RunResult) -> Result<Reported> {
    let own = OwnRun::from_environment()?;
    let machine = LocalMachine::new(config::settings_or_saved(globals)?)?;
    let job = machine.look(|txn| own.find(txn))?.job;
    let run = machine.change(&[Lock::Job(job)], |txn| {
        let mut run = own.find(txn)?;
        results::report(txn, &mut run, result.clone()).map(|()| run)
    })?;
    Ok(Reported { run, zone: machine.settings.zone })
}
