//! The answer to a button: a question, a result or a refusal. Each is a whole page, and
//! `actions.js` shows its `#question` or `#result` over the page that the button is on.

use axum::http::StatusCode;
use maud::{Markup, html};
use offpeak_core::model::card::{CardView, State};
use offpeak_core::model::input::InputError;
use offpeak_core::model::name::JobName;
use offpeak_core::model::period::Unit;
use offpeak_core::model::run::Run;
use offpeak_core::model::text::printable;
use offpeak_core::quota::Story;

use super::parts::prose;
use super::signs::Sign;
use super::{Content, buttons, frame};
use crate::base::failure::{Failure, Kind, Result};
use crate::web::acting::{Answer, Done, Question};
use crate::web::action::{Action, CardStep};
use crate::web::reply::Reply;
use crate::web::route::{Links, Route};

/// How many of the last lines of a card's story a question shows.
const MOVES_SHOWN: usize = 2;

pub fn reply(links: &Links, action: &Action, answer: Result<Answer>) -> Reply {
    match answer {
        Ok(Answer::Done(done)) => page(links, StatusCode::OK, "Done", result(links, &done)),
        Ok(Answer::Asks(asked)) => {
            page(links, StatusCode::OK, "Are you sure?", question(links, action, &asked))
        }
        // A store may fail after its commit.
        Err(failure) if failure.kind == Kind::Store => {
            let words = refusal("This may not have been done.", &failure);
            page(links, StatusCode::SERVICE_UNAVAILABLE, "The store failed", words)
        }
        Err(failure) => {
            page(links, StatusCode::CONFLICT, "Not done", refusal("Not done.", &failure))
        }
    }
}

pub fn bad_form(links: &Links, error: InputError) -> Reply {
    page(links, StatusCode::BAD_REQUEST, "Not done", refusal("Not done.", &error.into()))
}

fn page(links: &Links, status: StatusCode, title: &str, answer: Markup) -> Reply {
    let body = html! { (answer) p { a href=(links.asset("")) { "Back to the dashboard" } } };
    Reply::page(status, frame::around(links, None, Content { title: title.into(), body }))
}

fn outcome(sign: Sign, words: Markup) -> Markup {
    html! { div.result.(sign.tone()) #result { (sign.icon()) div { (words) } } }
}

fn result(links: &Links, Done { text, warnings, made }: &Done) -> Markup {
    let words = html! {
        p { strong { "Done." } @for line in text.lines() { " " (prose(line)) } }
        @for warning in warnings { p { strong { "Note:" } " " (prose(warning)) } }
        @if let Some(run) = made { p { a href=(links.to(&Route::Run(run.id))) { "See run " (run.id) } } }
    };
    outcome(if warnings.is_empty() { Sign::Succeeded } else { Sign::Missed }, words)
}

fn refusal(headline: &str, failure: &Failure) -> Markup {
    let words = html! {
        p { strong { (headline) } " " (prose(&failure.message)) }
        @if let Some(hint) = &failure.hint { p.faint { (prose(hint)) } }
    };
    outcome(Sign::Failed, words)
}

struct Wording {
    title: String,
    body: Markup,
    yes: &'static str,
}

fn question(links: &Links, action: &Action, question: &Question) -> Markup {
    let Wording { title, body, yes } = match question {
        Question::Stop(run) => about_stop(run),
        Question::Cancel(run, excerpt) => about_cancel(run, excerpt.as_deref()),
        Question::RunNow(job, rule) => about_run_now(job, rule),
        Question::Release(run) => about_release(run),
        Question::Card(step, story) => about_card(*step, story),
    };
    let content = html! {
        h2 #question-title { (title) }
        (body)
        input type="hidden" name="confirmed" value="yes";
        div.choices { button.yes { (yes) } }
    };
    html! { section.question #question { (buttons::form(links, action, content)) } }
}

fn risk(words: &str) -> Markup {
    html! { p.risk.caution { (Sign::Missed.icon()) span { (words) } } }
}

fn about_stop(run: &Run) -> Wording {
    let body = html! {
        p { "The job is asked to end, and is killed if it does not. It is not retried. Later slots run as usual." }
        @if let Some((_, card)) = &run.card {
            (risk(&format!("It may be posting card {card}. You may then have to look at the site to learn whether that went out.")))
        }
    };
    Wording { title: format!("Stop run {} of {}?", run.id, run.job), body, yes: "Stop it" }
}

fn about_cancel(run: &Run, excerpt: Option<&str>) -> Wording {
    let body = html! {
        @if let Some(excerpt) = excerpt { p.faint { bdi { (printable(excerpt)) } } }
        p { "It has not started, and then never will. The job's other runs go on as usual." }
    };
    Wording { title: format!("Cancel run {} of {}?", run.id, run.job), body, yes: "Cancel the run" }
}

fn about_run_now(job: &JobName, (limited, unit): &(JobName, Unit)) -> Wording {
    let follows = if limited == job { "" } else { " runs after it, and" };
    let body = html! {
        p { bdi { (limited) } (follows) " is set to succeed once per " (unit) "." }
        (risk(&format!("This run is an extra one. It starts even if this {unit}'s work is done, and does not keep a later slot from doing it, so a post may be made twice.")))
    };
    Wording { title: format!("Run {job} now?"), body, yes: "Run it anyway" }
}

fn about_release(run: &Run) -> Wording {
    let body = html! {
        p { "The run is recorded as interrupted, and no longer blocks its job or holds a seat." }
        (risk(&format!("If {} is only asleep, the job goes on there when it wakes, and its work may be done twice.", run.host)))
    };
    Wording { title: format!("Is {} gone for good?", run.host), body, yes: "Release the run" }
}

fn about_card(step: CardStep, Story { view, moves, .. }: &Story) -> Wording {
    const FINAL: &str = "Its date is freed. A dropped card cannot be booked again under its id.";
    let (id, is_unknown) = (&view.card.id, view.card.state.is_unsettled());
    let (title, words, yes) = match step {
        CardStep::Done => (
            format!("Was card {id} posted?"),
            risk(
                "Look at the site first. If it is not there, this post is never made: the card counts as done and is not tried again.",
            ),
            "Yes, it is on the site",
        ),
        CardStep::Requeue if is_unknown => (
            format!("Post card {id} again?"),
            risk(
                "Look at the site first. If it is already there, this post is made twice: the card goes to the head of the queue, and may start at once.",
            ),
            "It is not there; post it",
        ),
        CardStep::Requeue => (
            format!("Book card {id} again?"),
            html! { p { "It takes the first date that has room, without its pin, and may start at once." } },
            "Book it",
        ),
        CardStep::Cancel if is_unknown => (
            format!("Drop card {id}?"),
            html! {
                p { (FINAL) }
                (risk("If it is not on the site, this post is never made. If it is there, it no longer counts against the quota, so the site's limit may be passed."))
            },
            "Drop it",
        ),
        CardStep::Cancel => (
            format!("Drop card {id}?"),
            html! { p { (FINAL) } (risk("This post is never made.")) },
            "Drop it",
        ),
        CardStep::Move => (format!("Move card {id}"), move_fields(view), "Move it"),
    };
    let state = if view.card.state == State::Draft { "a draft" } else { view.card.state.as_str() };
    let body = html! {
        p.faint { "This card of " bdi { (view.quota) } " is " (state) ", for " (view.card.date) "." }
        @if is_unknown {
            ol.story {
                @for line in &moves[moves.len().saturating_sub(MOVES_SHOWN)..] {
                    li { time { (view.zone.civil(line.at).strftime("%m-%d %H:%M")) } span { (line.state) ": " (prose(&line.why)) } }
                }
            }
        }
        (words)
    };
    Wording { title, body, yes }
}

fn move_fields(CardView { card, .. }: &CardView) -> Markup {
    html! {
        label { "First date that will do" input type="date" name="date" value=(card.date) required; }
        label { input type="checkbox" name="pin" value="yes" checked[card.pinned]; "That very date, or not at all" }
        label { input type="checkbox" name="first" value="yes"; "Ahead of the other cards, which move later" }
    }
}
