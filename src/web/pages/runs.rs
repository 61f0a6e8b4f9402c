//! The runs that a count, a mark or a day leads to.

use jiff::Timestamp;
use maud::{Markup, html};
use offpeak_core::model::duration::rough;
use offpeak_core::model::run::{Origin, Run};
use offpeak_core::model::text::{counted, printable};
use offpeak_core::report::{self, Topic};

use super::parts::{self, Paged};
use super::signs::{self, number};
use super::{Content, Page};
use crate::app::run_list::{RunList, Shown, Span};
use crate::app::{cost, digest};
use crate::base::failure::Result;
use crate::web::route::{Route, RunQuery, Times, When};

const ROWS: usize = 100;
const SUMMARY_CHARACTERS: usize = 200;

pub fn show(page: &Page<'_>, query: &RunQuery) -> Result<Content> {
    let zone = page.zone();
    let span = match &query.times {
        Times::Since(since) => Span::Since(digest::start(page.reporter, &since.0)?),
        Times::Day { date, night } => {
            Span::Day(When { date: None, night: *night }.span(*date, zone))
        }
        Times::Paid(first, last) => Span::Paid(cost::dates(zone, *first, *last)),
        Times::LostFromQueue => Span::LostFromQueue,
    };
    page.reporter.look(|txn, scene| {
        let list = RunList::read(txn, scene, span, &query.wanted)?;
        let paged = Paged::at(&list.entries, query.page, ROWS);
        let runs = list.runs(txn, paged.shown)?;
        let (title, job) = (title(query.wanted.shown), &query.wanted.job);
        let body = html! {
            div #heading {
                h1 { (title) " " span.faint #count { (number(list.count(query.wanted.shown))) } }
                p.faint {
                    @if let Some(job) = job { (page.job_link(job)) " · " }
                    (subtitle(page, &query.times, span, txn.now))
                    @match query.wanted.slots {
                        Some((first, last)) if first < last => { " · slots from " (page.time(first, txn.now)) " to " (page.time(last, txn.now)) }
                        Some((slot, _)) => { " · the slot at " (page.time(slot, txn.now)) }
                        None => {}
                    }
                    @if let Some(cost) = list.cost.filter(|_| query.wanted.shown == Shown::Cost) { " · " strong #total { (cost) } }
                }
            }
            section.panel #runs {
                @if runs.is_empty() { (parts::empty("No runs", "There are none of this kind in this time.")) }
                @else { (table(page, &runs, txn.now, job.is_none())) }
                (page.pager(&paged, |page| Route::Runs(RunQuery { page, ..query.clone() })))
            }
        };
        Ok(Content { title, body })
    })
}

fn title(shown: Shown) -> String {
    let words = match shown {
        Shown::Slots => "runs",
        Shown::State(state) | Shown::Attempts(state) => state.words(),
        Shown::Open => "still owed",
        Shown::Lost(Topic::Trimmed) => "skipped for a quota",
        Shown::Lost(kind) => kind.as_str(),
        Shown::Cost => "runs with a cost",
    };
    parts::capital(words)
}

fn subtitle(page: &Page<'_>, times: &Times, span: Span, now: Timestamp) -> String {
    let day = |date: &jiff::civil::Date| date.strftime("%A %-d %B %Y").to_string();
    let time = |instant| page.long_time(instant, now);
    match (times, span) {
        (Times::Day { date, night: true }, _) => format!("due in the night to {}", day(date)),
        (Times::Day { date, .. }, _) => format!("due on {}", day(date)),
        (Times::Paid(first, last), _) if first == last => day(first),
        (Times::Paid(first, last), _) => format!("{} to {}", day(first), day(last)),
        (Times::LostFromQueue, _) => "queued, not done and not dismissed".into(),
        (Times::Since(_), Span::Since(since)) => format!("since {}", time(since)),
        (Times::Since(since), _) => format!("since {}", since.0.as_typed()),
    }
}

/// Runs as `offpeak history` lists them, each with the number of its slots that count here.
pub fn table(page: &Page<'_>, runs: &[(Run, u64)], now: Timestamp, shows_job: bool) -> Markup {
    let shows_cost = runs.iter().any(|(run, _)| run.result.cost.is_some());
    let heads = [shows_job.then_some("Job"), Some("Due"), Some("Outcome"), Some("Started")];
    let heads =
        heads.into_iter().chain([Some("Took"), shows_cost.then_some("Cost"), Some("Detail")]);
    html! {
        table.list {
            thead { tr { @for name in heads.flatten() { th scope="col" { (name) } } } }
            tbody {
                @for (run, slots) in runs {
                    tr data-key=(run.id) {
                        @if shows_job {
                            th scope="row" { (page.run_link(run)) }
                            td.short data-label="due" { (page.time(run.due, now)) }
                        } @else {
                            th.short scope="row" { a href=(page.links.to(&Route::Run(run.id))) { (page.time(run.due, now)) } }
                        }
                        td.short { (signs::of_run(run)) }
                        td.short data-label="started" { @if let Some(at) = run.started_at { (page.time(at, now)) } }
                        td.short data-label="took" { @if let Some(took) = run.took { (rough(took)) } }
                        @if shows_cost { td.short { @if let Some(cost) = run.result.cost { (cost) } } }
                        td.wide.faint { (details(page, run, *slots, now)) }
                    }
                }
            }
        }
    }
}

fn details(page: &Page<'_>, run: &Run, slots: u64, now: Timestamp) -> String {
    let is_shared = page.reporter.machine.settings.database.is_some();
    let details = [
        (slots < run.slots).then(|| format!("{} on this day", counted(slots, "slot"))),
        run.card.as_ref().filter(|_| !run.is_open()).map(|(_, id)| format!("card {id}")),
        (run.origin == Origin::CatchUp).then(|| "catch-up".into()),
        (run.attempt > 1).then(|| format!("attempt {}", run.attempt)),
        is_shared.then(|| format!("on {}", run.host)),
        match run.is_open() {
            true => Some(report::state_in_words(run, now)),
            false => Some(run.detail.clone()).filter(|detail| !detail.is_empty()),
        },
        run.result.summary.as_ref().map(|summary| summary.line(SUMMARY_CHARACTERS)),
    ];
    printable(&Vec::from_iter(details.into_iter().flatten()).join("; ")).into_owned()
}
