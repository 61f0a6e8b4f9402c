//! What `offpeak card list` and `card show` say, and one day of a quota.

use jiff::civil::Date;
use maud::{Markup, html};
use offpeak_core::model::card::{CardView, Source, State};
use offpeak_core::model::name::{CardId, QuotaRef};
use offpeak_core::model::text::printable;
use offpeak_core::model::zone::Zone;
use offpeak_core::ports::ledger::Use;
use offpeak_core::quota::Story;

use super::parts::{self, Paged, prose};
use super::signs::{Sign, number};
use super::{Content, Page};
use crate::app::{card, dashboard};
use crate::base::failure::Result;
use crate::base::output::table::clip;
use crate::web::route::{CardQuery, Listing, Route};

const ROWS: usize = 100;

pub fn list(page: &Page<'_>, query: &CardQuery) -> Result<Content> {
    let CardQuery { quota, date, states, .. } = query;
    let mut cards = card::list_on(&page.reporter.machine, quota.as_ref(), states)?;
    cards.retain(|view| date.is_none_or(|date| view.card.date == date));
    let shows_use = states.is_empty() || states.contains(&State::Done);
    let other_use = quota.as_ref().zip(*date).filter(|_| shows_use);
    let other_use =
        other_use.map(|(quota, date)| dashboard::other_use(page.reporter, quota, date, &cards));
    let (uses, zone) = other_use.transpose()?.unwrap_or_else(|| (Vec::new(), page.zone().clone()));

    let to = |page| Route::Cards(CardQuery { page, ..query.clone() });
    let (of_cards, of_uses) =
        (Paged::at(&cards, query.page, ROWS), Paged::at(&uses, query.page, ROWS));
    let title = quota.as_ref().map_or("Cards".into(), ToString::to_string);
    let states = Vec::from_iter(states.iter().map(|state| state.as_str())).join(" or ");
    let body = html! {
        div.heading #heading {
            div {
                h1 { bdi { (title) } }
                p.faint { (states) " " @if let Some(date) = date { (date.strftime("%A %-d %B %Y")) } }
            }
            a.button href=(page.links.to(&calendar(quota.as_ref(), *date))) { "See the calendar" }
        }
        @if cards.is_empty() && uses.is_empty() { div.panel { (parts::empty("Nothing here", "No card is booked, and no use is recorded.")) } }
        @if !cards.is_empty() {
            section.panel #cards {
                h2 { "Cards " span.faint #count { (number(cards.len() as u64)) } }
                (table(page, of_cards.shown, quota.is_none()))
                (page.pager(&of_cards, to))
            }
        }
        @if !uses.is_empty() {
            section.panel #uses {
                h2 { "Runs and recorded use " span.faint { (number(uses.len() as u64)) } }
                (use_table(page, of_uses.shown, &zone))
                (page.pager(&of_uses, to))
            }
        }
    };
    Ok(Content { title, body })
}

fn calendar(quota: Option<&QuotaRef>, date: Option<Date>) -> Route {
    Route::Quotas(
        date,
        Listing { search: quota.map(ToString::to_string).unwrap_or_default(), page: 0 },
    )
}

pub fn table(page: &Page<'_>, cards: &[CardView], shows_quota: bool) -> Markup {
    html! {
        table.list {
            thead {
                tr {
                    @for name in ["Card", "Date", "State", "Data"] { th scope="col" { (name) } }
                    @if page.links.allows_actions() { th scope="col" { span.unseen { "Actions" } } }
                }
            }
            tbody {
                @for view in cards {
                    tr data-key={ (view.quota) " " (view.card.id) } {
                        th scope="row" {
                            (page.card_link(&view.quota, &view.card.id))
                            @if shows_quota { span.faint { " of " bdi { (view.quota) } } }
                        }
                        td.short { (date(view)) }
                        td.short { (state(view)) }
                        td.wide.data.faint { (data(view)) }
                        @if page.links.allows_actions() { td.short.last { (page.card_buttons(view)) } }
                    }
                }
            }
        }
    }
}

fn use_table(page: &Page<'_>, uses: &[Use], zone: &Zone) -> Markup {
    html! {
        table.list {
            thead { tr { @for name in ["Use", "Time", "Cost", "Source"] { th scope="col" { (name) } } } }
            tbody {
                @for spent in uses {
                    tr data-key=(spent.id) {
                        th scope="row" {
                            @match spent.run {
                                Some(run) => a href=(page.links.to(&Route::Run(run))) { "run " (run) },
                                None => bdi { (printable(&spent.id)) },
                            }
                        }
                        td.short { time datetime=(zone.rfc3339(spent.at)) { (zone.civil(spent.at).strftime("%H:%M")) } }
                        td.short data-label="cost" { (spent.cost) }
                        td.wide.faint { @if let Some(it) = &spent.source { (source(it)) } }
                    }
                }
            }
        }
    }
}

pub fn show(page: &Page<'_>, quota: &QuotaRef, id: &CardId) -> Result<Content> {
    let Story { view, moves, waits_because } = card::show_on(&page.reporter.machine, quota, id)?;
    let CardView { card, zone, .. } = &view;
    let link = |route: Route, words: Markup| html! { a href=(page.links.to(&route)) { (words) } };
    let day =
        CardQuery { quota: Some(quota.clone()), date: Some(card.date), ..CardQuery::default() };
    let facts = [
        ("State", Some(state(&view))),
        ("Quota", Some(link(calendar(Some(quota), Some(card.date)), html! { bdi { (quota) } }))),
        ("Date", Some(link(Route::Cards(day), date(&view)))),
        ("Cost", Some(html! { (card.cost) })),
        ("Run", card.run.map(|run| link(Route::Run(run), html! { "run " (run) }))),
        ("Source", card.source.as_ref().map(source)),
    ];
    let body = html! {
        div.heading #heading { h1 { span.faint { "Card " } bdi { (id) } } (page.card_buttons(&view)) }
        dl.panel.facts #facts {
            @for (name, value) in facts { @if let Some(value) = value { div { dt { (name) } dd { (value) } } } }
        }
        section.panel #story {
            h2 { "History" }
            ol.story {
                @for step in &moves {
                    li {
                        time datetime=(zone.rfc3339(step.at)) { (zone.civil(step.at).strftime("%m-%d %H:%M:%S")) }
                        span { strong { (step.state) } " " span.faint { (prose(&step.why)) } }
                    }
                }
            }
            @if let Some(why) = &waits_because { p.advice { strong { "It waits: " } (prose(why)) } }
        }
        @if let Some(data) = &view.data {
            section.panel #data {
                h2 { "Data" }
                pre.data { @for line in data.as_str().lines() { (printable(line)) "\n" } }
            }
        }
    };
    Ok(Content { title: format!("{id} of {quota}"), body })
}

fn date(view: &CardView) -> Markup {
    html! { @if view.due.is_none() && view.card.state.is_waiting() { "no room" } @else { (view.card.date) } }
}

fn state(CardView { card, .. }: &CardView) -> Markup {
    html! {
        (Sign::of_card(card.state).badge(card.state.as_str()))
        @if card.pinned && card.state.is_waiting() { span.faint { " pinned" } }
    }
}

/// The start of a card's data, on one line.
pub fn data(view: &CardView) -> Markup {
    let words = view.data.iter().flat_map(|data| data.as_str().split_whitespace().take(100));
    html! { (clip(&printable(&Vec::from_iter(words).join(" ")), 120)) }
}

/// Only an address on the web is a link. The policy on referrers keeps the token from that site.
pub fn source(source: &Source) -> Markup {
    let text = printable(source.as_str());
    let is_on_the_web = text.starts_with("https://") || text.starts_with("http://");
    html! { @if is_on_the_web { a.source href=(text) rel="noreferrer" { (text) } } @else { bdi { (text) } } }
}
