//! What the rules ask of a machine's power management.

use crate::model::power::{PowerSource, WakeState};

/// A fact that the system does not give is `None`, and never makes a run wait.
pub trait Power {
    fn source(&self) -> Option<PowerSource>;
    fn wake_state(&self) -> Option<WakeState>;
    /// False if keeping awake is switched off, or this process's last try failed.
    fn can_keep_awake(&self) -> bool;
    /// Starts or stops keeping the machine awake, even with its lid closed. It stops when this
    /// process exits. A call that changes nothing is cheap.
    fn keep_awake(&self, is_wanted: bool);
    /// It may start a process, so ask only after a stop signal.
    fn is_shutting_down(&self) -> bool;
}

/// A machine on mains power that never sleeps.
pub struct AlwaysOn;

impl Power for AlwaysOn {
    fn source(&self) -> Option<PowerSource> {
        Some(PowerSource::Mains)
    }

    fn wake_state(&self) -> Option<WakeState> {
        Some(WakeState::Full)
    }

    fn can_keep_awake(&self) -> bool {
        true
    }

    fn keep_awake(&self, _: bool) {}

    fn is_shutting_down(&self) -> bool {
        false
    }
}
