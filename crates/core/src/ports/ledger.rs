//! The rows that the quota rules read and write.

use std::collections::BTreeMap;

use jiff::Timestamp;
use jiff::civil::Date;

use crate::model::amount::{Cost, Measure};
use crate::model::card::{Card, CardData, Move, Source};
use crate::model::error::StoreResult;
use crate::model::input::InputError;
use crate::model::name::{Account, CardId, JobName, QuotaName, QuotaRef};
use crate::model::period::Period;
use crate::model::zone::Zone;
use crate::ports::fleet::Fleet;

/// What is remembered of a quota from its use.
#[derive(Clone, Debug, PartialEq)]
pub struct Known {
    /// The zone that it was first used in.
    pub zone: Zone,
    pub accounts: Vec<Option<Account>>,
}

/// Something that was really spent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Use {
    /// Unique within its quota and account. A card's use has the card's id.
    pub id: String,
    pub at: Timestamp,
    pub cost: Cost,
    /// The run that was charged, and that a refund names.
    pub run: Option<i64>,
    pub source: Option<Source>,
    /// What the clock read when the row was written.
    pub noted_at: Timestamp,
    pub misdated: Option<Misdating>,
}

/// What is known of a use that a wrong clock may have dated. Its own date is never changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Misdating {
    /// When it was written, the store had already seen this later time.
    ContradictedBy(Timestamp),
    /// It counts at this instant too: when the clock was seen to have jumped.
    AlsoAt(Timestamp),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hold {
    /// With no account, it holds them all.
    pub on: QuotaRef,
    pub since: Timestamp,
    pub until: Timestamp,
    /// When it was first seen to have been set in the future.
    pub also_since: Option<Timestamp>,
}

/// One attempt at one slot of a job, in which each card is tried once.
#[derive(Clone, Copy, Debug)]
pub struct Attempt<'a> {
    pub job: &'a JobName,
    pub slot: Timestamp,
    pub number: u32,
}

/// The draft and queued cards of one account, summed up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Waiting {
    /// The cost of those that are due, and of those that are pinned to a near date.
    pub cost: u64,
    pub first_date: Option<Date>,
    pub last_booked_at: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredData {
    /// As given when the card was added.
    pub first: Option<CardData>,
    pub current: CardData,
}

/// How far the user's own ledger has been read for one quota.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LedgerRead {
    /// What decided the meaning of its rows. After a change, the file is read from its start.
    pub settings: String,
    pub bookmark: Option<String>,
    pub problem: Option<InputError>,
}

#[derive(Clone, Copy, Debug)]
pub enum UseQuery<'a> {
    Named(&'a str),
    /// At most `limit` rows that come after `(at, id)`, in that order.
    After {
        at: Timestamp,
        id: &'a str,
        limit: u32,
    },
    /// The oldest first.
    During(Period),
    LastBefore(Timestamp),
    /// As `LastBefore`, among the rows that count at one instant only.
    LastSoundBefore(Timestamp),
    /// Rows that also count at this instant or a later one.
    AlsoFrom(Timestamp),
    /// Rows that are contradicted by a time no later than this.
    ContradictedUpTo(Timestamp),
    /// Rows that have a source, and an id apart from it.
    WithIdAndSource,
    /// Those of them that have this source.
    Sourced(&'a str),
}

#[derive(Clone, Copy, Debug)]
pub enum CardQuery<'a> {
    All,
    Named(&'a CardId),
    /// Those that have this as their id or their source.
    KnownAs(&'a str),
    /// One card, if there is any.
    Any,
    /// Those that are waiting or unsettled.
    Open,
    Unsettled,
    /// The first queued card that is booked for `now` or earlier.
    FirstDue {
        now: Timestamp,
        only: Option<&'a CardId>,
        untried_in: Option<Attempt<'a>>,
    },
    ExpiredAfter(Timestamp),
    DoneSince(Timestamp),
}

/// The store implements this on its transaction. It holds no rule: it reads and writes rows.
pub trait Ledger: Fleet {
    /// The quotas that have been used.
    fn quota_names(&mut self) -> StoreResult<Vec<QuotaName>>;
    fn known(&mut self, quota: &QuotaName) -> StoreResult<Option<Known>>;
    /// Notes the account, and the zone unless the quota has one.
    fn remember(&mut self, to: &QuotaRef, zone: &Zone) -> StoreResult<()>;

    fn holds(&mut self, quota: &QuotaName) -> StoreResult<Vec<Hold>>;
    fn put_hold(&mut self, hold: &Hold) -> StoreResult<()>;

    /// The total cost of the use in `period`.
    fn used(&mut self, to: &QuotaRef, unit: Measure, period: Period) -> StoreResult<u64>;
    /// The instant and cost of each use from `since` on, oldest first.
    fn amounts(
        &mut self,
        to: &QuotaRef,
        unit: Measure,
        since: Timestamp,
    ) -> StoreResult<Vec<(Timestamp, u64)>>;
    fn uses(&mut self, to: &QuotaRef, query: UseQuery<'_>) -> StoreResult<Vec<Use>>;
    /// Where `run` was charged, and the id of each use.
    fn charges_of(&mut self, run: i64) -> StoreResult<Vec<(QuotaRef, String)>>;
    /// Adds those whose id is new, and says how many that was.
    fn add_uses(&mut self, to: &QuotaRef, uses: &[Use]) -> StoreResult<u64>;
    fn set_misdated(&mut self, to: &QuotaRef, row: &Use) -> StoreResult<()>;

    /// The time of what was written last, if the store has anything from after `instant`: a run, or
    /// else a use or a booking of `to`.
    fn last_written_after(
        &mut self,
        to: &QuotaRef,
        instant: Timestamp,
    ) -> StoreResult<Option<Timestamp>>;

    fn drop_use(&mut self, to: &QuotaRef, id: &str) -> StoreResult<()>;
    /// Keeps a row that also counts at a later instant.
    fn drop_uses_before(&mut self, to: &QuotaRef, before: Timestamp) -> StoreResult<u64>;

    fn cards(&mut self, to: &QuotaRef, query: CardQuery<'_>) -> StoreResult<Vec<Card>>;
    fn waiting(
        &mut self,
        to: &QuotaRef,
        unit: Measure,
        due_by: Timestamp,
        pinned_by: Timestamp,
    ) -> StoreResult<Waiting>;

    fn cards_tried(&mut self, to: &QuotaRef, attempt: Attempt<'_>) -> StoreResult<Vec<CardId>>;

    /// Adds or replaces `cards`, and adds `moves` to their stories.
    fn put_cards(&mut self, to: &QuotaRef, cards: &[&Card], moves: &[Move]) -> StoreResult<()>;
    /// The data of one card, or of all that have some.
    fn card_data(
        &mut self,
        to: &QuotaRef,
        only: Option<&CardId>,
    ) -> StoreResult<Vec<(CardId, StoredData)>>;
    fn put_card_data(&mut self, to: &QuotaRef, id: &CardId, data: &StoredData) -> StoreResult<()>;
    fn story(&mut self, to: &QuotaRef, id: &CardId) -> StoreResult<Vec<Move>>;
    /// The stories of the open cards that were last booked after `instant`, each in order.
    fn stories_booked_after(&mut self, to: &QuotaRef, instant: Timestamp)
    -> StoreResult<Vec<Move>>;

    /// The reads of one file, which `reader` names.
    fn ledger_reads(&mut self, reader: &str) -> StoreResult<BTreeMap<QuotaName, LedgerRead>>;
    fn put_ledger_read(
        &mut self,
        reader: &str,
        quota: &QuotaName,
        read: &LedgerRead,
    ) -> StoreResult<()>;

    /// Drops the stories of the cards that ended before `before`.
    fn drop_stories(&mut self, to: &QuotaRef, before: Timestamp) -> StoreResult<u64>;
}
