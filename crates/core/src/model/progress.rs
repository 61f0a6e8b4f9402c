//! How far a pending run has come. It is stored with the run, so that the daemon and a supervisor
//! can pass the run to each other.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::cause::{Reason, RunId};
use crate::model::duration::MINUTE;
use crate::model::name::{CardId, QuotaRef};

/// The state of a gate that the store cannot answer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Checked {
    #[default]
    No,
    /// With the awake time since.
    Passed(Duration),
    /// It passed before a sleep or a long wait, and is asked again just before the start.
    Stale,
}

impl Checked {
    pub const NOW: Self = Self::Passed(Duration::ZERO);
    /// How long an answer is trusted.
    pub const LASTS: Duration = MINUTE;

    pub fn age(&mut self, length: Duration) {
        if let Self::Passed(age) = *self {
            let age = age.saturating_add(length);
            *self = if age > Self::LASTS { Self::Stale } else { Self::Passed(age) };
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    pub network: Checked,
    pub only_if: Checked,
    /// The earlier runs, each with its card, that `verify` has been asked about.
    pub verified: BTreeSet<(RunId, Option<(QuotaRef, CardId)>)>,
    /// Awake time that counts against `queue_limit`.
    pub queued: Duration,
    /// The part of that spent waiting for a seat, a quota or mains power.
    pub without_room: Duration,
    /// Awake time that counts against `wait_limit`.
    pub waited: Duration,
}

impl Progress {
    /// Counts awake time that the run has waited for `reason`.
    pub fn spend(&mut self, reason: Option<Reason>, length: Duration) {
        match reason {
            Some(Reason::Pool | Reason::Quota | Reason::Power | Reason::Overlap) => {
                self.queued += length
            }
            Some(Reason::Network) => self.waited += length,
            _ => {}
        }
        if matches!(reason, Some(Reason::Pool | Reason::Quota | Reason::Power)) {
            self.without_room += length;
        }
        self.network.age(length);
        self.only_if.age(length);
    }

    /// Makes its answers stale, as after a sleep.
    pub fn expire(&mut self) {
        self.spend(None, Duration::MAX);
    }
}
