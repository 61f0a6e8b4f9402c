//! The rules for a run, from its claim to its end.

pub mod admission;
mod agents;
pub mod attempts;
pub mod chains;
pub mod control;
pub mod dark_wake;
pub mod dry_run;
pub mod ending;
pub mod gates;
pub mod limits;
pub mod queue;
pub mod recovery;
pub mod redo;
pub mod renames;
pub mod results;
pub mod supervisor;
mod turns;
pub mod variables;

use crate::model::run::Origin;
