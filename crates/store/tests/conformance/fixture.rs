//! A new, empty store on a clock that the test sets: SQLite, or the server that [`SERVER`] names.

use std::cell::RefCell;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::Timestamp;
use offpeak_core::model::fleet::{Agreement, Subject, Terms};
use offpeak_core::model::quota::Quotas;
use offpeak_core::ports::fleet::Fleet;
use offpeak_store::Store;

use crate::postgres;

/// The variable that holds a server's URL.
pub const SERVER: &str = "OFFPEAK_TEST_SERVER";

pub struct Fixture {
    pub store: Store,
    now: Arc<Mutex<Timestamp>>,
    /// A second connection to a server, on which its clock is set.
    clock_store: Option<RefCell<Store>>,
}

impl Fixture {
    pub fn at(instant: &str) -> Self {
        let now = Arc::new(Mutex::new(instant.parse().unwrap()));
        let Ok(server) = std::env::var(SERVER) else {
            let shared = Arc::clone(&now);
            let store = Store::in_memory(Box::new(move || *shared.lock().unwrap())).unwrap();
            return Self { store, now, clock_store: None };
        };
        let url = format!("{server}?schema=test_{}", fastrand::Rng::new().u64(..));
        let mut clock_store = postgres::open(&url);
        for sql in [
            "CREATE TABLE test_clock AS SELECT CAST(0 AS BIGINT) AS micros",
            "CREATE OR REPLACE FUNCTION store_time() RETURNS BIGINT
             LANGUAGE sql AS 'SELECT micros FROM test_clock'",
        ] {
            clock_store.write(|tx| tx.send(sql, &[])).unwrap();
        }
        let fixture =
            Self { store: postgres::open(&url), now, clock_store: Some(clock_store.into()) };
        fixture.set_clock(fixture.now());
        fixture
    }

    pub fn now(&self) -> Timestamp {
        *self.now.lock().unwrap()
    }

    pub fn set_clock(&self, instant: Timestamp) {
        *self.now.lock().unwrap() = instant;
        if let Some(clock_store) = &self.clock_store {
            let sql = "UPDATE test_clock SET micros = ?1";
            clock_store.borrow_mut().write(|tx| tx.send(sql, &[&instant])).unwrap();
        }
    }

    /// On a server, an edit of the rules counts only once it has been applied.
    pub fn apply(&mut self, quotas: &Quotas) {
        if self.clock_store.is_none() {
            return;
        }
        let since = self.now();
        let applied = self.store.write(|tx| {
            quotas.rules.iter().try_for_each(|(name, rules)| {
                let agreed =
                    Agreement { terms: Terms::Rules(rules.clone()), since, applied_by: None };
                tx.put_agreement(&Subject::Quota(name.clone()), &agreed)
            })
        });
        applied.unwrap();
    }

    pub fn advance(&self, length: Duration) {
        self.set_clock(self.now() + length);
    }
}
