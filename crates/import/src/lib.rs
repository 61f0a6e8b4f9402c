//! Reads, audits, spreads and converts crontabs, anacrontabs, launchd plists and systemd timers.
//!
//! Bytes go in and findings come out. What a reader must ask of the machine, it asks a [`Host`].

mod anacrontab;
pub mod audit;
mod crontab;
mod finding;
pub mod jobs_file;
mod launchd;
mod naming;
mod read;
mod source;
pub mod spread;
mod systemd;
mod wrappers;

pub use finding::{Finding, Kind, Place, Severity};
pub use read::{File, Format, Host, NoHost, read, rename_clashes};
pub use source::{Dir, Entry, Source, State};
