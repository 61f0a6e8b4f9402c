//! Plain data: jobs, runs, cards, schedules, names, clocks and causes.

pub mod card;
pub mod cause;
pub mod claims;
pub mod clock;
pub mod cursor;
pub mod duration;
pub mod end;
pub mod error;
pub mod fleet;
pub mod input;
pub mod job;
pub mod name;
pub mod notice;
pub mod period;
pub mod policy;
pub mod process;
pub mod progress;
pub mod quota;
pub mod retrying;
pub mod run;
pub mod schedule;
pub mod secret;
pub mod shell;
pub mod target;
pub mod text;
pub mod zone;
