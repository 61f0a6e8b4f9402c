//! `audit`.

use jiff::civil::Date;
use jiff::{SignedDuration, Timestamp};
use offpeak_core::model::period::Period;
use offpeak_core::model::zone::Zone;
use offpeak_import::Host;
use offpeak_import::audit::Audit;

use super::Found;
use crate::base::failure::{Failure, Result};

pub struct AuditReport<'a> {
    pub found: &'a Found,
    pub audit: Audit<'a>,
    pub span: Period,
    pub days: u16,
    pub zone: Zone,
}

pub fn audit<'a>(found: &'a Found, from: Option<Date>, days: u16) -> Result<AuditReport<'a>> {
    let zone = found.machine.zone();
    let from = from.unwrap_or_else(|| zone.date(found.machine.now()));
    let span = span(from, days, &zone)?;
    let mut audit = offpeak_import::audit::audit(&found.sources, span, &zone)?;
    audit.findings.extend(found.refused.iter().cloned());
    Ok(AuditReport { found, audit, span, days, zone })
}

fn span(from: Date, days: u16, zone: &Zone) -> Result<Period> {
    let start =
        |date: Date| Some(zone.first_instant(date.into())).filter(|at| *at < Timestamp::MAX);
    let until = from.checked_add(SignedDuration::from_hours(24 * i64::from(days))).ok();
    let span = start(from).zip(until.and_then(start)).map(|(start, end)| Period { start, end });
    span.ok_or_else(|| {
        Failure::input("those days run past the year 9999").with_hint("give an earlier --from")
    })
}
