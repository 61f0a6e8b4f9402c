//! Creates and upgrades the schema, while other hosts may be doing the same.

use super::connection::{Connection, Statement};
use super::error::PgError;
use crate::migrations;
use crate::value::{FromValue, Row};

/// What a server needs besides the migrations. Every transaction reads `schema_version`, so a lock
/// on that table excludes all other transactions.
const BASE_SCHEMA: &str = "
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

fn query_value<T: FromValue>(connection: &mut Connection, sql: &str) -> Result<Option<T>, PgError> {
    let mut found = None;
    let mut keep = |row: &mut Row<'_>| row.take().map(|value| found = Some(value));
    connection.pipeline(&[Statement::new(sql, &[])], &mut keep)?;
    Ok(found)
}

/// `schema` needs no escaping. `lock` is the key of its advisory lock, and `settings` is the
/// statement that sets up a write transaction.
pub fn upgrade(
    connection: &mut Connection,
    schema: &str,
    lock: i64,
    settings: &str,
) -> Result<(), PgError> {
    connection.script(&format!(
        "BEGIN ISOLATION LEVEL READ COMMITTED; {settings}; SELECT pg_advisory_xact_lock({lock})"
    ))?;
    // These read the catalogue itself: a session's cache of it may be older than the lock.
    let has_schema = format!("SELECT 1 FROM pg_namespace WHERE nspname = '{schema}'");
    let has_store = format!(
        "SELECT 1 FROM pg_tables WHERE schemaname = '{schema}' AND tablename = 'schema_version'"
    );
    if query_value::<i64>(connection, &has_store)?.is_none() {
        require_unicode(connection)?;
        if query_value::<i64>(connection, &has_schema)?.is_none() {
            connection.script(&format!("CREATE SCHEMA \"{schema}\""))?;
        }
        connection.script(BASE_SCHEMA)?;
    }
    let version = query_value(connection, "SELECT version FROM schema_version")?.unwrap_or(0);
    let steps = migrations::missing(version).map_err(PgError::Store)?;
    if !steps.is_empty() {
        connection.script("LOCK TABLE schema_version")?;
        steps.iter().try_for_each(|step| connection.script(step.postgres))?;
        connection
            .script(&format!("UPDATE schema_version SET version = {}", migrations::LATEST))?;
    }
    connection.script("COMMIT")
}

fn require_unicode(connection: &mut Connection) -> Result<(), PgError> {
    match query_value::<String>(connection, "SHOW server_encoding")?.unwrap_or_default().as_str() {
        "UTF8" | "SQL_ASCII" => Ok(()),
        other => Err(PgError::refused(
            format!("its encoding is {other}, which cannot hold every name"),
            "create one with `createdb --encoding=UTF8 --template=template0`",
        )),
    }
}
