//! The three clocks of a virtual machine.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use jiff::Timestamp;
use offpeak_core::model::clock::{Awake, Reading, Uptime, after};

pub struct Clock {
    /// In microseconds, and shared with the store.
    wall: Arc<AtomicI64>,
    /// Awake time over all boots, on which timers are set.
    elapsed: Cell<Duration>,
    booted_at: Cell<Duration>,
    slept_since_boot: Cell<Duration>,
}

fn read(wall: &AtomicI64) -> Timestamp {
    Timestamp::from_microsecond(wall.load(Ordering::Relaxed)).expect("it was set from an instant")
}

impl Clock {
    pub fn new(wall: Timestamp) -> Self {
        Self {
            wall: Arc::new(wall.as_microsecond().into()),
            elapsed: Cell::default(),
            booted_at: Cell::default(),
            slept_since_boot: Cell::default(),
        }
    }

    pub fn for_store(&self) -> offpeak_store::Clock {
        let wall = self.wall.clone();
        Box::new(move || read(&wall))
    }

    pub fn wall(&self) -> Timestamp {
        read(&self.wall)
    }

    pub fn elapsed(&self) -> Duration {
        self.elapsed.get()
    }

    pub fn reading(&self) -> Reading {
        let awake = self.elapsed() - self.booted_at.get();
        let uptime = Uptime(awake + self.slept_since_boot.get());
        Reading { wall: self.wall(), awake: Awake(awake), uptime }
    }

    pub fn set(&self, wall: Timestamp) {
        self.wall.store(wall.as_microsecond(), Ordering::Relaxed);
    }

    /// Stays awake until `elapsed`, unless that has gone by.
    pub fn advance_to(&self, elapsed: Duration) {
        let length = elapsed.saturating_sub(self.elapsed());
        self.elapsed.update(|so_far| so_far + length);
        self.set(after(self.wall(), length));
    }

    pub fn sleep(&self, length: Duration) {
        self.slept_since_boot.update(|so_far| so_far + length);
        self.set(after(self.wall(), length));
    }

    pub fn boot_after(&self, off: Duration) {
        self.set(after(self.wall(), off));
        self.booted_at.set(self.elapsed());
        self.slept_since_boot.take();
    }
}
