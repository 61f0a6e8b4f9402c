//! Whether the store is in a safe place, has room, and is the only one.

use std::path::{Path, PathBuf};

use offpeak_store::FILE_NAME;
use rustix::fs::{Access, access, statvfs};

use super::{Check, DoctorFinding, is_same_place, shown};
use crate::app::service::Installed;
use crate::config::globals::Globals;
use crate::config::{self, Settings};
use crate::os::filesystem::{self, Kind};

pub const HARM_OF_TWO: &str = "neither sees the other's runs, so quotas and once_per count twice";

const MIB: u64 = 1024 * 1024;
/// Less than this will not hold two full logs.
const TOO_LITTLE: u64 = 20 * MIB;
const LITTLE: u64 = 200 * MIB;

pub fn of_state_dir(settings: &Settings) -> Vec<DoctorFinding> {
    let (dir, mut findings) = (&settings.state_dir, Vec::new());
    let fix = "stop the daemon, move the directory to a local disk, and name it in `state_dir`";
    let place = match filesystem::kind(dir) {
        Kind::Local => None,
        Kind::Network(protocol) => {
            Some(("network_folder", format!("is on {protocol}, where locks cannot be trusted")))
        }
        Kind::Synced(service) => Some((
            "synced_folder",
            format!("is synced by {service}, which can damage the store or bring an old one back"),
        )),
    };
    findings.extend(place.map(|(kind, how)| {
        Check::Store.warning(kind, format!("the state directory {} {how}", shown(dir)), fix)
    }));
    let Some(existing) = dir.ancestors().find(|folder| folder.exists()) else { return findings };
    if let Err(error) = access(existing, Access::WRITE_OK | Access::EXEC_OK) {
        findings.push(Check::Store.error(
            "read_only",
            format!("nothing can be recorded in {}: {error}", shown(existing)),
            "make it this user's, or choose another with `state_dir`",
        ));
    }
    // Some file systems report no size at all.
    let disk = statvfs(existing).ok().filter(|disk| disk.f_blocks > 0);
    findings
        .extend(disk.and_then(|disk| of_room(dir, disk.f_bavail.saturating_mul(disk.f_frsize))));
    findings
}

fn of_room(dir: &Path, free: u64) -> Option<DoctorFinding> {
    let message = format!(
        "the disk of {} has {} MiB free, and nothing starts once it is full",
        shown(dir),
        free / MIB
    );
    let fix = "make room; a shorter `keep` and `offpeak prune` drop old logs";
    match free {
        ..TOO_LITTLE => Some(Check::Store.error("low_disk", message, fix)),
        TOO_LITTLE..LITTLE => Some(Check::Store.warning("low_disk", message, fix)),
        _ => None,
    }
}

/// Each store counts only its own use, so two of them let every quota be spent twice.
pub fn other_stores(
    globals: &Globals,
    settings: &Settings,
    services: &[Installed],
) -> Vec<DoctorFinding> {
    let (own, is_shared) = (&settings.state_dir, settings.database.is_some());
    let in_use = if is_shared { "the database".into() } else { shown(own) };
    let (mut findings, mut told) = (Vec::new(), Vec::new());
    for definition in services.iter().filter_map(|(_, definition)| definition.as_ref().ok()) {
        let theirs = definition.state_dir();
        let theirs_in_words = match (definition.names_a_database(), is_shared) {
            (true, false) => "a database".into(),
            (false, true) if globals.database.is_some() => shown(theirs),
            (false, false) if !is_same_place(theirs, own) => shown(theirs),
            _ => continue,
        };
        told.push(theirs.to_owned());
        let message = format!(
            "the service uses {theirs_in_words}, but this terminal uses {in_use}: {HARM_OF_TWO}"
        );
        let fix = "name one store in the jobs file, drop the options and variables that choose \
                   another, and run `offpeak service uninstall`, then `install`";
        // A terminal that has never been used with its own store is no second store yet.
        findings.push(match is_shared || own.join(FILE_NAME).exists() {
            true => Check::Store.error("second_store", message, fix),
            false => Check::Store.warning("second_store", message, fix),
        });
    }
    let without_options = Globals { state_dir: None, ..globals.clone() };
    let likely: [Option<PathBuf>; 4] = [
        Some(own.clone()).filter(|_| is_shared),
        config::settings(&without_options).ok().map(|settings| settings.state_dir),
        std::env::home_dir().map(|home| home.join(".local/state/offpeak")),
        std::env::var_os("XDG_STATE_HOME").map(|base| Path::new(&base).join("offpeak")),
    ];
    for dir in likely.into_iter().flatten().filter(|dir| dir.join(FILE_NAME).exists()) {
        if told.iter().any(|it| is_same_place(it, &dir)) || !is_shared && is_same_place(&dir, own) {
            continue;
        }
        findings.push(Check::Store.warning(
            "second_store",
            format!("there is a second store in {}, beside {in_use}: {HARM_OF_TWO}", shown(&dir)),
            "if cron or a script uses it, point that at this one, and carry its use over with \
             `offpeak quota export` and `quota import`; then move it aside",
        ));
        told.push(dir);
    }
    findings
}

#[cfg(test)]
mod tests {
    use offpeak_core::report::Level;

    use super::*;

    #[test]
    fn a_disk_is_mentioned_before_it_is_full() {
        let level = |free| of_room(Path::new("/state"), free).map(|finding| finding.level);
        let levels = [0, 100 * MIB, 1000 * MIB].map(level);
        assert_eq!(levels, [Some(Level::Error), Some(Level::Warning), None]);
    }
}
