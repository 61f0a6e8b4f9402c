//! A disk that forgets, in a power cut, the latest commits that were not synced.
//!
//! It wraps the real SQLite driver. Each transaction is a savepoint, and only a sync commits them.

use std::path::Path;
use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use offpeak_core::model::error::StoreResult;
use offpeak_core::ports::locks::Lock;
use offpeak_store::{Access, Clock, Driver, Row, Store, Value};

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
        Ok(Store::new(Disk { sqlite, power: self.clone(), changes_at_begin: None }))
    }
}

struct Disk {
    sqlite: Box<dyn Driver>,
    power: Power,
    /// `None` in a transaction that only reads, which needs no savepoint.
    changes_at_begin: Option<i64>,
}

impl Disk {
    fn command(&mut self, sql: &str) -> StoreResult<()> {
        self.sqlite.execute(sql, &[]).map(drop)
    }

    fn changes(&mut self) -> StoreResult<i64> {
        let mut count = 0;
        self.sqlite.query("SELECT total_changes()", &[], &mut |row| {
            row.take().map(|total| count = total)
        })?;
        Ok(count)
    }

    fn undo_latest(&mut self) -> StoreResult<()> {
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
        self.changes_at_begin = (access == Access::Write).then(|| self.changes()).transpose()?;
        self.changes_at_begin.map_or(Ok(()), |_| self.command("SAVEPOINT unsynced"))
    }

    fn lock(&mut self, locks: &[Lock]) -> StoreResult<Timestamp> {
        self.sqlite.lock(locks)
    }

    fn execute(&mut self, sql: &str, params: &[Value<'_>]) -> StoreResult<u64> {
        assert!(self.changes_at_begin.is_some(), "a read runs {sql}");
        self.sqlite.execute(sql, params)
    }

    fn query(
        &mut self,
        sql: &str,
        params: &[Value<'_>],
        each: &mut dyn FnMut(&mut Row<'_>) -> StoreResult<()>,
    ) -> StoreResult<()> {
        self.sqlite.query(sql, params, each)
    }

    /// As in the real driver, a transaction that changed nothing syncs nothing.
    fn commit(&mut self, durable: bool) -> StoreResult<()> {
        let Some(changes_at_begin) = self.changes_at_begin else { return Ok(()) };
        if self.changes()? == changes_at_begin {
            return self.command("RELEASE unsynced");
        }
        self.power.cache(|cache| notices::collect(&mut *self.sqlite, &mut cache.notices))?;
        let unsynced = self.power.cache(|cache| {
            cache.unsynced += 1;
            cache.unsynced
        });
        if durable || unsynced > MOST_UNSYNCED { self.sync() } else { Ok(()) }
    }

    fn rollback(&mut self) {
        if self.changes_at_begin.is_some() {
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
