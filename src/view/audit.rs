//! The report of `offpeak audit`.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};

use jiff::Timestamp;
use offpeak_core::model::duration;
use offpeak_core::model::text::{counted, printable};
use offpeak_import::audit::{Job, Peak};
use offpeak_import::{Entry, Finding, Format, Kind, Place, Severity};
use serde_json::{Value, json};

use super::chart;
use crate::app::sources::{AuditReport, Remedy};
use crate::base::output::prose::{COLUMNS, wrapped};
use crate::base::output::style;
use crate::base::output::table::{self, Table, clip};

const MOST_PEAKS_SHOWN: usize = 4;
const MOST_NAMES_SHOWN: usize = 12;

impl Remedy {
    fn peak(&self) -> u32 {
        self.load.into_iter().fold(0, u32::max)
    }
}

fn schedules(entry: &Entry) -> Vec<String> {
    entry.schedules.iter().map(ToString::to_string).collect()
}

fn names<'a>(peak: &Peak<'a>) -> Vec<&'a str> {
    peak.jobs.iter().map(|entry| entry.name.as_str()).collect()
}

impl AuditReport<'_> {
    pub fn json(&self) -> Value {
        let Self { audit, span, zone, .. } = self;
        let job = |job: &Job| {
            json!({
                "name": job.entry.name,
                "id": job.entry.id,
                "format": job.format,
                "source": job.entry.place.source,
                "line": job.entry.place.line,
                "runs": job.runs,
                "schedule": schedules(job.entry),
                "timezone": job.entry.zone.as_ref().unwrap_or(zone),
                "user": job.entry.user,
                "first_run": job.first_run.map(|at| zone.rfc3339(at)),
                "in_peaks": !job.has_untimed_runs(),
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
    pub fn write(&self, out: &mut dyn Write, remedy: Option<&Remedy>) -> io::Result<()> {
        let audit = &self.audit;
        if !audit.jobs.is_empty() {
            writeln!(out, "{}", self.schedule())?;
        }
        let (by_minute, top) = (audit.worst_by_minute_of_hour(), audit.peak_starts);
        let mut chart = |title, chart| writeln!(out, "{}\n{chart}", style::heading(title));
        if by_minute.iter().any(|starts| *starts > 0) {
            chart("Most starts at once, across the day", chart::day(&audit.worst_by_minute))?;
            chart("Most starts at once, by minute of the hour", chart::hour(&by_minute, top))?;
        }
        if let Some(remedy) = remedy.filter(|remedy| self.is_lowered_by(remedy)) {
            chart("The same after `offpeak spread`", chart::hour(&remedy.load, top))?;
        }
        if !audit.peaks.is_empty() {
            writeln!(out, "{}", self.peaks())?;
        }
        // A file that could not be read is an error of the command's own.
        let findings = audit.findings.iter().filter(|finding| finding.kind != Kind::Unreadable);
        grouped(findings).iter().try_for_each(|alike| writeln!(out, "{}", described(alike)))?;
        self.summary().iter().try_for_each(|line| write!(out, "{}", wrapped(line, "", "  ")))?;
        write!(out, "{}", self.advice(remedy))
    }

    fn is_lowered_by(&self, remedy: &Remedy) -> bool {
        (1..self.audit.peak_starts).contains(&remedy.peak())
    }

    /// With its weekday in the first week, and its date beyond.
    fn moment(&self, at: Timestamp) -> String {
        let is_soon = at.duration_since(self.span.start).as_hours() < 7 * 24 - 1;
        self.zone.civil(at).strftime(if is_soon { "%H:%M %a" } else { "%H:%M %b %-d" }).to_string()
    }

    /// By the time of day, so that jobs which meet stand together whatever their days.
    fn schedule(&self) -> Table {
        let mut jobs: Vec<&Job> = self.audit.jobs.iter().collect();
        let several_files =
            jobs.iter().any(|job| job.entry.place.source != jobs[0].entry.place.source);
        jobs.sort_by_key(|job| {
            (job.first_run.is_none(), job.first_run.map(|at| (self.zone.civil(at).time(), at)))
        });
        let row = |Job { entry, format, runs, first_run, .. }: &&Job| {
            let zone = entry.zone.as_ref().filter(|zone| **zone != self.zone);
            let zone = zone.map(|zone| format!(" {zone}")).unwrap_or_default();
            let delay = entry.jitter.map(|jitter| format!(" +{}", duration::exact(jitter)));
            let Place { source, line } = &entry.place;
            let file = printable(source.rsplit('/').next().unwrap_or_default());
            [
                first_run.map_or("-".into(), |at| self.moment(at)),
                entry.name.to_string(),
                schedules(entry).join("; ") + &zone + &delay.unwrap_or_default(),
                runs.to_string(),
                match (several_files, line) {
                    (false, line) => line.map_or("-".into(), |line| line.to_string()),
                    (true, _) if format.is_app() && *format != Format::Csv => format.to_string(),
                    (true, _) if file.ends_with(".plist") => "launchd".into(),
                    (true, _) if file.ends_with(".timer") => "systemd".into(),
                    (true, None) => clip(&file, 14),
                    (true, Some(line)) => format!("{}:{line}", clip(&file, 11)),
                },
            ]
        };
        let rows: Vec<[String; 5]> = jobs.iter().map(row).collect();
        let headings =
            ["FIRST RUN", "JOB", "SCHEDULE", "RUNS", if several_files { "FROM" } else { "LINE" }];
        let width = |column: usize| {
            let cells = rows.iter().map(|row| table::width(&row[column]));
            cells.fold(headings[column].len(), usize::max)
        };
        // Names and schedules share what the other columns and the four gaps leave.
        let room = COLUMNS.saturating_sub(width(0) + width(3) + width(4) + 8).max(24);
        let for_schedule = width(2).min((room * 2 / 5).max(room.saturating_sub(width(1))));
        let mut table = Table::new(&headings);
        for [first, name, schedule, runs, place] in rows.iter().cloned() {
            let name = clip_middle(&name, room - for_schedule);
            table.row([first, name, clip(&schedule, for_schedule), runs, place]);
        }
        table
    }

    fn peaks(&self) -> String {
        let mut text = format!("{}\n", style::heading("Peaks"));
        for peak in self.audit.peaks.iter().take(MOST_PEAKS_SHOWN) {
            let minute = peak.minute;
            let again = match peak.hours.len() {
                1 => String::new(),
                24 => format!("; :{minute:02} is crowded in every hour"),
                hours => format!("; :{minute:02} is crowded in {hours} hours of the day"),
            };
            let starts = style::caution(counted(peak.starts, "start"));
            text += &format!("  {starts} at {}{again}\n", self.moment(peak.worst));
            let names = names(peak);
            let shown = names.iter().take(MOST_NAMES_SHOWN).map(|name| clip_middle(name, 60));
            let mut list = shown.collect::<Vec<_>>().join(", ");
            if names.len() > MOST_NAMES_SHOWN {
                list += &format!(" and {} more", names.len() - MOST_NAMES_SHOWN);
            }
            text += &wrapped(&list, "    ", "    ");
        }
        let entries: Vec<String> =
            self.audit.peaks.iter().map(|peak| format!("\"{}\"", peak.avoid())).collect();
        let mut avoid = format!("  avoid = [{}]\n", entries.join(", "));
        if avoid.len() > COLUMNS {
            avoid = format!("  avoid = [\n    {},\n  ]\n", entries.join(",\n    "));
        }
        text + "\nTo keep offpeak's own jobs off the peaks, put this in the jobs file:\n" + &avoid
    }

    fn summary(&self) -> Vec<String> {
        let Self { audit, span, days, zone, .. } = self;
        let mut lines = vec![format!(
            "{}, {} in {} from {} ({zone}).",
            counted(audit.jobs.len(), "job"),
            counted(audit.runs(), "run"),
            counted(*days, "day"),
            zone.date(span.start),
        )];
        lines.extend(self.schedulers());
        let untimed = audit.jobs.iter().filter(|job| job.has_untimed_runs()).count();
        match (audit.peak_starts, audit.peaks.first()) {
            (0, _) => {}
            (1, _) if untimed > 0 => lines.push("No two set times share a minute.".into()),
            (1, _) => lines.push("No two starts share a minute.".into()),
            (starts, Some(peak)) => lines.push(format!(
                "The peak is {starts} starts in one minute, at {}.",
                self.moment(peak.worst)
            )),
            (starts, None) => lines.push(format!("The peak is {starts} starts in one minute.")),
        }
        if untimed > 0 {
            let jobs = counted(untimed, "job");
            lines.push(format!("Not in the peaks: the intervals or random delays of {jobs}."));
        }
        if let (round @ 1.., of) = audit.round_share(zone) {
            let (times, verb) = (counted(of, "set time"), if round == 1 { "is" } else { "are" });
            lines.push(format!(
                "{round} of {times} {verb} on :00, :15, :30 or :45, the minutes that everyone picks."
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

    /// How many jobs each scheduler has, where an app is among several.
    fn schedulers(&self) -> Option<String> {
        let mut counts: BTreeMap<Format, usize> = BTreeMap::new();
        self.audit.jobs.iter().for_each(|job| *counts.entry(job.format).or_default() += 1);
        let each: Vec<String> =
            counts.iter().map(|(format, jobs)| format!("{format} {jobs}")).collect();
        let is_mixed = counts.len() > 1 && counts.keys().any(|format| format.is_app());
        is_mixed.then(|| format!("Jobs by scheduler: {}.", each.join(", ")))
    }

    fn advice(&self, remedy: Option<&Remedy>) -> String {
        let is_round = self.audit.round_share(&self.zone).0 > 0;
        let before = self.audit.peak_starts;
        let (sentence, commands) = match remedy {
            Some(remedy) if self.is_lowered_by(remedy) || (is_round && remedy.peak() == before) => {
                let gain = match self.is_lowered_by(remedy) {
                    true => format!("brings the peak from {before} down to {}", remedy.peak()),
                    false => "clears round minutes".into(),
                };
                let (jobs, by) = (counted(remedy.moved, "job"), counted(remedy.longest, "minute"));
                (format!("Moving {jobs} by at most {by} {gain}:"), remedy.commands.as_slice())
            }
            _ if is_round || !self.audit.peaks.is_empty() => {
                let sentence = "To have offpeak pick the times, run `offpeak import` and give each \
                                job a window such as 20:00-23:00.";
                (sentence.into(), [].as_slice())
            }
            _ => return String::new(),
        };
        let command = |command: &String| format!("  {}\n", style::accent(printable(command)));
        format!(
            "\n{}{}",
            wrapped(&sentence, "", ""),
            commands.iter().map(command).collect::<String>()
        )
    }
}

/// Labels such as `com.example.agent.backup` differ at the end, so that is what is kept.
fn clip_middle(name: &str, columns: usize) -> String {
    if table::width(name) <= columns {
        return name.into();
    }
    let head = clip(name, columns / 3 + 2);
    let room = columns - table::width(&head);
    let mut tails = name.char_indices().map(|(at, _)| &name[at..]);
    head + tails.find(|tail| table::width(tail) <= room).unwrap_or_default()
}

/// The findings of a file that say the same thing, together.
fn grouped<'a>(findings: impl Iterator<Item = &'a Finding>) -> Vec<Vec<&'a Finding>> {
    let mut groups: Vec<Vec<&Finding>> = Vec::new();
    let mut known = HashMap::new();
    for finding in findings {
        let key = (&finding.place.source, &finding.message, &finding.fix);
        let index = *known.entry(key).or_insert(groups.len());
        groups.resize_with(groups.len().max(index + 1), Vec::new);
        groups[index].push(finding);
    }
    groups
}

/// One warning for each group of findings that say the same thing.
pub fn warnings<'a>(findings: impl Iterator<Item = &'a Finding>) -> impl Iterator<Item = String> {
    grouped(findings).into_iter().map(|alike| {
        let others = other_lines(&alike).map(|lines| format!(" ({lines})")).unwrap_or_default();
        format!("{}{others}", alike[0])
    })
}

fn other_lines(alike: &[&Finding]) -> Option<String> {
    let others = alike.iter().filter(|other| other.place != alike[0].place);
    let lines: Vec<String> =
        others.filter_map(|other| Some(other.place.line?.to_string())).collect();
    let noun = if lines.len() == 1 { "line" } else { "lines" };
    (!lines.is_empty()).then(|| format!("also on {noun} {}", lines.join(", ")))
}

fn described(alike: &[&Finding]) -> String {
    let finding = alike[0];
    let paint = match finding.severity {
        Severity::Error => style::bad,
        Severity::Warning => style::caution,
        Severity::Note => style::accent,
    };
    let mut text = format!("{} {}\n", paint(format!("{}:", finding.severity)), finding.place);
    text += &wrapped(&finding.message, "  ", "  ");
    text.extend(other_lines(alike).map(|lines| wrapped(&lines, "  ", "  ")));
    text + &wrapped(&finding.fix, "  fix: ", "       ")
}
