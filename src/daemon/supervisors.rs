//! The daemon's children.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::process::Command;
use std::thread::{self, JoinHandle};

use offpeak_core::name::JobName;
use offpeak_core::process::ProcessId;
use offpeak_core::run::RunId;

use crate::child::GRACE;
use crate::failure::{Failure, Result};
use crate::os::{detach, identity};

pub struct Supervisors {
    /// Found once: after an upgrade the system would name the file that was deleted.
    binary: PathBuf,
    by_pid: HashMap<u32, RunId>,
    /// Ending an orphan takes its grace period, which must not make other jobs late.
    endings: HashMap<ProcessId, JoinHandle<()>>,
}

impl Supervisors {
    pub fn new() -> Result<Self> {
        let binary = std::env::current_exe()
            .map_err(|error| Failure::cannot("find offpeak's own binary", error))?;
        Ok(Self { binary, by_pid: HashMap::new(), endings: HashMap::new() })
    }

    pub fn start(&mut self, run: RunId, job: &JobName, env: &[(&str, OsString)]) -> io::Result<()> {
        let mut command = Command::new(&self.binary);
        command.args(["supervise", &run.to_string(), "--", job.as_str()]).envs(env.iter().cloned());
        self.by_pid.insert(detach::spawn(&mut command)?, run);
        Ok(())
    }

    /// The runs whose supervisors have exited since the last call.
    pub fn collect(&mut self) -> Vec<RunId> {
        detach::reap().into_iter().filter_map(|(pid, _)| self.by_pid.remove(&pid)).collect()
    }

    pub fn runs(&self) -> impl Iterator<Item = RunId> {
        self.by_pid.values().copied()
    }

    pub fn end_orphan(&mut self, orphan: ProcessId) {
        self.endings.retain(|_, ending| !ending.is_finished());
        if !self.endings.contains_key(&orphan) {
            let target = orphan.clone();
            // If no thread can be had, the next tick asks again.
            let ending = thread::Builder::new().spawn(move || identity::end_tree(&target, GRACE));
            self.endings.extend(ending.ok().map(|ending| (orphan, ending)));
        }
    }
}
