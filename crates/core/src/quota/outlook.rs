//! Reading the ledger. Everything here shows what booking again would give, and writes nothing.

use std::collections::{HashMap, HashSet};

use jiff::civil::Date;
use jiff::{Timestamp, ToSpan};

use super::account_ledger::{AccountLedger, Entry};
use super::locked::LockedQuota;
use crate::model::card::{CardView, Move, State};
use crate::model::clock::before;
use crate::model::duration::DAY;
use crate::model::error::CoreResult;
use crate::model::name::{CardId, QuotaRef};
use crate::model::period::Period;
use crate::model::quota::{Quotas, Rules};
use crate::model::zone::Zone;
use crate::ports::ledger::{CardQuery, Ledger, Use, UseQuery};

/// One account's calendar.
#[derive(Clone, Debug, PartialEq)]
pub struct Outlook {
    pub quota: QuotaRef,
    pub rules: Rules,
    pub zone: Zone,
    pub now: Timestamp,
    pub today: Date,
    pub held_until: Option<Timestamp>,
    /// When a new card of cost 1 would be due. `None` if the limit is 0.
    pub next_free: Option<Timestamp>,
    /// The number of draft and queued cards, on any date.
    pub waiting: usize,
    pub last_booked: Option<Date>,
    /// The cards that wait for `verify` or a person.
    pub unknown: Vec<CardId>,
    /// The cards that expired within the last week, and so did not go out.
    pub expired: Vec<CardId>,
    /// Empty for an agent's quota with no rule, which counts nothing.
    pub days: Vec<Day>,
}

/// Its figures are in the quota's measure.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Day {
    pub date: Date,
    /// Done, started, unknown or recorded.
    pub used: u64,
    /// Queued or draft.
    pub queued: u64,
    /// How much more fits on this date under every rule, if no other date gets any.
    pub free: u64,
    /// Counting stopped at `free`: more fits.
    pub free_or_more: bool,
    /// The cards on this date that have not ended.
    pub cards: Vec<(CardId, State)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Story {
    pub view: CardView,
    pub moves: Vec<Move>,
    /// Why a queued card cannot start at this moment.
    pub waits_because: Option<String>,
}

/// The accounts of `only`, or of every quota that is in the file or has been used.
pub(super) fn select<'a>(
    tx: &mut dyn Ledger,
    quotas: &'a Quotas,
    only: Option<&QuotaRef>,
) -> CoreResult<Vec<(LockedQuota<'a>, Vec<QuotaRef>)>> {
    let mut names = match only {
        Some(only) => vec![only.quota.clone()],
        None => tx.quota_names()?,
    };
    let in_file = quotas.rules.iter().filter(|(_, rules)| only.is_none() && !rules.is_empty());
    names.extend(in_file.map(|(name, _)| name.clone()));
    let mut selected = Vec::new();
    for locked in LockedQuota::open_all(tx, quotas, names)? {
        if let Some(only) = only.filter(|only| only.account.is_some()) {
            locked.check_form(tx, only)?;
        }
        let whole = QuotaRef { quota: locked.name.clone(), account: None };
        let mut accounts = locked.refs_of(only.unwrap_or(&whole));
        if accounts.is_empty() {
            accounts.push(whole);
        }
        selected.push((locked, accounts));
    }
    Ok(selected)
}

/// The calendar of each account of `only`, or of every quota: `days` days from `from` or today.
pub fn outlook(
    tx: &mut dyn Ledger,
    quotas: &Quotas,
    only: Option<&QuotaRef>,
    from: Option<Date>,
    days: u16,
) -> CoreResult<Vec<Outlook>> {
    if let Some(only) = only {
        quotas.get_or_agents(&only.quota)?;
    }
    let mut outlooks = Vec::new();
    for (locked, accounts) in select(tx, quotas, only)? {
        let Some(rules) = locked.rules else { continue };
        for to in accounts {
            let ledger = AccountLedger::open(tx, &locked, &to)?;
            let days = if rules.is_empty() { 0 } else { days };
            let dates = from.unwrap_or(locked.today).series(1.day()).take(days.into());
            let days = dates.map(|date| ledger.day(tx, date)).collect::<CoreResult<_>>()?;
            let cards = || ledger.entries.iter().map(|entry| &entry.card);
            let waiting = || cards().filter(|card| card.state.is_waiting());
            let unknown = cards().filter(|card| card.state == State::Unknown);
            outlooks.push(Outlook {
                rules: rules.clone(),
                zone: locked.calendar.zone.clone(),
                now: locked.now,
                today: locked.today,
                held_until: locked.held_until(&to),
                next_free: ledger.timeline.earliest(locked.now, Timestamp::MAX, 1),
                waiting: waiting().count(),
                last_booked: waiting().map(|card| card.date).max(),
                unknown: unknown.map(|card| card.id.clone()).collect(),
                expired: ledger.lately_expired(tx)?,
                days,
                quota: to,
            });
        }
    }
    Ok(outlooks)
}

impl AccountLedger<'_> {
    fn lately_expired(&self, tx: &mut dyn Ledger) -> CoreResult<Vec<CardId>> {
        let open = || self.entries.iter().map(|entry| &entry.card);
        let stored =
            tx.cards(&self.to, CardQuery::ExpiredAfter(before(self.locked.now, 7 * DAY)))?;
        let ended = stored.iter().filter(|card| open().all(|own| own.id != card.id));
        let mut expired: Vec<_> =
            ended.chain(open()).filter(|card| card.state == State::Expired).collect();
        expired.sort_by_key(|card| (card.date, card.turn));
        Ok(expired.into_iter().map(|card| card.id.clone()).collect())
    }

    fn day(&self, tx: &mut dyn Ledger, date: Date) -> CoreResult<Day> {
        let locked = self.locked;
        let period = period_of(locked, date);
        let open = self.entries.iter().filter(|entry| {
            entry.card.date == date
                && (entry.card.state.is_waiting() || entry.card.state.is_unsettled())
        });
        let waiting = open.clone().filter(|entry| entry.card.state.is_waiting());
        let again = self.second_counts.iter().filter(|(at, _)| period.contains(*at));
        let again: u64 = again.map(|(_, cost)| cost).sum();
        let (free, free_or_more) =
            self.timeline.free(period.start.max(locked.now), locked.last_instant_of(date));
        Ok(Day {
            date,
            used: tx.used(&self.to, locked.unit(), period)? + again,
            queued: waiting.map(|entry| locked.unit().of(entry.card.cost)).sum(),
            free,
            free_or_more,
            cards: open.map(|entry| (entry.card.id.clone(), entry.card.state)).collect(),
        })
    }
}

fn period_of(locked: &LockedQuota<'_>, date: Date) -> Period {
    let start = |date| locked.calendar.start_of(date);
    Period { start: start(date), end: start(date.saturating_add(1.day())) }
}

/// What an account has spent on one of its dates, and the quota's zone.
pub fn uses_on(
    tx: &mut dyn Ledger,
    quotas: &Quotas,
    to: &QuotaRef,
    date: Date,
) -> CoreResult<(Vec<Use>, Zone)> {
    let locked = LockedQuota::open(tx, quotas, &to.quota)?;
    Ok((tx.uses(to, UseQuery::During(period_of(&locked, date)))?, locked.calendar.zone.clone()))
}

/// Every card of `only`, or of every quota: account by account, in the order of their dates.
pub fn list_cards(
    tx: &mut dyn Ledger,
    quotas: &Quotas,
    only: Option<&QuotaRef>,
) -> CoreResult<Vec<CardView>> {
    let mut views = Vec::new();
    for (locked, accounts) in select(tx, quotas, only)? {
        for to in accounts {
            let mut ledger = AccountLedger::open(tx, &locked, &to)?;
            let open: HashSet<_> =
                ledger.entries.iter().map(|entry| entry.card.id.clone()).collect();
            let ended = tx.cards(&to, CardQuery::All)?.into_iter();
            ledger.entries.extend(ended.filter(|card| !open.contains(&card.id)).map(Entry::new));
            ledger.entries.sort_by_key(|entry| (entry.card.date, entry.card.at, entry.card.turn));
            let mut data: HashMap<_, _> = tx.card_data(&to, None)?.into_iter().collect();
            views.extend(ledger.entries.iter().map(|entry| CardView {
                data: data.remove(&entry.card.id).map(|data| data.current),
                ..ledger.bare_view(entry)
            }));
        }
    }
    Ok(views)
}

pub fn show_card(
    tx: &mut dyn Ledger,
    quotas: &Quotas,
    to: &QuotaRef,
    id: &CardId,
) -> CoreResult<Story> {
    let locked = LockedQuota::open(tx, quotas, &to.quota)?;
    let mut ledger = AccountLedger::open(tx, &locked, to)?;
    let index = ledger.require(tx, id)?;
    let entry = &ledger.entries[index];
    let mut moves = tx.story(to, id)?;
    moves.extend(entry.news.iter().cloned());
    let refusal = ledger.refuse_start(index).filter(|_| entry.card.state == State::Queued);
    let waits_because = refusal.map(|refusal| refusal.message);
    Ok(Story { view: ledger.view(tx, index)?, moves, waits_because })
}
