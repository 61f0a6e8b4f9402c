//! Finds the job of a waiting run, and ends a run that has none.

use std::time::Duration;

use super::Dispatcher;
use crate::daemon::JobsFile;
use crate::model::cause::Cause;
use crate::model::end::Report;
use crate::model::error::{CoreError, CoreResult};
use crate::model::job::Job;
use crate::model::name::{HostName, JobName};
use crate::model::queue::RequestId;
use crate::model::run::Outcome;
use crate::ports::transaction::Machine;

/// How long a run that was just queued waits for its job, which may be in an edit that the daemon
/// has yet to read.
pub(super) const EDIT_TAKES: Duration = Duration::from_secs(15);

/// A run's job, or why it has none.
pub(super) enum Found<'a> {
    Written(&'a Job),
    /// From its request.
    Own(Box<Job>),
    Removed,
    /// It is in the file, and its `hosts` leave out this one.
    NotFor(HostName),
    /// With why its request cannot be read.
    Unreadable(String),
}

impl Found<'_> {
    pub(super) fn job(&self) -> Option<&Job> {
        match self {
            Self::Written(job) => Some(job),
            Self::Own(job) => Some(job),
            Self::Removed | Self::NotFor(_) | Self::Unreadable(_) => None,
        }
    }

    /// The end of a run that has no job.
    pub(super) fn report(&self) -> Report {
        match self {
            Self::Unreadable(why) => Report::unstarted(Outcome::Failed, Cause::Config(why.clone())),
            Self::NotFor(host) => {
                Report::unstarted(Outcome::Skipped, Cause::OtherHost(host.clone()))
            }
            _ => Report::unstarted(Outcome::Skipped, Cause::Removed),
        }
    }
}

impl Dispatcher {
    /// A request is read at each look, so that a long queue takes little memory.
    pub(super) fn find_job<'a>(
        &self,
        machine: &dyn Machine,
        file: &'a JobsFile,
        name: &JobName,
        request: Option<&RequestId>,
    ) -> CoreResult<Found<'a>> {
        let written = file.job(name).filter(|job| self.jobs.contains_key(&job.name));
        let job = match request.map(|request| machine.queued_job(request, written)) {
            None => written.map(Found::Written),
            Some(Ok(job)) => job.map(|job| Found::Own(Job { name: name.clone(), ..job }.into())),
            Some(Err(CoreError::Input(error))) => return Ok(Found::Unreadable(error.to_string())),
            Some(Err(error)) => return Err(error),
        };
        let host = &machine.identity().host;
        Ok(job.unwrap_or_else(|| match file.job(name) {
            Some(job) if !job.runs_on(host) => Found::NotFor(host.clone()),
            _ => Found::Removed,
        }))
    }
}
