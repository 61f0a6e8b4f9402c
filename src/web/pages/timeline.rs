//! Draws a day. Positions are SVG attributes, because the content policy allows no inline style.

use std::collections::HashMap;
use std::fmt::Write;

use jiff::Timestamp;
use maud::{Markup, html};
use offpeak_core::model::clock::{after, between};
use offpeak_core::model::duration::{MINUTE, rough};
use offpeak_core::model::name::{HostName, PoolName};
use offpeak_core::model::period::Period;
use offpeak_core::model::run::{Origin, Outcome, Run};
use offpeak_core::ports::records::EventKind;
use offpeak_core::report::SlotState;

use super::signs::{self, Sign};
use super::{Page, parts};
use crate::app::day::{CROWDED, Day, Gap, Lane, extent};
use crate::app::run_list::{self, Shown, Wanted};
use crate::web::route::{Route, RunQuery, Times};

/// The width of a stretched drawing, in its own units.
const WIDTH: f64 = 1440.0;
pub(super) const MOST_POOLS: usize = 12;
/// How many jobs one page has.
pub(super) const LANES: usize = 40;

pub(super) struct Chart<'a> {
    pub page: &'a Page<'a>,
    pub day: &'a Day<'a>,
    pub times: &'a Times,
}

pub fn draw(page: &Page<'_>, day: &Day<'_>, times: &Times, lanes: &[Lane]) -> Markup {
    let chart = Chart { page, day, times };
    let loads = day.loads();
    html! {
        div.timeline #timeline {
            (chart.axis())
            div.lanes {
                (chart.backdrop())
                ul aria-label="Machines" {
                    @for (host, gaps) in &day.gaps { (chart.machine(host.as_ref(), gaps)) }
                }
                ul #lanes aria-label="Jobs" aria-describedby="keys" {
                    @for lane in lanes { (chart.lane(lane)) }
                }
                ul.pools aria-label="Pools" {
                    @for (pool, load) in loads.iter().take(MOST_POOLS) { (chart.pool(pool, load)) }
                }
            }
        }
        (legend())
    }
}

fn legend() -> Markup {
    let shown =
        [Sign::Running, Sign::Failed, Sign::Missed, Sign::Stopped, Sign::Skipped, Sign::Deferred];
    html! {
        div.legend {
            ul aria-hidden="true" {
                li { svg.key { rect.planned x="1" y="5" width="20" height="5" rx="2" {} } "planned" }
                li { svg.key { line.wait x1="1" x2="22" y1="8" y2="8" {} } "waiting" }
                li { svg.key.good { rect.bar y="2" width="22" height="12" rx="3" {} } "succeeded" }
                @for sign in shown { li { (sign.icon()) (sign.name()) } }
            }
            p #keys { kbd { "←" } kbd { "→" } " runs " kbd { "↑" } kbd { "↓" } " jobs" }
        }
    }
}

/// Runs that are drawn as one mark.
fn clusters(runs: &[Run], now: Timestamp) -> Vec<Vec<&Run>> {
    let mut clusters: Vec<Vec<&Run>> = Vec::new();
    let mut latest = HashMap::new();
    for run in runs {
        let joins = |index: &usize| {
            // A mark's runs are found again by their slots, so a slot is never in two marks.
            let is_near = |last: &&Run| {
                last.slot == run.slot || between(extent(last, now).start, run.due) < CROWDED
            };
            !run.is_open() && clusters[*index].last().is_some_and(is_near)
        };
        match latest.get(&SlotState::of_run(run)).copied().filter(joins) {
            Some(index) => clusters[index].push(run),
            None => {
                latest.insert(SlotState::of_run(run), clusters.len());
                clusters.push(vec![run]);
            }
        }
    }
    clusters
}

impl Chart<'_> {
    fn share(&self, instant: Timestamp) -> f64 {
        let Period { start, end } = self.day.span;
        (between(start, instant).as_secs_f64() / between(start, end).as_secs_f64().max(1.0))
            .min(1.0)
    }

    pub(super) fn x(&self, instant: Timestamp) -> String {
        format!("{:.2}%", self.share(instant) * 100.0)
    }

    /// Never so thin that it cannot be seen.
    pub(super) fn width(&self, start: Timestamp, end: Timestamp) -> String {
        format!("{:.2}%", ((self.share(end) - self.share(start)) * 100.0).max(0.4))
    }

    /// Each hour on the wall clock, which a clock change repeats or leaves out.
    fn hours(&self) -> impl Iterator<Item = (Timestamp, i8)> {
        let Period { start, end } = self.day.span;
        std::iter::successors(Some(start), |at| Some(after(*at, 30 * MINUTE)))
            .take_while(move |at| *at < end)
            .map(|at| (at, self.page.zone().civil(at)))
            .filter(|(_, civil)| civil.minute() == 0)
            .map(|(at, civil)| (at, civil.hour()))
    }

    pub(super) fn axis(&self) -> Markup {
        let now = Some(self.day.now).filter(|now| self.day.span.contains(*now));
        html! {
            div.axis aria-hidden="true" {
                svg {
                    @for (at, hour) in self.hours().filter(|(_, hour)| hour % 3 == 0) {
                        text.minor[hour % 6 != 0].first[at == self.day.span.start] x=(self.x(at)) y="28" {
                            (format!("{hour:02}:00"))
                        }
                    }
                    @if let Some(now) = now { text.now x=(self.x(now)) y="12" { "now" } }
                }
            }
        }
    }

    pub(super) fn backdrop(&self) -> Markup {
        let (now, span) = (self.day.now, self.day.span);
        html! {
            svg.backdrop aria-hidden="true" {
                @for gap in self.day.gaps.get(&None).into_iter().flatten() {
                    rect class=(gap.kind) x=(self.x(gap.span.start))
                        width=(self.width(gap.span.start, gap.span.end)) height="100%" {}
                }
                @for (at, hour) in self.hours() {
                    line.hour.minor[hour % 3 != 0] x1=(self.x(at)) x2=(self.x(at)) y2="100%" {}
                }
                @if span.contains(now) { line.now x1=(self.x(now)) x2=(self.x(now)) y2="100%" {} }
            }
        }
    }

    fn machine(&self, host: Option<&HostName>, gaps: &[Gap]) -> Markup {
        let word =
            |gap: &Gap| if gap.kind == EventKind::Sleep { "asleep" } else { "daemon stopped" };
        let length = |gap: &Gap| rough(between(gap.span.start, gap.span.end));
        html! {
            li.lane {
                span.label { bdi { (host.map_or("This machine", HostName::as_str)) } }
                svg.plot {
                    @for gap in gaps {
                        @let Period { start, end } = gap.span;
                        svg.gap.(gap.kind) x=(self.x(start)) width=(self.width(start, end)) role="img"
                            aria-label={
                                (word(gap)) " for " (length(gap)) ", "
                                (self.time(start)) " to " (self.time(end))
                            } {
                            rect y="7" width="100%" height="20" rx="4" {}
                            @if self.share(end) - self.share(start) > 0.1 {
                                text x="7" y="21" { (word(gap)) tspan { " " (length(gap)) } }
                            }
                        }
                    }
                }
            }
        }
    }

    /// With its date only if it lies outside the span.
    pub(super) fn time(&self, instant: Timestamp) -> String {
        let form = if self.day.span.contains(instant) { "%H:%M" } else { "%b %-d %H:%M" };
        self.page.zone().civil(instant).strftime(form).to_string()
    }

    fn lane(&self, lane: &Lane) -> Markup {
        let runs = &lane.runs.all;
        let tally =
            run_list::count_day(runs, &self.page.reporter.jobs, self.day.span, self.day.now);
        html! {
            li.lane data-key=(lane.job) {
                a.label href=(self.page.links.to(&Route::job(&lane.job))) title=(lane.job) {
                    (parts::narrow(lane.job.as_str(), 7))
                }
                span.tally {
                    @for (state, count) in tally {
                        @let route = Route::runs(self.times.clone(), Shown::State(state), Some(&lane.job));
                        a href=(self.page.links.to(&route)) tabindex="-1" title=(state.words()) {
                            (Sign::from(state).icon()) (signs::number(count)) span.unseen { " " (state.words()) }
                        }
                    }
                    @if let Some(next) = lane.to_come.first() {
                        span.unseen[!runs.is_empty()] { span.unseen { "planned for " } (self.time(*next)) }
                    }
                }
                svg.plot {
                    (self.plan(lane))
                    @if let Some(cut) = lane.runs.cut_at {
                        svg.gap.stopped width=(self.x(cut)) role="img"
                            aria-label={ "too many runs to draw before " (self.time(cut)) } {
                            rect y="4" width="100%" height="24" rx="4" {}
                            text x="7" y="21" { "too many runs to draw" }
                        }
                    }
                    @for cluster in clusters(runs, self.day.now) { (self.mark(&cluster)) }
                }
            }
        }
    }

    /// An outline for each planned start, as long as the job is said to take.
    fn plan(&self, lane: &Lane) -> Markup {
        let past = lane.runs.all.iter().filter(|run| run.origin.is_scheduled()).map(|run| run.due);
        let mut dues: Vec<_> = past.chain(lane.to_come.iter().copied()).collect();
        dues.retain(|due| self.day.span.contains(*due));
        dues.sort_unstable();
        let mut boxes: Vec<(f64, f64)> = Vec::new();
        for due in dues {
            let left = self.share(due) * WIDTH;
            let right = self.share(after(due, lane.takes.unwrap_or_default())) * WIDTH;
            let right = right.max(left + 5.0);
            match boxes.last_mut() {
                Some((_, last)) if left <= *last + 1.0 => *last = right,
                _ => boxes.push((left, right)),
            }
        }
        let path = boxes.iter().fold(String::new(), |mut path, (left, right)| {
            let _ = write!(path, "M{left:.0} 5.5H{right:.0}v5H{left:.0}z");
            path
        });
        stretched(html! { path.planned d=(path) {} })
    }

    fn mark(&self, cluster: &[&Run]) -> Markup {
        let [first, ..] = cluster else { return html! {} };
        let last = cluster[cluster.len() - 1];
        let sign = Sign::of_run(last);
        let route = match cluster.len() {
            1 => Route::Run(last.id),
            _ => {
                let wanted = Wanted {
                    shown: Shown::Attempts(SlotState::of_run(last)),
                    job: Some(last.job.clone()),
                    is_queued: None,
                    slots: Some((first.slot, last.slot)),
                };
                Route::Runs(RunQuery { times: self.times.clone(), wanted, page: 0 })
            }
        };
        let (from, to) = (extent(first, self.day.now).start, extent(last, self.day.now).end);
        let started = cluster.iter().find_map(|run| run.started_at);
        let is_stretch = last.outcome == Outcome::Missed && to > from;
        let waited_until = started.unwrap_or(to);
        // A short run is hidden by its icon, and a long one shows where it ended.
        let icon_at = if last.outcome == Outcome::Missed { from } else { to };
        html! {
            a.mark.(sign.tone()) data-key=(first.id) tabindex="-1"
                href=(self.page.links.to(&route)) aria-label=(self.caption(first, last, cluster.len())) {
                @if between(from, waited_until) > 3 * MINUTE {
                    line.wait.stretch[is_stretch] x1=(self.x(from)) x2=(self.x(waited_until)) y1="20" y2="20" {}
                }
                @if let Some(start) = started.filter(|start| *start < self.day.span.end) {
                    @let parts = self.day.awake_parts(last, Period { start, end: to });
                    @if parts.len() > 1 { line.frozen x1=(self.x(start)) x2=(self.x(to)) y1="20" y2="20" {} }
                    @for Period { start, end } in parts {
                        rect.bar x=(self.x(start)) width=(self.width(start, end)) y="14" height="12" rx="2" {}
                    }
                }
                @if last.outcome != Outcome::Succeeded {
                    use href=(sign.href()) x=(self.x(icon_at)) y="20" {}
                }
            }
        }
    }

    fn caption(&self, first: &Run, last: &Run, count: usize) -> String {
        if count > 1 {
            let (from, to) = (self.time(first.due), self.time(last.due));
            return format!("{from} to {to}: {count} runs; the last {}", last.verdict());
        }
        let how = if last.origin == Origin::Manual { "called" } else { "due" };
        let mut words = format!("{how} {}", self.time(last.due));
        if let Some(start) = last.started_at.filter(|start| between(last.due, *start) >= MINUTE) {
            let how = if last.origin == Origin::CatchUp { "caught up" } else { "started" };
            let _ = write!(words, ", {how} {}", self.time(start));
        }
        format!("{words}; {}", last.verdict())
    }

    pub(super) fn pool(&self, pool: &PoolName, load: &[(Timestamp, u32)]) -> Markup {
        let peak = load.iter().map(|(_, taken)| *taken).max().unwrap_or(0);
        let size =
            self.page.reporter.machine.settings.policy.pools.get(pool).map(|size| size.get());
        let y =
            |taken: u32| 30.0 - 24.0 * f64::from(taken) / f64::from(size.unwrap_or(1).max(peak));
        // Each column shows the most seats taken in it, so that a short run is not lost.
        let mut columns = [0; WIDTH as usize / 4];
        for pair in load.windows(2) {
            let column = |at| (self.share(at) * (WIDTH / 4.0)) as usize;
            let covered = columns.iter_mut().take(column(pair[1].0) + 1).skip(column(pair[0].0));
            covered.for_each(|most| *most = pair[0].1.max(*most));
        }
        let (mut path, mut x) = (String::from("M0 30"), 0);
        for level in columns.chunk_by(|a, b| a == b) {
            x += level.len() * 4;
            let _ = write!(path, "V{:.1}H{x}", y(level[0]));
        }
        html! {
            li.lane {
                span.label title=(pool) { span.faint { "pool " } bdi { (pool) } }
                span.tally { "peak " (peak) @if let Some(size) = size { " of " (size) } }
                svg.plot aria-hidden="true" {
                    (stretched(html! {
                        path.load d={ (path) "V30z" } {}
                        @if let Some(size) = size { path.limit d={ "M0 " (y(size)) "H" (WIDTH) } {} }
                    }))
                }
            }
        }
    }
}

/// A drawing that fills its lane at any width.
fn stretched(content: Markup) -> Markup {
    html! {
        svg viewBox={ "0 0 " (WIDTH) " 34" } preserveAspectRatio="none" aria-hidden="true" { (content) }
    }
}
