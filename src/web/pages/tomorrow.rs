//! A day that has not begun, as `offpeak plan` gives it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use maud::{Markup, html};
use offpeak_core::model::duration::rough;
use offpeak_core::model::name::{JobName, PoolName};
use offpeak_core::model::period::Period;
use offpeak_core::model::run::Outcome;
use offpeak_core::model::text::counted;

use super::Page;
use super::parts::{self, Paged};
use super::signs::{Sign, number};
use super::timeline::{Chart, LANES, MOST_POOLS};
use crate::app::day::{self, Day};
use crate::app::plan::{Plan, PlannedRun};
use crate::app::plan_cache::Latest;
use crate::app::tomorrow::{self, Fate, Group, Lane};
use crate::base::failure::Result;
use crate::web::route::{Listing, PlanQuery, Route, Times, When};

pub fn sign(fate: Fate) -> Sign {
    match fate {
        Fate::OnTime => Sign::Succeeded,
        Fate::Late => Sign::Deferred,
        Fate::Skipped => Sign::Skipped,
        Fate::Missed => Sign::Missed,
        Fate::Failed => Sign::Failed,
        Fate::Waiting => Sign::Waiting,
    }
}

pub fn name(fate: Fate) -> &'static str {
    if fate == Fate::OnTime { "on time" } else { fate.as_str() }
}

/// What `draw` makes of the plan of `span` and the time at which that was made, or why there is none.
pub fn with_plan(
    page: &Page<'_>,
    span: Period,
    draw: impl FnOnce(&Plan, Timestamp) -> Markup,
) -> Result<Markup> {
    let Latest { kept, is_outdated } = page.plans.during(page.reporter, span)?;
    let which = if kept.is_some() { "A newer" } else { "The" };
    let coming =
        html! { (which) " plan is being worked out. This page shows it when it is ready." };
    Ok(html! {
        @if let Some(problem) = &page.reporter.problem {
            (parts::notice(Sign::Missed, parts::prose(&format!(
                "The jobs file cannot be used, so this plan lacks its latest edit: {}", problem.message
            ))))
        }
        @if is_outdated { div #planning { (parts::notice(Sign::Waiting, coming)) } }
        @match kept.as_ref().map(|kept| (&kept.plan, kept.made_at())) {
            Some((Ok(plan), made_at)) => (draw(plan, made_at)),
            Some((Err(failure), _)) => (parts::notice(Sign::Missed, parts::prose(&format!(
                "No plan: {}. `offpeak plan --without JOB` leaves a job out.", failure.message
            )))),
            None => {}
        }
    })
}

pub fn show(
    page: &Page<'_>,
    asked: (When, &Listing),
    (span, times): (Period, &Times),
    now: Timestamp,
) -> Result<Markup> {
    let chart = Chart { page, day: &Day::to_come(span, now), times };
    with_plan(page, span, |plan, made_at| whole(&chart, asked, plan, made_at))
}

fn whole(
    chart: &Chart<'_>,
    (when, listing): (When, &Listing),
    plan: &Plan,
    made_at: Timestamp,
) -> Markup {
    let page = chart.page;
    let mut lanes = tomorrow::lanes(plan, listing.matcher());
    // With more than one page, what needs a look is on the first.
    let is_long = lanes.len() > LANES;
    let is_well = |runs: &[&PlannedRun]| runs.iter().all(|run| Fate::of(run) == Fate::OnTime);
    lanes.sort_by_cached_key(|(_, runs)| (is_long && is_well(runs), runs[0].due));
    let paged = Paged::of(&lanes, listing, LANES);
    html! {
        (figures(page, &lanes, when, listing))
        section.panel #chart {
            h2.unseen { "Plan" }
            @if !lanes.is_empty() {
                div.timeline #timeline {
                    (chart.axis())
                    div.lanes {
                        (chart.backdrop())
                        ul #lanes aria-label="Jobs" aria-describedby="keys" {
                            @for lane in paged.shown { (chart.planned_lane(plan, when, lane)) }
                        }
                        ul.pools aria-label="Pools" {
                            @for (pool, load) in loads(plan).iter().take(MOST_POOLS) { (chart.pool(pool, load)) }
                        }
                    }
                }
                (legend())
            } @else if listing.search.is_empty() {
                (parts::empty("A quiet day", "Nothing is planned."))
            } @else {
                (parts::empty("No match", "No job of that name is planned."))
            }
            (page.pager(&paged, |number| Route::Timeline(when, listing.at(number))))
        }
        (chart.exceptions(plan, when, paged.shown))
        p.faint #assumed {
            (parts::prose("This is `offpeak plan` as of ")) (page.time(made_at, chart.day.now))
            (parts::prose(". It assumes that the machine is awake and online, \
                           and that each run succeeds after its `takes`."))
            @if plan.input.queue.left_out > 0 {
                " It leaves out " (counted(plan.input.queue.left_out, "run")) " of "
                a href=(page.links.to(&Route::Queue(Listing::default()))) { "the queue" } "."
            }
        }
    }
}

fn tally<'a>(runs: impl Iterator<Item = &'a &'a PlannedRun>) -> BTreeMap<Fate, u64> {
    let mut counts = BTreeMap::new();
    runs.for_each(|run| *counts.entry(Fate::of(run)).or_default() += 1);
    counts
}

fn figures(page: &Page<'_>, lanes: &[Lane<'_>], when: When, listing: &Listing) -> Markup {
    let counts = tally(lanes.iter().flat_map(|(_, runs)| runs));
    html! {
        ul.panel.figures #figures {
            @for fate in Fate::ALL.iter().copied() {
                @let count = counts.get(&fate).copied().unwrap_or(0);
                @let query = PlanQuery { fate: Some(fate), ..PlanQuery::default() };
                li.none[count == 0] data-key=(fate) {
                    a href=(page.links.to(&Route::Planned(when, listing.at(0), query))) {
                        span { (sign(fate).icon()) (name(fate)) } " " strong { (number(count)) }
                    }
                }
            }
        }
    }
}

fn legend() -> Markup {
    html! {
        div.legend {
            ul aria-hidden="true" {
                li { svg.key.busy { rect.bar y="2" width="22" height="12" rx="3" {} } "planned" }
                li { svg.key.caution { rect.bar y="2" width="22" height="12" rx="3" {} } "late" }
                li { svg.key { line.wait x1="1" x2="22" y1="8" y2="8" {} } "waits" }
                @for sign in [Sign::Skipped, Sign::Missed, Sign::Failed] { li { (sign.icon()) (sign.name()) } }
            }
            p #keys { kbd { "←" } kbd { "→" } " runs " kbd { "↑" } kbd { "↓" } " jobs" }
        }
    }
}

fn loads(plan: &Plan) -> BTreeMap<&PoolName, Vec<(Timestamp, u32)>> {
    let mut seats = BTreeMap::<_, (u32, Vec<_>)>::new();
    for run in &plan.runs {
        if let Some(pool) = plan.pool_of(run) {
            seats
                .entry(&pool.name)
                .or_insert((pool.size.get(), Vec::new()))
                .1
                .extend(run.attempts());
        }
    }
    // Runs of no length pass through a seat one after another, at the same instant.
    let load = |(size, periods): (u32, _)| {
        day::at_once(periods).into_iter().map(|(at, taken)| (at, taken.min(size))).collect()
    };
    seats.into_iter().map(|(pool, seats)| (pool, load(seats))).collect()
}

/// Why `runs` start when they do, or do not. They are alike, and there is at least one.
pub fn cause(plan: &Plan, runs: &[&PlannedRun]) -> Option<String> {
    let last = runs[runs.len() - 1];
    let leaders = plan.input.job(&last.job).map(|job| &job.after).filter(|it| !it.is_empty());
    let longest = runs.iter().max_by_key(|run| run.delay()).unwrap_or(&last);
    Some(match Fate::of(last) {
        Fate::OnTime if last.is_queued => "queued".into(),
        Fate::OnTime => format!("after {}", leaders?),
        Fate::Late => {
            let most = if runs.len() > 1 { "up to " } else { "" };
            format!("{most}{} late: {}", rough(longest.delay()), plan.delays(longest))
        }
        Fate::Waiting => last.detail.to_string(),
        fate => format!("{}: {}", name(fate), last.detail),
    })
}

impl Chart<'_> {
    fn planned_lane(&self, plan: &Plan, when: When, (job, runs): &Lane<'_>) -> Markup {
        html! {
            li.lane data-key=(job) {
                a.label href=(self.page.links.to(&Route::job(job))) title=(job) { (parts::narrow(job.as_str(), 7)) }
                span.tally {
                    @if let [PlannedRun { running: Some(only), .. }] = runs[..] {
                        span { span.unseen { "planned for " } (self.time(only.start)) }
                    } @else {
                        @for (fate, count) in tally(runs.iter()) {
                            @let query = PlanQuery { fate: Some(fate), ..PlanQuery::default() };
                            a href=(self.planned(when, job, query)) tabindex="-1" title=(name(fate)) {
                                (sign(fate).icon()) (number(count)) span.unseen { " " (name(fate)) }
                            }
                        }
                    }
                }
                svg.plot { @for runs in tomorrow::marks(runs) { (self.planned_mark(plan, when, &runs)) } }
            }
        }
    }

    fn planned(&self, when: When, job: &JobName, query: PlanQuery) -> String {
        let query = PlanQuery { job: Some(job.clone()), ..query };
        self.page.links.to(&Route::Planned(when, Listing::default(), query))
    }

    /// A run that is in the store has a page of its own.
    fn link(&self, when: When, runs: &[&PlannedRun], group: fn(Timestamp) -> Group) -> String {
        match runs {
            [PlannedRun { id: Some(id), .. }] => self.page.links.to(&Route::Run(*id)),
            _ => {
                let query = PlanQuery { group: Some(group(runs[0].slot)), ..PlanQuery::default() };
                self.planned(when, &runs[0].job, query)
            }
        }
    }

    fn planned_mark(&self, plan: &Plan, when: When, runs: &[&PlannedRun]) -> Markup {
        let (first, last) = (runs[0], runs[runs.len() - 1]);
        let (fate, waits_until) = (Fate::of(last), first.start().unwrap_or(last.over_at()));
        let bars = match (runs.len(), first.start().zip(last.end())) {
            (2.., Some((start, end))) => vec![Period { start, end }],
            _ => first.attempts().collect(),
        };
        let tone = if fate == Fate::OnTime { "busy" } else { sign(fate).tone() };
        html! {
            a.mark.(tone) data-key=(first.slot) tabindex="-1" href=(self.link(when, runs, Group::Mark))
                aria-label=(self.account(plan, runs)) {
                @if first.due < waits_until {
                    line.wait x1=(self.x(first.due)) x2=(self.x(waits_until)) y1="17" y2="17" {}
                }
                @for Period { start, end } in bars.into_iter().filter(|bar| bar.start < self.day.span.end) {
                    rect.bar x=(self.x(start)) width=(self.width(start, end)) y="11" height="12" rx="2" {}
                }
                @if last.outcome != Outcome::Succeeded {
                    use href=(sign(fate).href()) x=(self.x(last.end().unwrap_or(first.due))) y="17" {}
                }
            }
        }
    }

    /// `runs` are alike, and there is at least one.
    fn account(&self, plan: &Plan, runs: &[&PlannedRun]) -> String {
        let (first, last) = (runs[0], runs[runs.len() - 1]);
        let words = match (runs.len(), first.start()) {
            (1, Some(start)) => {
                format!("due {}, starts {}", self.time(first.due), self.time(start))
            }
            (1, None) => format!("due {}", self.time(first.due)),
            (count, _) if first.due == last.due => {
                format!("{count} runs due {}", self.time(first.due))
            }
            (count, _) => {
                format!("{count} runs due {} to {}", self.time(first.due), self.time(last.due))
            }
        };
        match cause(plan, runs) {
            Some(cause) => format!("{words}; {cause}"),
            None => words,
        }
    }

    /// The runs of `lanes` that do not start on time, in words: a phone has no pointer to ask with.
    fn exceptions(&self, plan: &Plan, when: When, lanes: &[Lane<'_>]) -> Markup {
        let groups = lanes.iter().flat_map(|(_, runs)| tomorrow::exceptions(plan, runs));
        let mut groups = Vec::from_iter(groups);
        groups.sort_by_key(|runs| runs[0].due);
        html! {
            @if !groups.is_empty() {
                section.panel #exceptions {
                    h2 { "Late, or not run" }
                    ul.rows {
                        @for runs in &groups {
                            li {
                                (sign(Fate::of(runs[0])).icon())
                                p {
                                    a href=(self.link(when, runs, Group::Like)) { bdi { (runs[0].job) } } " "
                                    span.faint { (parts::prose(&self.account(plan, runs))) }
                                }
                            }
                        }
                    }
                }
            }
        }
    }
}
