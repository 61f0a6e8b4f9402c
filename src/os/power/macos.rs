//! Power facts from IOKit and the kernel.

use std::ffi::c_int;
use std::process::{Command, Stdio};

use jiff::Timestamp;
use objc2_core_foundation::{CFNumber, CFRetained, CFString};
use objc2_io_kit::{
    IOObjectRelease, IOPMAssertionCreateWithName, IOPMAssertionID, IOPMAssertionRelease,
    IOPSCopyPowerSourcesInfo, IOPSGetProvidingPowerSourceType, IORegistryEntryCreateCFProperty,
    IOServiceGetMatchingService, IOServiceMatching, kIOPMAssertionLevelOn,
    kIOPMSystemCapabilityGraphics, kIOReturnSuccess,
};
use offpeak_core::model::clock::between;
use offpeak_core::model::power::{PowerSource, WakeState};

use super::{Prevent, WakeupError};
use crate::os::{clock, sysctl, users};

const PMSET: &str = "/usr/bin/pmset";
const SUDO: &str = "/usr/bin/sudo";

pub fn source() -> Option<PowerSource> {
    let snapshot = IOPSCopyPowerSourcesInfo()?;
    // SAFETY: the snapshot is what `IOPSCopyPowerSourcesInfo` returned.
    let name = unsafe { IOPSGetProvidingPowerSourceType(Some(&snapshot)) }?;
    match &*name.to_string() {
        "AC Power" => Some(PowerSource::Mains),
        "Battery Power" | "UPS Power" => Some(PowerSource::Battery),
        _ => None,
    }
}

pub fn wake_state() -> Option<WakeState> {
    if capabilities()? & i64::from(kIOPMSystemCapabilityGraphics) != 0 {
        return Some(WakeState::Full);
    }
    // SAFETY: any bytes are a valid `timeval`.
    let woke: libc::timeval = unsafe { sysctl::read(c"kern.waketime") }?;
    // It is 0 on a machine that has not slept since it booted, which has then "lasted" long.
    let (woke, now) = (Timestamp::from_second(woke.tv_sec).ok()?, clock::now());
    (woke <= now).then(|| WakeState::Dark { lasted: between(woke, now) })
}

/// The power domain's `System Capabilities`, which `pmset -g systemstate` shows too.
fn capabilities() -> Option<i64> {
    // SAFETY: the name ends in a NUL, and a mutable dictionary is a dictionary. Port 0 is the default.
    let domain = unsafe {
        let matching = IOServiceMatching(c"IOPMrootDomain".as_ptr())?;
        IOServiceGetMatchingService(0, Some(CFRetained::cast_unchecked(matching)))
    };
    if domain == 0 {
        return None;
    }
    let key = CFString::from_static_str("System Capabilities");
    // SAFETY: `domain` is a live registry entry, and no allocator means the default one.
    let value = unsafe { IORegistryEntryCreateCFProperty(domain, Some(&key), None, 0) };
    IOObjectRelease(domain);
    value?.downcast_ref::<CFNumber>()?.as_i64()
}

pub fn is_shutting_down() -> bool {
    // SAFETY: any bytes are a valid integer.
    unsafe { sysctl::read::<c_int>(c"kern.willshutdown") }.is_some_and(|flag| flag != 0)
}

/// A power assertion, which the system also releases when this process dies.
pub struct Inhibitor(IOPMAssertionID);

impl Inhibitor {
    fn assert(kind: &'static str) -> Option<Self> {
        let (kind, name) = (CFString::from_static_str(kind), CFString::from_static_str("offpeak"));
        let mut id = 0;
        // SAFETY: both strings are given, and `id` is valid for the write.
        let status = unsafe {
            IOPMAssertionCreateWithName(Some(&kind), kIOPMAssertionLevelOn, Some(&name), &mut id)
        };
        (status == kIOReturnSuccess).then(|| Self(id))
    }
}

impl Drop for Inhibitor {
    fn drop(&mut self) {
        IOPMAssertionRelease(self.0);
    }
}

/// The assertions of `caffeinate -i` and `caffeinate -s`. Only the second prolongs a dark wake.
pub fn inhibit(prevent: Prevent) -> Option<Vec<Inhibitor>> {
    let kinds: &[&str] = match prevent {
        Prevent::IdleSleep => &["PreventUserIdleSystemSleep"],
        Prevent::LidSleep => &["PreventUserIdleSystemSleep", "PreventSystemSleep"],
    };
    kinds.iter().copied().map(Inhibitor::assert).collect()
}

/// Wakes the machine at a time, unless it is dropped first. It holds that time as `pmset` reads it.
pub struct Wakeup(String);

impl Wakeup {
    pub fn at(time: Timestamp) -> Result<Self, WakeupError> {
        let local = clock::host_zone().civil(time).strftime("%m/%d/%y %H:%M:%S").to_string();
        as_root(&[], &["schedule", "wake", &local, "offpeak"]).map(|()| Self(local))
    }
}

impl Drop for Wakeup {
    fn drop(&mut self) {
        // It fails for a time that has passed.
        let _ = as_root(&[], &["schedule", "cancel", "wake", &self.0, "offpeak"]);
    }
}

/// Whether [`Wakeup::at`] would work. It schedules nothing.
pub fn check_wakeup() -> Result<(), WakeupError> {
    match users::current_uid() {
        0 => Ok(()),
        _ => as_root(&["-l"], &["schedule", "wake"]).map_err(|_| WakeupError::NotAllowed),
    }
}

/// Runs `pmset`. sudo asks for no password, and uses none that it remembers.
fn as_root(sudo_flags: &[&str], arguments: &[&str]) -> Result<(), WakeupError> {
    let mut command = Command::new(SUDO);
    command.args(["-n", "-k"]).args(sudo_flags).arg(PMSET).args(arguments);
    let output = command.stdin(Stdio::null()).output();
    let output = output.map_err(|error| WakeupError::Failed(error.to_string()))?;
    match String::from_utf8_lossy(&output.stderr).trim() {
        _ if output.status.success() => Ok(()),
        said if said.starts_with("sudo:") => Err(WakeupError::NotAllowed),
        said => Err(WakeupError::Failed(format!("pmset gave {}: {said}", output.status))),
    }
}

/// The command that grants what [`WakeupError::NotAllowed`] lacks.
pub fn wakeup_grant() -> String {
    format!(
        r#"echo "$USER ALL=(root) NOPASSWD: {PMSET} schedule *" | sudo tee /etc/sudoers.d/offpeak"#
    )
}
