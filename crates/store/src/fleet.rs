//! The rows of hosts, and of the terms that they agree on.

use jiff::Timestamp;
use offpeak_core::model::error::StoreResult;
use offpeak_core::model::fleet::{Agreement, Subject};
use offpeak_core::model::fleet::{Host, Installation};
use offpeak_core::model::name::HostName;
use offpeak_core::model::process::ProcessId;
use offpeak_core::ports::fleet::Fleet;

use crate::driver::Access;
use crate::transaction::Transaction;
use crate::value::{Json, Row};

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
        let sql = "SELECT terms, since, applied_by FROM agreements WHERE kind = ?1 AND name = ?2";
        self.query_one(sql, &[&subject.kind(), &subject.name()], read_agreement)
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
        let sql = "SELECT host, heard_at FROM hosts ORDER BY host";
        let mut hosts = self.query(sql, &[], |row| {
            Ok(Host { name: row.take()?, heard_at: row.take()?, installations: Vec::new() })
        })?;
        self.each(
            "SELECT host, process, first_heard_at, heard_at FROM installations",
            &[],
            |row| {
                let name: HostName = row.take()?;
                let installation = Installation {
                    process: row.take()?,
                    first_heard_at: row.take()?,
                    heard_at: row.take()?,
                };
                if let Some(host) = hosts.iter_mut().find(|host| host.name == name) {
                    host.installations.push(installation);
                }
                Ok(())
            },
        )?;
        Ok(hosts)
    }

    fn put_host(
        &mut self,
        name: &HostName,
        process: &ProcessId,
        heard_at: Timestamp,
    ) -> StoreResult<()> {
        self.send(
            "INSERT INTO hosts VALUES (?1, ?2)
             ON CONFLICT (host) DO UPDATE SET heard_at = excluded.heard_at",
            &[name, &heard_at],
        )?;
        let Some(installation) = process.installation.as_deref() else { return Ok(()) };
        self.send(
            "INSERT INTO installations VALUES (?1, ?2, ?3, ?4, ?4) ON CONFLICT (host, installation)
             DO UPDATE SET process = excluded.process, heard_at = excluded.heard_at",
            &[name, &installation, process, &heard_at],
        )
    }

    fn delete_installations_silent_since(&mut self, instant: Timestamp) -> StoreResult<()> {
        self.send("DELETE FROM installations WHERE heard_at < ?1", &[&instant])
    }

    fn delete_hosts_silent_since(&mut self, instant: Timestamp) -> StoreResult<()> {
        self.send("DELETE FROM hosts WHERE heard_at < ?1", &[&instant])
    }
}
