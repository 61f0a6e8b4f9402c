//! Pieces that several pages share.

use std::time::Duration;

use jiff::Timestamp;
use maud::{Markup, html};
use offpeak_core::model::clock::between;
use offpeak_core::model::duration::{MINUTE, rough};
use offpeak_core::model::name::JobName;
use offpeak_core::model::text::printable;
use offpeak_core::report::{Concern, Level, Topic};

use super::signs::{Sign, number};
use super::{Content, Page};
use crate::base::failure::Failure;
use crate::web::route::{Listing, Route};

/// A message as the terminal shows it, with what stands in backticks set as code.
pub fn prose(text: &str) -> Markup {
    let text = printable(text);
    let is_paired = text.matches('`').count().is_multiple_of(2);
    html! {
        @if is_paired {
            @for (index, part) in text.split('`').enumerate() {
                @if index % 2 == 1 { code { (part) } } @else { (part) }
            }
        } @else { (text) }
    }
}

/// Whether its next step is `offpeak why`, which the job's own page answers.
pub fn asks_why(concern: &Concern) -> bool {
    matches!(concern.kind, Topic::Failed | Topic::Missed | Topic::Overlap)
}

pub fn notice(sign: Sign, words: Markup) -> Markup {
    html! { div.notice.(sign.tone()) { (sign.icon()) p { (words) } } }
}

pub fn empty(headline: &str, advice: &str) -> Markup {
    html! { p.empty { strong { (headline) } " " (prose(advice)) } }
}

pub fn apology(title: &str, failure: &Failure) -> Content {
    let words = html! {
        (prose(&failure.message))
        @if let Some(hint) = &failure.hint { br; span.faint { (prose(hint)) } }
    };
    Content { title: title.into(), body: html! { h1 { (title) } (notice(Sign::Failed, words)) } }
}

/// The part of `items` that `listing` asks for, or the last part if there is no such page.
pub struct Paged<'a, T> {
    pub shown: &'a [T],
    page: u16,
    skipped: usize,
    total: usize,
}

impl<'a, T> Paged<'a, T> {
    pub fn of(items: &'a [T], listing: &Listing, size: usize) -> Self {
        let page = usize::from(listing.page).min(items.len().saturating_sub(1) / size);
        let skipped = page * size;
        let shown = &items[skipped..items.len().min(skipped + size)];
        Self { shown, page: page as u16, skipped, total: items.len() }
    }
}

impl Page<'_> {
    /// `14:05` today, `Tue 14:05` within a few days, else with its date.
    pub fn time(&self, instant: Timestamp, now: Timestamp) -> Markup {
        let (civil, today) = (self.zone().civil(instant), self.zone().date(now));
        let form = match civil.date().duration_since(today).as_hours().abs() / 24 {
            0 => "%H:%M",
            1..=3 => "%a %H:%M",
            _ => "%Y-%m-%d %H:%M",
        };
        html! { time datetime=(self.zone().rfc3339(instant)) { (civil.strftime(form)) } }
    }

    /// A time to come, and how far away it is. Seconds would only flicker.
    pub fn time_and_distance(&self, instant: Timestamp, now: Timestamp) -> Markup {
        let wait = between(now, instant);
        let wait = if wait < MINUTE { wait } else { Duration::from_mins(wait.as_secs() / 60) };
        html! {
            (self.time(instant, now)) " "
            span.faint { "in " (rough(wait)) }
        }
    }

    pub fn job_link(&self, name: &JobName) -> Markup {
        html! { a href=(self.links.to(&Route::job(name))) { bdi { (name) } } }
    }

    pub fn choice(&self, route: &Route, label: &str, is_current: bool) -> Markup {
        html! { a href=(self.links.to(route)) aria-current=[is_current.then_some("true")] { (label) } }
    }

    /// Leads to `route`, with `field` in place of its value for `key`.
    pub fn form(&self, route: &Route, key: &str, field: Markup, verb: &str) -> Markup {
        html! {
            form action=(route.path()) {
                (field)
                @for (name, value) in self.links.fields(route) {
                    @if name != key { input type="hidden" name=(name) value=(value); }
                }
                button { (verb) }
            }
        }
    }

    pub fn search(&self, route: &Route, listing: &Listing, label: &str) -> Markup {
        let field = html! {
            input type="search" name="q" value=(listing.search) placeholder=(label) aria-label=(label);
        };
        self.form(route, "q", field, "Find")
    }

    pub fn pager<T>(&self, paged: &Paged<'_, T>, route: impl Fn(u16) -> Route) -> Markup {
        let Paged { page, skipped, total, .. } = *paged;
        let last = skipped + paged.shown.len();
        html! {
            @if paged.shown.len() < total {
                nav.pager aria-label="Pages" {
                    (number(skipped as u64 + 1)) "–" (number(last as u64)) " of " (number(total as u64))
                    @if page > 0 { a.button href=(self.links.to(&route(page - 1))) { "Previous" } }
                    @if last < total { a.button href=(self.links.to(&route(page + 1))) { "Next" } }
                }
            }
        }
    }

    /// The first few things that need a person.
    pub fn concerns<'c>(&self, concerns: impl IntoIterator<Item = &'c Concern>) -> Markup {
        const SHOWN: usize = 4;
        let concerns = Vec::from_iter(concerns);
        html! {
            @if !concerns.is_empty() {
                section.attention #attention aria-label="Needs attention" {
                    @for concern in concerns.iter().take(SHOWN) { (self.concern(concern)) }
                    @if concerns.len() > SHOWN {
                        p.faint {
                            "and " (number((concerns.len() - SHOWN) as u64)) " more, under "
                            a href=(self.links.to(&Route::Jobs(Listing::default()))) { "Jobs" } " and "
                            a href=(self.links.to(&Route::Quotas(None, Listing::default()))) { "Quotas" }
                        }
                    }
                }
            }
        }
    }

    fn concern(&self, concern: &Concern) -> Markup {
        let words = html! {
            (prose(&concern.message)) " "
            @match concern.job.as_ref().filter(|_| asks_why(concern)) {
                Some(job) => a href=(self.links.to(&Route::job(job))) {
                    "See why" span.unseen { ": " (job) }
                },
                None => span.faint { "— " (prose(&concern.next_step)) },
            }
        };
        notice(if concern.level == Level::Error { Sign::Failed } else { Sign::Missed }, words)
    }
}
