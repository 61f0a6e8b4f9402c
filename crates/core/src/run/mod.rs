//! The rules for a run, from its claim to its end.

pub mod admission;
mod cause;
pub mod control;
pub mod dry_run;
pub mod end;
pub mod ending;
pub mod gates;
pub mod limits;
mod progress;
pub mod recovery;
mod row;
pub mod supervisor;
pub mod variables;

pub use cause::{
    Absence, Blocker, Cause, Effect, Loss, Reason, Reserved, RunId, Shortage, TooLate, Wait,
};
pub use progress::{Checked, Progress};
pub use row::{Note, Origin, Outcome, Run};
