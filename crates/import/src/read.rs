//! Telling the formats apart, and handing a file to its reader.

use std::borrow::Cow;

use offpeak_core::advice::Warning;
use offpeak_core::text;

use crate::finding::{Finding, Kind, Place};
use crate::naming::Names;
use crate::source::Source;
use crate::{anacrontab, crontab, launchd, systemd};

offpeak_core::word_enum! {
    pub enum Format ("a format") {
        Crontab = "crontab",
        SystemCrontab = "system-crontab",
        Anacrontab = "anacrontab",
        Launchd = "launchd",
        Systemd = "systemd",
    }
}

#[derive(Clone, Debug)]
pub struct File {
    /// Its path, or whatever else names it in a report.
    pub name: String,
    pub bytes: Vec<u8>,
}

impl File {
    pub fn base_name(&self) -> &str {
        self.name.rsplit('/').next().unwrap_or_default()
    }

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

    /// Invalid bytes become U+FFFD, so that only their own line is refused.
    pub fn text(&self) -> Cow<'_, str> {
        text::decode_lossy(&self.bytes).0
    }

    /// The warning for a text file that is not Unicode.
    pub fn assumed_encoding(&self) -> Option<Warning> {
        let encoding = (!self.is_binary_plist()).then(|| text::detect_encoding(&self.bytes))?;
        Warning::assumed_encoding(&self.name, encoding)
    }

    pub(crate) fn is_binary_plist(&self) -> bool {
        self.bytes.starts_with(b"bplist")
    }
}

/// What a reader needs to know of the machine that the files are on.
pub trait Host {
    /// The unit file of this name, for the timer at `timer`.
    fn unit(&self, timer: &File, name: &str) -> Option<File>;
    /// The files of `NAME.d`, in the order in which they apply.
    fn drop_ins(&self, timer: &File, name: &str) -> Vec<File>;
    /// The home directory of an account, or of whoever is asking.
    fn home(&self, user: Option<&str>) -> Option<String>;
    fn exists(&self, path: &str) -> bool;
    /// A file of the system's own, such as `/etc/os-release`.
    fn system_file(&self, path: &str) -> Option<File>;
    /// The file's absolute path. Where a file is installed tells whose it is.
    fn full_path(&self, file: &File) -> String;
    /// Whether this timer is installed among others that are enabled, and is not.
    fn is_left_disabled(&self, timer: &File) -> bool;
}

/// A machine with no accounts, and no files but these.
#[derive(Default)]
pub struct NoHost(pub Vec<File>);

impl Host for NoHost {
    fn unit(&self, _: &File, name: &str) -> Option<File> {
        self.0.iter().find(|file| file.name == name).cloned()
    }

    fn drop_ins(&self, _: &File, name: &str) -> Vec<File> {
        let folder = format!("{name}.d/");
        self.0.iter().filter(|file| file.name.starts_with(&folder)).cloned().collect()
    }

    fn home(&self, _: Option<&str>) -> Option<String> {
        None
    }

    fn exists(&self, _: &str) -> bool {
        false
    }

    fn system_file(&self, path: &str) -> Option<File> {
        self.0.iter().find(|file| file.name == path).cloned()
    }

    fn full_path(&self, file: &File) -> String {
        file.name.clone()
    }

    fn is_left_disabled(&self, _: &File) -> bool {
        false
    }
}

const MOST_JOBS: usize = 50_000;

/// A line of two bytes can cost a finding of hundreds, so the size of a file is no bound.
const MOST_LINES: usize = 250_000;

/// Of one job: one for each minute of the week.
pub(crate) const MOST_TIMES: usize = 7 * 24 * 60;

/// Reads a file in the given format, or the one that it shows. An error is a file of which nothing
/// can be read; a bad line is a finding of the source.
pub fn read(file: &File, format: Option<Format>, host: &dyn Host) -> Result<Source, Finding> {
    if file.text().lines().nth(MOST_LINES).is_some() {
        return Err(too_large(&file.name, "the file has more than 250,000 lines"));
    }
    let source = match format.or_else(|| other_than_crontab(file)) {
        Some(Format::Launchd) => launchd::read(file, host),
        Some(Format::Systemd) => systemd::read(file, host),
        Some(Format::Anacrontab) => anacrontab::read(file, host),
        crontab => crontab::read(file, crontab, host),
    }?;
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
    } else if text.lines().any(is_section) || file.name.ends_with(".timer") {
        Some(Format::Systemd)
    } else {
        anacrontab::is_one(file, &text).then_some(Format::Anacrontab)
    }
}

pub(crate) fn too_large(name: &str, message: &str) -> Finding {
    let fix = "check that it is the right file, or split it";
    Place::new(name, None).finding(Kind::Unreadable, message, fix)
}

pub(crate) fn unreadable(file: &File, message: &str) -> Finding {
    Place::new(&file.name, None).finding(
        Kind::Unreadable,
        message,
        "give a crontab, an anacrontab, a launchd plist or a systemd timer; --format says which it is",
    )
}

/// Gives every job of these sources a name of its own.
pub fn rename_clashes(sources: &mut [Source]) {
    let mut names = Names::default();
    for entry in sources.iter_mut().flat_map(|source| &mut source.entries) {
        entry.name = names.unique(entry.name.as_str());
    }
}
