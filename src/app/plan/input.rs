//! The jobs and policy that a plan plays, with its assumptions applied.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use offpeak_core::model::amount::Cost;
use offpeak_core::model::claims::Claims;
use offpeak_core::model::clock::before;
use offpeak_core::model::duration;
use offpeak_core::model::job::Job;
use offpeak_core::model::links::Links;
use offpeak_core::model::name::{HostName, JobName, QuotaName, QuotaRef};
use offpeak_core::model::period::Period;
use offpeak_core::model::policy::Policy;
use offpeak_core::model::quota::Charge;
use offpeak_core::model::zone::Zone;

use super::queued::Queue;
use super::standing::Standing;
use crate::config::{Config, Settings};

/// The smallest step of the store's clock.
pub(super) const TICK: Duration = Duration::from_micros(1);

pub struct PlanInput {
    pub span: Period,
    pub zone: Zone,
    pub policy: Policy,
    /// In name order.
    pub jobs: Vec<Job>,
    /// Each of its names is among `jobs`.
    pub queue: Queue,
    pub standing: Standing,
    /// The jobs for which a card is taken to be waiting at each slot.
    pub with_cards: Vec<JobName>,
    /// The quotas of each job's `cards`, which are among its charges in `jobs`.
    pub(super) card_quotas: BTreeMap<JobName, Vec<QuotaName>>,
    /// The jobs that only other hosts run, with a store of their own.
    pub elsewhere: Vec<JobName>,
    /// The jobs whose `@reboot` is not played.
    pub at_boot: Vec<JobName>,
    /// The jobs whose catch-up is not played.
    pub not_caught_up: Vec<JobName>,
}

impl PlanInput {
    /// The jobs file alone.
    pub(super) fn new(config: &Config, host: &HostName, span: Period) -> Self {
        Self::with_store((&config.settings, &config.jobs), host, span, Default::default())
    }

    /// Hosts that share a database are played as one machine.
    pub(super) fn with_store(
        (settings, jobs): (&Settings, &[Job]),
        host: &HostName,
        span: Period,
        (mut queue, standing): (Queue, Standing),
    ) -> Self {
        let names = |is_one: &dyn Fn(&Job) -> bool| {
            jobs.iter().filter(|job| is_one(job)).map(|job| job.name.clone()).collect()
        };
        let is_played = |job: &Job| settings.database.is_some() || job.runs_on(host);
        let charged = jobs.iter().flat_map(|job| &job.quota).map(|charge| &charge.to);
        let accounts: BTreeMap<_, _> = (charged.chain(jobs.iter().flat_map(|job| &job.cards)))
            .filter_map(|to| Some((&to.quota, to.account.as_ref()?)))
            .collect();
        let for_plan = |job: &Job| {
            let mut job = Job { hosts: Vec::new(), stale_after: None, ..job.clone() };
            crate::runtime::agent::set_default_needs(&mut job);
            job.timings.retain(|timing| !timing.schedule().is_reboot());
            // A card that is always waiting costs what a charge does. A draft costs nothing more.
            job.drafts.clear();
            for QuotaRef { quota, account } in std::mem::take(&mut job.cards) {
                let named = account.or_else(|| accounts.get(&quota).copied().cloned());
                let account = named.or_else(|| standing.freest_account(&quota));
                job.quota.push(Charge { to: QuotaRef { quota, account }, cost: Cost::ONE });
            }
            job
        };
        let mut played: Vec<Job> = jobs.iter().filter(|job| is_played(job)).map(for_plan).collect();
        for run in &mut queue.runs {
            run.job = for_plan(&run.job);
            if let Err(place) = played.binary_search_by(|job| job.name.cmp(&run.job.name)) {
                played.insert(place, run.job.clone());
            }
        }
        let played_names: BTreeSet<JobName> = played.iter().map(|job| job.name.clone()).collect();
        for job in played.iter_mut().chain(queue.runs.iter_mut().map(|run| &mut run.job)) {
            job.followers.retain(|follower| played_names.contains(follower.name()));
        }
        let claims = Claims::new(&played, 0);
        Self {
            span,
            zone: settings.zone.clone(),
            policy: Policy {
                claims,
                keep: duration::LONGEST,
                ledger: None,
                ..settings.policy.clone()
            },
            jobs: played,
            queue,
            standing,
            with_cards: names(&|job| is_played(job) && job.takes_cards()),
            card_quotas: (jobs.iter().filter(|job| !job.cards.is_empty()))
                .map(|job| {
                    (job.name.clone(), job.cards.iter().map(|to| to.quota.clone()).collect())
                })
                .collect(),
            elsewhere: names(&|job| !is_played(job)),
            at_boot: names(&|job| {
                is_played(job) && job.timings.iter().any(|timing| timing.schedule().is_reboot())
            }),
            not_caught_up: Vec::new(),
        }
    }

    /// When the daemon starts. A job has no slot until after that.
    pub(super) fn daemon_start(&self) -> Timestamp {
        before(self.span.start, TICK)
    }

    /// The slots of the runs that are open in the store, or to be caught up. A follower has the slot
    /// of its leader, so these are also those of the rest of their chains.
    pub(super) fn open_slots(&self) -> BTreeSet<Timestamp> {
        let queued = self.queue.runs.iter().map(|queued| &queued.run);
        self.standing
            .open
            .iter()
            .chain(queued)
            .map(|run| run.slot)
            .chain(self.standing.unclaimed_slots())
            .collect()
    }

    /// The jobs that never run, because one that comes before them in an `after` chain is left out.
    pub fn leaderless(&self) -> Vec<JobName> {
        let is_cut_off = Links::of(&self.jobs).hand_down(|index, leaders: &[bool]| {
            leaders.len() < self.jobs[index].after.len() || leaders.contains(&true)
        });
        let jobs = self.jobs.iter().zip(is_cut_off).filter(|(_, is_cut_off)| *is_cut_off);
        jobs.map(|(job, _)| job.name.clone()).collect()
    }

    pub fn job(&self, name: &JobName) -> Option<&Job> {
        self.jobs.binary_search_by(|job| job.name.cmp(name)).ok().map(|index| &self.jobs[index])
    }
}
