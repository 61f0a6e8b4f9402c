//! Schedules that agent apps and GitHub Actions keep, and a table that a person writes.
//!
//! Most of these formats are private and change often, so every field is optional and unknown
//! fields are ignored. No finding quotes a prompt.

mod antigravity;
mod claude;
mod codex;
mod github;
mod hermes;
mod job;
mod json;
mod openclaw;
mod rrule;
mod table;
mod times;
mod yaml;

use std::path::{Path, PathBuf};

use offpeak_core::model::text;

use crate::file::{File, Format, unreadable};
use crate::finding::{Finding, Kind, Place};
use crate::host::Host;
use crate::source::Source;

/// The app whose file this is, by its name or else by its content. JSON of no known app is given
/// as Hermes's, whose reader refuses it with the cause.
pub fn detect(file: &File, text: &str) -> Option<Format> {
    let name = file.base_name().to_lowercase();
    let start = text.trim_start();
    let has_key = |keys: &[&str], sign: char| {
        let is_set = |rest: &str| rest.trim_start().starts_with(sign);
        text.lines().any(|line| keys.iter().any(|key| line.strip_prefix(key).is_some_and(is_set)))
    };
    match (name.as_str(), name.rsplit_once('.').map(|(_, ending)| ending)) {
        ("sidecar.json", _) => Some(Format::Antigravity),
        ("scheduled_tasks.json", _) => Some(Format::ClaudeCode),
        ("scheduled-tasks.json", _) => Some(Format::ClaudeDesktop),
        ("automation.toml", _) => Some(Format::Codex),
        (_, Some("yml" | "yaml")) => Some(Format::GithubActions),
        (_, Some("csv" | "tsv")) => Some(Format::Csv),
        (_, Some("json")) => Some(of_json(file, text)),
        _ if start.starts_with('{') || is_json_list(start) => Some(of_json(file, text)),
        _ if has_key(&["rrule"], '=') => Some(Format::Codex),
        _ if has_key(&["on", "\"on\"", "'on'"], ':') => Some(Format::GithubActions),
        _ => table::has_headings(text).then_some(Format::Csv),
    }
}

fn is_json_list(text: &str) -> bool {
    text.strip_prefix('[').is_some_and(|rest| rest.trim_start().starts_with(['{', ']']))
}

fn of_json(file: &File, text: &str) -> Format {
    let document: serde_json::Value = serde_json::from_str(text).unwrap_or_default();
    let has = |key: &str| document.get(key).is_some();
    let mut jobs = document.get("jobs").unwrap_or(&document).as_array().into_iter().flatten();
    if has("builtin") {
        Format::Antigravity
    } else if has("scheduledTasks") {
        Format::ClaudeDesktop
    } else if has("tasks") {
        Format::ClaudeCode
    } else if file.name.contains("openclaw") || jobs.any(openclaw::is_its_job) {
        Format::OpenClaw
    } else {
        Format::Hermes
    }
}

/// `None` if the format is not an app's.
pub fn read(file: &File, format: Format, host: &dyn Host) -> Option<Result<Source, Finding>> {
    let (reader, switch_off): (job::Reader, _) = match format {
        Format::Antigravity => (antigravity::read, "switch the task off in Antigravity"),
        Format::ClaudeCode => (claude::read_code, "ask Claude Code to delete each imported task"),
        Format::ClaudeDesktop => {
            (claude::read_desktop, "pause each imported task in Claude Desktop")
        }
        Format::Codex => (codex::read, "pause the automation in Codex"),
        Format::OpenClaw => {
            (openclaw::read, "run `openclaw automations disable ID` for each imported job")
        }
        Format::Hermes => (hermes::read, "run `hermes cron pause ID` for each imported job"),
        Format::GithubActions => (github::read, "remove `schedule` from the workflow"),
        Format::Csv => (table::read, "switch each imported job off where it runs now"),
        Format::Crontab
        | Format::SystemCrontab
        | Format::Anacrontab
        | Format::Launchd
        | Format::Systemd => return None,
    };
    let source = |jobs: Vec<job::Read>| {
        let (mut entries, mut findings) = (Vec::new(), Vec::new());
        for job in jobs {
            match job {
                Ok(entry) => {
                    findings.extend(job::findings(&entry));
                    entries.push(entry);
                }
                Err(finding) => findings.push(finding),
            }
        }
        if entries.is_empty() && findings.is_empty() {
            let place = Place::new(&file.name, None);
            findings.push(place.finding(
                Kind::NotScheduled,
                "it schedules nothing",
                "no fix is needed",
            ));
        }
        let assumption = (format == Format::Codex).then(|| codex::ASSUMPTION.into());
        let (name, switch_off) = (file.name.clone(), switch_off.into());
        Source { name, format, entries, findings, assumption, switch_off }
    };
    let input = |text: &str| {
        reader(&job::Input { file, text, path: Path::new(&host.full_path(file)), host })
    };
    Some(decoded(file).and_then(|text| input(&text)).map(source))
}

fn decoded(file: &File) -> Result<String, Finding> {
    if file.bytes.starts_with(b"PK\x03\x04") {
        let (message, fix) = ("this is a workbook or an archive", "save the sheet as CSV");
        return Err(Place::new(&file.name, None).finding(Kind::Unreadable, message, fix));
    }
    let refuse = |error| Place::new(&file.name, None).error(Kind::Unreadable, error, "");
    let text = text::decode(&file.bytes).map_err(refuse)?;
    match text.contains('\0') {
        true => Err(unreadable(file, "this is not a text file")),
        false => Ok(text.into_owned()),
    }
}

/// The directory `levels` above a file, where its own directory is 1.
fn above(path: &Path, levels: usize) -> PathBuf {
    path.ancestors().nth(levels).map(PathBuf::from).unwrap_or_default()
}

/// The name of the directory `levels` above a file.
fn name_above(path: &Path, levels: usize) -> Option<&str> {
    path.ancestors().nth(levels)?.file_name()?.to_str()
}
