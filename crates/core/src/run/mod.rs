//! The rules for a run, from its claim to its end.

pub mod admission;
pub mod control;
pub mod dry_run;
pub mod ending;
pub mod gates;
pub mod limits;
pub mod recovery;
pub mod supervisor;
pub mod variables;

use crate::model::run::Origin;
