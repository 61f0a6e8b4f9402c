//! Reading a run's log while it may still be growing.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use offpeak_core::model::run::Run;

use crate::base::failure::{Failure, Result};
use crate::os::capped_file;
use crate::runtime::logs;
use crate::runtime::machine::LocalMachine;

#[derive(Default)]
pub struct Reader {
    /// `None` until the run has printed something.
    path: Option<PathBuf>,
    offset: u64,
    /// How far the cap had moved the file's tail when `offset` was true. `None` before any read.
    shift: Option<u64>,
}

impl Reader {
    pub fn new(machine: &LocalMachine, run: &Run) -> Self {
        Self { path: logs::find(machine, run), ..Self::default() }
    }

    /// `None` if the run has printed nothing.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// What has been written since the last call. `None` if the file's middle has just been cut
    /// out, which takes a moment: call again after a pause.
    pub fn read_on(&mut self) -> Result<Option<Vec<u8>>> {
        let Some(path) = self.path.clone() else { return Ok(Some(Vec::new())) };
        match File::open(&path).and_then(|file| self.read_from(&file)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Some(Vec::new())),
            read => read
                .map_err(|error| Failure::cannot(format_args!("read {}", path.display()), error)),
        }
    }

    fn read_from(&mut self, mut file: &File) -> io::Result<Option<Vec<u8>>> {
        let known = *self.shift.get_or_insert_with(|| capped_file::shift_of_tail(file));
        let mut bytes = Vec::new();
        file.seek(SeekFrom::Start(self.offset))?;
        file.read_to_end(&mut bytes)?;
        let shift = capped_file::shift_of_tail(file);
        if shift != known {
            self.offset = capped_file::moved(self.offset, shift.saturating_sub(known));
            self.shift = Some(shift);
            return Ok(None);
        }
        self.offset += bytes.len() as u64;
        Ok(Some(bytes))
    }
}

/// UTF-8, or else Shift_JIS; a byte that fits neither is replaced.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    match str::from_utf8(bytes) {
        Ok(text) => text.into(),
        // The rest of the last character has not been written yet.
        Err(error) if error.error_len().is_none() => {
            String::from_utf8_lossy(&bytes[..error.valid_up_to()])
        }
        Err(_) => encoding_rs::SHIFT_JIS
            .decode_without_bom_handling_and_without_replacement(bytes)
            .unwrap_or_else(|| String::from_utf8_lossy(bytes)),
    }
}

/// The last `count` lines of `bytes`.
pub fn last_lines(bytes: &[u8], count: usize) -> &[u8] {
    let lines = bytes.split_inclusive(|byte| *byte == b'\n').rev().take(count);
    &bytes[bytes.len() - lines.map(<[u8]>::len).sum::<usize>()..]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::os::capped_file::CappedFile;

    #[test]
    fn a_follower_sees_every_line_once_though_the_middle_is_cut_out() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("1.log");
        let mut log = CappedFile::new(&path);
        let mut reader = Reader { path: Some(path), ..Reader::default() };
        let (mut written, mut seen, mut cuts) = (Vec::new(), Vec::new(), 0);
        for batch in 0..40 {
            let lines: String = (0..500).map(|line| format!("{batch:500} {line:500}\n")).collect();
            log.append(lines.as_bytes()).unwrap();
            written.extend(lines.bytes());
            seen.extend(reader.read_on().unwrap().unwrap_or_else(|| {
                cuts += 1;
                reader.read_on().unwrap().unwrap()
            }));
        }
        assert!(cuts >= 2 && seen == written, "{cuts} cuts, {} of {}", seen.len(), written.len());
    }

    #[test]
    fn a_last_line_needs_no_newline() {
        assert_eq!(last_lines(b"a\nb\nc", 2), b"b\nc");
        assert_eq!(last_lines(b"a\nb\n", 1), b"b\n");
        assert_eq!(last_lines(b"a\n", 0), b"");
        assert_eq!(last_lines(b"a\n", 9), b"a\n");
    }
}
