//! `offpeak digest`: everything since a given time. The rules are in the core's `report`.

use offpeak_core::model::clock::before;
use offpeak_core::model::duration::DAY;
use offpeak_core::report::{self, Digest};

use crate::app::moment::Moment;
use crate::app::reporter::Reporter;
use crate::base::failure::{Failure, Result};
use crate::os::clock;

/// With no `since`, the last 24 hours.
pub fn digest(reporter: &Reporter, since: Option<&Moment>) -> Result<Digest> {
    let since = since.map(|since| since.in_the_past(reporter.zone())).transpose()?;
    if let Some(since) = since.filter(|since| *since > clock::now()) {
        let message = format!("--since {} is in the future", reporter.zone().rfc3339(since));
        return Err(Failure::input(message).with_hint("write it like 12h, 18:00 or yesterday"));
    }
    // The digest is still shown when the disk is too full to record a dead run's end.
    let _ = reporter.machine.recover_runs();
    reporter.look(|txn, scene| {
        let (overview, a_day_ago) = (reporter.overview_in(txn, scene)?, before(txn.now, DAY));
        Ok(report::digest(txn, scene, overview, since.unwrap_or(a_day_ago))?)
    })
}
