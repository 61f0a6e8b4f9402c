//! What the commands of a playback do.

use std::time::Duration;

use offpeak_core::model::error::Fault;
use offpeak_core::model::job::Job;
use offpeak_core::model::process::{Exit, ProcessId};
use offpeak_core::model::run::Run;
use offpeak_core::run::variables::Variables;

use crate::{Process, World};

/// Which of a job's commands is called.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Job,
    OnlyIf,
    Verify,
}

/// A command that begins now.
pub struct Call<'a> {
    pub world: &'a World,
    pub kind: Kind,
    pub job: &'a Job,
    pub run: &'a Run,
    pub variables: &'a Variables,
    pub process: &'a ProcessId,
    pub supervisor: &'a ProcessId,
}

/// What a command does, unless something ends it first.
#[derive(Clone, Debug)]
pub struct Act {
    /// Awake time.
    pub takes: Duration,
    pub exit: Exit,
}

impl Act {
    pub fn succeeds(takes: Duration) -> Self {
        Self::exits(0, takes)
    }

    pub fn exits(code: u8, takes: Duration) -> Self {
        Self { takes, exit: Exit::Code(code) }
    }
}

/// A side of a transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edge {
    Before,
    Committed,
}

/// A closure from a [`Call`] to an [`Act`] is a script.
pub trait Script {
    fn act(&self, call: &Call<'_>) -> Act;

    /// Hears that a process has begun.
    fn began(&self, _: &World, _: &Process) {}

    /// Hears that a process is gone, by itself or not.
    fn ended(&self, _: &World, _: &Process, _: &Exit) {}

    /// Hears that the daemon has taken in the jobs file as it is now.
    fn loaded(&self, _: &World) {}

    /// Hears of a run whenever its supervisor may have changed it.
    fn observe(&self, _: &World, _supervisor: &ProcessId, _: &Run) {}

    /// Hears what the daemon would write in its journal, and what made a supervisor give up.
    fn hear(&self, _: &World, _news: &str) {}

    /// Called on each side of every transaction of a daemon or a supervisor. It may do anything to
    /// the world, even kill that process, and may have the transaction report a fault.
    fn meddle(&self, _: &World, _: &ProcessId, _: Edge) -> Option<Fault> {
        None
    }
}

impl<F: Fn(&Call<'_>) -> Act> Script for F {
    fn act(&self, call: &Call<'_>) -> Act {
        self(call)
    }
}
