//! One open transaction. The core's store traits are implemented on it.

use jiff::Timestamp;
use offpeak_core::model::error::StoreResult;
use offpeak_core::ports::locks::{Lock, Locks};

use crate::driver::{Access, Driver};
use crate::value::{Row, ToValue, Value};

/// Rolled back when dropped, unless it was committed.
pub struct Transaction<'a> {
    pub(crate) driver: &'a mut dyn Driver,
    pub(crate) access: Access,
    committed: bool,
    pub(crate) durable: bool,
}

fn values<'a>(params: &[&'a dyn ToValue]) -> Vec<Value<'a>> {
    params.iter().map(|param| ToValue::to_value(*param)).collect()
}

impl<'a> Transaction<'a> {
    pub(crate) fn begin(driver: &'a mut dyn Driver, access: Access) -> StoreResult<Self> {
        driver.begin(access)?;
        Ok(Self { driver, access, committed: false, durable: true })
    }

    pub(crate) fn commit(&mut self) -> StoreResult<()> {
        self.driver.commit(self.durable)?;
        self.committed = true;
        Ok(())
    }

    /// Returns the number of rows changed.
    pub fn execute(&mut self, sql: &str, params: &[&dyn ToValue]) -> StoreResult<u64> {
        self.driver.execute(sql, &values(params))
    }

    /// Like [`Self::execute`], for a caller that needs no count. It costs a server no round trip of
    /// its own, so a later call may be the one that reports its failure.
    pub fn send(&mut self, sql: &str, params: &[&dyn ToValue]) -> StoreResult<()> {
        self.driver.send(sql, &values(params))
    }

    /// Visits the rows one at a time.
    pub fn each(
        &mut self,
        sql: &str,
        params: &[&dyn ToValue],
        mut visit: impl FnMut(&mut Row<'_>) -> StoreResult<()>,
    ) -> StoreResult<()> {
        self.driver.query(sql, &values(params), &mut visit)
    }

    pub fn query<T>(
        &mut self,
        sql: &str,
        params: &[&dyn ToValue],
        mut read: impl FnMut(&mut Row<'_>) -> StoreResult<T>,
    ) -> StoreResult<Vec<T>> {
        let mut rows = Vec::new();
        self.each(sql, params, |row| read(row).map(|value| rows.push(value)))?;
        Ok(rows)
    }

    /// For a query that gives one row or none.
    pub fn query_one<T>(
        &mut self,
        sql: &str,
        params: &[&dyn ToValue],
        read: impl FnMut(&mut Row<'_>) -> StoreResult<T>,
    ) -> StoreResult<Option<T>> {
        Ok(self.query(sql, params, read)?.pop())
    }
}

impl Locks for Transaction<'_> {
    fn lock(&mut self, locks: &[Lock]) -> StoreResult<Timestamp> {
        let mut locks = locks.to_vec();
        locks.sort();
        locks.dedup();
        self.driver.lock(&locks)
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        if !self.committed {
            self.driver.rollback();
        }
    }
}
