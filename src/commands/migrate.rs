use std::fs;

use offpeak_core::fleet;
use offpeak_core::name::HostName;
use offpeak_core::store::{Fault, StoreError, StoreResult};
use offpeak_core::text::counted;
use offpeak_core::turn::Machine;
use offpeak_store::{CopyOutcome, Store, Summary, Transaction, forwarding};
use serde_json::json;

use crate::config::{self, Settings};
use crate::context::Globals;
use crate::failure::{Failure, Kind, Result, SUCCESS, Status};
use crate::machine::LocalMachine;
use crate::{files, output, stores};

/// Move this host's SQLite store to PostgreSQL
///
/// It copies the history, the quota ledger, the cards and everything else in one transaction, and
/// reads the copy back to check it. It is safe to repeat. The SQLite file stays as it was, but is
/// refused from then on, so that a forgotten cron line cannot keep a second ledger.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak migrate --to postgres://offpeak@db.example.com/offpeak --dry-run
  offpeak migrate --to postgres://offpeak@db.example.com/offpeak")]
pub struct Args {
    /// An empty database [default: the `database` in force]
    #[arg(long, value_name = "URL")]
    to: Option<String>,

    /// Copy and check, then undo it
    #[arg(long)]
    dry_run: bool,
}

pub fn run(args: Args, globals: &Globals) -> Result<Status> {
    let settings = config::settings(globals)?;
    let to = args.to.as_deref().map(config::database_url).transpose()?;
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
        require_quiet(&machine)?;
    }

    let mut server = stores::open_server(&url, &machine.settings)?;
    let mut file = match stores::has_file(dir) {
        true => stores::open_file(dir)?,
        false => Store::in_memory(Box::new(crate::os::clock::now))?,
    };
    // As a writer, so that nothing changes under the copy.
    let moved = file.dry_run(|file| {
        let host = &machine.identity().host;
        if args.dry_run {
            return server.dry_run(|server| copy(file, server, host));
        }
        server.write(|server| {
            let (arrival, tables) = copy(file, server, host)?;
            // Before the commit: stopped in between, neither store is in use, rather than both.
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
    report(&args, globals, (dir.display().to_string(), place), arrival, &tables).map(|()| SUCCESS)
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
fn require_quiet(machine: &LocalMachine) -> Result<()> {
    let busy = |message: String, hint| Err(Failure::new(Kind::Failed, message).with_hint(hint));
    if machine.has_daemon() {
        return busy("the daemon is running".into(), "stop it, migrate, and start it again");
    }
    machine.recover_runs()?;
    let open = machine.look(|turn| Ok(turn.tx.open_runs(None)?))?;
    match open.iter().find(|run| run.supervisor.is_some()) {
        Some(run) => busy(format!("{} has a run under way", run.job), "let it end, or stop it"),
        None => Ok(()),
    }
}

fn report(
    args: &Args,
    globals: &Globals,
    (from, to): (String, String),
    arrival: CopyOutcome,
    tables: &[Summary],
) -> Result<()> {
    let rows: u64 = tables.iter().map(|table| table.rows).sum();
    if globals.json {
        let counts: serde_json::Map<_, _> =
            tables.iter().map(|table| (table.table.clone(), table.rows.into())).collect();
        return output::json(&json!({
            "to": to, "copied": arrival == CopyOutcome::Copied && !args.dry_run,
            "dry_run": args.dry_run, "rows": rows, "tables": counts,
        }));
    }
    let count = |name: &str| tables.iter().find(|it| it.table == name).map_or(0, |it| it.rows);
    let [runs, cards, uses] = [("runs", "run"), ("cards", "card"), ("uses", "quota use")]
        .map(|(table, noun)| counted(count(table), noun));
    output::line(match arrival {
        _ if rows == 0 => format!("there is nothing to move in {from}"),
        CopyOutcome::Copied if args.dry_run => {
            format!("would move {runs}, {cards} and {uses} to {to}")
        }
        CopyOutcome::Copied => format!("moved and checked {runs}, {cards} and {uses}\nto {to}"),
        _ => format!("this store has already moved to {to}"),
    })?;
    if args.to.is_some() && !args.dry_run {
        output::say("next: set `database` in the jobs file to that address");
    }
    Ok(())
}
