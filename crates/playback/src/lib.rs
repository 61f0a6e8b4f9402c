//! Plays offpeak's own daemon and supervisors on a virtual machine, over a real SQLite store.
//!
//! No command is run: a [`Script`] says how long each takes and how it exits. Time jumps from one
//! event to the next, and the same calls always give the same history. `offpeak plan` and the fault
//! simulator are both built on it.
//!
//! ```
//! use offpeak_core::model::duration::{HOUR, MINUTE};
//! use offpeak_core::model::job::{Command, Job};
//! use offpeak_core::model::policy::Policy;
//! use offpeak_core::model::schedule::Timing;
//! use offpeak_core::model::zone::Zone;
//! use offpeak_playback::{Act, Call, Playback};
//!
//! let mut job = Job::new("backup".parse()?, Command::Shell("true".into()), Zone::utc());
//! job.timings = vec![Timing::new("03:00".parse()?, &job.name, None, Zone::utc())];
//!
//! let world = Playback::new("2027-03-01T00:00Z".parse()?, |_: &Call| Act::succeeds(MINUTE))?;
//! world.save(Policy::default(), vec![job]);
//! world.start_daemon();
//! world.sleep_for(7 * HOUR);
//! world.run_for(HOUR);
//! assert_eq!(world.history()?[0].started_at, Some("2027-03-01T07:00:30Z".parse()?));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod clock;
mod daemon;
mod executor;
mod host;
mod machine;
mod power;
mod queue;
mod retry;
mod script;
mod world;

pub use executor::{Process, Role};
pub use script::{Act, Call, Edge, Kind, Script};
pub use world::{Playback, World};
