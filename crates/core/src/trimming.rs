//! Who keeps their runs when a quota is short.
//!
//! A run may spend only what the rest of the quota's day leaves once the coming runs of higher
//! priority have theirs. That is worked out afresh at each start, so what was kept for a run that
//! is then missed, paused or done early is free again at once. Equals are served as they come.

mod coming;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::{Timestamp, ToSpan};
use serde::{Deserialize, Serialize};

use crate::clock::between;
use crate::job::{CatchUp, Job, Overlap};
use crate::name::{JobName, QuotaRef};
use crate::period::{Calendar, Period, Unit};
use crate::quota::{self, Charge, QuotaResult, Quotas, Rules};
use crate::schedule::QuietHours;
use crate::turn::Turn;

/// The jobs that quota may be kept for, and those that they follow. Every supervisor reads this,
/// so it is empty unless priorities differ, and holds no schedule: the daemon's cursors have those,
/// with their windows placed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Claims(Arc<BTreeMap<JobName, Claimant>>);

/// As much of a job as decides what it will spend.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Claimant {
    /// The highest priority among the job and its followers, who cannot run without it.
    rank: i32,
    charges: Vec<Charge>,
    after: Option<JobName>,
    calendar: Calendar,
    once_per: Option<Unit>,
    catch_up: CatchUp,
    quiet_hours: QuietHours,
    cards: Option<QuotaRef>,
    /// How long a run keeps the job's next from starting.
    busy_for: Option<Duration>,
}

fn cost_to(charges: &[Charge], to: &QuotaRef) -> u64 {
    let charged = charges.iter().filter(|charge| charge.to == *to);
    charged.map(|charge| u64::from(charge.cost.get())).sum()
}

impl Claims {
    /// The claims against each other of `jobs`, which is in name order, and against a standalone
    /// run of priority `outsider`.
    pub fn new(jobs: &[Job], outsider: i32) -> Self {
        let leader = |index: &usize| {
            let name = jobs[*index].after.as_ref()?;
            jobs.binary_search_by(|job| job.name.cmp(name)).ok()
        };
        let mut ranks: Vec<i32> = jobs.iter().map(|job| job.priority).collect();
        // A follower with no priority of its own does not lift a leader that was ranked down.
        for index in (0..jobs.len()).filter(|index| jobs[*index].priority != 0) {
            for above in std::iter::successors(leader(&index), leader) {
                if ranks[above] >= jobs[index].priority {
                    break;
                }
                ranks[above] = jobs[index].priority;
            }
        }
        let mut lowest: BTreeMap<&QuotaRef, i32> = BTreeMap::new();
        for job in jobs {
            for charge in &job.quota {
                let lowest = lowest.entry(&charge.to).or_insert(outsider);
                *lowest = job.priority.min(*lowest);
            }
        }
        let outranks_some = |index: &usize| {
            jobs[*index].quota.iter().any(|charge| ranks[*index] > lowest[&charge.to])
        };
        let mut claims = BTreeMap::new();
        for index in (0..jobs.len()).filter(outranks_some) {
            for index in std::iter::successors(Some(index), leader) {
                let job = &jobs[index];
                if claims.insert(job.name.clone(), Claimant::new(job, ranks[index])).is_some() {
                    break;
                }
            }
        }
        Self(Arc::new(claims))
    }

    /// The job, its leader, that one's leader and so on.
    fn chain<'a>(
        &'a self,
        name: &JobName,
    ) -> impl Iterator<Item = (&'a JobName, &'a Claimant)> + use<'a> {
        let leader = |(_, job): &(_, &Claimant)| self.0.get_key_value(job.after.as_ref()?);
        std::iter::successors(self.0.get_key_value(name), leader)
    }

    /// Those who come before `job` in `to`, the most important first.
    fn above(&self, job: &Job, to: &QuotaRef) -> Vec<(&JobName, &Claimant)> {
        let inherited = self.0.get(&job.name).filter(|_| !job.followers.is_empty());
        let rank = inherited.map_or(job.priority, |own| own.rank.max(job.priority));
        let mut above: Vec<_> = (self.0.iter())
            .filter(|(_, other)| other.rank > rank && cost_to(&other.charges, to) > 0)
            // Its own followers would never run if it gave way to them.
            .filter(|(name, _)| self.chain(name).skip(1).all(|(leader, _)| *leader != job.name))
            .collect();
        above.sort_by_key(|(_, other)| Reverse(other.rank));
        above
    }
}

impl Claimant {
    fn new(job: &Job, rank: i32) -> Self {
        Self {
            rank,
            charges: job.quota.clone(),
            after: job.after.clone(),
            calendar: job.calendar.clone(),
            once_per: job.once_per,
            catch_up: job.catch_up,
            quiet_hours: job.quiet_hours.clone(),
            cards: job.cards.clone(),
            busy_for: job.takes.filter(|_| job.overlap != Overlap::Allow),
        }
    }
}

/// What a quota can still give today.
struct Remainder {
    left: u64,
    day: Period,
}

/// `None` for a quota that only spaces its uses out.
fn remainder(turn: &mut Turn<'_>, to: &QuotaRef) -> QuotaResult<Option<Remainder>> {
    // `min_gap` counts starts and not cost, so it is applied to each job's runs instead.
    let rules = Rules { min_gap: None, ..turn.policy.quotas.get(&to.quota)?.clone() };
    if rules.is_empty() {
        return Ok(None);
    }
    let day_starts = rules.day_starts.unwrap_or_default();
    let zone = turn.policy.quotas.zone.clone();
    let limits = Quotas { rules: [(to.quota.clone(), rules)].into(), zone };
    let outlooks = quota::outlook(turn.tx, &limits, Some(to), None, 1)?;
    Ok(outlooks.into_iter().find(|outlook| outlook.quota == *to).and_then(|outlook| {
        let today = outlook.days.first().filter(|today| !today.free_or_more)?;
        let calendar = Calendar { zone: outlook.zone, day_starts };
        let start = calendar.start_of(today.date);
        let end = calendar.start_of(today.date.saturating_add(1.day()));
        Some(Remainder { left: today.free, day: Period { start, end } })
    }))
}

/// How many starts at least `apart` fit between two instants.
fn starts_that_fit(from: Timestamp, until: Timestamp, apart: Option<Duration>) -> u64 {
    let spans =
        apart.and_then(|apart| between(from, until).as_nanos().checked_div(apart.as_nanos()));
    spans.map_or(u64::MAX, |spans| spans as u64 + 1)
}

/// Why `job` must leave a quota to others now, if it must.
pub fn objection(turn: &mut Turn<'_>, job: &Job) -> QuotaResult<Option<String>> {
    const NAMED: usize = 3;
    let claims = &turn.policy.claims;
    for Charge { to, .. } in &job.quota {
        let above = claims.above(job, to);
        if above.is_empty() {
            continue;
        }
        let Some(Remainder { left, day }) = remainder(turn, to)? else { continue };
        let (cost, mut kept, mut kept_for) = (cost_to(&job.quota, to), 0, Vec::new());
        let mut forecast = coming::Forecast::new(turn, claims, day)?;
        for (name, claimant) in above {
            // Nothing is kept for a run that could not be paid for anyway.
            let each = cost_to(&claimant.charges, to);
            let coming = forecast.of(name, (left - kept) / each)?;
            if coming.runs > 0 {
                kept += coming.runs * each;
                kept_for.push((name, coming));
            }
        }
        if kept == 0 || kept.saturating_add(cost) <= left {
            continue;
        }
        let named = kept_for.iter().take(NAMED).map(|(name, coming)| {
            let time = coming.first.map(|first| job.zone().brief(first, turn.now));
            match (coming.runs, time) {
                (1, None) => name.to_string(),
                (1, Some(time)) => format!("{name} at {time}"),
                (runs, None) => format!("{runs} runs of {name}"),
                (runs, Some(time)) => format!("{runs} runs of {name} from {time}"),
            }
        });
        let more = match kept_for.len().saturating_sub(NAMED) {
            0 => String::new(),
            more => format!(" and {more} more"),
        };
        return Ok(Some(format!(
            "{to} has {left} left today, and keeps {kept} for higher priority: {}{more}",
            named.collect::<Vec<_>>().join(", ")
        )));
    }
    Ok(None)
}
