//! Pieces that several pages share.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use maud::{Markup, html};
use offpeak_core::model::amount::Usd;
use offpeak_core::model::clock::between;
use offpeak_core::model::duration::{MINUTE, rough};
use offpeak_core::model::name::{CardId, JobName, QuotaRef};
use offpeak_core::model::run::Run;
use offpeak_core::model::text::printable;
use offpeak_core::report::SlotState;

use super::signs::{Sign, number};
use super::{Content, Page};
use crate::base::failure::Failure;
use crate::web::route::{Listing, Route};

/// A longer word may not fit on a phone's line.
const LONGEST_FLAG: usize = 24;

/// A message as the terminal shows it, with what stands in backticks set as code.
pub fn prose(text: &str) -> Markup {
    let text = printable(text);
    // A backtick in a quoted word of a command is part of a name, and is copied with the command.
    let (mut is_code, mut quote, mut is_escaped) = (false, None, false);
    let parts = Vec::from_iter(text.split(|letter| {
        match (letter, quote) {
            _ if is_escaped => is_escaped = false,
            ('\\', Some('"')) => is_escaped = true,
            ('\'' | '"', None) if is_code => quote = Some(letter),
            _ if quote == Some(letter) => quote = None,
            ('`', None) => is_code = !is_code,
            _ => {}
        }
        letter == '`' && quote.is_none()
    }));
    html! {
        @if is_code { (text) } @else {
            @for (index, part) in parts.iter().enumerate() {
                @if index % 2 == 1 { (code(part)) } @else { (part) }
            }
        }
    }
}

/// A browser would break the line between the dashes of a flag.
fn code(command: &str) -> Markup {
    let is_flag = |word: &str| word.starts_with("--") && word.len() <= LONGEST_FLAG;
    html! {
        code {
            @for (index, word) in command.split(' ').enumerate() {
                @if index > 0 { " " }
                @if is_flag(word) { span.flag { (word) } } @else { (word) }
            }
        }
    }
}

pub fn capital(words: &str) -> String {
    let mut letters = words.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

/// Bars that lie one over another, each with its class and its share of the width.
pub fn meter(bars: &[(&str, f64)]) -> Markup {
    html! {
        svg.meter aria-hidden="true" {
            @for (kind, share) in bars.iter().filter(|(_, share)| *share > 0.0) {
                rect class={ "meter-" (kind) } width=(format!("{:.1}%", (share * 100.0).clamp(1.0, 100.0))) height="8" rx="2" {}
            }
        }
    }
}

/// A name for a narrow place. Its last `kept` letters stay, because long names often differ only there.
pub fn narrow(name: &str, kept: usize) -> Markup {
    let starts = Vec::from_iter(name.char_indices().filter(|(_, it)| it.is_alphanumeric()));
    let split = starts.len().checked_sub(kept).filter(|first| *first > 0);
    let (head, tail) = name.split_at(split.map_or(name.len(), |first| starts[first].0));
    html! { bdi.narrow { span { (head) } span { (tail) } } }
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
        Self::at(items, listing.page, size)
    }

    pub fn at(items: &'a [T], page: u16, size: usize) -> Self {
        let page = usize::from(page).min(items.len().saturating_sub(1) / size);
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

    /// `yesterday 18:00`, for a heading.
    pub fn long_time(&self, instant: Timestamp, now: Timestamp) -> String {
        let (civil, today) = (self.zone().civil(instant), self.zone().date(now));
        let form = match today.duration_since(civil.date()).as_hours() / 24 {
            0 => "%H:%M",
            1 => "yesterday %H:%M",
            _ if civil.year() == today.year() => "%A %-d %B %H:%M",
            _ => "%-d %B %Y %H:%M",
        };
        civil.strftime(form).to_string()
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

    /// Leads to the run, under its job's name. A queued run has its number, as `queue add` printed it.
    pub fn run_link(&self, run: &Run) -> Markup {
        html! {
            a href=(self.links.to(&Route::Run(run.id))) { bdi { (run.job) } }
            @if run.queued.is_some() { span.faint.number { " run " (run.id) } }
        }
    }

    pub fn card_link(&self, quota: &QuotaRef, id: &CardId) -> Markup {
        html! { a href=(self.links.to(&Route::Card(quota.clone(), id.clone()))) { bdi { (id) } } }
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

    /// Leads from the first rows of a list to all of it.
    pub fn more(&self, route: &Route, words: &str) -> Markup {
        html! { p.more { a href=(self.links.to(route)) { (words) } } }
    }

    /// The counts of slots, each a link to its runs. `suffix` follows a count that may be too low.
    pub fn figures(
        &self,
        counts: &BTreeMap<SlotState, u64>,
        suffix: &str,
        runs: impl Fn(SlotState) -> Route,
        cost: Option<(Usd, Route)>,
    ) -> Markup {
        use SlotState::*;
        let is_usual =
            |state| matches!(state, Succeeded | Failed | Missed | Skipped | Running | Pending);
        let counts = SlotState::ALL.iter().map(|it| (*it, counts.get(it).copied().unwrap_or(0)));
        html! {
            ul.panel.figures #figures {
                @for (state, count) in counts.filter(|(state, count)| *count > 0 || is_usual(*state)) {
                    li.none[count == 0] data-key=(state) {
                        a href=(self.links.to(&runs(state))) {
                            span { (Sign::from(state).icon()) (state.words()) } " "
                            strong { (number(count)) @if !matches!(state, Running | Pending) { (suffix) } }
                        }
                    }
                }
                @if let Some((cost, route)) = cost {
                    li data-key="cost" { a href=(self.links.to(&route)) { span { "cost" } " " strong { (cost) } } }
                }
            }
        }
    }
}
