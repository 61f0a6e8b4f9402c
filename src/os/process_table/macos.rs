//! The process table, from `sysctl`, which unlike `proc_pidinfo` answers for every user's.

use std::ffi::{CStr, c_int};
use std::{io, ptr};

use super::Entry;

// The layout of `struct kinfo_proc`, which the libc crate lacks. It is the same on Intel and Arm.
const RECORD: usize = 648;
const START_SECONDS: usize = 0;
const START_MICROSECONDS: usize = 8;
const STATE: usize = 36;
const PID: usize = 40;
const PARENT: usize = 560;
const GROUP: usize = 564;

pub fn boot_id() -> io::Result<String> {
    let mut text = [0u8; 64];
    let mut length = text.len();
    let name = c"kern.bootsessionuuid".as_ptr();
    // SAFETY: `text` is valid for a write of `length` bytes, and no new value is given.
    unsafe { libc::sysctlbyname(name, text.as_mut_ptr().cast(), &mut length, ptr::null_mut(), 0) };
    let id = CStr::from_bytes_until_nul(&text).ok().and_then(|id| id.to_str().ok());
    id.filter(|id| !id.is_empty()).map(Into::into).ok_or_else(|| io::ErrorKind::NotFound.into())
}

/// macOS has no containers that share its kernel.
pub fn namespace() -> String {
    "0.0".into()
}

pub fn is_seen_from_outside(_: &Entry, _: u32) -> bool {
    false
}

pub fn find(pid: u32) -> Option<Entry> {
    query(libc::KERN_PROC_PID, pid.try_into().ok()?, 1)?.pop()
}

/// The variables that it began with, each ended by a NUL.
pub fn environment(pid: u32) -> Option<Vec<u8>> {
    let mut name = [libc::CTL_KERN, libc::KERN_PROCARGS2, pid.try_into().ok()?];
    // SAFETY: it takes no pointers.
    let mut length = usize::try_from(unsafe { libc::sysconf(libc::_SC_ARG_MAX) }).ok()?;
    let mut area = vec![0u8; length];
    let into = area.as_mut_ptr().cast();
    // SAFETY: `name` has three parts, and `area` is valid for a write of `length` bytes.
    if unsafe { libc::sysctl(name.as_mut_ptr(), 3, into, &mut length, ptr::null_mut(), 0) } != 0 {
        return None;
    }
    // The count of arguments, the program's path, padding, the arguments, and then the variables.
    let (count, texts) = area.get(..length)?.split_first_chunk::<4>()?;
    let texts = texts.split(|byte| *byte == 0).skip(1).skip_while(|text| text.is_empty());
    let variables = texts.skip(u32::from_ne_bytes(*count) as usize);
    Some(variables.take_while(|text| !text.is_empty()).collect::<Vec<_>>().join(&0))
}

pub fn all() -> Vec<Entry> {
    let mut rooms = [2_000, 20_000, 100_000].into_iter();
    rooms.find_map(|room| query(libc::KERN_PROC_ALL, 0, room)).unwrap_or_default()
}

/// `None` if there are more than `room`.
fn query(selector: c_int, value: c_int, room: usize) -> Option<Vec<Entry>> {
    let mut name = [libc::CTL_KERN, libc::KERN_PROC, selector, value];
    let mut records = vec![0u8; room * RECORD];
    let mut length = records.len();
    let into = records.as_mut_ptr().cast();
    // SAFETY: `name` has four parts, and `records` is valid for a write of `length` bytes.
    let failed =
        unsafe { libc::sysctl(name.as_mut_ptr(), 4, into, &mut length, ptr::null_mut(), 0) };
    records.truncate(length);
    (failed == 0).then(|| records.as_chunks().0.iter().filter_map(parse).collect())
}

fn parse(record: &[u8; RECORD]) -> Option<Entry> {
    let word = |at: usize| record[at..].first_chunk().copied().map(u32::from_ne_bytes);
    let seconds = u64::from_ne_bytes(*record[START_SECONDS..].first_chunk()?);
    Some(Entry {
        pid: word(PID)?,
        parent: word(PARENT)?,
        group: word(GROUP)?,
        started: seconds.checked_mul(1_000_000)?.checked_add(word(START_MICROSECONDS)?.into())?,
        zombie: u32::from(record[STATE]) == libc::SZOMB,
        suspended: u32::from(record[STATE]) == libc::SSTOP,
    })
}
