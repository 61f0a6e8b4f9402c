//! The commands that move a card from one state to another.

use offpeak_core::name::{CardId, QuotaRef};
use offpeak_core::quota::{self, Change, Changed, NextCard, QuotaResult, Refusal, Source};

use super::json::CardJson;
use super::{Named, no_room, read_data, standing};
use crate::config::Settings;
use crate::failure::Result;
use crate::{output, stores};

/// Let a draft start
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak card ready qiita/me --id post-42
  offpeak card ready qiita/me --id post-42 --data @post-42.json")]
pub struct Ready {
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
pub struct Start {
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
pub struct Done {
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
pub struct Requeue {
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
pub struct Cancel {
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

impl Ready {
    pub fn run(self, settings: &Settings, json: bool) -> Result<()> {
        let change = Change::Ready(read_data(self.data.as_deref())?);
        apply(&self.card, &change, None, settings, json)
    }
}

impl Start {
    pub fn run(self, settings: &Settings, json: bool) -> Result<()> {
        if let Some(id) = self.id {
            return apply(&Named { quota: self.quota, id }, &Change::Start, None, settings, json);
        }
        let quotas = &settings.policy.quotas;
        let started = stores::open(settings)?.write(|tx| -> QuotaResult<_> {
            match quota::next_card(tx, quotas, &self.quota, None, None)? {
                NextCard::Due(work) => {
                    quota::change_card(tx, quotas, &work.quota, &work.id, &Change::Start, None)
                }
                NextCard::Refused(refusal) => Ok(Err(refusal)),
                NextCard::None(message) => Ok(Err(Refusal { message, opens_at: None })),
            }
        })?;
        report(&started.map_err(no_room)?, &Change::Start, json)
    }
}

impl Done {
    pub fn run(self, settings: &Settings, json: bool) -> Result<()> {
        let change = Change::Done { source: self.source, force: self.force };
        apply(&self.card, &change, self.note.note.as_deref(), settings, json)
    }
}

impl Requeue {
    pub fn run(self, settings: &Settings, json: bool) -> Result<()> {
        apply(&self.card, &Change::Requeue, self.note.note.as_deref(), settings, json)
    }
}

impl Cancel {
    pub fn run(self, settings: &Settings, json: bool) -> Result<()> {
        apply(&self.card, &Change::Cancel, self.note.note.as_deref(), settings, json)
    }
}

fn apply(
    card: &Named,
    change: &Change,
    note: Option<&str>,
    settings: &Settings,
    json: bool,
) -> Result<()> {
    let quotas = &settings.policy.quotas;
    let changed = stores::open(settings)?
        .write(|tx| quota::change_card(tx, quotas, &card.quota, &card.id, change, note))?;
    report(&changed.map_err(no_room)?, change, json)
}

fn report(
    Changed { view, already, was_edited }: &Changed,
    change: &Change,
    json: bool,
) -> Result<()> {
    if json {
        return output::json(&CardJson::from(view));
    }
    let verb = if *already { "was already" } else { "is now" };
    let edit = match change {
        _ if !was_edited => "",
        Change::Ready(_) => "; its data is replaced",
        _ => "; it has the new source",
    };
    output::line(format_args!("card {} {verb} {}{edit}", view.card.id, standing(view)))
}
