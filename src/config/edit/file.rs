//! The jobs file on disk while it is edited: locked, and replaced in one step.

use std::ffi::OsString;
use std::fs::{self, File, Metadata, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};
use std::time::Duration;

use offpeak_core::model::duration::{SECOND, rough};

use crate::base::failure::{Failure, Kind, Result};
use crate::base::files::{self, Version};
use crate::os::clock;

/// How long the lock is waited for while no other edit is completed.
const PATIENCE: Duration = Duration::from_secs(60);

pub struct JobsFile {
    /// With every link resolved.
    target: PathBuf,
    /// Empty if there is no file yet.
    pub bytes: Vec<u8>,
    /// The target's directory. A lock on the file itself would be lost when the file is replaced.
    lock: Option<File>,
}

impl JobsFile {
    /// For a dry run, which takes no lock and creates nothing.
    pub fn read(path: &Path) -> Result<Self> {
        let target = target_of(path)?;
        Ok(Self { bytes: content(&target)?, target, lock: None })
    }

    pub fn lock(path: &Path) -> Result<Self> {
        let target = target_of(path)?;
        let dir = target.parent().unwrap_or(Path::new("/"));
        let cannot = |error| Failure::cannot(format_args!("lock {}", dir.display()), error);
        let lock = fs::create_dir_all(dir).and_then(|()| File::open(dir)).map_err(cannot)?;
        let (mut seen, mut since) = (Version::of(&target), clock::awake());
        loop {
            match lock.try_lock() {
                Ok(()) => return Ok(Self { bytes: content(&target)?, target, lock: Some(lock) }),
                Err(TryLockError::Error(error)) => return Err(cannot(error)),
                Err(TryLockError::WouldBlock) => std::thread::sleep(SECOND / 100),
            }
            if Version::of(&target) != seen {
                (seen, since) = (Version::of(&target), clock::awake());
            } else if clock::awake().since(since) > PATIENCE {
                let message = format!("{} has been locked for {}", dir.display(), rough(PATIENCE));
                return Err(Failure::new(Kind::Failed, message)
                    .with_hint("end the `offpeak job` command that holds it, and try again"));
            }
        }
    }

    pub fn exists(&self) -> bool {
        self.target.exists()
    }

    /// Replaces the file, with its permissions and owner, and gives up the lock.
    pub fn replace(self, bytes: &[u8]) -> Result<()> {
        let shown = self.target.display();
        let old = self.target.metadata().ok();
        if old.as_ref().is_some_and(|old| old.permissions().readonly()) {
            return Err(Failure::input(format!("{shown} is read-only, and is left as it is"))
                .with_hint("make it writable, or edit what it is generated from"));
        }
        // The lock makes one name enough, so the next edit removes what a killed one left.
        let mut name = OsString::from(".");
        name.extend([self.target.file_name().unwrap_or_default(), ".edit".as_ref()]);
        let draft = self.target.with_file_name(name);
        let _ = fs::remove_file(&draft);
        let cannot = |error| Failure::cannot(format_args!("write {shown}"), error);
        let replace = || {
            write_like(&draft, bytes, old.as_ref()).map_err(cannot)?;
            // An editor takes no lock.
            if content(&self.target)? != self.bytes {
                let message = format!("another program has just changed {shown}");
                return Err(Failure::new(Kind::Failed, message).with_hint("try again"));
            }
            fs::rename(&draft, &self.target).map_err(cannot)
        };
        replace().inspect_err(|_| drop(fs::remove_file(&draft)))?;
        self.lock.iter().try_for_each(File::sync_all).map_err(cannot)
    }
}

fn target_of(path: &Path) -> Result<PathBuf> {
    match path.canonicalize() {
        Ok(target) if target.is_file() => Ok(target),
        Err(error) if error.kind() == ErrorKind::NotFound && !path.is_symlink() => Ok(path.into()),
        Ok(_) => Err(Failure::input(format!("{} is not a regular file", path.display()))
            .with_hint("name the jobs file with --config")),
        Err(error) => Err(Failure::input(format!("cannot open {}: {error}", path.display()))
            .with_hint("check the path, where it links to, and its permissions")),
    }
}

fn content(target: &Path) -> Result<Vec<u8>> {
    Ok(if target.exists() { files::read_bytes(target)? } else { Vec::new() })
}

/// A file with no `model` is private, because it may come to hold secrets.
fn write_like(path: &Path, bytes: &[u8], model: Option<&Metadata>) -> io::Result<()> {
    let mut file = files::private().write(true).create_new(true).open(path)?;
    file.write_all(bytes)?;
    if let Some(model) = model {
        // Only root may give a file away, and anyone may keep a group that they are in.
        let _ = fchown(&file, Some(model.uid()), Some(model.gid()))
            .or_else(|_| fchown(&file, None, Some(model.gid())));
        file.set_permissions(model.permissions())?;
    }
    files::mark_finished(&file, path)?;
    file.sync_all()
}
