//! This machine's side of the daemon's loop, which is in the core.

mod edits;
mod health;
mod host;
mod journal;
mod state_dir;
mod streams;
mod supervisors;
mod upgrade;
mod upkeep;
pub mod wakeup;

use std::rc::Rc;
use std::time::Duration;

use offpeak_core::daemon::changes::Changes;
use offpeak_core::daemon::{JobsFile, serve};
use offpeak_core::model::clock::Awake;
use offpeak_core::model::error::CoreError;
use offpeak_core::model::error::Fault;
use offpeak_core::model::text::counted;
use offpeak_core::model::zone::Zone;
use offpeak_core::ports::transaction::Machine;

use self::edits::Edits;
use self::health::Health;
use self::journal::Journal;
use self::state_dir::{Lock, StoreFiles};
use self::streams::Streams;
use self::supervisors::Supervisors;
use self::upgrade::Upgrade;
use self::wakeup::WakeupRequest;
use crate::base::failure::{Failure, Result};
use crate::config::globals::Globals;
use crate::config::{self, Config, saved};
use crate::os::alarm::Alarm;
use crate::os::clock;
use crate::os::signals::{Event, Signals};
use crate::runtime::machine::{LocalMachine, block_on};
use crate::runtime::notify::delivery;

/// Runs until a stop signal, or until `length` has passed.
pub fn run(globals: &Globals, length: Option<Duration>) -> Result<()> {
    let globals = &config::with_absolute_paths(globals)?;
    let upgrade = Upgrade::new()?;
    let signals = Signals::install().map_err(|error| Failure::cannot("handle signals", error))?;
    let mut alarm = Alarm::new().map_err(|error| Failure::cannot("set a timer", error))?;
    alarm.watch(&Vec::from_iter(config::jobs_file(globals)?));
    let (edits, config) = Edits::at_start(globals)?;
    let machine = LocalMachine::new(config.settings.clone())?;
    let mut daemon = Daemon {
        globals,
        lock: Lock::take(&machine)?,
        health: Health::new(machine.state_dir()),
        supervisors: Supervisors::new()?,
        notices: delivery::Scheduler::default(),
        journal: Journal::new(config.settings.zone.clone()),
        loaded: Some(config),
        file: Rc::default(),
        saved: None,
        changes: Changes::default(),
        store_generation: 0,
        is_upgrading: false,
        streams: Streams::new(machine.identity().process.clone()),
        wakeup: WakeupRequest::default(),
        has_started: false,
        store_files: StoreFiles::default(),
        store_gone_since: None,
        is_store_replaced: false,

        ends_at: length.map(|length| clock::awake() + length),
        host_zone: clock::host_zone(),
        edits,
        upgrade,
        machine,
        signals,
        alarm,
    };
    daemon.watch_files();
    block_on(serve::serve(&mut daemon)).map_err(RoundError::into_failure)?;
    match daemon.supervisors.count() as u64 {
        0 => daemon.journal.write("stopped"),
        left => daemon
            .journal
            .write(format_args!("stopped, leaving {} to finish", counted(left, "run"))),
    }
    if daemon.is_upgrading && !matches!(daemon.signals.poll(), Some(Event::Stop(_))) {
        let left = daemon.ends_at.map(|end| end.since(clock::awake()));
        return Err(daemon.upgrade.restart(globals, left));
    }
    if daemon.is_store_there() {
        delivery::start_if_due(&daemon.machine, globals);
    }
    Ok(())
}

struct Daemon<'a> {
    globals: &'a Globals,
    machine: LocalMachine,
    lock: Lock,
    edits: Edits,
    /// The file in force.
    file: Rc<JobsFile>,
    /// A file that has been read, and is not in force yet.
    loaded: Option<Config>,
    /// The copy of the file in force. `None` until one has been written.
    saved: Option<saved::Written>,
    /// How the file in force differs from the one before it, until the journal has that.
    changes: Changes,
    /// Whether the store has ever taken in a file.
    has_started: bool,
    is_upgrading: bool,
    store_generation: u64,
    store_files: StoreFiles,
    store_gone_since: Option<Awake>,
    /// Set until the new store has a notice of that.
    is_store_replaced: bool,
    streams: Streams,
    wakeup: WakeupRequest,
    supervisors: Supervisors,
    health: Health,

    upgrade: Upgrade,
    notices: delivery::Scheduler,
    journal: Journal,
    signals: Signals,
    alarm: Alarm,
    ends_at: Option<Awake>,
    /// As it was when the files were read.
    host_zone: Zone,
}

enum RoundError {
    /// It may pass by itself.
    Passing(Failure),
    Lasting(Failure),
    /// The daemon must exit.
    Fatal(Failure),
}

impl RoundError {
    fn into_failure(self) -> Failure {
        let (Self::Passing(failure) | Self::Lasting(failure) | Self::Fatal(failure)) = self;
        failure
    }
}

impl From<CoreError> for RoundError {
    fn from(error: CoreError) -> Self {
        match &error {
            CoreError::Store(store) if store.fault != Fault::Unusable => {
                Self::Passing(error.into())
            }
            _ => Self::Lasting(error.into()),
        }
    }
}
