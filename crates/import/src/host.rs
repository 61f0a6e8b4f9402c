//! The machine that the files are on.

use jiff::Timestamp;
use offpeak_core::model::zone::Zone;

use crate::file::File;

/// What a reader needs to know of the machine that the files are on.
pub trait Host {
    /// The unit file of this name, for the timer at `timer`.
    fn unit(&self, timer: &File, name: &str) -> Option<File>;
    /// The files of `NAME.d`, in the order in which they apply.
    fn drop_ins(&self, timer: &File, name: &str) -> Vec<File>;
    /// The home directory of an account, or of whoever is asking.
    fn home(&self, user: Option<&str>) -> Option<String>;
    fn exists(&self, path: &str) -> bool;
    /// A file of the system's or an app's settings, such as `/etc/os-release`.
    fn system_file(&self, path: &str) -> Option<File>;
    /// The file's absolute path. Where a file is installed tells whose it is.
    fn full_path(&self, file: &File) -> String;
    /// Whether this timer is installed among others that are enabled, and is not.
    fn is_left_disabled(&self, timer: &File) -> bool;
    /// An environment variable of whoever is asking, unless it is empty.
    fn variable(&self, name: &str) -> Option<String>;
    fn zone(&self) -> Zone;
    fn now(&self) -> Timestamp;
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

    fn variable(&self, _: &str) -> Option<String> {
        None
    }

    fn zone(&self) -> Zone {
        Zone::utc()
    }

    fn now(&self) -> Timestamp {
        Timestamp::UNIX_EPOCH
    }
}
