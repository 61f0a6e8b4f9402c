//! What the daemon's loop asks of this machine.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use offpeak_core::daemon::JobsFile;
use offpeak_core::daemon::probes::{Destination, StreamId};
use offpeak_core::daemon::pruning::Scope;
use offpeak_core::daemon::serve::{Host, Inputs};
use offpeak_core::model::cause::RunId;
use offpeak_core::model::clock::Awake;
use offpeak_core::model::error::CoreResult;
use offpeak_core::model::job::Job;
use offpeak_core::model::name::JobName;
use offpeak_core::model::process::ProcessId;
use offpeak_core::model::queue::RequestId;
use offpeak_core::model::run::{Outcome, Run};
use offpeak_core::model::text::counted;
use offpeak_core::network::Verdict;
use offpeak_core::notice;
use offpeak_core::ports::transaction::Machine;

use super::state_dir::StoreFiles;
use super::{Daemon, RoundError, health};
use crate::base::failure::Kind;
use crate::config;
use crate::os::alarm::Wake;
use crate::os::signals::{Event, Signal};
use crate::os::{clock, identity};
use crate::runtime::housekeeping;
use crate::runtime::notify::ping::Pinger;

/// How long running jobs are given when the daemon stops. They go on afterwards, under their supervisors.
const GRACE: Duration = Duration::from_secs(3);

impl Host for Daemon<'_> {
    type Error = RoundError;

    fn machine(&self) -> &dyn Machine {
        &self.machine
    }

    fn has_store(&self) -> bool {
        self.is_store_there()
    }

    fn inputs(&mut self) -> Result<Inputs, RoundError> {
        self.check_state_dir()?;
        self.put_loaded_in_force()?;
        Ok(Inputs { file: self.file.clone(), store_generation: self.store_generation })
    }

    fn loaded(&mut self, file: &JobsFile, is_start: bool) -> Result<(), RoundError> {
        let (jobs, settings) = (counted(file.jobs.len() as u64, "job"), &self.machine.settings);
        let changes = std::mem::take(&mut self.changes);
        if is_start {
            (self.has_started, self.store_files) = (true, StoreFiles::of(settings));
            let path = settings.file.as_deref().unwrap_or(&settings.state_dir);
            self.journal.write(format_args!("started: {jobs} from {}{changes}", path.display()));
        } else {
            self.journal.write(format_args!("reloaded: {jobs}{changes}"));
        }
        changes.warnings().for_each(|text| self.journal.write(format_args!("warning: {text}")));
        self.edits.set_in_store(false);
        if !self.edits.is_refused() {
            self.machine.change(&[], |txn| Ok(notice::file_in_force(txn)?))?;
        }
        Ok(())
    }

    fn store_replaced(&mut self) {
        self.journal.write("the store has been replaced, or has gone back; starting afresh");
        self.is_store_replaced = true;
        self.supervisors.forget();
    }

    fn after_round(&mut self) -> Result<Option<Awake>, RoundError> {
        self.record_news()?;
        self.health.check_living(&self.machine, &mut self.supervisors)?;
        self.health.report(&self.machine, self.globals)?;
        let say = |news: &str| self.journal.write(news);
        let notices_at = self.notices.attend(&self.machine, self.globals, say)?;
        self.journal.all_is_well();
        Ok([notices_at, self.health.next_look_at()].into_iter().flatten().min())
    }

    fn round_failed(&mut self, trouble: RoundError) -> Result<(), RoundError> {
        match &trouble {
            RoundError::Fatal(_) => Err(trouble),
            // A server may be away at boot; anything else that is wrong at the start needs a person.
            RoundError::Lasting(failure) if !self.has_started => {
                if failure.kind == Kind::Store {
                    health::cannot_start(&self.machine, self.globals, failure);
                }
                Err(trouble)
            }
            RoundError::Lasting(failure) | RoundError::Passing(failure) => {
                self.journal.trouble(failure);
                self.health.store_failed(&self.machine, self.globals, failure);
                Ok(())
            }
        }
    }

    fn start_supervisor(&mut self, run: RunId, job: &JobName, request: Option<RequestId>) -> bool {
        let env = config::supervisor_env(self.globals, &self.machine.settings);
        let started = self.supervisors.start(run, job, request, &env);
        match &started {
            Ok(()) => self.journal.write(format_args!("{job} is due (run {run})")),
            Err(error) => {
                self.journal.write(format_args!("cannot start a supervisor for {job}: {error}"));
                self.health.supervisor_failed(job, format!("cannot be started: {error}"));
            }
        }
        started.is_ok()
    }

    fn collect_supervisors(&mut self) -> Vec<RunId> {
        let exited = self.supervisors.collect(&self.journal);
        let has_store = !exited.is_empty() && self.has_store();
        for exit in &exited {
            let Some(cause) = &exit.failure else {
                self.health.supervisor_started(&exit.job);
                continue;
            };
            self.journal.write(format_args!("the supervisor of {} {cause}", exit.job));
            // A run that had started is recorded as interrupted, which has a notice of its own.
            let run = || self.machine.look(|txn| Ok(txn.tx.run(exit.run)?)).ok().flatten();
            if has_store && run().is_none_or(|run| run.outcome == Outcome::Pending) {
                self.health.supervisor_failed(&exit.job, cause.clone());
            }
        }
        let runs: Vec<_> = exited.iter().map(|exit| exit.run).collect();
        if has_store {
            // The round that follows reports a store that fails.
            let _ = self.journal.results(&self.machine, &runs);
        }
        runs
    }

    fn has_supervisors(&self) -> bool {
        self.supervisors.count() > 0
    }

    fn supervisors(&self) -> Vec<ProcessId> {
        self.supervisors.processes()
    }

    fn stop_supervisor(&mut self, supervisor: &ProcessId) {
        identity::signal(supervisor, Signal::TERM);
        identity::signal(supervisor, Signal::CONT);
    }

    fn set_wakeup(&mut self, at: Option<Timestamp>) {
        self.wakeup.set(at, &self.journal);
    }

    fn end_orphan(&mut self, job: ProcessId, grace: Duration) {
        self.supervisors.end_orphan(job, grace);
    }

    fn set_probes(&mut self, streams: &BTreeMap<StreamId, Destination>) {
        self.streams.set(streams);
    }

    fn probe_results(&mut self) -> Vec<(StreamId, Verdict)> {
        self.streams.results()
    }

    fn prune(&mut self) -> CoreResult<u64> {
        housekeeping::prune(&self.machine, Scope::Routine).map(|pruned| pruned.runs)
    }

    fn observe(&mut self, job: Option<&Job>, run: &Run) {
        if !run.is_held_at_a_gate() {
            self.journal.run(run);
        }
        if let Some(url) = job.and_then(|job| job.ping.as_ref()) {
            Pinger::new(url).observe(&self.machine, run);
        }
    }

    fn say(&mut self, news: &str) {
        self.journal.write(news);
    }

    async fn rest_until(&mut self, wake_at: Awake) -> Option<Duration> {
        let looks = [self.edits.next_look_at(), self.upgrade.next_trial_at(), self.ends_at];
        let wake_at = looks.into_iter().flatten().fold(wake_at, Awake::min);
        match self.alarm.wait(&self.signals, wake_at.since(clock::awake())) {
            _ if self.ends_at.take_if(|end| *end <= clock::awake()).is_some() => {
                return Some(GRACE);
            }
            Wake::Signal(Event::Stop(_)) => return Some(GRACE),
            Wake::FileChanged if self.is_source_changed() => self.read_files(),
            Wake::Signal(Event::Hangup) => self.read_files(),
            Wake::ClockChanged if clock::host_zone() != self.host_zone => self.read_files(),
            _ => {}
        }
        None
    }

    fn must_restart(&mut self) -> bool {
        self.follow_edits();
        self.is_upgrading = self.is_upgraded();
        self.is_upgrading
    }
}
