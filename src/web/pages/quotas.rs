//! A calendar for each quota and account, and the cards that need a person.

use jiff::ToSpan;
use jiff::civil::Date;
use maud::{Markup, html};
use offpeak_core::model::card::{CardView, State};
use offpeak_core::model::text::{counted, printable};
use offpeak_core::quota::{Day, Outlook, Story};
use offpeak_core::report::{Overview, Topic, word};

use super::parts::{self, Paged};
use super::signs::{Sign, number};
use super::{Content, Page, allowances, cards};
use crate::app::{card, dashboard};
use crate::base::failure::Result;
use crate::web::route::{CardQuery, Listing, Route};

const ACCOUNTS: usize = 8;
const DAYS: u16 = 28;
/// The most cards in one list.
const CARDS: usize = 20;
const OPEN_OR_EXPIRED: &[State] = &[State::Draft, State::Queued, State::Expired];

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
        let cards = match account.waiting + account.expired.len() {
            0 => Vec::new(),
            _ => card::list_on(&page.reporter.machine, Some(&account.quota), OPEN_OR_EXPIRED)?,
        };
        let outlooks = dashboard::calendar(page.reporter, &account.quota, first, DAYS)?;
        calendars.extend(outlooks.iter().map(|outlook| calendar(page, outlook, &cards)));
    }
    let unknown = troubled(page, all, State::Unknown)?;
    let expired = troubled(page, all, State::Expired)?;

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
        (unknown) (expired)
        @if !overview.agents.is_empty() { (agents(page, &overview)) }
        @if calendars.is_empty() && (overview.agents.is_empty() || !listing.search.is_empty()) {
            div.panel {
                @if all.is_empty() { (parts::empty("No quotas", "Add `[quotas.NAME]` to the jobs file, or give `--quota-file`.")) }
                @else { (parts::empty("No match", "No quota has those words in its name.")) }
            }
        }
        div.columns.calendars #calendars { @for calendar in calendars { (calendar) } }
        (page.pager(&paged, |number| Route::Quotas(date, listing.at(number))))
    };
    Ok(Content { title: "Quotas".into(), body })
}

fn agents(page: &Page<'_>, overview: &Overview) -> Markup {
    html! {
        section.panel #agents {
            h2 { "Agents" }
            ul.gauges.across { @for agent in &overview.agents { (allowances::agent(page, agent, overview.now)) } }
        }
    }
}

/// The cards that need a person because they are unknown, or have expired.
fn troubled(page: &Page<'_>, accounts: &[Outlook], state: State) -> Result<Markup> {
    let stories = dashboard::troubled_cards(page.reporter, accounts, state, CARDS)?;
    let (count, title, advice, choices): (fn(&Outlook) -> usize, _, _, _) = match state {
        State::Unknown => (
            |account| account.unknown.len(),
            "may or may not have been posted",
            "Look at the site, and say what you find. Until then the card counts, and is not run again.",
            [("If it is there", "done"), ("If it is not", "requeue")],
        ),
        _ => (
            |account| account.expired.len(),
            "did not go out in time",
            "Its date has passed, and it is not run until you book it again.",
            [("To book it again", "requeue"), ("To drop it", "cancel")],
        ),
    };
    let count: usize = accounts.iter().map(count).sum();
    let row = |Story { view, moves, .. }: &Story| {
        let (quota, id) = (view.quota.to_string(), &view.card.id);
        html! {
            li.problem data-key={ (quota) " " (id) } {
                (Sign::of_card(state).icon())
                div {
                    p {
                        (page.card_link(&view.quota, id)) " of " bdi { (quota) } ", " (view.card.date)
                        @if let Some(last) = moves.last() { span.faint { ": " (printable(&last.why)) } }
                    }
                    p.data.faint { (cards::data(view)) }
                    @for (case, verb) in choices {
                        p.faint.next { (case) ": " code { "offpeak card " (verb) " " (word(&quota)) " --id " (word(id.as_str())) } }
                    }
                }
                div.remedy {
                    @if let Some(run) = view.card.run { a.button href=(page.links.to(&Route::Run(run))) { "Its run" } }
                    (page.card_buttons(view))
                }
            }
        }
    };
    let all = Route::Cards(CardQuery { states: vec![state], ..CardQuery::default() });
    Ok(html! {
        @if count > 0 {
            section.panel id=(state) {
                h2 { (counted(count, "card")) " " (title) }
                p.faint.lead { (advice) }
                ul.rows { @for story in &stories { (row(story)) } }
                @if count > stories.len() { (page.more(&all, &format!("All {state} cards"))) }
            }
        }
    })
}

fn calendar(page: &Page<'_>, outlook: &Outlook, cards: &[CardView]) -> Markup {
    let Outlook { quota, rules, zone, .. } = outlook;
    let (waiting, expired): (Vec<_>, Vec<_>) =
        cards.iter().cloned().partition(|view| view.card.state.is_waiting());
    html! {
        section.panel.quota data-key=(quota) {
            div.heading { h2 { bdi { (quota) } " " span.faint { (rules) } } (allowances::room(outlook)) }
            table.calendar {
                thead { tr { @for day in outlook.days.iter().take(7) { th scope="col" { (day.date.strftime("%a")) } } } }
                tbody {
                    @for week in outlook.days.chunks(7) { tr { @for day in week { (cell(page, outlook, day, &expired)) } } }
                }
            }
            div.legend {
                ul aria-hidden="true" {
                    @for kind in ["used", "queued", "free"] {
                        li { svg.key { rect class={ "meter-" (kind) } x="1" y="4" width="20" height="8" rx="2" {} } (kind) }
                    }
                    @for state in [State::Unknown, State::Expired] { li { (Sign::of_card(state).icon()) (state) } }
                }
                p { "dates in " (zone) }
            }
            @if !waiting.is_empty() { (cards::table(page, &waiting[..waiting.len().min(CARDS)], false)) }
            @if waiting.len() > CARDS {
                (page.more(&allowances::waiting_route(outlook), &format!("All {} waiting cards", number(waiting.len() as u64))))
            }
        }
    }
}

fn cell(page: &Page<'_>, outlook: &Outlook, day: &Day, expired: &[CardView]) -> Markup {
    const NAMED: usize = 2;
    let is_past = day.date < outlook.today;
    // A past date has no room left, so it is measured against the fullest.
    let size = |day: &Day| day.used + day.queued + day.free;
    let whole = outlook.days.iter().map(size).max().filter(|_| is_past).unwrap_or(size(day));
    let starts_month = day.date.day() == 1 || outlook.days.first() == Some(day);
    let counts = [(day.used, "used"), (day.queued, "queued"), (day.free, "free")];
    let expired = expired.iter().map(|view| &view.card).filter(|card| card.date == day.date);
    let mut cards = Vec::from_iter(day.cards.iter().map(|(id, state)| (id, *state)));
    cards.extend(expired.map(|card| (&card.id, card.state)));
    let trouble = [State::Unknown, State::Expired]
        .into_iter()
        .find(|it| cards.iter().any(|card| card.1 == *it));
    html! {
        td.past[is_past].bad[trouble == Some(State::Unknown)].caution[trouble == Some(State::Expired)]
            aria-current=[(day.date == outlook.today).then_some("date")] {
            a href=(page.links.to(&allowances::day_route(outlook, day))) {
                div.date {
                    time datetime=(day.date) { (day.date.strftime(if starts_month { "%b %-d" } else { "%-d" })) }
                    @if let Some(state) = trouble { (Sign::of_card(state).icon()) span.unseen { " has an " (state) " card" } }
                }
                (allowances::day_meter(day, whole, !is_past))
                p.counts {
                    @for (count, kind) in counts.iter().filter(|(count, _)| *count > 0) {
                        span { (allowances::figure(outlook, *count)) @if *kind == "free" && day.free_or_more { "+" } " " span { (kind) } } " "
                    }
                }
                ul {
                    @if cards.len() > NAMED { li { (counted(cards.len(), "card")) } } @else {
                        @for (id, state) in &cards { li title={ (id) " (" (state) ")" } { (parts::narrow(id.as_str(), 3)) } }
                    }
                }
            }
        }
    }
}
