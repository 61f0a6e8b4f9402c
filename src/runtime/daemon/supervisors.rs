//! The daemon's children.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::fd::AsFd;
use std::process::{Command, ExitStatus};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use offpeak_core::model::cause::RunId;
use offpeak_core::model::clock::Awake;
use offpeak_core::model::name::JobName;
use offpeak_core::model::process::ProcessId;
use offpeak_core::model::queue::RequestId;
use offpeak_core::model::text::printable;

use super::journal::Journal;
use crate::base::failure::{Failure, Result};
use crate::os::{binary, clock, detach, identity};

pub struct Child {
    pub run: RunId,
    pub job: JobName,
    pub started_at: Awake,
    /// Whether it has been seen to hold its run.
    pub is_proven: bool,
}

/// A supervisor that has exited.
pub struct Exited {
    pub run: RunId,
    pub job: JobName,
    /// How it failed, in words that follow "the supervisor".
    pub failure: Option<String>,
}

pub struct Supervisors {
    by_pid: HashMap<u32, Child>,
    /// The stderr of them all. They may outlive the daemon, so they must not hold its own stderr
    /// open. Neither end blocks.
    stderr: (PipeReader, PipeWriter),
    /// The latest line there that was no hint, until an exit is explained with it.
    last_said: Option<String>,

    /// Ending an orphan takes its grace period, which must not make other jobs late.
    endings: HashMap<ProcessId, JoinHandle<()>>,
}

impl Supervisors {
    pub fn new() -> Result<Self> {
        let pipe = || -> io::Result<_> {
            let (reader, writer) = io::pipe()?;
            rustix::io::ioctl_fionbio(&reader, true)?;
            rustix::io::ioctl_fionbio(&writer, true)?;
            Ok((reader, writer))
        };
        Ok(Self {
            by_pid: HashMap::new(),
            stderr: pipe().map_err(|error| Failure::cannot("make a pipe", error))?,
            last_said: None,

            endings: HashMap::new(),
        })
    }

    pub fn start(
        &mut self,
        run: RunId,
        job: &JobName,
        request: Option<RequestId>,
        env: &[(&str, OsString)],
    ) -> io::Result<()> {
        let mut command = Command::new(binary::for_child());
        command.args(["supervise", &run.to_string()]);
        command.args(request.map(|request| format!("--request={request}")));
        command.args(["--", job.as_str()]).envs(env.iter().cloned());
        let pid = detach::spawn(&mut command, None, self.stderr.1.as_fd())?;
        self.by_pid.insert(
            pid,
            Child { run, job: job.clone(), started_at: clock::awake(), is_proven: false },
        );
        Ok(())
    }

    /// Leaves the running supervisors to themselves.
    pub fn forget(&mut self) {
        self.by_pid.clear();
    }

    /// The supervisors that have exited since the last call. What any has said goes in the journal.
    pub fn collect(&mut self, journal: &Journal) -> Vec<Exited> {
        let ended = detach::reap();
        let mut said = Vec::new();
        // It ends with `WouldBlock`, and keeps what it has read.
        let _ = self.stderr.0.read_to_end(&mut said);
        for line in String::from_utf8_lossy(&said).lines().filter(|line| !line.trim().is_empty()) {
            let line = printable(line);
            journal.write(format_args!("a supervisor says: {line}"));
            if !line.starts_with("hint:") && !line.starts_with("note:") {
                self.last_said = Some(line.trim_start_matches("error: ").into());
            }
        }
        let exited = ended.into_iter().filter_map(|(pid, status)| {
            let Child { run, job, .. } = self.by_pid.remove(&pid)?;
            Some(Exited { run, job, failure: failure(status, self.last_said.as_deref()) })
        });
        let exited: Vec<_> = exited.collect();
        self.last_said.take_if(|_| !exited.is_empty());
        exited
    }

    pub fn children(&mut self) -> impl Iterator<Item = &mut Child> {
        self.by_pid.values_mut()
    }

    pub fn processes(&self) -> Vec<ProcessId> {
        self.by_pid.keys().copied().filter_map(identity::of).collect()
    }

    pub fn count(&self) -> usize {
        self.by_pid.len()
    }

    pub fn end_orphan(&mut self, orphan: ProcessId, grace: Duration) {
        self.endings.retain(|_, ending| !ending.is_finished());
        if !self.endings.contains_key(&orphan) {
            let target = orphan.clone();
            // If no thread can be had, the next tick asks again.
            let ending = thread::Builder::new().spawn(move || identity::end_tree(&target, grace));
            self.endings.extend(ending.ok().map(|ending| (orphan, ending)));
        }
    }
}

fn failure(status: ExitStatus, said: Option<&str>) -> Option<String> {
    match (status.code(), said) {
        (Some(0), _) => None,
        (Some(code), Some(said)) => Some(format!("exited {code}: {said}")),
        (Some(code), None) => Some(format!("exited {code}")),
        (None, _) => Some(format!("was killed ({status})")),
    }
}
