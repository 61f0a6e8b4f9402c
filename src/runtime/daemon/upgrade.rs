//! Restarts the daemon as the new release once its program has been replaced.
//!
//! The jobs' own calls of `offpeak` reach the new release at once, and it may change the store's
//! schema or the saved copy's format, so the old daemon must not stay.

use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread;
use std::time::Duration;

use offpeak_core::model::clock::Awake;
use offpeak_core::model::duration::SECOND;

use super::journal::Journal;
use crate::base::failure::{Failure, Result};
use crate::base::files::{self, Version};
use crate::config::globals::Globals;
use crate::os::{binary, clock};

/// How long a new program has for its trial, and the rest before the next.
const TRIAL_LIMIT: Duration = Duration::from_secs(10);

/// What a new program must do before it takes over.
#[derive(Clone, Copy)]
pub enum Trial {
    Run,
    /// This release finds errors in the jobs file, which may be written for the new one.
    AcceptFile,
}

pub struct Upgrade {
    /// As the daemon was started, so that a package manager's link is followed afresh.
    program: PathBuf,
    running: Option<Version>,
    /// Set while there is a new program that does not work.
    next_trial_at: Option<Awake>,
}

impl Upgrade {
    pub fn new() -> Result<Self> {
        let program = binary::invoked().map_or_else(std::env::current_exe, Ok);
        let program =
            program.map_err(|error| Failure::cannot("find offpeak's own binary", error))?;
        Ok(Self { running: Version::of(&program), program, next_trial_at: None })
    }

    pub fn program(&self) -> &Path {
        &self.program
    }

    /// Whether another program has taken this one's place, and passes `trial`.
    pub fn is_ready(&mut self, trial: Trial, globals: &Globals, journal: &Journal) -> bool {
        if Version::of(&self.program).is_none_or(|found| Some(found) == self.running) {
            self.next_trial_at = None;
            return false;
        }
        if self.next_trial_at.is_some_and(|at| clock::awake() < at) {
            return false;
        }
        let Err(error) = self.try_out(trial, globals) else { return true };
        if self.next_trial_at.replace(clock::awake() + TRIAL_LIMIT).is_none() {
            let program = self.program.display();
            journal.write(format_args!("the new {program} cannot take over yet ({error})"));
        }
        false
    }

    pub fn next_trial_at(&self) -> Option<Awake> {
        self.next_trial_at.filter(|at| *at > clock::awake())
    }

    /// Becomes the new program, with the same pid. It returns only if that fails.
    pub fn restart(&self, globals: &Globals, length: Option<Duration>) -> Failure {
        let mut command = self.command("daemon", globals);
        command.args(length.map(|length| format!("--for={}ms", length.as_millis())));
        Failure::cannot(format_args!("start {}", self.program.display()), command.exec())
    }

    fn command(&self, word: &str, globals: &Globals) -> Command {
        let mut command = Command::new(&self.program);
        command.arg(word);
        for (flag, value) in [
            ("--config", globals.config.clone()),
            ("--state-dir", globals.state_dir.clone()),
            ("--quota-file", globals.quota_file.clone()),
            ("--timezone", globals.timezone.as_ref().map(|zone| zone.name().into())),
        ] {
            command.args(value.into_iter().flat_map(|value| [flag.into(), value]));
        }
        command.envs(globals.database.iter().map(|url| ("OFFPEAK_DATABASE", url)));
        command
    }

    fn try_out(&self, trial: Trial, globals: &Globals) -> io::Result<()> {
        if !files::is_ready(&self.program) {
            return Err(io::Error::other("it is being written, or cannot be read"));
        }
        let word = match trial {
            Trial::Run => "--version",
            Trial::AcceptFile => "check",
        };
        let mut command = self.command(word, globals);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        let (mut child, gives_up_at) = (command.spawn()?, clock::awake() + TRIAL_LIMIT);
        while clock::awake() < gives_up_at {
            match child.try_wait()? {
                Some(status) if status.success() => return Ok(()),
                Some(status) => return Err(io::Error::other(format!("`{word}` gave {status}"))),
                None => thread::sleep(SECOND / 100),
            }
        }
        child.kill().and_then(|()| child.wait())?;
        Err(io::ErrorKind::TimedOut.into())
    }
}
