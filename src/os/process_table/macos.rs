//! The process table, from libproc. Only root sees other users' processes.

use std::ffi::{CStr, c_int};
use std::{io, mem, ptr};

use super::Entry;
use crate::os::sysctl;

pub fn boot_id() -> io::Result<String> {
    // SAFETY: any bytes are a valid array of bytes.
    let text: [u8; 64] = unsafe { sysctl::read(c"kern.bootsessionuuid") }.unwrap_or([0; 64]);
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
    const WITH_ZOMBIES: u64 = 1;
    let (number, size) = (pid.try_into().ok()?, size_of::<libc::proc_bsdinfo>() as c_int);
    // SAFETY: all zeros is a valid `proc_bsdinfo`, and it is valid for a write of `size` bytes.
    let (written, info) = unsafe {
        let mut info: libc::proc_bsdinfo = mem::zeroed();
        let into = (&raw mut info).cast();
        (libc::proc_pidinfo(number, libc::PROC_PIDTBSDINFO, WITH_ZOMBIES, into, size), info)
    };
    (written == size).then(|| Entry {
        pid,
        parent: info.pbi_ppid,
        group: info.pbi_pgid,
        started: info.pbi_start_tvsec * 1_000_000 + info.pbi_start_tvusec,
        zombie: info.pbi_status == libc::SZOMB,
        suspended: info.pbi_status == libc::SSTOP,
    })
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
    // No pid is above 99,999.
    let mut pids = vec![0_u32; 100_000];
    let size = size_of_val(&pids[..]) as c_int;
    // SAFETY: `pids` is valid for a write of `size` bytes.
    let count = unsafe { libc::proc_listallpids(pids.as_mut_ptr().cast(), size) };
    pids.into_iter().take(count.try_into().unwrap_or(0)).filter_map(find).collect()
}
