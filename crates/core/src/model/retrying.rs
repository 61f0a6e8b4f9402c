//! The attempts at a slot that `retries` did not cause.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// Each attempt passes it on to the next.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Retrying {
    /// How many of the attempts so far, this one included, used none of the job's `retries`.
    pub uncounted: u32,
    /// The latest attempt that `offpeak retry` asked for.
    pub by_hand: Option<u32>,
    /// Set if the attempt before this one was deferred under a hold: when the first of an unbroken
    /// series of such attempts ended.
    pub held_since: Option<Timestamp>,
    /// How many of the attempts so far, this one included, count against an agent's `resumes`.
    pub resumes: u32,
}
