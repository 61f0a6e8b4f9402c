//! What the readers ask about this machine.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use offpeak_core::model::zone::Zone;
use offpeak_import::{File, Host};

use super::{STDIN, has_ending, listed, own};
use crate::os::clock;

const SYSTEM_UNITS: [&str; 4] = [
    "/etc/systemd/system",
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/lib/systemd/system",
];
const USER_UNITS: [&str; 2] = ["/etc/systemd/user", "/usr/lib/systemd/user"];

#[derive(Default)]
pub struct Machine {
    /// Named on the command line.
    services: Vec<PathBuf>,
    /// The zone of the host that the files are from, if it is not this one's.
    zone: Option<Zone>,
}

impl Machine {
    pub fn new(services: Vec<PathBuf>, zone: Option<Zone>) -> Self {
        Self { services, zone }
    }
}

/// Where a timer's units may be, in order of precedence. A timer that is not installed, such as one
/// copied from another host, has nothing to do with this machine's units.
fn unit_dirs(timer: &File) -> Vec<PathBuf> {
    let beside = Path::new(&timer.name).parent().map(PathBuf::from).unwrap_or_default();
    let whole = std::path::absolute(beside.join(".")).unwrap_or_default();
    let system: Vec<PathBuf> = SYSTEM_UNITS.map(PathBuf::from).into();
    let user: Vec<PathBuf> =
        own::unit_dir().into_iter().chain(USER_UNITS.map(PathBuf::from)).collect();
    let installed =
        [system, user].into_iter().find(|dirs| dirs.iter().any(|dir| whole.starts_with(dir)));
    installed.unwrap_or_else(|| vec![beside])
}

impl Host for Machine {
    fn unit(&self, timer: &File, name: &str) -> Option<File> {
        let named = self.services.iter().filter(|path| path.ends_with(name)).cloned();
        let mut paths = unit_dirs(timer).into_iter().map(|dir| dir.join(name)).chain(named);
        super::file(&paths.find(|path| !name.contains('/') && path.is_file())?).ok()
    }

    fn drop_ins(&self, timer: &File, name: &str) -> Vec<File> {
        let dirs = unit_dirs(timer).into_iter().rev().filter(|_| !name.contains('/'));
        let by_name: BTreeMap<_, _> = dirs
            .flat_map(|dir| listed(&dir.join(format!("{name}.d"))))
            .filter(|path| has_ending(path, "conf") && path.is_file())
            .map(|path| (path.file_name().map(ToOwned::to_owned), path))
            .collect();
        by_name.values().filter_map(|path| super::file(path).ok()).collect()
    }

    fn home(&self, user: Option<&str>) -> Option<String> {
        let home = match user {
            Some(user) => crate::os::users::find(user)?.home,
            None => std::env::home_dir()?,
        };
        home.into_os_string().into_string().ok()
    }

    fn exists(&self, path: &str) -> bool {
        Path::new(path).exists()
    }

    fn system_file(&self, path: &str) -> Option<File> {
        super::file(Path::new(path)).ok()
    }

    fn full_path(&self, file: &File) -> String {
        match std::path::absolute(&file.name) {
            Ok(path) if file.name != STDIN => path.to_string_lossy().into_owned(),
            _ => file.name.clone(),
        }
    }

    fn is_left_disabled(&self, timer: &File) -> bool {
        let wants = |dir: &PathBuf| {
            listed(&Path::new(".").join(dir)).into_iter().filter(|dir| has_ending(dir, "wants"))
        };
        let wanting: Vec<PathBuf> = unit_dirs(timer).iter().flat_map(wants).collect();
        let has_it = |dir: &PathBuf| dir.join(timer.base_name()).symlink_metadata().is_ok();
        !wanting.is_empty() && !wanting.iter().any(has_it)
    }

    fn variable(&self, name: &str) -> Option<String> {
        std::env::var(name).ok().filter(|value| !value.is_empty())
    }

    fn zone(&self) -> Zone {
        self.zone.clone().unwrap_or_else(clock::host_zone)
    }

    fn now(&self) -> Timestamp {
        clock::now()
    }
}
