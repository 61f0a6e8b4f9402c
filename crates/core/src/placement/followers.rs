//! The runs that a job's start leads to through `after`, and how long after it each one runs.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::time::Duration;

use jiff::Timestamp;

use super::timeline::{DAY, SEASONS};
use crate::model::clock::after;
use crate::model::duration::{self, MINUTE};
use crate::model::job::Job;
use crate::model::links::Links;
use crate::model::name::PoolName;

/// Bounds the work for each job that has a schedule.
const MOST_FOLLOWERS: usize = 256;

/// A follower's run, in whole minutes from the start of the head of its chain.
#[derive(Clone, Copy)]
pub(super) struct FollowerRun {
    pub job: usize,
    pub offset: usize,
    /// At least 1. It ends within a day of the head's start.
    pub length: usize,
    /// The seats of its pool that its own chain holds when it starts.
    pub beside: u32,
}

pub(super) struct Chains {
    links: Links,
    /// For each job, the one head after which it is counted. With `None`, a join is counted after
    /// each of its heads, since any of them may be the last to end.
    heads: Option<Vec<Option<usize>>>,
}

/// When a job's usual run ends, going back to the head of its chain.
#[derive(Clone, Copy)]
struct Ending {
    head: usize,
    /// In four weeks.
    runs: u64,
    at: Timestamp,
}

fn takes_room(job: &Job) -> bool {
    job.takes.is_some() || job.pool.is_some()
}

impl Chains {
    pub(super) fn of(jobs: &[Job]) -> Self {
        Self { links: Links::of(jobs), heads: None }
    }

    /// Counts each join only after the leader that ends last, as `jobs` are placed now.
    pub(super) fn by_last_leader(jobs: &[Job]) -> Self {
        let links = Links::of(jobs);
        let endings = links.hand_down(|index, leaders: &[Option<Ending>]| {
            let job = &jobs[index];
            let start = match leaders {
                [] if links.followers[index].is_empty() => None,
                [] => first_start(index, job),
                _ => last_to_end(leaders.iter().flatten().copied().collect()),
            }?;
            Some(Ending { at: after(start.at, job.takes.unwrap_or_default()), ..start })
        });
        let heads = endings.into_iter().map(|ending| ending.map(|it| it.head)).collect();
        Self { links, heads: Some(heads) }
    }

    /// The followers that count after `head`, each with how many of its leaders are among them.
    fn members(&self, head: usize) -> BTreeMap<usize, usize> {
        let counts = |job: usize| self.heads.as_ref().is_none_or(|heads| heads[job] == Some(head));
        let (mut members, mut found, mut done) = (BTreeMap::new(), vec![head], 0);
        while let Some(&job) = found.get(done) {
            done += 1;
            for &follower in self.links.followers[job].iter().filter(|it| counts(**it)) {
                if let Some(leaders) = members.get_mut(&follower) {
                    *leaders += 1;
                } else if members.len() < MOST_FOLLOWERS {
                    members.insert(follower, 1);
                    found.push(follower);
                }
            }
        }
        members
    }

    /// What follows a run of `head` that ends after `lasts`. Followers that want the same seat take
    /// turns, as they will under the daemon.
    pub(super) fn runs_after(
        &self,
        jobs: &[Job],
        head: usize,
        lasts: Duration,
    ) -> Vec<FollowerRun> {
        if self.links.followers[head].is_empty() {
            return Vec::new();
        }
        let minutes = |length: Duration| length.as_millis().div_ceil(60_000) as usize;
        let mut awaited = self.members(head);
        let mut seats: BTreeMap<&PoolName, BinaryHeap<Reverse<Duration>>> = BTreeMap::new();
        let mut runs = Vec::new();
        let mut ends = BinaryHeap::from([Reverse((lasts.max(MINUTE), &jobs[head].name, head))]);
        while let Some(Reverse((due, _, leader))) = ends.pop() {
            for &index in &self.links.followers[leader] {
                let Some(leaders) = awaited.get_mut(&index) else { continue };
                *leaders -= 1;
                if *leaders > 0 {
                    continue;
                }
                let job = &jobs[index];
                let least = if takes_room(job) { MINUTE } else { Duration::ZERO };
                let takes = job.takes.unwrap_or_default().max(least);
                let (mut start, mut beside) = (due, 0);
                if let Some(pool) = &job.pool {
                    let taken = seats.entry(&pool.name).or_default();
                    if taken.len() >= pool.size.get() as usize {
                        start = taken.pop().map_or(due, |Reverse(free)| free.max(due));
                    }
                    beside = taken.iter().filter(|Reverse(free)| *free > start).count() as u32;
                    taken.push(Reverse(start + takes));
                }
                let (offset, end) = (minutes(start), minutes(start + takes).min(DAY));
                if offset < end {
                    runs.push(FollowerRun { job: index, offset, length: end - offset, beside });
                }
                ends.push(Reverse((start + takes, &job.name, index)));
            }
        }
        runs
    }
}

fn first_start(head: usize, job: &Job) -> Option<Ending> {
    let (from, through) = (SEASONS[0], after(SEASONS[0], 28 * duration::DAY));
    let at = job.timings.iter().filter_map(|it| it.next_slot(from)).map(|slot| slot.due).min()?;
    let runs = job.timings.iter().map(|timing| timing.count_between(from, through)).sum();
    Some(Ending { head, runs, at })
}

/// Of the leaders that run least often, the one after whose end comes the day's longest rest.
fn last_to_end(mut leaders: Vec<Ending>) -> Option<Ending> {
    const DAY_SECONDS: i64 = 86_400;
    let fewest = leaders.iter().map(|leader| leader.runs).min()?;
    leaders.retain(|leader| leader.runs == fewest);
    let time = |leader: &Ending| leader.at.as_second().rem_euclid(DAY_SECONDS);
    leaders.sort_by_key(time);
    let tomorrow = time(&leaders[0]) + DAY_SECONDS;
    let nexts = leaders.iter().skip(1).map(time).chain([tomorrow]);
    leaders.iter().zip(nexts).max_by_key(|(leader, next)| next - time(leader)).map(|(it, _)| *it)
}
