//! A file that keeps its head and its tail within a limit.
//!
//! Appending never allocates and keeps all its state in the file, so that a forked child may do it,
//! and may carry on where its parent stopped.

mod names;

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use rustix::fs::{OFlags, fcntl_setfl, fstat};

use names::Opener;
pub use names::{LogNames, OWNERS};

const MIB: u64 = 1024 * 1024;
const LIMIT: u64 = 10 * MIB;
const HEAD: u64 = 2 * MIB;
/// What is left of the tail each time that the file reaches its limit.
const TAIL: u64 = 3 * MIB;
const CHUNK: usize = 64 * 1024;

/// The line between head and tail. Its width is fixed, so that its count can be read back.
const GAP_OPENS: &str = "\n[offpeak: ";
const GAP_CLOSES: &str = " bytes left out]\n";
const COUNT_WIDTH: usize = 15;
const GAP: usize = GAP_OPENS.len() + COUNT_WIDTH + GAP_CLOSES.len();

pub struct CappedFile {
    opener: Opener,
    file: Option<File>,
}

impl CappedFile {
    /// Nothing is made until there is something to write.
    pub fn new(path: &Path) -> Self {
        Self { opener: Opener::new(&LogNames::of(path.into())), file: None }
    }

    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        for chunk in bytes.chunks(CHUNK) {
            let mut file = match &self.file {
                Some(file) => file,
                None => self.file.insert(self.opener.open()?),
            };
            let size = fstat(file)?.st_size.unsigned_abs();
            if size + chunk.len() as u64 > LIMIT {
                // Linux appends even a write that names its offset.
                fcntl_setfl(file, OFlags::empty())?;
                let cut = cut_middle(file, size);
                fcntl_setfl(file, OFlags::APPEND)?;
                cut?;
            }
            file.write_all(chunk)?;
        }
        Ok(())
    }

    /// Closes the file, which the next append opens again.
    pub fn close(&mut self) {
        self.file = None;
    }
}

/// Moves the tail down to follow the head. Neither cut falls inside a UTF-8 character, which would
/// make readers take the whole file for another encoding.
fn cut_middle(file: &File, size: u64) -> io::Result<()> {
    let continues = |byte: &u8| byte & 0xc0 == 0x80;
    let mut buffer = [0; CHUNK];

    let near = &mut buffer[..1024];
    file.read_exact_at(near, size - TAIL)?;
    let line = near.iter().position(|byte| *byte == b'\n').map(|end| end + 1);
    let skip = line.or_else(|| near.iter().position(|byte| !continues(byte))).unwrap_or(0);
    let (mut from, mut to) = (size - TAIL + skip as u64, HEAD + GAP as u64);

    let mut gap = [0; GAP];
    file.read_exact_at(&mut gap, HEAD)?;
    let left_out = match count_in(&gap) {
        Some(earlier) => earlier + (from - to),
        None => {
            let mut edge = [0; 4];
            file.read_exact_at(&mut edge, HEAD - 3)?;
            let split = edge.iter().rev().take(3).take_while(|byte| continues(byte)).count();
            file.write_all_at(&b"   "[..split], HEAD - split as u64)?;
            from - HEAD + split as u64
        }
    };
    write!(&mut gap[..], "{GAP_OPENS}{left_out:COUNT_WIDTH$}{GAP_CLOSES}")?;
    file.write_all_at(&gap, HEAD)?;

    while from < size {
        let part = &mut buffer[..CHUNK.min((size - from) as usize)];
        file.read_exact_at(part, from)?;
        file.write_all_at(part, to)?;
        from += part.len() as u64;
        to += part.len() as u64;
    }
    file.set_len(to)
}

/// How far the cuts so far have moved the tail down, for a reader who is following the file.
pub fn shift_of_tail(file: &File) -> u64 {
    let mut gap = [0; GAP];
    let count = file.read_exact_at(&mut gap, HEAD).ok().and_then(|()| count_in(&gap));
    count.map_or(0, |count| count.saturating_sub(GAP as u64))
}

/// Where the byte that was at `offset` is, once the tail has moved down by `shift`. If it was left
/// out, the line that says so.
pub fn moved(offset: u64, shift: u64) -> u64 {
    match offset.saturating_sub(shift) {
        moved if moved >= HEAD + GAP as u64 => moved,
        _ => offset.min(HEAD),
    }
}

fn count_in(gap: &[u8]) -> Option<u64> {
    str::from_utf8(gap).ok()?.strip_prefix(GAP_OPENS)?.strip_suffix(GAP_CLOSES)?.trim().parse().ok()
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn nothing_is_made_until_the_first_byte_and_then_it_is_private() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("logs/job/1.log");
        let mut file = CappedFile::new(&path);
        file.append(b"").unwrap();
        assert!(!dir.path().join("logs").exists());
        file.append(b"\xff\0").unwrap();
        assert_eq!(std::fs::read(&path).unwrap(), b"\xff\0");
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }

    #[test]
    fn head_and_tail_are_kept_whole_and_every_other_byte_is_counted() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("1.log");
        let text = format!("first!{}last", "記".repeat(8 * MIB as usize));
        for part in text.as_bytes().chunks(1_000_000) {
            CappedFile::new(&path).append(part).unwrap();
            assert!(path.metadata().unwrap().len() <= LIMIT);
        }
        let kept = std::fs::read_to_string(&path).unwrap();
        let (head, rest) = kept.split_once(GAP_OPENS).unwrap();
        let (count, tail) = rest.split_once(GAP_CLOSES).unwrap();
        let (head, count) = (head.trim_end(), count.trim().parse::<usize>().unwrap());
        assert!(text.starts_with(head) && text.ends_with(tail));
        assert_eq!(head.len() + count + tail.len(), text.len());
    }
}
