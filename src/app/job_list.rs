//! `job list` and `job show`. They read the jobs file, and no store.

use std::path::PathBuf;

use jiff::Timestamp;
use offpeak_core::advice;
use offpeak_core::model::job::Job;
use offpeak_core::model::name::JobName;

use crate::base::failure::{Failure, Result};
use crate::base::files;
use crate::config::edit::{JobsText, Written};
use crate::config::globals::Globals;
use crate::config::{self, Config};
use crate::os::clock;

/// How many starts of one job are shown.
const STARTS: usize = 3;

pub struct JobList {
    pub config: Config,
    pub now: Timestamp,
}

pub fn list(globals: &Globals) -> Result<JobList> {
    Ok(JobList { config: config::load(globals)?, now: clock::now() })
}

/// A job, and when its schedule next starts it.
pub struct Upcoming {
    pub job: Job,
    pub starts: Vec<Timestamp>,
}

impl Upcoming {
    pub(super) fn find(jobs: Vec<Job>, name: &JobName) -> Option<Self> {
        let job = jobs.into_iter().find(|job| job.name == *name)?;
        let next = |after: &Timestamp| advice::next_start(&job, *after);
        let starts = std::iter::successors(next(&clock::now()), next).take(STARTS).collect();
        Some(Self { job, starts })
    }
}

pub struct ShownJob {
    pub file: PathBuf,
    pub upcoming: Upcoming,
    pub written: Written,
}

pub fn show(globals: &Globals, name: &JobName) -> Result<ShownJob> {
    let Config { settings, jobs } = config::load(globals)?;
    let file = settings.file.ok_or_else(no_jobs_file)?;
    let changed = || Failure::input("the jobs file has just changed").with_hint("try again");
    let text = JobsText::new(files::decode(&file, &files::peek(&file)?)?.0.as_bytes())?
        .ok_or_else(changed)?;
    let written = text.written(name)?;
    Ok(ShownJob { upcoming: Upcoming::find(jobs, name).ok_or_else(changed)?, file, written })
}

pub(super) fn no_jobs_file() -> Failure {
    Failure::input("there is no jobs file")
        .with_hint("`offpeak job add` or `offpeak init` makes one")
}
