//! The date that a person asks for, with a time of day if they give one.

use jiff::civil::{Date, DateTime, Time};
use jiff::{Timestamp, ToSpan};

use super::locked::LockedQuota;
use crate::model::error::CoreResult;
use crate::model::name::QuotaName;
use crate::model::quota::Quotas;
use crate::ports::ledger::Ledger;

/// Without an offset it is in the quota's zone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wanted {
    Date(Date),
    /// So many days from the quota's today.
    FromToday(i8, Option<Time>),
    Civil(DateTime),
    Instant(Timestamp),
    /// The next time that the quota's clock shows this.
    Next(Time),
}

impl Wanted {
    /// The date in the calendar of `quota`, and the instant if a time of day was given.
    pub fn resolve(
        self,
        tx: &mut dyn Ledger,
        quotas: &Quotas,
        quota: &QuotaName,
    ) -> CoreResult<(Date, Option<Timestamp>)> {
        Ok(self.on(&LockedQuota::open(tx, quotas, quota)?))
    }

    pub(super) fn on(self, locked: &LockedQuota) -> (Date, Option<Timestamp>) {
        let instant = match self {
            Self::Date(date) => return (date, None),
            Self::FromToday(days, None) => return (locked.today.saturating_add(days.days()), None),
            Self::FromToday(days, Some(time)) => locked.showing(time, days),
            Self::Civil(civil) => locked.calendar.zone.first_instant(civil),
            Self::Instant(instant) => instant,
            Self::Next(time) => match locked.showing(time, 0) {
                today if today > locked.now => today,
                _ => locked.showing(time, 1),
            },
        };
        // The store keeps whole microseconds.
        let instant = Timestamp::from_microsecond(instant.as_microsecond()).unwrap_or(instant);
        (locked.calendar.date_of(instant), Some(instant))
    }
}
