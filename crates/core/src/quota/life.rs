//! What a person, or a worker that offpeak does not run, does to a card.

use jiff::Timestamp;

use super::Refusal;
use super::account_ledger::{AccountLedger, Entry};
use super::locked::LockedQuota;
use crate::model::card::{Card, CardData, CardView, Source, State, Step};
use crate::model::error::CoreResult;
use crate::model::input::InputError;
use crate::model::name::{CardId, QuotaRef};
use crate::model::quota::Quotas;
use crate::model::text;
use crate::ports::ledger::{CardQuery, Ledger, StoredData, UseQuery};

const IN_THE_LEDGER: &str = "the ledger has its post";

#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    /// Lets a draft start, and replaces its data if there is any.
    Ready(Option<CardData>),
    Start,
    /// With `force`, also from a state in which it was never started.
    Done {
        source: Option<Source>,
        force: bool,
    },
    Requeue,
    Cancel,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Changed {
    pub view: CardView,
    /// It was so already. Saying a thing twice is no error, so that a script can be run again.
    pub already: bool,
    /// Its state is as it was, but it has been given other data or another source.
    pub was_edited: bool,
}

/// Makes `change`, with `note` as the reason in the card's history. A change that the card's state
/// does not allow is an input error, except that a start is refused.
pub fn change_card(
    tx: &mut dyn Ledger,
    quotas: &Quotas,
    to: &QuotaRef,
    id: &CardId,
    change: &Change,
    note: Option<&str>,
) -> CoreResult<Result<Changed, Refusal>> {
    let locked = match change {
        Change::Start | Change::Requeue => LockedQuota::open_for(tx, quotas, to)?,
        _ => LockedQuota::open(tx, quotas, &to.quota)?,
    };
    let mut ledger = AccountLedger::open(tx, &locked, to)?;
    let index = ledger.require(tx, id)?;
    let Card { state, run, date, moves, .. } = ledger.entries[index].card;
    let why = |command: &str| match note {
        Some(note) => format!("by `card {command}`: {}", text::printable(note)),
        None => format!("by `card {command}`"),
    };
    let allowed = match (change, state) {
        (Change::Start, _) => match ledger.start(tx, index, None)? {
            Ok(()) => true,
            Err(refusal) => return Ok(Err(refusal)),
        },
        (Change::Ready(_), State::Expired) => {
            return Ok(Err(Refusal::firm(format!(
                "card {id} expired when {date} passed; `offpeak card requeue` books it again"
            ))));
        }
        (Change::Ready(data), _) => ledger.make_ready(tx, index, data.as_ref(), &why("ready"))?,
        (Change::Done { source, force }, _) => {
            ledger.finish(tx, index, source.as_ref(), *force, &why("done"))?
        }
        (Change::Requeue, State::Queued) | (Change::Cancel, State::Cancelled) => true,
        (Change::Requeue, State::Expired) => ledger.revive(tx, index, &why("requeue"))?,
        // The run that holds it may be posting at this moment.
        (Change::Requeue, State::Started) if run.is_some() => false,
        (Change::Requeue, _) => ledger.advance(tx, index, Step::Requeue, &why("requeue"))?,
        (Change::Cancel, _) => ledger.advance(tx, index, Step::Cancel, &why("cancel"))?,
    };
    if !allowed {
        return Err(not_allowed(&ledger.entries[index].card, change).into());
    }
    let already = ledger.entries[index].card.state == state;
    let was_edited = already && ledger.entries[index].card.moves > moves;
    ledger.save(tx)?;
    let mut ledger = AccountLedger::open(tx, &locked, to)?;
    ledger.save(tx)?;
    let index = ledger.require(tx, id)?;
    Ok(Ok(Changed { view: ledger.view(tx, index)?, already, was_edited }))
}

/// Notes where `run` posted the card that it started, so that a ledger's row for it counts once.
pub fn set_card_source(
    tx: &mut dyn Ledger,
    quotas: &Quotas,
    to: &QuotaRef,
    id: &CardId,
    run: i64,
    source: &Source,
) -> CoreResult<()> {
    let locked = LockedQuota::open(tx, quotas, &to.quota)?;
    let mut ledger = AccountLedger::without_cards(tx, &locked, to)?;
    let Some(index) = ledger.find(tx, id)? else { return Ok(()) };
    if ledger.entries[index].card.run == Some(run) && ledger.take_source(index, source) {
        ledger.entries[index].tell(locked.now, format!("given its source by run {run}"));
        ledger.save(tx)?;
        ledger.write_use(tx, index)?;
        if ledger.drop_twin(tx, index)? {
            ledger.advance(tx, index, Step::Finish, IN_THE_LEDGER)?;
        }
    }
    Ok(())
}

fn not_allowed(card: &Card, change: &Change) -> InputError {
    let goal = match change {
        Change::Ready(Some(_)) => "given new data",
        Change::Ready(None) => "made ready",
        Change::Start => "started",
        Change::Done { .. } => "marked done",
        Change::Requeue => "requeued",
        Change::Cancel => "cancelled",
    };
    let hint = match (change, card.state, card.run) {
        (Change::Done { .. }, ..) => {
            "call `offpeak card start` before posting; if it went out without that, add --force"
        }
        (_, State::Started, Some(_)) => "a run is working on it: wait until that run has ended",
        (_, State::Started | State::Unknown, _) => {
            "settle it with `offpeak card done`, or `offpeak card requeue` if it was not posted"
        }
        (_, State::Draft, _) => "`offpeak card ready` lets it start",
        (_, State::Expired, _) => "it holds no date; `offpeak card requeue` books it again",
        _ => "an id is used once: add a card with a new id",
    };
    let state = if card.state == State::Draft { "a draft" } else { card.state.as_str() };
    InputError::new(format!("card {} is {state}, so it cannot be {goal}", card.id)).with_hint(hint)
}

impl AccountLedger<'_> {
    /// As `find`, for a card that a person named.
    pub(super) fn require(&mut self, tx: &mut dyn Ledger, id: &CardId) -> CoreResult<usize> {
        if let Some(index) = self.find(tx, id)? {
            return Ok(index);
        }
        let ids = self.entries.iter().map(|entry| entry.card.id.as_str());
        let mut hint = match text::closest(id.as_str(), ids) {
            Some(meant) => format!("did you mean {}?", text::quoted(meant)),
            None => format!("`offpeak card list {}` shows its cards", self.to.quota),
        };
        for other in self.locked.refs() {
            if !tx.cards(&other, CardQuery::Named(id))?.is_empty() {
                hint = format!("`{other}` has one");
            }
        }
        let message = format!("{} has no card {}", self.to, text::quoted(id.as_str()));
        Err(InputError::new(message).with_hint(hint).into())
    }

    /// Starts the card for `run`, or for an outside worker, if the rules admit it at this moment.
    pub(super) fn start(
        &mut self,
        tx: &mut dyn Ledger,
        index: usize,
        run: Option<i64>,
    ) -> CoreResult<Result<(), Refusal>> {
        if let Some(refusal) = self.refuse_start(index) {
            return self.save(tx).map(|()| Err(refusal));
        }
        self.entries[index].card.run = run;
        let why = run.map_or("by `card start`".into(), |run| format!("by run {run}"));
        self.advance(tx, index, Step::Start, &why).map(|_| Ok(()))
    }

    fn make_ready(
        &mut self,
        tx: &mut dyn Ledger,
        index: usize,
        data: Option<&CardData>,
        why: &str,
    ) -> CoreResult<bool> {
        let (now, entry) = (self.locked.now, &mut self.entries[index]);
        let stored = tx.card_data(&self.to, Some(&entry.card.id))?.pop().map(|(_, data)| data);
        let new_data = data
            .filter(|data| !stored.as_ref().is_some_and(|old| old.current.means_the_same(data)));
        if !entry.card.state.is_waiting() {
            return Ok(entry.card.state.is_spent() && new_data.is_none());
        }
        entry.card.ready = true;
        let stepped = entry.step(Step::Ready, now, why);
        if let Some(data) = new_data {
            let data =
                StoredData { first: stored.and_then(|old| old.first), current: data.clone() };
            tx.put_card_data(&self.to, &entry.card.id, &data)?;
            if !stepped {
                entry.tell(now, format!("given new data {why}"));
            }
        }
        Ok(true)
    }

    /// Gives the card its source, in memory, and says whether that is a change.
    fn take_source(&mut self, index: usize, source: &Source) -> bool {
        self.entries[index].card.source.replace(source.clone()).as_ref() != Some(source)
    }

    /// The user's ledger may have been read between the post and the call that gives its source. This
    /// drops the use of that row, and brings back the cards that it moved. Says whether there was one.
    fn drop_twin(&self, tx: &mut dyn Ledger, index: usize) -> CoreResult<bool> {
        let card = &self.entries[index].card;
        let Some(source) = &card.source else { return Ok(false) };
        let mut rows = tx.uses(&self.to, UseQuery::Named(source.as_str()))?;
        rows.extend(tx.uses(&self.to, UseQuery::Sourced(source.as_str()))?);
        for row in rows {
            // Other posts may share a source, such as the name of a script.
            let is_twin = row.id == source.as_str() && row.source.as_ref() == Some(source)
                || card.started_at.is_some_and(|start| row.noted_at >= start);
            let named = tx.cards(&self.to, CardQuery::KnownAs(&row.id))?;
            if is_twin && named.iter().all(|card| card.id.as_str() != row.id) {
                tx.drop_use(&self.to, &row.id)?;
                let free = |entry: &mut Entry| {
                    if entry.card.booked_at >= row.noted_at {
                        entry.freed = Some("a post had been counted twice");
                    }
                };
                Self::open_with(tx, self.locked, &self.to, free)?.save(tx)?;
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The user's own ledger has the card's post, made `at`.
    pub(super) fn note_post(
        &mut self,
        tx: &mut dyn Ledger,
        id: &CardId,
        at: Timestamp,
        source: Option<Source>,
    ) -> CoreResult<()> {
        let (locked, index) = (self.locked, self.require(tx, id)?);
        let entry = &mut self.entries[index];
        if entry.card.state == State::Done {
            return Ok(());
        }
        if !entry.card.state.is_spent() {
            (entry.card.started_at, entry.card.date) = (Some(at), locked.calendar.date_of(at));
        }
        // Every later row with the card's source will be taken for this post.
        entry.card.source = entry.card.source.take().or(source.filter(Source::is_url));
        entry.step(Step::Vouch, locked.now, IN_THE_LEDGER);
        self.save(tx)?;
        self.write_use(tx, index)
    }

    fn finish(
        &mut self,
        tx: &mut dyn Ledger,
        index: usize,
        source: Option<&Source>,
        force: bool,
        why: &str,
    ) -> CoreResult<bool> {
        let is_new = source.is_some_and(|source| self.take_source(index, source));
        let entry = &mut self.entries[index];
        if entry.card.state != State::Done {
            if !self.advance(tx, index, if force { Step::Vouch } else { Step::Finish }, why)? {
                return Ok(false);
            }
        } else if is_new {
            entry.tell(self.locked.now, format!("given its source {why}"));
            self.save(tx)?;
            self.write_use(tx, index)?;
        }
        if is_new {
            self.drop_twin(tx, index)?;
        }
        Ok(true)
    }

    /// Books an expired card as if it were new, and without its pin.
    fn revive(&mut self, tx: &mut dyn Ledger, index: usize, why: &str) -> CoreResult<bool> {
        let (locked, turn) = (self.locked, self.next_turn());
        let opening = self.timeline.earliest(
            locked.now,
            Timestamp::MAX,
            locked.unit().of(self.entries[index].card.cost),
        );
        let card = &mut self.entries[index].card;
        (card.at, card.turn, card.booked_at) = (opening.unwrap_or(locked.now), turn, locked.now);
        (card.date, card.pinned) = (locked.calendar.date_of(card.at), false);
        let draft = !card.ready;
        self.entries[index].stored_booking = None;
        self.advance(tx, index, Step::Revive { draft }, why)
    }
}
