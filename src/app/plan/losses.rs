//! The runs that a plan of the coming week loses, for `check`.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use offpeak_core::advice::{self, Kind, Warning};
use offpeak_core::model::cause::Reason;
use offpeak_core::model::job::Job;
use offpeak_core::model::name::{HostName, JobName, PoolName, QuotaRef};
use offpeak_core::model::run::Outcome;
use offpeak_core::model::text::{self, counted};

use super::{Outages, PlanInput, PlannedRun, play, slots, span};
use crate::config::Config;

/// Jobs that have too many runs in a week are played for fewer days.
const DAYS: [u16; 3] = [7, 2, 1];
/// These bound the time that `check` takes. They are counted, so every machine gives the same answer.
const MOST_PLAYED: u64 = 3_000;
const MOST_LISTED: u64 = 500_000;
/// A playback of its own costs a group of jobs as much as this many runs.
const SETTING_UP: u64 = 10;
const WORK_FOR_A_RUN: u64 = 50;

#[derive(Default)]
pub struct Losses {
    pub warnings: Vec<Warning>,
    /// The jobs that have too many runs to be played for even a day.
    pub unplayed: Vec<JobName>,
}

/// With no quota and no length, a run waits for nothing but the quiet hours that the file asks for.
fn can_cause_a_loss(job: &Job) -> bool {
    !job.quota.is_empty() || job.takes.is_some_and(|takes| !takes.is_zero())
}

pub fn find(config: &Config, host: &HostName, now: Timestamp) -> Losses {
    let mut losses = Losses::default();
    let (zone, outages) = (&config.settings.zone, Outages::default());
    let spans = DAYS.map(|days| span(zone.date(now), days, zone).ok().map(|span| (days, span)));
    let Some((_, week)) = spans[0].filter(|_| config.jobs.iter().any(can_cause_a_loss)) else {
        return losses;
    };
    let mut input = PlanInput::new(config, host, week);
    let (mut to_play, mut to_list) = (MOST_PLAYED, MOST_LISTED);
    for (days, span) in spans.into_iter().flatten() {
        input.span = span;
        let counts = slots::counts(&input);
        let runs_of = |group: &[&Job]| group.iter().map(|job| counts[&job.name]).sum::<u64>();
        let mut groups = slots::groups(&input);
        groups.retain(|group| group.iter().any(|job| can_cause_a_loss(job)) && runs_of(group) > 0);
        groups.sort_by_cached_key(|group| runs_of(group));
        let mut left = BTreeSet::new();
        for jobs in groups {
            let (count, mut runs) = (runs_of(&jobs), None);
            if let Some(rest) = to_list.checked_sub(count) {
                to_list = rest;
                let group = slots::with_slots(&input, &jobs);
                if slots::never_waits(&input, &group, &outages) {
                    continue;
                }
                if let Some(rest) = to_play.checked_sub(count + SETTING_UP) {
                    to_play = rest;
                    let most_work = (count + SETTING_UP) * WORK_FOR_A_RUN;
                    runs = play::play(&input, &outages, &[group], most_work).ok();
                }
            }
            match runs {
                Some(runs) => losses.warnings.extend(warnings(config, &input, runs, days, now)),
                None => left.extend(jobs.iter().map(|job| job.name.clone())),
            }
        }
        input.jobs.retain(|job| left.contains(&job.name));
    }
    losses.unplayed = input.jobs.into_iter().map(|job| job.name).collect();
    losses
}

/// One warning for each pool, quota or other cause. `runs` are those of one group of jobs.
fn warnings(
    config: &Config,
    input: &PlanInput,
    mut runs: Vec<PlannedRun>,
    days: u16,
    now: Timestamp,
) -> Vec<Warning> {
    runs.sort_by_key(|run| run.due);
    let period = |run: &PlannedRun| {
        let job = input.job(&run.job)?;
        Some((run.job.clone(), job.calendar.period(job.once_per?, run.slot).start))
    };
    let successes = runs.iter().filter(|run| run.outcome == Outcome::Succeeded);
    let done: BTreeSet<_> = successes.filter_map(period).collect();
    let mut by_cause: BTreeMap<Loss, Vec<&PlannedRun>> = BTreeMap::new();
    for run in runs.iter().filter(|run| input.span.contains(run.slot)) {
        let is_made_up = period(run).is_some_and(|period| done.contains(&period));
        if let Some(loss) = Loss::of(input, run).filter(|_| !is_made_up) {
            by_cause.entry(loss).or_default().push(run);
        }
    }
    let mut short_quotas = None;
    let mut warnings = Vec::new();
    for (loss, mut lost) in by_cause {
        // What another warning has said is not said again.
        let (jobs, policy) = (&config.jobs, &config.settings.policy);
        lost.retain(|run| {
            let said = |kinds: &[Kind]| {
                let of_job = input.job(&run.job).map(|job| advice::of_job(job, policy, now));
                of_job.iter().flatten().any(|warning| kinds.contains(&warning.kind))
            };
            match (&loss, &run.short_quota) {
                (Loss::Quota(_), Some(quota)) => {
                    let short =
                        short_quotas.get_or_insert_with(|| advice::short_quotas(jobs, policy, now));
                    !short.contains(quota) && !said(&[Kind::QuotaCost])
                }
                (Loss::Overlap, _) => !said(&[Kind::Overlap]),
                (Loss::Timeout, _) => !said(&[Kind::ShortTimeout]),
                _ => true,
            }
        });
        warnings.extend(loss.warning(input, &lost, days));
    }
    warnings
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Loss {
    Pool(PoolName),
    Quota(QuotaRef),
    Overlap,
    Timeout,
    Other,
}

impl Loss {
    /// `None` for a run that succeeds, or that the file means to leave out.
    fn of(input: &PlanInput, run: &PlannedRun) -> Option<Self> {
        let job = input.job(&run.job)?;
        Some(match (run.outcome, run.reason, &job.pool, &run.short_quota) {
            (Outcome::Succeeded | Outcome::Pending, ..)
            | (_, Some(Reason::Done | Reason::SkipDate | Reason::QuietHours), ..) => return None,
            // A plan gives such a job a card at every slot. Real cards are booked where they fit.
            (_, Some(Reason::Quota), ..) if input.with_cards.contains(&job.name) => return None,
            (_, Some(Reason::Quota), _, Some(quota)) => Self::Quota(quota.clone()),
            (_, Some(Reason::Pool), Some(pool), _) => Self::Pool(pool.name.clone()),
            (_, Some(Reason::Overlap), ..) => Self::Overlap,
            (_, Some(Reason::Timeout), ..) => Self::Timeout,
            _ => Self::Other,
        })
    }

    fn warning(&self, input: &PlanInput, lost: &[&PlannedRun], days: u16) -> Option<Warning> {
        let first = lost.first()?;
        let (to, hint) = match self {
            Self::Pool(pool) => (
                format!(" to pool {pool}"),
                "widen the windows or the pool, or raise `queue_limit`",
            ),
            Self::Quota(quota) => (
                format!(" to quota {quota}"),
                "move the runs apart, raise the limit, or let them wait with `queue_limit`",
            ),
            Self::Overlap => (" to an overlap".into(), "schedule it less often, or set `overlap`"),
            Self::Timeout => (" to a timeout".into(), "raise `timeout`, or correct `takes`"),
            Self::Other => (String::new(), "change the schedule or the gates"),
        };
        let jobs: BTreeSet<&JobName> = lost.iter().map(|run| &run.job).collect();
        let message = format!(
            "{} of {} would be lost{to} in {}, the first on {}: {}",
            counted(lost.len(), "run"),
            text::listed(jobs.iter().map(|job| job.as_str())),
            counted(days, "day"),
            input.zone.civil(first.due).strftime("%a %Y-%m-%d %H:%M"),
            text::printable(&first.detail),
        );
        let hint = format!("{hint}; `offpeak plan --days {days}` shows each run");
        let job = (jobs.len() == 1).then(|| first.job.clone());
        Some(Warning { job, ..Warning::new(Kind::LostRuns, message, hint) })
    }
}
