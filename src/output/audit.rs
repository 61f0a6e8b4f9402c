//! The report of `offpeak audit`.

use std::io::{self, Write};

use jiff::Timestamp;
use offpeak_core::duration;
use offpeak_core::period::Period;
use offpeak_core::text::{counted, printable};
use offpeak_core::zone::Zone;
use offpeak_import::audit::{Audit, Job, Peak};
use offpeak_import::{Entry, Finding, Kind, Severity};
use serde_json::{Value, json};

use super::table::{self, Table, clip};
use super::{chart, style};

const COLUMNS: usize = 80;

pub struct Report<'a> {
    pub audit: &'a Audit<'a>,
    pub span: Period,
    pub days: u16,
    pub zone: &'a Zone,
}

fn schedules(entry: &Entry) -> Vec<String> {
    entry.schedules.iter().map(ToString::to_string).collect()
}

fn names<'a>(peak: &Peak<'a>) -> Vec<&'a str> {
    peak.jobs.iter().map(|entry| entry.name.as_str()).collect()
}

impl Report<'_> {
    pub fn json(&self) -> Value {
        let Self { audit, span, zone, .. } = self;
        let job = |job: &Job| {
            json!({
                "name": job.entry.name,
                "source": job.entry.place.source,
                "line": job.entry.place.line,
                "runs": job.runs,
                "schedule": schedules(job.entry),
                "user": job.entry.user,
                "first_run": job.first_run.map(|at| zone.rfc3339(at)),
            })
        };
        let peak = |peak: &Peak| json!({ "at": zone.rfc3339(peak.worst), "starts": peak.starts, "jobs": names(peak) });
        json!({
            "from": zone.rfc3339(span.start),
            "until": zone.rfc3339(span.end),
            "timezone": zone,
            "jobs": audit.jobs.iter().map(job).collect::<Vec<_>>(),
            "runs": audit.runs(),
            "peak_starts": audit.peak_starts,
            "peaks": audit.peaks.iter().map(peak).collect::<Vec<_>>(),
            "avoid": audit.peaks.iter().map(Peak::avoid).collect::<Vec<_>>(),
            "findings": audit.findings,
        })
    }

    /// What matters most comes last, where a terminal leaves it in view.
    pub fn write(&self, out: &mut dyn Write, advice: &[String]) -> io::Result<()> {
        let audit = self.audit;
        if !audit.jobs.is_empty() {
            writeln!(out, "{}", self.schedule())?;
        }
        if audit.peak_starts > 0 {
            writeln!(out, "{}", style::heading("Most starts in one minute, across the day"))?;
            writeln!(out, "{}", chart::day(&audit.worst_by_minute))?;
            writeln!(out, "{}", style::heading("All starts, by the minute of the hour"))?;
            writeln!(out, "{}", chart::hour(&audit.by_minute_of_hour))?;
        }
        if !audit.peaks.is_empty() {
            writeln!(out, "{}", self.peaks())?;
            let entries: Vec<String> =
                audit.peaks.iter().map(|peak| format!("  \"{}\",\n", peak.avoid())).collect();
            writeln!(out, "To keep offpeak's own jobs off these, put this in the jobs file:")?;
            writeln!(out, "avoid = [\n{}]\n", entries.concat())?;
        }
        // A file that could not be read is an error of the command's own.
        for finding in audit.findings.iter().filter(|finding| finding.kind != Kind::Unreadable) {
            writeln!(out, "{}", described(finding))?;
        }
        self.summary()
            .iter()
            .chain(advice)
            .try_for_each(|line| write!(out, "{}", wrapped(line, "", "  ")))
    }

    fn moment(&self, at: Timestamp) -> String {
        self.zone.civil(at).strftime("%a %m-%d %H:%M").to_string()
    }

    /// By the time of day, so that jobs which meet stand together whatever their days.
    fn schedule(&self) -> Table {
        let mut jobs: Vec<&Job> = self.audit.jobs.iter().collect();
        jobs.sort_by_key(|job| {
            (job.first_run.is_none(), job.first_run.map(|at| (self.zone.civil(at).time(), at)))
        });
        let mut table = Table::new(&["FIRST RUN", "JOB", "SCHEDULE", "RUNS", "LINE"]);
        for Job { entry, runs, first_run, .. } in jobs {
            let delay = entry.jitter.map(|jitter| format!(" +{}", duration::exact(jitter)));
            table.row([
                first_run.map_or("-".into(), |at| self.moment(at)),
                clip(entry.name.as_str(), 27),
                clip(&(schedules(entry).join("; ") + &delay.unwrap_or_default()), 20),
                runs.to_string(),
                entry.place.line.map_or("-".into(), |line| line.to_string()),
            ]);
        }
        table
    }

    fn peaks(&self) -> Table {
        let mut table = Table::new(&["PEAK", "STARTS", "ALSO IN", "JOBS"]);
        for peak in &self.audit.peaks {
            let also = match peak.hours.len() {
                1 => "-".into(),
                24 => "every hour".into(),
                hours => counted(hours - 1, "hour"),
            };
            table.row([
                self.moment(peak.worst),
                peak.starts.to_string(),
                also,
                clip(&names(peak).join(", "), 43),
            ]);
        }
        table
    }

    fn summary(&self) -> Vec<String> {
        let Self { audit, span, days, zone } = self;
        let mut lines = vec![format!(
            "{}, {} in {} from {} ({zone}).",
            counted(audit.jobs.len(), "job"),
            counted(audit.runs(), "run"),
            counted(*days, "day"),
            zone.date(span.start),
        )];
        match (audit.peak_starts, audit.peaks.first()) {
            (0, _) => {}
            (1, _) => lines.push("No two starts share a minute.".into()),
            (starts, Some(peak)) => lines.push(format!(
                "The peak is {starts} starts in one minute, on {}.",
                self.moment(peak.worst)
            )),
            (starts, None) => lines.push(format!("The peak is {starts} starts in one minute.")),
        }
        if let (round @ 1.., of) = audit.round_share(zone) {
            lines.push(format!(
                "On :00, :15, :30 or :45, with everyone else's: {round} of {}.",
                counted(of, "set time")
            ));
        }
        let count = |severity: &Severity| {
            let count =
                audit.findings.iter().filter(|finding| finding.severity == *severity).count();
            (count > 0).then(|| counted(count, severity.as_str()))
        };
        let counts: Vec<String> = Severity::ALL.iter().filter_map(count).collect();
        lines.push(if counts.is_empty() {
            "No mistakes found.".into()
        } else {
            format!("Found {}.", counts.join(", "))
        });
        lines
    }
}

fn described(finding: &Finding) -> String {
    let paint = match finding.severity {
        Severity::Error => style::bad,
        Severity::Warning => style::caution,
        Severity::Note => style::accent,
    };
    let (message, fix) =
        (wrapped(&finding.message, "  ", "  "), wrapped(&finding.fix, "  fix: ", "       "));
    format!("{} {}\n{message}{fix}", paint(format!("{}:", finding.severity)), finding.place)
}

/// Breaks lines between words, but not inside backticks, whose text is there to be copied.
fn wrapped(text: &str, first: &str, later: &str) -> String {
    let text = printable(text);
    let mut is_quoted = false;
    let words = text.split(|letter| {
        is_quoted ^= letter == '`';
        letter == ' ' && !is_quoted
    });
    let mut lines: Vec<String> = Vec::new();
    for word in words {
        match lines.last_mut() {
            Some(line) if table::width(line) + table::width(word) < COLUMNS => {
                *line += &format!(" {word}")
            }
            Some(_) => lines.push(format!("{later}{word}")),
            None => lines.push(format!("{first}{word}")),
        }
    }
    lines.join("\n") + "\n"
}
