//! The planned runs that a count or a mark of a coming day leads to.

use jiff::Timestamp;
use maud::{Markup, html};

use super::parts::{self, Paged};
use super::signs::number;
use super::tomorrow::{cause, name, sign, with_plan};
use super::{Content, Page, day};
use crate::app::plan::{Plan, PlannedRun};
use crate::app::tomorrow::{self, Fate};
use crate::base::failure::Result;
use crate::os::clock;
use crate::web::route::{Listing, PlanQuery, Route, When};

const ROWS: usize = 100;

pub fn show(page: &Page<'_>, when: When, listing: &Listing, query: &PlanQuery) -> Result<Content> {
    let now = clock::now();
    let date = when.date.unwrap_or(when.current_date(page.zone(), now));
    let span = when.span(date, page.zone());
    if span.start <= now {
        return day::show(page, when, listing);
    }
    let title = parts::capital(query.fate.map_or("planned runs", name));
    let draw = |plan: &Plan, _| {
        list(page, (When { date: Some(date), ..when }, listing, query), plan, &title, now)
    };
    let body = with_plan(page, span, draw)?;
    Ok(Content { title, body })
}

fn list(
    page: &Page<'_>,
    (when, listing, query): (When, &Listing, &PlanQuery),
    plan: &Plan,
    title: &str,
    now: Timestamp,
) -> Markup {
    let runs = select(plan, listing, query);
    let paged = Paged::of(&runs, listing, ROWS);
    html! {
        div.heading #heading {
            div {
                h1 { (title) " " span.faint #count { (number(runs.len() as u64)) } }
                p.faint {
                    @if let Some(job) = &query.job { (page.job_link(job)) " · " }
                    (if when.night { "due in the night to " } else { "due on " }) @if let Some(date) = when.date { (date.strftime("%A %-d %B %Y")) }
                }
            }
            a.button href=(page.links.to(&Route::Timeline(when, listing.at(0)))) { "See the day" }
        }
        section.panel #runs {
            @if runs.is_empty() { (parts::empty("No runs", "None of this kind is planned.")) } @else {
                table.list {
                    thead { tr { @for name in ["Job", "Due", "Expected", "Put off to", "Detail"] { th scope="col" { (name) } } } }
                    tbody { @for run in paged.shown { (row(page, plan, run, now)) } }
                }
            }
            (page.pager(&paged, |number| Route::Planned(when, listing.at(number), query.clone())))
        }
    }
}

fn select<'a>(plan: &'a Plan, listing: &Listing, query: &PlanQuery) -> Vec<&'a PlannedRun> {
    let mut lanes = tomorrow::lanes(plan, listing.matcher());
    lanes.retain(|(job, _)| query.job.as_ref().is_none_or(|wanted| wanted == *job));
    let mut runs = Vec::from_iter(lanes.into_iter().flat_map(|(_, runs)| match query.group {
        Some(group) => group.runs(plan, &runs),
        None => runs,
    }));
    runs.retain(|run| query.fate.is_none_or(|fate| fate == Fate::of(run)));
    runs.sort_by_key(|run| (run.due, run.start()));
    runs
}

fn row(page: &Page<'_>, plan: &Plan, run: &PlannedRun, now: Timestamp) -> Markup {
    let fate = Fate::of(run);
    html! {
        tr data-key={ (run.job) " " (run.slot) } {
            th scope="row" {
                (page.job_link(&run.job))
                @if let Some(id) = run.id { " " a.faint.number href=(page.links.to(&Route::Run(id))) { "run " (id) } }
            }
            td.short data-label="due" { (page.time(run.due, now)) }
            td.short { (sign(fate).badge(name(fate))) }
            td.short data-label="put off to" { @if let Some(at) = run.start().filter(|at| *at != run.due) { (page.time(at, now)) } }
            td.wide.faint { @if let Some(cause) = cause(plan, &[run]) { (parts::prose(&cause)) } }
        }
    }
}
