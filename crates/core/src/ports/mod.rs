//! What the rules ask of a store and of a machine.

pub mod agents;
pub mod endings;
pub mod fleet;
pub mod joins;
pub mod ledger;
pub mod locks;
pub mod mailbox;
pub mod power;
pub mod queue;
pub mod records;
pub mod renames;
pub mod transaction;
pub mod turns;
