//! The hosts that share a store, and the rules on which they must agree.

use std::fmt;
use std::num::NonZeroU32;

use jiff::Timestamp;
use serde::Deserialize;
use serde::Serialize;

use crate::model::duration;
use crate::model::name::HostName;
use crate::model::name::PoolName;
use crate::model::name::QuotaName;
use crate::model::process::ProcessId;
use crate::model::quota::Rules;
use crate::model::text::counted;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    Pool(PoolName),
    Quota(QuotaName),
}

impl Subject {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Pool(_) => "pool",
            Self::Quota(_) => "quota",
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Pool(name) => name.as_str(),
            Self::Quota(name) => name.as_str(),
        }
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind(), self.name())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Terms {
    Seats(NonZeroU32),
    Rules(Rules),
}

impl fmt::Display for Terms {
    /// Names everything in which two of them can differ.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rules = match self {
            Self::Seats(size) => return f.write_str(&counted(size.get(), "seat")),
            Self::Rules(rules) => rules,
        };
        write!(f, "{rules}")?;
        if let Some(zone) = &rules.timezone {
            write!(f, ", in {zone}")?;
        }
        f.write_str(&rules.period_starts())?;
        rules.horizon.map_or(Ok(()), |ahead| write!(f, ", {} ahead", duration::exact(ahead)))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Agreement {
    pub terms: Terms,
    pub since: Timestamp,
    /// `None` if the terms came with their first use.
    pub applied_by: Option<HostName>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Host {
    pub name: HostName,
    pub heard_at: Timestamp,
    /// The state directories that have lately used the name. There should be one.
    pub installations: Vec<Installation>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Installation {
    /// The process of it that was heard from last.
    pub process: ProcessId,
    pub first_heard_at: Timestamp,
    pub heard_at: Timestamp,
}
