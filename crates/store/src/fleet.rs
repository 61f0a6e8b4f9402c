//! The rows of hosts, and of the terms that they agree on.

use jiff::Timestamp;
use offpeak_core::fleet::Fleet;
use offpeak_core::fleet::agreement::{Agreement, Subject};
use offpeak_core::fleet::hosts::Host;
use offpeak_core::name::HostName;
use offpeak_core::store::StoreResult;

use crate::driver::Access;
use crate::transaction::Transaction;
use crate::value::{Json, Row};

pub(crate) const AGREEMENT: &str =
    "SELECT terms, since, applied_by FROM agreements WHERE kind = ?1 AND name = ?2";

fn read_agreement(row: &mut Row<'_>) -> StoreResult<Agreement> {
    Ok(Agreement { terms: row.take::<Json<_>>()?.0, since: row.take()?, applied_by: row.take()? })
}

impl Fleet for Transaction<'_> {
    fn is_shared(&self) -> bool {
        self.driver.is_shared()
    }

    fn is_read_only(&self) -> bool {
        self.access == Access::Read
    }

    fn agreement(&mut self, subject: &Subject) -> StoreResult<Option<Agreement>> {
        self.query_one(AGREEMENT, &[&subject.kind(), &subject.name()], read_agreement)
    }

    fn agreements(&mut self) -> StoreResult<Vec<(Subject, Agreement)>> {
        let sql = "SELECT kind, name, terms, since, applied_by FROM agreements ORDER BY kind, name";
        self.query(sql, &[], |row| {
            let subject = match row.take::<String>()?.as_str() {
                "pool" => Subject::Pool(row.take()?),
                _ => Subject::Quota(row.take()?),
            };
            Ok((subject, read_agreement(row)?))
        })
    }

    fn put_agreement(&mut self, subject: &Subject, agreement: &Agreement) -> StoreResult<()> {
        let Agreement { terms, since, applied_by } = agreement;
        self.send(
            "INSERT INTO agreements VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT (kind, name) DO UPDATE
             SET terms = excluded.terms, since = excluded.since, applied_by = excluded.applied_by",
            &[&subject.kind(), &subject.name(), &Json(terms), since, applied_by],
        )
    }

    fn hosts(&mut self) -> StoreResult<Vec<Host>> {
        self.query("SELECT host, heard_at FROM hosts ORDER BY host", &[], |row| {
            Ok(Host { name: row.take()?, heard_at: row.take()? })
        })
    }

    fn put_host(&mut self, name: &HostName, heard_at: Timestamp) -> StoreResult<()> {
        self.send(
            "INSERT INTO hosts VALUES (?1, ?2)
             ON CONFLICT (host) DO UPDATE SET heard_at = excluded.heard_at",
            &[name, &heard_at],
        )
    }

    fn delete_hosts_silent_since(&mut self, instant: Timestamp) -> StoreResult<()> {
        self.send("DELETE FROM hosts WHERE heard_at < ?1", &[&instant])
    }
}
