//! `offpeak digest`: everything since a given time. The rules are in the core's `report`.

use jiff::Timestamp;
use offpeak_core::model::clock::before;
use offpeak_core::model::duration::DAY;
use offpeak_core::report::{self, Digest, Overview};

use crate::app::moment::Moment;
use crate::app::quota;
use crate::app::reporter::Reporter;
use crate::base::failure::{Failure, Result};
use crate::os::clock;

/// With no `since`, the last 24 hours.
pub fn digest(reporter: &Reporter, since: Option<&Moment>) -> Result<Digest> {
    let since = since.map(|since| start(reporter, since)).transpose()?;
    quota::catch_up(&reporter.machine)?;
    reporter.look(|txn, scene| {
        let (overview, a_day_ago) = (reporter.overview_in(txn, scene)?, before(txn.now, DAY));
        Ok(report::digest(txn, scene, overview, since.unwrap_or(a_day_ago))?)
    })
}

/// What `status` shows, and the digest of the last 24 hours, at one moment.
pub fn with_overview(reporter: &Reporter) -> Result<(Overview, Digest)> {
    reporter.look(|txn, scene| {
        let (overview, a_day_ago) = (reporter.overview_in(txn, scene)?, before(txn.now, DAY));
        let digest = report::digest(txn, scene, overview.clone(), a_day_ago)?;
        Ok((overview, digest))
    })
}

/// The instant at which a digest begins.
pub fn start(reporter: &Reporter, since: &Moment) -> Result<Timestamp> {
    let since = since.in_the_past(reporter.zone())?;
    if since > clock::now() {
        let message = format!("--since {} is in the future", reporter.zone().rfc3339(since));
        return Err(Failure::input(message).with_hint("write it like 12h, 18:00 or yesterday"));
    }
    Ok(since)
}
