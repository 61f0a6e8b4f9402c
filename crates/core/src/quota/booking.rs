//! Adding a card.

use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::Date;

use super::Refusal;
use super::account_ledger::{AccountLedger, Entry};
use super::locked::LockedQuota;
use super::timeline::Timeline;
use crate::model::amount::Cost;
use crate::model::card::{Card, CardData, CardView, Source, State};
use crate::model::duration;
use crate::model::error::CoreResult;
use crate::model::input::InputError;
use crate::model::name::{CardId, QuotaRef};
use crate::model::period::{Period, Unit};
use crate::model::quota::Quotas;
use crate::ports::ledger::{Ledger, StoredData, Use, UseQuery};

#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    pub to: QuotaRef,
    pub id: CardId,
    /// The first date that will do; today if there is none.
    pub date: Option<Date>,
    /// The first instant of that date that will do.
    pub not_before: Option<Timestamp>,
    pub cost: Option<Cost>,
    pub data: Option<CardData>,
    /// How long after that first date it may go.
    pub within: Option<Duration>,
    pub pin: bool,
    pub draft: bool,
}

impl Request {
    /// A ready card of cost 1, for the first open date.
    pub fn new(to: QuotaRef, id: CardId) -> Self {
        Self {
            to,
            id,
            date: None,
            not_before: None,
            cost: None,
            data: None,
            within: None,
            pin: false,
            draft: false,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Booked {
    pub view: CardView,
    /// The id was there already, and nothing changed.
    pub existing: bool,
    /// What kept it from the first date: `2026-09-02 is full: 1 done + 0 queued of 1 per day`.
    pub passed_over: Option<String>,
    /// The card's date, in the quota's calendar.
    pub day: Period,
    /// How a card that was there already is not what the request asked for.
    pub mismatches: Vec<Mismatch>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mismatch {
    /// It was cancelled or has expired, so it will not go out.
    Ended,
    /// With what was asked for.
    Date(Date, Option<Timestamp>),
    Pin,
    /// It is a draft, and a ready card was asked for.
    Draft,
}

impl Booked {
    pub(super) fn new(locked: &LockedQuota, view: CardView, passed_over: Option<String>) -> Self {
        let day = locked.calendar.period(Unit::Day, locked.calendar.start_of(view.card.date));
        Self { view, existing: false, passed_over, day, mismatches: Vec::new() }
    }
}

/// A script that is run again finds no mismatch, though its card has slid, been written or gone out.
fn mismatches(card: &Card, request: &Request) -> Vec<Mismatch> {
    if matches!(card.state, State::Cancelled | State::Expired) {
        return vec![Mismatch::Ended];
    }
    let is_other = |date: &Date| {
        card.wanted != Some(*date) && card.date != *date || card.not_before != request.not_before
    };
    let found = [
        request.date.filter(is_other).map(|date| Mismatch::Date(date, request.not_before)),
        (card.state.is_waiting() && card.pinned != request.pin).then_some(Mismatch::Pin),
        (card.state == State::Draft && !request.draft).then_some(Mismatch::Draft),
    ];
    found.into_iter().flatten().collect()
}

/// Books the first open date, and moves no other card to do so.
pub fn add_card(
    tx: &mut dyn Ledger,
    quotas: &Quotas,
    request: &Request,
) -> CoreResult<Result<Booked, Refusal>> {
    let horizon = quotas.get(&request.to.quota)?.horizon();
    request.cost.map(|cost| quotas.cost(&request.to.quota, cost)).transpose()?;
    let locked = LockedQuota::open_for(tx, quotas, &request.to)?;
    let mut ledger = AccountLedger::open(tx, &locked, &request.to)?;
    if let Some(index) = ledger.find(tx, &request.id)? {
        check_same(tx, &ledger.entries[index].card, request)?;
        ledger.save(tx)?;
        let found = Booked::new(&locked, ledger.view(tx, index)?, None);
        let mismatches = mismatches(&found.view.card, request);
        return Ok(Ok(Booked { existing: true, mismatches, ..found }));
    }
    let recorded = tx.uses(&request.to, UseQuery::Named(request.id.as_str()))?.pop();
    let existing = recorded.is_some();
    let (entry, passed_over) = match recorded {
        Some(recorded) => (already_done(&ledger, request, recorded), None),
        None => match first_opening(&locked, &ledger.timeline, request, horizon) {
            Ok((at, passed_over)) => (booked(&ledger, request, at, &passed_over), passed_over),
            Err(refusal) => return ledger.save(tx).map(|()| Err(refusal)),
        },
    };
    let view = CardView { data: request.data.clone(), ..ledger.bare_view(&entry) };
    ledger.entries.push(entry);
    ledger.remember(tx)?;
    ledger.save(tx)?;
    if let Some(data) = &request.data {
        let stored = StoredData { first: Some(data.clone()), current: data.clone() };
        tx.put_card_data(&request.to, &request.id, &stored)?;
    }
    Ok(Ok(Booked { existing, ..Booked::new(&locked, view, passed_over) }))
}

/// One id for two pieces of work would lose the second with no error.
fn check_same(tx: &mut dyn Ledger, card: &Card, request: &Request) -> CoreResult<()> {
    let differs = |what: String| {
        InputError::new(format!("card {} of {} was added with {what}", card.id, request.to))
            .with_hint("give new work a new id; `offpeak card ready --data` changes a card's data")
    };
    if request.cost.is_some_and(|cost| cost.usd() != card.cost.usd()) {
        return Err(differs(format!("a cost of {}", card.cost)).into());
    }
    if let Some(data) = &request.data {
        let stored = tx.card_data(&request.to, Some(&card.id))?.pop();
        if !stored.and_then(|(_, data)| data.first).is_some_and(|first| first.means_the_same(data))
        {
            return Err(differs("other data".into()).into());
        }
    }
    Ok(())
}

/// The instant to book, and what blocked the first date.
pub(super) fn first_opening(
    locked: &LockedQuota,
    timeline: &Timeline,
    request: &Request,
    horizon: Duration,
) -> Result<(Timestamp, Option<String>), Refusal> {
    let refuse = |problem: String| {
        Refusal::firm(format!("card {} cannot be booked on {}: {problem}", request.id, request.to))
    };
    let date = request.date.unwrap_or(locked.today);
    if request.pin && date < locked.today {
        return Err(refuse(format!("{date} has passed")));
    }
    let from = request.not_before.unwrap_or(locked.calendar.start_of(date)).max(locked.now);
    let horizon_words = format!("the quota's horizon of {}", duration::exact(horizon));
    let mut bound = (locked.within(locked.now, horizon), format!("within {horizon_words}"));
    if from > bound.0 {
        return Err(refuse(format!("{date} is beyond {horizon_words}")));
    }
    if let Some(within) = request.within {
        bound =
            bound.min((locked.within(from, within), format!("within {}", duration::exact(within))));
    }
    if request.pin {
        bound = bound.min((locked.last_instant_of(date), format!("on {date}")));
    }
    let cost = locked.unit().of(request.cost.unwrap_or(Cost::ONE));
    let obstacle = timeline.obstacle(from, cost);
    let passed_over = obstacle.map(|obstacle| obstacle.clause(locked));
    let (last, bound_words) = bound;
    match timeline.earliest(from, Timestamp::MAX, cost) {
        Some(at) if at <= last => Ok((at, passed_over)),
        Some(at) => Err(refuse(format!(
            "no room {bound_words} ({}); the first open date is {}",
            passed_over.unwrap_or_default(),
            locked.calendar.date_of(at)
        ))),
        None => Err(refuse(passed_over.unwrap_or_default())),
    }
}

fn new_card(ledger: &AccountLedger, request: &Request, at: Timestamp) -> Card {
    let locked = ledger.locked;
    let date = locked.calendar.date_of(at);
    let cost = request.cost.unwrap_or(Cost::ONE);
    Card {
        id: request.id.clone(),
        state: if request.draft { State::Draft } else { State::Queued },
        cost: locked.unit().cost(cost).unwrap_or(cost),
        ready: !request.draft,
        pinned: request.pin,
        wanted: if request.pin { Some(date) } else { request.date },
        not_before: request.not_before,
        date,
        at,
        turn: ledger.next_turn(),
        booked_at: locked.now,
        changed_at: locked.now,
        started_at: None,
        run: None,
        source: None,
        moves: 0,
    }
}

fn booked(
    ledger: &AccountLedger,
    request: &Request,
    at: Timestamp,
    passed_over: &Option<String>,
) -> Entry {
    let mut entry = Entry { placed: Some(at), ..Entry::new(new_card(ledger, request, at)) };
    let verb = if request.pin { "pinned" } else { "booked" };
    let why = passed_over.as_ref().map_or(verb.into(), |why| format!("{verb} ({why})"));
    entry.tell(ledger.locked.now, why);
    entry
}

/// The ledger has this id as use made elsewhere, so the card must not post it again.
fn already_done(ledger: &AccountLedger, request: &Request, recorded: Use) -> Entry {
    let mut entry = Entry::new(Card {
        state: State::Done,
        started_at: Some(recorded.at),
        source: recorded.source.filter(Source::is_url),
        ..new_card(ledger, request, recorded.at)
    });
    entry.tell(ledger.locked.now, "use with this id was already recorded");
    entry
}

impl AccountLedger<'_> {
    /// The position after every open card's.
    pub(super) fn next_turn(&self) -> i64 {
        self.entries.iter().map(|entry| entry.card.turn + 1).max().unwrap_or(0)
    }
}
