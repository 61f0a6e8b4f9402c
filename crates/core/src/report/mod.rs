//! What the store says, put together for a person. Everything here only reads.

mod agents;
mod concern;
mod digest;
mod explanation;
mod next_step;
pub mod outline;
mod overview;
mod slots;
mod story;
mod waiting;
mod watch;

use std::borrow::Cow;

use jiff::Timestamp;

pub use self::agents::AgentStatus;
pub use self::concern::{Concern, Fix, Level, Topic};
pub use self::digest::{Digest, LeftOut, Problem, Work, by_cost, digest};
pub use self::explanation::{Cause, Explanation, When, explain, explain_run};
pub use self::next_step::settle as settle_card;
pub use self::overview::{JobState, Keeper, Open, Overview, PoolState, open_runs, overview};
pub use self::slots::{LastAttempts, SlotState, loss, slots_within};
pub use self::story::summary as state_in_words;
pub use self::waiting::{Waiter, waiters};
pub use self::watch::DaemonHistory;
use crate::advice;
use crate::model::fleet::Host;
use crate::model::job::Job;
use crate::model::name::JobName;
use crate::model::run::Outcome;
use crate::model::zone::Zone;
use crate::ports::records::Pause;
use crate::ports::transaction::Transaction;

/// The outcomes that mark a job as failing until it next succeeds. The store has an index of them.
pub const FAILURES: &[Outcome] = &[Outcome::Failed, Outcome::TimedOut, Outcome::Interrupted];

/// What a report needs to know beside the store.
#[derive(Clone, Copy)]
pub struct Scene<'a> {
    /// In name order.
    pub jobs: &'a [Job],
    /// The zone in which sentences give times.
    pub zone: &'a Zone,
    pub has_daemon: bool,
    /// Why the jobs file on disk cannot be used.
    pub broken_file: Option<&'a str>,
}

impl<'a> Scene<'a> {
    pub fn job(&self, name: &JobName) -> Option<&'a Job> {
        self.jobs.binary_search_by(|job| job.name.cmp(name)).ok().map(|index| &self.jobs[index])
    }
}

/// A name as one word of a command that the reader may paste into a shell.
pub fn word(name: &str) -> Cow<'_, str> {
    match name.chars().all(|letter| letter.is_alphanumeric() || "-_./:".contains(letter)) {
        true => name.into(),
        false => shlex::try_quote(name).unwrap_or(name.into()),
    }
}

/// Whether `job` is left to this host's daemon: it may run here, and on no other living host.
fn depends_on_this_host(txn: &Transaction<'_>, job: &Job, hosts: &[Host]) -> bool {
    let here = &txn.me().host;
    let covers =
        |host: &Host| host.name != *here && !host.is_lost(txn.now) && job.runs_on(&host.name);
    job.runs_on(here) && !hosts.iter().any(covers)
}

/// When the schedule next starts `job`, given its quiet hours and the pauses. `None` if never.
pub fn next_start(job: &Job, pauses: &[Pause], now: Timestamp) -> Option<Timestamp> {
    let mut covering = pauses.iter().filter(|pause| pause.covers(&job.name, now));
    let from = covering.try_fold(now, |from, pause| Some(from.max(pause.until?)))?;
    advice::next_start(job, from)
}
