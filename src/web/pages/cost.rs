//! Thirty days of cost, by day and by job.

use jiff::ToSpan;
use jiff::civil::Date;
use maud::{Markup, html};
use offpeak_core::model::amount::Usd;
use offpeak_core::model::name::JobName;

use super::parts::{self, Paged, meter};
use super::{Content, Page};
use crate::app::cost::{self, Costs};
use crate::app::run_list::Shown;
use crate::base::failure::Result;
use crate::web::route::{Route, Times};

const DAYS: u16 = 30;
const JOBS: usize = 50;

pub fn show(page: &Page<'_>, date: Option<Date>, number: u16) -> Result<Content> {
    let costs = cost::costs(page.reporter, date, DAYS)?;
    let Costs { first, last, by_day, by_job: jobs, .. } = &costs;
    let (whole, total) = (Times::Paid(*first, *last), by_day.values().copied().sum::<Usd>());
    let step = |days: i64| page.links.to(&Route::Cost(Some(last.saturating_add(days.days())), 0));
    let paged = Paged::at(jobs, number, JOBS);
    let most = by_day.values().copied().max().unwrap_or_default();
    let body = html! {
        div.heading #heading {
            div {
                h1 { "Cost " a.faint href=(runs(page, whole.clone(), None)) { (total) } }
                p.faint { (first.strftime("%-d %B")) " to " (last.strftime("%-d %B %Y")) }
            }
            nav.segments aria-label="Days" {
                a href=(step(-i64::from(DAYS))) rel="prev" aria-label="30 days earlier" { "←" }
                (page.choice(&Route::Cost(None, 0), "Last 30 days", *last == costs.today))
                a href=(step(DAYS.into())) rel="next" aria-label="30 days later" { "→" }
            }
        }
        @if jobs.is_empty() {
            div.panel { (parts::empty("No cost in these days", "Agents report theirs, and any job can with `offpeak result --cost`.")) }
        } @else {
            section.panel #days { h2.unseen { "Each day" } (columns(page, &costs, most)) }
            div.columns #lists {
                section.panel #by-day {
                    h2 { "By day" }
                    ul.bars {
                        @for (date, cost) in by_day.iter().rev().filter(|(_, cost)| **cost > Usd::ZERO) {
                            @let href = runs(page, Times::Paid(*date, *date), None);
                            (bar(html! { time datetime=(date) { (date.strftime("%a %-d %b")) } }, *cost, most, &href))
                        }
                    }
                }
                section.panel #by-job {
                    h2 { "By job" }
                    (by_job(page, paged.shown, jobs, whole))
                    (page.pager(&paged, |number| Route::Cost(date, number)))
                }
            }
        }
    };
    Ok(Content { title: "Cost".into(), body })
}

/// `shown` is a part of `all`, whose first is the highest.
pub fn by_job(
    page: &Page<'_>,
    shown: &[(JobName, Usd)],
    all: &[(JobName, Usd)],
    times: Times,
) -> Markup {
    let most = all.first().map_or(Usd::ZERO, |(_, cost)| *cost);
    html! {
        ul.bars {
            @for (job, cost) in shown {
                (bar(html! { bdi { (job) } }, *cost, most, &runs(page, times.clone(), Some(job))))
            }
        }
    }
}

fn runs(page: &Page<'_>, times: Times, job: Option<&JobName>) -> String {
    page.links.to(&Route::runs(times, Shown::Cost, job))
}

fn share(cost: Usd, most: Usd) -> f64 {
    cost.millionths() as f64 / most.millionths().max(1) as f64
}

fn bar(label: Markup, cost: Usd, most: Usd, href: &str) -> Markup {
    html! { li { a href=(href) { span { (label) } " " (meter(&[("cost", share(cost, most))])) strong { (cost) } } } }
}

fn columns(page: &Page<'_>, costs: &Costs, most: Usd) -> Markup {
    html! {
        ol.days {
            @for (date, cost) in &costs.by_day {
                @let height = share(*cost, most) * 100.0;
                @let words = format!("{}: {cost}", date.strftime("%a %-d %b"));
                li aria-current=[(*date == costs.today).then_some("date")] {
                    a href=(runs(page, Times::Paid(*date, *date), None)) aria-label=(words) title=(words) {
                        svg aria-hidden="true" {
                            rect.meter-cost y=(format!("{:.1}%", 100.0 - height)) width="100%" height=(format!("{height:.1}%")) rx="2" {}
                        }
                        span { (date.day()) }
                    }
                }
            }
        }
    }
}
