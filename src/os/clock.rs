//! The only place where a clock is read.

use std::time::Duration;

use jiff::Timestamp;
use offpeak_core::clock::{Awake, Reading, Uptime};
use offpeak_core::zone::Zone;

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
    jiff::tz::reset_system_time_zone_cache();
    Zone::of_host(jiff::tz::TimeZone::try_system().unwrap_or(jiff::tz::TimeZone::UTC))
}
