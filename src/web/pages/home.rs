//! The first page: what needs a person, the timeline, and what is under way.

use jiff::civil::Date;
use jiff::{Timestamp, ToSpan};
use maud::{Markup, html};
use offpeak_core::model::clock::between;
use offpeak_core::model::duration::rough;
use offpeak_core::model::fleet::Host;
use offpeak_core::model::text::{counted, printable};
use offpeak_core::report::{self, Open, Overview};

use super::parts::{self, Paged};
use super::signs::{Sign, Tally, number};
use super::{Content, Page, timeline};
use crate::app::day::Day;
use crate::base::failure::Result;
use crate::web::route::{Listing, Route, When};

const LANES: usize = 40;
/// The length of the short lists under the timeline.
const ROWS: usize = 8;

pub fn show(page: &Page<'_>, when: When, listing: &Listing) -> Result<Content> {
    page.reporter.look(|txn, scene| {
        let overview = report::overview(txn, scene)?;
        let current = when.current_date(scene.zone, txn.now);
        let date = when.date.unwrap_or(current);
        let day = Day::read(txn, scene.jobs, scene.zone, when.span(date, scene.zone))?;
        let names = day.order(&overview.jobs, listing.matcher(), LANES);
        let paged = Paged::of(&names, listing, LANES);
        let lanes = day.lanes(txn, paged.shown)?;

        let title = match when.night {
            true => format!("Night to {}", date.strftime("%A %-d %B")),
            false => date.strftime("%A %-d %B").to_string(),
        };
        let body = html! {
            div.heading #heading {
                h1 { (title) @if date.year() != current.year() { " " (date.year()) } }
                (tools(page, when, date, current, listing, overview.jobs.len() > ROWS * 2))
            }
            (page.concerns(&overview.concerns))
            (figures(&day))
            section.panel #chart {
                h2.unseen { "Timeline" }
                @if !lanes.is_empty() || !day.gaps.is_empty() { (timeline::draw(page, &day, &lanes)) }
                @if lanes.is_empty() { (nothing(&overview, listing)) }
                (page.pager(&paged, |number| Route::Timeline(when, listing.at(number))))
            }
            div.columns #present {
                @if !overview.jobs.is_empty() { (under_way(page, &overview)) (up_next(page, &overview)) }
                @if !overview.hosts.is_empty() { (fleet(page, &overview)) }
            }
        };
        Ok(Content { title, body })
    })
}

fn tools(
    page: &Page<'_>,
    when: When,
    date: Date,
    current: Date,
    listing: &Listing,
    has_many_jobs: bool,
) -> Markup {
    let to = |when| Route::Timeline(when, listing.at(0));
    let step = |days: i64| to(When { date: Some(date.saturating_add(days.days())), ..when });
    let field = html! { input type="date" name="date" value=(date) aria-label="Date" required; };
    html! {
        div.tools {
            nav.segments aria-label="Days" {
                a href=(page.links.to(&step(-1))) rel="prev" aria-label="The day before" { "←" }
                (page.choice(&to(When { date: None, ..when }), if when.night { "Latest" } else { "Today" }, date == current))
                a href=(page.links.to(&step(1))) rel="next" aria-label="The day after" { "→" }
            }
            nav.segments aria-label="Hours shown" {
                (page.choice(&to(When { night: false, ..when }), "Day", !when.night))
                (page.choice(&to(When { night: true, ..when }), "Night", when.night))
            }
            (page.form(&to(when), "date", field, "Go"))
            @if has_many_jobs || !listing.search.is_empty() { (page.search(&to(when), listing, "Job name")) }
        }
    }
}

fn nothing(overview: &Overview, listing: &Listing) -> Markup {
    match (overview.jobs.is_empty(), listing.search.is_empty()) {
        (true, _) => parts::empty(
            "No jobs yet",
            "`offpeak init` writes a jobs file, and `offpeak run NAME -- COMMAND` needs none.",
        ),
        (false, true) => parts::empty("A quiet day", "Nothing ran, and nothing is planned."),
        (false, false) => parts::empty("No match", "No job of that name ran or is planned."),
    }
}

fn figures(day: &Day<'_>) -> Markup {
    use Sign::*;
    let tally = Tally::of(&day.runs.all);
    html! {
        dl.panel.figures #figures {
            @for sign in [Succeeded, Failed, Missed, Skipped, Running, Waiting] {
                div.none[tally.count(sign) == 0] {
                    dt { (sign.icon()) (sign.name()) }
                    dd { (number(tally.count(sign))) @if day.runs.cut_at.is_some() && !matches!(sign, Running | Waiting) { "+" } }
                }
            }
        }
        @if day.runs.cut_at.is_some() {
            p.faint #cut {
                "These figures and the pools cover only the day's latest "
                (number(day.runs.all.len() as u64)) " runs. Find a job by name to see more of it."
            }
        }
    }
}

fn under_way(page: &Page<'_>, overview: &Overview) -> Markup {
    let now = overview.now;
    let row = |Open { run, is_here, is_unattended }: &Open| {
        let sign = if *is_unattended { Sign::Missed } else { Sign::of(run.outcome) };
        html! {
            li data-key=(run.id) {
                (sign.icon())
                p {
                    a href=(page.links.to(&Route::Run(run.id))) { bdi { (run.job) } } " "
                    span.faint {
                        @if *is_unattended { "has lost its supervisor" } @else { (printable(&run.verdict())) }
                        @if !is_here { " on " bdi { (run.host) } }
                    }
                }
                span.faint { (rough(between(run.started_at.unwrap_or(run.due), now))) }
            }
        }
    };
    html! {
        section.panel #under-way {
            h2 { "Under way" }
            ul.rows { @for open in overview.open.iter().take(ROWS) { (row(open)) } }
            @match overview.open.len() {
                0 => p.faint { "Nothing is running or waiting." },
                count if count > ROWS => p.faint { "and " (counted(count - ROWS, "other")) },
                _ => {}
            }
        }
    }
}

fn up_next(page: &Page<'_>, overview: &Overview) -> Markup {
    let starts = overview.jobs.iter().filter_map(|job| Some((job.next_start?, &job.name)));
    let mut starts: Vec<(Timestamp, _)> = starts.collect();
    starts.sort_unstable();
    html! {
        section.panel #up-next {
            h2 { "Up next" }
            ul.rows {
                @for (start, job) in starts.iter().take(ROWS / 2) {
                    li data-key=(job) {
                        (Sign::Waiting.icon()) p { (page.job_link(job)) }
                        span { (page.time_and_distance(*start, overview.now)) }
                    }
                }
                @for pause in overview.pauses.iter().take(ROWS) {
                    li {
                        (Sign::Deferred.icon())
                        p {
                            @match &pause.job { Some(job) => (page.job_link(job)), None => "Every job" }
                            " is paused"
                            @if let Some(note) = &pause.note { span.faint { ": " (printable(note)) } }
                        }
                        span { @if let Some(until) = pause.until { "until " (page.time(until, overview.now)) } }
                    }
                }
            }
            @if starts.is_empty() { p.faint { "Nothing is scheduled." } }
        }
    }
}

fn fleet(page: &Page<'_>, overview: &Overview) -> Markup {
    let row = |host: &Host| {
        let is_lost = host.is_lost(overview.now);
        let held = overview.running_on(&host.name);
        html! {
            li data-key=(host.name) {
                (if is_lost { Sign::Missed } else { Sign::Succeeded }.icon())
                p {
                    strong { bdi { (host.name) } } @if is_lost { " is silent" }
                    @for (index, run) in held.take(ROWS).enumerate() {
                        @if index == 0 { span.faint { " · holds " } } @else { ", " }
                        a href=(page.links.to(&Route::Run(run.id))) { bdi { (run.job) } }
                    }
                }
                span.faint { "heard " (rough(between(host.heard_at, overview.now))) " ago" }
            }
        }
    };
    html! { section.panel #hosts { h2 { "Hosts" } ul.rows { @for host in &overview.hosts { (row(host)) } } } }
}
