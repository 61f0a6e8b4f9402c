//! A sandbox with a store of either kind, which can be saved as files and restored on any machine.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use offpeak::os::{host, identity};
use offpeak_test_server::Server;
use rusqlite::Connection;
use rusqlite::types::ValueRef;
use serde_json::{Map, Value};

use crate::manual::project;
use crate::sandbox::{BINARY, Ran, Sandbox};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Sqlite,
    Postgres,
}

impl Kind {
    pub fn folder(self) -> &'static str {
        if self == Self::Sqlite { "sqlite" } else { "postgres" }
    }
}

pub type Row = Map<String, Value>;

/// Each pair is a text, and what to write in its place.
type Replacements = Vec<(String, String)>;

pub struct Place {
    pub sandbox: Sandbox,
    server: Option<Server>,
}

impl Place {
    pub fn new(kind: Kind) -> Self {
        Self {
            sandbox: Sandbox::with_jobs(""),
            server: (kind == Kind::Postgres).then(Server::start),
        }
    }

    pub fn program(&self, program: &str) -> Command {
        let mut command = self.sandbox.program(program);
        command.env("OFFPEAK_HOST", "mini");
        if let Some(server) = &self.server {
            command.env("OFFPEAK_DATABASE", server.url());
            command.env("OFFPEAK_DATABASE_TIMEOUT", "3m").env("PGCONNECT_TIMEOUT", "180");
        }
        command
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = self.program(BINARY);
        command.args(shlex::split(line).unwrap());
        command
    }

    pub fn run(&self, line: &str) -> Ran {
        Ran::of(&mut self.command(line))
    }

    /// A PATH on which no real service manager and no real agent is found.
    pub fn stand_ins(&self) -> PathBuf {
        let bin = self.sandbox.path("bin");
        if !bin.exists() {
            crate::service::add_stand_ins(&self.sandbox);
            symlink(project("tests/streams/stand-in"), bin.join("claude")).unwrap();
            // With it, the stand-in gives its version.
            symlink("/bin/echo", bin.join("echo")).unwrap();
        }
        bin
    }

    /// Leaves a run of `job` open on another host, which has been silent for an hour.
    pub fn strand(&self, job: &str) {
        let mut run = self.command(&format!("run {job} -- sh -c 'kill -KILL $PPID'"));
        run.env("OFFPEAK_HOST", job).env("OFFPEAK_STATE_DIR", self.sandbox.path(job));
        assert_eq!(Ran::of(&mut run).code, None);
        let earlier = "SET heard_at = heard_at - 3600000000";
        self.server.as_ref().expect("only a database has other hosts").sql(&format!(
            "UPDATE offpeak.runs {earlier} WHERE host = '{job}'; UPDATE offpeak.hosts {earlier} WHERE host = '{job}'"
        ));
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        self.run(&format!("--json {line}")).expect(0).json()
    }

    pub fn web(&self) -> Command {
        self.command("web --listen 127.0.0.1:0")
    }

    /// What a store says of this machine, and the words that stand for it in a saved one.
    fn placeholders(&self) -> Replacements {
        let me = identity::current().unwrap();
        let installation = host::installation(&self.sandbox.path("state"), true).unwrap();
        vec![
            (self.sandbox.root().display().to_string(), "$HOME".into()),
            (installation, "$INSTALLATION".into()),
            (format!("{}/{}", me.boot, me.namespace.unwrap()), "$BOOT/$NAMESPACE".into()),
            (me.boot, "$BOOT".into()),
        ]
    }

    /// Writes the store, and the files of its queued runs, into `folder`.
    pub fn save(&self, folder: &Path) {
        let placeholders = self.placeholders();
        copy_files(&self.sandbox.path("state/queue"), &folder.join("queue"), &placeholders);
        let Some(server) = &self.server else {
            let copy = folder.join("offpeak.db");
            self.sqlite().execute("VACUUM INTO ?1", [copy.to_str()]).unwrap();
            return replace_in_sqlite(&copy, &placeholders);
        };
        let mut dump = self.program("pg_dump");
        dump.args(["--no-owner", "--no-privileges", "--column-inserts", &server.url()]);
        let dump = replaced(Ran::of(&mut dump).expect(0).stdout, &placeholders);
        // These differ between versions of PostgreSQL.
        let is_portable =
            |line: &&str| !["--", "\\", "SET ", "\n"].iter().any(|it| line.starts_with(it));
        let dump: String = dump.split_inclusive('\n').filter(is_portable).collect();
        fs::write(folder.join("dump.sql"), dump).unwrap();
    }

    /// Makes the store that was saved in `folder` this one's, as if it had been written here.
    pub fn restore(&self, folder: &Path) {
        let own = self.own_words();
        copy_files(&folder.join("queue"), &self.sandbox.path("state/queue"), &own);
        match &self.server {
            Some(server) => {
                let dump = replaced(fs::read_to_string(folder.join("dump.sql")).unwrap(), &own);
                server.sql(&format!("SET ROLE app; {dump}"));
            }
            None => self.restore_file(folder),
        }
    }

    /// Puts the SQLite store of `folder` in the state directory, whatever the store in force is.
    pub fn restore_file(&self, folder: &Path) {
        let saved = fs::read(folder.join("offpeak.db")).unwrap();
        replace_in_sqlite(&self.sandbox.write("state/offpeak.db", saved), &self.own_words());
    }

    fn own_words(&self) -> Replacements {
        self.placeholders().into_iter().map(|(own, saved)| (saved, own)).collect()
    }

    fn sqlite(&self) -> Connection {
        Connection::open(self.sandbox.path("state/offpeak.db")).unwrap()
    }

    /// Every row of every table, read without offpeak.
    pub fn tables(&self) -> BTreeMap<String, Vec<Row>> {
        let Some(server) = &self.server else { return sqlite_tables(&self.sqlite()) };
        let rows = |table: &str| {
            let sql = format!("SELECT coalesce(json_agg(it), '[]') FROM offpeak.{table} it");
            (table.to_owned(), serde_json::from_str(&server.sql(&sql)).unwrap())
        };
        let names = server.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'offpeak'");
        names.lines().map(rows).collect()
    }
}

fn replaced(text: String, replacements: &Replacements) -> String {
    replacements.iter().fold(text, |text, (old, new)| text.replace(old, new))
}

fn copy_files(from: &Path, to: &Path, replacements: &Replacements) {
    for entry in fs::read_dir(from).into_iter().flatten().map(Result::unwrap) {
        let (path, copy) = (entry.path(), to.join(entry.file_name()));
        fs::create_dir_all(to).unwrap();
        match path.is_dir() {
            true => copy_files(&path, &copy, replacements),
            false => {
                fs::write(copy, replaced(fs::read_to_string(path).unwrap(), replacements)).unwrap()
            }
        }
    }
}

fn sqlite_rows(store: &Connection, sql: &str) -> Vec<Row> {
    let mut statement = store.prepare(sql).unwrap();
    let columns = Vec::from_iter(statement.column_names().map(String::from));
    let read = |row: &rusqlite::Row<'_>| {
        let value = |index| match row.get_ref_unwrap(index) {
            ValueRef::Null => Value::Null,
            ValueRef::Integer(number) => number.into(),
            text => text.as_str().unwrap().into(),
        };
        Ok(columns.iter().cloned().zip((0_usize..).map(value).take(columns.len())).collect())
    };
    statement.query_map([], read).unwrap().map(Result::unwrap).collect()
}

fn sqlite_tables(store: &Connection) -> BTreeMap<String, Vec<Row>> {
    let tables = sqlite_rows(store, "SELECT name FROM sqlite_schema WHERE type = 'table'");
    let names = tables.iter().map(|table| table["name"].as_str().unwrap());
    names.map(|name| (name.into(), sqlite_rows(store, &format!("SELECT * FROM {name}")))).collect()
}

fn replace_in_sqlite(file: &Path, replacements: &Replacements) {
    let store = Connection::open(file).unwrap();
    for (table, rows) in sqlite_tables(&store) {
        for column in rows.first().into_iter().flat_map(Row::keys) {
            let sql = format!(
                "UPDATE {table} SET {column} = replace({column}, ?1, ?2) WHERE instr({column}, ?1)"
            );
            replacements.iter().for_each(|(old, new)| _ = store.execute(&sql, [old, new]).unwrap());
        }
    }
    // Otherwise the old text stays in free pages.
    store.execute_batch("VACUUM").unwrap();
}
