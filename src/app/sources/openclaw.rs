//! The `cron_jobs` table of OpenClaw's database, as the JSON that its reader takes.

use std::io::Read;
use std::path::Path;

use offpeak_core::model::input::InputError;
use offpeak_core::model::text::MAX_FILE_BYTES;
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags};
use serde_json::{Map, Value};

const SIGNATURE: &[u8; 16] = b"SQLite format 3\0";

pub fn is_database(path: &Path) -> bool {
    let mut start = [0; SIGNATURE.len()];
    let mut read = || std::fs::File::open(path)?.read_exact(&mut start);
    path.is_file() && read().is_ok() && start == *SIGNATURE
}

/// Whether this is the `cron/jobs.json` of an OpenClaw that has moved its jobs to its database.
pub fn is_superseded(path: &Path) -> bool {
    let has_jobs =
        |top: &Path| rows(&top.join("state/openclaw.sqlite")).is_ok_and(|it| !it.is_empty());
    path.ends_with("cron/jobs.json") && path.ancestors().nth(2).is_some_and(has_jobs)
}

/// A list with one row on each line, so that a finding's line is the number of its row.
pub fn jobs(path: &Path) -> Result<Vec<u8>, InputError> {
    let hint = "give its jobs another way: openclaw automations list --json | offpeak audit -";
    let refuse = |cause: String| {
        InputError::new(format!("cannot read OpenClaw's jobs: {cause}")).with_hint(hint)
    };
    let rows = rows(path).map_err(|error| refuse(error.to_string()))?;
    let json = format!("[{}]", rows.join(",\n"));
    match json.len() as u64 > MAX_FILE_BYTES {
        true => Err(refuse("they come to more than 16 MiB".into())),
        false => Ok(json.into_bytes()),
    }
}

fn rows(path: &Path) -> rusqlite::Result<Vec<String>> {
    // Even a read-only connection makes a log beside a database that has none, unless it is told
    // that nothing else is writing.
    let whole = path.canonicalize().unwrap_or(path.into()).into_os_string();
    let has = |ending: &str| {
        let mut beside = whole.clone();
        beside.push(ending);
        Path::new(&beside).exists()
    };
    let at_rest = !has("-wal") && !has("-journal");
    let name = percent_encode(whole.as_encoded_bytes(), NON_ALPHANUMERIC);
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    let database = Connection::open_with_flags(format!("file:{name}?immutable={at_rest}"), flags)?;
    let mut query = database.prepare("SELECT * FROM cron_jobs LIMIT 50001")?;
    let names: Vec<String> = query.column_names().map(String::from).collect();
    let object = |row: &rusqlite::Row| {
        let mut columns = Map::new();
        for (index, name) in names.iter().enumerate() {
            let value = match row.get_ref(index)? {
                ValueRef::Null => Value::Null,
                ValueRef::Integer(number) => number.into(),
                ValueRef::Real(number) => number.into(),
                ValueRef::Text(text) | ValueRef::Blob(text) => String::from_utf8_lossy(text).into(),
            };
            columns.insert(name.clone(), value);
        }
        Ok(Value::Object(columns).to_string())
    };
    query.query_map([], object)?.collect()
}
