//! The rules that all the jobs of one file share.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::claims::Claims;
use crate::model::duration::{DAY, SECOND};
use crate::model::live_ledger::LiveLedger;
use crate::model::name::PoolName;
use crate::model::notice::Audience;
use crate::model::quota::Quotas;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Policy {
    pub quotas: Quotas,
    /// The jobs that quota is kept for.
    pub claims: Claims,
    pub pools: BTreeMap<PoolName, NonZeroU32>,
    /// The unbroken awake time wanted after a sleep before anything starts.
    pub settle: Duration,
    /// The least time between the starts of two catch-ups.
    pub catch_up_gap: Duration,
    /// How long history and logs are kept.
    pub keep: Duration,
    pub audience: Audience,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ledger: Option<LiveLedger>,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            quotas: Quotas::default(),
            claims: Claims::default(),
            pools: BTreeMap::new(),
            settle: 30 * SECOND,
            catch_up_gap: 5 * SECOND,
            keep: 90 * DAY,
            audience: Audience::default(),
            ledger: None,
        }
    }
}
