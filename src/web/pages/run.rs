//! One run: the gates that it met, and what it printed.

use axum::http::StatusCode;
use jiff::Timestamp;
use maud::{Markup, html};
use offpeak_core::model::cause::RunId;
use offpeak_core::model::duration::rough;
use offpeak_core::model::run::Run;
use offpeak_core::ports::transaction::Machine;
use offpeak_core::report::Explanation;

use super::parts::prose;
use super::signs::Sign;
use super::{Content, Page, signs};
use crate::base::failure::{Failure, Result};
use crate::runtime::logs;
use crate::web::log::{self, Excerpt};
use crate::web::reply::Reply;
use crate::web::route::{Listing, Route, When};

pub fn show(page: &Page<'_>, id: RunId) -> Result<Option<Content>> {
    let Some(explanation) = page.reporter.explain_run(id)? else { return Ok(None) };
    let (Ok(run), now) = (&explanation.subject, explanation.now) else { return Ok(None) };
    let when = When { date: Some(page.zone().date(run.due)), night: false };
    let facts = [
        ("Outcome", Some(signs::outcome(run.outcome))),
        ("Due", Some(page.time(run.due, now))),
        ("Started", run.started_at.map(|at| page.time(at, now))),
        ("Took", run.took.map(|took| html! { (rough(took)) })),
        ("Cost", run.result.cost.map(|cost| html! { (cost) })),
        ("Exit code", run.exit_code.map(|code| html! { (code) })),
        ("Host", Some(html! { bdi { (run.host) } })),
    ];
    let body = html! {
        div.heading #heading {
            h1 { (page.job_link(&run.job)) " " span.faint { "run " (id) } }
            a.button href=(page.links.to(&Route::Timeline(when, Listing::default()))) { "See its day" }
        }
        dl.panel.facts #facts {
            @for (name, value) in facts { @if let Some(value) = value { div { dt { (name) } dd { (value) } } } }
        }
        (account(page, &explanation))
        (log(page, run, now))
    };
    Ok(Some(Content { title: format!("{}, run {id}", run.job), body }))
}

/// What `offpeak why` says.
pub fn account(page: &Page<'_>, explanation: &Explanation) -> Markup {
    let zone = page.zone();
    let sign = explanation.subject.as_ref().map_or(Sign::Skipped, |run| Sign::of(run.outcome));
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
                        span { (prose(&note.text)) }
                    }
                }
            }
            @for line in &explanation.context { p.advice.faint { (prose(line)) } }
            @if let Some(step) = &explanation.next_step { p.advice { strong { "Next: " } (prose(step)) } }
        }
    }
}

pub fn log(page: &Page<'_>, run: &Run, now: Timestamp) -> Markup {
    let machine = &page.reporter.machine;
    let excerpt = log::end(logs::find(machine, run).as_deref(), run.client());
    html! {
        section.panel #log {
            @let has_text = excerpt.as_ref().is_ok_and(|excerpt| !excerpt.text.is_empty());
            div.heading {
                h2 #log-title { "Log " span.faint { "of " (page.time(run.started_at.unwrap_or(run.due), now)) } }
                @if has_text { a href=(page.links.to(&Route::Log(run.id))) { "Whole log as text" } }
            }
            @match &excerpt {
                Ok(Excerpt { text, is_cut }) if has_text => {
                    @if *is_cut { p.faint { "This is the end of a longer log." } }
                    pre.log data-key=(run.id) tabindex="0" role="region" aria-label="Output" { (text) }
                }
                Err(error) => p { "The log cannot be read: " (error) },
                _ if !machine.identity().is_here(run) => p.faint { "The log is kept on " bdi { (run.host) } "." },
                _ if run.is_open() => p.faint { "It has printed nothing yet." },
                _ => p.faint { "It printed nothing." },
            }
        }
    }
}

pub fn whole_log(page: &Page<'_>, id: RunId) -> Result<Option<Reply>> {
    let Some(run) = page.reporter.look(|txn, _| Ok(txn.tx.run(id)?))? else { return Ok(None) };
    let log = log::whole(logs::find(&page.reporter.machine, &run).as_deref(), run.client());
    let log = log.map_err(|error| Failure::cannot("read the log", error))?;
    Ok(Some(Reply::text(StatusCode::OK, log.text)))
}
