//! Whether the daemon, its jobs and the user agree on what time it is.

use std::path::{Path, PathBuf};

use jiff::tz::TimeZone;
use offpeak_core::model::text::quoted;
use offpeak_core::model::zone::Zone;

use super::{Check, DoctorFinding, shown};
use crate::config;
use crate::config::globals::Globals;

const NAME_IT: &str =
    "name the zone at the top of the jobs file, as in `timezone = \"Asia/Tokyo\"`";

pub fn of_host(in_force: &Zone) -> Vec<DoctorFinding> {
    let mut findings = Vec::new();
    let set = |name| std::env::var_os(name).filter(|value| !value.is_empty());
    let folders: Vec<PathBuf> = match set("TZDIR") {
        Some(folder) => vec![folder.into()],
        None => ["/usr/share/zoneinfo", "/usr/share/lib/zoneinfo", "/etc/zoneinfo"]
            .map(Into::into)
            .into(),
    };
    if !folders.iter().any(|folder| folder.join("Asia").is_dir()) {
        findings.push(Check::TimeZone.warning(
            "no_zone_database",
            format!(
                "there is no time zone database in {}: offpeak uses its own copy, which gets no \
                 updates, and `date` in a job takes any zone for UTC",
                shown(Path::new(&folders[0]))
            ),
            "install the tzdata package, or correct TZDIR",
        ));
    }
    let is_unknown = !TimeZone::try_system().is_ok_and(|zone| !zone.is_unknown());
    if let Some(name) = set("TZ").filter(|_| is_unknown) {
        let message =
            format!("TZ is {}, which is not a time zone", quoted(&name.to_string_lossy()));
        findings.push(match in_force.rules() == &TimeZone::UTC || in_force.rules().is_unknown() {
            true => {
                Check::TimeZone.error("bad_tz", message + ", so schedules are read in UTC", NAME_IT)
            }
            false => Check::TimeZone.warning("bad_tz", message, "correct TZ, or unset it"),
        });
    }
    findings
}

/// `daemons` is the zone in which the daemon reads the file.
pub fn mismatch(globals: &Globals, daemons: &Zone) -> Option<DoctorFinding> {
    let own = config::settings(globals).ok().filter(|settings| settings.file.is_some())?.zone;
    let now = crate::os::clock::now();
    (own.civil(now) != daemons.civil(now)).then(|| {
        let message =
            format!("the daemon reads schedules in {daemons}, and this terminal in {own}");
        Check::TimeZone.warning("other_zone", message, NAME_IT)
    })
}
