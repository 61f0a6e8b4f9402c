//! One job: how it stands, its latest log and its history. Its command, variables and addresses
//! are left out, because any of them may hold a secret.

use jiff::Timestamp;
use maud::{Markup, html};
use offpeak_core::model::duration::{exact, rough};
use offpeak_core::model::job::Job;
use offpeak_core::model::name::JobName;
use offpeak_core::model::name::QuotaRef;
use offpeak_core::model::power::PowerNeed;
use offpeak_core::model::run::{Origin, Run};
use offpeak_core::model::text::printable;

use super::{Content, Page, run, signs};
use crate::app::dashboard::{self, JobDetail};
use crate::base::failure::Result;
use crate::web::route::Route;

const ROWS: usize = 30;
/// A page is found by reading all that come before it. Beyond this, there is `offpeak history`.
const LAST_PAGE: u16 = 999;

pub fn show(
    page: &Page<'_>,
    name: &JobName,
    only_trouble: bool,
    number: u16,
) -> Result<Option<Content>> {
    let number = number.min(LAST_PAGE);
    let skipped = usize::from(number) * ROWS;
    let link = |only_trouble, number| {
        page.links.to(&Route::Job { name: name.clone(), only_trouble, page: number }) + "#history"
    };

    let detail = dashboard::job(page.reporter, name, only_trouble, (skipped + ROWS + 1) as u32)?;
    let Some(JobDetail { explanation, last_started, runs }) = detail else { return Ok(None) };
    let (job, now) = (page.reporter.jobs.iter().find(|job| job.name == *name), explanation.now);
    let shown = Vec::from_iter(runs.iter().rev().skip(skipped).take(ROWS));
    let has_older = runs.len() > skipped + ROWS && number < LAST_PAGE;
    let is_shared = page.reporter.machine.settings.database.is_some();
    let body = html! {
        h1 { bdi { (name) } }
        @if let Some(job) = job { (facts(page, job, explanation.next_start, now)) }
        @if number == 0 {
            (run::account(page, &explanation))
            @if let Some(run) = &last_started { (run::log(page, run, now)) }
        }
        section.panel #history {
            div.heading {
                h2 { "History" }
                nav.segments aria-label="Runs shown" {
                    @for (only, label) in [(false, "All"), (true, "Failed or missed")] {
                        a href=(link(only, 0)) aria-current=[(only == only_trouble).then_some("true")] { (label) }
                    }
                }
            }
            @if shown.is_empty() { p.faint { "No runs." } } @else {
                table.list {
                    thead { tr { @for name in ["Due", "Outcome", "Started", "Took", "Detail"] { th scope="col" { (name) } } } }
                    tbody { @for run in &shown { (row(page, run, now, is_shared)) } }
                }
            }
            @if number > 0 || has_older {
                nav.pager aria-label="Pages" {
                    @if number > 0 { a.button href=(link(only_trouble, number - 1)) { "Newer" } }
                    @if has_older { a.button href=(link(only_trouble, number + 1)) { "Older" } }
                }
            }
        }
    };
    Ok(Some(Content { title: name.to_string(), body }))
}

fn facts(page: &Page<'_>, job: &Job, next: Option<Timestamp>, now: Timestamp) -> Markup {
    let quotas = job.quota.iter().map(|charge| charge.to.to_string());
    let listed = |sources: &[QuotaRef]| {
        sources.iter().map(ToString::to_string).reduce(|all, next| format!("{all}, {next}"))
    };
    let gates = [
        ("Time zone", (job.zone() != page.zone()).then(|| job.zone().to_string())),
        ("Agent", job.agent.as_ref().map(|agent| agent.name.to_string())),
        ("Once per", job.once_per.map(|unit| unit.to_string())),
        ("Pool", job.pool.as_ref().map(|pool| format!("{} (size {})", pool.name, pool.size))),
        ("Quota", quotas.reduce(|all, next| format!("{all}, {next}"))),
        ("Cards of", listed(&job.cards)),
        ("Drafts of", listed(&job.drafts)),
        ("Power", (job.power == PowerNeed::Ac).then(|| "mains only".into())),
        ("Wakes the machine", job.wake.then(|| "yes".into())),
        ("Timeout", job.timeout.map(exact)),
        ("Idle timeout", job.idle_timeout.map(exact)),
        ("Retries", (job.retries > 0).then(|| job.retries.to_string())),
    ];
    html! {
        dl.panel.facts #facts {
            div {
                dt { "Schedule" }
                dd {
                    @for timing in &job.timings { code { (printable(&timing.schedule().to_string())) } " " }
                    @for (index, leader) in job.after.iter().enumerate() { (if index == 0 { "after " } else { " and " }) (page.job_link(leader)) }
                    @if job.after.is_empty() && job.timings.is_empty() { "none" }
                }
            }
            @if let Some(next) = next { div { dt { "Next start" } dd { (page.time_and_distance(next, now)) } } }
            @for (name, value) in gates {
                @if let Some(value) = value { div { dt { (name) } dd { (value) } } }
            }
        }
    }
}

fn row(page: &Page<'_>, run: &Run, now: Timestamp, shows_host: bool) -> Markup {
    let details = [
        run.card.as_ref().map(|(_, id)| format!("card {id}")),
        (run.origin == Origin::CatchUp).then(|| "catch-up".into()),
        (run.attempt > 1).then(|| format!("attempt {}", run.attempt)),
        shows_host.then(|| format!("on {}", run.host)),
        (!run.detail.is_empty()).then(|| printable(&run.detail).into_owned()),
    ];
    html! {
        tr data-key=(run.id) {
            th scope="row" { a href=(page.links.to(&Route::Run(run.id))) { (page.time(run.due, now)) } }
            td.short { (signs::outcome(run.outcome)) }
            td.short data-label="started" { @if let Some(at) = run.started_at { (page.time(at, now)) } }
            td.short data-label="took" { @if let Some(took) = run.took { (rough(took)) } }
            td.wide.faint { (Vec::from_iter(details.into_iter().flatten()).join("; ")) }
        }
    }
}
