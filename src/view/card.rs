//! Cards. A card has the same JSON fields in every result.

use std::io::{self, Write};

use jiff::civil::Date;
use offpeak_core::advice::publishing::NoSlot;
use offpeak_core::model::amount::{Amount, Cost};
use offpeak_core::model::card::{Card, CardView, State};
use offpeak_core::model::name::{Account, CardId, JobName, QuotaName};
use offpeak_core::model::text;
use offpeak_core::quota::{Booked, Change, Changed, Mismatch, Moved, Story};
use offpeak_core::report::word;
use serde::Serialize;
use serde_json::value::RawValue;

use crate::app::card::Booking;
use crate::base::output::prose::{self, wrapped};
use crate::base::output::style;
use crate::base::output::table::{self, Table};
use crate::view::View;

/// Ids are never cut, so with long ones a line is wider than the terminal.
const LEAST_DETAIL: usize = 15;

#[derive(Serialize)]
pub struct CardJson<'a> {
    id: &'a CardId,
    quota: &'a QuotaName,
    account: Option<&'a Account>,
    date: Date,
    due: Option<String>,
    state: State,
    /// As it was typed, so that no number loses a digit.
    data: Option<&'a RawValue>,
    cost: Amount,
    pinned: bool,
    started_at: Option<String>,
    run: Option<i64>,
    source: Option<&'a str>,
}

impl<'a> From<&'a CardView> for CardJson<'a> {
    fn from(CardView { quota, card, due, data, zone }: &'a CardView) -> Self {
        Self {
            id: &card.id,
            quota: &quota.quota,
            account: quota.account.as_ref(),
            date: card.date,
            due: due.map(|due| zone.rfc3339(due)),
            state: card.state,
            data: data.as_ref().and_then(|data| serde_json::from_str(data.as_str()).ok()),
            cost: card.cost.amount(),
            pinned: card.pinned,
            started_at: card.started_at.map(|at| zone.rfc3339(at)),
            run: card.run,
            source: card.source.as_ref().map(|source| source.as_str()),
        }
    }
}

#[derive(Serialize)]
struct Added<'a> {
    #[serde(flatten)]
    card: CardJson<'a>,
    existing: bool,
    passed_over: Option<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

#[derive(Serialize)]
struct MovedJson<'a> {
    #[serde(flatten)]
    card: CardJson<'a>,
    moved_from: Date,
    cards_moved: usize,
    passed_over: Option<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

/// What a booking did not do, though it succeeded.
pub fn warnings(Booked { view, mismatches, .. }: &Booked, no_slot: &Option<NoSlot>) -> Vec<String> {
    let Card { id, state, date, pinned, .. } = &view.card;
    let command = |verb| {
        format!(
            "`offpeak card {verb} {} --id {}`",
            word(&view.quota.to_string()),
            word(id.as_str())
        )
    };
    let moves = match state.is_waiting() {
        true => format!("; {} books it again", command("move")),
        false => String::new(),
    };
    let mismatch = |mismatch: &Mismatch| match mismatch {
        Mismatch::Ended if *state == State::Expired => {
            format!(
                "card {id} has expired, and will not go out; {} books it again",
                command("requeue")
            )
        }
        Mismatch::Ended => {
            format!("card {id} was cancelled, and will not go out; to post it, give it a new id")
        }
        Mismatch::Date(asked, time) => {
            let time = time.map(|time| view.zone.civil(time).strftime(" at %H:%M").to_string());
            let (time, stands) = (time.unwrap_or_default(), state_and_date(view));
            format!("card {id} was not booked for {asked}{time}: it is already {stands}{moves}")
        }
        Mismatch::Pin if *pinned => format!("card {id} is still pinned to {date}{moves}"),
        Mismatch::Pin => format!("card {id} is still not pinned{moves}"),
        Mismatch::Draft => {
            format!("card {id} is still a draft; {} lets it start", command("ready"))
        }
    };
    let unserved = |NoSlot { publishers, next }: &NoSlot| {
        let names = text::listed(publishers.iter().map(JobName::as_str));
        let fate = match next {
            _ if *pinned => format!("expire; {} books it again", command("move")),
            Some(next) => format!("wait until {}", view.zone.civil(*next).strftime("%a %F %H:%M")),
            None => "not go out".into(),
        };
        let (quota, date) = (&view.quota, date.strftime("%a %F"));
        format!(
            "no job that publishes {quota} ({names}) has a slot left on {date}, so card {id} will {fate}"
        )
    };
    mismatches.iter().map(mismatch).chain(no_slot.iter().map(unserved)).collect()
}

/// A card that `card add` booked, or found.
impl View for Booking {
    fn json(&self) -> impl Serialize {
        let Booked { view, existing, passed_over, .. } = &self.result;
        let (passed_over, warnings) =
            (passed_over.as_deref(), warnings(&self.result, &self.no_slot));
        Added { card: view.into(), existing: *existing, passed_over, warnings }
    }

    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        let Booked { view, existing, .. } = &self.result;
        let id = &view.card.id;
        if *existing {
            return writeln!(out, "card {id} exists already: it is {}", state_and_date(view));
        }
        writeln!(out, "card {id} {}", placement(&self.result))
    }
}

impl View for Booking<Moved> {
    fn json(&self) -> impl Serialize {
        let Moved { booked, from, slid } = &self.result;
        MovedJson {
            card: (&booked.view).into(),
            moved_from: *from,
            cards_moved: *slid,
            passed_over: booked.passed_over.as_deref(),
            warnings: warnings(booked, &self.no_slot),
        }
    }

    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        let Moved { booked, from, slid } = &self.result;
        let Card { id, date, .. } = &booked.view.card;
        let was = if from == date { String::new() } else { format!("; it was for {from}") };
        let others = match slid {
            0 => String::new(),
            _ => format!("; {} moved later", text::counted(*slid, "other card")),
        };
        writeln!(out, "card {id} {}{was}{others}", placement(booked))
    }
}

/// `booked for 2026-09-03 as a draft (2026-09-02 is full: …)`
fn placement(Booked { view, passed_over, .. }: &Booked) -> String {
    format!(
        "{} {}{}{}",
        if view.card.pinned { "pinned to" } else { "booked for" },
        booking(view),
        if view.card.state == State::Draft { " as a draft" } else { "" },
        passed_over.as_ref().map_or(String::new(), |why| format!(" ({why})"))
    )
}

impl View for (&Change, Changed) {
    fn json(&self) -> impl Serialize {
        CardJson::from(&self.1.view)
    }

    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        let (change, Changed { view, already, was_edited }) = self;
        let verb = if *already { "was already" } else { "is now" };
        let edit = match change {
            _ if !was_edited => "",
            Change::Ready(_) => "; its data is replaced",
            _ => "; it has the new source",
        };
        writeln!(out, "card {} {verb} {}{edit}", view.card.id, state_and_date(view))
    }
}

impl View for Vec<CardView> {
    fn json(&self) -> impl Serialize {
        Vec::from_iter(self.iter().map(CardJson::from))
    }

    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        let headings = ["QUOTA", "ID", "DATE", "STATE", "DETAIL"];
        let rows: Vec<_> = self.iter().map(cells).collect();
        let widest = |column: usize| {
            let widths = rows.iter().map(|row| table::width(&row[column]));
            widths.fold(headings[column].len(), usize::max)
        };
        let taken: usize = (0..4).map(|column| widest(column) + 2).sum();
        let room = prose::COLUMNS.saturating_sub(taken).max(LEAST_DETAIL);
        let mut table = Table::new(&headings);
        for (view, row) in self.iter().zip(rows) {
            table.row(row.into_iter().chain([table::clip(&detail(view), room)]));
        }
        write!(out, "{table}")
    }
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
        (view.card.cost != Cost::ONE).then(|| format!("cost {}", view.card.cost)),
        view.data.as_ref().map(|data| {
            let words: Vec<_> = data.as_str().split_whitespace().take(30).collect();
            text::printable(&words.join(" ")).into()
        }),
    ];
    details.into_iter().flatten().collect::<Vec<String>>().join(", ")
}

#[derive(Serialize)]
struct Shown<'a> {
    #[serde(flatten)]
    card: CardJson<'a>,
    waits_because: Option<&'a str>,
    story: Vec<Line<'a>>,
}

#[derive(Serialize)]
struct Line<'a> {
    at: String,
    state: State,
    date: Date,
    reason: &'a str,
}

impl View for Story {
    fn json(&self) -> impl Serialize {
        let Self { view, moves, waits_because } = self;
        let story = moves.iter().map(|line| Line {
            at: view.zone.rfc3339(line.at),
            state: line.state,
            date: line.date,
            reason: &line.why,
        });
        Shown { card: view.into(), waits_because: waits_because.as_deref(), story: story.collect() }
    }

    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        let Self { view, moves, waits_because } = self;
        let card = &view.card;
        let facts = [
            ("due", view.due.filter(|_| card.state.is_waiting()).map(|due| view.zone.rfc3339(due))),
            ("waits", waits_because.clone()),
            ("pinned", card.pinned.then(|| "yes".into())),
            ("cost", (card.cost != Cost::ONE).then(|| card.cost.to_string())),
            ("source", card.source.as_ref().map(|source| source.to_string())),
            ("data", view.data.as_ref().map(|data| data.as_str().lines().map(str::trim).collect())),
        ];
        let name = style::heading(format_args!("card {} of {}", card.id, view.quota));
        writeln!(out, "{name} is {}", state_and_date(view))?;
        for (label, fact) in facts.iter().filter_map(|(label, fact)| Some((label, fact.as_ref()?)))
        {
            write!(out, "{}", wrapped(fact, &format!("  {label:<8}"), &" ".repeat(10)))?;
        }
        if !moves.is_empty() {
            let headings = format!("{:<18}{:<11}{:<12}WHY", "WHEN", "STATE", "DATE");
            writeln!(out, "\n{}", style::heading(headings))?;
        }
        for line in moves {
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
    }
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
fn state_and_date(view: &CardView) -> String {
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
