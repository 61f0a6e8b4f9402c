//! The daemon's children.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io::{self, PipeWriter, Write};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::process::Command;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use offpeak_core::clock::Awake;
use offpeak_core::name::JobName;
use offpeak_core::process::ProcessId;
use offpeak_core::run::RunId;

use crate::child::GRACE;
use crate::failure::{Failure, Result};
use crate::os::{clock, detach, identity};

/// Each holds a descriptor, and macOS allows a process 256 of them.
const MOST_SPARES: usize = if cfg!(target_os = "macos") { 64 } else { 256 };

/// A supervisor that has started up ahead of a slot, and waits to be told its run. It exits when
/// this is dropped.
struct Spare {
    pid: u32,
    orders: PipeWriter,
}

pub struct Supervisors {
    /// Found once: after an upgrade the system would name the file that was deleted.
    binary: PathBuf,
    by_pid: HashMap<u32, RunId>,
    spares: Vec<Spare>,
    /// Ending an orphan takes its grace period, which must not make other jobs late.
    endings: HashMap<ProcessId, JoinHandle<()>>,
}

impl Supervisors {
    pub fn new() -> Result<Self> {
        let binary = std::env::current_exe()
            .map_err(|error| Failure::cannot("find offpeak's own binary", error))?;
        Ok(Self { binary, by_pid: HashMap::new(), spares: Vec::new(), endings: HashMap::new() })
    }

    pub fn start(&mut self, run: RunId, job: &JobName, env: &[(&str, OsString)]) -> io::Result<()> {
        let order = format!("{run} {job}\n");
        let told =
            |mut spare: Spare| spare.orders.write_all(order.as_bytes()).ok().map(|()| spare.pid);
        let pid = match self.spares.pop().and_then(told) {
            Some(pid) => pid,
            None => {
                detach::spawn(self.command(env).args([&run.to_string(), "--", job.as_str()]), None)?
            }
        };
        self.by_pid.insert(pid, run);
        Ok(())
    }

    fn command(&self, env: &[(&str, OsString)]) -> Command {
        let mut command = Command::new(&self.binary);
        command.arg("supervise").envs(env.iter().cloned());
        command
    }

    /// Starting a supervisor is most of a job's lateness, so it is done just before `count` slots
    /// fall due at `due`. Gives the time to call again, if that is still to come.
    pub fn prepare(&mut self, due: Awake, count: usize, env: &[(&str, OsString)]) -> Option<Awake> {
        let count = count.min(MOST_SPARES);
        let lead = Duration::from_millis(50 + 5 * count as u64);
        if let Some(early) = due.since(clock::awake()).checked_sub(lead) {
            self.dismiss_spares();
            return Some(clock::awake() + early);
        }
        self.spares.truncate(count);
        while self.spares.len() < count && clock::awake() < due {
            // Without a spare, a supervisor is started when it is needed.
            let (input, orders) = io::pipe().ok()?;
            let pid = detach::spawn(&mut self.command(env), Some(input.as_fd())).ok()?;
            self.spares.push(Spare { pid, orders });
        }
        None
    }

    pub fn dismiss_spares(&mut self) {
        self.spares.clear();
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
