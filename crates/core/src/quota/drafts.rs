//! Handing each draft to one writer, and taking it back.

use super::Refusal;
use super::account_ledger::AccountLedger;
use super::locked::LockedQuota;
use super::runs::{CardRef, NextCard};
use crate::model::card::{Card, State, Step};
use crate::model::cause::RunId;
use crate::model::error::{CoreResult, StoreResult};
use crate::model::name::{CardId, QuotaRef};
use crate::model::quota::Quotas;
use crate::ports::ledger::{Attempt, CardQuery, Ledger};

/// A card that an open run has.
#[derive(Clone, Debug, PartialEq)]
pub struct Claim {
    pub to: QuotaRef,
    pub id: CardId,
    pub run: RunId,
}

/// The draft of `sources` with the earliest date, or the one named `only`, leaving out those that
/// are claimed and those that `attempt` has tried. Writes nothing.
pub fn next_draft(
    tx: &mut dyn Ledger,
    quotas: &Quotas,
    sources: &[QuotaRef],
    only: Option<&CardId>,
    attempt: Attempt<'_>,
    claims: &[Claim],
) -> CoreResult<NextCard> {
    let mut first: Option<(_, CardRef)> = None;
    let (mut claimed, mut refusal) = (0, None);
    for source in sources {
        quotas.get(&source.quota)?;
        let locked = LockedQuota::open(tx, quotas, &source.quota)?;
        for to in locked.refs_of(source) {
            let mut ledger = AccountLedger::open(tx, &locked, &to)?;
            only.map(|id| ledger.find(tx, id)).transpose()?;
            let tried = tx.cards_tried(&to, attempt)?;
            let cards = ledger.entries.iter().map(|entry| &entry.card).enumerate();
            for (index, card) in cards.filter(|(_, card)| only.is_none_or(|id| *id == card.id)) {
                let Card { id, state, date, at, turn, .. } = card;
                let place = (*date, *at, *turn);
                let claim = claims.iter().find(|claim| claim.to == to && claim.id == *id);
                if *state != State::Draft {
                    refusal = only.map(|_| format!("card {id} is {state}, and not a draft"));
                } else if let Some(Claim { run, .. }) = claim {
                    claimed += 1;
                    refusal = only.map(|_| format!("card {id} is being written by run {run}"));
                } else if !tried.contains(id) && first.as_ref().is_none_or(|it| place < it.0) {
                    first = Some((place, ledger.work(tx, index)?));
                }
            }
        }
    }
    let names = sources.iter().map(ToString::to_string).collect::<Vec<_>>().join(" or ");
    Ok(match (first, only, claimed) {
        (Some((_, draft)), ..) => NextCard::Due(draft),
        (None, Some(id), _) => NextCard::Refused(Refusal::firm(
            refusal.unwrap_or_else(|| format!("{names} has no draft {id}")),
        )),
        (None, None, 0) => NextCard::None(format!("no draft of {names} is waiting")),
        (None, None, _) => {
            NextCard::None(format!("no draft of {names} is waiting ({claimed} being written)"))
        }
    })
}

/// Notes in the draft's history that `run` writes it. The claim itself is the run's row.
pub fn claim_draft(
    tx: &mut dyn Ledger,
    quotas: &Quotas,
    draft: &CardRef,
    run: RunId,
) -> CoreResult<Result<(), Refusal>> {
    let locked = LockedQuota::open(tx, quotas, &draft.quota.quota)?;
    let mut ledger = AccountLedger::open(tx, &locked, &draft.quota)?;
    let index = ledger.require(tx, &draft.id)?;
    let entry = &mut ledger.entries[index];
    if entry.card.state != State::Draft {
        return Ok(Err(Refusal::firm(format!("card {} is {}", draft.id, entry.card.state))));
    }
    entry.tell(locked.now, format!("claimed by run {run}, to be written"));
    ledger.save(tx).map(Ok)
}

/// Whether the card still waits for its content.
pub fn is_draft(tx: &mut dyn Ledger, to: &QuotaRef, id: &CardId) -> StoreResult<bool> {
    Ok(tx.cards(to, CardQuery::Named(id))?.pop().is_some_and(|card| card.state == State::Draft))
}

/// Records the end of a run that had this card, if the card was its draft. `why` goes into the
/// card's history. A card that was cancelled or made ready meanwhile is left as it is.
pub fn release_draft(
    tx: &mut dyn Ledger,
    quotas: &Quotas,
    (to, id): (&QuotaRef, &CardId),
    is_written: bool,
    why: &str,
) -> CoreResult<()> {
    let locked = LockedQuota::open(tx, quotas, &to.quota)?;
    if tx.cards(to, CardQuery::Named(id))?.pop().is_none_or(|card| card.ready) {
        return Ok(());
    }
    let mut ledger = AccountLedger::open(tx, &locked, to)?;
    let index = ledger.require(tx, id)?;
    let (now, entry) = (locked.now, &mut ledger.entries[index]);
    match (entry.card.state, is_written) {
        (State::Draft, true) => {
            entry.card.ready = true;
            entry.step(Step::Ready, now, why);
        }
        (State::Draft, false) => entry.tell(now, why),
        // `card requeue` will book it as it is, and nobody pays to write it again.
        (State::Expired, true) => {
            entry.card.ready = true;
            entry.tell(now, format!("{why}, but too late"));
        }
        _ => return Ok(()),
    }
    ledger.save(tx)
}
