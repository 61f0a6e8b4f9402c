//! Tests of the real binary, in one test program so that it is linked once.

pub mod sandbox;
pub mod servers;
mod wait;
mod wait_reachable;
