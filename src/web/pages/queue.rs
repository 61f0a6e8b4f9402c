//! Every run that is running or waiting, in order, with what it waits for.

use jiff::Timestamp;
use maud::{Markup, html};
use offpeak_core::model::cause::Cause;
use offpeak_core::model::run::{Origin, Outcome, Run};
use offpeak_core::model::text::printable;
use offpeak_core::ports::transaction::Machine;
use offpeak_core::report::Waiter;

use super::parts::{self, Paged};
use super::signs::{self, Sign, number};
use super::{Content, Page};
use crate::app::queue;
use crate::base::failure::Result;
use crate::os::clock;
use crate::web::route::{Listing, Route};

const ROWS: usize = 100;
const HEADINGS: [&str; 6] = ["Run", "Job", "State", "Due", "Can start", "Why"];

pub fn show(page: &Page<'_>, listing: &Listing) -> Result<Content> {
    let (mut waiters, now) = (queue::waiters(page.reporter, None)?, clock::now());
    let (is_empty, is_wanted) = (waiters.is_empty(), listing.matcher());
    let machine = &page.reporter.machine;
    let needs_daemon = |run: &Run| run.supervisor.is_none() && machine.identity().is_here(run);
    let is_stuck = !machine.has_daemon() && waiters.iter().any(|waiter| needs_daemon(&waiter.run));
    waiters.retain(|waiter| is_wanted(waiter.run.job.as_str()));
    let running = waiters.iter().filter(|waiter| waiter.run.outcome == Outcome::Running).count();
    let paged = Paged::of(&waiters, listing, ROWS);
    let body = html! {
        div.heading #heading {
            h1 {
                "Queue " span.faint {
                    (number((waiters.len() - running) as u64)) " waiting"
                    @if running > 0 { ", " (number(running as u64)) " running" }
                }
            }
            div.tools { (page.search(&Route::Queue(listing.at(0)), listing, "Job name")) }
        }
        @if is_stuck {
            (parts::notice(Sign::Missed, parts::prose(
                "No daemon is running, so nothing here will start. \
                 Start it with `offpeak service install` or `offpeak daemon`.",
            )))
        }
        section.panel #queue {
            @if is_empty {
                (parts::empty("Nothing is waiting", "`offpeak queue add JOB` queues a run."))
            } @else if waiters.is_empty() {
                (parts::empty("No match", "No waiting run is of a job with that in its name."))
            } @else {
                table.list.queue {
                    thead {
                        tr {
                            @for name in HEADINGS { th scope="col" { (name) } }
                            @if page.links.allows_actions() { th scope="col" { span.unseen { "Actions" } } }
                        }
                    }
                    tbody { @for waiter in paged.shown { (row(page, waiter, now)) } }
                }
            }
            (page.pager(&paged, |number| Route::Queue(listing.at(number))))
        }
    };
    Ok(Content { title: "Queue".into(), body })
}

fn row(page: &Page<'_>, Waiter { run, starts_from }: &Waiter, now: Timestamp) -> Markup {
    let machine = &page.reporter.machine;
    let run_link = |id| page.links.to(&Route::Run(id));
    html! {
        tr data-key=(run.id) {
            td.short.number { a href=(run_link(run.id)) { span.unseen { "run " } (run.id) } }
            th scope="row" {
                (page.job_link(&run.job))
                p.faint.excerpt {
                    (origin(run))
                    @if run.attempt > 1 { ", attempt " (run.attempt) }
                    @if !machine.identity().is_here(run) { " on " bdi { (run.host) } }
                    @if let Some(text) = queue::excerpt(machine, run) { ": " bdi { (printable(&text)) } }
                }
            }
            td.short { (signs::of_run(run)) }
            td.short data-label="due" { (page.time(run.due, now)) }
            td.short data-label="can start" {
                @if let Some(at) = starts_from { (page.time_and_distance(*at, now)) }
            }
            td.wide {
                @match (run.started_at, run.cause.as_ref().and_then(Cause::run_ahead)) {
                    (Some(at), _) => span.faint { "since " (page.time(at, now)) },
                    (_, Some(ahead)) => a href=(run_link(ahead)) { (printable(&run.detail)) },
                    _ if !run.detail.is_empty() => (parts::prose(&run.detail)),
                    _ if run.supervisor.is_some() => span.faint { "is about to start" },
                    _ => span.faint { "waits for the daemon to start it" },
                }
            }
            @if page.links.allows_actions() { td.short.last { (page.run_buttons(run)) } }
        }
    }
}

fn origin(run: &Run) -> Markup {
    html! {
        @match (run.origin, &run.follows) {
            (Origin::After, Some(follows)) => { "after " bdi { (follows.last.job) } }
            (Origin::After, None) => "follower",
            (Origin::Queue, _) => "queued",
            (Origin::Schedule, _) => "scheduled",
            (Origin::CatchUp, _) => "catch-up",
            (Origin::Reboot, _) => "at boot",
            (Origin::Retry, _) => "retry",
            (Origin::Manual, _) => "by hand",
        }
    }
}
