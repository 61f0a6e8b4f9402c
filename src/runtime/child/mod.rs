//! Spawning one command and watching it to its end.
//!
//! A command is [`Held`] first: its process exists, so its identity can be recorded, but it runs
//! nothing until it is released.

mod diagnosis;
mod env_file;
mod job_control;
mod log;
mod prepared;
mod relay;
mod running;

use std::ffi::OsString;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::Duration;

use offpeak_core::model::job::Command;
use offpeak_core::model::process::{Exit, ProcessId};

use self::diagnosis::Attempt;
use self::job_control::JobControl;
pub use self::log::Log;
pub use self::prepared::Prepared;
use self::relay::Relay;
pub use self::relay::{Activity, Channel, Output, OutputReader};
pub use self::running::{RunLimits, Running};
use crate::os::identity;
use crate::os::output_drainer::JobLock;
use crate::os::signals::{Signal, Signals};
use crate::os::spawn::Child;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Io {
    /// Stdin, stdout, stderr, signals and the terminal pass through. Output also goes to the log.
    Attached,
    /// Stdin is `/dev/null`, there is no terminal, and output goes only to the log.
    Detached,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ended {
    pub exit: Exit,
    /// The run was asked to stop, so nothing more should be started.
    pub stopped_by: Option<Signal>,
}

/// A command that has not begun. If this is dropped, or this process dies, it never will.
pub struct Held<'a> {
    child: Child,
    id: ProcessId,
    io: Io,
    relay: Relay<'a>,
    attempt: Attempt,
}

/// A nameless file in `dir` that holds `input`. Unlike a pipe, it gives the job all of its input
/// even if the supervisor is killed.
pub fn stdin_of(input: &[u8], dir: &Path) -> Result<File, Exit> {
    tempfile::tempfile_in(dir).and_then(|file| file.write_all_at(input, 0).map(|()| file)).map_err(
        |error| Exit::CannotRun(format!("cannot write its input to {}: {error}", dir.display())),
    )
}

/// `env` wins over the job's own variables. With `locks_in`, other containers that share that
/// directory can tell whether the command still runs.
pub fn spawn_held<'a>(
    prepared: &Prepared,
    command: &Command,
    env: &[(&str, OsString)],
    (io, stdin): (Io, Option<File>),
    output: Output<'a>,
    locks_in: Option<&Path>,
) -> Result<Held<'a>, Exit> {
    let (mut program, attempt) = prepared.program(command, env)?;
    let cannot_start = |error| attempt.cannot_start(&error);
    let owner = program.credentials.as_ref().map(|user| user.uid);
    let (mut relay, stdio) = Relay::open(io, output, owner).map_err(cannot_start)?;
    (program.stdio, program.detached) = (stdio, io == Io::Detached);
    if let Some(stdin) = stdin {
        // Or `cat /dev/stdin` would be refused to another user.
        let _ = std::os::unix::fs::fchown(&stdin, owner, None);
        program.stdio[0] = Some(stdin.into());
    }
    let child = Child::hold(program).map_err(cannot_start)?;

    let id = identity::of(child.pid()).ok_or_else(|| {
        cannot_start(std::io::Error::other("cannot read the process table (is /proc mounted?)"))
    })?;
    // A job does not fail for want of this: it matters only once its supervisor is killed.
    let lock = locks_in.and_then(|dir| identity::locks::hold(dir, &id).ok()?);
    relay.start_standby(lock.map(|lock| JobLock::new(lock, id.pid))).map_err(cannot_start)?;
    Ok(Held { child, id, io, relay, attempt })
}

impl<'a> Held<'a> {
    pub fn id(&self) -> &ProcessId {
        &self.id
    }

    /// An error means that the command never began.
    pub fn release(self) -> Result<Running<'a>, Exit> {
        let Self { mut child, id, io, relay, attempt } = self;
        let control = (io == Io::Attached).then(|| JobControl::begin(&child));
        child.release().map_err(|(step, error)| attempt.explain(step, &error))?;
        Ok(Running::new(child, id, relay, control))
    }
}

/// Finds, without running anything, the plain reasons why a command could not begin.
pub fn foresee(prepared: &Prepared, command: &Command) -> Result<(), Exit> {
    prepared.program(command, &[])?.1.foresee()
}

/// Runs an `only_if` or a `verify`.
pub fn check(
    prepared: &Prepared,
    command: &Command,
    env: &[(&str, OsString)],
    limit: Duration,
    log: Option<&mut Log>,
    signals: &Signals,
) -> Ended {
    let output = Output { log, reader: None };
    let limits = RunLimits { timeout: Some(limit), ..RunLimits::default() };
    let ended = match spawn_held(prepared, command, env, (Io::Detached, None), output, None)
        .and_then(Held::release)
    {
        Ok(running) => running.wait(&limits, signals, &|_| {}),
        Err(exit) => Ended { exit, stopped_by: None },
    };
    // A shell exits with these two when the command never ran, so neither is a "no".
    let exit = match ended.exit {
        Exit::Code(126) => Exit::CannotRun("a command in it cannot be run (exit 126)".into()),
        Exit::Code(127) => Exit::NotFound("a command in it was not found (exit 127)".into()),
        answer => answer,
    };
    Ended { exit, ..ended }
}
