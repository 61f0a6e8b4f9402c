//! The open cards and recent use of one account, brought up to the present in memory.

use jiff::Timestamp;
use jiff::civil::Date;

use super::Refusal;
use super::locked::LockedQuota;
use super::obstacle::Obstacle;
use super::timeline::Timeline;

use crate::model::card::{Card, CardView, Move, State, Step};
use crate::model::clock::{after, before};
use crate::model::duration::HOUR;
use crate::model::error::CoreResult;
use crate::model::name::{CardId, QuotaRef};
use crate::model::period::Period;
use crate::model::quota::Rules;
use crate::ports::ledger::{CardQuery, Ledger, Use, UseQuery};

pub(super) struct AccountLedger<'a> {
    pub locked: &'a LockedQuota<'a>,
    pub to: QuotaRef,
    /// Sorted by `turn`.
    pub entries: Vec<Entry>,
    /// Real use, and every waiting card at the instant it would start.
    pub timeline: Timeline,
    /// Use whose `misdated` is to be written.
    pub changed_use: Vec<Use>,
    /// The instant and cost of the use that also counts at a second instant.
    pub second_counts: Vec<(Timestamp, u64)>,
}

pub(super) struct Entry {
    pub card: Card,
    /// When a waiting card may start, which is now at the earliest. `None` if it has no room.
    pub placed: Option<Timestamp>,
    /// What keeps it from starting when it was booked to.
    pub obstacle: Option<Obstacle>,
    /// Why it may move to an earlier booking, which otherwise never happens.
    pub freed: Option<&'static str>,
    /// The lines of its history that are not written yet.
    pub news: Vec<Move>,
    pub must_write: bool,
    /// Its booking in the store, if the one in `card` holds only for as long as this clock does.
    pub stored_booking: Option<Booking>,
}

/// The fields of a [`Card`] that say when it goes.
#[derive(Clone, Copy)]
pub(super) struct Booking {
    date: Date,
    at: Timestamp,
    turn: i64,
    booked_at: Timestamp,
}

impl Entry {
    pub fn new(card: Card) -> Self {
        let news = Vec::new();
        Self {
            card,
            placed: None,
            obstacle: None,
            freed: None,
            news,
            must_write: false,
            stored_booking: None,
        }
    }

    pub fn keep_stored_booking(&mut self) {
        let Card { date, at, turn, booked_at, .. } = self.card;
        self.stored_booking.get_or_insert(Booking { date, at, turn, booked_at });
    }

    /// The card as it is to be stored. One that has started has the date on which it did.
    fn stored(&self) -> Card {
        let card = self.card.clone();
        let Some(Booking { date, at, turn, booked_at }) = self.stored_booking else { return card };
        Card {
            date: if card.state.is_spent() { card.date } else { date },
            at,
            turn,
            booked_at,
            ..card
        }
    }

    /// Whether a run that comes `at` that time waits for the card, which is `placed` later that day.
    pub fn is_worth_waiting(&self, timeline: &Timeline, at: Timestamp, placed: Timestamp) -> bool {
        let is_early = self.card.not_before.is_some_and(|time| at < time);
        // What is still there at the card's own time is its own booking.
        let delays_it = |it: &Obstacle| !is_early && it.clears().is_some_and(|end| end <= placed);
        let at_present = || timeline.obstacle(at, 1).filter(delays_it);
        self.obstacle.or_else(at_present).is_none_or(Obstacle::is_worth_waiting)
    }

    /// Adds a line to the card's history.
    pub fn tell(&mut self, now: Timestamp, why: impl Into<String>) {
        let date = self.stored().date;
        let card = &mut self.card;
        card.moves += 1;
        card.changed_at = now;
        self.must_write = true;
        self.news.push(Move {
            card: card.id.clone(),
            number: card.moves,
            at: now,
            state: card.state,
            date,
            why: why.into(),
        });
    }

    /// Takes `step`, if the card's state allows it.
    pub fn step(&mut self, step: Step, now: Timestamp, why: impl Into<String>) -> bool {
        let Some(state) = self.card.state.after(step) else { return false };
        self.card.state = state;
        self.tell(now, why);
        true
    }
}

impl<'a> AccountLedger<'a> {
    pub fn open(
        tx: &mut dyn Ledger,
        locked: &'a LockedQuota<'a>,
        to: &QuotaRef,
    ) -> CoreResult<Self> {
        Self::open_with(tx, locked, to, |_| {})
    }

    /// Lets `prepare` see each card before it is booked again.
    pub fn open_with(
        tx: &mut dyn Ledger,
        locked: &'a LockedQuota<'a>,
        to: &QuotaRef,
        prepare: impl Fn(&mut Entry),
    ) -> CoreResult<Self> {
        let mut ledger = Self::without_cards(tx, locked, to)?;
        ledger.add_open_cards(tx, prepare)?;
        Ok(ledger)
    }

    /// For settling: it has only the unsettled cards among those of `query`, and knows no bookings.
    pub fn of_unsettled(
        tx: &mut dyn Ledger,
        locked: &'a LockedQuota<'a>,
        to: &QuotaRef,
        query: CardQuery<'_>,
    ) -> CoreResult<Self> {
        let (mut ledger, mut cards) = (Self::without_cards(tx, locked, to)?, tx.cards(to, query)?);
        cards.retain(|card| card.state.is_unsettled());
        ledger.add_cards(tx, cards, |_| {})?;
        Ok(ledger)
    }

    pub fn without_cards(
        tx: &mut dyn Ledger,
        locked: &'a LockedQuota<'a>,
        to: &QuotaRef,
    ) -> CoreResult<Self> {
        let no_rules = Rules::default();
        let rules = locked.rules.unwrap_or(&no_rules);
        let mut ledger = Self {
            locked,
            to: to.clone(),
            entries: Vec::new(),
            timeline: Timeline::new(rules, locked.calendar.clone(), locked.held_until(to)),
            changed_use: Vec::new(),
            second_counts: Vec::new(),
        };
        if locked.rules.is_some() {
            ledger.load_use(tx, rules)?;
        }
        Ok(ledger)
    }

    pub fn add_open_cards(
        &mut self,
        tx: &mut dyn Ledger,
        prepare: impl Fn(&mut Entry),
    ) -> CoreResult<()> {
        let mut cards = tx.cards(&self.to, CardQuery::Open)?;
        cards.extend(tx.cards(&self.to, CardQuery::ExpiredAfter(self.locked.now))?);
        self.add_cards(tx, cards, prepare)
    }

    /// Adds cards to a ledger that has none yet, and books them again.
    pub fn add_cards(
        &mut self,
        tx: &mut dyn Ledger,
        mut cards: Vec<Card>,
        prepare: impl Fn(&mut Entry),
    ) -> CoreResult<()> {
        cards.sort_by(|a, b| (a.at, a.turn, &a.id).cmp(&(b.at, b.turn, &b.id)));
        self.entries = cards.into_iter().map(Entry::new).collect();
        self.undo_future_changes(tx)?;
        self.entries.sort_by_key(|entry| entry.card.at);
        let is_provisional = self.is_provisional();
        for entry in &mut self.entries {
            if entry.stored_booking.is_none() {
                if self.locked.may_bring_forward(&entry.card) {
                    prepare(entry);
                }
                age(entry, self.locked);
            }
            if is_provisional && entry.card.state.is_waiting() && entry.freed.is_none() {
                entry.keep_stored_booking();
            }
            if let Some(at) = entry.card.started_at.filter(|_| entry.card.state.is_unsettled()) {
                self.timeline.note_unsettled(at, self.locked.unit().of(entry.card.cost));
            }
        }
        self.rebook();
        Ok(())
    }

    /// Reads no more than the rules can see, so the length of the past costs nothing.
    fn load_use(&mut self, tx: &mut dyn Ledger, rules: &Rules) -> CoreResult<()> {
        let locked = self.locked;
        let near = before(locked.now, rules.reach());
        // Further back only the current periods matter, and a total serves for each.
        let starts = rules.per.keys().map(|unit| locked.calendar.period(*unit, locked.now).start);
        let mut edges: Vec<_> = starts.filter(|start| *start < near).chain([near]).collect();
        edges.sort();
        edges.dedup();
        let mut amounts = Vec::new();
        for pair in edges.windows(2) {
            let total = tx.used(&self.to, rules.unit, Period { start: pair[0], end: pair[1] })?;
            amounts.extend((total > 0).then_some((pair[0], total)));
        }
        amounts.extend(tx.amounts(&self.to, rules.unit, near)?);
        self.count_misdated_use(tx, rules, amounts.last().map(|(at, _)| *at))?;
        amounts.extend(&self.second_counts);
        amounts.sort();
        for (at, cost) in amounts {
            self.timeline.add_use(at, cost);
        }
        Ok(())
    }

    /// Writes what has changed, and only that.
    pub fn save(&mut self, tx: &mut dyn Ledger) -> CoreResult<()> {
        for hold in self.locked.newly_misdated_holds() {
            tx.put_hold(&hold)?;
        }
        for row in std::mem::take(&mut self.changed_use) {
            tx.set_misdated(&self.to, &row)?;
        }
        let (mut cards, mut moves) = (Vec::new(), Vec::new());
        for entry in self.entries.iter_mut().filter(|entry| entry.must_write) {
            entry.must_write = false;
            moves.append(&mut entry.news);
            cards.push(entry.stored());
        }
        Ok(tx.put_cards(&self.to, &cards.iter().collect::<Vec<_>>(), &moves)?)
    }

    /// Notes that this account is in use, which also fixes the quota's zone.
    pub fn remember(&self, tx: &mut dyn Ledger) -> CoreResult<()> {
        if !self.locked.accounts.contains(&self.to.account) {
            tx.remember(&self.to, &self.locked.calendar.zone)?;
        }
        Ok(())
    }

    /// The index of the card, which is fetched if it has ended.
    pub fn find(&mut self, tx: &mut dyn Ledger, id: &CardId) -> CoreResult<Option<usize>> {
        if let Some(index) = self.entries.iter().position(|entry| entry.card.id == *id) {
            return Ok(Some(index));
        }
        let Some(card) = tx.cards(&self.to, CardQuery::Named(id))?.pop() else { return Ok(None) };
        self.entries.push(Entry::new(card));
        Ok(Some(self.entries.len() - 1))
    }

    /// Applies `step` and saves the ledger, keeping the card's use consistent with its state.
    /// Says whether the card's state allowed it.
    pub fn advance(
        &mut self,
        tx: &mut dyn Ledger,
        index: usize,
        step: Step,
        why: &str,
    ) -> CoreResult<bool> {
        let (now, entry) = (self.locked.now, &mut self.entries[index]);
        let was_spent = entry.card.state.is_spent();
        let Some(state) = entry.card.state.after(step) else { return Ok(false) };
        if state.is_spent() && !was_spent {
            (entry.card.started_at, entry.card.date) = (Some(now), self.locked.today);
        } else if !state.is_spent() {
            (entry.card.started_at, entry.card.run) = (None, None);
            if was_spent {
                // A wrong clock may have started it before its date, or on one that has not come.
                let booked = self.locked.calendar.date_of(entry.card.at);
                entry.card.date = entry.card.date.min(self.locked.today).max(booked);
                if entry.card.date != booked {
                    entry.card.booked_at = now;
                }
            }
        }
        entry.step(step, now, why);
        self.save(tx)?;
        if state.is_spent() != was_spent || self.entries[index].card.source.is_some() {
            self.write_use(tx, index)?;
        }
        Ok(true)
    }

    /// Makes the card's use agree with the card.
    pub fn write_use(&self, tx: &mut dyn Ledger, index: usize) -> CoreResult<()> {
        let card = &self.entries[index].card;
        let earlier = tx.uses(&self.to, UseQuery::Named(card.id.as_str()))?.pop();
        if earlier.is_some() {
            tx.drop_use(&self.to, card.id.as_str())?;
        }
        if let Some(at) = card.started_at {
            let (id, cost, noted_at) = (card.id.to_string(), card.cost, self.locked.now);
            let row = match earlier {
                Some(row) => row,
                None => {
                    let misdated = self.locked.misdating(tx, &self.to)?;
                    Use { id, at, cost, run: None, source: None, noted_at, misdated }
                }
            };
            tx.add_uses(&self.to, &[Use { source: card.source.clone(), ..row }])?;
        }
        Ok(())
    }

    /// Why the card may not start now. Its own booking is no obstacle to it.
    pub fn refuse_start(&self, index: usize) -> Option<Refusal> {
        let (locked, entry) = (self.locked, &self.entries[index]);
        let Card { id, state, date, .. } = &entry.card;
        let because = entry.obstacle.map_or(String::new(), |obstacle| {
            format!(" ({})", obstacle.sentence(&self.to, locked))
        });
        let firm = |problem: String| Some(Refusal::firm(format!("card {id} {problem}")));
        match (state, entry.placed) {
            (State::Queued, Some(placed)) if placed <= locked.now => None,
            (State::Queued, None) => firm(format!("has no room on {date}{because}")),
            (State::Queued, _) if *date > locked.today => {
                firm(format!("is booked for {date}{because}"))
            }
            (State::Queued, Some(placed)) => {
                let is_worth_waiting = entry.is_worth_waiting(&self.timeline, locked.now, placed);
                Some(Refusal {
                    message: format!(
                        "card {id} is not due until {}{because}",
                        locked.brief(placed)
                    ),
                    opens_at: is_worth_waiting.then_some(placed),
                })
            }
            (State::Draft, _) => firm("is still a draft".into()),
            (State::Unknown, _) => firm("is unknown: it may have been posted already".into()),
            (State::Started | State::Done, _) => firm(format!("is already {state}")),
            (State::Cancelled | State::Expired, _) => firm(format!("is {state}")),
        }
    }

    /// The card's current state, without its data.
    pub fn bare_view(&self, entry: &Entry) -> CardView {
        let card = entry.card.clone();
        let due = match entry.placed {
            _ if !card.state.is_waiting() => Some(card.at),
            // A card that is due now has been due since it was booked for.
            Some(placed) if placed <= self.locked.now => Some(card.at.min(placed)),
            placed => placed,
        };
        let zone = self.locked.calendar.zone.clone();
        CardView { quota: self.to.clone(), card, due, data: None, zone }
    }

    pub fn view(&self, tx: &mut dyn Ledger, index: usize) -> CoreResult<CardView> {
        let entry = &self.entries[index];
        let data = tx.card_data(&self.to, Some(&entry.card.id))?.pop();
        Ok(CardView { data: data.map(|(_, data)| data.current), ..self.bare_view(entry) })
    }
}

/// What the passing of time does to one card. Every reader works this out afresh. The sweep alone
/// writes it, so that it can report it.
fn age(entry: &mut Entry, locked: &LockedQuota) {
    let must_write = entry.must_write;
    let Card { state, date, pinned, run, .. } = entry.card;
    if (state == State::Draft || pinned) && date < locked.today && locked.rules.is_some() {
        let what = if state == State::Draft { "it was still a draft" } else { "it was pinned" };
        entry.step(Step::Expire, locked.now, format!("{date} passed, and {what}"));
    }
    if run.is_none() && has_had_its_hour(&entry.card, locked.now) {
        entry.step(Step::Doubt, locked.now, "its worker did not settle it within an hour");
    }
    entry.must_write = must_write;
}

/// Whether an outside worker has had its hour to settle a card.
fn has_had_its_hour(card: &Card, now: Timestamp) -> bool {
    let since = |start: Timestamp| if start > now { start.min(card.changed_at) } else { start };
    card.started_at.is_some_and(|start| after(since(start), HOUR) <= now)
}
