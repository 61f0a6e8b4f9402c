//! A disk that forgets, in a power cut, the latest commits that were not synced.
//!
//! It wraps the real SQLite driver. Each transaction is a savepoint, and only a sync commits them.

use std::path::Path;
use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use offpeak_core::model::error::StoreResult;
use offpeak_core::ports::locks::Lock;
use offpeak_store::{Access, Clock, Driver, Row, Store, Value};

use crate::answers::Answers;
use crate::notices::{self, Raised};

/// The system writes its cache out by itself before more than this many have gathered.
const MOST_UNSYNCED: u32 = 24;

#[derive(Default)]
struct Cache {
    unsynced: u32,
    /// How many commits the next transaction must find gone.
    doomed: u32,
    /// Those of every commit, because a notice may be sent before a power cut undoes it.
    notices: Vec<Raised>,
}

#[derive(Clone, Default)]
pub struct Power(Arc<Mutex<Cache>>);

impl Power {
    fn cache<T>(&self, work: impl FnOnce(&mut Cache) -> T) -> T {
        work(&mut self.0.lock().expect("one thread uses it"))
    }

    /// Loses up to `most` commits, from the newest back. Says how many.
    pub fn cut(&self, most: u32) -> u32 {
        self.cache(|cache| {
            let lost = most.min(cache.unsynced);
            (cache.unsynced, cache.doomed) = (0, cache.doomed + lost);
            lost
        })
    }

    pub fn notices(&self) -> Vec<Raised> {
        self.cache(|cache| cache.notices.clone())
    }

    pub fn open(&self, clock: Clock) -> StoreResult<Store> {
        let mut sqlite = Store::in_memory(clock)?.into_driver();
        sqlite.begin(Access::Write)?;
        notices::watch(&mut *sqlite)?;
        let (power, answers) = (self.clone(), Answers::default());
        Ok(Store::new(Disk { sqlite, power, answers, progress: Progress::OnlyReads }))
    }
}

/// How far the open transaction has come.
#[derive(Clone, Copy, PartialEq)]
enum Progress {
    OnlyReads,
    MayWrite,
    HasSavepoint,
    HasChanged,
}

struct Disk {
    sqlite: Box<dyn Driver>,
    power: Power,
    answers: Answers,
    progress: Progress,
}

impl Disk {
    fn command(&mut self, sql: &str) -> StoreResult<()> {
        self.sqlite.execute(sql, &[]).map(drop)
    }

    /// Runs a statement that says how many rows it changed.
    fn write(
        &mut self,
        statement: impl FnOnce(&mut dyn Driver) -> StoreResult<u64>,
    ) -> StoreResult<u64> {
        assert!(self.progress != Progress::OnlyReads, "a read writes");
        if self.progress == Progress::MayWrite {
            self.command("SAVEPOINT unsynced")?;
            self.progress = Progress::HasSavepoint;
        }
        let changed = statement(&mut *self.sqlite);
        if !matches!(changed, Ok(0)) {
            self.progress = Progress::HasChanged;
            self.answers.forget();
        }
        changed
    }

    fn undo_latest(&mut self) -> StoreResult<()> {
        self.answers.forget();
        self.command("ROLLBACK TO unsynced")?;
        self.command("RELEASE unsynced")
    }

    fn sync(&mut self) -> StoreResult<()> {
        self.power.cache(|cache| cache.unsynced = 0);
        self.sqlite.commit(true)?;
        self.sqlite.begin(Access::Write)
    }
}

impl Driver for Disk {
    fn begin(&mut self, access: Access) -> StoreResult<()> {
        for _ in 0..self.power.cache(|cache| std::mem::take(&mut cache.doomed)) {
            self.undo_latest()?;
        }
        self.progress = match access {
            Access::Read => Progress::OnlyReads,
            Access::Write => Progress::MayWrite,
        };
        Ok(())
    }

    fn lock(&mut self, locks: &[Lock]) -> StoreResult<Timestamp> {
        self.sqlite.lock(locks)
    }

    fn execute(&mut self, sql: &str, params: &[Value<'_>]) -> StoreResult<u64> {
        self.write(|sqlite| sqlite.execute(sql, params))
    }

    fn query(
        &mut self,
        sql: &str,
        params: &[Value<'_>],
        each: &mut dyn FnMut(&mut Row<'_>) -> StoreResult<()>,
    ) -> StoreResult<()> {
        if sql.starts_with("SELECT") {
            let mut rows = self.answers.select(&mut *self.sqlite, sql, params)?;
            return rows.try_for_each(|mut row| each(&mut row));
        }
        assert!(sql.contains("RETURNING"), "cannot tell what this changes: {sql}");
        let returning = |sqlite: &mut dyn Driver| {
            let mut changed = 0;
            sqlite.query(sql, params, &mut |row| each(row).map(|()| changed += 1))?;
            Ok(changed)
        };
        self.write(returning).map(drop)
    }

    /// As in the real driver, a transaction that changed nothing syncs nothing.
    fn commit(&mut self, durable: bool) -> StoreResult<()> {
        match self.progress {
            Progress::OnlyReads | Progress::MayWrite => return Ok(()),
            Progress::HasSavepoint => return self.command("RELEASE unsynced"),
            Progress::HasChanged => {}
        }
        self.power.cache(|cache| notices::collect(&mut *self.sqlite, &mut cache.notices))?;
        let unsynced = self.power.cache(|cache| {
            cache.unsynced += 1;
            cache.unsynced
        });
        if durable || unsynced > MOST_UNSYNCED { self.sync() } else { Ok(()) }
    }

    fn rollback(&mut self) {
        if matches!(self.progress, Progress::HasSavepoint | Progress::HasChanged) {
            self.undo_latest().expect("a store in memory can always go back");
        }
    }

    fn backup(&mut self, path: &Path) -> StoreResult<()> {
        self.sqlite.backup(path)
    }
}

#[cfg(test)]
mod tests {
    use offpeak_core::ports::records::{Pause, Records};

    use super::*;

    #[test]
    fn a_cut_loses_only_the_latest_unsynced_commits() {
        let power = Power::default();
        let mut store = power.open(Box::new(|| Timestamp::UNIX_EPOCH)).unwrap();
        for (job, is_durable) in [("a", false), ("b", true), ("c", false), ("d", false)] {
            let since = Timestamp::UNIX_EPOCH;
            let pause = Pause { job: job.parse().ok(), since, until: None, note: None };
            let write = |tx: &mut offpeak_store::Transaction<'_>| {
                if !is_durable {
                    tx.skip_sync();
                }
                tx.set_pause(&pause)
            };
            store.write(write).unwrap();
        }
        assert_eq!(store.write(|tx| tx.pauses()).unwrap().len(), 4);
        assert_eq!(power.cut(1), 1);
        assert_eq!(power.cut(9), 0, "what outlived one cut is on the disk");
        let left = store.write(|tx| tx.pauses()).unwrap();
        let jobs: Vec<_> = left.iter().map(|pause| pause.job.as_ref().unwrap().as_str()).collect();
        assert_eq!(jobs, ["a", "b", "c"]);
    }
}
