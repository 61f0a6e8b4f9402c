//! A day that has not begun, as `offpeak plan` gives it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use maud::{Markup, html};
use offpeak_core::model::clock::between;
use offpeak_core::model::duration::rough;
use offpeak_core::model::name::{JobName, PoolName};
use offpeak_core::model::period::Period;
use offpeak_core::model::run::Outcome;
use offpeak_core::model::text::counted;

use super::Page;
use super::parts::{self, Paged};
use super::signs::{Sign, number};
use super::timeline::{CROWDED, Chart, LANES, MOST_POOLS};
use crate::app::day::{self, Day};
use crate::app::plan::{self, Plan, PlannedRun};
use crate::base::failure::Result;
use crate::web::route::{Listing, Route, Times, When};

/// One job's runs, in order of `due`.
type Lane<'a> = (&'a JobName, Vec<&'a PlannedRun>);

/// What the plan expects of a run.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fate {
    OnTime,
    Late,
    Skipped,
    Missed,
    Failed,
    Waiting,
}

impl Fate {
    fn of(run: &PlannedRun) -> Self {
        match run.outcome {
            Outcome::Succeeded if run.is_late() => Self::Late,
            Outcome::Succeeded => Self::OnTime,
            Outcome::Skipped => Self::Skipped,
            Outcome::Missed => Self::Missed,
            Outcome::Pending => Self::Waiting,
            _ => Self::Failed,
        }
    }

    fn sign(self) -> Sign {
        match self {
            Self::OnTime => Sign::Succeeded,
            Self::Late => Sign::Deferred,
            Self::Skipped => Sign::Skipped,
            Self::Missed => Sign::Missed,
            Self::Failed => Sign::Failed,
            Self::Waiting => Sign::Waiting,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::OnTime => "on time",
            Self::Late => "late",
            other => other.sign().name(),
        }
    }
}

pub fn show(
    page: &Page<'_>,
    (when, listing): (When, &Listing),
    (span, times): (Period, &Times),
    now: Timestamp,
) -> Result<Markup> {
    let (plan, is_wanted) = (plan::during(page.reporter, span)?, listing.matcher());
    let mut by_job = BTreeMap::<_, Vec<_>>::new();
    plan.runs.iter().for_each(|run| by_job.entry(&run.job).or_default().push(run));
    let mut lanes = Vec::from_iter(by_job.into_iter().filter(|(job, _)| is_wanted(job.as_str())));
    // With more than one page, what needs a look is on the first.
    let is_long = lanes.len() > LANES;
    let is_well = |runs: &[&PlannedRun]| runs.iter().all(|run| Fate::of(run) == Fate::OnTime);
    lanes.sort_by_cached_key(|(_, runs)| (is_long && is_well(runs), runs[0].due));
    let paged = Paged::of(&lanes, listing, LANES);
    let day = Day::to_come(span, now);
    let chart = Chart { page, day: &day, times };
    Ok(html! {
        (figures(&lanes))
        section.panel #chart {
            h2.unseen { "Plan" }
            @if !lanes.is_empty() {
                div.timeline #timeline {
                    (chart.axis())
                    div.lanes {
                        (chart.backdrop())
                        ul #lanes aria-label="Jobs" aria-describedby="keys" {
                            @for lane in paged.shown { (chart.planned_lane(&plan, lane)) }
                        }
                        ul.pools aria-label="Pools" {
                            @for (pool, load) in loads(&plan).iter().take(MOST_POOLS) { (chart.pool(pool, load)) }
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
        (chart.exceptions(&plan, paged.shown))
        p.faint #assumed {
            (parts::prose("This is `offpeak plan`. It assumes that the machine is awake and online, \
                           and that each run succeeds after its `takes`."))
            @if plan.input.queue.left_out > 0 {
                " It leaves out " (counted(plan.input.queue.left_out, "run")) " of "
                a href=(page.links.to(&Route::Queue(Listing::default()))) { "the queue" } "."
            }
        }
    })
}

fn tally<'a>(runs: impl Iterator<Item = &'a &'a PlannedRun>) -> BTreeMap<Fate, u64> {
    let mut counts = BTreeMap::new();
    runs.for_each(|run| *counts.entry(Fate::of(run)).or_default() += 1);
    counts
}

fn figures(lanes: &[Lane<'_>]) -> Markup {
    let counts = tally(lanes.iter().flat_map(|(_, runs)| runs));
    html! {
        ul.panel.figures #figures {
            @for fate in [Fate::OnTime, Fate::Late, Fate::Skipped, Fate::Missed, Fate::Failed, Fate::Waiting] {
                @let count = counts.get(&fate).copied().unwrap_or(0);
                li.none[count == 0] {
                    a href=(if fate == Fate::OnTime || count == 0 { "#chart" } else { "#exceptions" }) {
                        span { (fate.sign().icon()) (fate.name()) } strong { (number(count)) }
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

fn is_alike(one: &PlannedRun, next: &PlannedRun) -> bool {
    (Fate::of(one), one.reason) == (Fate::of(next), next.reason) && one.id.or(next.id).is_none()
}

impl Chart<'_> {
    fn planned_lane(&self, plan: &Plan, (job, runs): &Lane<'_>) -> Markup {
        let is_one_mark = |one: &&PlannedRun, next: &&PlannedRun| {
            is_alike(one, next) && between(one.due, next.due) < CROWDED
        };
        html! {
            li.lane data-key=(job) {
                a.label href=(self.page.links.to(&Route::job(job))) title=(job) { (parts::narrow(job.as_str(), 7)) }
                span.tally {
                    @if let [PlannedRun { running: Some(only), .. }] = runs[..] {
                        span { span.unseen { "planned for " } (self.time(only.start)) }
                    } @else {
                        @for (fate, count) in tally(runs.iter()) {
                            span { (fate.sign().icon()) (number(count)) span.unseen { " " (fate.name()) } }
                        }
                    }
                }
                svg.plot { @for runs in runs.chunk_by(is_one_mark) { (self.planned_mark(plan, runs)) } }
            }
        }
    }

    /// A run that is in the store has a page of its own.
    fn link(&self, run: &PlannedRun) -> String {
        self.page.links.to(&run.id.map_or_else(|| Route::job(&run.job), Route::Run))
    }

    fn planned_mark(&self, plan: &Plan, runs: &[&PlannedRun]) -> Markup {
        let (first, last) = (runs[0], runs[runs.len() - 1]);
        let (fate, waits_until) = (Fate::of(last), first.start().unwrap_or(last.over_at()));
        let bars = match (runs.len(), first.start().zip(last.end())) {
            (2.., Some((start, end))) => vec![Period { start, end }],
            _ => first.attempts().collect(),
        };
        let tone = if fate == Fate::OnTime { "busy" } else { fate.sign().tone() };
        html! {
            a.mark.(tone) data-key=(first.slot) tabindex="-1" href=(self.link(first))
                aria-label=(self.account(plan, runs)) {
                @if first.due < waits_until {
                    line.wait x1=(self.x(first.due)) x2=(self.x(waits_until)) y1="17" y2="17" {}
                }
                @for Period { start, end } in bars.into_iter().filter(|bar| bar.start < self.day.span.end) {
                    rect.bar x=(self.x(start)) width=(self.width(start, end)) y="11" height="12" rx="2" {}
                }
                @if last.outcome != Outcome::Succeeded {
                    use href=(fate.sign().href()) x=(self.x(last.end().unwrap_or(first.due))) y="17" {}
                }
            }
        }
    }

    /// `runs` are alike, and there is at least one.
    fn account(&self, plan: &Plan, runs: &[&PlannedRun]) -> String {
        let (first, last) = (runs[0], runs[runs.len() - 1]);
        let mut words = match (runs.len(), first.start()) {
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
        let leaders = plan.input.job(&last.job).map(|job| &job.after).filter(|it| !it.is_empty());
        let longest = runs.iter().max_by_key(|run| run.delay()).unwrap_or(&last);
        words += &match (Fate::of(last), leaders) {
            (Fate::OnTime, _) if last.is_queued => "; queued".into(),
            (Fate::OnTime, Some(leaders)) => format!("; after {leaders}"),
            (Fate::OnTime, None) => String::new(),
            (Fate::Late, _) => {
                let most = if runs.len() > 1 { "up to " } else { "" };
                format!("; {most}{} late: {}", rough(longest.delay()), plan.delays(longest))
            }
            (Fate::Waiting, _) => format!("; {}", last.detail),
            (fate, _) => format!("; {}: {}", fate.name(), last.detail),
        };
        words
    }

    /// The runs of `lanes` that do not start on time, in words: a phone has no pointer to ask with.
    fn exceptions(&self, plan: &Plan, lanes: &[Lane<'_>]) -> Markup {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        let runs = lanes.iter().flat_map(|(_, runs)| runs).copied();
        for run in runs.filter(|run| Fate::of(run) != Fate::OnTime) {
            groups
                .entry((&run.job, Fate::of(run), run.reason, plan.delays(run)))
                .or_default()
                .push(run);
        }
        let mut groups = Vec::from_iter(groups.into_values());
        groups.sort_by_key(|runs| runs[0].due);
        html! {
            @if !groups.is_empty() {
                section.panel #exceptions {
                    h2 { "Late, or not run" }
                    ul.rows {
                        @for runs in &groups {
                            li {
                                (Fate::of(runs[0]).sign().icon())
                                p {
                                    a href=(self.link(runs[0])) { bdi { (runs[0].job) } } " "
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
