use jiff::civil::Date;
use offpeak_core::quota::{self, State, Story};

use super::json::CardJson;
use super::{Named, painted, standing};
use crate::config::Settings;
use crate::failure::Result;
use crate::output::prose::wrapped;
use crate::output::{style, table};
use crate::{output, stores};

/// Tell a card's story: each move, with its reason
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak card show qiita/me --id post-42
  offpeak card show qiita/me --id post-42 --json")]
pub struct Args {
    #[command(flatten)]
    card: Named,
}

#[derive(serde::Serialize)]
struct Shown<'a> {
    #[serde(flatten)]
    card: CardJson<'a>,
    waits_because: Option<&'a str>,
    story: Vec<Line<'a>>,
}

#[derive(serde::Serialize)]
struct Line<'a> {
    at: String,
    state: State,
    date: Date,
    reason: &'a str,
}

pub fn run(Args { card: named }: Args, settings: &Settings, json: bool) -> Result<()> {
    let quotas = &settings.policy.quotas;
    let Story { view, moves, waits_because } = stores::open_to_look(settings)?
        .read(|tx| quota::show_card(tx, quotas, &named.quota, &named.id))?;
    if json {
        let story = moves.iter().map(|line| Line {
            at: view.zone.rfc3339(line.at),
            state: line.state,
            date: line.date,
            reason: &line.why,
        });
        let waits_because = waits_because.as_deref();
        return output::json(&Shown {
            card: (&view).into(),
            waits_because,
            story: story.collect(),
        });
    }
    let card = &view.card;
    let facts = [
        ("due", view.due.filter(|_| card.state.is_waiting()).map(|due| view.zone.rfc3339(due))),
        ("waits", waits_because),
        ("pinned", card.pinned.then(|| "yes".into())),
        ("cost", (card.cost.get() > 1).then(|| card.cost.to_string())),
        ("source", card.source.as_ref().map(|source| source.to_string())),
        ("data", view.data.as_ref().map(|data| data.as_str().lines().map(str::trim).collect())),
    ];
    output::stream(|out| {
        let name = style::heading(format_args!("card {} of {}", card.id, view.quota));
        writeln!(out, "{name} is {}", standing(&view))?;
        for (label, fact) in facts.iter().filter_map(|(label, fact)| Some((label, fact.as_ref()?)))
        {
            write!(out, "{}", wrapped(fact, &format!("  {label:<8}"), &" ".repeat(10)))?;
        }
        if !moves.is_empty() {
            let headings = format!("{:<18}{:<11}{:<12}WHY", "WHEN", "STATE", "DATE");
            writeln!(out, "\n{}", style::heading(headings))?;
        }
        for line in &moves {
            let at = view.zone.civil(line.at).strftime("%Y-%m-%d %H:%M");
            let cells = format!("{at}  {}{}  ", table::pad(&painted(line.state), 11), line.date);
            write!(out, "{}", wrapped(&line.why, &cells, &" ".repeat(table::width(&cells))))?;
        }
        if card.state == State::Unknown {
            writeln!(
                out,
                "\nIt may have been posted. Look at the site, then settle it with\n\
                 `offpeak card done`, `offpeak card requeue` or `offpeak card cancel`."
            )?;
        }
        Ok(())
    })
}
