//! Booking a waiting card again, because a person says so.

use std::collections::HashMap;

use jiff::Timestamp;
use jiff::civil::Date;

use super::Refusal;
use super::account_ledger::{AccountLedger, Entry};
use super::booking::{Booked, Request, first_opening};
use super::locked::LockedQuota;
use super::timeline::Timeline;
use super::wanted::Wanted;
use crate::model::card::{Card, State};
use crate::model::error::CoreResult;
use crate::model::name::{CardId, QuotaRef};
use crate::model::quota::Quotas;
use crate::ports::ledger::Ledger;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Rebooking {
    /// The first date that will do. The default is today, or for `pin` alone the card's own.
    pub date: Option<Wanted>,
    /// Without it, a pinned card loses its pin.
    pub pin: bool,
    /// It goes ahead of the unpinned cards from that date on, and they slide.
    pub first: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Moved {
    pub booked: Booked,
    pub from: Date,
    /// How many other cards now have a later date.
    pub slid: usize,
}

/// Books a waiting card as if it were new. After a refusal, nothing has been written.
pub fn move_card(
    tx: &mut dyn Ledger,
    quotas: &Quotas,
    to: &QuotaRef,
    id: &CardId,
    rebooking: Rebooking,
) -> CoreResult<Result<Moved, Refusal>> {
    let horizon = quotas.get(&to.quota)?.horizon();
    let locked = LockedQuota::open_for(tx, quotas, to)?;
    let mut ledger = AccountLedger::without_cards(tx, &locked, to)?;
    let real_use = ledger.timeline.clone();
    ledger.add_open_cards(tx, |_| {})?;
    let index = ledger.require(tx, id)?;
    let card = ledger.entries[index].card.clone();
    if !card.state.is_waiting() {
        return Ok(Err(not_waiting(&card)));
    }
    let request = rebooking.request(&locked, to, &card);
    let from = request.not_before.or(request.date.map(|date| locked.calendar.start_of(date)));
    let from = from.unwrap_or(locked.now).max(locked.now);
    let gives_way = |entry: &Entry| {
        rebooking.first && !entry.card.pinned && entry.placed.is_some_and(|at| at >= from)
    };
    let others = || ledger.entries.iter().filter(|entry| entry.card.id != *id);
    let staying = with_cards(real_use.clone(), &locked, others().filter(|it| !gives_way(it)));
    let (at, passed_over) = match first_opening(&locked, &staying, &request, horizon) {
        Ok(opening) => opening,
        Err(refusal) => return Ok(Err(refusal)),
    };
    let before: HashMap<_, _> =
        others().map(|it| (it.card.id.clone(), (it.card.date, it.placed.is_some()))).collect();

    let mut turns = ledger.next_turn()..;
    let why = rebooking.story(card.date, passed_over.as_deref());
    let entry = &mut ledger.entries[index];
    (entry.card.pinned, entry.card.not_before) = (request.pin, request.not_before);
    entry.card.wanted = if request.pin { Some(locked.calendar.date_of(at)) } else { request.date };
    entry.book(&locked, at, turns.next().unwrap_or_default());
    entry.tell(locked.now, why);
    let sliding = ledger.entries.iter_mut().filter(|it| it.card.id != *id && gives_way(it));
    for (entry, turn) in sliding.zip(turns) {
        entry.book(&locked, entry.card.at.max(at), turn);
    }
    ledger.entries.sort_by_key(|entry| (entry.card.at, entry.card.turn));
    let unsettled = ledger.entries.iter().filter(|entry| entry.card.state.is_unsettled());
    ledger.timeline = with_cards(real_use, &locked, unsettled);
    ledger.rebook();

    let needs_room =
        |entry: &&Entry| before.get(&entry.card.id).is_none_or(|(_, had_room)| *had_room);
    if let Some(stranded) = ledger.entries.iter().filter(needs_room).find(|it| it.placed.is_none())
    {
        let Card { id: other, date, .. } = &stranded.card;
        let message = format!("card {id} is not moved: card {other} would have no room on {date}");
        return Ok(Err(Refusal::firm(message)));
    }
    let mut slid = 0;
    for entry in &mut ledger.entries {
        let Some((was, _)) = before.get(&entry.card.id).filter(|it| it.0 < entry.card.date) else {
            continue;
        };
        let why = format!("moved from {was}: card {id} was put first");
        // Booking it again may have told of the same move, as of one to a date that was full.
        match entry.news.last_mut().filter(|line| line.date == entry.card.date) {
            Some(line) => line.why = why,
            None => entry.tell(locked.now, why),
        }
        slid += 1;
    }
    ledger.save(tx)?;
    let index = ledger.require(tx, id)?;
    let booked = Booked::new(&locked, ledger.view(tx, index)?, passed_over);
    Ok(Ok(Moved { booked, from: card.date, slid }))
}

impl Rebooking {
    fn request(self, locked: &LockedQuota, to: &QuotaRef, card: &Card) -> Request {
        let own = (self.pin && !self.first).then_some((card.date, card.not_before));
        let (date, not_before) = self.date.map(|wanted| wanted.on(locked)).or(own).unzip();
        Request {
            date,
            not_before: not_before.flatten(),
            cost: Some(card.cost),
            pin: self.pin,
            ..Request::new(to.clone(), card.id.clone())
        }
    }

    fn story(self, from: Date, passed_over: Option<&str>) -> String {
        let first = if self.first { " --first" } else { "" };
        let pin = if self.pin { " --pin" } else { "" };
        let because = passed_over.map(|why| format!(" ({why})")).unwrap_or_default();
        format!("moved from {from} by `card move{first}{pin}`{because}")
    }
}

impl Entry {
    /// Gives it a booking that is stored, whatever the clock is suspected of.
    fn book(&mut self, locked: &LockedQuota, at: Timestamp, turn: i64) {
        let card = &mut self.card;
        (card.at, card.date, card.turn) = (at, locked.calendar.date_of(at), turn);
        (card.booked_at, card.changed_at) = (locked.now, locked.now);
        (self.stored_booking, self.must_write) = (None, true);
    }
}

/// `timeline` with the room that `entries` take.
fn with_cards<'e>(
    mut timeline: Timeline,
    locked: &LockedQuota,
    entries: impl Iterator<Item = &'e Entry>,
) -> Timeline {
    for entry in entries {
        let Card { state, pinned, date, started_at, .. } = entry.card;
        let cost = locked.unit().of(entry.card.cost);
        match (entry.placed, started_at) {
            (_, Some(at)) if state.is_unsettled() => timeline.note_unsettled(at, cost),
            (Some(at), _) => timeline.add_booking(at, cost),
            _ if state.is_waiting() && pinned => {
                timeline.keep_date(locked.calendar.start_of(date).max(locked.now), cost);
            }
            _ => {}
        }
    }
    timeline
}

fn not_waiting(Card { id, state, .. }: &Card) -> Refusal {
    let next = match state {
        State::Expired | State::Unknown => "; `offpeak card requeue` makes it wait again",
        _ => "",
    };
    Refusal::firm(format!("card {id} is {state}, and only a waiting card can be moved{next}"))
}
