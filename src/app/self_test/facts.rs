//! The tests of what the system reports: time, power, files and the network.

use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::time::Duration;
use std::{fs, thread};

use offpeak_core::model::clock::between;
use offpeak_core::model::duration::{SECOND, rough};
use offpeak_core::model::power::{PowerSource, WakeState};
use offpeak_core::model::target::Target;
use offpeak_core::ports::power::Power;

use super::{PATIENCE, Seen, require, unavailable};
use crate::os::alarm::{Alarm, Wake};
use crate::os::power::{self, KeepAwake, Prevent, SystemPower};
use crate::os::signals::Signals;
use crate::os::{clock, network_changes};
use crate::runtime::probe::Network;

const MOMENT: Duration = Duration::from_millis(200);

pub fn clocks(_: &Path) -> Seen {
    let began = clock::reading();
    thread::sleep(MOMENT);
    let now = clock::reading();
    let passed = [
        between(began.wall, now.wall),
        now.awake.since(began.awake),
        now.uptime.0.saturating_sub(began.uptime.0),
    ];
    let agrees = |it: &Duration| *it >= MOMENT / 2 && it.abs_diff(passed[0]) < 2 * SECOND;
    require(passed.iter().all(agrees), format_args!("wall, awake and uptime moved by {passed:?}"))?;
    require(now.awake.0 < now.uptime.0 + 2 * SECOND, "awake time is ahead of uptime")?;
    let asleep = now.uptime.0.saturating_sub(now.awake.0).as_secs();
    let (up, asleep) = (rough(now.uptime.0), rough(Duration::from_secs(asleep)));
    Ok(format!("all three agree; up for {up}, of which {asleep} asleep"))
}

pub fn power_source(_: &Path) -> Seen {
    match SystemPower::default().source() {
        Some(PowerSource::Mains) => Ok("mains power".into()),
        Some(PowerSource::Battery) => Ok("battery".into()),
        None => Err(unavailable(r#"it is not reported, so `power = "ac"` never waits"#)),
    }
}

pub fn wake_state(_: &Path) -> Seen {
    match SystemPower::default().wake_state() {
        Some(WakeState::Full) => Ok("fully awake".into()),
        Some(WakeState::Dark { lasted }) => Ok(format!("a dark wake, for {}", rough(lasted))),
        None => Err(unavailable("it is not reported, so only `settle` guards against a dark wake")),
    }
}

pub fn keep_awake(_: &Path) -> Seen {
    let held = KeepAwake::begin(Prevent::LidSleep);
    held.ok_or_else(|| unavailable("the system offers no way, or OFFPEAK_KEEP_AWAKE is 0"))?;
    Ok("asked for, and released".into())
}

pub fn wakeup(_: &Path) -> Seen {
    power::check_wakeup().map_err(unavailable)?;
    Ok("offpeak may wake the machine".into())
}

pub fn network_changes(_: &Path) -> Seen {
    match network_changes::are_reported() {
        true => Ok("offpeak can listen for them".into()),
        false => Err(unavailable("they are not reported, so probes keep their usual pace")),
    }
}

pub fn probe(_: &Path) -> Seen {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let target: Target = listener.local_addr()?.to_string().parse()?;
    let network = Network::with_env([("no_proxy", "*"), ("NO_PROXY", "*")]);
    let open = network.once(std::slice::from_ref(&target)).remove(0);
    require(open.is_reachable(), &open)?;
    drop(listener);
    require(!network.once(&[target])[0].is_reachable(), "a closed port seems reachable")?;
    Ok("an open port on loopback was reachable, and a closed one was not".into())
}

pub fn timer_and_files(scratch: &Path) -> Seen {
    let (signals, mut alarm) = (Signals::install()?, Alarm::new()?);
    let file = scratch.join("watched");
    fs::write(&file, "")?;
    alarm.watch(std::slice::from_ref(&file));
    let mut wait = |delay| loop {
        match alarm.wait(&signals, delay) {
            Wake::ClockChanged | Wake::ChildEnded => {}
            wake => break wake,
        }
    };
    let wake = wait(MOMENT);
    require(wake == Wake::Due, format_args!("a timer ended with {wake:?}"))?;
    fs::write(&file, "edited")?;
    require(wait(PATIENCE) == Wake::FileChanged, "an edit of a file was not noticed")?;
    Ok("a timer rang, and an edit of a file was noticed".into())
}
