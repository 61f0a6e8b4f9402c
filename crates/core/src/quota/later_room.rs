//! Whether charges will fit, or a card can go out, at a later time, if nothing more is spent until then.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::account_ledger::{AccountLedger, Entry};
use super::locked::LockedQuota;
use super::obstacle::Obstacle;
use super::runs::{costs_by_account, ledgers_for, lock_quotas};
use super::timeline::Timeline;
use crate::model::error::CoreResult;
use crate::model::name::QuotaRef;
use crate::model::period::{Calendar, Unit};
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
    /// The accounts of each source of cards.
    sources: BTreeMap<QuotaRef, Vec<CardRoom>>,
}

/// When one account lets a card go out.
struct CardRoom {
    calendar: Calendar,
    timeline: Timeline,
    /// Its first booked card, and when that is due.
    first: Option<(Timestamp, Entry)>,
}

impl CardRoom {
    fn of(ledger: AccountLedger<'_>) -> Self {
        let booked = ledger.entries.into_iter().filter_map(|it| Some((it.placed?, it)));
        let first = booked.min_by_key(|(due, _)| *due);
        Self { calendar: ledger.locked.calendar.clone(), timeline: ledger.timeline, first }
    }

    /// For the first booked card, or, if that is of a later date, for one that is booked by then.
    fn lack(&self, at: Timestamp) -> Option<Lack> {
        let Self { calendar, timeline, first } = self;
        // A run waits only for a card of its own date.
        let date_starts = |due| calendar.period(Unit::Day, due).start;
        let lack = |due, is_worth_waiting| {
            (at < due).then(|| match is_worth_waiting {
                true if date_starts(due) <= at => Lack::WaitsUntil(due),
                true => Lack::SkippedUntil(date_starts(due)),
                false => Lack::SkippedUntil(due),
            })
        };
        let new = match timeline.earliest(at, Timestamp::MAX, 1) {
            Some(due) => lack(due, timeline.obstacle(at, 1).is_none_or(Obstacle::is_worth_waiting)),
            None => Some(Lack::SkippedUntil(Timestamp::MAX)),
        };
        let Some((due, entry)) = first else { return new };
        let booked = lack(*due, entry.is_worth_waiting(timeline, at, *due));
        if date_starts(*due) <= at { booked } else { booked.min(new) }
    }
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

    /// `None` if any of `sources` lets a card go out `at` that time. Writes nothing.
    pub fn lack_of_cards(
        &mut self,
        tx: &mut dyn Ledger,
        quotas: &Quotas,
        sources: &[QuotaRef],
        at: Timestamp,
    ) -> CoreResult<Option<Lack>> {
        for source in sources {
            if !self.sources.contains_key(source) {
                let locked = LockedQuota::open(tx, quotas, &source.quota)?;
                let room = |to: QuotaRef| AccountLedger::open(tx, &locked, &to).map(CardRoom::of);
                let mut accounts = locked.refs_of(source);
                // A quota that has never been used knows no account, and may still be on hold.
                if accounts.is_empty() {
                    accounts.push(source.clone());
                }
                let rooms = accounts.into_iter().map(room).collect::<CoreResult<_>>()?;
                self.sources.insert(source.clone(), rooms);
            }
        }
        let accounts = sources.iter().flat_map(|source| &self.sources[source]);
        Ok(accounts.map(|account| account.lack(at)).min().flatten())
    }
}
