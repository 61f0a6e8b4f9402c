//! Use that was made elsewhere, as a ledger's row or a person tells of it.

use jiff::Timestamp;
use jiff::civil::{Date, DateTime, Time};

use crate::model::amount::Cost;
use crate::model::card::Source;
use crate::model::name::{CardId, QuotaRef};

/// A time as a ledger or a person gives it. Without an offset it is in the quota's zone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum When {
    Instant(Timestamp),
    Civil(DateTime),
    Date(Date),
    /// The date so many days from the quota's today.
    FromToday(i8),
    /// The last time that the quota's clock showed this.
    Last(Time),
}

/// One use made elsewhere. It needs an id or a source, by which it is known if it comes again.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub to: QuotaRef,
    pub id: Option<CardId>,
    pub source: Option<Source>,
    /// Now, if there is none.
    pub when: Option<When>,
    pub cost: Cost,
}
