//! `offpeak card`.

use std::path::Path;
use std::time::Duration;

use offpeak_core::model::amount::Cost;
use offpeak_core::model::card::{CardData, Source, State};
use offpeak_core::model::duration;
use offpeak_core::model::input::InputError;
use offpeak_core::model::name::{CardId, QuotaRef};
use offpeak_core::quota::{Change, Rebooking, Request, Wanted};

use super::show;
use crate::app::card;
use crate::base::failure::{Result, Status};
use crate::base::{files, output};
use crate::config::globals::Globals;
use crate::view;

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
    Add(Add),
    Move(Move),
    Ready(Ready),
    Start(Start),
    Done(Done),
    Requeue(Requeue),
    Cancel(Cancel),
    List(List),
    Show(Show),
}

pub fn run(args: Args, globals: &Globals) -> Result<Status> {
    let change = |Named { quota, id }, change, note: Option<String>| {
        show(
            &(&change, card::change(globals, &quota, &id, &change, note.as_deref(), None)?),
            globals,
        )
    };
    match args.action {
        Action::Add(Add {
            card: Named { quota: to, id },
            date,
            cost,
            data,
            within,
            pin,
            draft,
        }) => {
            let data = read_data(data.as_deref())?;
            let request = Request { cost, data, within, pin, draft, ..Request::new(to, id) };
            let booking = card::add(globals, request, date)?;
            view::card::warnings(&booking.result, &booking.no_slot).iter().for_each(output::warn);
            show(&booking, globals)
        }
        Action::Move(Move { card: Named { quota, id }, date, pin, first }) => {
            let moved =
                card::move_card(globals, &quota, &id, Rebooking { date, pin, first }, None)?;
            view::card::warnings(&moved.result.booked, &moved.no_slot)
                .iter()
                .for_each(output::warn);
            show(&moved, globals)
        }
        Action::Ready(Ready { card, data }) => {
            change(card, Change::Ready(read_data(data.as_deref())?), None)
        }
        Action::Start(Start { quota, id: Some(id) }) => {
            change(Named { quota, id }, Change::Start, None)
        }
        Action::Start(Start { quota, id: None }) => {
            show(&(&Change::Start, card::start_next(globals, &quota)?), globals)
        }
        Action::Done(Done { card, source, force, note }) => {
            change(card, Change::Done { source, force }, note.note)
        }
        Action::Requeue(Requeue { card, note }) => change(card, Change::Requeue, note.note),
        Action::Cancel(Cancel { card, note }) => change(card, Change::Cancel, note.note),
        Action::Show(Show { card }) => show(&card::show(globals, &card.quota, &card.id)?, globals),
        Action::List(args) => {
            let cards = card::list(globals, args.quota.as_ref(), &args.state)?;
            if cards.is_empty() && !globals.json {
                output::say(match args.state.is_empty() {
                    true => "no cards; `offpeak card add` books one",
                    false => "no cards in that state",
                });
            }
            show(&cards, globals)
        }
    }
}

/// Reads the value of `--data`: JSON, or `@FILE`. It does not wait for a writer to close the file:
/// the caller may still have it open, and an incomplete file is not valid JSON.
fn read_data(typed: Option<&str>) -> Result<Option<CardData>, InputError> {
    let read = |typed: &str| match typed.strip_prefix('@') {
        Some("-") => files::read_text(Path::new("/dev/stdin"))?.parse(),
        Some(path) => files::peek_text(Path::new(path))?.parse(),
        None => typed.parse(),
    };
    typed.map(read).transpose()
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

/// Book a card for the first date that has room
///
/// With no room the exit code is 3, so that content is not made which can never go out. The same
/// id again returns the same card and changes nothing; with other data or cost it is exit 2.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak card add qiita/me --id post-42 --data '{\"file\": \"42.md\"}'
  offpeak card add qiita/me --id news-7 --draft --within 2d || exit 0
  offpeak card add qiita/me --id advent --date 2026-12-24 --pin")]
struct Add {
    #[command(flatten)]
    card: Named,

    /// The first date that will do, or `tomorrow`, with a time of day if you like [default: today]
    #[arg(long, value_parser = card::parse_date)]
    date: Option<Wanted>,

    /// How much of the quota it uses: a count, or dollars [default: 1]
    #[arg(long, value_name = "N")]
    cost: Option<Cost>,

    /// JSON for the job, up to 64 KiB; @FILE reads a file, and @- stdin
    #[arg(long, value_name = "JSON", allow_negative_numbers = true)]
    data: Option<String>,

    /// Book nothing unless there is room this soon after the first date
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    within: Option<Duration>,

    /// Book that very date or nothing; the card expires if it misses it
    #[arg(long)]
    pin: bool,

    /// Hold the date while the content is written; `card ready` lets it start
    #[arg(long)]
    draft: bool,
}

/// Book a waiting card again: for another date, or at the head of the queue
///
/// It takes the first date that has room, as a new card would, and keeps a pin only with --pin. No
/// other card moves unless you give --first. If it cannot be moved, the exit code is 3 and nothing
/// changes.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak card move qiita/me --id post-42 --first
  offpeak card move qiita/me --id post-42 --date 'tomorrow 18:00'
  offpeak card move qiita/me --id advent --date 2026-12-24 --pin --first")]
struct Move {
    #[command(flatten)]
    card: Named,

    /// The first date that will do, with a time of day if you like [default: today; with --pin alone, its own]
    #[arg(long, value_parser = card::parse_date)]
    date: Option<Wanted>,

    /// That very date or nothing; the card expires if it misses it
    #[arg(long)]
    pin: bool,

    /// Go ahead of the unpinned cards from that date on; they slide
    #[arg(long)]
    first: bool,
}

/// Let a draft start
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak card ready qiita/me --id post-42
  offpeak card ready qiita/me --id post-42 --data @post-42.json")]
struct Ready {
    #[command(flatten)]
    card: Named,

    /// JSON that replaces the card's data; @FILE reads a file, and @- stdin
    #[arg(long, value_name = "JSON", allow_negative_numbers = true)]
    data: Option<String>,
}

/// Take a card just before you post it yourself
///
/// For a worker that offpeak does not run. It succeeds for one caller only, and only if the card
/// is due and the limit still allows it; otherwise the exit code is 3. Call `card done` after the
/// post: a card left unsettled for an hour becomes unknown.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak card start qiita/me --id post-42 && ./post.sh 42 &&
    offpeak card done qiita/me --id post-42
  offpeak card start qiita --json")]
struct Start {
    /// The quota; without --id, a bare name serves every account
    #[arg(value_name = "QUOTA[/ACCOUNT]")]
    quota: QuotaRef,

    /// The card [default: the first that is due]
    #[arg(long)]
    id: Option<CardId>,
}

/// Say that a started or unknown card went out
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak card done qiita/me --id post-42
  offpeak card done qiita/me --id post-42 --source https://qiita.com/me/items/1f3a")]
struct Done {
    #[command(flatten)]
    card: Named,

    /// What your own ledger calls this post, so that importing it counts it once
    #[arg(long)]
    source: Option<Source>,

    /// Also for a card that was never started; it then counts as used now
    #[arg(long)]
    force: bool,

    #[command(flatten)]
    note: Note,
}

/// Say that a card did not go out, and book it again
///
/// An unknown card, or one that you started yourself, returns to the head of the queue. An expired
/// card takes the first open date, without its pin.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak card requeue qiita/me --id post-42 --note 'not on the site'")]
struct Requeue {
    #[command(flatten)]
    card: Named,

    #[command(flatten)]
    note: Note,
}

/// Give up a draft, queued or unknown card, and free its date
///
/// No other card moves: the next new one fills the hole.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak card cancel qiita/me --id post-42 --note 'out of date'")]
struct Cancel {
    #[command(flatten)]
    card: Named,

    #[command(flatten)]
    note: Note,
}

#[derive(clap::Args)]
struct Note {
    /// The reason, for the card's story
    #[arg(long, value_name = "TEXT")]
    note: Option<String>,
}

/// List cards, account by account, in the order of their dates
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak card list
  offpeak card list qiita --state draft,queued --json
  offpeak card list --state unknown")]
struct List {
    /// Only this quota, or this account of it
    #[arg(value_name = "QUOTA[/ACCOUNT]")]
    quota: Option<QuotaRef>,

    /// Only these: draft, queued, started, unknown, done, cancelled, expired
    #[arg(long, value_delimiter = ',')]
    state: Vec<State>,
}

/// Tell a card's story: each move, with its reason
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak card show qiita/me --id post-42
  offpeak card show qiita/me --id post-42 --json")]
struct Show {
    #[command(flatten)]
    card: Named,
}
