//! Reading the ledger. Everything here shows what booking again would give, and writes nothing.

use std::collections::{HashMap, HashSet};

use jiff::civil::Date;
use jiff::{Timestamp, ToSpan};

use super::QuotaResult;
use super::book::{Book, Entry};
use super::card::{CardView, Move, State};
use super::desk::Desk;
use super::ledger::{CardQuery, Ledger};
use super::rules::{Quotas, Rules};
use crate::clock::before;
use crate::duration::DAY;
use crate::name::{CardId, QuotaRef};
use crate::period::Period;
use crate::zone::Zone;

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
    pub days: Vec<Day>,
}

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
) -> QuotaResult<Vec<(Desk<'a>, Vec<QuotaRef>)>> {
    let mut names = match only {
        Some(only) => vec![only.quota.clone()],
        None => tx.quota_names()?,
    };
    let in_file = quotas.rules.iter().filter(|(_, rules)| only.is_none() && !rules.is_empty());
    names.extend(in_file.map(|(name, _)| name.clone()));
    let mut selected = Vec::new();
    for desk in Desk::open_all(tx, quotas, names)? {
        if let Some(only) = only.filter(|only| only.account.is_some()) {
            desk.check_form(tx, only)?;
        }
        let whole = QuotaRef { quota: desk.name.clone(), account: None };
        let mut accounts = desk.refs_of(only.unwrap_or(&whole));
        if accounts.is_empty() {
            accounts.push(whole);
        }
        selected.push((desk, accounts));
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
) -> QuotaResult<Vec<Outlook>> {
    if let Some(only) = only {
        quotas.get(&only.quota)?;
    }
    let mut outlooks = Vec::new();
    for (desk, accounts) in select(tx, quotas, only)? {
        let Some(rules) = desk.rules else { continue };
        for to in accounts {
            let book = Book::open(tx, &desk, &to)?;
            let dates = from.unwrap_or(desk.today).series(1.day()).take(days.into());
            let days = dates.map(|date| book.day(tx, date)).collect::<QuotaResult<_>>()?;
            let cards = || book.entries.iter().map(|entry| &entry.card);
            let waiting = || cards().filter(|card| card.state.is_waiting());
            let unknown = cards().filter(|card| card.state == State::Unknown);
            outlooks.push(Outlook {
                rules: rules.clone(),
                zone: desk.calendar.zone.clone(),
                now: desk.now,
                today: desk.today,
                held_until: desk.held_until(&to),
                next_free: book.timeline.earliest(desk.now, Timestamp::MAX, 1),
                waiting: waiting().count(),
                last_booked: waiting().map(|card| card.date).max(),
                unknown: unknown.map(|card| card.id.clone()).collect(),
                expired: book.lately_expired(tx)?,
                days,
                quota: to,
            });
        }
    }
    Ok(outlooks)
}

impl Book<'_> {
    fn lately_expired(&self, tx: &mut dyn Ledger) -> QuotaResult<Vec<CardId>> {
        let open = || self.entries.iter().map(|entry| &entry.card);
        let stored = tx.cards(&self.to, CardQuery::ExpiredAfter(before(self.desk.now, 7 * DAY)))?;
        let ended = stored.iter().filter(|card| open().all(|own| own.id != card.id));
        let mut expired: Vec<_> =
            ended.chain(open()).filter(|card| card.state == State::Expired).collect();
        expired.sort_by_key(|card| (card.date, card.turn));
        Ok(expired.into_iter().map(|card| card.id.clone()).collect())
    }

    fn day(&self, tx: &mut dyn Ledger, date: Date) -> QuotaResult<Day> {
        let desk = self.desk;
        let start = desk.calendar.start_of(date);
        let period = Period { start, end: desk.calendar.start_of(date.saturating_add(1.day())) };
        let open = self.entries.iter().filter(|entry| {
            entry.card.date == date
                && (entry.card.state.is_waiting() || entry.card.state.is_unsettled())
        });
        let waiting = open.clone().filter(|entry| entry.card.state.is_waiting());
        let again = self.second_counts.iter().filter(|(at, _)| period.contains(*at));
        let again: u64 = again.map(|(_, cost)| cost).sum();
        let (free, free_or_more) =
            self.timeline.free(start.max(desk.now), desk.last_instant_of(date));
        Ok(Day {
            date,
            used: tx.used(&self.to, period)? + again,
            queued: waiting.map(Entry::cost).sum(),
            free,
            free_or_more,
            cards: open.map(|entry| (entry.card.id.clone(), entry.card.state)).collect(),
        })
    }
}

/// Every card of `only`, or of every quota: account by account, in the order of their dates.
pub fn list_cards(
    tx: &mut dyn Ledger,
    quotas: &Quotas,
    only: Option<&QuotaRef>,
) -> QuotaResult<Vec<CardView>> {
    let mut views = Vec::new();
    for (desk, accounts) in select(tx, quotas, only)? {
        for to in accounts {
            let mut book = Book::open(tx, &desk, &to)?;
            let open: HashSet<_> = book.entries.iter().map(|entry| entry.card.id.clone()).collect();
            let ended = tx.cards(&to, CardQuery::All)?.into_iter();
            book.entries.extend(ended.filter(|card| !open.contains(&card.id)).map(Entry::new));
            book.entries.sort_by_key(|entry| (entry.card.date, entry.card.at, entry.card.turn));
            let mut data: HashMap<_, _> = tx.card_data(&to, None)?.into_iter().collect();
            views.extend(book.entries.iter().map(|entry| CardView {
                data: data.remove(&entry.card.id).map(|data| data.current),
                ..book.bare_view(entry)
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
) -> QuotaResult<Story> {
    let desk = Desk::open(tx, quotas, &to.quota)?;
    let mut book = Book::open(tx, &desk, to)?;
    let index = book.require(tx, id)?;
    let entry = &book.entries[index];
    let mut moves = tx.story(to, id)?;
    moves.extend(entry.news.iter().cloned());
    let refusal = book.refuse_start(index).filter(|_| entry.card.state == State::Queued);
    let waits_because = refusal.map(|refusal| refusal.message);
    Ok(Story { view: book.view(tx, index)?, moves, waits_because })
}
