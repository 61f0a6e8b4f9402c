//! What the store knows of a run that `offpeak queue add` made.

use std::fmt;
use std::str::FromStr;

use jiff::civil::Date;

use crate::model::input::InputError;
use crate::model::name::{CardId, QueueId};

pub const MOST_OPEN_RUNS: u64 = 100_000;
pub const MOST_INPUT_BYTES: usize = 1 << 20;
/// The most runs in a row that may each be queued by a run.
pub const MOST_GENERATIONS: u32 = 10;
/// Gives a job its run's generation, for the runs that it queues.
pub const GENERATION_VARIABLE: &str = "OFFPEAK_GENERATION";

/// It is the same for every attempt at the run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Queued {
    /// Whether it was given a time. If so, it does not start before its `due` under any clock.
    pub is_timed: bool,
    pub id: Option<QueueId>,
    /// Narrows the job's cards to one.
    pub only_card: Option<CardId>,
    /// `None` for a job of the file with no flags and no input.
    pub request: Option<RequestId>,
}

/// Names the file, on the run's host, that holds its own command, flags and input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RequestId {
    /// The day on which it was written, in UTC.
    pub day: Date,
    pub random: u64,
}

/// `2027-03-01/00c0ffee00c0ffee`
impl fmt::Display for RequestId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{:016x}", self.day, self.random)
    }
}

impl FromStr for RequestId {
    type Err = InputError;

    fn from_str(text: &str) -> Result<Self, InputError> {
        let read = || {
            let (day, random) = text.split_once('/')?;
            Some(Self { day: day.parse().ok()?, random: u64::from_str_radix(random, 16).ok()? })
        };
        read().ok_or_else(|| InputError::new(format!("{text:?} does not name a request")))
    }
}
