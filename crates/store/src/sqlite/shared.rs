//! The driver for the store in a state directory. When the files at that path are
//! replaced, it opens the new ones.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use offpeak_core::model::error::{Fault, StoreResult};
use offpeak_core::ports::locks::Lock;

use super::session::{Index, Session};
use super::{FILE_NAME, errors, file};
use crate::driver::{Access, Clock, Driver};
use crate::migrations;
use crate::value::{Row, Value};

pub struct SharedFile {
    path: PathBuf,
    clock: Clock,
    /// `None` after a transaction that could not begin.
    session: Option<Session>,
}

impl SharedFile {
    pub fn open(dir: &Path, clock: Clock) -> StoreResult<Self> {
        let path = dir.join(FILE_NAME);
        file::create_if_missing(&path)?;
        let mut store = Self { path, clock, session: None };
        store.begin(Access::Read)?;
        store.rollback();
        Ok(store)
    }

    fn session(&mut self) -> StoreResult<&mut Session> {
        self.session.as_mut().ok_or_else(|| errors::replaced(&self.path))
    }

    /// Begins on the session that is open, or else on a new one.
    fn begin_session(&mut self, access: Access) -> StoreResult<Session> {
        let open = self.session.take().map_or_else(|| Session::open(&self.path, Index::Shared), Ok);
        match open.and_then(|session| begin_upgraded(session, access)) {
            Err(error) if error != errors::locked(&self.path) => {}
            result => return result,
        }
        // The check is certain only on reopened files, while the write lock is held.
        let reopen = |index| {
            let mut session = Session::open(&self.path, index)?;
            if index == Index::Shared {
                session.lock_for_write()?;
            }
            begin_upgraded(session, access)
        };
        match reopen(Index::Shared) {
            Err(error) if error.fault == Fault::Full && access == Access::Read => {
                reopen(Index::Private).map_err(|_| error)
            }
            result => result,
        }
    }

    /// A session with a private index lasts for one transaction.
    fn close_private_session(&mut self) {
        self.session.take_if(|session| session.index == Index::Private);
    }
}

fn begin_upgraded(mut session: Session, access: Access) -> StoreResult<Session> {
    session.begin(access)?;
    if session.version() < migrations::LATEST {
        session.connection.rollback();
        session.begin(Access::Write)?;
        session.connection.migrate(session.version())?;
        // A new schema need not change a row, but must count as a commit.
        session.connection.command("UPDATE commits SET count = count")?;
        session.commit(true)?;
        session.begin(access)?;
    }
    Ok(session)
}

impl Driver for SharedFile {
    fn begin(&mut self, access: Access) -> StoreResult<()> {
        self.session = Some(self.begin_session(access)?);
        Ok(())
    }

    /// The write lock already covers the whole store.
    fn lock(&mut self, _: &[Lock]) -> StoreResult<Timestamp> {
        Ok((self.clock)())
    }

    fn execute(&mut self, sql: &str, params: &[Value<'_>]) -> StoreResult<u64> {
        self.session()?.connection.execute(sql, params)
    }

    fn query(
        &mut self,
        sql: &str,
        params: &[Value<'_>],
        each: &mut dyn FnMut(&mut Row<'_>) -> StoreResult<()>,
    ) -> StoreResult<()> {
        self.session()?.connection.query(sql, params, each)
    }

    fn commit(&mut self, durable: bool) -> StoreResult<()> {
        self.session()?.commit(durable)?;
        self.close_private_session();
        Ok(())
    }

    fn rollback(&mut self) {
        self.session.iter_mut().for_each(Session::end);
        self.close_private_session();
    }

    fn backup(&mut self, path: &Path) -> StoreResult<()> {
        self.begin(Access::Read)?;
        let copied = self.session()?.backup(path);
        self.rollback();
        copied
    }
}

impl Drop for SharedFile {
    fn drop(&mut self) {
        self.session.take().into_iter().for_each(Session::close);
    }
}
