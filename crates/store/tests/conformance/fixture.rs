//! A new, empty store on a clock that the test sets.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::Timestamp;
use offpeak_store::Store;

pub struct Fixture {
    pub store: Store,
    now: Arc<Mutex<Timestamp>>,
}

impl Fixture {
    pub fn at(instant: &str) -> Self {
        let now = Arc::new(Mutex::new(instant.parse().unwrap()));
        let shared = Arc::clone(&now);
        Self { store: Store::in_memory(Box::new(move || *shared.lock().unwrap())).unwrap(), now }
    }

    pub fn now(&self) -> Timestamp {
        *self.now.lock().unwrap()
    }

    pub fn set_clock(&self, instant: Timestamp) {
        *self.now.lock().unwrap() = instant;
    }

    pub fn advance(&self, length: Duration) {
        self.set_clock(self.now() + length);
    }
}
