//! How far a ledger was read, and whether the file still begins with those bytes.

use std::fs::{File, Metadata};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};

use crc::{CRC_64_XZ, Crc, Table};
use serde::{Deserialize, Serialize};

static CRC: Crc<u64, Table<16>> = Crc::<u64, Table<16>>::new(&CRC_64_XZ);
/// How much of its end is compared when a file has only grown.
const END_BYTES: u64 = 64 * 1024;

/// It has the time of the last change, which unlike that of the last write cannot be set back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    inode: u64,
    pub size: u64,
    changed: (i64, i64),
}

impl From<&Metadata> for Stamp {
    fn from(file: &Metadata) -> Self {
        Self { inode: file.ino(), size: file.size(), changed: (file.ctime(), file.ctime_nsec()) }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bookmark {
    pub stamp: Stamp,
    pub sum: u64,
    pub sum_of_end: u64,
    pub rows: Rows,
}

/// What was found in the bytes up to a bookmark.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Rows {
    /// Lines in this encoding, so reading can go on after them.
    Lines(String),
    /// One JSON value, or nothing.
    Whole,
    Bad,
}

/// The checksum of the bytes of `range`, continuing from `before`, which is 0 for no bytes.
fn checksum(file: &File, range: Range<u64>, before: u64) -> io::Result<u64> {
    let mut digest = CRC.digest_with_initial((before ^ CRC_64_XZ.xorout).reverse_bits());
    let mut buffer = vec![0; END_BYTES.min(range.end - range.start) as usize];
    for start in range.clone().step_by(END_BYTES as usize) {
        let chunk = &mut buffer[..END_BYTES.min(range.end - start) as usize];
        file.read_exact_at(chunk, start)?;
        digest.update(chunk);
    }
    Ok(digest.finalize())
}

fn checksum_of_end(file: &File, size: u64) -> io::Result<u64> {
    checksum(file, size.saturating_sub(END_BYTES)..size, 0)
}

impl Bookmark {
    /// A bookmark at the end of `file`, which begins with the bytes of `earlier`.
    pub fn at_end(file: &File, stamp: Stamp, earlier: Option<&Self>) -> io::Result<Self> {
        let (from, before) = earlier.map_or((0, 0), |it| (it.stamp.size, it.sum));
        Ok(Self {
            stamp,
            sum: checksum(file, from..stamp.size, before)?,
            sum_of_end: checksum_of_end(file, stamp.size)?,
            rows: Rows::Whole,
        })
    }

    /// Whether `file` begins with the bytes that were read. Unless `is_thorough`, a file that is as
    /// it was or has only grown is judged by the end of those bytes.
    pub fn is_start_of(&self, file: &File, now: Stamp, is_thorough: bool) -> io::Result<bool> {
        let Stamp { inode, size, .. } = self.stamp;
        let is_trusted =
            !is_thorough && (now == self.stamp || now.inode == inode && now.size > size);
        Ok(now.size >= size
            && checksum_of_end(file, size)? == self.sum_of_end
            && (is_trusted || size <= END_BYTES || checksum(file, 0..size, 0)? == self.sum))
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn stamp(file: &File) -> Stamp {
        Stamp::from(&file.metadata().unwrap())
    }

    #[test]
    fn a_bookmark_that_was_moved_on_equals_one_made_afresh() {
        let (mut file, mut mark) = (tempfile::tempfile().unwrap(), None);
        for length in [0, 5, 70_000, 1] {
            file.write_all(&Vec::from_iter((0..length).map(|n| (n % 251) as u8))).unwrap();
            let moved = Bookmark::at_end(&file, stamp(&file), mark.as_ref()).unwrap();
            assert_eq!(moved, Bookmark::at_end(&file, stamp(&file), None).unwrap());
            mark = Some(moved);
        }
    }

    #[test]
    fn only_a_thorough_look_finds_an_early_edit_of_a_long_file_that_has_grown() {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&vec![b'a'; 100_000]).unwrap();
        let mark = Bookmark::at_end(&file, stamp(&file), None).unwrap();
        file.write_all(b"more").unwrap();
        assert!(mark.is_start_of(&file, stamp(&file), true).unwrap());
        file.write_all_at(b"b", 10).unwrap();
        assert!(mark.is_start_of(&file, stamp(&file), false).unwrap());
        assert!(!mark.is_start_of(&file, stamp(&file), true).unwrap());
    }
}
