//! Naming a process so that no later one with its pid is taken for it.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::sync::OnceLock;
use std::time::Duration;

use offpeak_core::process::ProcessId;
pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process};

use super::process_table::{self, Entry};
use super::tree::Tree;

pub fn current() -> io::Result<ProcessId> {
    of(std::process::id())
        .ok_or_else(|| io::Error::other("cannot read the process table (is /proc mounted?)"))
}

pub fn of(pid: u32) -> Option<ProcessId> {
    process_table::find(pid).map(|entry| ProcessId { boot: boot_id(), pid, started: entry.started })
}

/// Changes at each boot, and at no other time.
pub fn boot_id() -> String {
    static ID: OnceLock<String> = OnceLock::new();
    ID.get_or_init(|| process_table::boot_id().unwrap_or_else(|| "unknown".into())).clone()
}

fn entry(process: &ProcessId) -> Option<Entry> {
    process_table::find(process.pid)
        .filter(|entry| entry.started == process.started && process.boot == boot_id())
}

pub fn is_alive(process: &ProcessId) -> bool {
    entry(process).is_some_and(|entry| !entry.zombie)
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

/// Tells a waiting process to look again. One that is not listening ignores it.
pub fn nudge(process: &ProcessId) {
    signal(process, Signal::URG);
}

/// Ends a job whose supervisor has gone: TERM, up to `grace` for it to obey, then KILL.
pub fn end_tree(process: &ProcessId, grace: Duration) {
    if entry(process).is_some() {
        Tree::of_orphan(process).end(Signal::TERM, grace, std::thread::sleep);
    }
}

/// `None` for the numbers that `kill` would read as more than one process.
pub(super) fn pid(number: u32) -> Option<Pid> {
    Pid::from_raw(number.try_into().ok()?)
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Read};
    use std::os::unix::process::{CommandExt, ExitStatusExt};
    use std::process::{Command, Stdio};

    use rustix::process::{WaitId, WaitIdOptions, waitid};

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
