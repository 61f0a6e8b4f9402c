//! The only place where a clock is read.

use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use offpeak_core::model::clock::{Awake, Reading, Uptime};
use offpeak_core::model::zone::{Zone, rules_named};

#[cfg(target_os = "linux")]
const CLOCKS: (libc::clockid_t, libc::clockid_t) = (libc::CLOCK_MONOTONIC, libc::CLOCK_BOOTTIME);
#[cfg(target_os = "macos")]
const CLOCKS: (libc::clockid_t, libc::clockid_t) = (libc::CLOCK_UPTIME_RAW, libc::CLOCK_MONOTONIC);

fn read(clock: libc::clockid_t) -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for the write, and both clocks exist on every supported system.
    unsafe { libc::clock_gettime(clock, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// Wall time in whole microseconds, which is what the store keeps.
pub fn now() -> Timestamp {
    let now = Timestamp::now();
    Timestamp::from_microsecond(now.as_microsecond()).unwrap_or(now)
}

pub fn awake() -> Awake {
    Awake(read(CLOCKS.0))
}

pub fn reading() -> Reading {
    Reading { wall: now(), awake: awake(), uptime: Uptime(read(CLOCKS.1)) }
}

/// The host's zone as it is now. jiff's own cache expires on a clock that stops in sleep.
pub fn host_zone() -> Zone {
    let rules = host_zone_name().and_then(|name| rules_named(&name)).or_else(|| {
        jiff::tz::reset_system_time_zone_cache();
        TimeZone::try_system().ok()
    });
    Zone::of_host(rules.unwrap_or(TimeZone::UTC))
}

/// The two usual ways of naming the zone, which are quicker to follow here. The rest are jiff's.
fn host_zone_name() -> Option<String> {
    match std::env::var_os("TZ") {
        Some(name) => name.into_string().ok(),
        None => {
            let target = std::fs::read_link("/etc/localtime").ok()?;
            Some(target.to_str()?.rsplit_once("zoneinfo/")?.1.into())
        }
    }
}
