//! Jobs that run after others. A leader is a job that `after` names, a follower is a job that has
//! `after`, and a join is a follower with several leaders.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use jiff::Timestamp;
use jiff::civil::{Date, DateTime};
use serde::{Deserialize, Serialize, Serializer};

use crate::model::cause::RunId;
use crate::model::name::JobName;

/// The jobs that an `after` names, each once. In JSON it is null, one name, or a list of several.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(from = "Option<OneOrSeveral>")]
pub struct Leaders(Arc<[JobName]>);

#[derive(Deserialize)]
#[serde(untagged)]
enum OneOrSeveral {
    One(JobName),
    Several(Vec<JobName>),
}

impl From<Option<OneOrSeveral>> for Leaders {
    fn from(written: Option<OneOrSeveral>) -> Self {
        match written {
            None => Self::default(),
            Some(OneOrSeveral::One(name)) => Self::from_iter([name]),
            Some(OneOrSeveral::Several(names)) => Self::from_iter(names),
        }
    }
}

impl Serialize for Leaders {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &*self.0 {
            [] => serializer.serialize_none(),
            [only] => only.serialize(serializer),
            several => several.serialize(serializer),
        }
    }
}

impl Leaders {
    pub fn is_join(&self) -> bool {
        self.len() > 1
    }

    /// Those that have none of `marks`.
    pub fn without(&self, marks: &[JoinMark]) -> Self {
        let is_marked = |name: &JobName| marks.iter().any(|mark| mark.success.job == *name);
        self.iter().filter(|name| !is_marked(name)).cloned().collect()
    }
}

impl Deref for Leaders {
    type Target = [JobName];

    fn deref(&self) -> &[JobName] {
        &self.0
    }
}

impl FromIterator<JobName> for Leaders {
    fn from_iter<I: IntoIterator<Item = JobName>>(names: I) -> Self {
        Self(names.into_iter().collect())
    }
}

/// `a`, `a and b`, `a, b and c`, or the first few of many.
impl fmt::Display for Leaders {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MOST_NAMED: usize = 6;
        let joined =
            |names: &[JobName]| names.iter().map(JobName::as_str).collect::<Vec<_>>().join(", ");
        match &*self.0 {
            [] => Ok(()),
            [only] => write!(f, "{only}"),
            all if all.len() > MOST_NAMED => {
                write!(f, "{} and {} more", joined(&all[..MOST_NAMED]), all.len() - MOST_NAMED)
            }
            [first @ .., last] => write!(f, "{} and {last}", joined(first)),
        }
    }
}

/// What a leader knows of a job that follows it. Any process may record the leader's success, with
/// no jobs file to look in.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Follower {
    /// It has no other leader.
    Sole(JobName),
    Join {
        job: JobName,
        leaders: Leaders,
    },
}

impl Follower {
    pub fn new(job: JobName, leaders: &Leaders) -> Self {
        if leaders.is_join() {
            Self::Join { job, leaders: leaders.clone() }
        } else {
            Self::Sole(job)
        }
    }

    pub fn name(&self) -> &JobName {
        let (Self::Sole(job) | Self::Join { job, .. }) = self;
        job
    }
}

/// A leader's run that has succeeded.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Success {
    pub job: JobName,
    pub run: RunId,
    /// Its `OFFPEAK_DATE`.
    pub date: Date,
}

/// A success that waits for those of a join's other leaders.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JoinMark {
    pub success: Success,
    pub slot: Timestamp,
    pub local_slot: DateTime,
    pub marked_at: Timestamp,
}

/// Why a follower's run is owed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Follows {
    /// The success that made it due.
    pub last: Success,
    /// For a join, those of its other leaders.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier: Vec<Success>,
    /// Whether the chain that led to `last` began with a queued run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_queued_work: bool,
    /// Whether `offpeak run` has taken it from the daemon, which gets it back if it cannot start.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_taken_over: bool,
}
