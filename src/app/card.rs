//! Booking, changing and reading cards. A broken jobs file must not hide cards or keep a post from
//! being recorded, so those operations fall back on the daemon's saved copy.

use offpeak_core::model::card::{CardView, State};
use offpeak_core::model::name::{CardId, QuotaRef};
use offpeak_core::quota::{self, Booked, Change, Changed, NextCard, Refusal, Request, Story, When};

use super::quota::{change_quota, open_to_read, recover_runs};
use crate::base::failure::{Failure, Kind, Result};
use crate::config;
use crate::config::globals::Globals;
use crate::runtime::machine::LocalMachine;

fn no_room(refusal: Refusal) -> Failure {
    Failure::new(Kind::NoRoom, refusal.message)
}

/// Books a card. `day` is resolved in the quota's calendar, and replaces `request.date`.
pub fn add(globals: &Globals, mut request: Request, day: Option<When>) -> Result<Booked> {
    let machine = LocalMachine::new(config::settings(globals)?)?;
    let (quotas, name) = (&machine.settings.policy.quotas, request.to.quota.clone());
    quotas.get(&name)?;
    let booked = change_quota(&machine, &name, |txn| {
        request.date =
            day.map(|day| quota::date_of(txn.tx, quotas, &request.to, day)).transpose()?;
        quota::add_card(txn.tx, quotas, &request)
    })?;
    booked.map_err(no_room)
}

pub fn change(
    globals: &Globals,
    to: &QuotaRef,
    id: &CardId,
    change: &Change,
    note: Option<&str>,
) -> Result<Changed> {
    let machine = LocalMachine::new(match change {
        Change::Done { .. } => config::settings_or_saved(globals),
        _ => config::settings(globals),
    }?)?;
    if !matches!(change, Change::Ready(_) | Change::Start) {
        recover_runs(&machine)?;
    }
    let changed = change_quota(&machine, &to.quota, |txn| {
        if !matches!(change, Change::Start) {
            txn.wake_daemon();
        }
        quota::change_card(txn.tx, &txn.policy.quotas, to, id, change, note)
    })?;
    changed.map_err(no_room)
}

/// Starts the first card of `of` that is due.
pub fn start_next(globals: &Globals, of: &QuotaRef) -> Result<Changed> {
    let machine = LocalMachine::new(config::settings(globals)?)?;
    let quotas = &machine.settings.policy.quotas;
    let started = change_quota(&machine, &of.quota, |txn| {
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
    let mut cards =
        open_to_read(globals)?.look(|txn| quota::list_cards(txn.tx, &txn.policy.quotas, only))?;
    cards.retain(|view| states.is_empty() || states.contains(&view.card.state));
    Ok(cards)
}

pub fn show(globals: &Globals, to: &QuotaRef, id: &CardId) -> Result<Story> {
    Ok(open_to_read(globals)?.look(|txn| quota::show_card(txn.tx, &txn.policy.quotas, to, id))?)
}
