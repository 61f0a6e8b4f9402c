//! `queue wait`.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use jiff::Timestamp;
use offpeak_core::model::cause::RunId;
use offpeak_core::model::duration::{MINUTE, SECOND};
use offpeak_core::model::error::{CoreError, CoreResult, Fault};
use offpeak_core::model::name::JobName;
use offpeak_core::model::run::{Outcome, Run};
use offpeak_core::model::zone::Zone;
use offpeak_core::ports::transaction::Machine;
use offpeak_core::run::queue::Attempts;

use super::Selection;
use crate::app::reporter;
use crate::base::failure::Result;
use crate::config::globals::Globals;
use crate::os::clock;
use crate::runtime::machine::LocalMachine;

/// The rest between looks is a tenth of the time since a run last ended, within these bounds.
const SHORTEST_REST: Duration = Duration::from_millis(20);
const LONGEST_REST: Duration = SECOND;
/// How long the store may be away, as a server is while it restarts.
const STORE_PATIENCE: Duration = MINUTE.saturating_mul(10);

pub struct Waited {
    /// In their order. Some are open if the time ran out.
    pub runs: Vec<Attempts>,
    pub zone: Zone,
}

impl Waited {
    pub fn has_succeeded(&self) -> bool {
        self.runs.iter().all(Attempts::have_succeeded)
    }
}

/// Waits until each selected run has had its last attempt, or for `limit`. A selection of all also
/// takes in the runs that are queued meanwhile.
pub fn wait(
    globals: &Globals,
    selection: &Selection,
    limit: Option<Duration>,
    warn: &mut dyn FnMut(String),
) -> Result<Waited> {
    let (machine, broken_file) = reporter::open_store(globals)?;
    let runs = selection.runs(&machine, globals)?;
    let is_for_the_daemon =
        |run: &Run| run.outcome == Outcome::Pending && machine.identity().is_here(run);
    let no_daemon = super::no_daemon(&machine).filter(|_| runs.iter().any(is_for_the_daemon));
    broken_file.into_iter().chain(no_daemon).for_each(warn);

    let mut watch = Watch::default();
    runs.into_iter().for_each(|run| watch.include(run));
    let began = clock::awake();
    let (mut moved_at, mut read_at) = (began, began);
    while !watch.open.is_empty() {
        let (now, ended) = (clock::awake(), watch.ended.len());
        match watch.advance(&machine, selection) {
            Ok(()) => read_at = now,
            Err(CoreError::Store(error))
                if error.fault != Fault::Unusable && now.since(read_at) < STORE_PATIENCE => {}
            Err(error) => return Err(error.into()),
        }
        if watch.ended.len() > ended {
            moved_at = now;
        }
        let left = limit.map_or(Duration::MAX, |limit| limit.saturating_sub(now.since(began)));
        if watch.open.is_empty() || left.is_zero() {
            break;
        }
        std::thread::sleep((now.since(moved_at) / 10).clamp(SHORTEST_REST, LONGEST_REST).min(left));
    }
    let mut runs = watch.ended;
    runs.extend(machine.look(|txn| {
        watch.open.iter().map(|run| Ok(Attempts::of(txn, run)?)).collect::<CoreResult<Vec<_>>>()
    })?);
    Ok(Waited { runs, zone: machine.settings.zone })
}

#[derive(Default)]
struct Watch {
    open: VecDeque<Run>,
    ended: Vec<Attempts>,
    slots: BTreeSet<(JobName, Timestamp)>,
    newest: RunId,
}

impl Watch {
    fn include(&mut self, run: Run) {
        self.newest = self.newest.max(run.id);
        if self.slots.insert((run.job.clone(), run.slot)) {
            self.open.push_back(run);
        }
    }

    /// Reads only as far as the first run that is still open.
    fn advance(&mut self, machine: &LocalMachine, selection: &Selection) -> CoreResult<()> {
        if !machine.has_daemon() {
            // No other process would record the end of a run whose supervisor was killed.
            machine.recover_runs()?;
        }
        machine.look(|txn| {
            while let Some(run) = self.open.front() {
                let attempts = Attempts::of(txn, run)?;
                if attempts.latest().is_open() {
                    return Ok(());
                }
                self.ended.push(attempts);
                self.open.pop_front();
            }
            if let Selection::All(job) = selection {
                for run in txn.tx.queued_runs_since(self.newest)? {
                    if job.as_ref().is_none_or(|job| *job == run.job) && run.attempt == 1 {
                        self.include(run);
                    }
                }
            }
            Ok(())
        })
    }
}
