use jiff::civil::Date;
use jiff::{SignedDuration, Timestamp};
use offpeak_core::duration::MINUTE;
use offpeak_core::period::Period;
use offpeak_core::schedule::parse_date;
use offpeak_core::zone::Zone;
use offpeak_import::spread::spread;
use offpeak_import::{Format, audit};

use crate::context::Globals;
use crate::failure::{Failure, Result, Status};
use crate::os::clock;
use crate::output::{self, audit::Report};
use crate::sources::{self, Found};

/// Up to this many jobs, trying `spread` takes no time that anyone would notice.
const MOST_JOBS_TO_TRY: usize = 120;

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
    let mut audit = audit::audit(&found.sources, span, &zone);
    audit.findings.extend(found.refused.iter().cloned());
    let report = Report { audit: &audit, span, days: args.days, zone: &zone };
    if globals.json {
        output::json(&report.json())?;
    } else if !found.sources.is_empty() {
        output::stream(|out| report.write(out, &spread_advice(&found)))?;
    } else if found.refused.is_empty() {
        output::line("No crontab, launch agent or timer of yours was found.")?;
        output::line("For the system's, try: offpeak audit /etc/crontab /etc/cron.d")?;
    }
    for file in found.files.iter().filter(|file| file.is_crontab_that_cron_misreads()) {
        output::warn(format_args!(
            "{} has CR line endings or a byte-order mark; cron wants plain UTF-8 with LF",
            offpeak_core::text::printable(&file.name)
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

/// What `spread` would do for each crontab that it would help.
fn spread_advice(found: &Found) -> Vec<String> {
    let advice = |(source, file): (&offpeak_import::Source, _)| {
        let is_crontab = matches!(source.format, Format::Crontab | Format::SystemCrontab);
        let spread = (is_crontab && source.entries.len() <= MOST_JOBS_TO_TRY)
            .then(|| spread(file, 15 * MINUTE))?;
        let path = match source.name.as_str() {
            sources::OWN_CRONTAB => String::new(),
            sources::STDIN => " -".into(),
            path => format!(" {}", shlex::try_quote(path).ok()?),
        };
        let (before, after) = (spread.peak_before, spread.peak_after);
        (after < before).then(|| {
            format!("`offpeak spread --diff{path}` lowers its peak from {before} to {after}.")
        })
    };
    found.sources.iter().zip(&found.files).filter_map(advice).collect()
}
