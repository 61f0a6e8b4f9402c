//! `offpeak quota`: the ledger of use.

mod export;
mod hold;
mod import;
mod record;
mod show;
pub(super) mod times;

use crate::config;
use crate::context::Globals;
use crate::failure::{Result, SUCCESS, Status};

/// See what a quota has left, and tell it about use made elsewhere
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak quota show qiita
  offpeak quota hold claude --until 15:00
  offpeak quota import published.csv")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    Show(show::Args),
    Record(record::Args),
    Hold(hold::Args),
    Import(import::Args),
    Export(export::Args),
}

pub fn run(args: Args, globals: &Globals) -> Result<Status> {
    let settings = &match args.action {
        Action::Show(_) | Action::Export(_) => config::settings_or_saved(globals),
        _ => config::settings(globals),
    }?;
    if matches!(args.action, Action::Show(_) | Action::Export(_)) {
        super::card::doubt_abandoned_cards(settings)?;
    }
    let json = globals.json;
    match args.action {
        Action::Show(args) => show::run(args, settings, json),
        Action::Record(args) => record::run(args, settings, json),
        Action::Hold(args) => hold::run(args, settings, json),
        Action::Import(args) => import::run(args, settings, json),
        Action::Export(args) => export::run(args, settings, json),
    }
    .map(|()| SUCCESS)
}
