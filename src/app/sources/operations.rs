//! `audit`, `import` and `spread`.

use std::path::Path;
use std::time::Duration;

use jiff::civil::Date;
use jiff::{SignedDuration, Timestamp};
use offpeak_core::model::duration::{self, MINUTE};
use offpeak_core::model::period::Period;
use offpeak_core::model::text::printable;
use offpeak_core::model::zone::Zone;
use offpeak_import::audit::Audit;
use offpeak_import::jobs_file::{self, JobsFile};
use offpeak_import::spread::Spread;
use offpeak_import::{File, Finding, Format};

use super::{Found, Machine, OWN_CRONTAB, STDIN, own_crontab, refusal};
use crate::base::failure::{Failure, Result};
use crate::config::globals::Globals;
use crate::os::clock;

/// Up to this many jobs, a trial of `spread` is quick.
const MOST_JOBS_TO_TRY: usize = 200;

pub struct AuditReport<'a> {
    pub found: &'a Found,
    pub audit: Audit<'a>,
    pub span: Period,
    pub days: u16,
    pub zone: Zone,
}

pub fn audit<'a>(
    globals: &Globals,
    found: &'a Found,
    from: Option<Date>,
    days: u16,
) -> Result<AuditReport<'a>> {
    let zone = globals.timezone.clone().unwrap_or_else(clock::host_zone);
    let from = from.unwrap_or_else(|| zone.date(clock::now()));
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

/// What `offpeak spread` would do.
pub struct Remedy {
    pub commands: Vec<String>,
    pub moved: usize,
    /// In minutes.
    pub longest: u32,
    /// The most starts in each minute of the hour, afterwards.
    pub load: [u32; 60],
}

/// What `spread` would make of the crontabs, audited again beside the other sources.
pub fn remedy(&AuditReport { found, span, ref zone, .. }: &AuditReport<'_>) -> Option<Remedy> {
    let mut sources = found.sources.clone();
    let (mut commands, mut shifts, mut tried) = (Vec::new(), Vec::new(), 0);
    for (source, file) in sources.iter_mut().zip(&found.files) {
        let is_crontab = matches!(source.format, Format::Crontab | Format::SystemCrontab);
        if !is_crontab || tried + source.entries.len() > MOST_JOBS_TO_TRY {
            continue;
        }
        tried += source.entries.len();
        let spread = offpeak_import::spread::spread(file, 15 * MINUTE);
        if spread.moves.is_empty() {
            continue;
        }
        shifts.extend(spread.moves.iter().map(|moved| moved.minutes.unsigned_abs()));
        *source = offpeak_import::read(&spread.file, Some(source.format), &found.machine).ok()?;
        commands.push(match source.name.as_str() {
            OWN_CRONTAB => "offpeak spread --diff".into(),
            STDIN => "offpeak spread --diff -".into(),
            path => format!("offpeak spread --diff {}", shlex::try_quote(path).ok()?),
        });
    }
    let longest = shifts.iter().copied().max()?;
    let load = offpeak_import::audit::audit(&sources, span, zone).ok()?.worst_by_minute_of_hour();
    Some(Remedy { commands, moved: shifts.len(), longest, load })
}

pub fn import(globals: &Globals, found: &Found) -> JobsFile {
    jobs_file::write(&found.sources, &found.refused, globals.timezone.as_ref(), &found.machine)
}

pub struct SpreadReport {
    pub before: File,
    pub spread: Spread,
    /// The lines that could not be read in full.
    pub warnings: Vec<Finding>,
}

/// Spreads the crontab at `path`, or else the user's own.
pub fn spread(
    path: Option<&Path>,
    format: Option<Format>,
    max_shift: Duration,
) -> Result<SpreadReport> {
    if !max_shift.is_zero() && max_shift < MINUTE {
        let shift = duration::exact(max_shift);
        return Err(Failure::input(format!("--max-shift is {shift}, and cron counts in minutes"))
            .with_hint("a bare number is seconds; write minutes like 15m"));
    }
    let none = || Failure::input("you have no crontab").with_hint("name a file to spread");
    let file = match path {
        Some(path) => super::file(path),
        None => own_crontab(None).ok_or_else(none)?,
    };
    let file = file.map_err(|finding| refusal(&finding))?;
    let source = offpeak_import::read(&file, format, &Machine::default());
    let source = source.map_err(|finding| refusal(&finding))?;
    let other = match source.format {
        Format::Crontab | Format::SystemCrontab => None,
        Format::Anacrontab => Some("an anacrontab"),
        Format::Launchd => Some("a launchd file"),
        Format::Systemd => Some("a systemd file"),
    };
    if let Some(other) = other {
        let message = format!("{} is {other}, not a crontab", printable(&file.name));
        return Err(
            Failure::input(message).with_hint("use `offpeak import`, and give the job a window")
        );
    }
    let warnings = source.findings.into_iter().filter(|it| it.kind.loses_something()).collect();
    let spread = offpeak_import::spread::spread(&file, max_shift);
    Ok(SpreadReport { before: file, spread, warnings })
}
