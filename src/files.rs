//! Reading the user's files, and writing private ones.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use offpeak_core::input::InputError;
use offpeak_core::text::{self, MAX_FILE_BYTES};

/// Reads a whole file, refusing one past the stated limit.
pub fn read_bytes(path: &Path) -> Result<Vec<u8>, InputError> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| {
            bytes.reserve(file.metadata()?.len().min(MAX_FILE_BYTES) as usize + 1);
            file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)
        })
        .map_err(|error| {
            InputError::new(format!("cannot read {}: {error}", path.display()))
                .with_hint("check the path and its permissions")
        })?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(InputError::new(format!("{} is larger than 16 MiB", path.display()))
            .with_hint("check that it is the right file, or split it"));
    }
    Ok(bytes)
}

/// Reads a text file in any of the ways that people save one.
pub fn read_text(path: &Path) -> Result<String, InputError> {
    match text::decode(&read_bytes(path)?) {
        Ok(text) => Ok(text.into_owned()),
        Err(error) => {
            Err(InputError { message: format!("{}: {}", path.display(), error.message), ..error })
        }
    }
}

pub fn create_private_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Options for a file that only its owner may read.
pub fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.mode(0o600);
    options
}

/// A name beside `path`, under which to write it before it is renamed into place.
pub fn draft_of(path: &Path) -> PathBuf {
    let mut draft = path.as_os_str().to_owned();
    draft.push(format!(".{}.tmp", std::process::id()));
    draft.into()
}

/// Replaces a private file in one step, so that no reader sees half of it.
pub fn replace_private(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let draft = draft_of(path);
    let written =
        private().write(true).create(true).truncate(true).open(&draft).and_then(|mut file| {
            file.write_all(bytes)?;
            file.sync_data()?;
            fs::rename(&draft, path)
        });
    if written.is_err() {
        let _ = fs::remove_file(&draft);
    }
    written
}
