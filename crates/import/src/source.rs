//! What every reader produces: jobs in offpeak's model, whichever scheduler they came from.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use offpeak_core::model::duration::MINUTE;
use offpeak_core::model::job::{Command, Overlap};
use offpeak_core::model::name::JobName;
use offpeak_core::model::schedule::{Schedule, Timing};
use offpeak_core::model::zone::Zone;

use crate::file::Format;
use crate::finding::{Finding, Kind, Place};
use crate::written::Written;

/// One crontab, anacrontab, plist, timer with its service, or file of an app.
#[derive(Clone, Debug)]
pub struct Source {
    pub name: String,
    pub format: Format,
    pub entries: Vec<Entry>,
    pub findings: Vec<Finding>,
    /// What was assumed of all its jobs, where the file does not tell.
    pub assumption: Option<String>,
    /// What to do so that its own scheduler stops running it.
    pub switch_off: String,
}

impl Source {
    /// Whether it has no times and was never meant to, like an agent that only stays alive.
    pub fn is_unscheduled(&self) -> bool {
        let is_mistake = |finding: &Finding| {
            matches!(finding.kind, Kind::InvalidSchedule | Kind::InvalidLine | Kind::NeverRuns)
        };
        self.entries.is_empty() && !self.findings.iter().any(is_mistake)
    }
}

/// One job of a source.
#[derive(Clone, Debug)]
pub struct Entry {
    pub name: JobName,
    /// What its app knows it by.
    pub id: Option<String>,
    pub place: Place,
    /// What its author wrote about it.
    pub comments: Vec<String>,
    pub schedules: Vec<Schedule>,
    /// The same as its app has them. Empty for a job of the system's own schedulers.
    pub written: Vec<Written>,
    /// `None`: the host's.
    pub zone: Option<Zone>,
    pub jitter: Option<Duration>,
    pub quiet_hours: Option<String>,
    pub catch_up: bool,
    pub overlap: Overlap,
    pub work: Work,
    pub only_if: Option<Command>,
    pub shell: Option<String>,
    pub dir: Dir,
    pub env: BTreeMap<String, String>,
    pub env_files: Vec<String>,
    pub user: Option<String>,
    pub timeout: Option<Duration>,
    pub state: State,
    /// What the source does and a jobs file cannot.
    pub losses: Vec<String>,
}

#[derive(Clone, Debug)]
pub enum Work {
    Command(Command),
    Prompt(Prompt),
    /// Why offpeak cannot run it.
    Unavailable(&'static str),
}

impl Work {
    pub(crate) const UNREADABLE: Self = Self::Unavailable("its command could not be read");
}

#[derive(Clone, Debug)]
pub struct Prompt {
    /// `None` if the app has an agent of its own, which offpeak cannot run.
    pub agent: Option<String>,
    pub text: PromptText,
    pub args: Vec<String>,
}

#[derive(Clone, Debug)]
pub enum PromptText {
    Inline(String),
    File(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Active,
    Disabled,
    /// It runs only as an instance, which has a name that the file does not tell.
    Template,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Dir {
    /// Of the entry's `user`, or else of whoever runs it.
    Home,
    Path(String),
}

impl Entry {
    /// A job as launchd and systemd run one that asks for nothing.
    pub(crate) fn new(name: JobName, place: Place) -> Self {
        Self {
            name,
            id: None,
            place,
            comments: Vec::new(),
            schedules: Vec::new(),
            written: Vec::new(),
            zone: None,
            jitter: None,
            quiet_hours: None,
            catch_up: false,
            overlap: Overlap::Skip,
            work: Work::UNREADABLE,
            only_if: None,
            shell: None,
            dir: Dir::Path("/".into()),
            env: BTreeMap::new(),
            env_files: Vec::new(),
            user: None,
            timeout: None,
            state: State::Active,
            losses: Vec::new(),
        }
    }

    /// Sets its schedules, without duplicates.
    pub(crate) fn set_schedules(&mut self, mut schedules: Vec<Schedule>) {
        let mut seen = HashSet::new();
        schedules.retain(|schedule| seen.insert(schedule.to_string()));
        self.schedules = schedules;
    }

    /// Its nominal times, without any random delay.
    pub(crate) fn timings(&self, host_zone: &Zone) -> Vec<Timing> {
        let zone = self.zone.as_ref().unwrap_or(host_zone);
        let bind =
            |schedule: &Schedule| Timing::new(schedule.clone(), &self.name, None, zone.clone());
        self.schedules.iter().map(bind).collect()
    }
}

impl Format {
    /// Whether the minutes at which this schedule of a job starts can be told from its source.
    pub(crate) fn tells_minutes(self, entry: &Entry, schedule: &Schedule) -> bool {
        // cronie's RANDOM_DELAY moves all the jobs alike, which leaves their peaks as they were.
        let is_scattered = self == Self::Anacrontab
            || self == Self::Systemd && entry.jitter.is_some_and(|by| by > MINUTE);
        !is_scattered && !schedule.depends_on_name()
    }
}

/// `word` as one word of a POSIX shell.
pub(crate) fn shell_word(word: &str) -> String {
    shlex::Quoter::new().allow_nul(true).quote(word).unwrap_or_default().into_owned()
}
