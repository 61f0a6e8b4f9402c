//! The system's accounts.

use std::ffi::{CStr, CString, OsStr, OsString, c_char, c_int};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::{mem, ptr};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct User {
    pub name: OsString,
    pub uid: u32,
    pub gid: u32,
    pub home: PathBuf,
}

/// The user whose rights this process has.
pub fn current_uid() -> u32 {
    rustix::process::geteuid().as_raw()
}

/// `None` for a uid with no account, as in many containers.
pub fn current() -> Option<User> {
    by_uid(current_uid())
}

/// By name, or else by number.
pub fn find(user: &str) -> Option<User> {
    let name = CString::new(user).ok()?;
    // SAFETY: `look_up` passes valid pointers and the buffer's length; `name` outlives the call.
    look_up(|entry, text, room, found| unsafe {
        libc::getpwnam_r(name.as_ptr(), entry, text, room, found)
    })
    .or_else(|| by_uid(user.parse().ok()?))
}

fn by_uid(uid: u32) -> Option<User> {
    // SAFETY: `look_up` passes valid pointers and the buffer's length.
    look_up(|entry, text, room, found| unsafe { libc::getpwuid_r(uid, entry, text, room, found) })
}

fn look_up(
    call: impl Fn(*mut libc::passwd, *mut c_char, usize, *mut *mut libc::passwd) -> c_int,
) -> Option<User> {
    for room in [1 << 10, 1 << 14, 1 << 20] {
        // SAFETY: all zeros is a valid `passwd`.
        let mut entry: libc::passwd = unsafe { mem::zeroed() };
        let (mut text, mut found) = (vec![0; room], ptr::null_mut());
        if call(&mut entry, text.as_mut_ptr(), room, &mut found) == libc::ERANGE {
            continue;
        }
        if found.is_null() || entry.pw_name.is_null() || entry.pw_dir.is_null() {
            return None;
        }
        // SAFETY: both fields point at terminated strings in `text`, which is still alive.
        let owned =
            |field| OsStr::from_bytes(unsafe { CStr::from_ptr(field) }.to_bytes()).to_owned();
        let (name, home) = (owned(entry.pw_name), owned(entry.pw_dir).into());
        return Some(User { name, uid: entry.pw_uid, gid: entry.pw_gid, home });
    }
    None
}

impl User {
    /// The groups that a login would have, as many as a process may hold.
    pub fn groups(&self) -> Vec<u32> {
        // SAFETY: it takes no pointers.
        let most = unsafe { libc::sysconf(libc::_SC_NGROUPS_MAX) }.clamp(16, 65_536);
        let Ok(name) = CString::new(self.name.as_bytes()) else { return vec![self.gid] };
        let (mut groups, mut count) = (vec![0u32; most as usize], most as c_int);
        // SAFETY: `groups` has room for `count` ids, which are 32 bits wide on both systems.
        unsafe {
            libc::getgrouplist(name.as_ptr(), self.gid as _, groups.as_mut_ptr().cast(), &mut count)
        };
        groups.truncate(count.try_into().unwrap_or(0));
        groups.shrink_to_fit();
        groups
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_user_is_found_by_name_or_number() {
        let root = find("root").unwrap();
        assert_eq!(root.uid, 0);
        assert!(root.groups().contains(&root.gid));
        assert_eq!(find("0").map(|user| user.name), Some("root".into()));
        assert_eq!(find("no such user"), None);
        assert_eq!(find("root\0"), None);
    }
}
