//! A calendar for each quota and account, and the cards that need a person.

use jiff::ToSpan;
use jiff::civil::Date;
use maud::{Markup, html};
use offpeak_core::model::amount::Measure;
use offpeak_core::model::card::{CardView, State};
use offpeak_core::model::text::{counted, printable};
use offpeak_core::quota::{Day, Outlook, Story};
use offpeak_core::report::{Overview, Topic, word};

use super::parts::{self, Paged};
use super::signs::{Sign, number};
use super::{Content, Page};
use crate::app::dashboard;
use crate::base::failure::Result;
use crate::base::output::table::clip;
use crate::web::route::{Listing, Route};

const ACCOUNTS: usize = 8;
const DAYS: u16 = 28;
/// The most cards in one list.
const CARDS: usize = 20;

pub fn show(page: &Page<'_>, date: Option<Date>, listing: &Listing) -> Result<Content> {
    let overview = page.reporter.overview()?;
    let (all, is_wanted) = (&overview.quotas, listing.matcher());
    let wanted = Vec::from_iter(
        all.iter().filter(|it| !it.rules.is_empty() && is_wanted(&it.quota.to_string())),
    );
    let paged = Paged::of(&wanted, listing, ACCOUNTS);

    let mut calendars = Vec::new();
    for account in paged.shown {
        let first = date.unwrap_or(account.today);
        let (outlooks, cards) = dashboard::calendar(page.reporter, account, first, DAYS)?;
        calendars.extend(outlooks.iter().map(|outlook| calendar(outlook, &cards)));
    }
    let stories = dashboard::unknown_cards(page.reporter, all, CARDS)?;
    let unknown = all.iter().map(|account| account.unknown.len()).sum();

    let first = date.unwrap_or(page.zone().date(overview.now));
    let to = |date| Route::Quotas(date, listing.clone());
    let step = |days: i64| page.links.to(&to(Some(first.saturating_add(days.days()))));
    let body = html! {
        div.heading #heading {
            h1 { "Quotas" }
            div.tools {
                nav.segments aria-label="Weeks" {
                    a href=(step(-i64::from(DAYS))) rel="prev" aria-label="Four weeks earlier" { "←" }
                    (page.choice(&to(None), "This week", date.is_none()))
                    a href=(step(DAYS.into())) rel="next" aria-label="Four weeks later" { "→" }
                }
                @if all.len() > ACCOUNTS || !listing.search.is_empty() {
                    (page.search(&Route::Quotas(date, listing.at(0)), listing, "Quota name"))
                }
            }
        }
        (page.concerns(overview.concerns.iter().filter(|it| matches!(it.kind, Topic::BrokenEdit | Topic::Ledger | Topic::OverLimit))))
        @if !stories.is_empty() { (unsettled(page, &stories, unknown)) }
        @if !overview.agents.is_empty() { (agents(page, &overview)) }
        @if calendars.is_empty() && (overview.agents.is_empty() || !listing.search.is_empty()) {
            div.panel {
                @if all.is_empty() { (parts::empty("No quotas", "Add `[quotas.NAME]` to the jobs file, or give `--quota-file`.")) }
                @else { (parts::empty("No match", "No quota has that in its name.")) }
            }
        }
        div.columns.calendars #calendars { @for calendar in calendars { (calendar) } }
        (page.pager(&paged, |number| Route::Quotas(date, listing.at(number))))
    };
    Ok(Content { title: "Quotas".into(), body })
}

fn agents(page: &Page<'_>, overview: &Overview) -> Markup {
    let time = |instant| page.zone().brief(instant, overview.now);
    html! {
        section.panel #agents {
            h2 { "Agents" }
            table.list {
                thead { tr { @for name in ["Agent", "Room", "Allowance used"] { th scope="col" { (name) } } } }
                tbody {
                    @for agent in &overview.agents {
                        tr data-key=(agent.name) {
                            td { bdi { (agent.name) } }
                            td { (parts::prose(agent.wait.as_ref().map_or("now", |wait| &wait.message))) }
                            td { (agent.allowance(time)) }
                        }
                    }
                }
            }
        }
    }
}

fn data(view: &CardView) -> Markup {
    let words = view.data.iter().flat_map(|data| data.as_str().split_whitespace().take(100));
    html! { (clip(&printable(&Vec::from_iter(words).join(" ")), 120)) }
}

fn unsettled(page: &Page<'_>, stories: &[Story], count: usize) -> Markup {
    let row = |Story { view, moves, .. }: &Story| {
        let (quota, id) = (view.quota.to_string(), &view.card.id);
        let command =
            |verb| format!("offpeak card {verb} {} --id {}", word(&quota), word(id.as_str()));
        html! {
            li data-key={ (quota) " " (id) } {
                (Sign::Failed.icon())
                div {
                    p {
                        strong { bdi { (id) } } " of " bdi { (quota) } ", " (view.card.date)
                        @if let Some(last) = moves.last() { span.faint { ": " (printable(&last.why)) } }
                    }
                    p.data.faint { (data(view)) }
                    p { "If it is there: " code { (command("done")) } }
                    p { "If it is not: " code { (command("requeue")) } }
                }
                span { @if let Some(run) = view.card.run { a href=(page.links.to(&Route::Run(run))) { "Its run" } } }
            }
        }
    };
    html! {
        section.panel #unknown {
            h2 { (counted(count, "card")) " may or may not have been posted" }
            p.faint.lead { "Look at the site, and say what you find. Until then the card counts, and is not run again." }
            ul.rows { @for story in stories { (row(story)) } }
            @if count > stories.len() { p.faint { (parts::prose("`offpeak card list --state unknown` lists them all.")) } }
        }
    }
}

/// Its times are in the quota's own zone, as its dates are.
fn calendar(outlook: &Outlook, cards: &[CardView]) -> Markup {
    let Outlook { quota, rules, zone, now, .. } = outlook;
    html! {
        section.panel.quota data-key=(quota) {
            div.heading {
                h2 { bdi { (quota) } " " span.faint { (rules) } }
                @match (outlook.held_until, outlook.next_free) {
                    (Some(until), _) => (Sign::Deferred.badge(&format!("on hold until {}", zone.brief(until, *now)))),
                    (_, Some(at)) if at <= *now => (Sign::Succeeded.badge("room now")),
                    (_, Some(at)) => (Sign::Waiting.badge(&format!("next room {}", zone.brief(at, *now)))),
                    (_, None) => (Sign::Skipped.badge("no room")),
                }
            }
            table.calendar {
                thead { tr { @for day in outlook.days.iter().take(7) { th scope="col" { (day.date.strftime("%a")) } } } }
                tbody {
                    @for week in outlook.days.chunks(7) { tr { @for day in week { (cell(outlook, day)) } } }
                }
            }
            div.legend {
                ul aria-hidden="true" {
                    @for kind in ["used", "queued", "free"] {
                        li { svg.key { rect class={ "meter-" (kind) } x="1" y="4" width="20" height="8" rx="2" {} } (kind) }
                    }
                }
                p { "dates in " (zone) }
            }
            @if !cards.is_empty() { (waiting(cards)) }
        }
    }
}

fn cell(outlook: &Outlook, day: &Day) -> Markup {
    let is_past = day.date < outlook.today;
    // A past date has no room left, so it is measured against the fullest.
    let size = |day: &Day| day.used + day.queued + day.free;
    let whole = outlook.days.iter().map(size).max().filter(|_| is_past).unwrap_or(size(day));
    let whole = whole.max(1) as f64;
    let share = |count: u64| format!("{:.1}%", count as f64 * 100.0 / whole);
    let figure = |count: u64| match outlook.rules.unit {
        Measure::Count => number(count),
        money => money.show(count).to_string(),
    };
    let starts_month = day.date.day() == 1 || outlook.days.first() == Some(day);
    let counts = [(day.used, "used"), (day.queued, "queued"), (day.free, "free")];
    html! {
        td.past[is_past] aria-current=[(day.date == outlook.today).then_some("date")] {
            time datetime=(day.date) { (day.date.strftime(if starts_month { "%b %-d" } else { "%-d" })) }
            svg.meter aria-hidden="true" {
                @if !is_past { rect.meter-free width="100%" height="8" rx="2" {} }
                @if day.used > 0 { rect.meter-used width=(share(day.used)) height="8" rx="2" {} }
                @if day.queued > 0 { rect.meter-queued x=(share(day.used)) width=(share(day.queued)) height="8" rx="2" {} }
            }
            p.counts {
                @for (count, kind) in counts.iter().filter(|(count, _)| *count > 0) {
                    span { (figure(*count)) @if *kind == "free" && day.free_or_more { "+" } " " span { (kind) } } " "
                }
            }
            ul {
                @for (id, state) in day.cards.iter().take(2) {
                    li.bad[*state == State::Unknown] title={ (id) " (" (state) ")" } {
                        @if *state == State::Unknown { "? " } bdi { (id) }
                    }
                }
                @if day.cards.len() > 2 { li.faint { "+" (day.cards.len() - 2) } }
            }
        }
    }
}

fn waiting(cards: &[CardView]) -> Markup {
    html! {
        table.list {
            thead { tr { @for name in ["Waiting card", "Date", "State", "Data"] { th scope="col" { (name) } } } }
            tbody {
                @for view in cards.iter().take(CARDS) {
                    tr data-key=(view.card.id) {
                        th scope="row" title=(view.card.id) { bdi { (view.card.id) } }
                        td.short { @if view.due.is_some() { (view.card.date) } @else { "no room" } }
                        td.short { (view.card.state) @if view.card.pinned { ", pinned" } }
                        td.wide.data.faint { (data(view)) }
                    }
                }
            }
        }
        @if cards.len() > CARDS { p.faint { "and " (counted(cards.len() - CARDS, "other")) } }
    }
}
