//! Detects a file's format, and calls the reader for it.

use crate::file::{File, Format, too_large};
use crate::finding::{Finding, Kind};
use crate::host::Host;
use crate::naming::Names;
use crate::source::Source;
use crate::{anacrontab, apps, crontab, launchd, systemd};

impl File {
    /// How a crontab was saved or typed, if offpeak reads that like a clean file and cron does not.
    pub fn trouble_for_cron(&self) -> Option<&'static str> {
        if other_than_crontab(self).is_some() {
            None
        } else if encoding_rs::Encoding::for_bom(&self.bytes).is_some() {
            Some("a byte-order mark")
        } else if self.bytes.contains(&b'\r') {
            Some("CR line endings")
        } else {
            let has_wide_fields = self.text().lines().any(crontab::line::has_wide_fields);
            has_wide_fields.then_some("full-width characters in a schedule")
        }
    }
}

const MOST_JOBS: usize = 50_000;

/// A two-byte line can produce a finding of hundreds of bytes, so lines are limited too.
const MOST_LINES: usize = 250_000;

/// Reads a file in the given format, or the one that it shows. An error is a file of which nothing
/// can be read; a bad line is a finding of the source.
pub fn read(file: &File, format: Option<Format>, host: &dyn Host) -> Result<Source, Finding> {
    if file.text().lines().nth(MOST_LINES).is_some() {
        return Err(too_large(&file.name, "the file has more than 250,000 lines"));
    }
    let format = format.or_else(|| other_than_crontab(file));
    let source =
        format.and_then(|format| apps::read(file, format, host)).unwrap_or_else(
            || match format {
                Some(Format::Launchd) => launchd::read(file, host),
                Some(Format::Systemd) => systemd::read(file, host),
                Some(Format::Anacrontab) => anacrontab::read(file, host),
                crontab => crontab::read(file, crontab, host),
            },
        )?;
    match source.entries.get(MOST_JOBS) {
        Some(entry) => Err(entry.place.finding(
            Kind::Unreadable,
            "the file has more than 50,000 jobs",
            "split it",
        )),
        None => Ok(source),
    }
}

fn other_than_crontab(file: &File) -> Option<Format> {
    if file.is_binary_plist() {
        return Some(Format::Launchd);
    }
    let text = file.text();
    let is_section = |line: &str| matches!(line.trim(), "[Unit]" | "[Timer]" | "[Service]");
    if text.trim_start().starts_with('<') || file.name.ends_with(".plist") {
        Some(Format::Launchd)
    } else if let Some(app) = apps::detect(file, &text).filter(|_| !file.name.ends_with(".timer")) {
        Some(app)
    } else if text.lines().any(is_section) || file.name.ends_with(".timer") {
        Some(Format::Systemd)
    } else {
        anacrontab::is_one(file, &text).then_some(Format::Anacrontab)
    }
}

/// Gives every job of these sources a name of its own.
pub fn rename_clashes(sources: &mut [Source]) {
    let mut names = Names::default();
    for entry in sources.iter_mut().flat_map(|source| &mut source.entries) {
        entry.name = names.unique(entry.name.as_str());
    }
}
