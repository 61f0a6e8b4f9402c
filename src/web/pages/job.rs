//! One job: how it stands, the log of that same run, and its history. Its command, variables and addresses
//! are left out, because any of them may hold a secret.

use jiff::Timestamp;
use maud::{Markup, html};
use offpeak_core::model::duration::exact;
use offpeak_core::model::job::Job;
use offpeak_core::model::name::JobName;
use offpeak_core::model::name::QuotaRef;
use offpeak_core::model::power::PowerNeed;
use offpeak_core::model::run::Run;
use offpeak_core::model::text::printable;
use offpeak_core::report::{Concern, Topic};

use super::{Content, Page, run, runs};
use crate::app::dashboard::{self, JobDetail};
use crate::base::failure::Result;
use crate::runtime::logs;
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
    let Some(JobDetail { concerns, explanation, runs }) = detail else { return Ok(None) };
    let (job, now) = (page.reporter.jobs.iter().find(|job| job.name == *name), explanation.now);
    let shown = Vec::from_iter(
        runs.iter().rev().skip(skipped).take(ROWS).map(|run| (run.clone(), run.slots)),
    );
    let has_older = runs.len() > skipped + ROWS && number < LAST_PAGE;
    // The problem of the run that is explained needs no row of its own, only its buttons.
    let explained = explanation.subject.as_ref().ok().filter(|_| number == 0).map(|run| run.id);
    let (own, others): (Vec<_>, Vec<_>) = concerns.iter().partition(|it| {
        explained.is_some() && it.cleared_by == explained && it.kind != Topic::Starved
    });
    let has_log =
        |run: &&Run| run.started_at.is_some() || logs::find(&page.reporter.machine, run).is_some();
    let body = html! {
        div.heading #heading { h1 { bdi { (name) } } (page.job_buttons(name)) }
        (page.concerns(others))
        @if let Some(job) = job { (facts(page, job, explanation.next_start, now)) }
        @if number == 0 {
            @if let Ok(run) = &explanation.subject { (subject(page, run, own.first().copied(), now)) }
            (run::account(page, &explanation, Markup::default()))
            @if let Some(run) = explanation.subject.as_ref().ok().filter(has_log) { (run::log(page, run, now)) }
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
                (runs::table(page, &shown, now, false))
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

/// Says which run the account and the log are of.
fn subject(page: &Page<'_>, run: &Run, concern: Option<&Concern>, now: Timestamp) -> Markup {
    html! {
        div.heading #run {
            h2 {
                a href=(page.links.to(&Route::Run(run.id))) { "Run " (run.id) }
                span.faint { " due " (page.time(run.due, now)) }
            }
            @match concern { Some(concern) => (page.fix_buttons(concern)), None => (page.run_buttons(run)) }
        }
    }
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
