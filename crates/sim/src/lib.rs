//! A seeded fault simulator. It drives the production rules and the real SQLite store through a
//! random jobs file and random faults, lets the faults stop, and has the checkers judge what the
//! jobs really did. See `docs/simulator.md`.

mod answers;
mod calendar;
mod checkers;
mod disk;
mod faults;
mod file;
mod holds;
mod laptop;
mod notices;
mod record;
mod rng;
mod stage;
mod tally;
mod watch;

use std::fmt;
use std::panic::{self, AssertUnwindSafe};

pub use checkers::Breach;
pub use tally::Tally;

/// Hears every event of a story, a line at a time.
pub type Trace = Box<dyn Fn(&str)>;

/// What went wrong under one seed.
#[derive(Debug)]
pub struct Failure {
    pub seed: u64,
    pub breaches: Vec<Breach>,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "seed {} failed:", self.seed)?;
        for Breach { checker, message } in &self.breaches {
            writeln!(f, "  {checker}: {message}")?;
        }
        write!(
            f,
            "replay it with: cargo run -p offpeak-sim --example simulate -- --replay {}",
            self.seed
        )
    }
}

/// Lives through one machine's story, which the seed alone decides.
pub fn simulate(seed: u64, trace: Option<Trace>) -> Result<Tally, Failure> {
    verdict(seed, || {
        let (record, remains) = faults::live(seed, trace);
        (checkers::judge(&record, &remains), record.tally)
    })
}

/// Lives through the seed's story of a Mac with its lid closed.
pub fn simulate_laptop(seed: u64, trace: Option<Trace>) -> Result<Tally, Failure> {
    verdict(seed, || laptop::live(seed, trace))
}

fn verdict(seed: u64, live: impl FnOnce() -> (Vec<Breach>, Tally)) -> Result<Tally, Failure> {
    let live = AssertUnwindSafe(live);
    let (breaches, tally) = panic::catch_unwind(live).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let message = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or_default().into();
        (vec![Breach { checker: "panic", message }], Tally::default())
    });
    if breaches.is_empty() { Ok(tally) } else { Err(Failure { seed, breaches }) }
}
