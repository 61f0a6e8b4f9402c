use offpeak_core::name::QuotaRef;
use offpeak_core::quota::{self, CardView, State};
use offpeak_core::text;

use super::json::CardJson;
use super::{booking, painted};
use crate::config::Settings;
use crate::failure::Result;
use crate::output::prose;
use crate::output::table::{self, Table};
use crate::{output, stores};

/// Ids are never cut, so with long ones a line is wider than the terminal.
const LEAST_DETAIL: usize = 15;

/// List cards, account by account, in the order of their dates
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak card list
  offpeak card list qiita --state draft,queued --json
  offpeak card list --state unknown")]
pub struct Args {
    /// Only this quota, or this account of it
    #[arg(value_name = "QUOTA[/ACCOUNT]")]
    quota: Option<QuotaRef>,

    /// Only these: draft, queued, started, unknown, done, cancelled, expired
    #[arg(long, value_delimiter = ',')]
    state: Vec<State>,
}

pub fn run(args: Args, settings: &Settings, json: bool) -> Result<()> {
    let quotas = &settings.policy.quotas;
    let mut cards = stores::open_to_look(settings)?
        .read(|tx| quota::list_cards(tx, quotas, args.quota.as_ref()))?;
    cards.retain(|view| args.state.is_empty() || args.state.contains(&view.card.state));
    if json {
        return output::json(&cards.iter().map(CardJson::from).collect::<Vec<_>>());
    }
    if cards.is_empty() {
        output::say(match args.state.is_empty() {
            true => "no cards; `offpeak card add` books one",
            false => "no cards in that state",
        });
        return Ok(());
    }
    let headings = ["QUOTA", "ID", "DATE", "STATE", "DETAIL"];
    let rows: Vec<_> = cards.iter().map(cells).collect();
    let widest = |column: usize| {
        let widths = rows.iter().map(|row| table::width(&row[column]));
        widths.fold(headings[column].len(), usize::max)
    };
    let taken: usize = (0..4).map(|column| widest(column) + 2).sum();
    let room = prose::COLUMNS.saturating_sub(taken).max(LEAST_DETAIL);
    let mut table = Table::new(&headings);
    for (view, row) in cards.iter().zip(rows) {
        table.row(row.into_iter().chain([table::clip(&detail(view), room)]));
    }
    output::stream(|out| write!(out, "{table}"))
}

fn cells(view: &CardView) -> [String; 4] {
    let card = &view.card;
    let date = if card.state.is_waiting() { booking(view) } else { card.date.to_string() };
    [view.quota.to_string(), card.id.to_string(), date, painted(card.state)]
}

fn detail(view: &CardView) -> String {
    let details = [
        view.due.is_none().then(|| "no room".into()),
        view.card.pinned.then(|| "pinned".into()),
        (view.card.cost.get() > 1).then(|| format!("cost {}", view.card.cost)),
        view.data.as_ref().map(|data| {
            let words: Vec<_> = data.as_str().split_whitespace().take(30).collect();
            text::printable(&words.join(" ")).into()
        }),
    ];
    details.into_iter().flatten().collect::<Vec<String>>().join(", ")
}
