//! What the daemon says on stderr.

use std::fmt::Display;

use offpeak_core::model::cause::RunId;
use offpeak_core::model::error::CoreResult;
use offpeak_core::model::run::Run;
use offpeak_core::model::zone::Zone;
use offpeak_core::ports::records::Filter;

use crate::base::failure::Failure;
use crate::base::output::{self, style};
use crate::os::clock;
use crate::runtime::machine::LocalMachine;

pub struct Journal {
    pub zone: Zone,
    /// Said once, however long it lasts.
    trouble: Option<String>,
}

impl Journal {
    pub fn new(zone: Zone) -> Self {
        Self { zone, trouble: None }
    }

    pub fn write(&self, text: impl Display) {
        let time = self.zone.civil(clock::now()).strftime("%Y-%m-%d %H:%M:%S%.3f");
        output::say(format_args!("{}  {text}", style::faint(time)));
    }

    pub fn trouble(&mut self, failure: &Failure) {
        if self.trouble.as_ref() != Some(&failure.message) {
            self.write("nothing can start for now:");
            failure.print();
            self.trouble = Some(failure.message.clone());
        }
    }

    pub fn all_is_well(&mut self) {
        if self.trouble.take().is_some() {
            self.write("the store can be used again");
        }
    }

    pub fn run(&self, run: &Run) {
        self.write(style::outcome(run.outcome, run.sentence()));
    }

    /// Tells of those of these runs that their supervisors have ended.
    pub fn results(&self, machine: &LocalMachine, ids: &[RunId]) -> CoreResult<()> {
        let runs = machine.look(|txn| {
            let mut runs = Vec::new();
            for id in ids {
                let Some(first) = txn.tx.run(*id)? else { continue };
                // One supervisor takes all the cards of a slot, a run for each.
                let mut further = match first.card {
                    Some(_) => txn.tx.runs(&Filter::slot(&first.job, first.slot))?,
                    None => Vec::new(),
                };
                further.retain(|run| run.id > first.id && run.supervisor == first.supervisor);
                runs.push(first);
                runs.extend(further);
            }
            Ok(runs)
        })?;
        runs.iter()
            .filter(|run| !run.is_open() && run.supervisor.is_some())
            .for_each(|run| self.run(run));
        Ok(())
    }
}
