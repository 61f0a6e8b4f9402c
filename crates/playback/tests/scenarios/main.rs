//! The daemon's and the supervisors' rules, one story at a time, on the virtual clock.

mod catch_up;
mod clocks;
mod crashes;
mod digests;
mod edits;
mod gates;
mod holds;
mod joins;
mod laptop;
mod pauses;
mod pools;
mod power;
mod priorities;
mod pruning;
mod queue;
mod renames;
mod results;
mod sequels;
mod sleep;
mod waiting;
