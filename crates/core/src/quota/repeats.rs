//! Tells a live ledger's row that is read again from another post with the same name.

use super::locked::LockedQuota;
use crate::model::card::Source;
use crate::model::error::StoreResult;
use crate::model::name::QuotaRef;
use crate::ports::ledger::{Ledger, Use, UseQuery};

/// Adds `row`, whose name is taken, unless its post has been counted. Gives the number added.
pub(super) fn count(
    tx: &mut dyn Ledger,
    locked: &LockedQuota,
    to: &QuotaRef,
    row: &Use,
) -> StoreResult<u64> {
    static HASH: crc::Crc<u32> = crc::Crc::<u32>::new(&crc::CRC_32_ISO_HDLC);
    let date = locked.calendar.date_of(row.at);
    let mark = Mark::of(locked, row);
    let hash = HASH.checksum(&match mark {
        Mark::Url(url) => url.as_bytes().to_vec(),
        Mark::Minute(minute) => minute.to_be_bytes().to_vec(),
        Mark::None => Vec::new(),
    });
    let name = &row.id;
    for id in [name.clone(), format!("{name}@{date}"), format!("{name}@{date}-{hash:08x}")] {
        let Some(known) = tx.uses(to, UseQuery::Named(&id))?.pop() else {
            return tx.add_uses(to, &[Use { id, ..row.clone() }]);
        };
        let known = Use { id: name.clone(), ..known };
        if locked.calendar.date_of(known.at) == date && !mark.differs(Mark::of(locked, &known)) {
            break;
        }
    }
    Ok(0)
}

/// What tells two posts of one name and one date apart.
#[derive(Clone, Copy)]
enum Mark<'a> {
    Url(&'a str),
    /// Of a row that has no id. A spreadsheet may drop the seconds when it saves.
    Minute(i64),
    None,
}

impl<'a> Mark<'a> {
    fn of(locked: &LockedQuota, row: &'a Use) -> Self {
        // A row with no time of day is given the time of reading, or the end of its date.
        let end = locked.last_instant_of(locked.calendar.date_of(row.at));
        let has_time = row.at != row.noted_at && row.at != end;
        match row.source.as_ref() {
            Some(source) if source.is_url() => Self::Url(source.as_str()),
            source if has_time && source.map(Source::as_str) == Some(row.id.as_str()) => {
                Self::Minute(row.at.as_second().div_euclid(60))
            }
            _ => Self::None,
        }
    }

    fn differs(self, other: Self) -> bool {
        match (self, other) {
            (Self::Url(one), Self::Url(other)) => one != other,
            (Self::Minute(one), Self::Minute(other)) => one != other,
            _ => false,
        }
    }
}
