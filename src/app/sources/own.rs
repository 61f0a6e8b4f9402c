//! The user's own crontab, launch agents and enabled timers.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use offpeak_import::{File, Finding, Format, Kind, Place};

use super::{has_ending, listed};

/// What names the user's own crontab in a report.
pub const CRONTAB: &str = "crontab -l";

/// `None` if there is no cron, or the user has no crontab.
pub fn crontab(format: Option<Format>) -> Option<Result<File, Finding>> {
    if format.is_some_and(|format| format != Format::Crontab) {
        return None;
    }
    let listing =
        Command::new("crontab").arg("-l").env("LC_ALL", "C").stdin(Stdio::null()).output();
    let reason = match listing {
        Ok(listing) if listing.status.success() => {
            return Some(Ok(File { name: CRONTAB.into(), bytes: listing.stdout }));
        }
        Ok(listing) => String::from_utf8_lossy(&listing.stderr).trim().to_owned(),
        Err(error) if error.kind() == ErrorKind::NotFound => return None,
        Err(error) => error.to_string(),
    };
    // BusyBox says the second.
    let has_none = reason.contains("no crontab") || reason.contains("No such file");
    let message = format!("your crontab cannot be listed: {reason}");
    let fix = "save it to a file, and name that";
    (!has_none).then(|| Err(Place::new(CRONTAB, None).finding(Kind::Unreadable, message, fix)))
}

pub fn unit_dir() -> Option<PathBuf> {
    let config =
        std::env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|dir| dir.is_absolute());
    Some(config.or_else(|| Some(std::env::home_dir()?.join(".config")))?.join("systemd/user"))
}

pub fn paths(format: Option<Format>) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    if let Some(home) = std::env::home_dir().filter(|_| format.is_none_or(|f| f == Format::Launchd))
    {
        let agents = listed(&home.join("Library/LaunchAgents"));
        paths.extend(agents.into_iter().filter(|path| has_ending(path, "plist")));
    }
    if let Some(dir) = unit_dir().filter(|_| format.is_none_or(|f| f == Format::Systemd)) {
        paths.extend(timers(&dir));
    }
    paths
}

/// The timers in `dir`, and those enabled from it: instances, and units that a package installed.
fn timers(dir: &std::path::Path) -> Vec<PathBuf> {
    let mut timers = listed(dir);
    for link in listed(&dir.join("timers.target.wants")) {
        let own = dir.join(link.file_name().unwrap_or_default());
        let template = super::template(&own).filter(|template| template.exists());
        timers.retain(|timer| Some(timer) != template.as_ref());
        timers.push(if own.exists() || template.is_some() { own } else { link });
    }
    // A masked unit is a link to /dev/null.
    timers.retain(|timer| has_ending(timer, "timer") && (timer.is_file() || !timer.exists()));
    timers
}
