//! The Timeline page, for a day or a night: its counts, its chart, and what is under way.

use jiff::civil::Date;
use jiff::{Timestamp, ToSpan};
use maud::{Markup, html};
use offpeak_core::report::{self, Open, Overview};

use super::parts::{self, Paged};
use super::signs::{Sign, number};
use super::timeline::{self, LANES};
use super::{Content, Page, problems, tomorrow};
use crate::app::day::Day;
use crate::app::run_list::{self, Shown};
use crate::base::failure::Result;
use crate::os::clock;
use crate::web::route::{Listing, Route, Since, Times, When};

/// The length of the short lists under the timeline.
const ROWS: usize = 8;

pub fn show(page: &Page<'_>, when: When, listing: &Listing) -> Result<Content> {
    let now = clock::now();
    let current = when.current_date(page.zone(), now);
    let date = when.date.unwrap_or(current);
    let title = match when.night {
        true => format!("Night to {}", date.strftime("%A %-d %B")),
        false => date.strftime("%A %-d %B").to_string(),
    };
    let heading = |jobs: usize| {
        html! {
            div.heading #heading {
                h1 { (title) @if date.year() != current.year() { " " (date.year()) } }
                (tools(page, when, date, current, listing, jobs > ROWS * 2))
            }
        }
    };
    let (span, times) = (when.span(date, page.zone()), Times::Day { date, night: when.night });
    if span.start > now {
        let plan = tomorrow::show(page, (when, listing), (span, &times), now)?;
        return Ok(Content { body: html! { (heading(page.reporter.jobs.len())) (plan) }, title });
    }
    let overview = page.reporter.overview()?;
    // Buttons read the store, which they cannot do within another read.
    let concerns = page.concerns(overview.concerns.iter().filter(|it| problems::is_general(it)));
    page.reporter.look(|txn, scene| {
        let day = Day::read(txn, scene.jobs, scene.zone, span)?;
        let names = day.order(&overview.jobs, listing.matcher(), LANES);
        let paged = Paged::of(&names, listing, LANES);
        let lanes = day.lanes(txn, paged.shown)?;

        let body = html! {
            (heading(overview.jobs.len()))
            (concerns)
            (figures(page, &day, &times))
            section.panel #chart {
                h2.unseen { "Timeline" }
                @if !lanes.is_empty() || !day.gaps.is_empty() { (timeline::draw(page, &day, &times, &lanes)) }
                @if lanes.is_empty() { (nothing(&overview, listing)) }
                (page.pager(&paged, |number| Route::Timeline(when, listing.at(number))))
            }
            div.columns #present {
                @if !overview.jobs.is_empty() { (under_way(page, &overview)) (up_next(page, &overview)) }
            }
        };
        Ok(Content { title: title.clone(), body })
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

fn figures(page: &Page<'_>, day: &Day<'_>, times: &Times) -> Markup {
    let counts = run_list::count_day(&day.runs.all, &page.reporter.jobs, day.span, day.now);
    let runs = |state| Route::runs(times.clone(), Shown::State(state), None);
    html! {
        (page.figures(&counts, if day.runs.cut_at.is_some() { "+" } else { "" }, runs, None))
        @if day.runs.cut_at.is_some() {
            p.faint #cut {
                "These figures and the pools cover only the day's latest "
                (number(day.runs.all.len() as u64)) " runs. Find a job by name to see more of it."
            }
        }
    }
}

fn under_way(page: &Page<'_>, overview: &Overview) -> Markup {
    let (now, all) = (overview.now, Route::runs(Times::Since(Since::default()), Shown::Open, None));
    let row = |Open { run, is_here, is_unattended }: &Open| {
        let sign = if *is_unattended { Sign::Missed } else { Sign::of(run.outcome) };
        html! {
            li data-key=(run.id) {
                (sign.icon())
                p {
                    a href=(page.links.to(&Route::Run(run.id))) { bdi { (run.job) } } " "
                    span.faint {
                        @if *is_unattended { "has lost its supervisor" } @else { (parts::prose(&report::state_in_words(run, now))) }
                        @if !is_here { " on " bdi { (run.host) } }
                    }
                }
                span.side { (page.time(run.started_at.unwrap_or(run.due), now)) }
            }
        }
    };
    html! {
        section.panel #under-way {
            h2 { "Under way" }
            ul.rows { @for open in overview.open.iter().take(ROWS) { (row(open)) } }
            @match overview.open.len() {
                0 => p.faint { "Nothing is running or waiting." },
                count if count > ROWS => (page.more(&all, &format!("All {}", number(count as u64)))),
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
            }
            @if starts.is_empty() { p.faint { "Nothing is scheduled." } }
        }
    }
}
