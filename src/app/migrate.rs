//! Moving a SQLite store to PostgreSQL. It copies rows between two stores, so it is the one write
//! that does not use [`LocalMachine::change`].

use std::fs;

use offpeak_core::fleet;
use offpeak_core::model::error::{Fault, StoreError, StoreResult};
use offpeak_core::model::name::HostName;
use offpeak_core::ports::transaction::Machine;
use offpeak_store::{CopyOutcome, Store, Summary, Transaction, forwarding};

use crate::base::failure::{Failure, Kind, Result};
use crate::base::files;
use crate::config::globals::Globals;
use crate::config::{self, Settings};
use crate::os::clock;
use crate::runtime::machine::LocalMachine;
use crate::runtime::stores;

pub struct Migration {
    pub from: String,
    /// The database's address, without any secret.
    pub to: String,
    pub arrival: CopyOutcome,
    pub tables: Vec<Summary>,
    pub dry_run: bool,
}

pub fn migrate(globals: &Globals, to: Option<&str>, dry_run: bool) -> Result<Migration> {
    let settings = config::settings(globals)?;
    let to = to.map(config::database_url).transpose()?;
    let url = to.or(settings.database.clone()).ok_or_else(|| {
        Failure::input("there is no database to move to").with_hint("name one with --to URL")
    })?;
    let place = stores::describe(&Settings { database: Some(url.clone()), ..settings.clone() });
    let in_force = settings.database.is_some().then(|| stores::describe(&settings));
    let machine = LocalMachine::to_look(Settings { database: None, ..settings })?;
    let (dir, note) = (machine.state_dir(), forwarding::marker_path(machine.state_dir()));
    let moved_to = forwarding::destination(dir);
    let had_moved = moved_to.is_some();
    let home = moved_to.or(in_force.filter(|_| !stores::has_file(dir)));
    if let Some(home) = home.filter(|home| *home != place) {
        // The file lacks all that was spent and posted there.
        return Err(Failure::input(format!("this host's store is {home}, not an SQLite file"))
            .with_hint(
                "to change servers, `offpeak backup DIR/offpeak.db` into a new directory, \
                 then `offpeak migrate --state-dir DIR --to URL`",
            ));
    }
    if !had_moved {
        require_idle(&machine)?;
    }

    let mut server = stores::open_server(&url, &machine.settings)?;
    let mut file = match stores::has_file(dir) {
        true => stores::open_file(dir)?,
        false => Store::in_memory(Box::new(clock::now))?,
    };
    // The write lock keeps the SQLite store from changing during the copy.
    let moved = file.dry_run(|file| {
        let host = &machine.identity().host;
        if dry_run {
            return server.dry_run(|server| copy(file, server, host));
        }
        server.write(|server| {
            let (arrival, tables) = copy(file, server, host)?;
            // Written before the commit: a kill in between leaves neither store in use, not both.
            if arrival != CopyOutcome::Occupied && stores::has_file(dir) {
                files::replace_private(&note, format!("{place}\n").as_bytes())
                    .and_then(|()| fs::File::open(dir)?.sync_all())
                    .map_err(|error| {
                        let message = format!("cannot write {}: {error}", note.display());
                        StoreError::new(error.kind().into(), message)
                    })?;
            }
            Ok((arrival, tables))
        })
    });
    if !had_moved && moved.as_ref().is_err_and(|error| error.fault != Fault::InDoubt) {
        let _ = fs::remove_file(&note);
    }
    let (arrival, tables) = moved?;
    if arrival == CopyOutcome::Occupied {
        let message = format!("{place} already holds other work; nothing was changed");
        return Err(Failure::input(message).with_hint(
            "move to an empty database, or bring only this host's use over \
             with `offpeak quota export` and `offpeak quota import`",
        ));
    }
    Ok(Migration { from: dir.display().to_string(), to: place, arrival, tables, dry_run })
}

fn copy(
    file: &mut Transaction<'_>,
    server: &mut Transaction<'_>,
    host: &HostName,
) -> StoreResult<(CopyOutcome, Vec<Summary>)> {
    let (arrival, tables) = offpeak_store::migrate(file, server)?;
    if arrival == CopyOutcome::Copied {
        fleet::name_the_first_host(server, host)?;
    }
    Ok((arrival, tables))
}

/// A daemon or a run would go on writing to the old store.
fn require_idle(machine: &LocalMachine) -> Result<()> {
    let busy = |message: String, hint| Err(Failure::new(Kind::Failed, message).with_hint(hint));
    if machine.has_daemon() {
        return busy("the daemon is running".into(), "stop it, migrate, and start it again");
    }
    machine.recover_runs()?;
    let open = machine.look(|txn| Ok(txn.tx.open_runs(None)?))?;
    match open.iter().find(|run| run.supervisor.is_some()) {
        Some(run) => busy(format!("{} has a run under way", run.job), "let it end, or stop it"),
        None => Ok(()),
    }
}
