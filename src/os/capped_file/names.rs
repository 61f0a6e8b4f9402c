//! Which of its two names a run's log gets. `runtime::logs` describes the layout.

use std::ffi::{CStr, CString, OsStr};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, CWD, Mode, OFlags, access, mkdir, open, readlinkat_raw, symlink, unlink};
use rustix::io::Errno;

use crate::os::c_strings::c_string;

/// The folder beside `logs` that records who wrote each log.
pub const OWNERS: &str = "log-owners";

pub struct LogNames {
    /// `logs/DATE/ID.TAG.log`
    pub tagged: PathBuf,
    /// `logs/DATE/ID.log`
    pub plain: PathBuf,
    /// `log-owners/DATE/ID`, and the tag for it to hold. `None` for a name without a tag.
    link: Option<(PathBuf, String)>,
}

impl LogNames {
    pub fn of(tagged: PathBuf) -> Self {
        let split = || {
            let (id, tag) = tagged.file_stem()?.to_str()?.split_once('.')?;
            let day = tagged.parent()?;
            let link = day.parent()?.with_file_name(OWNERS).join(day.file_name()?).join(id);
            Some((day.join(format!("{id}.log")), Some((link, tag.to_owned()))))
        };
        let (plain, link) = split().unwrap_or_else(|| (tagged.clone(), None));
        Self { tagged, plain, link }
    }

    /// The ID in either name.
    pub fn number(file: &Path) -> Option<&str> {
        file.file_name().and_then(OsStr::to_str)?.strip_suffix(".log")?.split('.').next()
    }

    /// The tag of the run that wrote the file with the plain name.
    pub fn owner(&self) -> Option<PathBuf> {
        self.link.as_ref()?.0.read_link().ok()
    }
}

/// A path, ready for a process that must not allocate.
struct Place {
    path: CString,
    /// The two folders above it, outermost first, which are made if they are missing.
    folders: Vec<CString>,
}

impl Place {
    fn new(path: &Path) -> Self {
        let mut folders: Vec<_> = path.ancestors().skip(1).take(2).flat_map(c_string).collect();
        folders.reverse();
        Self { path: c_string(path).unwrap_or_default(), folders }
    }

    fn make<T>(&self, attempt: impl Fn(&CStr) -> Result<T, Errno>) -> Result<T, Errno> {
        match attempt(&self.path) {
            Err(Errno::NOENT) => {
                for folder in &self.folders {
                    let _ = mkdir(folder.as_c_str(), Mode::RWXU);
                }
                attempt(&self.path)
            }
            made => made,
        }
    }

    fn open(&self, more: OFlags) -> Result<File, Errno> {
        let flags = OFlags::RDWR | OFlags::APPEND | OFlags::CREATE | OFlags::CLOEXEC | more;
        self.make(|path| open(path, flags, Mode::RUSR | Mode::WUSR)).map(File::from)
    }
}

/// Opens a log without allocating. Every process that writes one run's log gets the same file.
pub(super) struct Opener {
    tagged: Place,
    plain: Place,
    link: Option<(Place, CString)>,
}

impl Opener {
    pub fn new(names: &LogNames) -> Self {
        let link = names.link.as_ref();
        Self {
            tagged: Place::new(&names.tagged),
            plain: Place::new(&names.plain),
            link: link.map(|(link, tag)| (Place::new(link), c_string(tag).unwrap_or_default())),
        }
    }

    pub fn open(&self) -> io::Result<File> {
        Ok(self.open_plain().map_or_else(|| self.tagged.open(OFlags::empty()), Ok)?)
    }

    fn open_plain(&self) -> Option<File> {
        let (link, tag) = self.link.as_ref()?;
        if access(self.tagged.path.as_c_str(), Access::EXISTS).is_ok() {
            return None;
        }
        let mut owner = [0; 64];
        let length = readlinkat_raw(CWD, link.path.as_c_str(), &mut owner[..]).unwrap_or(0);
        if owner[..length] == *tag.as_bytes() {
            return self.plain.open(OFlags::empty()).ok();
        }
        let file = self.plain.open(OFlags::EXCL).ok()?;
        // A link outlives a log that was deleted by hand.
        let _ = unlink(link.path.as_c_str());
        if link.make(|path| symlink(tag.as_c_str(), path)).is_err() {
            let _ = unlink(self.plain.path.as_c_str());
            return None;
        }
        Some(file)
    }
}
