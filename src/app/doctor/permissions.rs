//! Who else could change what runs, or read what is private.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use offpeak_core::model::job::Job;

use super::{Check, DoctorFinding, pasted, shown};
use crate::config::{Settings, WebhookAddress};
use crate::os::users;

const STICKY: u32 = 0o1000;

pub fn of_files(settings: &Settings, jobs: &[Job]) -> Vec<DoctorFinding> {
    let mut findings = Vec::new();
    let env_files: BTreeSet<&PathBuf> = jobs.iter().flat_map(|job| &job.launch.env_files).collect();
    for file in settings.file.iter().chain(env_files.iter().copied()) {
        findings.extend(writable(file, "run any command as you"));
    }
    for file in settings.sources.iter().filter(|file| Some(*file) != settings.file.as_ref()) {
        findings.extend(writable(file, "change your limits or dates"));
    }
    let is_written = |hook: &crate::config::Webhook| matches!(hook.address, WebhookAddress::Url(_));
    let holds_secrets = settings.notify.webhooks.iter().any(is_written)
        || jobs.iter().any(|job| job.ping.is_some());
    for file in settings.file.iter().filter(|_| holds_secrets).chain(env_files) {
        findings.extend(readable(file));
    }
    findings.extend(of_state(&settings.state_dir));
    findings
}

fn writable(file: &Path, harm: &str) -> Option<DoctorFinding> {
    let real = file.canonicalize().ok().filter(|real| real.is_file())?;
    // Whoever may write to its folder may put another file in its place.
    let places = [real.as_path(), real.parent()?, file.parent()?];
    let is_open = |mode: u32, bit: u32| mode & bit != 0 && mode & STICKY == 0;
    let open_to = |bit| {
        places.into_iter().find(|place| place.metadata().is_ok_and(|it| is_open(it.mode(), bit)))
    };
    let what = |place: &Path| match place == real {
        true => format!("write to {}", shown(file)),
        false => format!("replace {}", shown(file)),
    };
    let fix = |place| format!("`chmod go-w {}`", pasted(place));
    if let Some(place) = open_to(0o002) {
        let message = format!("anyone can {}, and so {harm}", what(place));
        return Some(Check::Permissions.error("writable", message, fix(place)));
    }
    let owner = real.metadata().ok()?.uid();
    if ![0, users::current_uid()].contains(&owner) {
        let message = format!("{} belongs to user {owner}, who can {harm}", shown(file));
        let fix = format!("`sudo chown {} {}`", users::current_uid(), pasted(&real));
        return Some(Check::Permissions.warning("writable", message, fix));
    }
    open_to(0o020).map(|place| {
        let message = format!("anyone in its group can {}, and so {harm}", what(place));
        Check::Permissions.warning("writable", message, fix(place))
    })
}

fn readable(file: &Path) -> Option<DoctorFinding> {
    let real = file.canonicalize().ok()?;
    let allows = |place: &Path, bit| place.metadata().is_ok_and(|it| it.mode() & bit != 0);
    let is_exposed = allows(&real, 0o004) && real.ancestors().skip(1).all(|up| allows(up, 0o001));
    is_exposed.then(|| {
        let message = format!("anyone can read {}, which may hold secrets", shown(file));
        Check::Permissions.warning("readable", message, format!("`chmod 600 {}`", pasted(file)))
    })
}

fn of_state(dir: &Path) -> Option<DoctorFinding> {
    let mode = dir.metadata().ok().filter(|found| found.is_dir())?.mode();
    let fix = format!("`chmod 700 {}`", pasted(dir));
    if mode & 0o022 != 0 {
        let message =
            format!("others can write to {}, where the daemon keeps its commands", shown(dir));
        return Some(Check::Permissions.error("writable", message, fix));
    }
    (mode & 0o077 != 0).then(|| {
        let message =
            format!("others can look into {}, which holds the history and logs", shown(dir));
        Check::Permissions.warning("readable", message, fix)
    })
}
