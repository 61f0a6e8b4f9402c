//! Booking, changing and reading cards. A broken jobs file must not hide cards or keep a post from
//! being recorded, so those operations fall back on the daemon's saved copy.

use offpeak_core::advice::publishing::{self, NoSlot};
use offpeak_core::model::card::{CardView, State};
use offpeak_core::model::error::CoreResult;
use offpeak_core::model::input::InputError;
use offpeak_core::model::job::Job;
use offpeak_core::model::name::{CardId, QuotaRef};
use offpeak_core::model::schedule::{self, time_of_day};
use offpeak_core::model::text;
use offpeak_core::ports::ledger::CardQuery;
use offpeak_core::ports::transaction::Transaction;
use offpeak_core::quota::{
    self, Booked, Change, Changed, Moved, Need, NextCard, Rebooking, Refusal, Request, Story,
    Wanted, When,
};

use super::moment::days_from_today;
use super::quota::ledger::change_after_ledger;
use super::quota::{change_quota, open_to_read, recover_runs};
use crate::base::failure::{Failure, Kind, Result};
use crate::base::ledger_file::parse_when;
use crate::config::globals::Globals;
use crate::config::{self, Config};
use crate::runtime::machine::LocalMachine;

fn no_room(refusal: Refusal) -> Failure {
    Failure::new(Kind::NoRoom, refusal.message)
}

/// Reads `2026-12-24`, `tomorrow`, either with a time of day, a time of day alone, or an instant.
pub fn parse_date(typed: &str) -> Result<Wanted, InputError> {
    let folded = text::fold(typed);
    let whole = folded.trim();
    let (day, time) = whole.split_once(' ').map_or((whole, None), |(day, it)| (day, Some(it)));
    let time = time.map(|time| time_of_day(time.trim()));
    Ok(match (days_from_today(day), schedule::parse_date(day), time) {
        (Some(days), _, None) => Wanted::FromToday(days, None),
        (Some(days), _, Some(Some(time))) => Wanted::FromToday(days, Some(time)),
        (_, Ok(date), None) => Wanted::Date(date),
        (_, Ok(date), Some(Some(time))) => Wanted::Civil(date.to_datetime(time)),
        _ => match time_of_day(whole).ok_or_else(|| parse_when(whole)) {
            Ok(time) => Wanted::Next(time),
            Err(Ok(When::Date(date))) => Wanted::Date(date),
            Err(Ok(When::Civil(civil))) => Wanted::Civil(civil),
            Err(Ok(When::Instant(instant))) => Wanted::Instant(instant),
            Err(Err(error)) if whole.contains(':') => return Err(error),
            Err(_) => Wanted::Date(schedule::parse_date(typed)?),
        },
    })
}

/// The result of `card add` or `card move`.
pub struct Booking<T = Booked> {
    pub result: T,
    pub no_slot: Option<NoSlot>,
}

fn no_slot(publishers: &[Job], Booked { view, day, existing, .. }: &Booked) -> Option<NoSlot> {
    publishing::no_slot(publishers, view, *day).filter(|_| !existing)
}

/// Books a card. `wanted` is resolved in the quota's calendar, and replaces `request.date`.
pub fn add(globals: &Globals, mut request: Request, wanted: Option<Wanted>) -> Result<Booking> {
    let Config { settings, jobs } = config::with_publishers(globals)?;
    let machine = LocalMachine::new(settings)?;
    let (quotas, name) = (&machine.settings.policy.quotas, request.to.quota.clone());
    quotas.get(&name)?;
    let to = request.to.clone();
    let booked = change_after_ledger(&machine, Need::NewCard(&to), |txn| {
        let wanted = wanted.map(|wanted| wanted.resolve(txn.tx, quotas, &name)).transpose()?;
        (request.date, request.not_before) = (wanted.map(|it| it.0), wanted.and_then(|it| it.1));
        quota::add_card(txn.tx, quotas, &request)
    })?;
    let result = booked.map_err(no_room)?;
    Ok(Booking { no_slot: no_slot(&jobs, &result), result })
}

/// Refuses a card whose story has grown beyond the `seen` lines that the caller acts on.
pub fn require_unchanged(
    txn: &mut Transaction<'_>,
    to: &QuotaRef,
    id: &CardId,
    seen: Option<i64>,
) -> CoreResult<()> {
    let Some(seen) = seen else { return Ok(()) };
    match txn.tx.cards(to, CardQuery::Named(id))?.pop().filter(|card| card.moves > seen) {
        Some(card) => {
            let message = format!("card {id} has changed meanwhile; its state is {}", card.state);
            Err(InputError::new(message).into())
        }
        None => Ok(()),
    }
}

/// Books a waiting card again. For `seen`, see [`require_unchanged`].
pub fn move_card(
    globals: &Globals,
    to: &QuotaRef,
    id: &CardId,
    rebooking: Rebooking,
    seen: Option<i64>,
) -> Result<Booking<Moved>> {
    let Config { settings, jobs } = config::with_publishers(globals)?;
    let machine = LocalMachine::new(settings)?;
    machine.settings.policy.quotas.get(&to.quota)?;
    let moved = change_after_ledger(&machine, Need::Cards(&to.quota), |txn| {
        require_unchanged(txn, to, id, seen)?;
        txn.wake_daemon();
        quota::move_card(txn.tx, &txn.policy.quotas, to, id, rebooking)
    })?;
    let result = moved.map_err(no_room)?;
    Ok(Booking { no_slot: no_slot(&jobs, &result.booked), result })
}

/// For `seen`, see [`require_unchanged`].
pub fn change(
    globals: &Globals,
    to: &QuotaRef,
    id: &CardId,
    change: &Change,
    note: Option<&str>,
    seen: Option<i64>,
) -> Result<Changed> {
    let machine = LocalMachine::new(match change {
        Change::Done { .. } => config::settings_or_saved(globals),
        _ => config::settings(globals),
    }?)?;
    if !matches!(change, Change::Ready(_) | Change::Start) {
        recover_runs(&machine)?;
    }
    let work = |txn: &mut Transaction<'_>| {
        require_unchanged(txn, to, id, seen)?;
        if !matches!(change, Change::Start) {
            txn.wake_daemon();
        }
        quota::change_card(txn.tx, &txn.policy.quotas, to, id, change, note)
    };
    let changed = match change {
        Change::Start | Change::Requeue => {
            change_after_ledger(&machine, Need::Cards(&to.quota), work)
        }
        _ => change_quota(&machine, &to.quota, work),
    }?;
    changed.map_err(no_room)
}

/// Starts the first card of `of` that is due.
pub fn start_next(globals: &Globals, of: &QuotaRef) -> Result<Changed> {
    let machine = LocalMachine::new(config::settings(globals)?)?;
    let quotas = &machine.settings.policy.quotas;
    let started = change_after_ledger(&machine, Need::Cards(&of.quota), |txn| {
        match quota::next_card(txn.tx, quotas, of, None, None)? {
            NextCard::Due(work) => {
                quota::change_card(txn.tx, quotas, &work.quota, &work.id, &Change::Start, None)
            }
            NextCard::Refused(refusal) => Ok(Err(refusal)),
            NextCard::None(message) => Ok(Err(Refusal { message, opens_at: None })),
        }
    })?;
    started.map_err(no_room)
}

/// With no `states`, the cards in every state.
pub fn list(globals: &Globals, only: Option<&QuotaRef>, states: &[State]) -> Result<Vec<CardView>> {
    list_on(&open_to_read(globals)?, only, states)
}

/// As [`list`], for a store that is open.
pub fn list_on(
    machine: &LocalMachine,
    only: Option<&QuotaRef>,
    states: &[State],
) -> Result<Vec<CardView>> {
    let mut cards = machine.look(|txn| quota::list_cards(txn.tx, &txn.policy.quotas, only))?;
    cards.retain(|view| states.is_empty() || states.contains(&view.card.state));
    Ok(cards)
}

pub fn show(globals: &Globals, to: &QuotaRef, id: &CardId) -> Result<Story> {
    show_on(&open_to_read(globals)?, to, id)
}

/// As [`show`], for a store that is open.
pub fn show_on(machine: &LocalMachine, to: &QuotaRef, id: &CardId) -> Result<Story> {
    Ok(machine.look(|txn| quota::show_card(txn.tx, &txn.policy.quotas, to, id))?)
}
