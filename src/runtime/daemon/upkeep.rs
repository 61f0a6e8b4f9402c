//! Keeps the daemon in step with its files: the user's, the state directory's, and its program.

use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use offpeak_core::daemon::JobsFile;
use offpeak_core::daemon::changes::Changes;
use offpeak_core::model::error::CoreResult;
use offpeak_core::notice;
use offpeak_core::ports::records::EventKind;

use super::state_dir::{self, Lock, Place, StoreFiles};
use super::upgrade::Trial;
use super::{Daemon, RoundError};
use crate::base::failure::{Failure, Kind};
use crate::config::{self, Config, saved};
use crate::os::clock;
use crate::runtime::machine::LocalMachine;
use crate::runtime::notify::delivery;
use crate::runtime::stores;
use offpeak_core::ports::transaction::Machine;

/// How long a store may be missing: a restore moves the old one away before it copies.
const RESTORE_TAKES: Duration = Duration::from_secs(5);

impl Daemon<'_> {
    /// A change to any of these may change what is due.
    fn sources(&self) -> Vec<PathBuf> {
        let settings = self.loaded.as_ref().map_or(&self.machine.settings, |it| &it.settings);
        let mut paths: Vec<_> =
            settings.sources.iter().chain(self.edits.paths()).cloned().collect();
        paths.extend(config::jobs_file(self.globals).ok().flatten());
        paths.push("/etc/localtime".into());
        paths.sort();
        paths.dedup();
        paths
    }

    pub(super) fn watch_files(&mut self) {
        let mut paths = self.sources();
        paths.extend(state_dir::watched(self.machine.state_dir()));
        paths.push(self.upgrade.program().into());
        self.alarm.set_lock_file(state_dir::lock_file(self.machine.state_dir()));
        self.alarm.watch(&paths);
    }

    pub(super) fn is_source_changed(&self) -> bool {
        self.sources().iter().any(|source| self.alarm.changed().contains(source))
    }

    pub(super) fn read_files(&mut self) {
        self.host_zone = clock::host_zone();
        if let Some(config) = self.edits.read(self.globals, &self.machine.settings) {
            self.loaded = Some(config);
        }
        self.watch_files();
    }

    pub(super) fn follow_edits(&mut self) {
        if self.edits.is_unblocked() {
            self.read_files();
        }
        if let Some(problem) = self.edits.news_for_journal() {
            self.journal.write("the edit is not used, and the last good file stays in force:");
            problem.print();
        }
    }

    /// Whether to restart as a new release now. That waits until it could read the jobs file, and
    /// would not find the store missing.
    pub(super) fn is_upgraded(&mut self) -> bool {
        let trial = match self.edits.is_refused() {
            false => Trial::Run,
            true if self.edits.has_errors() => Trial::AcceptFile,
            true => return false,
        };
        // A pipe cannot be read a second time.
        let is_upgraded = self.is_store_there()
            && self.machine.settings.sources.iter().all(|source| source.is_file())
            && self.upgrade.is_ready(trial, self.globals, &self.journal);
        if is_upgraded {
            let program = self.upgrade.program().display();
            self.journal.write(format_args!("{program} has been replaced; restarting"));
        }
        is_upgraded
    }

    /// While the store is missing it must not be opened, which would make an empty one.
    pub(super) fn is_store_there(&self) -> bool {
        self.store_files.place(&self.machine.settings) != Place::Gone
    }

    /// Catches up with whatever has been deleted or replaced in the state directory.
    pub(super) fn check_state_dir(&mut self) -> Result<(), RoundError> {
        let place = self.store_files.place(&self.machine.settings);
        if place == Place::Gone {
            return Err(self.await_store());
        }
        self.store_gone_since = None;
        let must_reopen = place != Place::Same || !self.lock.is_in_place(self.machine.state_dir());
        if must_reopen {
            self.reopen()?;
        }
        self.store_generation += u64::from(place == Place::Replaced);
        if must_reopen {
            self.store_files = StoreFiles::of(&self.machine.settings);
        }
        let is_saved = self.saved.as_ref().is_some_and(saved::Written::is_in_place);
        if self.loaded.is_none() && !is_saved {
            self.loaded = Some(Config {
                settings: self.machine.settings.clone(),
                jobs: self.file.jobs.clone(),
            });
        }
        Ok(())
    }

    fn await_store(&mut self) -> RoundError {
        let message = format!("the store {} is gone", stores::describe(&self.machine.settings));
        let failure = Failure::new(Kind::Store, message);
        let since = *self.store_gone_since.get_or_insert_with(clock::awake);
        if clock::awake().since(since) < RESTORE_TAKES {
            return RoundError::Passing(failure.with_hint("put it back, or a backup in its place"));
        }
        let text = format!(
            "{}, so the daemon has stopped; a new store will not know what has been run or posted",
            failure.message
        );
        let kind = offpeak_core::model::notice::Kind::StoreReplaced;
        delivery::send_unstored(self.globals, &self.machine.settings, kind, &text);
        RoundError::Fatal(failure.with_hint(
            "put a backup in its place, and start the daemon again; an empty store forgets what was used",
        ))
    }

    /// Drops the open store and lock file, and locks the file that is there now.
    fn reopen(&mut self) -> Result<(), RoundError> {
        self.machine =
            LocalMachine::new(self.machine.settings.clone()).map_err(RoundError::Passing)?;
        self.lock = Lock::take(&self.machine).map_err(|failure| match failure.kind {
            Kind::Store => RoundError::Lasting(failure),
            _ => RoundError::Fatal(failure),
        })?;
        Ok(())
    }

    pub(super) fn put_loaded_in_force(&mut self) -> Result<(), RoundError> {
        let Some(config) = &self.loaded else { return Ok(()) };
        self.changes = match self.saved {
            Some(_) => Changes::between(&self.file.jobs, &config.jobs),
            None => match saved::read(&config.settings.state_dir) {
                Ok(Some(last)) => Changes::between(&last.jobs, &config.jobs),
                _ => Changes::default(),
            },
        };
        // Before anything is dispatched: supervisors read the saved copy.
        self.saved = Some(saved::write(config).map_err(RoundError::Passing)?);
        if config.settings.database != self.machine.settings.database {
            // The password has changed.
            self.machine =
                LocalMachine::new(config.settings.clone()).map_err(RoundError::Passing)?;
            // The new machine must show that the daemon is there before it has a run to take.
            self.machine.register().map_err(|error| RoundError::Passing(error.into()))?;
        }
        let Some(Config { settings, mut jobs }) = self.loaded.take() else { return Ok(()) };
        jobs.iter_mut().for_each(crate::runtime::agent::set_default_needs);
        self.file = Rc::new(JobsFile { policy: settings.policy.clone(), jobs });
        self.journal.zone = settings.zone.clone();
        self.machine.settings = settings;
        Ok(())
    }

    /// Stores what the journal has already said. A store that fails is tried again next round.
    pub(super) fn record_news(&mut self) -> CoreResult<()> {
        if let Some(problem) = self.edits.news_for_store() {
            self.machine.change(&[], |txn| {
                Ok(txn.add_event(EventKind::BrokenEdit, txn.now, problem.into())?)
            })?;
            self.edits.set_in_store(true);
        }
        if self.is_store_replaced {
            self.machine.change(&[], |txn| Ok(notice::store_replaced(txn)?))?;
            self.is_store_replaced = false;
        }
        Ok(())
    }
}
