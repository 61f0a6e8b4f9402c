//! What a supervised run asks of its quotas and cards.

use std::collections::{BTreeMap, HashSet};
use std::num::NonZeroU32;

use jiff::Timestamp;

use super::book::{Book, Entry};
use super::card::{State, Step};
use super::desk::{Desk, mixed_forms};
use super::ledger::{Attempt, CardQuery, Ledger, Use};
use super::rules::{Charge, Quotas};
use super::{QuotaResult, Refusal};
use crate::name::{CardId, QuotaRef};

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

impl Book<'_> {
    pub(super) fn work(&self, tx: &mut dyn Ledger, index: usize) -> QuotaResult<Work> {
        let view = self.view(tx, index)?;
        let data = view.data.map(|data| data.as_str().to_owned());
        Ok(Work { quota: view.quota, id: view.card.id, data })
    }

    /// Why `cost` cannot be spent now.
    fn refuse_charge(&self, cost: u64) -> Option<Refusal> {
        let desk = self.desk;
        let obstacle = self.timeline.obstacle(desk.now, cost)?;
        let opens_at = match obstacle.is_worth_waiting() {
            true => self.timeline.earliest(desk.now, Timestamp::MAX, cost),
            false => None,
        };
        Some(Refusal { message: obstacle.sentence(&self.to, &desk.calendar, desk.now), opens_at })
    }
}

fn desks_for<'a>(
    tx: &mut dyn Ledger,
    quotas: &'a Quotas,
    charges: &[Charge],
) -> QuotaResult<Vec<Desk<'a>>> {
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
    Desk::open_all(tx, quotas, charges.iter().map(|charge| charge.to.quota.clone()))
}

/// One book for each account, with all that is charged to it.
fn books_for<'a>(
    tx: &mut dyn Ledger,
    desks: &'a [Desk<'a>],
    charges: &[Charge],
) -> QuotaResult<Vec<(Book<'a>, NonZeroU32)>> {
    let mut costs: BTreeMap<&QuotaRef, NonZeroU32> = BTreeMap::new();
    for Charge { to, cost } in charges {
        costs.entry(to).and_modify(|sum| *sum = sum.saturating_add(cost.get())).or_insert(*cost);
    }
    let mut books = Vec::new();
    for desk in desks {
        for (to, cost) in costs.iter().filter(|(to, _)| to.quota == desk.name) {
            desk.check_form(tx, to)?;
            books.push((Book::open(tx, desk, to)?, *cost));
        }
    }
    Ok(books)
}

/// The refusal that lasts longest.
fn worst_refusal(books: &[(Book, NonZeroU32)]) -> Option<Refusal> {
    let refusals = books.iter().filter_map(|(book, cost)| book.refuse_charge(cost.get().into()));
    refusals.max_by_key(|refusal| refusal.opens_at.unwrap_or(Timestamp::MAX))
}

/// Whether all of `charges` fit now. Writes nothing.
pub fn room(
    tx: &mut dyn Ledger,
    quotas: &Quotas,
    charges: &[Charge],
) -> QuotaResult<Option<Refusal>> {
    let desks = desks_for(tx, quotas, charges)?;
    Ok(worst_refusal(&books_for(tx, &desks, charges)?))
}

/// Records use by run `run` at the store's now, all or nothing.
pub fn charge(
    tx: &mut dyn Ledger,
    quotas: &Quotas,
    charges: &[Charge],
    run: i64,
) -> QuotaResult<Result<(), Refusal>> {
    let desks = desks_for(tx, quotas, charges)?;
    let mut books = books_for(tx, &desks, charges)?;
    // Even a refusal saves, or use from a wrong clock would count as today's for ever.
    for (book, _) in &mut books {
        book.save(tx)?;
    }
    if let Some(refusal) = worst_refusal(&books) {
        return Ok(Err(refusal));
    }
    let earlier = tx.charges_of(run)?.len();
    for (book, cost) in books {
        let now = book.desk.now;
        // The instant keeps the id unique when a ledger is carried to another store.
        let id = format!("run-{run}-{earlier}-{}", now.as_microsecond());
        let run = Some(run);
        book.remember(tx)?;
        let misdated = book.desk.misdating(tx, &book.to)?;
        let spent = Use { id, at: now, cost, run, source: None, noted_at: now, misdated };
        tx.add_uses(&book.to, &[spent])?;
    }
    Ok(Ok(()))
}

/// Takes back what `run` was charged. Works for a quota that is no longer in `quotas`.
pub fn refund(tx: &mut dyn Ledger, quotas: &Quotas, run: i64) -> QuotaResult<()> {
    let charged = tx.charges_of(run)?;
    for desk in Desk::open_all(tx, quotas, charged.iter().map(|(to, _)| to.quota.clone()))? {
        for (to, id) in charged.iter().filter(|(to, _)| to.quota == desk.name) {
            tx.drop_use(to, id)?;
            Book::open(tx, &desk, to)?.save(tx)?;
        }
    }
    Ok(())
}

/// The first due card of `source` (a bare name serves every account), or the one named `only`,
/// leaving out those that `attempt` has tried. Writes nothing.
pub fn next_card(
    tx: &mut dyn Ledger,
    quotas: &Quotas,
    source: &QuotaRef,
    only: Option<&CardId>,
    attempt: Option<Attempt<'_>>,
) -> QuotaResult<NextCard> {
    let desk = match source.account {
        Some(_) => Desk::open_for(tx, quotas, source)?,
        None => quotas.get(&source.quota).map(|_| Desk::open(tx, quotas, &source.quota))??,
    };
    let mut books = Vec::new();
    for to in desk.refs_of(source) {
        let (mut book, is_alone) = Book::open_to_start(tx, &desk, &to, only, attempt)?;
        if let Some(id) = only {
            book.find(tx, id)?;
        }
        let tried = attempt.filter(|_| !is_alone).map(|attempt| tx.cards_tried(&to, attempt));
        books.push((book, HashSet::<CardId>::from_iter(tried.transpose()?.unwrap_or_default())));
    }
    let turn = |entry: &Entry| {
        let placed = entry.placed.filter(|_| entry.card.state == State::Queued);
        (placed.unwrap_or(Timestamp::MAX), entry.card.at)
    };
    let firsts = books.iter().filter_map(|(book, tried)| {
        let was_tried = |entry: &Entry| tried.contains(&entry.card.id);
        let (index, entry) = (book.entries.iter().enumerate())
            .filter(|(_, entry)| match only {
                Some(id) => entry.card.id == *id,
                None => entry.card.state == State::Queued,
            })
            .filter(|(_, entry)| !was_tried(entry))
            .min_by_key(|(_, entry)| turn(entry))?;
        // A card that went back in the queue stays due, so the gap after it would never end.
        let is_behind = entry.obstacle.is_some_and(|obstacle| obstacle.follows(desk.now));
        let mut due = book.entries.iter().filter(|head| head.placed == Some(desk.now));
        Some((book, index, entry, due.find(|head| is_behind && was_tried(head))))
    });
    let first = firsts.min_by_key(|(_, _, entry, head)| (head.is_some(), turn(entry)));
    if let Some((book, index, entry, head)) = first {
        if let Some(head) = head {
            let (id, head) = (&entry.card.id, &head.card.id);
            return Ok(NextCard::None(format!("card {id} waits behind card {head}")));
        }
        return Ok(match book.refuse_start(index) {
            None => NextCard::Due(book.work(tx, index)?),
            Some(refusal) if only.is_some() || entry.card.date <= desk.today => {
                NextCard::Refused(refusal)
            }
            Some(refusal) => {
                NextCard::None(format!("no card of {source} is due: {}", refusal.message))
            }
        });
    }
    if let Some(id) = only.filter(|id| !books.iter().any(|(_, tried)| tried.contains(*id))) {
        return Ok(NextCard::Refused(Refusal::firm(format!("{source} has no card {id}"))));
    }
    let others = [State::Draft, State::Started, State::Unknown].into_iter().filter_map(|state| {
        let entries = books.iter().flat_map(|(book, _)| &book.entries);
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
    card: &Work,
    run: i64,
) -> QuotaResult<Result<(), Refusal>> {
    let desk = Desk::open_for(tx, quotas, &card.quota)?;
    let (mut book, _) = Book::open_to_start(tx, &desk, &card.quota, Some(&card.id), None)?;
    let Some(index) = book.find(tx, &card.id)? else {
        return Ok(Err(Refusal::firm(format!("{} has no card {}", card.quota, card.id))));
    };
    book.start(tx, index, Some(run))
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
    let desk = Desk::open(tx, quotas, &quota.quota)?;
    let mut book = Book::of_unsettled(tx, &desk, quota, CardQuery::Named(id))?;
    let Some(index) = book.entries.iter().position(|entry| {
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
    book.advance(tx, index, step, why)?;
    if settlement == Settlement::Requeue {
        let mut book = Book::without_cards(tx, &desk, quota)?;
        if !book.has_room_for_all_due(tx)? {
            book.add_open_cards(tx, |_| {})?;
            book.save(tx)?;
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
) -> QuotaResult<Option<(Work, i64)>> {
    let desk = Desk::open(tx, quotas, &source.quota)?;
    for to in desk.refs_of(source) {
        let book = Book::of_unsettled(tx, &desk, &to, CardQuery::Unsettled)?;
        for (index, Entry { card, .. }) in book.entries.iter().enumerate() {
            let run = card.run.unwrap_or(0);
            if card.state == State::Unknown && is_wanted(&to, &card.id, run) {
                return Ok(Some((book.work(tx, index)?, run)));
            }
        }
    }
    Ok(None)
}
