//! Creating and upgrading the schema, while other hosts may be doing the same.

use offpeak_core::store::StoreResult;

use super::connection::{Connection, Statement};
use super::trouble::Trouble;
use crate::migrations;
use crate::value::{FromValue, Row, Value};

/// What a server needs besides the numbered steps. Every transaction reads `schema_version`, so
/// whoever locks that table has the store to itself.
const FOUNDATION: &str = "
    CREATE TABLE schema_version (version BIGINT NOT NULL);
    INSERT INTO schema_version VALUES (0);
    CREATE TABLE receipts (
        begun_at BIGINT NOT NULL,
        nonce BIGINT NOT NULL,
        committed BIGINT NOT NULL,
        PRIMARY KEY (begun_at, nonce)
    );
    CREATE TABLE imports (digest TEXT NOT NULL);
    CREATE FUNCTION store_time() RETURNS BIGINT LANGUAGE sql
        AS 'SELECT CAST(floor(date_part(''epoch'', clock_timestamp()) * 1000000) AS BIGINT)';";

fn one<T: FromValue>(connection: &mut Connection, sql: &str) -> Result<Option<T>, Trouble> {
    let mut found = None;
    let mut keep = |_, row: &[Value<'_>]| -> StoreResult<()> {
        found = Some(Row::new(row).take()?);
        Ok(())
    };
    connection.exchange(&[Statement::new(sql, &[])], &mut keep)?;
    Ok(found)
}

/// `schema` is a plain word. `lock` is the advisory lock that stands for it, and `limits` the
/// settings of a transaction that writes.
pub fn upgrade(
    connection: &mut Connection,
    schema: &str,
    lock: i64,
    limits: &str,
) -> Result<(), Trouble> {
    connection.script(&format!(
        "BEGIN ISOLATION LEVEL READ COMMITTED; SELECT {limits}; SELECT pg_advisory_xact_lock({lock})"
    ))?;
    // These read the catalogue itself: a session's cache of it may be older than the lock.
    let has_schema = format!("SELECT 1 FROM pg_namespace WHERE nspname = '{schema}'");
    let has_store = format!(
        "SELECT 1 FROM pg_tables WHERE schemaname = '{schema}' AND tablename = 'schema_version'"
    );
    if one::<i64>(connection, &has_store)?.is_none() {
        require_unicode(connection)?;
        if one::<i64>(connection, &has_schema)?.is_none() {
            connection.script(&format!("CREATE SCHEMA \"{schema}\""))?;
        }
        connection.script(FOUNDATION)?;
    }
    let version = one(connection, "SELECT version FROM schema_version")?.unwrap_or(0);
    let steps = migrations::missing(version).map_err(Trouble::Caller)?;
    if !steps.is_empty() {
        connection.script("LOCK TABLE schema_version")?;
        steps.iter().try_for_each(|step| connection.script(step.postgres))?;
        connection
            .script(&format!("UPDATE schema_version SET version = {}", migrations::LATEST))?;
    }
    connection.script("COMMIT")
}

fn require_unicode(connection: &mut Connection) -> Result<(), Trouble> {
    match one::<String>(connection, "SHOW server_encoding")?.unwrap_or_default().as_str() {
        "UTF8" | "SQL_ASCII" => Ok(()),
        other => Err(Trouble::refused(
            format!("its encoding is {other}, which cannot hold every name"),
            "create one with `createdb --encoding=UTF8 --template=template0`",
        )),
    }
}
