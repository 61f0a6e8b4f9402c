//! Power facts from sysfs and systemd. Linux has no dark wakes.

use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::{env, fs, ptr};

use jiff::Timestamp;
use offpeak_core::model::power::{PowerSource, WakeState};
use rustix::io::Errno;
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create,
    timerfd_settime,
};

use super::{Prevent, WakeupError};

const SUPPLIES: &str = "/sys/class/power_supply";

pub fn source() -> Option<PowerSource> {
    source_in(Path::new(SUPPLIES))
}

fn source_in(supplies: &Path) -> Option<PowerSource> {
    let supplies: Vec<_> = match fs::read_dir(supplies) {
        Ok(entries) => entries.flatten().map(|entry| entry.path()).collect(),
        // The kernel has no support for batteries.
        Err(_) if supplies.parent()?.is_dir() => Vec::new(),
        Err(_) => return None,
    };
    let value = |supply: &Path, name: &str| {
        fs::read_to_string(supply.join(name)).unwrap_or_default().trim().to_owned()
    };
    // The battery of a mouse has the scope `Device`.
    let own = supplies.iter().filter(|it| value(it, "scope") != "Device");
    let (batteries, adapters): (Vec<_>, Vec<_>) =
        own.partition(|it| matches!(&*value(it, "type"), "Battery" | "UPS"));
    // 2 is a USB charger whose voltage can be set.
    let is_plugged_in = adapters.iter().any(|it| matches!(&*value(it, "online"), "1" | "2"));
    // Some machines list no adapter, or only an empty USB port.
    let is_on_battery =
        !is_plugged_in && batteries.iter().any(|it| value(it, "status") == "Discharging");
    Some(if is_on_battery { PowerSource::Battery } else { PowerSource::Mains })
}

pub fn wake_state() -> Option<WakeState> {
    Some(WakeState::Full)
}

pub fn is_shutting_down() -> bool {
    let ask = || Command::new("systemctl").arg("is-system-running").stdin(Stdio::null()).output();
    // systemd gives this variable to the processes of its services.
    env::var_os("INVOCATION_ID").is_some() && ask().is_ok_and(|it| it.stdout == b"stopping\n")
}

/// A tool that blocks sleep while its command runs.
pub struct Inhibitor(Child);

impl Inhibitor {
    fn start(words: &[&str]) -> Option<Self> {
        let mut tool = Command::new(words[0]);
        // `cat` runs until its input closes, which it does when this process dies.
        tool.args(&words[1..]).arg("/bin/cat");
        tool.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        tool.current_dir("/").process_group(0).spawn().ok().map(Self)
    }
}

impl Drop for Inhibitor {
    fn drop(&mut self) {
        drop(self.0.stdin.take());
        // It may already have been reaped along with a job's orphans, and its pid used again.
        if matches!(self.0.try_wait(), Ok(None)) && self.0.kill().is_ok() {
            let _ = self.0.wait();
        }
    }
}

/// Each lock has its own process, because logind may grant one and refuse another.
pub fn inhibit(prevent: Prevent) -> Option<Vec<Inhibitor>> {
    const WHY: &str = "A job is running";
    if !Path::new("/run/systemd/system").exists() || prevent == Prevent::IdleSleep && !may_sleep() {
        return None;
    }
    let logind = |what| Inhibitor::start(&["systemd-inhibit", what, "--who=offpeak", "--why", WHY]);
    let lid = (prevent == Prevent::LidSleep).then(|| logind("--what=handle-lid-switch")).flatten();
    // GNOME suspends an idle machine whatever logind's `idle` lock says.
    let gnome = ["gnome-session-inhibit", "--inhibit", "suspend", "--app-id", "offpeak"];
    let gnome = Inhibitor::start(&[&gnome[..], &["--reason", WHY]].concat());
    let all: Vec<_> = [logind("--what=idle"), lid, gnome].into_iter().flatten().collect();
    (!all.is_empty()).then_some(all)
}

/// A server has neither a battery nor a desktop, so this saves it some processes for each job.
fn may_sleep() -> bool {
    let has_entries = |folder| fs::read_dir(folder).is_ok_and(|mut all| all.next().is_some());
    has_entries(SUPPLIES)
        || has_entries("/tmp/.X11-unix")
        || env::var_os("WAYLAND_DISPLAY").is_some()
}

/// Wakes the machine at a time, unless it is dropped or this process dies first.
pub struct Wakeup {
    _timer: OwnedFd,
}

impl Wakeup {
    pub fn at(time: Timestamp) -> Result<Self, WakeupError> {
        let timer = alarm_timer()?;
        let it_value =
            Timespec { tv_sec: time.as_second(), tv_nsec: time.subsec_nanosecond().into() };
        let once = Itimerspec { it_interval: Timespec::default(), it_value };
        timerfd_settime(&timer, TimerfdTimerFlags::ABSTIME, &once).map_err(refusal)?;
        Ok(Self { _timer: timer })
    }
}

/// Whether [`Wakeup::at`] would work. It sets no alarm.
pub fn check_wakeup() -> Result<(), WakeupError> {
    alarm_timer().map(drop)
}

fn alarm_timer() -> Result<OwnedFd, WakeupError> {
    // Without such a clock a timer can still be set, but it wakes nothing.
    // SAFETY: the call takes a null pointer for a result that is not wanted.
    if unsafe { libc::clock_getres(libc::CLOCK_REALTIME_ALARM, ptr::null_mut()) } != 0 {
        return Err(WakeupError::Failed("it has no hardware clock with an alarm".into()));
    }
    timerfd_create(TimerfdClockId::RealtimeAlarm, TimerfdFlags::CLOEXEC).map_err(refusal)
}

fn refusal(errno: Errno) -> WakeupError {
    match errno {
        Errno::PERM => WakeupError::NotAllowed,
        errno => WakeupError::Failed(errno.to_string()),
    }
}

/// The command that grants what [`WakeupError::NotAllowed`] lacks.
pub fn wakeup_grant() -> String {
    let program = env::current_exe().unwrap_or("offpeak".into());
    let program = program.to_string_lossy();
    let program = shlex::try_quote(&program).unwrap_or_default();
    format!("sudo setcap cap_wake_alarm+ep {program}")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::os::identity;

    #[test]
    fn the_inhibitor_lasts_as_long_as_the_guard() {
        let guard = Inhibitor::start(&["env"]).unwrap();
        let inhibitor = identity::of(guard.0.id()).unwrap();
        assert!(identity::is_alive(&inhibitor));
        drop(guard);
        assert!(!identity::is_alive(&inhibitor));
    }

    #[test]
    fn a_missing_tool_is_no_error() {
        assert!(Inhibitor::start(&["/no/such/tool"]).is_none());
    }

    #[test]
    fn only_the_machines_own_draining_battery_is_battery_power() {
        use PowerSource::{Battery, Mains};
        let (unplugged, draining) = ("type=Mains online=0", "type=Battery status=Discharging");
        let cases: [(&[&str], _); 8] = [
            (&[], Mains),
            (&["type=Battery scope=Device status=Discharging"], Mains),
            (&[unplugged, draining], Battery),
            (&[draining], Battery),
            (&[unplugged, "type=Battery status=Unknown", draining], Battery),
            // A weak charger.
            (&["type=Mains online=1", draining], Mains),
            (&[unplugged, "type=USB online=2", draining], Mains),
            (&["type=USB online=0", "type=Battery status=Full"], Mains),
        ];
        for (supplies, expected) in cases {
            let dir = tempfile::tempdir().unwrap();
            for (number, supply) in supplies.iter().enumerate() {
                let folder = dir.path().join(number.to_string());
                fs::create_dir(&folder).unwrap();
                for (name, value) in supply.split(' ').filter_map(|pair| pair.split_once('=')) {
                    fs::write(folder.join(name), format!("{value}\n")).unwrap();
                }
            }
            assert_eq!(source_in(dir.path()), Some(expected), "{supplies:?}");
            assert_eq!(source_in(&dir.path().join("no/sysfs")), None);
        }
    }
}
