//! An input file, and the errors for one that cannot be read.

use std::borrow::Cow;

use offpeak_core::advice::Warning;
use offpeak_core::model::text;

use crate::finding::{Finding, Kind, Place};

/// The most start times of one job: one for each minute of the week.
pub(crate) const MOST_TIMES: usize = 7 * 24 * 60;

offpeak_core::word_enum! {
    pub enum Format ("a format") {
        Crontab = "crontab",
        SystemCrontab = "system-crontab",
        Anacrontab = "anacrontab",
        Launchd = "launchd",
        Systemd = "systemd",
        Antigravity = "antigravity",
        ClaudeCode = "claude-code",
        ClaudeDesktop = "claude-desktop",
        Codex = "codex",
        OpenClaw = "openclaw",
        Hermes = "hermes",
        GithubActions = "github-actions",
        Csv = "csv",
    }
}

impl Format {
    pub fn is_crontab(self) -> bool {
        matches!(self, Self::Crontab | Self::SystemCrontab)
    }

    /// Whether its times are set in an app, and not in a file of the system's own schedulers.
    pub fn is_app(self) -> bool {
        !self.is_crontab() && !matches!(self, Self::Anacrontab | Self::Launchd | Self::Systemd)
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

pub(crate) fn too_large(name: &str, message: &str) -> Finding {
    let fix = "check that it is the right file, or split it";
    Place::new(name, None).finding(Kind::Unreadable, message, fix)
}

pub(crate) fn unreadable(file: &File, message: &str) -> Finding {
    Place::new(&file.name, None).finding(
        Kind::Unreadable,
        message,
        "give a crontab, an anacrontab, a launchd plist, a systemd timer or an app's file; \
         --format says which it is",
    )
}
