//! Whether charges will fit at a later time, if nothing more is spent until then.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::runs::{costs_by_account, ledgers_for, lock_quotas};
use super::timeline::Timeline;
use crate::model::error::CoreResult;
use crate::model::name::QuotaRef;
use crate::model::quota::{Charge, Quotas};
use crate::ports::ledger::Ledger;

/// What a lack of room means for a scheduled run. Of two, the greater decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lack {
    WaitsUntil(Timestamp),
    /// So is any other run that is due before the instant.
    SkippedUntil(Timestamp),
}

/// It reads each account once, however many jobs ask.
#[derive(Default)]
pub struct LaterRoom {
    timelines: BTreeMap<QuotaRef, Timeline>,
}

impl LaterRoom {
    /// `None` if all of `charges` fit `at` that time. Writes nothing.
    pub fn lack(
        &mut self,
        tx: &mut dyn Ledger,
        quotas: &Quotas,
        charges: &[Charge],
        at: Timestamp,
    ) -> CoreResult<Option<Lack>> {
        if charges.iter().any(|charge| !self.timelines.contains_key(&charge.to)) {
            let locked = lock_quotas(tx, quotas, charges)?;
            let ledgers = ledgers_for(tx, &locked, charges)?.into_iter();
            self.timelines.extend(ledgers.map(|(ledger, _)| (ledger.to, ledger.timeline)));
        }
        let lacks = costs_by_account(charges).into_iter().filter_map(|(to, cost)| {
            let (timeline, cost) = (self.timelines.get(to)?, quotas.unit(&to.quota).of(cost));
            Some(match timeline.refusal(at, cost)? {
                (_, Some(opens_at)) => Lack::WaitsUntil(opens_at),
                (obstacle, None) => Lack::SkippedUntil(obstacle.clears().unwrap_or(Timestamp::MAX)),
            })
        });
        Ok(lacks.max())
    }
}
