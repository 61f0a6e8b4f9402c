//! The daemon's hold on its state directory, whose files may be deleted or replaced under it.

use std::path::{Path, PathBuf};

use crate::base::failure::{Failure, Kind, Result};
use crate::base::files::{self, Inode};
use crate::config::{Settings, saved};
use crate::runtime::machine::{DAEMON_KEY, LocalMachine};
use crate::runtime::stores;

pub fn lock_file(state_dir: &Path) -> PathBuf {
    state_dir.join("presence.lock")
}

/// The files that only the daemon's own acts should change.
pub fn watched(state_dir: &Path) -> [PathBuf; 2] {
    [lock_file(state_dir), saved::path(state_dir)]
}

/// The lock that shows a daemon to be running.
pub struct Lock(Option<Inode>);

impl Lock {
    /// `machine` must not have used an earlier lock file.
    pub fn take(machine: &LocalMachine) -> Result<Self> {
        let dir = machine.state_dir();
        stores::create_state_dir(dir)?;
        if machine.presence().is_some_and(|presence| presence.try_hold(DAEMON_KEY)) {
            return Ok(Self(files::inode(&lock_file(dir))));
        }
        if !machine.has_daemon() {
            let message = format!("cannot lock the state directory {}", dir.display());
            return Err(
                Failure::new(Kind::Store, message).with_hint("check that it can be written to")
            );
        }
        let pid = machine.daemon().map(|it| format!(" (pid {})", it.pid)).unwrap_or_default();
        let message = format!("a daemon is already running{pid} on {}", dir.display());
        Err(Failure::new(Kind::Failed, message)
            .with_hint("stop it first, or give this one its own --state-dir"))
    }

    /// Whether other processes can still see it.
    pub fn is_in_place(&self, state_dir: &Path) -> bool {
        files::inode(&lock_file(state_dir)) == self.0
    }
}

/// The SQLite files that the daemon has opened. The default is none.
#[derive(Default)]
pub struct StoreFiles {
    database: Option<Inode>,
    /// The write-ahead log and its index.
    log: [Option<Inode>; 2],
}

#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Same,
    /// Other processes would not see what this one writes.
    LogReplaced,
    Replaced,
    Gone,
}

fn store_path(settings: &Settings, suffix: &str) -> PathBuf {
    settings.state_dir.join(format!("{}{suffix}", offpeak_store::FILE_NAME))
}

impl StoreFiles {
    pub fn of(settings: &Settings) -> Self {
        let inode = |suffix| files::inode(&store_path(settings, suffix));
        match settings.database {
            Some(_) => Self::default(),
            None => Self { database: inode(""), log: ["-wal", "-shm"].map(inode) },
        }
    }

    pub fn place(&self, settings: &Settings) -> Place {
        if self.database.is_none() {
            return Place::Same;
        }
        let found = Self::of(settings);
        if found.database == self.database {
            return if found.log == self.log { Place::Same } else { Place::LogReplaced };
        }
        // A copy that has only been created is not there yet.
        match store_path(settings, "").metadata() {
            Ok(file) if file.len() > 0 => Place::Replaced,
            _ => Place::Gone,
        }
    }
}
