//! The virtual machine's power: its source, dark wakes, keeping awake, and shutdown.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::time::Duration;

use jiff::Timestamp;
use offpeak_core::model::clock::between;
use offpeak_core::model::power::{PowerSource, WakeState};
use offpeak_core::model::process::ProcessId;
use offpeak_core::ports::power::Power;
use offpeak_core::ports::transaction::Machine;

use crate::World;
use crate::machine::VirtualMachine;

#[derive(Default)]
pub(crate) struct PowerState {
    is_on_battery: Cell<bool>,
    /// The awake time at which a dark wake began.
    pub dark_since: Cell<Option<Duration>>,
    pub is_shutting_down: Cell<bool>,
    /// The processes that keep the machine awake.
    pub keepers: RefCell<HashSet<ProcessId>>,
    /// The daemon's alarm, with the daemon.
    pub wakeup: RefCell<Option<(Timestamp, ProcessId)>>,
}

impl World {
    pub fn power_source(&self) -> PowerSource {
        if self.power.is_on_battery.get() { PowerSource::Battery } else { PowerSource::Mains }
    }

    /// Plugs the machine in, or unplugs it. It begins on mains power.
    pub fn set_power_source(&self, source: PowerSource) {
        self.power.is_on_battery.set(source == PowerSource::Battery);
        self.nudge_all();
    }

    /// Sleeps for `length`, and then reports a dark wake until the next sleep or a full wake.
    pub fn sleep_into_dark_wake(&self, length: Duration) {
        self.sleep_for(length);
        self.power.dark_since.set(Some(self.elapsed()));
    }

    /// Turns a dark wake into a full one, as opening the lid does.
    pub fn wake_fully(&self) {
        self.power.dark_since.take();
        self.nudge_all();
    }

    /// Whether a process has asked to keep the machine awake.
    pub fn is_kept_awake(&self) -> bool {
        !self.power.keepers.borrow().is_empty()
    }

    pub fn keeps_awake(&self, process: &ProcessId) -> bool {
        self.power.keepers.borrow().contains(process)
    }

    /// Stays awake for as long as a process keeps the machine so, but not past `limit`.
    pub fn run_while_kept_awake(&self, limit: Timestamp) {
        let end = || self.timer(between(self.now(), limit));
        self.run_to(|| if self.is_kept_awake() { end() } else { self.elapsed() });
    }

    /// When the daemon wants a sleeping machine to be woken.
    pub fn wakeup(&self) -> Option<Timestamp> {
        let (at, daemon) = self.power.wakeup.borrow().clone()?;
        self.executor.find(&daemon).map(|_| at).filter(|at| *at > self.now())
    }

    /// Sends TERM to the daemons, as a service manager does. A reboot ends the shutdown.
    pub fn begin_shutdown(&self) {
        self.power.is_shutting_down.set(true);
        (0..self.hosts())
            .filter_map(|host| self.daemon_on(host))
            .for_each(|it| self.terminate(&it));
    }

    /// Real processes ask for the facts each second. These look far less often, so they are told.
    fn nudge_all(&self) {
        self.executor.living().iter().for_each(|process| self.nudge(process));
    }
}

impl Power for VirtualMachine {
    fn source(&self) -> Option<PowerSource> {
        Some(self.world.power_source())
    }

    fn wake_state(&self) -> Option<WakeState> {
        let dark = |since| WakeState::Dark { lasted: self.world.elapsed() - since };
        Some(self.world.power.dark_since.get().map_or(WakeState::Full, dark))
    }

    fn can_keep_awake(&self) -> bool {
        true
    }

    fn keep_awake(&self, is_wanted: bool) {
        let (me, mut keepers) = (&self.identity().process, self.world.power.keepers.borrow_mut());
        match is_wanted && self.is_alive(me) {
            true => keepers.insert(me.clone()),
            false => keepers.remove(me),
        };
    }

    fn is_shutting_down(&self) -> bool {
        self.world.power.is_shutting_down.get()
    }
}
