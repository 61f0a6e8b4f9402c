//! The few bytes of SQLite's files that are read directly, because SQLite shows the main file and
//! its log only as one. See <https://sqlite.org/fileformat.html>.

use std::fs::File;
use std::os::unix::fs::FileExt;

use super::commit_count::CommitCount;

/// The page of the first table that was created, which is `commits`.
const COUNT_PAGE: u32 = 2;
const LOG_HEADER: u64 = 32;
const FRAME_HEADER: u64 = 24;

fn bytes<const N: usize>(file: &File, offset: u64) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    file.read_exact_at(&mut bytes, offset).ok().map(|()| bytes)
}

pub struct Header {
    page_size: u64,
    pages: u64,
    pub uses_log: bool,
}

impl Header {
    pub fn read(file: &File) -> Option<Self> {
        let it = bytes::<32>(file, 0).filter(|it| it.starts_with(b"SQLite format 3\0"))?;
        Some(Self {
            page_size: match u16::from_be_bytes([it[16], it[17]]) {
                1 => 65_536,
                size => size.into(),
            },
            pages: u32::from_be_bytes([it[28], it[29], it[30], it[31]]).into(),
            uses_log: it[18] == 2,
        })
    }

    pub fn file_size(&self) -> u64 {
        self.pages * self.page_size
    }

    pub fn log_size(&self, frames: u64) -> u64 {
        LOG_HEADER + frames * (FRAME_HEADER + self.page_size)
    }

    pub fn count_in_file(&self, file: &File) -> Option<CommitCount> {
        self.count_at(file, u64::from(COUNT_PAGE - 1) * self.page_size)
    }

    pub fn first_count_in_log(&self, log: &File, frames: u64) -> Option<CommitCount> {
        let frame = (0..frames)
            .map(|before| self.log_size(before))
            .find(|frame| bytes(log, *frame) == Some(COUNT_PAGE.to_be_bytes()))?;
        self.count_at(log, frame + FRAME_HEADER)
    }

    fn count_at(&self, file: &File, offset: u64) -> Option<CommitCount> {
        let mut page = vec![0; self.page_size as usize];
        file.read_exact_at(&mut page, offset).ok()?;
        only_integer(&page).map(CommitCount)
    }
}

/// The value in a table's leaf page that has one row of one integer.
fn only_integer(page: &[u8]) -> Option<i64> {
    let &[0x0d, _, _, 0, 1, _, _, _, high, low, ..] = page else { return None };
    let cell = page.get(usize::from(u16::from_be_bytes([high, low]))..)?;
    let [_size, _row_id, 2, serial_type, value @ ..] = cell else { return None };
    let width = match serial_type {
        1..=4 => usize::from(*serial_type),
        5 => 6,
        6 => 8,
        8 => return Some(0),
        9 => return Some(1),
        _ => return None,
    };
    let (first, rest) = value.get(..width)?.split_first()?;
    Some(rest.iter().fold(i64::from(first.cast_signed()), |sum, byte| sum << 8 | i64::from(*byte)))
}

#[cfg(test)]
mod tests {
    use super::super::connection::Connection;
    use super::*;

    #[test]
    fn a_count_of_any_width_is_read_as_sqlite_wrote_it() {
        let powers = (1..63).flat_map(|power| [1 << power, -(1 << power) - 1]);
        let file = tempfile::NamedTempFile::new().unwrap();
        let connection = Connection::create(file.path(), CommitCount(5)).unwrap();
        for count in powers.chain([-1, 0, 1]) {
            connection.batch(&format!("UPDATE commits SET count = {count}")).unwrap();
            let header = Header::read(file.as_file()).unwrap();
            assert_eq!(header.count_in_file(file.as_file()), Some(CommitCount(count)));
        }
    }
}
