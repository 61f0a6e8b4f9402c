//! The system's power management. It reports facts and takes orders; the rules are in the core.

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod system;

use std::cell::{Cell, RefCell};

use offpeak_core::model::power::{PowerSource, WakeState};
use offpeak_core::ports::power::Power;
pub use system::{Wakeup, check_wakeup, wakeup_grant};

/// Why the system will not wake the machine.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WakeupError {
    #[error("offpeak lacks the privilege to wake the machine")]
    NotAllowed,
    #[error("the machine cannot be woken: {0}")]
    Failed(String),
}

/// The kind of sleep to prevent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Prevent {
    /// A closed lid still makes the machine sleep.
    IdleSleep,
    /// Idle sleep, and the sleep of a machine whose lid is closed. A Mac obeys on mains power only.
    LidSleep,
}

/// Keeps the machine awake until it is dropped, or this process dies.
pub struct KeepAwake {
    _inhibitors: Vec<system::Inhibitor>,
}

impl KeepAwake {
    /// `None` if the system refuses, or with `OFFPEAK_KEEP_AWAKE=0`.
    pub fn begin(prevent: Prevent) -> Option<Self> {
        is_keep_awake_on().then(|| system::inhibit(prevent))?.map(|it| Self { _inhibitors: it })
    }
}

fn is_keep_awake_on() -> bool {
    std::env::var_os("OFFPEAK_KEEP_AWAKE").is_none_or(|value| value != "0")
}

#[derive(Default)]
pub struct SystemPower {
    keep_awake: RefCell<Option<KeepAwake>>,
    was_refused: Cell<bool>,
}

impl Power for SystemPower {
    fn source(&self) -> Option<PowerSource> {
        system::source()
    }

    fn wake_state(&self) -> Option<WakeState> {
        system::wake_state()
    }

    fn can_keep_awake(&self) -> bool {
        is_keep_awake_on() && !self.was_refused.get()
    }

    fn keep_awake(&self, is_wanted: bool) {
        let mut held = self.keep_awake.borrow_mut();
        if !is_wanted {
            *held = None;
        } else if held.is_none() {
            *held = KeepAwake::begin(Prevent::LidSleep);
            self.was_refused.set(held.is_none());
        }
    }

    fn is_shutting_down(&self) -> bool {
        system::is_shutting_down()
    }
}
