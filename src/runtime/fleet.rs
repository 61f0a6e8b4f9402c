//! What a supervisor does besides its run, when its store is shared.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};

use offpeak_core::fleet::hosts::{self, HOST_HEARTBEAT};
use offpeak_core::model::clock::Awake;
use offpeak_core::model::duration::{SECOND, rough};
use offpeak_core::model::end::Report;
use offpeak_core::model::error::Fault;
use offpeak_core::model::error::{CoreError, CoreResult};
use offpeak_core::model::job::Job;
use offpeak_core::model::run::Run;
use offpeak_core::ports::fleet::Fleet;
use offpeak_core::ports::locks::Locks;
use offpeak_core::ports::transaction::Machine;

use crate::base::failure::{Failure, Kind, Result};
use crate::base::output;
use crate::os::clock;
use crate::runtime::machine::LocalMachine;
use crate::runtime::stores;

pub struct HostHeartbeat<'a> {
    machine: &'a LocalMachine,
    job: &'a Job,
    began: Awake,
    /// The host's heartbeat goes on until this is dropped. `None` if the store is not shared.
    heartbeat: Option<Sender<()>>,
}

impl<'a> HostHeartbeat<'a> {
    pub fn begin(machine: &'a LocalMachine, job: &'a Job) -> Result<Self> {
        let heartbeat = machine.settings.database.as_deref().map(|url| -> Result<_> {
            machine.with_store(|store| {
                store.connect_within(job.wait_limit.max(5 * SECOND));
                Ok(())
            })?;
            start_heartbeat(machine, url)
        });
        Ok(Self { machine, job, began: clock::awake(), heartbeat: heartbeat.transpose()? })
    }

    /// A server that is away is a wait that ran out. A result that is kept for later keeps its exit code.
    pub fn end(self, ended: CoreResult<Vec<Run>>, unrecorded: Option<Run>) -> Result<Vec<Run>> {
        match (ended, unrecorded) {
            (ended @ Ok(_), _) | (ended, None) if self.heartbeat.is_none() => Ok(ended?),
            (Ok(runs), _) => {
                if let Ok(Some(clash)) = self.machine.look(|txn| Ok(hosts::clash(txn)?)) {
                    output::warn(format_args!("{clash}; {}", hosts::RENAME));
                }
                // With no daemon, nothing else does these. The run's result stands without them.
                if !self.machine.has_daemon() {
                    let _ = self.machine.recover_runs();
                    let _ = self.machine.change(&[], |txn| Ok(hosts::check_in(txn)?));
                }
                Ok(runs)
            }
            (Err(CoreError::Store(error)), Some(run)) if error.fault != Fault::Unusable => {
                let sentence = run.sentence();
                output::warn(format_args!(
                    "{sentence}; that will be recorded later, since {error}"
                ));
                Ok(vec![run])
            }
            (Err(CoreError::Store(error)), None) if error.fault != Fault::Unusable => {
                let waited = rough(clock::awake().since(self.began));
                let message = format!("{} gave up after {waited}: {error}", self.job.name);
                Err(Failure { hint: error.hint, ..Failure::new(Kind::Failed, message) })
            }
            (Err(error), _) => Err(error.into()),
        }
    }
}

/// Shows that this host is there while the supervisor is blocked on its job.
fn start_heartbeat(machine: &LocalMachine, url: &str) -> Result<Sender<()>> {
    let (mut store, me) =
        (stores::open_server(url, &machine.settings)?, machine.identity().clone());
    let (sender, stopped) = mpsc::channel();
    let beat = move || {
        while stopped.recv_timeout(HOST_HEARTBEAT) == Err(RecvTimeoutError::Timeout) {
            // One that is missed is only the silence that it reports.
            let _ = store
                .write(|tx| tx.lock(&[]).and_then(|now| tx.put_host(&me.host, &me.process, now)));
            store.rest();
        }
    };
    let started = std::thread::Builder::new().spawn(beat);
    started.map(|_| sender).map_err(|error| Failure::cannot("start a thread", error))
}

/// `run` as it will stand once `report` is recorded.
pub fn as_ended(run: &Run, report: &Report) -> Run {
    let Report { outcome, reason, detail, exit_code, took, ended_at, .. } = report.clone();
    Run { outcome, reason, detail, exit_code, took, ended_at, ..run.clone() }
}
