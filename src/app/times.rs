//! Typed times, which are left for the quota's own calendar to place.

use offpeak_core::model::input::InputError;
use offpeak_core::model::reset::Reset;
use offpeak_core::model::schedule::time_of_day;
use offpeak_core::quota::{Until, When};

use crate::app::moment::days_from_today;
use crate::base::ledger_file::parse_when;

fn named_day(typed: &str) -> Option<When> {
    days_from_today(typed).map(When::FromToday)
}

pub fn past(typed: &str) -> Result<When, InputError> {
    named_day(typed).or(time_of_day(typed).map(When::Last)).map_or_else(|| parse_when(typed), Ok)
}

/// Also a provider's wording, alone or in its whole message.
pub fn future(typed: &str) -> Result<Until, InputError> {
    match (past(typed), typed.parse()) {
        (Ok(When::Last(_)) | Err(_), Ok(reset)) => Ok(Until::Reset(reset)),
        (Ok(when), _) => Ok(Until::At(when)),
        (Err(of_date), Err(of_reset)) => Reset::find(typed).map(Until::Reset).ok_or_else(|| {
            let is_a_date = typed.matches(['-', '/']).count() > 1 && !typed.contains('(');
            if is_a_date { of_date } else { of_reset }
        }),
    }
}
