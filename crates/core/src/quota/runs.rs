//! What a supervised run asks of its quotas and cards.

use std::collections::{BTreeMap, HashSet};

use jiff::Timestamp;
use jiff::civil::Date;

use super::Refusal;
use super::account_ledger::{AccountLedger, Entry};
use super::locked::{LockedQuota, mixed_forms};
use crate::model::amount::Cost;
use crate::model::card::{Card, State, Step};
use crate::model::error::CoreResult;
use crate::model::name::{CardId, QuotaRef};
use crate::model::quota::{Charge, Quotas};
use crate::ports::ledger::{Attempt, CardQuery, Ledger, Use};

/// A card as a run sees it.
#[derive(Clone, Debug, PartialEq)]
pub struct CardRef {
    pub quota: QuotaRef,
    pub id: CardId,
    /// The date that it is booked for, or started on.
    pub date: Date,
    pub started_at: Option<Timestamp>,
    pub data: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum NextCard {
    Due(CardRef),
    /// Its date has come, or it was named, but it may not start now.
    Refused(Refusal),
    /// No card is due. The text says what there is instead.
    None(String),
}

impl NextCard {
    /// The answer for two quotas together: a card that is due, or else the refusal that ends first.
    pub fn or(self, other: Self) -> Self {
        let end = |refusal: &Refusal| refusal.opens_at.unwrap_or(Timestamp::MAX);
        match (self, other) {
            (due @ Self::Due(_), _) | (_, due @ Self::Due(_)) => due,
            (Self::Refused(one), Self::Refused(other)) if end(&one) == end(&other) => {
                let message = format!("{}; {}", one.message, other.message);
                Self::Refused(Refusal { message, ..one })
            }
            (Self::Refused(one), Self::Refused(other)) => {
                Self::Refused(std::cmp::min_by_key(one, other, end))
            }
            (refused @ Self::Refused(_), _) | (_, refused @ Self::Refused(_)) => refused,
            (Self::None(one), Self::None(other)) => Self::None(format!("{one}; {other}")),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Settlement {
    Done,
    Requeue,
    Unknown,
}

impl AccountLedger<'_> {
    pub(super) fn work(&self, tx: &mut dyn Ledger, index: usize) -> CoreResult<CardRef> {
        let view = self.view(tx, index)?;
        let data = view.data.map(|data| data.as_str().to_owned());
        let Card { id, date, started_at, .. } = view.card;
        Ok(CardRef { quota: view.quota, id, date, started_at, data })
    }

    /// Why `cost` cannot be spent now.
    fn refuse_charge(&self, cost: Cost) -> Option<Refusal> {
        let (locked, cost) = (self.locked, self.locked.unit().of(cost));
        let (obstacle, opens_at) = self.timeline.refusal(locked.now, cost)?;
        Some(Refusal { message: obstacle.sentence(&self.to, locked), opens_at })
    }
}

pub(super) fn lock_quotas<'a>(
    tx: &mut dyn Ledger,
    quotas: &'a Quotas,
    charges: &[Charge],
) -> CoreResult<Vec<LockedQuota<'a>>> {
    for charge in charges {
        quotas.get(&charge.to.quota)?;
        let clashes = |other: &&Charge| {
            other.to.quota == charge.to.quota
                && other.to.account.is_some() != charge.to.account.is_some()
        };
        if let Some(other) = charges.iter().find(clashes) {
            return Err(mixed_forms(&other.to).into());
        }
    }
    LockedQuota::open_all(tx, quotas, charges.iter().map(|charge| charge.to.quota.clone()))
}

pub(super) fn costs_by_account(charges: &[Charge]) -> BTreeMap<&QuotaRef, Cost> {
    let mut costs: BTreeMap<&QuotaRef, Cost> = BTreeMap::new();
    for Charge { to, cost } in charges {
        costs.entry(to).and_modify(|sum| *sum = *sum + *cost).or_insert(*cost);
    }
    costs
}

/// One ledger for each account, with all that is charged to it.
pub(super) fn ledgers_for<'a>(
    tx: &mut dyn Ledger,
    locked_quotas: &'a [LockedQuota<'a>],
    charges: &[Charge],
) -> CoreResult<Vec<(AccountLedger<'a>, Cost)>> {
    let costs = costs_by_account(charges);
    let mut ledgers = Vec::new();
    for locked in locked_quotas {
        for (to, cost) in costs.iter().filter(|(to, _)| to.quota == locked.name) {
            locked.check_form(tx, to)?;
            ledgers.push((AccountLedger::open(tx, locked, to)?, *cost));
        }
    }
    Ok(ledgers)
}

/// The refusal that lasts longest.
fn worst_refusal(ledgers: &[(AccountLedger, Cost)]) -> Option<Refusal> {
    let refusals = ledgers.iter().filter_map(|(ledger, cost)| ledger.refuse_charge(*cost));
    refusals.max_by_key(|refusal| refusal.opens_at.unwrap_or(Timestamp::MAX))
}

/// Whether all of `charges` fit now. Writes nothing.
pub fn room(
    tx: &mut dyn Ledger,
    quotas: &Quotas,
    charges: &[Charge],
) -> CoreResult<Option<Refusal>> {
    let locked_quotas = lock_quotas(tx, quotas, charges)?;
    Ok(worst_refusal(&ledgers_for(tx, &locked_quotas, charges)?))
}

/// When each of `charges` has room again, even if that is in a later calendar period. `None` if one
/// never fits. Writes nothing.
pub fn next_room(
    tx: &mut dyn Ledger,
    quotas: &Quotas,
    charges: &[Charge],
) -> CoreResult<Option<Timestamp>> {
    let locked_quotas = lock_quotas(tx, quotas, charges)?;
    let ledgers = ledgers_for(tx, &locked_quotas, charges)?;
    Ok(ledgers.iter().try_fold(Timestamp::MIN, |latest, (ledger, cost)| {
        let room = ledger.timeline.earliest(
            ledger.locked.now,
            Timestamp::MAX,
            ledger.locked.unit().of(*cost),
        );
        Some(latest.max(room?))
    }))
}

/// Records use by run `run` at the store's now, all or nothing.
pub fn charge(
    tx: &mut dyn Ledger,
    quotas: &Quotas,
    charges: &[Charge],
    run: i64,
) -> CoreResult<Result<(), Refusal>> {
    let locked_quotas = lock_quotas(tx, quotas, charges)?;
    let mut ledgers = ledgers_for(tx, &locked_quotas, charges)?;
    // Even a refusal saves, or use from a wrong clock would count as today's for ever.
    for (ledger, _) in &mut ledgers {
        ledger.save(tx)?;
    }
    if let Some(refusal) = worst_refusal(&ledgers) {
        return Ok(Err(refusal));
    }
    let earlier = tx.charges_of(run)?.len();
    for (ledger, cost) in ledgers {
        let now = ledger.locked.now;
        let cost = quotas.cost(&ledger.to.quota, cost)?;
        // The instant keeps the id unique when a ledger is carried to another store.
        let id = format!("run-{run}-{earlier}-{}", now.as_microsecond());
        let run = Some(run);
        ledger.remember(tx)?;
        let misdated = ledger.locked.misdating(tx, &ledger.to)?;
        let spent = Use { id, at: now, cost, run, source: None, noted_at: now, misdated };
        tx.add_uses(&ledger.to, &[spent])?;
    }
    Ok(Ok(()))
}

/// The first due card of `source` (a bare name serves every account), or the one named `only`,
/// leaving out those that `attempt` has tried. Writes nothing.
pub fn next_card(
    tx: &mut dyn Ledger,
    quotas: &Quotas,
    source: &QuotaRef,
    only: Option<&CardId>,
    attempt: Option<Attempt<'_>>,
) -> CoreResult<NextCard> {
    let locked = match source.account {
        Some(_) => LockedQuota::open_for(tx, quotas, source)?,
        None => {
            quotas.get(&source.quota).map(|_| LockedQuota::open(tx, quotas, &source.quota))??
        }
    };
    let mut ledgers = Vec::new();
    for to in locked.refs_of(source) {
        let (mut ledger, is_alone) = AccountLedger::open_to_start(tx, &locked, &to, only, attempt)?;
        if let Some(id) = only {
            ledger.find(tx, id)?;
        }
        let tried = attempt.filter(|_| !is_alone).map(|attempt| tx.cards_tried(&to, attempt));
        ledgers
            .push((ledger, HashSet::<CardId>::from_iter(tried.transpose()?.unwrap_or_default())));
    }
    let turn = |entry: &Entry| {
        let placed = entry.placed.filter(|_| entry.card.state == State::Queued);
        (placed.unwrap_or(Timestamp::MAX), entry.card.at)
    };
    let firsts = ledgers.iter().filter_map(|(ledger, tried)| {
        let was_tried = |entry: &Entry| tried.contains(&entry.card.id);
        let (index, entry) = (ledger.entries.iter().enumerate())
            .filter(|(_, entry)| match only {
                Some(id) => entry.card.id == *id,
                None => entry.card.state == State::Queued,
            })
            .filter(|(_, entry)| !was_tried(entry))
            .min_by_key(|(_, entry)| turn(entry))?;
        // A card that went back in the queue stays due, so the gap after it would never end.
        let is_behind = entry.obstacle.is_some_and(|obstacle| obstacle.follows(locked.now));
        let mut due = ledger.entries.iter().filter(|head| head.placed == Some(locked.now));
        Some((ledger, index, entry, due.find(|head| is_behind && was_tried(head))))
    });
    let first = firsts.min_by_key(|(_, _, entry, head)| (head.is_some(), turn(entry)));
    if let Some((ledger, index, entry, head)) = first {
        if let Some(head) = head {
            let (id, head) = (&entry.card.id, &head.card.id);
            return Ok(NextCard::None(format!("card {id} waits behind card {head}")));
        }
        return Ok(match ledger.refuse_start(index) {
            None => NextCard::Due(ledger.work(tx, index)?),
            Some(refusal) if only.is_some() || entry.card.date <= locked.today => {
                NextCard::Refused(refusal)
            }
            Some(refusal) => {
                NextCard::None(format!("no card of {source} is due: {}", refusal.message))
            }
        });
    }
    if let Some(id) = only.filter(|id| !ledgers.iter().any(|(_, tried)| tried.contains(*id))) {
        return Ok(NextCard::Refused(Refusal::firm(format!("{source} has no card {id}"))));
    }
    let others = [State::Draft, State::Started, State::Unknown].into_iter().filter_map(|state| {
        let entries = ledgers.iter().flat_map(|(ledger, _)| &ledger.entries);
        let count = entries.filter(|entry| entry.card.state == state).count();
        (count > 0).then(|| format!("{count} {state}"))
    });
    Ok(NextCard::None(match others.collect::<Vec<_>>().join(", ") {
        others if others.is_empty() => format!("no card of {source} is due"),
        others => format!("no card of {source} is due ({others})"),
    }))
}

/// queued -> started for run `run`, checking the limit again. A run's card never goes stale by age.
pub fn start_card(
    tx: &mut dyn Ledger,
    quotas: &Quotas,
    card: &CardRef,
    run: i64,
) -> CoreResult<Result<(), Refusal>> {
    let locked = LockedQuota::open_for(tx, quotas, &card.quota)?;
    let (mut ledger, _) =
        AccountLedger::open_to_start(tx, &locked, &card.quota, Some(&card.id), None)?;
    let Some(index) = ledger.find(tx, &card.id)? else {
        return Ok(Err(Refusal::firm(format!("{} has no card {}", card.quota, card.id))));
    };
    ledger.start(tx, index, Some(run))
}

/// Settles a card that `run` started, if it is still `started` or `unknown` from that run; says
/// whether it was. `why` goes into its history. Works for a quota that is no longer in `quotas`.
pub fn settle_card(
    tx: &mut dyn Ledger,
    quotas: &Quotas,
    quota: &QuotaRef,
    id: &CardId,
    run: i64,
    settlement: Settlement,
    why: &str,
) -> CoreResult<bool> {
    let locked = LockedQuota::open(tx, quotas, &quota.quota)?;
    let mut ledger = AccountLedger::of_unsettled(tx, &locked, quota, CardQuery::Named(id))?;
    let Some(index) = ledger.entries.iter().position(|entry| {
        let card = &entry.card;
        // A worker that is within its hour may be posting at this moment.
        let is_ours = card.run.map_or(run == 0 && card.state == State::Unknown, |own| own == run);
        card.id == *id && card.state.is_unsettled() && is_ours
    }) else {
        return Ok(false);
    };
    let step = match settlement {
        Settlement::Done => Step::Finish,
        Settlement::Requeue => Step::Requeue,
        Settlement::Unknown => Step::Doubt,
    };
    ledger.advance(tx, index, step, why)?;
    if settlement == Settlement::Requeue {
        let mut ledger = AccountLedger::without_cards(tx, &locked, quota)?;
        if !ledger.has_room_for_all_due(tx)? {
            ledger.add_open_cards(tx, |_| {})?;
            ledger.save(tx)?;
        }
    }
    Ok(true)
}

/// The first `unknown` card of `source` that `is_wanted`, with the run that started it (0 for an
/// outside worker). Writes nothing.
pub fn unknown_card(
    tx: &mut dyn Ledger,
    quotas: &Quotas,
    source: &QuotaRef,
    is_wanted: impl Fn(&QuotaRef, &CardId, i64) -> bool,
) -> CoreResult<Option<(CardRef, i64)>> {
    let locked = LockedQuota::open(tx, quotas, &source.quota)?;
    for to in locked.refs_of(source) {
        let ledger = AccountLedger::of_unsettled(tx, &locked, &to, CardQuery::Unsettled)?;
        for (index, Entry { card, .. }) in ledger.entries.iter().enumerate() {
            let run = card.run.unwrap_or(0);
            if card.state == State::Unknown && is_wanted(&to, &card.id, run) {
                return Ok(Some((ledger.work(tx, index)?, run)));
            }
        }
    }
    Ok(None)
}
