//! A job: a named command and its gates, with every default filled in.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use jiff::civil::Time;
use serde::{Deserialize, Serialize};

use crate::duration::MINUTE;
use crate::name::{HostName, JobName, PoolName, QuotaRef};
use crate::period::{Calendar, Unit};
use crate::quota::Charge;
use crate::schedule::{QuietHours, SkipDates, Timing};
use crate::target::Target;
use crate::zone::Zone;

pub const DEFAULT_WAIT_LIMIT: Duration = Duration::from_secs(30 * 60);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub name: JobName,
    pub command: Command,
    pub launch: Launch,
    pub calendar: Calendar,
    /// One for each entry of `schedule`.
    pub timings: Vec<Timing>,
    pub after: Option<JobName>,
    /// The jobs whose `after` names this one.
    pub followers: Vec<JobName>,
    /// The hosts that may run it; empty for any.
    pub hosts: Vec<HostName>,
    pub takes: Option<Duration>,
    pub priority: i32,
    pub skip_dates: SkipDates,
    pub quiet_hours: QuietHours,
    pub catch_up: CatchUp,
    pub overlap: Overlap,
    pub once_per: Option<Unit>,
    pub needs: Vec<Target>,
    pub wait_limit: Duration,
    pub only_if: Option<Command>,
    pub pool: Option<Pool>,
    /// `None`: until the job's next slot, or 30 minutes without one.
    pub queue_limit: Option<Duration>,
    pub quota: Vec<Charge>,
    pub cards: Option<QuotaRef>,
    pub timeout: Option<Duration>,
    pub retries: u32,
    pub retry_delay: Duration,
    pub verify: Option<Command>,
    /// A healthchecks.io address. It is a secret.
    pub ping: Option<String>,
}

impl Job {
    /// A job with no schedule and no gates but the overlap check.
    pub fn new(name: JobName, command: Command, zone: Zone) -> Self {
        Self {
            name,
            command,
            launch: Launch::default(),
            calendar: Calendar { zone, day_starts: Time::midnight() },
            timings: Vec::new(),
            after: None,
            followers: Vec::new(),
            hosts: Vec::new(),
            takes: None,
            priority: 0,
            skip_dates: SkipDates::default(),
            quiet_hours: QuietHours::default(),
            catch_up: CatchUp::Always,
            overlap: Overlap::Skip,
            once_per: None,
            needs: Vec::new(),
            wait_limit: DEFAULT_WAIT_LIMIT,
            only_if: None,
            pool: None,
            queue_limit: None,
            quota: Vec::new(),
            cards: None,
            timeout: None,
            retries: 0,
            retry_delay: MINUTE,
            verify: None,
            ping: None,
        }
    }

    pub fn zone(&self) -> &Zone {
        &self.calendar.zone
    }

    pub fn runs_on(&self, host: &HostName) -> bool {
        self.hosts.is_empty() || self.hosts.contains(host)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Command {
    /// Runs as `SHELL -c TEXT`.
    Shell(String),
    /// Runs with no shell. Never empty.
    Argv(Vec<String>),
}

/// The surroundings of a job's command, and of its `only_if` and `verify`. Paths are absolute.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Launch {
    /// `None`: `/bin/sh`.
    pub shell: Option<String>,
    /// `None`: the caller's directory.
    pub dir: Option<PathBuf>,
    /// Wins over `env_files`.
    pub env: BTreeMap<String, String>,
    /// Read at each run, so that their secrets are never copied anywhere.
    pub env_files: Vec<PathBuf>,
    pub user: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pool {
    pub name: PoolName,
    pub size: NonZeroU32,
}

/// Whether the latest missed slot still runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CatchUp {
    Always,
    Within(Duration),
    Never,
}

crate::word_enum! {
    /// What a run does when the job's last run has not ended.
    pub enum Overlap ("an overlap rule") {
        Skip = "skip",
        Queue = "queue",
        Allow = "allow",
    }
}
