//! The daemon's loop. The binary and playback each give it a [`Host`].
//!
//! It is `async` only so that it can share a virtual clock. The real host blocks, and never yields.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use jiff::Timestamp;

use super::JobsFile;
use super::digest_watch::DigestWatch;
use super::dispatcher::Dispatcher;
use super::probes::{Destination, StreamId};
use super::pruning::Scope;
use super::shutdown::Shutdown;
use super::stale_watch::StaleWatch;
use crate::fleet::agreement;
use crate::model::cause::RunId;
use crate::model::clock::Awake;
use crate::model::duration::{HOUR, MINUTE, SECOND};
use crate::model::error::{CoreError, CoreResult};
use crate::model::job::Job;
use crate::model::name::JobName;
use crate::model::process::ProcessId;
use crate::model::queue::RequestId;
use crate::model::run::Run;
use crate::network::Verdict;
use crate::ports::records::EventKind;
use crate::ports::transaction::{Machine, look};

/// The rest between tries while the store cannot be used.
const RETRY: Duration = Duration::from_secs(2);

/// What the daemon works with in one round.
pub struct Inputs {
    /// The jobs file in force. Another `Rc` is an edit.
    pub file: Rc<JobsFile>,
    /// Goes up whenever the store is replaced.
    pub store_generation: u64,
}

/// What the daemon asks of the world, real or simulated.
#[allow(async_fn_in_trait, reason = "the daemon does not move between threads")]
pub trait Host {
    type Error: From<CoreError>;

    fn machine(&self) -> &dyn Machine;
    /// While the store is missing it must not be opened, which would make an empty one.
    fn has_store(&self) -> bool {
        true
    }

    /// Whether to stop at once, so that a new program can take its place. It is asked before each round.
    fn must_restart(&mut self) -> bool {
        false
    }
    /// Catches up with its files, at the start of a round.
    fn inputs(&mut self) -> Result<Inputs, Self::Error>;
    /// Hears that the store has taken in the file, at the start or after an edit.
    fn loaded(&mut self, file: &JobsFile, is_start: bool) -> Result<(), Self::Error>;
    /// Hears that what it knew of the store no longer holds, as after a restore.
    fn store_replaced(&mut self) {}
    /// Does its own work after a round that went well, and says when it next has any.
    fn after_round(&mut self) -> Result<Option<Awake>, Self::Error> {
        Ok(None)
    }
    /// Hears that a round failed. An error ends the daemon.
    fn round_failed(&mut self, error: Self::Error) -> Result<(), Self::Error>;

    /// Says whether it could.
    fn start_supervisor(&mut self, run: RunId, job: &JobName, request: Option<RequestId>) -> bool;
    /// The runs whose supervisors have exited since the last call.
    fn collect_supervisors(&mut self) -> Vec<RunId>;
    fn has_supervisors(&self) -> bool;
    /// Those that it has started, and that have not been collected.
    fn supervisors(&self) -> Vec<ProcessId>;
    /// Sends TERM to a supervisor, which ends its job.
    fn stop_supervisor(&mut self, supervisor: &ProcessId);
    /// Ends a job that has no supervisor, without waiting for it.
    fn end_orphan(&mut self, job: ProcessId, grace: Duration);

    /// Starts the streams that are new, and stops those that are not among these.
    fn set_probes(&mut self, streams: &BTreeMap<StreamId, Destination>);
    /// What the streams have found since the last call. A stream ends with `Reachable`.
    fn probe_results(&mut self) -> Vec<(StreamId, Verdict)>;

    /// Has a sleeping machine woken at this time, in place of the last one given.
    fn set_wakeup(&mut self, at: Option<Timestamp>);

    /// Deletes some old history, and says how many runs that was.
    fn prune(&mut self) -> CoreResult<u64>;
    /// Hears of a run that has ended with no supervisor, or waits for something new.
    fn observe(&mut self, job: Option<&Job>, run: &Run);
    fn say(&mut self, news: &str);

    /// Sleeps until `wake_at`, a nudge, or any news for the calls above. If the daemon is to stop,
    /// gives the time that running jobs get to end.
    async fn rest_until(&mut self, wake_at: Awake) -> Option<Duration>;
}

/// Works until it is told to stop.
pub async fn serve<H: Host>(host: &mut H) -> Result<(), H::Error> {
    let mut daemon = Daemon::default();
    let mut grace = None;
    while grace.is_none() && !host.must_restart() {
        let worked = daemon.work(host);
        daemon.prune_if_due(host, worked.is_err());
        let wake_at = match worked {
            Ok(wake_at) => wake_at,
            Err(error) => {
                // Nothing can start, perhaps for hours.
                host.machine().power().keep_awake(false);
                host.round_failed(error).map(|()| host.machine().reading().awake + RETRY)?
            }
        };
        grace = host.rest_until(wake_at).await;
    }
    host.set_wakeup(None);
    host.set_probes(&BTreeMap::new());
    if grace.is_some() && host.machine().power().is_shutting_down() {
        daemon.end_jobs(host).await;
    }
    daemon.stop(host, grace.unwrap_or_default()).await;
    host.machine().power().keep_awake(false);
    Ok(())
}

#[derive(Default)]
struct Daemon {
    /// `None` until the store has been reached, and again once it has been replaced.
    dispatcher: Option<Dispatcher>,
    /// The file that the store has taken in.
    file: Option<Rc<JobsFile>>,
    store_generation: u64,
    prunes_at: Awake,
    stale_watch: StaleWatch,
    digest_watch: DigestWatch,
    /// While the store fails the disk may be full, so it prunes sooner.
    prunes_in_trouble_at: Awake,
    prune_error: Option<String>,
}

impl Daemon {
    /// Does what is due, and says when to look again.
    fn work<H: Host>(&mut self, host: &mut H) -> Result<Awake, H::Error> {
        let (exited, found) = (host.collect_supervisors(), host.probe_results());
        if let Some(dispatcher) = &mut self.dispatcher {
            exited.into_iter().for_each(|run| dispatcher.supervisor_exited(run));
            let now = host.machine().reading().awake;
            found
                .into_iter()
                .for_each(|(stream, verdict)| dispatcher.hear_probe(stream, verdict, now));
        }
        let (dispatcher, file) = self.load(host)?;
        let tick = dispatcher.tick(host.machine())?;
        host.machine().power().keep_awake(tick.keeps_awake);
        tick.news.iter().for_each(|news| host.say(news));
        for (run, job) in &tick.dispatch {
            if !host.start_supervisor(*run, job, dispatcher.request_of(*run)) {
                dispatcher.supervisor_exited(*run);
            }
        }
        host.set_probes(dispatcher.streams());
        host.set_wakeup(tick.wakeup);
        for run in &tick.changed {
            let written = file.job(&run.job);
            // A queued run may have a `ping` of its own, which hears only of its end.
            let request = run.request().filter(|_| !run.is_open());
            let own = request.and_then(|it| host.machine().queued_job(it, written).ok()?);
            host.observe(own.as_ref().or(written), run);
        }
        tick.overdue.into_iter().for_each(|(job, grace)| host.end_orphan(job, grace));
        dispatcher.sweep(host.machine())?.iter().for_each(|news| host.say(news));
        let settled_at = dispatcher.settled_at();
        let digest_at = self.digest_watch.check(host.machine(), &file, settled_at)?;
        let stale_at = self.stale_watch.check(host.machine(), &file)?;
        Ok([digest_at, stale_at, host.after_round()?]
            .into_iter()
            .flatten()
            .fold(tick.wake_at, Awake::min))
    }

    /// Has the store take in the file in force, if it has not.
    fn load<H: Host>(&mut self, host: &mut H) -> Result<(&mut Dispatcher, Rc<JobsFile>), H::Error> {
        let Inputs { file, store_generation } = host.inputs()?;
        if let Some(dispatcher) = &self.dispatcher
            && (store_generation != self.store_generation
                || dispatcher.is_ahead_of_store(host.machine())?)
        {
            // The cursors and run ids in memory belong to the old store.
            self.dispatcher = None;
            host.set_probes(&BTreeMap::new());
            host.store_replaced();
        }
        self.store_generation = store_generation;
        let is_start = self.dispatcher.is_none();
        let is_edit = self.file.as_ref().is_none_or(|loaded| !Rc::ptr_eq(loaded, &file));
        let dispatcher = match self.dispatcher.take() {
            Some(dispatcher) => self.dispatcher.insert(dispatcher),
            None => {
                if self.file.is_none() {
                    require_agreement(host.machine(), &file)?;
                }
                self.dispatcher.insert(Dispatcher::start(host.machine(), file.clone())?)
            }
        };
        if is_edit && !is_start {
            dispatcher.reload(host.machine(), file.clone())?;
        }
        if is_edit || is_start {
            self.file = Some(file.clone());
            self.stale_watch = StaleWatch::new(host.machine(), &file);
            self.digest_watch = DigestWatch::default();
            host.loaded(&file, is_start)?;
        }
        Ok((dispatcher, file))
    }

    fn prune_if_due(&mut self, host: &mut impl Host, is_in_trouble: bool) {
        let now = host.machine().reading().awake;
        let due_at = if is_in_trouble { self.prunes_in_trouble_at } else { self.prunes_at };
        if now < due_at || !host.has_store() {
            return;
        }
        let pruned = host.prune();
        let rest = match &pruned {
            Ok(runs) if *runs < Scope::Routine.most() => HOUR,
            Ok(_) => SECOND,
            Err(_) => MINUTE,
        };
        self.prunes_at = now + rest;
        if is_in_trouble {
            self.prunes_in_trouble_at = now + rest.min(MINUTE);
            return;
        }
        let error = pruned.err().map(|error| error.to_string());
        if let Some(error) = error.as_ref().filter(|_| error != self.prune_error) {
            host.say(&format!("cannot prune the history: {error}"));
        }
        self.prune_error = error;
    }

    /// Stops every job and waits for its end, which holds up the machine's shutdown.
    async fn end_jobs(&self, host: &mut impl Host) {
        let file = self.file.clone().unwrap_or_default();
        let mut shutdown = Shutdown::begin(host.machine(), &file);
        host.say("the machine is shutting down; stopping the running jobs");
        loop {
            host.collect_supervisors();
            let step = shutdown.step(host.machine(), host.has_store(), host.supervisors());
            step.supervisors.iter().for_each(|supervisor| host.stop_supervisor(supervisor));
            step.orphans.into_iter().for_each(|(job, grace)| host.end_orphan(job, grace));
            let Some(wake_at) = step.next_at else { return };
            host.rest_until(wake_at).await;
        }
    }

    /// Starts nothing more, and gives the jobs that are running up to `grace` to end.
    async fn stop(&self, host: &mut impl Host, grace: Duration) {
        let began = host.machine().reading().awake;
        let mut is_hurried = false;
        while let Some(dispatcher) = self.dispatcher.as_ref().filter(|_| host.has_store()) {
            host.collect_supervisors();
            let now = host.machine().reading().awake;
            let is_over = is_hurried || now.since(began) >= grace || !host.has_supervisors();
            let leave = || {
                // A run that fell due a moment ago may be about to pass its gates.
                if is_over || now.since(began) >= SECOND / 2 {
                    dispatcher.release_all(host.machine())?;
                }
                if is_over {
                    dispatcher.record(host.machine(), EventKind::Stopped, "")
                } else {
                    Ok(())
                }
            };
            if leave().inspect_err(|error| host.say(&error.to_string())).is_err() || is_over {
                return;
            }
            is_hurried = host.rest_until(now + SECOND / 4).await.is_some();
        }
    }
}

/// A daemon does not start with a file that disagrees with the database. After an edit, only the
/// jobs that it touches stop.
fn require_agreement(machine: &dyn Machine, file: &JobsFile) -> CoreResult<()> {
    if !machine.identity().shares_store {
        return Ok(());
    }
    let disputes = look(machine, &file.policy, |txn| Ok(agreement::disputes(txn.tx, txn.policy)?))?;
    disputes.into_iter().next().map_or(Ok(()), |(_, error)| Err(error.into()))
}
