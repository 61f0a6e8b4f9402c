//! Which machine this is.

use offpeak_core::input::InputError;
use offpeak_core::name::HostName;

/// `OFFPEAK_HOST`, else the hostname.
pub fn name() -> Result<HostName, InputError> {
    match std::env::var("OFFPEAK_HOST") {
        Ok(name) if !name.is_empty() => name.parse(),
        _ => rustix::system::uname().nodename().to_string_lossy().parse(),
    }
}
