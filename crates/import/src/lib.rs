//! Reads, audits, spreads and converts crontabs, anacrontabs, launchd plists, systemd timers, and
//! the schedules of agent apps.
//!
//! The readers do no I/O. They get facts about the machine from a [`Host`].

mod anacrontab;
mod apps;
pub mod audit;
mod crontab;
mod file;
mod finding;
mod host;
pub mod jobs_file;
mod launchd;
mod naming;
mod read;
mod source;
pub mod spread;
mod systemd;
mod wrappers;
mod written;

pub use file::{File, Format};
pub use finding::{Finding, Kind, Place, Severity};
pub use host::{Host, NoHost};
pub use read::{read, rename_clashes};
pub use source::{Dir, Entry, Prompt, PromptText, Source, State, Work};
pub use written::{Notation, Written};
