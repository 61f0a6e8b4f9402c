use std::num::NonZeroU32;

use offpeak_core::fleet::agreement::{self, Applied};
use offpeak_core::input::InputError;
use offpeak_core::name::PoolName;
use offpeak_core::text;
use offpeak_core::turn::Turn;
use serde_json::json;

use crate::context::Globals;
use crate::failure::{Result, SUCCESS, Status};
use crate::machine::LocalMachine;
use crate::{config, output};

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
pub struct Args {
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

pub fn run(args: Args, globals: &Globals) -> Result<Status> {
    let mut settings = config::settings(globals)?;
    settings.policy.pools.extend(args.pool);
    let machine = LocalMachine::new(settings)?;
    let is_shared = machine.settings.database.is_some();
    let applied = match (is_shared, args.dry_run) {
        (false, _) => Vec::new(),
        (true, false) => machine.change(&[], agreement::apply)?,
        (true, true) => machine.with_store(|store| {
            let policy = &machine.settings.policy;
            store.dry_run(|tx| agreement::apply(&mut Turn::new(tx, &machine, policy, &[])?))
        })?,
    };
    if globals.json {
        let view = |Applied { subject, before, after }: &Applied| {
            let (before, after) = (before.as_ref().map(ToString::to_string), after.to_string());
            json!({ "kind": subject.kind(), "name": subject.name(), "before": before, "after": after })
        };
        let changes: Vec<_> = applied.iter().map(view).collect();
        output::json(&json!({ "changes": changes, "dry_run": args.dry_run }))?;
    } else if !is_shared {
        output::line("nothing to apply: with no `database`, the jobs file is always in force")?;
    } else if applied.is_empty() {
        output::line("nothing to apply: this host agrees with the database")?;
    } else {
        let verb = if args.dry_run { "would be" } else { "is now" };
        for Applied { subject, before, after } in &applied {
            let was = before.as_ref().map(|before| format!(" (was {before})"));
            output::line(format_args!("{subject} {verb} {after}{}", was.unwrap_or_default()))?;
        }
    }
    Ok(SUCCESS)
}
