//! One run: the gates that it met, its other attempts, and what it printed.

use jiff::Timestamp;
use maud::{Markup, html};
use offpeak_core::model::cause::RunId;
use offpeak_core::model::duration::rough;
use offpeak_core::model::run::{Origin, Run};
use offpeak_core::model::text::printable;
use offpeak_core::report::Explanation;

use super::parts::prose;
use super::signs::{Sign, number};
use super::{Content, Page, signs};
use crate::base::failure::Result;
use crate::view;
use crate::web::route::{Listing, LogView, Route, When};

pub fn show(page: &Page<'_>, id: RunId, view: &LogView) -> Result<Option<Content>> {
    let Some(explanation) = page.reporter.explain_run(id)? else { return Ok(None) };
    let (Ok(run), now) = (&explanation.subject, explanation.now) else { return Ok(None) };
    let when = When { date: Some(page.zone().date(run.due)), night: false };
    let body = html! {
        div.heading #heading {
            h1 { (page.job_link(&run.job)) " " span.faint { "run " (id) } }
            div.tools {
                (page.run_buttons(run))
                a.button href=(page.links.to(&Route::Timeline(when, Listing::default()))) { "See its day" }
            }
        }
        (facts(page, run, now))
        @if let Some(summary) = &run.result.summary {
            section.panel #summary {
                h2 { "Summary" }
                p.own-words { @for line in summary.as_str().replace('\t', "    ").lines() { (printable(line)) "\n" } }
            }
        }
        (account(page, &explanation, page.obstacle_buttons(run)))
        (attempts(page, run, &explanation.related, now))
        (super::log::panel(page, run, view, now))
    };
    Ok(Some(Content { title: format!("{}, run {id}", run.job), body }))
}

fn origin(origin: Origin) -> &'static str {
    match origin {
        Origin::Schedule => "its schedule",
        Origin::CatchUp => "a catch-up",
        Origin::Reboot => "a reboot",
        Origin::After => "the job before it",
        Origin::Queue => "the queue",
        Origin::Manual => "a command",
        Origin::Retry => "a retry",
    }
}

fn facts(page: &Page<'_>, run: &Run, now: Timestamp) -> Markup {
    let agent = run.agent.as_deref();
    let tokens = agent.and_then(|agent| agent.input_tokens.zip(agent.output_tokens));
    let due =
        if run.due > now { page.time_and_distance(run.due, now) } else { page.time(run.due, now) };
    let facts = [
        ("Outcome", Some(signs::of_run(run))),
        ("Due", Some(due)),
        (
            "Slots",
            (run.slots > 1).then(
                || html! { (number(run.slots)) ", the last at " (page.time(run.last_slot, now)) },
            ),
        ),
        ("Started", run.started_at.map(|at| page.time(at, now))),
        ("Took", run.took.map(|took| html! { (rough(took)) })),
        ("Exit code", run.exit_code.map(|code| html! { (code) })),
        ("Attempt", (run.attempt > 1).then(|| html! { (run.attempt) })),
        ("Made by", Some(html! { (origin(run.origin)) })),
        ("Pool", run.pool.as_ref().map(|pool| html! { bdi { (pool) } })),
        (
            "Card",
            run.card
                .as_ref()
                .map(|(quota, id)| html! { (page.card_link(quota, id)) " of " bdi { (quota) } }),
        ),
        ("Source", run.result.source.as_ref().map(super::cards::source)),
        ("Agent", agent.map(|agent| html! { bdi { (agent.name) } })),
        ("Cost", run.result.cost.map(|cost| html! { (cost) })),
        (
            "Tokens",
            tokens.map(|(read, written)| html! { (number(read)) " in, " (number(written)) " out" }),
        ),
        (
            "Calls refused",
            agent.filter(|agent| agent.denied > 0).map(|agent| html! { (agent.denied) }),
        ),
        ("Host", Some(html! { bdi { (run.host) } })),
    ];
    html! {
        dl.panel.facts #facts {
            @for (name, value) in facts { @if let Some(value) = value { div { dt { (name) } dd { (value) } } } }
        }
    }
}

fn attempts(page: &Page<'_>, run: &Run, related: &[Run], now: Timestamp) -> Markup {
    let mut runs = Vec::from_iter(related.iter().chain([run]));
    runs.sort_by_key(|run| (run.slot, run.id));
    let is_one_slot = related.iter().all(|other| other.slot == run.slot);
    html! {
        @if !related.is_empty() {
            section.panel #attempts {
                h2 { (if is_one_slot { "Attempts at this slot" } else { "The slot that took its place" }) }
                table.list {
                    thead { tr { @for name in ["Run", "Outcome", "Started", "Took", "Detail"] { th scope="col" { (name) } } } }
                    tbody {
                        @for other in runs {
                            tr data-key=(other.id) aria-current=[(other.id == run.id).then_some("true")] {
                                th scope="row" {
                                    @if other.id == run.id { "Run " (run.id) span.faint { " (this one)" } }
                                    @else { a href=(page.links.to(&Route::Run(other.id))) { "Run " (other.id) } }
                                }
                                td.short { (signs::of_run(other)) }
                                td.short data-label="started" { @if let Some(at) = other.started_at { (page.time(at, now)) } }
                                td.short data-label="took" { @if let Some(took) = other.took { (rough(took)) } }
                                td.wide.faint { (view::run::detail(other)) }
                            }
                        }
                    }
                }
            }
        }
    }
}

/// What `offpeak why` says, with the `buttons` of its next step.
pub fn account(page: &Page<'_>, explanation: &Explanation, buttons: Markup) -> Markup {
    let zone = page.zone();
    let sign = explanation.subject.as_ref().map_or(Sign::Skipped, Sign::of_run);
    let is_today =
        explanation.story.iter().all(|note| zone.date(note.at) == zone.date(explanation.now));
    let form = if is_today { "%H:%M:%S" } else { "%m-%d %H:%M:%S" };
    html! {
        section.panel #why {
            h2.verdict { (sign.icon()) span { (prose(&explanation.summary)) } }
            ol.story {
                @for note in &explanation.story {
                    li {
                        time datetime=(zone.rfc3339(note.at)) { (zone.civil(note.at).strftime(form)) }
                        span { (printable(&note.text)) }
                    }
                }
            }
            @for line in &explanation.context { p.advice.faint { (prose(line)) } }
            @if let Some(step) = &explanation.next_step { p.advice { strong { "Next: " } (prose(step)) } }
            (buttons)
        }
    }
}

/// The end of the run's log, or why it has none.
pub fn log(page: &Page<'_>, run: &Run, now: Timestamp) -> Markup {
    super::log::panel(page, run, &LogView::default(), now)
}
