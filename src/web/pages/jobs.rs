//! Every job, with its last result and its next start.

use maud::{Markup, html};
use offpeak_core::model::text::printable;
use offpeak_core::report::{JobState, Keeper, Overview, Topic};

use super::parts::{self, Paged};
use super::signs::{self, Sign, number};
use super::{Content, Page};
use crate::app::day::is_trouble;
use crate::base::failure::Result;
use crate::web::route::{Listing, Route};

const ROWS: usize = 100;

pub fn show(page: &Page<'_>, listing: &Listing) -> Result<Content> {
    let overview = page.reporter.overview()?;
    let is_wanted = listing.matcher();
    let mut jobs = Vec::from_iter(overview.jobs.iter().filter(|job| is_wanted(job.name.as_str())));
    jobs.sort_by_key(|job| {
        let is_missed = job.last.as_ref().is_some_and(|run| is_trouble(run.outcome));
        (job.source == Keeper::Retired, job.failure.is_none(), !is_missed)
    });
    let paged = Paged::of(&jobs, listing, ROWS);
    let general =
        overview.concerns.iter().filter(|it| !parts::asks_why(it) && it.kind != Topic::UnknownCard);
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
                (parts::empty("No match", "No job has that in its name."))
            } @else {
                table.list {
                    thead { tr { @for name in ["Job", "State", "Last run", "Next start", "Schedule", "Detail"] { th scope="col" { (name) } } } }
                    tbody { @for job in paged.shown { (row(page, job, &overview)) } }
                }
            }
            (page.pager(&paged, |number| Route::Jobs(listing.at(number))))
        }
    };
    Ok(Content { title: "Jobs".into(), body })
}

fn row(page: &Page<'_>, job: &JobState, overview: &Overview) -> Markup {
    let open = overview.open.iter().map(|open| &open.run).find(|run| run.job == job.name);
    // A skip after a failure must not hide the failure.
    let telling = open.or(job.failure.as_ref()).or(job.last.as_ref());
    let ended = job.last.as_ref().map(|run| run.ended_at.unwrap_or(run.due));
    html! {
        tr data-key=(job.name) {
            th scope="row" { (page.job_link(&job.name)) }
            td.short {
                @match telling { Some(run) => (signs::outcome(run.outcome)), None => span.faint { "never run" } }
            }
            td.short data-label="last" { @if let Some(at) = ended { (page.time(at, overview.now)) } }
            td.short data-label="next" {
                @if job.is_paused { (Sign::Deferred.badge("paused")) }
                @else if let Some(at) = job.next_start { (page.time(at, overview.now)) }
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
            td.wide.faint { @if let Some(run) = telling { (printable(&run.detail)) } }
        }
    }
}
