//! Every job, with its last result and its next start.

use jiff::Timestamp;
use maud::{Markup, html};
use offpeak_core::model::run::{Outcome, Run};
use offpeak_core::model::text::printable;
use offpeak_core::report::{JobState, Keeper, SlotState};

use super::parts::{self, Paged};
use super::signs::{self, Sign, number};
use super::{Content, Page, problems};
use crate::app::run_list::Shown;
use crate::base::failure::Result;
use crate::web::route::{Listing, Route, Since, Times};

const ROWS: usize = 100;
const SUMMARY_CHARACTERS: usize = 120;

pub fn show(page: &Page<'_>, listing: &Listing) -> Result<Content> {
    let overview = page.reporter.overview()?;
    let is_wanted = listing.matcher();
    let mut jobs = Vec::from_iter(overview.jobs.iter().filter(|job| is_wanted(job.name.as_str())));
    jobs.sort_by_key(|job| {
        let is_missed = job.last.as_ref().is_some_and(|run| run.outcome == Outcome::Missed);
        (job.source == Keeper::Retired, job.failure.is_none(), !is_missed)
    });
    let paged = Paged::of(&jobs, listing, ROWS);
    let general = overview.concerns.iter().filter(|it| problems::is_general(it));
    let open = overview.open_by_job();
    let open = |job: &JobState| open.get(&job.name).map_or(&[][..], Vec::as_slice);
    let body = html! {
        div.heading #heading {
            h1 { "Jobs " span.faint { (number(jobs.len() as u64)) } }
            div.tools { (page.search(&Route::Jobs(listing.at(0)), listing, "Job name")) }
        }
        (page.concerns(general))
        section.panel #jobs {
            @if overview.jobs.is_empty() {
                (parts::empty("No jobs yet", "`offpeak init` writes a jobs file."))
            } @else if jobs.is_empty() {
                (parts::empty("No match", "No job has those words in its name."))
            } @else {
                table.list {
                    thead { tr { @for name in ["Job", "Last result", "Next", "Schedule", "Detail"] { th scope="col" { (name) } } } }
                    tbody { @for job in paged.shown { (row(page, job, open(job), overview.now)) } }
                }
            }
            (page.pager(&paged, |number| Route::Jobs(listing.at(number))))
        }
    };
    Ok(Content { title: "Jobs".into(), body })
}

fn row(page: &Page<'_>, job: &JobState, open: &[&Run], now: Timestamp) -> Markup {
    // A skip after a failure must not hide the failure.
    let result = job.failure.as_ref().or(job.last.as_ref());
    let running = open.iter().filter(|run| run.outcome == Outcome::Running).count();
    let counts = [(SlotState::Running, running), (SlotState::Pending, open.len() - running)];
    html! {
        tr data-key=(job.name) {
            th scope="row" { (page.job_link(&job.name)) }
            td.short {
                @match result {
                    Some(run) => a.plain href=(page.links.to(&Route::Run(run.id))) {
                        (signs::of_run(run)) " " span.faint { (page.time(happened_at(run), now)) }
                    },
                    None => span.faint { @if running == 0 { "never run" } },
                }
            }
            td.short.stack data-label="next" {
                @for (state, count) in counts.into_iter().filter(|(_, count)| *count > 0) {
                    @let route = Route::runs(Times::Since(Since::default()), Shown::State(state), Some(&job.name));
                    a.plain href=(page.links.to(&route)) { (Sign::from(state).badge(&format!("{} {}", number(count as u64), state.words()))) } " "
                }
                @if job.is_paused { (Sign::Deferred.badge("paused")) }
                @else if let Some(at) = job.next_start { (page.time(at, now)) }
            }
            td.schedule {
                @for schedule in &job.schedule { code { (printable(schedule)) } " " }
                @match job.source {
                    Keeper::File => {},
                    Keeper::OtherHost => span.faint { "on another host" },
                    Keeper::Standalone => span.faint { (parts::prose("by `offpeak run`")) },
                    Keeper::Retired => span.faint { "retired" },
                }
            }
            td.wide.faint {
                @if let Some(run) = result {
                    @match run.result.summary.as_ref().filter(|_| run.detail.is_empty()) {
                        Some(summary) => (printable(&summary.line(SUMMARY_CHARACTERS))),
                        None => (printable(&run.detail)),
                    }
                }
            }
        }
    }
}

/// A miss is recorded when the machine is back, which says nothing about its slot.
fn happened_at(run: &Run) -> Timestamp {
    run.ended_at.filter(|_| run.outcome != Outcome::Missed).unwrap_or(run.due)
}
