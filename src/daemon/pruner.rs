//! Decides when the daemon deletes old history and logs.

use offpeak_core::clock::Awake;
use offpeak_core::daemon::pruning::Scope;
use offpeak_core::duration::{HOUR, MINUTE, SECOND};

use super::journal::Journal;
use crate::housekeeping;
use crate::machine::LocalMachine;
use crate::os::clock;

#[derive(Default)]
pub struct Pruner {
    due_at: Awake,
    /// While the store fails the disk may be full, so it prunes sooner.
    due_in_trouble_at: Awake,
    last_error: Option<String>,
}

impl Pruner {
    pub fn prune_if_due(&mut self, machine: &LocalMachine, is_in_trouble: bool, journal: &Journal) {
        if clock::awake() < if is_in_trouble { self.due_in_trouble_at } else { self.due_at } {
            return;
        }
        let pruned = housekeeping::prune(machine, Scope::Routine);
        let rest = match &pruned {
            Ok(pruned) if pruned.runs < Scope::Routine.most() => HOUR,
            Ok(_) => SECOND,
            Err(_) => MINUTE,
        };
        self.due_at = clock::awake() + rest;
        if is_in_trouble {
            self.due_in_trouble_at = clock::awake() + rest.min(MINUTE);
            return;
        }
        let error = pruned.err().map(|error| error.to_string());
        if let Some(error) = error.as_ref().filter(|_| error != self.last_error) {
            journal.write(format_args!("cannot prune the history: {error}"));
        }
        self.last_error = error;
    }
}
