//! The attempts at a slot that `retries` did not cause.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Origin;
use crate::model::name::HostName;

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
    /// Set from when `offpeak retry` takes over an attempt of the daemon's until one starts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub taken_over: Option<Box<TakenOver>>,
}

/// What an attempt was while it waited out its `retry_delay`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TakenOver {
    pub origin: Origin,
    pub host: HostName,
    pub not_before: Timestamp,
    pub forced: bool,
}
