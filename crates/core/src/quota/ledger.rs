//! The rows that the quota rules read and write.

use std::num::NonZeroU32;

use jiff::Timestamp;

use super::card::{Card, CardData, Move, Source};
use crate::fleet::Fleet;
use crate::name::{Account, CardId, QuotaName, QuotaRef};
use crate::period::Period;
use crate::store::StoreResult;
use crate::zone::Zone;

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
    pub cost: NonZeroU32,
    /// The run that was charged, and that a refund names.
    pub run: Option<i64>,
    pub source: Option<Source>,
    /// What the clock read when the row was written.
    pub noted_at: Timestamp,
    /// Its first date, if it was moved because that lay in the future.
    pub misdated: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hold {
    /// With no account, it holds them all.
    pub on: QuotaRef,
    pub since: Timestamp,
    pub until: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredData {
    /// As given when the card was added.
    pub first: Option<CardData>,
    pub current: CardData,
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
    LastBefore(Timestamp),
    /// Rows whose `misdated` is no later than this.
    MisdatedUpTo(Timestamp),
    /// Rows that have a source, and an id apart from it.
    WithIdAndSource,
}

#[derive(Clone, Copy, Debug)]
pub enum CardQuery<'a> {
    All,
    Named(&'a CardId),
    /// Those that are waiting or unsettled, and any other that changed after this instant.
    OpenOrChangedAfter(Timestamp),
    ExpiredAfter(Timestamp),
}

/// The store implements this on its transaction. It holds no rule: it reads and writes rows.
pub trait Ledger: Fleet {
    /// Hears that a card is about to be added, so that a server can read ahead.
    fn expect_booking(&mut self, to: &QuotaRef, id: &CardId);

    /// The quotas that have been used.
    fn quota_names(&mut self) -> StoreResult<Vec<QuotaName>>;
    fn known(&mut self, quota: &QuotaName) -> StoreResult<Option<Known>>;
    /// Notes the account, and the zone unless the quota has one.
    fn remember(&mut self, to: &QuotaRef, zone: &Zone) -> StoreResult<()>;

    fn holds(&mut self, quota: &QuotaName) -> StoreResult<Vec<Hold>>;
    fn put_hold(&mut self, hold: &Hold) -> StoreResult<()>;

    /// The total cost of the use in `period`.
    fn used(&mut self, to: &QuotaRef, period: Period) -> StoreResult<u64>;
    /// The instant and cost of each use from `since` on, oldest first.
    fn amounts(&mut self, to: &QuotaRef, since: Timestamp) -> StoreResult<Vec<(Timestamp, u64)>>;
    fn uses(&mut self, to: &QuotaRef, query: UseQuery<'_>) -> StoreResult<Vec<Use>>;
    /// Where `run` was charged, and the id of each use.
    fn charges_of(&mut self, run: i64) -> StoreResult<Vec<(QuotaRef, String)>>;
    /// Adds those whose id is new, and says how many that was.
    fn add_uses(&mut self, to: &QuotaRef, uses: &[Use]) -> StoreResult<u64>;
    fn drop_use(&mut self, to: &QuotaRef, id: &str) -> StoreResult<()>;
    fn drop_uses_before(&mut self, to: &QuotaRef, before: Timestamp) -> StoreResult<u64>;

    fn cards(&mut self, to: &QuotaRef, query: CardQuery<'_>) -> StoreResult<Vec<Card>>;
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
    /// Drops the stories of the cards that ended before `before`.
    fn drop_stories(&mut self, to: &QuotaRef, before: Timestamp) -> StoreResult<u64>;
}
