//! The first page: the digest, in the order and with the words of `offpeak digest`.

use std::time::Duration;

use jiff::Timestamp;
use maud::{Markup, html};
use offpeak_core::model::card::{CardView, State};
use offpeak_core::model::clock::between;
use offpeak_core::model::duration::{MINUTE, rough};
use offpeak_core::model::fleet::Host;
use offpeak_core::model::run::{Outcome, Run};
use offpeak_core::model::text::printable;
use offpeak_core::ports::records::Pause;
use offpeak_core::report::{self, Digest, Problem, Work};

use super::parts::{self, Paged};
use super::signs::{Sign, number};
use super::{Content, Page, allowances, cards, cost};
use crate::app::digest;
use crate::app::run_list::{Shown, Wanted};
use crate::base::failure::Result;
use crate::web::route::{CardQuery, Listing, Part, Route, RunQuery, Since, Times};

/// The most rows of a main list, on the first page or on a page of its own.
const ROWS: usize = 100;
/// The most rows of a list at the side of the first page.
const SIDE_ROWS: usize = 12;
const SUMMARY_CHARACTERS: usize = 400;

struct Sheet<'a> {
    page: &'a Page<'a>,
    digest: &'a Digest,
    since: &'a Since,
    /// The one list that is shown, and which of its pages.
    only: Option<(Part, u16)>,
}

pub fn show(page: &Page<'_>, since: &Since, only: Option<(Part, u16)>) -> Result<Content> {
    let digest = &digest::digest(page.reporter, Some(&since.0))?;
    let sheet = Sheet { page, digest, since, only };
    let title = format!("Since {}", page.long_time(digest.since, digest.until));
    let body = html! {
        div.heading #heading {
            div { h1 { (title) } p.faint { (sheet.subtitle()) } }
            nav.segments aria-label="How far back" {
                @for (label, back) in [("Last night", Since::default()), ("24 hours", Since("24h".into())), ("7 days", Since("7d".into()))] {
                    (page.choice(&Route::Digest(back.clone(), only.map(|(part, _)| (part, 0))), label, back == *since))
                }
            }
        }
        @match only { Some((part, _)) => (sheet.part(part)), None => (sheet.whole()) }
    };
    Ok(Content { title, body })
}

impl Sheet<'_> {
    fn subtitle(&self) -> Markup {
        let Digest { zone, until, slept, .. } = self.digest;
        html! {
            (zone.civil(*until).strftime("%A %-d %B, %H:%M"))
            @if *slept >= MINUTE {
                " · " span.number { "asleep for " (rough(Duration::from_mins(slept.as_secs() / 60))) }
            }
        }
    }

    fn whole(&self) -> Markup {
        let Digest { counts, cost, problems, work, .. } = self.digest;
        let cost = cost.map(|cost| (cost, self.runs(Shown::Cost, None)));
        let has_runs = counts.values().any(|count| *count > 0);
        let is_new = self.page.reporter.jobs.is_empty() && !has_runs && problems.is_empty();
        html! {
            (self.page.figures(counts, "", |state| self.runs(Shown::State(state), None), cost))
            @if is_new {
                div.panel { (parts::empty("No jobs yet", "`offpeak init` writes a jobs file, and `offpeak run NAME -- COMMAND` needs none.")) }
            } @else if problems.iter().all(|problem| !problem.needs_attention) {
                div #calm { (parts::notice(Sign::Succeeded, html! { strong { "Nothing needs attention." } })) }
            }
            (self.part(Part::Attention))
            (self.part(Part::NotDone))
            div.sides #sides {
                div #left {
                    @if !is_new || !work.is_empty() { (self.part(Part::Done)) }
                    (self.part(Part::Cost))
                }
                div #right {
                    (self.part(Part::Posts))
                    (self.owed())
                    (self.part(Part::Paused))
                    (self.allowances())
                    (self.hosts())
                }
            }
        }
    }

    fn part(&self, part: Part) -> Markup {
        let Digest { problems, cards, pauses, costs, left_out, .. } = self.digest;
        let page = self.page;
        let problems = |needs_attention| {
            Vec::from_iter(problems.iter().filter(|it| it.needs_attention == needs_attention))
        };
        let problem_rows = |shown: &[&Problem]| rows(shown, |problem| self.problem(problem));
        let every_slot = (left_out.problems, self.runs(Shown::Slots, None));
        let uncut = (0, Route::Cost(None, 0));
        match part {
            Part::Attention => {
                let list = problems(true);
                let rest = if list.len() < self.digest.problems.len() { 0 } else { every_slot.0 };
                self.panel(
                    part,
                    "Needs attention",
                    &list,
                    (rest, Route::Jobs(Listing::default())),
                    problem_rows,
                )
            }
            Part::NotDone => {
                self.panel(part, "Not done", &problems(false), every_slot, problem_rows)
            }
            Part::Done => {
                // What a job said or cost is worth reading sooner than a bare success.
                let mut work = Vec::from_iter(&self.digest.work);
                work.sort_by_key(|work| is_bare(work));
                let rest = self.runs(Shown::State(report::SlotState::Succeeded), None);
                self.panel(part, "Done", &work, (left_out.work, rest), |shown| self.done(shown))
            }
            Part::Posts => {
                let rest = (left_out.cards, Route::Cards(CardQuery::default()));
                self.panel(part, "Posts", cards, rest, |shown| rows(shown, |it| self.post(it)))
            }
            Part::Paused => {
                self.panel(part, "Paused", pauses, uncut, |shown| rows(shown, |it| self.pause(it)))
            }
            Part::Cost => self.panel(part, "Cost by job", costs, uncut, |shown| {
                html! {
                    (cost::by_job(page, shown, costs, Times::Since(self.since.clone())))
                    p.more { a href=(page.links.to(&Route::Cost(None, 0))) { "Cost by day" } }
                }
            }),
        }
    }

    /// A list's first rows and the way to all of them, or else one of its own pages. `rest` is how
    /// many the digest itself left out, and where they are.
    fn panel<T>(
        &self,
        part: Part,
        title: &str,
        items: &[T],
        (rest, elsewhere): (u64, Route),
        draw: impl Fn(&[T]) -> Markup,
    ) -> Markup {
        let is_main = matches!(part, Part::Attention | Part::NotDone | Part::Done);
        let size = if is_main || self.only.is_some() { ROWS } else { SIDE_ROWS };
        let paged = Paged::at(items, self.only.map_or(0, |(_, number)| number), size);
        let to = |number| Route::Digest(self.since.clone(), Some((part, number)));
        let count = number(items.len() as u64);
        html! {
            @if !items.is_empty() || self.only.is_some() || part == Part::Done {
                section.panel id=(part) {
                    h2 { (title) }
                    @if items.is_empty() { p.faint { "Nothing in this time." } } @else { (draw(paged.shown)) }
                    @if self.only.is_some() { (self.page.pager(&paged, to)) }
                    @else if items.len() > size { (self.page.more(&to(0), &format!("All {count}"))) }
                    @if rest > 0 {
                        (self.page.more(&elsewhere, &format!("This list ends after {count}: see the whole list")))
                    }
                }
            }
        }
    }

    /// The runs that the digest counts for `like`'s line, or in all.
    fn runs(&self, shown: Shown, like: Option<&Run>) -> Route {
        let wanted =
            like.map_or(Wanted { shown, ..Wanted::default() }, |run| Wanted::with(run, shown));
        Route::Runs(RunQuery { times: Times::Since(self.since.clone()), wanted, page: 0 })
    }

    /// `3 times`, unless the run stands alone.
    fn repeats(&self, count: u64, noun: &str, route: &Route) -> Markup {
        html! {
            @if count > 1 { " " a.count href=(self.page.links.to(route)) { (number(count)) " " (noun) } }
        }
    }

    fn time(&self, instant: Timestamp) -> Markup {
        self.page.time(instant, self.digest.until)
    }

    fn problem(&self, Problem { concern, run, count, lost_from_queue, .. }: &Problem) -> Markup {
        // A stretch of misses has its count in its message.
        let slots = run.as_ref().filter(|run| run.slots < *count).and_then(|run| {
            let shown = Shown::Lost(report::loss(&run.into())?);
            Some(self.repeats(*count, "slots", &self.runs(shown, Some(run))))
        });
        let queued = Route::runs(Times::LostFromQueue, Shown::Slots, concern.job.as_ref());
        let queued = self.repeats(*lost_from_queue as u64, "queued runs", &queued);
        let repeats = html! { (slots.unwrap_or_default()) (queued) };
        self.page.problem(concern, run.as_ref().map(|run| run.id), repeats)
    }

    fn done(&self, shown: &[&Work]) -> Markup {
        let (bare, told): (Vec<&Work>, Vec<&Work>) =
            shown.iter().copied().partition(|it| is_bare(it));
        let row = |Work { latest, count, cost }: &Work| {
            let succeeded = Shown::State(report::SlotState::Succeeded);
            html! {
                li data-key=(latest.id) {
                    (Sign::Succeeded.icon())
                    div {
                        p { (self.page.run_link(latest)) (self.repeats(*count, "times", &self.runs(succeeded, Some(latest)))) }
                        @if let Some(summary) = &latest.result.summary {
                            p.summary { (printable(&summary.line(SUMMARY_CHARACTERS))) }
                        }
                    }
                    span.side {
                        (self.time(latest.ended_at.unwrap_or(latest.due)))
                        @if let Some(cost) = cost {
                            a href=(self.page.links.to(&self.runs(Shown::Cost, Some(latest)))) { (cost) }
                        }
                    }
                }
            }
        };
        html! {
            @if !told.is_empty() { (rows(&told, |work| row(work))) }
            @if !bare.is_empty() { ul.rows.dense #bare { @for work in bare { (row(work)) } } }
        }
    }

    fn post(&self, view: &CardView) -> Markup {
        let CardView { quota, card, .. } = view;
        html! {
            li data-key={ (quota) " " (card.id) } {
                (Sign::of_card(card.state).icon())
                div {
                    p {
                        (self.page.card_link(quota, &card.id)) " "
                        span.faint {
                            "of " bdi { (quota) }
                            @match card.state {
                                State::Started => " is being posted",
                                State::Unknown => " may have been posted",
                                _ => " was posted",
                            }
                        }
                    }
                    @if let Some(source) = &card.source { p.faint { (cards::source(source)) } }
                }
                span.side { (self.time(card.started_at.unwrap_or(card.changed_at))) }
            }
        }
    }

    fn owed(&self) -> Markup {
        let Digest { waiting, left_out, until, .. } = self.digest;
        let count = waiting.len() as u64 + left_out.waiting;
        let row = |run: &Run| {
            html! {
                li data-key=(run.id) {
                    (Sign::of_run(run).icon())
                    div {
                        p { (self.page.run_link(run)) }
                        p.faint { (parts::prose(&report::state_in_words(run, *until))) }
                    }
                    span.side { (self.time(run.started_at.unwrap_or(run.due))) }
                }
            }
        };
        html! {
            @if count > 0 {
                section.panel #owed {
                    h2 { "Still owed" }
                    (rows(&waiting[..waiting.len().min(SIDE_ROWS)], row))
                    @if waiting.len() > SIDE_ROWS {
                        (self.page.more(&self.runs(Shown::Open, None), &format!("All {}", number(count))))
                    }
                }
            }
        }
    }

    fn pause(&self, pause: &Pause) -> Markup {
        html! {
            li data-key=[pause.job.as_ref()] {
                (Sign::Deferred.icon())
                div {
                    p {
                        @match &pause.job { Some(job) => (self.page.job_link(job)), None => strong { "Every job" } }
                        @if let Some(until) = pause.until { span.faint { " until " (self.time(until)) } }
                    }
                    @if let Some(note) = &pause.note { p.faint { (printable(note)) } }
                }
                div { (self.page.resume_button(pause)) }
            }
        }
    }

    fn allowances(&self) -> Markup {
        let Digest { agents, quotas, until, .. } = self.digest;
        // A quota with no rule is an agent's.
        let quotas = Vec::from_iter(quotas.iter().filter(|quota| !quota.rules.is_empty()));
        html! {
            @if !agents.is_empty() || !quotas.is_empty() {
                section.panel #allowances {
                    h2 { "Allowances" }
                    ul.gauges {
                        @for agent in agents { (allowances::agent(self.page, agent, *until)) }
                        @for quota in quotas.iter().take(SIDE_ROWS) { (allowances::quota(self.page, quota)) }
                    }
                    @if quotas.len() > SIDE_ROWS {
                        (self.page.more(&Route::Quotas(None, Listing::default()), &format!("All {} quotas", number(quotas.len() as u64))))
                    }
                }
            }
        }
    }

    fn hosts(&self) -> Markup {
        let Digest { hosts, waiting, until, .. } = self.digest;
        let row = |host: &Host| {
            let is_lost = host.is_lost(*until);
            let held =
                waiting.iter().filter(|it| it.outcome == Outcome::Running && it.host == host.name);
            html! {
                li data-key=(host.name) {
                    (if is_lost { Sign::Missed } else { Sign::Succeeded }.icon())
                    p {
                        strong { bdi { (host.name) } } @if is_lost { " is silent" }
                        @for (index, run) in held.enumerate() {
                            @if index == 0 { span.faint { " · holds " } } @else { ", " }
                            (self.page.run_link(run))
                        }
                    }
                    span.side { "heard " (rough(between(host.heard_at, *until))) " ago" }
                }
            }
        };
        html! { @if !hosts.is_empty() { section.panel #hosts { h2 { "Hosts" } (rows(hosts, row)) } } }
    }
}

fn is_bare(work: &Work) -> bool {
    work.latest.result.summary.is_none() && work.cost.is_none()
}

fn rows<T>(items: &[T], row: impl Fn(&T) -> Markup) -> Markup {
    html! { ul.rows { @for item in items { (row(item)) } } }
}
