//! Runs `systemctl` and `launchctl`.

use std::ffi::OsStr;
use std::process::{Command, Stdio};
use std::thread;
use std::time::Duration;

use offpeak_core::model::text;

use super::launchd::LABEL;
use super::systemd::UNIT;
use super::{Manager, Scope, Service};
use crate::base::failure::{Failure, Kind, Result};

/// What the manager says of the service.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct State {
    /// Whether the manager will keep it running.
    pub enabled: bool,
    pub pid: Option<u32>,
}

impl Service {
    /// Starts the service, or starts it again with its new file.
    pub fn start(&self) -> Result<()> {
        match self.manager {
            Manager::Systemd => {
                self.ask(&["daemon-reload"])?;
                self.ask(&["enable", UNIT])?;
                self.ask(&["restart", UNIT])?;
            }
            Manager::Launchd => {
                self.stop()?;
                self.ask(&["enable", &self.launchd_name()])?;
                // Never `load`, which exits 0 when it fails.
                self.ask(&["bootstrap".as_ref(), self.domain().as_ref(), self.file.as_os_str()])?;
            }
        }
        Ok(())
    }

    /// Stops and disables the daemon. Its running jobs go on.
    pub fn stop(&self) -> Result<()> {
        match self.manager {
            Manager::Systemd => self.ask(&["disable", "--now", UNIT]).map(drop),
            Manager::Launchd if !self.state()?.enabled => Ok(()),
            Manager::Launchd => {
                // It returns, sometimes with an error, while the daemon is still ending, and until
                // that is over the label cannot be loaded again. launchd allows 20 s.
                let asked = self.ask(&["bootout", &self.launchd_name()]);
                let tries = match &asked {
                    Err(failure) if !failure.message.contains("in progress") => 1,
                    _ => 125,
                };
                for _ in 0..tries {
                    if !self.state()?.enabled {
                        return Ok(());
                    }
                    thread::sleep(Duration::from_millis(200));
                }
                asked?;
                Err(Failure::new(Kind::Failed, "launchd has not stopped the daemon")
                    .with_hint("try again in a moment"))
            }
        }
    }

    /// Tells the manager that the file is gone.
    pub fn forget(&self) -> Result<()> {
        match self.manager {
            Manager::Systemd => self.ask(&["daemon-reload"]).map(drop),
            Manager::Launchd => Ok(()),
        }
    }

    pub fn state(&self) -> Result<State> {
        Ok(match self.manager {
            Manager::Systemd => {
                let shown = self.ask(&["show", UNIT, "--property=MainPID,UnitFileState"])?;
                let enabled = field(&shown, "UnitFileState") == Some("enabled");
                State { enabled, pid: pid(&shown, "MainPID") }
            }
            // `print` fails for a service that is not loaded.
            Manager::Launchd => {
                match answer(&mut self.command(&["print", &self.launchd_name()]))? {
                    Ok(shown) => State { enabled: true, pid: pid(&shown, "pid") },
                    Err(_) => State::default(),
                }
            }
        })
    }

    /// The command that shows the daemon's own messages.
    pub fn log_command(&self, definition: &super::Definition) -> String {
        match (self.manager, self.scope) {
            (Manager::Systemd, Scope::User) => "journalctl --user -u offpeak".into(),
            (Manager::Systemd, Scope::System) => "journalctl -u offpeak".into(),
            (Manager::Launchd, _) => {
                let log = super::launchd::log_file(definition).to_string_lossy().into_owned();
                format!("tail {}", shlex::try_quote(&log).unwrap_or_default())
            }
        }
    }

    fn domain(&self) -> String {
        match self.scope {
            Scope::User => format!("gui/{}", rustix::process::getuid().as_raw()),
            Scope::System => "system".into(),
        }
    }

    fn launchd_name(&self) -> String {
        format!("{}/{LABEL}", self.domain())
    }

    fn command(&self, arguments: &[impl AsRef<OsStr>]) -> Command {
        let mut command = Command::new(match self.manager {
            Manager::Systemd => "systemctl",
            Manager::Launchd => "launchctl",
        });
        if (self.manager, self.scope) == (Manager::Systemd, Scope::User) {
            command.arg("--user");
        }
        command.args(arguments);
        command
    }

    fn ask(&self, arguments: &[impl AsRef<OsStr>]) -> Result<String> {
        let mut command = self.command(arguments);
        answer(&mut command)?.map_err(|complaint| {
            let words = [command.get_program()].into_iter().chain(command.get_args());
            let line = words.map(OsStr::to_string_lossy).collect::<Vec<_>>().join(" ");
            let failure = Failure::new(Kind::Failed, format!("`{line}` failed: {complaint}"));
            failure.with_hint(match (self.manager, self.scope) {
                (_, Scope::System) => "--system needs root, and a running service manager",
                (Manager::Systemd, _) => {
                    "log in as this user (su and sudo do not), or use --system"
                }
                (Manager::Launchd, _) => "log in at the Mac's screen first, or use --system",
            })
        })
    }
}

/// Whether systemd runs this user's services while they are logged out. `None` if it will not say.
pub fn lingers() -> Option<bool> {
    let user = rustix::process::getuid().as_raw().to_string();
    let mut command = Command::new("loginctl");
    let shown = answer(command.args(["show-user", &user, "--property=Linger"])).ok()?.ok()?;
    field(&shown, "Linger").map(|value| value == "yes")
}

/// What the command printed, or its error message. The outer error is that it could not be run.
fn answer(command: &mut Command) -> Result<Result<String, String>> {
    let output = command.stdin(Stdio::null()).output().map_err(|error| {
        let program = command.get_program().display();
        Failure::new(Kind::Failed, format!("cannot run {program}: {error}"))
            .with_hint("without a service manager, start `offpeak daemon` from your own supervisor")
    })?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    Ok(match (output.status.success(), complaint.trim()) {
        (true, _) => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        (false, "") => Err(output.status.to_string()),
        (false, complaint) => Err(text::printable(&complaint.replace('\n', " ")).into_owned()),
    })
}

/// The value on the first line that reads `key=value` or `key = value`.
fn field<'a>(shown: &'a str, key: &str) -> Option<&'a str> {
    let mut pairs = shown.lines().filter_map(|line| line.split_once('='));
    pairs.find(|(name, _)| name.trim() == key).map(|(_, value)| value.trim())
}

fn pid(shown: &str, key: &str) -> Option<u32> {
    field(shown, key)?.parse().ok().filter(|pid| *pid != 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_system_service_is_outside_any_users_session() {
        let systemd = Service::new(Manager::Systemd, Scope::System).unwrap();
        assert_eq!(systemd.file.to_str(), Some("/etc/systemd/system/offpeak.service"));
        assert!(systemd.command(&["restart"]).get_args().eq(["restart"]));

        let launchd = Service::new(Manager::Launchd, Scope::System).unwrap();
        assert_eq!(launchd.file.to_str(), Some("/Library/LaunchDaemons/offpeak.daemon.plist"));
        assert_eq!(launchd.launchd_name(), "system/offpeak.daemon");
    }
}
