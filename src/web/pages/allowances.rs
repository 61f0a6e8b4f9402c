//! How much of an agent's allowance or of a quota is used, and when there is room again.

use jiff::Timestamp;
use maud::{Markup, html};
use offpeak_core::model::amount::Measure;
use offpeak_core::model::card::State;
use offpeak_core::model::text::counted;
use offpeak_core::quota::{Day, Outlook};
use offpeak_core::report::AgentStatus;

use super::Page;
use super::parts::{meter, prose};
use super::signs::{Sign, number};
use crate::web::route::{CardQuery, Route};

/// From this share of an allowance on, its meter warns.
const NEARLY_ALL: f64 = 0.8;

/// A row of `.gauges`.
pub fn agent(page: &Page<'_>, agent: &AgentStatus, now: Timestamp) -> Markup {
    html! {
        li data-key={ "agent " (agent.name) } {
            div.heading {
                strong { bdi { (agent.name) } }
                @match &agent.wait {
                    Some(wait) => (Sign::Deferred.badge(&format!("held until {}", page.zone().brief(wait.until, now)))),
                    None => (Sign::Succeeded.badge("room now")),
                }
            }
            @if let Some(wait) = &agent.wait { p.faint { (prose(&wait.message)) } }
            @for window in &agent.windows {
                @let share = window.used.percent() / 100.0;
                (meter(&[("free", 1.0), (if share < NEARLY_ALL { "used" } else { "high" }, share)]))
                p.faint { (window.name) " " (window.used) ", resets " (page.time_and_distance(window.resets_at, now)) }
            }
            @if agent.windows.is_empty() { p.faint { "Its allowance has not been reported." } }
        }
    }
}

/// A row of `.gauges`, for the outlook's first day.
pub fn quota(page: &Page<'_>, outlook: &Outlook) -> Markup {
    html! {
        li data-key=(outlook.quota) {
            div.heading { strong { bdi { (outlook.quota) } } (room(outlook)) }
            @if let Some(day) = outlook.days.first() {
                (day_meter(day, day.used + day.queued + day.free, true))
                p.faint {
                    a href=(page.links.to(&used_route(outlook, day))) { (figure(outlook, day.used)) " used today" }
                    " of " (outlook.rules)
                    @if outlook.waiting > 0 {
                        "; " a href=(page.links.to(&waiting_route(outlook))) { (counted(outlook.waiting, "card")) " booked" }
                    }
                }
            }
        }
    }
}

/// Its time is in the quota's own zone, as its dates are.
pub fn room(Outlook { held_until, next_free, zone, now, .. }: &Outlook) -> Markup {
    match (*held_until, *next_free) {
        (Some(until), _) => {
            Sign::Deferred.badge(&format!("held until {}", zone.brief(until, *now)))
        }
        (_, Some(at)) if at <= *now => Sign::Succeeded.badge("room now"),
        (_, Some(at)) => Sign::Waiting.badge(&format!("full until {}", zone.brief(at, *now))),
        (_, None) => Sign::Skipped.badge("no room"),
    }
}

pub fn figure(outlook: &Outlook, count: u64) -> String {
    match outlook.rules.unit {
        Measure::Count => number(count),
        money => money.show(count).to_string(),
    }
}

pub fn day_meter(day: &Day, whole: u64, has_track: bool) -> Markup {
    let share = |count: u64| count as f64 / whole.max(1) as f64;
    let track = if has_track { 1.0 } else { 0.0 };
    let queued = if day.queued > 0 { share(day.used + day.queued) } else { 0.0 };
    meter(&[("free", track), ("queued", queued), ("used", share(day.used))])
}

pub fn day_route(outlook: &Outlook, day: &Day) -> Route {
    let (quota, date) = (Some(outlook.quota.clone()), Some(day.date));
    Route::Cards(CardQuery { quota, date, ..CardQuery::default() })
}

fn used_route(outlook: &Outlook, day: &Day) -> Route {
    let (quota, date) = (Some(outlook.quota.clone()), Some(day.date));
    let states = vec![State::Started, State::Unknown, State::Done];
    Route::Cards(CardQuery { quota, date, states, page: 0 })
}

pub fn waiting_route(outlook: &Outlook) -> Route {
    let (quota, states) = (Some(outlook.quota.clone()), vec![State::Draft, State::Queued]);
    Route::Cards(CardQuery { quota, states, ..CardQuery::default() })
}
