//! `spread`, and the trial of it that `audit` reports.

use std::path::PathBuf;
use std::time::Duration;

use offpeak_core::model::duration::{self, MINUTE};
use offpeak_core::model::text::printable;
use offpeak_import::spread::{Spread, Table};
use offpeak_import::{File, Finding, Format, Host, Source};

use super::{AuditReport, Found, Machine, OWN_CRONTAB, STDIN, own_crontab, refusal};
use crate::base::failure::{Failure, Result};
use crate::config::globals::Globals;

/// Up to this many jobs, a trial of `spread` is quick.
const MOST_JOBS_TO_TRY: usize = 200;
const USUAL_MAX_SHIFT: Duration = Duration::from_secs(15 * 60);

pub struct SpreadRequest<'a> {
    /// None for the user's own.
    pub paths: &'a [PathBuf],
    pub format: Option<Format>,
    pub max_shift: Duration,
    /// Whether to give a table even for one crontab.
    pub all: bool,
}

pub enum Spreading {
    Crontab(CrontabReport),
    Table(TableReport),
}

pub struct CrontabReport {
    pub before: File,
    pub spread: Spread,
    /// The lines that could not be read in full.
    pub warnings: Vec<Finding>,
    /// Whether the user also has files of apps, which were not read.
    pub leaves_apps_out: bool,
}

pub struct TableReport {
    pub found: Found,
    pub table: Table,
}

/// One crontab, or the user's own, gives a new crontab, which scripts install. Anything else gives
/// a table.
pub fn spread(globals: &Globals, request: &SpreadRequest) -> Result<Spreading> {
    let &SpreadRequest { paths, format, max_shift, all } = request;
    if !max_shift.is_zero() && max_shift < MINUTE {
        let shift = duration::exact(max_shift);
        return Err(Failure::input(format!("--max-shift is {shift}, and cron counts in minutes"))
            .with_hint("a bare number is seconds; write minutes like 15m"));
    }
    let is_for_cron = !all && !format.is_some_and(Format::is_app);
    if let Some(file) = (paths.is_empty() && is_for_cron).then(|| own_crontab(None)).flatten() {
        let file = file.map_err(|finding| refusal(&finding))?;
        let source = offpeak_import::read(&file, format, &Machine::default());
        let source = source.map_err(|finding| refusal(&finding))?;
        if !source.format.is_crontab() {
            return Err(nothing_to_move(Some(&source)));
        }
        let leaves_apps_out = !super::apps::own(None).is_empty();
        let report = CrontabReport { leaves_apps_out, ..of_crontab(file, source, max_shift) };
        return Ok(Spreading::Crontab(report));
    }

    let mut found = super::read(globals, paths, format);
    let can_move = |source: &Source| source.format.is_crontab() || source.format.is_app();
    if !found.sources.iter().any(can_move) {
        let unread = found.refused.first().map(refusal);
        return Err(unread.unwrap_or_else(|| {
            nothing_to_move(found.sources.first().filter(|_| found.was_named))
        }));
    }
    let is_one_file = matches!(paths, [path] if !path.is_dir());
    if is_one_file && !all && found.sources[0].format.is_crontab() {
        let (file, source) = (found.files.remove(0), found.sources.remove(0));
        return Ok(Spreading::Crontab(of_crontab(file, source, max_shift)));
    }
    Ok(Spreading::Table(TableReport { table: table(&found, max_shift), found }))
}

fn of_crontab(file: File, source: Source, max_shift: Duration) -> CrontabReport {
    let warnings = source.findings.into_iter().filter(|it| it.kind.loses_something()).collect();
    let spread = offpeak_import::spread::spread(&file, max_shift);
    CrontabReport { before: file, spread, warnings, leaves_apps_out: false }
}

fn table(Found { sources, files, machine, .. }: &Found, max_shift: Duration) -> Table {
    offpeak_import::spread::table(sources, files, max_shift, (machine.now(), &machine.zone()))
}

/// `named` is a source whose times `spread` does not move.
fn nothing_to_move(named: Option<&Source>) -> Failure {
    let Some(Source { name, format, .. }) = named else {
        return Failure::input("you have no crontab, and no app's schedule was found")
            .with_hint("name a file to spread");
    };
    let kind = match format {
        Format::Anacrontab => "an anacrontab".into(),
        format => format!("a {format} file"),
    };
    Failure::input(format!("{} is {kind}, not a crontab", printable(name)))
        .with_hint("use `offpeak import`, and give the job a window")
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

/// The sources after `spread`, the commands that it takes, and how far each job moves.
type Trial = (Vec<Source>, Vec<String>, Vec<i32>);

/// What `spread` would make of the sources, audited again.
pub fn remedy(&AuditReport { found, span, ref zone, .. }: &AuditReport<'_>) -> Option<Remedy> {
    let has_apps = found.sources.iter().any(|source| source.format.is_app());
    let (sources, commands, shifts) =
        if has_apps { try_together(found) } else { try_each_crontab(found) }?;
    let longest = shifts.iter().map(|shift| shift.unsigned_abs()).max()?;
    let load = offpeak_import::audit::audit(&sources, span, zone).ok()?.worst_by_minute_of_hour();
    Some(Remedy { commands, moved: shifts.len(), longest, load })
}

fn try_together(found: &Found) -> Option<Trial> {
    if found.sources.iter().map(|source| source.entries.len()).sum::<usize>() > MOST_JOBS_TO_TRY {
        return None;
    }
    let Table { changes, after, .. } = table(found, USUAL_MAX_SHIFT);
    let arguments: Vec<String> = found
        .arguments
        .iter()
        .map(|it| Some(shlex::try_quote(it).ok()?.into()))
        .collect::<Option<_>>()?;
    let all = if found.was_named { "" } else { " --all" };
    let command = [format!("offpeak spread{all}")].into_iter().chain(arguments).collect::<Vec<_>>();
    Some((after, vec![command.join(" ")], changes.iter().map(|change| change.minutes).collect()))
}

fn try_each_crontab(found: &Found) -> Option<Trial> {
    let mut sources = found.sources.clone();
    let (mut commands, mut shifts, mut tried) = (Vec::new(), Vec::new(), 0);
    for (source, file) in sources.iter_mut().zip(&found.files) {
        if !source.format.is_crontab() || tried + source.entries.len() > MOST_JOBS_TO_TRY {
            continue;
        }
        tried += source.entries.len();
        let spread = offpeak_import::spread::spread(file, USUAL_MAX_SHIFT);
        if spread.moves.is_empty() {
            continue;
        }
        shifts.extend(spread.moves.iter().map(|moved| moved.minutes));
        *source = offpeak_import::read(&spread.file, Some(source.format), &found.machine).ok()?;
        commands.push(match source.name.as_str() {
            OWN_CRONTAB => "offpeak spread --diff".into(),
            STDIN => "offpeak spread --diff -".into(),
            path => format!("offpeak spread --diff {}", shlex::try_quote(path).ok()?),
        });
    }
    Some((sources, commands, shifts))
}
