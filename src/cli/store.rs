//! `apply`, `migrate`, `backup` and `prune`.

use std::num::NonZeroU32;
use std::path::PathBuf;

use offpeak_core::model::input::InputError;
use offpeak_core::model::name::PoolName;
use offpeak_core::model::text;

use super::show;
use crate::app::{migrate, store};
use crate::base::failure::{Result, SUCCESS, Status};
use crate::base::output;
use crate::config::globals::Globals;

/// Make this host's quota rules and pool sizes those of every host
///
/// Hosts that share a database must agree on them. The first to use a quota or a pool sets its
/// terms, and a host whose file says otherwise is refused until this is run there. Waiting cards
/// move to where the new rules put them. With SQLite an edit counts at once, and this does nothing.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak apply --dry-run
  offpeak apply
  offpeak apply --pool ai=3")]
pub struct Apply {
    /// The size of a pool that only `offpeak run --pool` names
    #[arg(long, value_name = "NAME=SIZE", value_parser = sized_pool)]
    pool: Vec<(PoolName, NonZeroU32)>,

    /// Show what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
}

fn sized_pool(typed: &str) -> Result<(PoolName, NonZeroU32), InputError> {
    let wrong = || InputError::new("write a name and a size of at least 1, like ai=2");
    let (name, size) = typed.split_once('=').ok_or_else(wrong)?;
    Ok((name.parse()?, text::fold(size).trim().parse().map_err(|_| wrong())?))
}

pub fn apply(args: Apply, globals: &Globals) -> Result<Status> {
    show(&store::apply(globals, args.pool, args.dry_run)?, globals)
}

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
pub struct Migrate {
    /// An empty database [default: the `database` in force]
    #[arg(long, value_name = "URL")]
    to: Option<String>,

    /// Copy and check, then undo it
    #[arg(long)]
    dry_run: bool,
}

pub fn migrate(args: Migrate, globals: &Globals) -> Result<Status> {
    show(&migrate::migrate(globals, args.to.as_deref(), args.dry_run)?, globals)?;
    if args.to.is_some() && !args.dry_run && !globals.json {
        output::say("next: set `database` in the jobs file to that address");
    }
    Ok(SUCCESS)
}

/// Copy the store to one file, while everything runs
///
/// The copy holds the history, the quota ledger and the cards, but not the logs. To restore it,
/// stop the daemon, move offpeak.db* out of the state directory, and put the copy there as
/// offpeak.db. A copy of a PostgreSQL store is such a file too: `offpeak migrate` then takes it
/// to an empty database.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak backup ~/backups/offpeak-$(date +%F).db")]
pub struct Backup {
    /// Where to write the copy
    #[arg(value_name = "FILE")]
    file: PathBuf,

    /// Replace the file if it exists
    #[arg(long)]
    force: bool,
}

pub fn backup(args: Backup, globals: &Globals) -> Result<Status> {
    let (bytes, shown) = (store::backup(globals, &args.file, args.force)?, args.file.display());
    if globals.json {
        output::json(&serde_json::json!({ "file": args.file.to_string_lossy(), "bytes": bytes }))?;
    } else if output::is_watched() {
        output::say(format_args!("wrote {shown} ({} KiB)", bytes.div_ceil(1024)));
    }
    Ok(SUCCESS)
}

/// Delete history and logs that are older than `keep`, now
///
/// The daemon does this by itself, and so does `offpeak run` from time to time. Each job's ten
/// latest runs and latest success stay, and so do card ids and any use that a quota can still see.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak prune")]
pub struct Prune {}

pub fn prune(_: Prune, globals: &Globals) -> Result<Status> {
    show(&store::prune(globals)?, globals)
}
