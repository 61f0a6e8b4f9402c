//! Which machine this is.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::{fs, io};

use offpeak_core::model::input::InputError;
use offpeak_core::model::name::HostName;

use crate::os::private_file;

/// `OFFPEAK_HOST`, else the hostname.
pub fn name() -> Result<HostName, InputError> {
    match std::env::var("OFFPEAK_HOST") {
        Ok(name) if !name.is_empty() => name.parse(),
        _ => configured_name()
            .unwrap_or_else(|| rustix::system::uname().nodename().to_string_lossy().into())
            .parse(),
    }
}

/// On Linux the hostname is the configured one.
#[cfg(target_os = "linux")]
fn configured_name() -> Option<String> {
    None
}

/// A Mac's hostname follows DHCP and reverse DNS. This is the one that it has without them:
/// `scutil --get HostName`, or else its Bonjour name.
#[cfg(target_os = "macos")]
fn configured_name() -> Option<String> {
    use objc2_core_foundation::{CFDictionary, CFString, CFType};
    use objc2_system_configuration::SCDynamicStore;

    let chosen = || {
        let system = SCDynamicStore::value(None, &CFString::from_static_str("Setup:/System"))?;
        let system = system.downcast_ref::<CFDictionary>()?;
        // SAFETY: the keys of a property list are strings, and its values are objects.
        let system: &CFDictionary<CFString, CFType> = unsafe { system.cast_unchecked() };
        let name = system.get(&CFString::from_static_str("HostName"))?;
        name.downcast_ref::<CFString>().map(ToString::to_string).filter(|name| !name.is_empty())
    };
    chosen().or_else(|| Some(format!("{}.local", SCDynamicStore::local_host_name(None)?)))
}

/// Tells this state directory from every other, copies of it among them. With `may_create`, it is
/// given an identity if it has none.
pub fn installation(state_dir: &Path, may_create: bool) -> io::Result<String> {
    let path = state_dir.join("host-id");
    if may_create && !path.try_exists()? {
        private_file::create_private_dir(state_dir)?;
        // A link appears whole or not at all, and the first of several processes wins.
        let draft = private_file::draft_of(&path);
        private_file::replace_private(
            &draft,
            format!("{:016x}", getrandom::u64().map_err(io::Error::other)?).as_bytes(),
        )?;
        let linked = fs::hard_link(&draft, &path);
        fs::remove_file(draft)?;
        linked.or_else(|error| if path.exists() { Ok(()) } else { Err(error) })?;
    }
    let id: String =
        fs::read_to_string(&path)?.chars().filter(char::is_ascii_alphanumeric).collect();
    // A copy has other inodes, or in containers from one image a folder that was made later.
    let made = state_dir
        .metadata()?
        .created()
        .ok()
        .and_then(|at| at.duration_since(std::time::UNIX_EPOCH).ok());
    Ok(format!("{id}-{}-{}", path.metadata()?.ino(), made.unwrap_or_default().as_micros()))
}
