//! Identifies a process, so that a later one with the same pid is not mistaken for it.

pub mod locks;

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::OnceLock;
use std::time::Duration;

use offpeak_core::model::process::{Liveness, ProcessId};
use rustix::io::Errno;
pub use rustix::process::Signal;
use rustix::process::{kill_process, test_kill_process};

use super::process_table::{self, Entry, pid};
use super::tree::Tree;

/// The number of the pid namespace that Linux boots in, which lasts until it goes down.
const FIRST_PID_NAMESPACE: &str = "4026531836";

/// Where this process is: its boot, and its namespace.
fn place() -> io::Result<&'static (String, String)> {
    static PLACE: OnceLock<(String, String)> = OnceLock::new();
    if let Some(place) = PLACE.get() {
        return Ok(place);
    }
    let boot = match process_table::boot_id() {
        Err(error)
            if matches!(
                error.kind(),
                io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied
            ) =>
        {
            ProcessId::UNKNOWN_BOOT.into()
        }
        // With a wrong boot, every other process would seem to have died with the machine.
        read => read?,
    };
    Ok(PLACE.get_or_init(|| (boot, process_table::namespace())))
}

pub fn current() -> io::Result<ProcessId> {
    place()?;
    of(std::process::id())
        .ok_or_else(|| io::Error::other("cannot read the process table (is /proc mounted?)"))
}

pub fn of(pid: u32) -> Option<ProcessId> {
    let (boot, namespace) = place().ok()?.clone();
    let process = ProcessId::new(boot, pid, process_table::find(pid)?.started);
    Some(ProcessId { namespace: Some(namespace), ..process })
}

fn may_be_of_this_boot(process: &ProcessId) -> bool {
    let is_unknown = |boot: &str| boot == ProcessId::UNKNOWN_BOOT;
    place().map_or(true, |(boot, _)| {
        process.boot == *boot || is_unknown(boot) || is_unknown(&process.boot)
    })
}

/// Whether this process's process table covers it.
fn is_visible(process: &ProcessId) -> bool {
    let is_own = |namespace| place().is_ok_and(|(_, own)| own == namespace);
    may_be_of_this_boot(process) && process.namespace.as_ref().is_none_or(is_own)
}

fn entry(process: &ProcessId) -> Option<Entry> {
    process_table::find(process.pid)
        .filter(|entry| entry.started == process.started && is_visible(process))
}

/// Whether it is certainly alive.
pub fn is_alive(process: &ProcessId) -> bool {
    entry(process).is_some_and(|entry| !entry.zombie)
}

pub fn is_suspended(process: &ProcessId) -> bool {
    entry(process).is_some_and(|entry| entry.suspended)
}

/// A process in another container is known by its lock in `state_dir`.
pub fn liveness(process: &ProcessId, state_dir: &Path) -> Liveness {
    if !is_visible(process) {
        return if locks::may_be_held(state_dir, process) {
            Liveness::Unknown
        } else {
            Liveness::Dead
        };
    }
    match process_table::find(process.pid) {
        Some(entry) if entry.started == process.started && !entry.zombie => Liveness::Alive,
        // Reading the table takes a descriptor, and it may hide other users. Asking needs neither.
        None if pid_is_in_use(process.pid) => Liveness::Unknown,
        _ => Liveness::Dead,
    }
}

/// As [`liveness`]. A job's lock is held for it by another process, which may have been killed.
pub fn job_liveness(job: &ProcessId, state_dir: &Path) -> Liveness {
    let pids = |namespace: &str| namespace.split('.').next().map(str::to_owned);
    let may_have_outlived_its_lock = || {
        let (theirs, own) =
            (job.namespace.as_deref().and_then(pids), place().ok().and_then(|(_, own)| pids(own)));
        let is_the_job = |entry: &Entry| {
            entry.started == job.started
                && !entry.zombie
                && process_table::is_seen_from_outside(entry, job.pid)
        };
        match theirs == own {
            true => pid_is_in_use(job.pid),
            false => {
                theirs.as_deref() == Some(FIRST_PID_NAMESPACE)
                    || process_table::all().iter().any(is_the_job)
            }
        }
    };
    match liveness(job, state_dir) {
        Liveness::Dead
            if !is_visible(job) && may_be_of_this_boot(job) && may_have_outlived_its_lock() =>
        {
            Liveness::Unknown
        }
        liveness => liveness,
    }
}

fn pid_is_in_use(number: u32) -> bool {
    pid(number).is_some_and(|pid| test_kill_process(pid) != Err(Errno::SRCH))
}

/// The variables that a living process began with, if this user may see them.
pub fn environment(process: &ProcessId) -> Option<Vec<(OsString, OsString)>> {
    let block = process_table::environment(process.pid).filter(|_| is_alive(process))?;
    let variable = |text: &[u8]| {
        let (name, value) = text.split_at(text.iter().position(|byte| *byte == b'=')?);
        Some((OsStr::from_bytes(name).into(), OsStr::from_bytes(&value[1..]).into()))
    };
    let variables: Vec<_> = block.split(|byte| *byte == 0).filter_map(variable).collect();
    (!variables.is_empty()).then_some(variables)
}

/// Signals the process if it still is that process, and says whether it did.
pub fn signal(process: &ProcessId, signal: Signal) -> bool {
    is_alive(process) && pid(process.pid).is_some_and(|pid| kill_process(pid, signal).is_ok())
}

/// Wakes a waiting process, so that it checks the store again. One that is not listening ignores it.
pub fn nudge(process: &ProcessId) {
    signal(process, Signal::URG);
}

/// Ends a job whose supervisor has gone: TERM, up to `grace` for it to exit, then KILL.
pub fn end_tree(process: &ProcessId, grace: Duration) {
    if entry(process).is_some() {
        Tree::of_orphan(process).end(Signal::TERM, grace, std::thread::sleep);
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Read};
    use std::os::unix::process::{CommandExt, ExitStatusExt};
    use std::process::{Command, Stdio};

    use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};

    use super::*;

    #[test]
    fn a_pid_that_now_belongs_to_another_is_never_signalled() {
        let mut child = Command::new("cat").stdin(Stdio::piped()).process_group(0).spawn().unwrap();
        let real = of(child.id()).unwrap();
        assert!(is_alive(&real));
        for stale in [
            ProcessId { started: real.started - 1, ..real.clone() },
            ProcessId { boot: "an earlier boot".into(), ..real.clone() },
        ] {
            assert!(!is_alive(&stale));
            assert!(!signal(&stale, Signal::KILL));
            end_tree(&stale, Duration::ZERO);
        }
        assert!(child.wait().unwrap().success());
    }

    #[test]
    fn a_zombie_is_not_alive() {
        let mut child = Command::new("true").spawn().unwrap();
        let id = of(child.id()).unwrap();
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        waitid(WaitId::Pid(Pid::from_child(&child)), options).unwrap();
        assert!(!is_alive(&id));
        child.wait().unwrap();
    }

    #[test]
    fn a_tree_that_ignores_term_is_killed_whole() {
        let mut child = Command::new("sh")
            .args(["-c", "trap '' TERM; sleep 600 & (sleep 600 &); echo ready; wait"])
            .stdout(Stdio::piped())
            .process_group(0)
            .spawn()
            .unwrap();
        let mut output = BufReader::new(child.stdout.take().unwrap());
        output.read_line(&mut String::new()).unwrap();
        end_tree(&of(child.id()).unwrap(), Duration::from_millis(50));
        assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGKILL));
        // The pipe closes only when every process that has it is gone.
        assert_eq!(output.read_to_end(&mut Vec::new()).unwrap(), 0);
    }
}
