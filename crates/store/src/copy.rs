//! Copies a whole store between SQLite and PostgreSQL.
//!
//! The tables and columns come from SQLite's own catalogue, so a new table needs no change here.

use offpeak_core::model::error::{Fault, StoreError, StoreResult};

use crate::driver::{Access, Driver};
use crate::transaction::Transaction;
use crate::value::{ToValue, Value};

/// These describe a store or its fleet, not the user's work.
const SKIPPED_TABLES: [&str; 4] = ["commits", "hosts", "installations", "agreements"];
const BATCH_ROWS: usize = 100;

struct Table {
    name: String,
    columns: Vec<String>,
}

/// The count and checksum of a table's rows. Their order does not matter.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Summary {
    pub table: String,
    pub rows: u64,
    checksum: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CopyOutcome {
    Copied,
    /// The same rows were copied earlier. Later changes in the target are kept.
    AlreadyThere,
    /// The target holds other data, and is not changed.
    Occupied,
}

impl Table {
    fn all(sqlite: &mut Transaction<'_>) -> StoreResult<Vec<Self>> {
        let sql = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite_%'
                   ORDER BY rowid";
        let mut names: Vec<String> = sqlite.query(sql, &[], |row| row.take())?;
        names.retain(|name| !SKIPPED_TABLES.contains(&name.as_str()));
        let with_columns = |name: String| {
            let sql = "SELECT name FROM pragma_table_info(?1) ORDER BY cid";
            Ok(Self { columns: sqlite.query(sql, &[&name], |row| row.take())?, name })
        };
        names.into_iter().map(with_columns).collect()
    }

    fn each(
        &self,
        tx: &mut Transaction<'_>,
        mut visit: impl FnMut(Vec<Value<'static>>) -> StoreResult<()>,
    ) -> StoreResult<()> {
        tx.each(&format!("SELECT {} FROM {}", self.columns.join(", "), self.name), &[], |row| {
            visit(self.columns.iter().map(|_| row.take()).collect::<StoreResult<_>>()?)
        })
    }

    fn summary(&self, tx: &mut Transaction<'_>) -> StoreResult<Summary> {
        static HASH: crc::Crc<u64> = crc::Crc::<u64>::new(&crc::CRC_64_XZ);
        let mut summary = Summary { table: self.name.clone(), rows: 0, checksum: 0 };
        self.each(tx, |row| {
            let mut hash = HASH.digest();
            for value in &row {
                match value.portable() {
                    Value::Null => hash.update(b"n"),
                    Value::Int(number) => hash.update(format!("i{number}").as_bytes()),
                    Value::Text(text) => hash.update(format!("t{text}").as_bytes()),
                }
                hash.update(b"\0");
            }
            summary.rows += 1;
            summary.checksum = summary.checksum.wrapping_add(hash.finalize());
            Ok(())
        })?;
        Ok(summary)
    }

    fn copy(&self, from: &mut Transaction<'_>, to: &mut Transaction<'_>) -> StoreResult<()> {
        let width = self.columns.len();
        let insert = |rows: usize| {
            let mark = |index| format!("?{}", index + 1);
            let marks: Vec<_> = (0..rows * width).map(mark).collect();
            let tuples: Vec<_> = marks.chunks(width).map(|row| row.join(", ")).collect();
            let (name, columns) = (&self.name, self.columns.join(", "));
            format!("INSERT INTO {name} ({columns}) VALUES ({})", tuples.join("), ("))
        };
        let mut write = |sql: &str, values: &[Value<'static>]| {
            let params: Vec<_> = values.iter().map(|value| value as &dyn ToValue).collect();
            to.execute(sql, &params).map(drop)
        };
        let (full, mut batch) = (insert(BATCH_ROWS), Vec::new());
        self.each(from, |row| {
            batch.extend(row);
            match batch.len() == BATCH_ROWS * width {
                true => write(&full, &std::mem::take(&mut batch)),
                false => Ok(()),
            }
        })?;
        if batch.is_empty() { Ok(()) } else { write(&insert(batch.len() / width), &batch) }
    }
}

fn summaries(tables: &[Table], tx: &mut Transaction<'_>) -> StoreResult<Vec<Summary>> {
    tables.iter().map(|table| table.summary(tx)).collect()
}

/// Empty tables are left out, so that an upgrade which adds one changes nothing.
fn digest(summaries: &[Summary]) -> String {
    let used = summaries.iter().filter(|summary| summary.rows > 0);
    used.map(|it| format!("{} {} {:016x};", it.table, it.rows, it.checksum)).collect()
}

/// Replaces the rows of `to`, then reads them back.
fn replace(
    tables: &[Table],
    expected: &[Summary],
    from: &mut Transaction<'_>,
    to: &mut Transaction<'_>,
) -> StoreResult<()> {
    for table in tables.iter().rev() {
        to.send(&format!("DELETE FROM {}", table.name), &[])?;
    }
    for (table, expected) in tables.iter().zip(expected) {
        table.copy(from, to)?;
        if table.summary(to)? != *expected {
            let message = format!("the copy of {} differs from the original", table.name);
            return Err(StoreError::new(Fault::Unusable, message).with_hint("nothing was changed"));
        }
    }
    Ok(())
}

/// Fills an empty SQLite store from a server's.
pub fn snapshot(server: &mut dyn Driver, sqlite: &mut dyn Driver) -> StoreResult<()> {
    let server = &mut Transaction::begin(server, Access::Read)?;
    let sqlite = &mut Transaction::begin(sqlite, Access::Write)?;
    let tables = Table::all(sqlite)?;
    replace(&tables, &summaries(&tables, server)?, server, sqlite)?;
    sqlite.commit()
}

/// Copies an SQLite store to a server whose own is empty.
pub fn migrate(
    sqlite: &mut Transaction<'_>,
    server: &mut Transaction<'_>,
) -> StoreResult<(CopyOutcome, Vec<Summary>)> {
    let tables = Table::all(sqlite)?;
    let own = summaries(&tables, sqlite)?;
    server.send("LOCK TABLE schema_version", &[])?;
    let imported =
        server.query_one("SELECT digest FROM imports", &[], |row| row.take::<String>())?;
    if digest(&own).is_empty() || imported == Some(digest(&own)) {
        return Ok((CopyOutcome::AlreadyThere, own));
    }
    let present = digest(&summaries(&tables, server)?);
    if !present.is_empty() {
        return Ok((CopyOutcome::Occupied, own));
    }
    replace(&tables, &own, sqlite, server)?;
    let sql = "SELECT CAST(table_name AS TEXT), CAST(column_name AS TEXT)
               FROM information_schema.columns
               WHERE table_schema = current_schema() AND is_identity = 'YES'";
    let counted: Vec<(String, String)> =
        server.query(sql, &[], |row| Ok((row.take()?, row.take()?)))?;
    for (table, column) in counted {
        let sequence = format!("pg_get_serial_sequence('{table}', '{column}')");
        let next = format!("GREATEST(nextval({sequence}), MAX({column}) + 1)");
        server.send(&format!("SELECT setval({sequence}, {next}, false) FROM {table}"), &[])?;
    }
    server.send("DELETE FROM imports", &[])?;
    server.send("INSERT INTO imports VALUES (?1)", &[&digest(&own)])?;
    Ok((CopyOutcome::Copied, own))
}
