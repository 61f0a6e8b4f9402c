//! The driver for the store in a state directory. It follows the path: when the files there are
//! replaced, it opens the new ones.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use offpeak_core::store::{Fault, Lock, StoreResult};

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
        // Only new files, checked while no writer changes them, give the true verdict.
        let afresh = |index| {
            let mut session = Session::open(&self.path, index)?;
            if index == Index::Shared {
                session.enter()?;
            }
            begin_upgraded(session, access)
        };
        match afresh(Index::Shared) {
            Err(error) if error.fault == Fault::Full && access == Access::Read => {
                afresh(Index::Private).map_err(|_| error)
            }
            result => result,
        }
    }

    /// A session with a private index lasts for one transaction.
    fn let_others_in(&mut self) {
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

    /// A writer already has the whole store to itself.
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
        self.let_others_in();
        Ok(())
    }

    fn rollback(&mut self) {
        self.session.iter_mut().for_each(Session::end);
        self.let_others_in();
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
