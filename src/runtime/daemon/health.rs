//! Tracks why a living daemon is not starting runs, and tells `status` and the channels.
//!
//! The store may be the cause, so `status` is told through a file in the state directory.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use offpeak_core::model::clock::Awake;
use offpeak_core::model::duration::{DAY, MINUTE, SECOND};
use offpeak_core::model::error::CoreResult;
use offpeak_core::model::name::JobName;
use offpeak_core::model::notice::Kind;
use offpeak_core::model::run::Outcome;
use offpeak_core::notice;

use super::supervisors::Supervisors;
use crate::base::failure::Failure;
use crate::base::files;
use crate::config::globals::Globals;
use crate::os::clock;
use crate::runtime::daemon_problem;
use crate::runtime::machine::LocalMachine;
use crate::runtime::notify::delivery;

/// Fewer failures in a row may be one killed process, which the next try makes up for.
const FAILURES_TO_TELL: u32 = 3;
/// A supervisor that holds its run after this long has started.
const PROVEN: Duration = Duration::from_secs(5);
/// One that does not after this long is stuck.
const STUCK: Duration = MINUTE;
/// Shorter outages of the store are a server's restart.
const OUTAGE_TO_TELL: Duration = Duration::from_secs(2 * 60);

/// Its age limits the notices of a daemon that fails each time its service manager starts it.
fn outage_file(state_dir: &Path) -> PathBuf {
    state_dir.join("daemon.outage-told")
}

struct Outage {
    since: Awake,
    next_notice_at: Awake,
}

#[derive(Default)]
pub struct Health {
    /// For each job whose supervisors fail before it starts: how often in a row, and the last cause.
    failing: BTreeMap<JobName, (u32, String)>,
    has_started_one: bool,
    /// Whether the store has been told that supervisors fail. An earlier daemon may have told it.
    is_stall_stored: Option<bool>,
    outage: Option<Outage>,
    /// The content of the problem file.
    published: Option<String>,
}

impl Health {
    pub fn new(state_dir: &Path) -> Self {
        let _ = fs::remove_file(daemon_problem::file(state_dir));
        Self::default()
    }

    pub fn supervisor_failed(&mut self, job: &JobName, cause: String) {
        let (count, last) = self.failing.entry(job.clone()).or_default();
        (*count, *last) = (*count + 1, cause);
    }

    pub fn supervisor_started(&mut self, job: &JobName) {
        self.has_started_one = true;
        self.failing.remove(job);
    }

    /// Checks that the supervisors which have not exited have taken their runs.
    pub fn check_living(
        &mut self,
        machine: &LocalMachine,
        supervisors: &mut Supervisors,
    ) -> CoreResult<()> {
        let now = clock::awake();
        for child in supervisors.children().filter(|child| !child.is_proven) {
            let age = now.since(child.started_at);
            if age < PROVEN {
                continue;
            }
            let run = machine.look(|txn| Ok(txn.tx.run(child.run)?))?;
            child.is_proven = run.is_none_or(|run| !run.is_open() || run.supervisor.is_some());
            if child.is_proven {
                self.supervisor_started(&child.job);
            } else if age >= STUCK {
                let cause = "is stuck before its run, perhaps in reading an `env_file`".into();
                self.failing.insert(child.job.clone(), (FAILURES_TO_TELL, cause));
            }
        }
        Ok(())
    }

    pub fn next_look_at(&self) -> Option<Awake> {
        (!self.failing.is_empty() || self.published.is_some()).then(|| clock::awake() + SECOND)
    }

    /// Call it after each round in which the store worked.
    pub fn report(&mut self, machine: &LocalMachine, globals: &Globals) -> CoreResult<()> {
        for job in self.failing.keys().cloned().collect::<Vec<_>>() {
            let open = machine.look(|txn| Ok(txn.tx.open_runs(Some(&job))?))?;
            if open.iter().all(|run| run.outcome != Outcome::Pending) {
                self.failing.remove(&job);
            }
        }
        let stalled = self.failing.iter().find(|(_, (count, _))| *count >= FAILURES_TO_TELL);
        let problem = stalled.map(|(job, (_, cause))| format!("the supervisor of {job} {cause}"));
        let is_stalled = problem.is_some();
        let is_known = is_stalled || self.has_started_one && self.failing.is_empty();
        if is_known && self.is_stall_stored != Some(is_stalled) {
            machine.change(&[], |txn| Ok(notice::stalled_daemon(txn, problem.as_deref())?))?;
            (self.is_stall_stored, self.has_started_one) = (Some(is_stalled), false);
        }
        self.publish(machine.state_dir(), problem);
        let was_told = self.outage.take().is_some_and(|it| it.next_notice_at.since(it.since) > DAY);
        if fs::remove_file(outage_file(machine.state_dir())).is_ok() || was_told {
            let text = "the daemon can use its store again";
            delivery::send_unstored(globals, &machine.settings, Kind::Recovered, text);
        }
        Ok(())
    }

    /// Call it after each round that failed.
    pub fn store_failed(&mut self, machine: &LocalMachine, globals: &Globals, failure: &Failure) {
        self.publish(machine.state_dir(), Some(failure.message.clone()));
        let now = clock::awake();
        let outage =
            self.outage.get_or_insert(Outage { since: now, next_notice_at: now + OUTAGE_TO_TELL });
        if outage.next_notice_at <= now {
            outage.next_notice_at = now + DAY + MINUTE;
            let _ = files::write_private(&outage_file(machine.state_dir()), b"");
            tell_of_outage(machine, globals, failure);
        }
    }

    fn publish(&mut self, state_dir: &Path, problem: Option<String>) {
        let path = daemon_problem::file(state_dir);
        // In place, so that a full disk still leaves an empty file.
        let written = match &problem {
            _ if problem == self.published => return,
            Some(problem) => files::write_private(&path, problem.as_bytes()),
            None => fs::remove_file(&path),
        };
        if written.is_ok() || problem.is_none() || path.exists() {
            self.published = problem;
        }
    }
}

/// For a daemon that exits at its start, because of its store. It tells once a day.
pub fn cannot_start(machine: &LocalMachine, globals: &Globals, failure: &Failure) {
    let path = outage_file(machine.state_dir());
    let is_told = path.metadata().is_ok_and(|file| files::age(&file).is_some_and(|age| age < DAY));
    if !is_told
        && !machine.settings.policy.audience.is_empty()
        && files::write_private(&path, b"").is_ok()
    {
        tell_of_outage(machine, globals, failure);
    }
}

fn tell_of_outage(machine: &LocalMachine, globals: &Globals, failure: &Failure) {
    let text = format!("the daemon is not starting runs: {}", failure.message);
    delivery::send_unstored(globals, &machine.settings, Kind::StalledDaemon, &text);
}
