//! The count of durable commits, which tells whether a store's files belong together.
//!
//! SQLite applies any log to any file, and takes a cut log for a shorter history. So every commit
//! writes this count, and the copies of it in the file, the log and the lock file are compared.

use std::hash::{BuildHasher, RandomState};

/// The high half names a series and the low half counts within it. Each new store and each backup
/// begins a random series; release 0.1.0 used series 0. A backup holds its first count, negated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CommitCount(pub i64);

impl CommitCount {
    /// What every backup made by release 0.1.0 holds.
    const FIRST_RELEASE_BACKUP: Self = Self(-1);

    pub fn of_new_store() -> Self {
        let series = (RandomState::new().hash_one(()) >> 34) + 1;
        Self((series << 32) as i64)
    }

    pub fn of_new_backup() -> Self {
        Self(-Self::of_new_store().0)
    }

    /// A backup may be older than the store that it replaces.
    pub fn is_backup(self) -> bool {
        self.0 < 0
    }

    pub fn next(self) -> Self {
        Self(if self.is_backup() { self.0.saturating_neg() } else { self.0.saturating_add(1) })
    }

    fn series(self) -> u64 {
        self.0.unsigned_abs() >> 32
    }

    /// Whether a store with this count has every commit that one with `earlier` had.
    pub fn includes(self, earlier: Self) -> bool {
        self.series() == earlier.series() && self.0 >= earlier.0
    }
}

pub const FOREIGN_LOG: &str = "its -wal file belongs to another copy of the store";

/// The commit counts in each of a store's files.
pub struct Counts {
    /// In the lock file: the latest commit that is known to be on the disk.
    pub synced: Option<CommitCount>,
    /// In the main file alone.
    pub in_file: Option<CommitCount>,
    pub log: Option<Log>,
    /// In the file and the log together, as SQLite reads them.
    pub visible: CommitCount,
}

/// A log that holds at least one commit.
pub struct Log {
    /// `None` if only another program, or release 0.1.0 without a sync, has written to it.
    pub first: Option<CommitCount>,
    /// Whether it was written after the main file last changed.
    pub is_newer_than_file: bool,
}

impl Counts {
    /// Why the files do not make one whole store.
    pub fn mismatch(&self) -> Option<&'static str> {
        let Self { synced, in_file, log, visible } = self;
        if in_file.zip(log.as_ref()).is_some_and(|(file, log)| !self.continues(file, log)) {
            return Some(FOREIGN_LOG);
        }
        let lost = synced.filter(|synced| !visible.is_backup() && !visible.includes(*synced))?;
        Some(match lost.series() == visible.series() {
            true => "its latest changes are missing",
            false => "it is not the store that was last used here",
        })
    }

    fn continues(&self, file: CommitCount, log: &Log) -> bool {
        match log.first {
            // Another program has restored a backup through the log.
            Some(first) if first.is_backup() || self.visible.is_backup() => true,
            Some(first) if file.next().includes(first) => self.visible.includes(file),
            // Beside an old lock file, release 0.1.0 went on from that file's count.
            Some(first) => {
                file == CommitCount::FIRST_RELEASE_BACKUP
                    && first.series() == 0
                    && log.is_newer_than_file
                    && self.synced == Some(self.visible)
            }
            None => !file.is_backup() || self.synced.is_none() || log.is_newer_than_file,
        }
    }

    /// Whether the counts could agree by chance: all of release 0.1.0's stores share one series,
    /// and all of its backups one count.
    pub fn are_inconclusive(&self) -> bool {
        self.log.is_some()
            && self.visible.series() == 0
            && (self.synced.is_none() || self.in_file == Some(CommitCount::FIRST_RELEASE_BACKUP))
    }

    /// Whether a commit can be read that a power cut may still undo. Its writer is about to sync
    /// it, or was killed first, or failed to.
    pub fn shows_unsynced_commit(&self) -> bool {
        self.log.is_some() && self.synced != Some(self.visible)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_files_that_belong_together_pass() {
        let (a, b) = (7 << 32, 9 << 32);
        for (case, synced, in_file, first, visible, is_newer_than_file, is_whole) in [
            ("a log that follows", a + 6, a + 4, a + 5, a + 6, true, true),
            ("half a checkpoint", a + 6, a + 6, a + 5, a + 6, false, true),
            ("an older file", a + 6, a + 3, a + 5, a + 6, false, false),
            ("an older log", 0, a + 6, a + 3, a + 4, true, false),
            ("a cut log", a + 6, a + 4, a + 5, a + 5, true, false),
            ("another store's log", 0, b + 4, a + 5, a + 6, true, false),
            ("another store's file and log", a + 1, b + 4, b + 5, b + 6, true, false),
            ("a restored backup", 0, -b, b, b + 1, true, true),
            ("a backup over the store", a + 6, -b, a + 5, a + 6, false, false),
            ("restored under 0.1.0", 2, -1, 1, 2, false, true),
            ("the same, beside the old lock file", 42, -1, 41, 42, true, true),
            ("a backup over a store of 0.1.0", 42, -1, 41, 42, false, false),
        ] {
            let counts = Counts {
                synced: (synced != 0).then_some(CommitCount(synced)),
                in_file: Some(CommitCount(in_file)),
                log: Some(Log { first: Some(CommitCount(first)), is_newer_than_file }),
                visible: CommitCount(visible),
            };
            assert_eq!(counts.mismatch().is_none(), is_whole, "{case}");
        }
    }
}
