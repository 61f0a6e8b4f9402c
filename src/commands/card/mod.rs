//! `offpeak card`: one piece of work, from its booking to its end.

mod add;
mod change;
mod json;
mod list;
mod show;

use std::path::Path;

use offpeak_core::input::InputError;
use offpeak_core::name::{CardId, QuotaRef};
use offpeak_core::quota::QuotaError;
use offpeak_core::quota::{CardData, CardView, Refusal, State};
use offpeak_core::store::Fault;

use crate::config::Settings;
use crate::context::Globals;
use crate::failure::{Failure, Kind, Result, SUCCESS, Status};
use crate::machine::LocalMachine;
use crate::output::style;
use crate::{config, files};

/// Book work against a quota, and follow it until it is done
///
/// A card is one piece of work with an id. It takes up its quota from the moment it is booked, so
/// two schedulers cannot both fill one day. A job with `cards` runs once for each card that is due.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak card add qiita/me --id post-42 --data '{\"file\": \"42.md\"}'
  offpeak card list qiita
  offpeak card show qiita/me --id post-42")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    Add(add::Args),
    Ready(change::Ready),
    Start(change::Start),
    Done(change::Done),
    Requeue(change::Requeue),
    Cancel(change::Cancel),
    List(list::Args),
    Show(show::Args),
}

pub fn run(args: Args, globals: &Globals) -> Result<Status> {
    // A broken edit of the jobs file must not hide cards, or keep a post from being noted.
    let settings = &match args.action {
        Action::List(_) | Action::Show(_) | Action::Done(_) => config::settings_or_saved(globals),
        _ => config::settings(globals),
    }?;
    if !matches!(args.action, Action::Add(_) | Action::Ready(_) | Action::Start(_)) {
        doubt_abandoned_cards(settings)?;
    }
    let json = globals.json;
    match args.action {
        Action::Add(args) => add::run(args, settings, json),
        Action::Ready(args) => args.run(settings, json),
        Action::Start(args) => args.run(settings, json),
        Action::Done(args) => args.run(settings, json),
        Action::Requeue(args) => args.run(settings, json),
        Action::Cancel(args) => args.run(settings, json),
        Action::List(args) => list::run(args, settings, json),
        Action::Show(args) => show::run(args, settings, json),
    }
    .map(|()| SUCCESS)
}

/// The card of a run that was killed is unknown, and must not be shown or treated as started.
pub(super) fn doubt_abandoned_cards(settings: &Settings) -> Result<()> {
    match LocalMachine::to_look(settings.clone())?.recover_runs() {
        // A store that is away must not be waited for twice.
        Err(QuotaError::Store(error)) if error.fault == Fault::Unavailable => Err(error.into()),
        // Cards can still be read when the disk is too full to mend them.
        _ => Ok(()),
    }
}

/// Which card is meant.
#[derive(clap::Args)]
struct Named {
    /// The quota, with the account if it is counted per account
    #[arg(value_name = "QUOTA[/ACCOUNT]")]
    quota: QuotaRef,

    /// The card's id, which is unique within that quota and account for good
    #[arg(long)]
    id: CardId,
}

/// Reads the value of `--data`: JSON, or `@FILE`. The caller may still have the file open, and half of it is no JSON.
fn read_data(typed: Option<&str>) -> Result<Option<CardData>, InputError> {
    let read = |typed: &str| match typed.strip_prefix('@') {
        Some("-") => files::read_text(Path::new("/dev/stdin"))?.parse(),
        Some(path) => files::peek_text(Path::new(path))?.parse(),
        None => typed.parse(),
    };
    typed.map(read).transpose()
}

fn no_room(refusal: Refusal) -> Failure {
    Failure::new(Kind::NoRoom, refusal.message)
}

/// A waiting card's date, and its time if it must wait for one.
fn booking(view: &CardView) -> String {
    let time =
        view.due.filter(|due| *due > view.card.booked_at).map(|due| view.zone.civil(due).time());
    match time.filter(|time| *time != jiff::civil::Time::midnight()) {
        Some(time) => format!("{} at {}", view.card.date, time.strftime("%H:%M")),
        None => view.card.date.to_string(),
    }
}

/// `queued for 2026-09-03`, `done on 2026-09-02`, `cancelled`.
fn standing(view: &CardView) -> String {
    match view.card.state {
        State::Draft => format!("a draft for {}", booking(view)),
        State::Queued => format!("queued for {}", booking(view)),
        state if state.is_spent() => format!("{state} on {}", view.card.date),
        state => state.to_string(),
    }
}

fn painted(state: State) -> String {
    match state {
        State::Done => style::good(state),
        State::Unknown => style::bad(state),
        State::Started => style::accent(state),
        State::Expired => style::caution(state),
        State::Cancelled => style::faint(state),
        State::Draft | State::Queued => state.to_string(),
    }
}
