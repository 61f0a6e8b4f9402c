//! Reads the jobs file and the files that it names, and decides whether to use them.

use std::path::PathBuf;
use std::time::Duration;

use offpeak_core::model::clock::Awake;
use offpeak_core::model::duration::SECOND;
use offpeak_store::without_password;

use crate::base::failure::{Failure, Result};
use crate::base::files::{self, Found, WRITER_PATIENCE};
use crate::config::globals::Globals;
use crate::config::{self, Config, Settings};
use crate::os::clock;

/// Why the files on disk are not in force.
struct Refusal {
    problem: Failure,
    /// A file that is being written is no news until then.
    report_at: Awake,
    is_in_journal: bool,
    is_in_store: bool,
}

#[derive(Default)]
pub struct Edits {
    /// Every file that the last reading asked for, and what it found.
    files: Vec<(PathBuf, Found)>,
    refusal: Option<Refusal>,
}

impl Edits {
    /// The files, or else the copy that the last daemon saved of them.
    pub fn at_start(globals: &Globals) -> Result<(Self, Config)> {
        let mut edits = Self::default();
        let problem = match edits.load(globals) {
            Ok(config) => return Ok((edits, config)),
            Err(problem) => problem,
        };
        match config::last_good_copy(globals) {
            Some(copy) => {
                edits.refuse(problem);
                Ok((edits, copy))
            }
            None if edits.has_unfinished() => {
                Ok((Self::default(), config::load_for_daemon(globals)?))
            }
            None => Err(problem),
        }
    }

    /// `None` if the files cannot take the place of those in force.
    pub fn read(&mut self, globals: &Globals, in_force: &Settings) -> Option<Config> {
        let store = |settings: &Settings| {
            (settings.state_dir.clone(), settings.database.as_deref().map(without_password))
        };
        match files::without_pipes(|| self.load(globals)) {
            Ok(config) if store(&config.settings) == store(in_force) => {
                self.refusal = None;
                return Some(config);
            }
            Ok(_) => self.refuse(
                Failure::input("`state_dir` and `database` cannot change while the daemon runs")
                    .with_hint("restart the daemon"),
            ),
            Err(problem) => self.refuse(problem),
        }
        None
    }

    fn load(&mut self, globals: &Globals) -> Result<Config> {
        let loaded;
        (loaded, self.files) = files::without_waiting(|| config::load_for_daemon(globals));
        loaded
    }

    fn has_unfinished(&self) -> bool {
        self.files.iter().any(|(_, found)| *found == Found::Unfinished)
    }

    fn refuse(&mut self, problem: Failure) {
        if self.refusal.as_ref().is_none_or(|known| known.problem.message != problem.message) {
            let wait = if self.has_unfinished() { WRITER_PATIENCE } else { Duration::ZERO };
            let report_at = clock::awake() + wait;
            self.refusal =
                Some(Refusal { problem, report_at, is_in_journal: false, is_in_store: false });
        }
    }

    pub fn is_refused(&self) -> bool {
        self.refusal.is_some()
    }

    /// Whether the files are whole, and refused for what they say.
    pub fn has_errors(&self) -> bool {
        let has_diagnostics = |refusal: &Refusal| refusal.problem.report.is_some();
        self.refusal.as_ref().is_some_and(has_diagnostics) && !self.has_unfinished()
    }

    /// They include the files that only a refused edit names.
    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.files.iter().map(|(path, _)| path)
    }

    /// The files that could not be read. No event announces that a writer has closed one, or that
    /// there are descriptors to spare again.
    fn blocked(&self) -> impl Iterator<Item = &PathBuf> {
        let is_blocked = |found| matches!(found, Found::Unfinished | Found::Unopened);
        self.files.iter().filter(move |(_, found)| is_blocked(*found)).map(|(path, _)| path)
    }

    pub fn is_unblocked(&self) -> bool {
        self.blocked().any(|path| files::is_ready(path))
    }

    pub fn next_look_at(&self) -> Option<Awake> {
        self.blocked().next()?;
        let is_fresh = !self.refusal.as_ref()?.is_in_journal;
        Some(clock::awake() + if is_fresh { SECOND / 5 } else { 2 * SECOND })
    }

    /// Gives each refusal once.
    pub fn news_for_journal(&mut self) -> Option<&Failure> {
        let refusal = self.refusal.as_mut()?;
        (!refusal.is_in_journal && refusal.report_at <= clock::awake()).then(|| {
            refusal.is_in_journal = true;
            &refusal.problem
        })
    }

    pub fn news_for_store(&self) -> Option<&str> {
        let refusal = self.refusal.as_ref().filter(|it| it.is_in_journal && !it.is_in_store)?;
        Some(&refusal.problem.message)
    }

    pub fn set_in_store(&mut self, is_in_store: bool) {
        self.refusal.iter_mut().for_each(|refusal| refusal.is_in_store = is_in_store);
    }
}
