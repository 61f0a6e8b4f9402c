use jiff::civil::Date;
use jiff::{SignedDuration, Timestamp};
use offpeak_core::duration::MINUTE;
use offpeak_core::period::Period;
use offpeak_core::schedule::parse_date;
use offpeak_core::text::printable;
use offpeak_core::zone::Zone;
use offpeak_import::spread::spread;
use offpeak_import::{Format, audit};

use crate::context::Globals;
use crate::failure::{Failure, Result, Status};
use crate::os::clock;
use crate::output::{self, audit::Remedy, audit::Report};
use crate::sources::{self, Found};

/// Up to this many jobs, trying `spread` takes no time that anyone would notice.
const MOST_JOBS_TO_TRY: usize = 200;

/// Show the peaks and the mistakes in your crontab, plists and timers
///
/// It needs no jobs file, and never runs or changes what it reads.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak audit
  offpeak audit /etc/crontab /etc/cron.d
  offpeak audit ~/Library/LaunchAgents --days 31
  ssh web1 crontab -l | offpeak audit --timezone UTC -")]
pub struct Args {
    #[command(flatten)]
    files: sources::Files,

    /// The first day [default: today]
    #[arg(long, value_name = "DATE", value_parser = parse_date)]
    from: Option<Date>,

    /// How many days to count
    #[arg(long, value_name = "N", default_value_t = 7, value_parser = clap::value_parser!(u16).range(1..=3660))]
    days: u16,
}

pub fn run(args: Args, globals: &Globals) -> Result<Status> {
    let zone = globals.timezone.clone().unwrap_or_else(clock::host_zone);
    let from = args.from.unwrap_or_else(|| zone.date(clock::now()));
    let span = span(from, args.days, &zone)?;
    let found = args.files.read();
    let mut audit = audit::audit(&found.sources, span, &zone)?;
    audit.findings.extend(found.refused.iter().cloned());
    let report = Report { audit: &audit, span, days: args.days, zone: &zone };
    if globals.json {
        output::json(&report.json())?;
    } else if !found.sources.is_empty() {
        let remedy = remedy(&found, span, &zone);
        output::stream(|out| report.write(out, remedy.as_ref()))?;
    } else if found.refused.is_empty() {
        output::line("No crontab, launch agent or timer of yours was found.")?;
        output::line("For the system's, try: offpeak audit /etc/crontab /etc/cron.d")?;
    }
    for (file, trouble) in found.files.iter().filter_map(|f| Some((f, f.trouble_for_cron()?))) {
        output::warn(format_args!(
            "{} has {trouble}; offpeak reads that as meant, but cron does not",
            printable(&file.name)
        ));
    }
    Ok(found.finish())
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

/// What `spread` would make of the crontabs, audited again beside the other sources.
fn remedy(found: &Found, span: Period, zone: &Zone) -> Option<Remedy> {
    let mut sources = found.sources.clone();
    let (mut commands, mut shifts, mut tried) = (Vec::new(), Vec::new(), 0);
    for (source, file) in sources.iter_mut().zip(&found.files) {
        let is_crontab = matches!(source.format, Format::Crontab | Format::SystemCrontab);
        if !is_crontab || tried + source.entries.len() > MOST_JOBS_TO_TRY {
            continue;
        }
        tried += source.entries.len();
        let spread = spread(file, 15 * MINUTE);
        if spread.moves.is_empty() {
            continue;
        }
        shifts.extend(spread.moves.iter().map(|moved| moved.minutes.unsigned_abs()));
        *source = offpeak_import::read(&spread.file, Some(source.format), &found.machine).ok()?;
        commands.push(match source.name.as_str() {
            sources::OWN_CRONTAB => "offpeak spread --diff".into(),
            sources::STDIN => "offpeak spread --diff -".into(),
            path => format!("offpeak spread --diff {}", shlex::try_quote(path).ok()?),
        });
    }
    let longest = shifts.iter().copied().max()?;
    let load = audit::audit(&sources, span, zone).ok()?.worst_by_minute_of_hour();
    Some(Remedy { commands, moved: shifts.len(), longest, load })
}
