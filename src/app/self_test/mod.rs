//! Proves the system-specific code on this machine, in a scratch directory.
//!
//! It reads none of the user's files or options, and its result names no path, user or host.

mod facts;
mod processes;

use std::fmt::Display;
use std::path::Path;
use std::thread;
use std::time::Duration;

use offpeak_core::model::text::printable;
use serde::Serialize;

use crate::base::failure::{Failure, Result};
use crate::os::clock;

/// How long one event is waited for.
const PATIENCE: Duration = Duration::from_secs(20);

offpeak_core::word_enum! {
    pub enum Verdict ("a result") {
        Ok = "ok",
        /// The system does not offer it, and offpeak does without.
        Unavailable = "unavailable",
        Failed = "failed",
    }
}

#[derive(Serialize)]
pub struct TestResult {
    pub test: &'static str,
    pub result: Verdict,
    pub detail: String,
}

pub struct SelfTest {
    /// Such as `Darwin 24.1.0 arm64`.
    pub system: String,
    pub tests: Vec<TestResult>,
}

impl SelfTest {
    pub fn is_ok(&self) -> bool {
        self.tests.iter().all(|test| test.result != Verdict::Failed)
    }
}

/// Why a test did not pass.
struct Shortfall(Verdict, String);

impl<E: Display> From<E> for Shortfall {
    fn from(error: E) -> Self {
        Self(Verdict::Failed, error.to_string())
    }
}

/// What a test saw.
type Seen<T = String> = Result<T, Shortfall>;
type Test = fn(&Path) -> Seen;

const TESTS: [(&str, Test); 11] = [
    ("process_identity", processes::identity),
    ("killed_supervisor", processes::killed_supervisor),
    ("timeout_of_a_tree", processes::timeout_of_a_tree),
    ("clocks", facts::clocks),
    ("power_source", facts::power_source),
    ("wake_state", facts::wake_state),
    ("keep_awake", facts::keep_awake),
    ("wakeup", facts::wakeup),
    ("network_changes", facts::network_changes),
    ("probe", facts::probe),
    // It takes over the stop signals, so it is last.
    ("timer_and_files", facts::timer_and_files),
];

pub fn run() -> Result<SelfTest> {
    let scratch =
        tempfile::tempdir().map_err(|error| Failure::cannot("make a scratch directory", error))?;
    let run = |(test, body): (_, Test)| {
        let (result, detail) = match body(scratch.path()) {
            Ok(detail) => (Verdict::Ok, detail),
            Err(Shortfall(verdict, detail)) => (verdict, detail),
        };
        let detail = detail.replace(&*scratch.path().to_string_lossy(), "SCRATCH");
        TestResult { test, result, detail: printable(&detail).into_owned() }
    };
    let uname = rustix::system::uname();
    let system = [uname.sysname(), uname.release(), uname.machine()].map(|it| it.to_string_lossy());
    Ok(SelfTest { system: system.join(" "), tests: TESTS.map(run).into() })
}

fn unavailable(why: impl Display) -> Shortfall {
    Shortfall(Verdict::Unavailable, why.to_string())
}

fn require(holds: bool, otherwise: impl Display) -> Seen<()> {
    if holds { Ok(()) } else { Err(otherwise.into()) }
}

fn wait_for<T>(event: &str, mut look: impl FnMut() -> Option<T>) -> Seen<T> {
    let deadline = clock::awake() + PATIENCE;
    loop {
        if let Some(found) = look() {
            return Ok(found);
        }
        require(clock::awake() < deadline, format_args!("gave up waiting until {event}"))?;
        thread::sleep(Duration::from_millis(10));
    }
}
