//! A job: a named command and its gates, with every default filled in.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::agent::Agent;
use crate::model::chain::{Follower, Leaders};
use crate::model::duration::MINUTE;
use crate::model::name::{HostName, JobName, PoolName, QuotaRef};
use crate::model::period::{Calendar, Unit};
use crate::model::power::PowerNeed;
use crate::model::process::Exit;
use crate::model::quota::Charge;
use crate::model::schedule::{QuietHours, SkipDates, Timing};
use crate::model::secret::Secret;
use crate::model::target::Target;
use crate::model::zone::Zone;

pub const DEFAULT_WAIT_LIMIT: Duration = Duration::from_secs(30 * 60);

/// A saved job leaves out its defaults, which keeps 50,000 of them quick to write and read.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub name: JobName,
    /// The names that it has had, oldest first. Its own is among them if it was renamed back.
    #[serde(default, skip_serializing_if = "is_default")]
    pub was: Vec<JobName>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub description: Option<String>,
    pub command: Command,
    #[serde(default, skip_serializing_if = "is_default")]
    pub agent: Option<Box<Agent>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub launch: Launch,
    pub calendar: Calendar,
    /// One for each entry of `schedule`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub timings: Vec<Timing>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub after: Leaders,
    /// The jobs whose `after` names this one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub followers: Vec<Follower>,
    /// The hosts that may run it; empty for any.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hosts: Vec<HostName>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub takes: Option<Duration>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub priority: i32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub skip_dates: SkipDates,
    #[serde(default, skip_serializing_if = "is_default")]
    pub quiet_hours: QuietHours,
    #[serde(default, skip_serializing_if = "is_default")]
    pub catch_up: CatchUp,
    #[serde(default, skip_serializing_if = "is_default")]
    pub overlap: Overlap,
    /// Whether the user chose `overlap`. If not, it follows `once_per` and `after`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub overlap_chosen: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub once_per: Option<Unit>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub power: PowerNeed,
    /// Whether the daemon wakes a sleeping machine for it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub wake: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub needs: Vec<Target>,
    pub wait_limit: Duration,
    #[serde(default, skip_serializing_if = "is_default")]
    pub only_if: Option<Command>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub pool: Option<Pool>,
    /// `None`: until the job's next slot, or 30 minutes without one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub queue_limit: Option<Duration>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub quota: Vec<Charge>,
    /// The quotas whose due cards it posts.
    #[serde(default, skip_serializing_if = "is_default", deserialize_with = "QuotaRef::list")]
    pub cards: Vec<QuotaRef>,
    /// The quotas whose drafts it writes. No job has both these and `cards`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub drafts: Vec<QuotaRef>,
    /// How long after a card's start `verify` is believed that the post is not there.
    #[serde(default, skip_serializing_if = "is_default")]
    pub visible_after: Duration,
    #[serde(default, skip_serializing_if = "is_default")]
    pub timeout: Option<Duration>,
    /// Awake time with no activity in its output, after which it is ended.
    #[serde(default, skip_serializing_if = "is_default")]
    pub idle_timeout: Option<Duration>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub end_rules: EndRules,
    #[serde(default, skip_serializing_if = "is_default")]
    pub retries: u32,
    pub retry_delay: Duration,
    /// How long it may go without a success before that is reported.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stale_after: Option<Duration>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub verify: Option<Command>,
    /// A healthchecks.io address.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ping: Option<Secret>,
}

impl Job {
    /// A job with no schedule and no gates but the overlap check.
    pub fn new(name: JobName, command: Command, zone: Zone) -> Self {
        Self {
            name,
            was: Vec::new(),
            description: None,
            command,
            agent: None,
            launch: Launch::default(),
            calendar: Calendar::new(zone),
            timings: Vec::new(),
            after: Leaders::default(),
            followers: Vec::new(),
            hosts: Vec::new(),
            takes: None,
            priority: 0,
            skip_dates: SkipDates::default(),
            quiet_hours: QuietHours::default(),
            catch_up: CatchUp::Always,
            overlap: Overlap::Skip,
            overlap_chosen: false,
            once_per: None,
            power: PowerNeed::Any,
            wake: false,
            needs: Vec::new(),
            wait_limit: DEFAULT_WAIT_LIMIT,
            only_if: None,
            pool: None,
            queue_limit: None,
            quota: Vec::new(),
            cards: Vec::new(),
            drafts: Vec::new(),
            visible_after: Duration::ZERO,
            timeout: None,
            idle_timeout: None,
            end_rules: EndRules::default(),
            retries: 0,
            retry_delay: MINUTE,
            stale_after: None,
            verify: None,
            ping: None,
        }
    }

    /// Sets the dates with no run, for the job and for each of its schedules.
    pub fn with_skip_dates(self, dates: SkipDates) -> Self {
        let timings = self.timings.into_iter().map(|timing| timing.with_skip_dates(dates.clone()));
        Self { timings: timings.collect(), skip_dates: dates, ..self }
    }

    /// Whether it runs once for each card or draft.
    pub fn takes_cards(&self) -> bool {
        !self.cards.is_empty() || self.writes_drafts()
    }

    pub fn writes_drafts(&self) -> bool {
        !self.drafts.is_empty()
    }

    /// The quotas that its starts are counted against: those of `quota`, and those of `cards`.
    pub fn spends(&self) -> impl Iterator<Item = &QuotaRef> {
        self.quota.iter().map(|charge| &charge.to).chain(&self.cards)
    }

    pub fn former_names(&self) -> impl Iterator<Item = &JobName> {
        self.was.iter().filter(|old| **old != self.name)
    }

    /// The name that decides its hashed times, so that a rename moves none of them.
    pub fn first_name(&self) -> &JobName {
        self.was.first().unwrap_or(&self.name)
    }

    /// The job under the name that the store has for it, which a rename may have changed.
    pub fn named(&self, name: &JobName) -> Cow<'_, Self> {
        match *name == self.name {
            true => Cow::Borrowed(self),
            false => Cow::Owned(Self { name: name.clone(), ..self.clone() }),
        }
    }

    pub fn zone(&self) -> &Zone {
        &self.calendar.zone
    }

    pub fn runs_on(&self, host: &HostName) -> bool {
        self.hosts.is_empty() || self.hosts.contains(host)
    }
}

/// How a job's process is ended, and what its exit means. Each run stores a copy, because other
/// processes stop the run, or judge it after its supervisor is gone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct EndRules {
    /// The exit codes that count as success, besides 0.
    pub success_exits: Vec<u8>,
    /// The time between TERM and KILL.
    pub grace: Duration,
    pub verify_timeout: Duration,
    /// Whether what the run printed is sent as a notice.
    #[serde(skip_serializing_if = "is_default")]
    pub notify_output: bool,
}

impl EndRules {
    pub const DEFAULT_GRACE: Duration = Duration::from_secs(5);
    /// How long `only_if` may take, and `verify` unless the job says otherwise.
    pub const CHECK_LIMIT: Duration = MINUTE;

    pub fn is_success(&self, exit: &Exit) -> bool {
        matches!(exit, Exit::Code(code) if *code == 0 || self.success_exits.contains(code))
    }

    /// The exit as the rules see it: every code that counts as success is 0.
    pub fn judged<'a>(&self, exit: &'a Exit) -> &'a Exit {
        if self.is_success(exit) { &Exit::SUCCESS } else { exit }
    }
}

impl Default for EndRules {
    fn default() -> Self {
        Self {
            success_exits: Vec::new(),
            grace: Self::DEFAULT_GRACE,
            verify_timeout: Self::CHECK_LIMIT,
            notify_output: false,
        }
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
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Launch {
    /// `None`: `/bin/sh`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub shell: Option<String>,
    /// `None`: the caller's directory.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dir: Option<PathBuf>,
    /// Wins over `env_files`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub env: BTreeMap<String, String>,
    /// Read at each run, so that their secrets are never copied anywhere.
    #[serde(default, skip_serializing_if = "is_default")]
    pub env_files: Vec<PathBuf>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub user: Option<String>,
}

/// Whether a variable's value seems written for a shell to expand, which offpeak never does:
/// `${A}`, `$HOME`, `$dir/x`, `$(date)` or `~/x`. The `$` of `pa$$word` or of a hash does not.
pub fn expects_expansion(value: &str) -> bool {
    let is_name = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
    let is_reference = |(at, _): (usize, &str)| {
        let (before, rest) = (&value[..at], &value[at + 1..]);
        let (name, after) = rest.split_at(rest.find(|it| !is_name(it)).unwrap_or(rest.len()));
        let is_upper = !name.contains(char::is_lowercase);
        match name.chars().next() {
            _ if before.ends_with(['$', '\\']) => false,
            None => after.starts_with('{') || after.starts_with('(') && !before.ends_with(is_name),
            Some(first) if first.is_ascii_digit() => false,
            Some(_) if before.ends_with(is_name) => is_upper && name.len() >= 4,
            Some(_) => is_upper || after.starts_with('/'),
        }
    };
    value.starts_with("~/") || value.match_indices('$').any(is_reference)
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pool {
    pub name: PoolName,
    pub size: NonZeroU32,
}

/// Whether the latest missed slot still runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CatchUp {
    #[default]
    Always,
    Within(Duration),
    Never,
}

crate::word_enum! {
    /// What a run does when the job's last run has not ended.
    #[derive(Default)]
    pub enum Overlap ("an overlap rule") {
        #[default]
        Skip = "skip",
        Queue = "queue",
        Allow = "allow",
    }
}
