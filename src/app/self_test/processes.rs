//! The tests that start, watch and end real processes.

use std::fs;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use offpeak_core::model::process::{Liveness, ProcessId};
use serde_json::Value;

use super::{Seen, require, unavailable, wait_for};
use crate::os::binary;
use crate::os::identity::{self, Signal};

/// A child that is killed if its test ends first.
struct Spawned(Child);

impl Spawned {
    fn of(command: &mut Command) -> Seen<Self> {
        Ok(Self(command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?))
    }
}

impl Drop for Spawned {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// offpeak itself, with nothing of the user's environment.
fn offpeak(scratch: &Path, words: &[&str]) -> Command {
    let mut command = Command::new(binary::for_child());
    command.args(words).current_dir(scratch).env_clear().env("PATH", "/usr/bin:/bin");
    command.env("HOME", scratch).env("OFFPEAK_STATE_DIR", scratch.join("state"));
    command.env("OFFPEAK_HOST", "self-test").env("OFFPEAK_KEEP_AWAKE", "0");
    command
}

/// The `outcome` and `reason` of each of a job's runs, sorted.
fn history(scratch: &Path, job: &str) -> Seen<Vec<String>> {
    let output = offpeak(scratch, &["history", job, "--json"]).output()?;
    require(output.status.success(), String::from_utf8_lossy(&output.stderr).trim())?;
    let runs: Vec<Value> = serde_json::from_slice(&output.stdout)?;
    let words =
        |run: &Value| ["outcome", "reason"].map(|it| run[it].as_str().unwrap_or("-")).join(" ");
    let mut rows: Vec<_> = runs.iter().map(words).collect();
    rows.sort();
    Ok(rows)
}

/// The pid that a job has written to `file`, once the line is whole.
fn pid_in(file: &Path) -> Option<u32> {
    fs::read_to_string(file).ok()?.strip_suffix('\n')?.parse().ok()
}

pub fn identity(scratch: &Path) -> Seen {
    let me = identity::current()?;
    let mut child = Spawned::of(Command::new("/bin/sleep").arg("60"))?;
    let id = identity::of(child.0.id()).ok_or("a child is not in the process table")?;
    require(identity::is_alive(&id), "a living child is taken for dead")?;
    require(id.started >= me.started, "a child seems older than its parent")?;
    let earlier = ProcessId { started: id.started.wrapping_sub(1), ..id.clone() };
    require(!identity::is_alive(&earlier), "an earlier process with the same pid seems alive")?;
    identity::signal(&id, Signal::STOP);
    wait_for("a stopped child shows as stopped", || identity::is_suspended(&id).then_some(()))?;
    identity::signal(&id, Signal::KILL);
    let is_dead = || identity::liveness(&id, scratch) == Liveness::Dead;
    wait_for("a killed child shows as dead", || is_dead().then_some(()))?;
    child.0.wait()?;
    require(is_dead(), "a reaped child is not taken for dead")?;
    if me.boot == ProcessId::UNKNOWN_BOOT {
        return Err(unavailable("the system gives no boot id"));
    }
    Ok("a child was seen alive, stopped and dead".into())
}

pub fn killed_supervisor(scratch: &Path) -> Seen {
    let script = "echo $$ > orphan.pid; exec sleep 60";
    let supervisor =
        Spawned::of(&mut offpeak(scratch, &["run", "orphan", "--", "sh", "-c", script]))?;
    let job = wait_for("the job starts", || identity::of(pid_in(&scratch.join("orphan.pid"))?))?;
    drop(supervisor);
    let second = offpeak(scratch, &["run", "orphan", "--", "true"]).output();
    let has_survived = identity::is_alive(&job);
    identity::end_tree(&job, Duration::ZERO);
    second?;
    require(has_survived, "the job died with its supervisor")?;
    let is_gone = || identity::liveness(&job, scratch) == Liveness::Dead;
    wait_for("the job is ended", || is_gone().then_some(()))?;
    let rows = history(scratch, "orphan")?;
    require(rows == ["interrupted crash", "skipped overlap"], format_args!("its runs: {rows:?}"))?;
    Ok("its job blocked a second run, and its end was recorded".into())
}

pub fn timeout_of_a_tree(scratch: &Path) -> Seen {
    let script = "trap '' TERM; (sleep 60 & echo $! > grandchild.pid); sleep 60";
    let words = ["run", "tree", "--timeout", "3s", "--grace", "200ms", "--", "sh", "-c", script];
    let mut supervisor = Spawned::of(&mut offpeak(scratch, &words))?;
    let status = wait_for("the timeout ends the job", || supervisor.0.try_wait().ok()?)?;
    require(status.code() == Some(124), format_args!("the run gave {status}"))?;
    let pid = pid_in(&scratch.join("grandchild.pid")).ok_or("the job made no grandchild")?;
    let survivor = identity::of(pid).filter(identity::is_alive);
    require(survivor.is_none(), "a grandchild outlived the timeout")?;
    Ok("a job and a grandchild that ignore TERM were both ended".into())
}
