//! Limits on use over time, and the cards booked against them.
// PLACEHOLDER: the quota helper rewrites this module, keeping these signatures.
#![allow(unused_variables)]

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::Time;
use serde::{Deserialize, Serialize};

use crate::input::InputError;
use crate::name::{CardId, QuotaName, QuotaRef};
use crate::period::Unit;
use crate::store::{Locks, StoreError};
use crate::zone::Zone;

/// One quota as written. Absent keys are `None` or empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rules {
    pub per: BTreeMap<Unit, u64>,
    pub rolling: Option<Rolling>,
    pub min_gap: Option<Duration>,
    pub headroom: Option<Headroom>,
    pub horizon: Option<Duration>,
    pub timezone: Option<Zone>,
    pub day_starts: Option<Time>,
}
impl Rules {
    /// The most use that the rules let through in an average day, after headroom.
    pub fn daily_capacity(&self) -> Option<f64> {
        None
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rolling {
    pub limit: u64,
    pub within: Duration,
}

/// `10%` or a count.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Headroom;
impl std::str::FromStr for Headroom {
    type Err = InputError;
    fn from_str(text: &str) -> Result<Self, InputError> {
        Ok(Self)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Quotas {
    pub rules: BTreeMap<QuotaName, Rules>,
    /// The zone that a quota which names none takes, and keeps, when it is first used.
    pub zone: Zone,
}
impl Default for Quotas {
    fn default() -> Self {
        Self { rules: BTreeMap::new(), zone: Zone::utc() }
    }
}
impl Quotas {
    /// Refuses an unknown quota (with a suggestion) and one with no rule.
    pub fn get(&self, name: &QuotaName) -> Result<&Rules, InputError> {
        self.rules.get(name).ok_or_else(|| InputError::new("unknown quota"))
    }
}

/// `a`, `b/acct`, `a=3`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Charge {
    pub to: QuotaRef,
    pub cost: NonZeroU32,
}
impl std::str::FromStr for Charge {
    type Err = InputError;
    fn from_str(text: &str) -> Result<Self, InputError> {
        Ok(Self { to: text.parse()?, cost: NonZeroU32::MIN })
    }
}

/// The rows that the quota rules read and write. The store implements it on its transaction.
pub trait Ledger: Locks {}

#[derive(Debug, thiserror::Error)]
pub enum QuotaError {
    #[error(transparent)]
    Store(#[from] StoreError),
    /// Exit 2.
    #[error(transparent)]
    Input(#[from] InputError),
}
pub type QuotaResult<T> = Result<T, QuotaError>;

/// Why there is no room now.
#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    /// `agent-runs is full for 2026-09-02: 45 done + 0 queued of 45 per day`.
    pub message: String,
    /// When `rolling`, `min_gap` or a hold will give room. `None` if a calendar period is full.
    pub opens_at: Option<Timestamp>,
}

/// A card as a run sees it.
#[derive(Clone, Debug, PartialEq)]
pub struct Work {
    pub quota: QuotaRef,
    pub id: CardId,
    pub data: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum NextCard {
    Due(Work),
    /// Its date has come, or it was named, but it may not start now.
    Refused(Refusal),
    /// No card is due. The text says what there is instead.
    None(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Settlement {
    Done,
    Requeue,
    Unknown,
}

/// Whether all of `charges` fit now, with `reserved` more of each quota's day left for others. Writes nothing.
pub fn room(
    tx: &mut dyn Ledger,
    quotas: &Quotas,
    charges: &[Charge],
    reserved: &BTreeMap<QuotaRef, u64>,
) -> QuotaResult<Option<Refusal>> {
    Ok(None)
}
/// Records use by run `run` at the store's now, all or nothing.
pub fn charge(
    tx: &mut dyn Ledger,
    quotas: &Quotas,
    charges: &[Charge],
    run: i64,
) -> QuotaResult<Result<(), Refusal>> {
    Ok(Ok(()))
}
/// Takes back what `run` was charged. Works for a quota that is no longer in `quotas`.
pub fn refund(tx: &mut dyn Ledger, quotas: &Quotas, run: i64) -> QuotaResult<()> {
    Ok(())
}
/// The first due card of `source` (a bare name serves every account), or the one named `only`, leaving out `tried`.
pub fn next_card(
    tx: &mut dyn Ledger,
    quotas: &Quotas,
    source: &QuotaRef,
    only: Option<&CardId>,
    tried: &[(QuotaRef, CardId)],
) -> QuotaResult<NextCard> {
    todo!()
}
/// queued -> started for run `run`, checking the limit again. A run's card never goes stale by age.
pub fn start_card(
    tx: &mut dyn Ledger,
    quotas: &Quotas,
    card: &Work,
    run: i64,
) -> QuotaResult<Result<(), Refusal>> {
    todo!()
}
/// Settles a card that `run` started, if it is still `started` or `unknown` from that run; says
/// whether it was. `why` goes into its story. Works for a quota that is no longer in `quotas`.
pub fn settle_card(
    tx: &mut dyn Ledger,
    quotas: &Quotas,
    quota: &QuotaRef,
    id: &CardId,
    run: i64,
    settlement: Settlement,
    why: &str,
) -> QuotaResult<bool> {
    todo!()
}
/// The `unknown` cards of `source`, each with the run that started it (0 for an outside worker).
pub fn unknown_cards(
    tx: &mut dyn Ledger,
    quotas: &Quotas,
    source: &QuotaRef,
) -> QuotaResult<Vec<(Work, i64)>> {
    todo!()
}
/// Time's own work on every quota: expiry, stale starts, sliding. Returns the cards that became `unknown`.
pub fn sweep(tx: &mut dyn Ledger, quotas: &Quotas) -> QuotaResult<Vec<Work>> {
    Ok(Vec::new())
}
/// Drops use and stories older than `before` that no rule can still see. Card ids stay for good.
pub fn prune(tx: &mut dyn Ledger, quotas: &Quotas, before: Timestamp) -> QuotaResult<u64> {
    Ok(0)
}
