//! Prevents idle sleep while a job runs. It is best effort, and a closed lid still wins.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

/// Keeps the machine awake until it is dropped, or this process dies.
pub struct KeepAwake(Child);

impl KeepAwake {
    /// `None` where the machine does not sleep when idle, or with `OFFPEAK_KEEP_AWAKE=0`.
    pub fn begin() -> Option<Self> {
        if std::env::var_os("OFFPEAK_KEEP_AWAKE").is_some_and(|value| value == "0") {
            return None;
        }
        Self::hold(inhibitor()?)
    }

    fn hold(mut inhibitor: Command) -> Option<Self> {
        // Either tool blocks sleep while its command runs, and `cat` runs until its input closes.
        inhibitor.arg("/bin/cat").stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        inhibitor.current_dir("/").process_group(0).spawn().ok().map(Self)
    }
}

impl Drop for KeepAwake {
    fn drop(&mut self) {
        drop(self.0.stdin.take());
        // It may already have been reaped along with the job's orphans, and its pid used again.
        if matches!(self.0.try_wait(), Ok(None)) && self.0.kill().is_ok() {
            let _ = self.0.wait();
        }
    }
}

fn inhibitor() -> Option<Command> {
    let words: &[&str] = if cfg!(target_os = "macos") {
        &["/usr/bin/caffeinate", "-i"]
    } else if Path::new("/run/systemd/system").exists() && may_sleep() {
        &["systemd-inhibit", "--what=idle", "--who=offpeak", "--why=A job is running"]
    } else {
        return None;
    };
    let mut command = Command::new(words[0]);
    command.args(&words[1..]);
    Some(command)
}

/// A server has neither a battery nor a desktop, so this saves it two processes for each job.
fn may_sleep() -> bool {
    let has_entries = |folder| std::fs::read_dir(folder).is_ok_and(|mut all| all.next().is_some());
    has_entries("/sys/class/power_supply") || has_entries("/tmp/.X11-unix")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::os::identity;

    #[test]
    fn the_inhibitor_lasts_as_long_as_the_guard() {
        let guard = KeepAwake::hold(Command::new("env")).unwrap();
        let inhibitor = identity::of(guard.0.id()).unwrap();
        assert!(identity::is_alive(&inhibitor));
        drop(guard);
        assert!(!identity::is_alive(&inhibitor));
    }

    #[test]
    fn a_missing_tool_is_no_error() {
        assert!(KeepAwake::hold(Command::new("/no/such/tool")).is_none());
    }
}
