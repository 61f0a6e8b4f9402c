//! Reads a value of the macOS kernel by its name.

use std::ffi::CStr;
use std::mem::MaybeUninit;
use std::ptr;

/// `None` if there is no such value, or it is larger than `T`. A smaller one is padded with zeros.
///
/// # Safety
/// Any bytes must be a valid `T`.
pub unsafe fn read<T>(name: &CStr) -> Option<T> {
    let (mut value, mut length) = (MaybeUninit::<T>::zeroed(), size_of::<T>());
    // SAFETY: `value` is valid for a write of `length` bytes, no new value is given, and the caller
    // answers for `T`.
    unsafe {
        let into = value.as_mut_ptr().cast();
        let status = libc::sysctlbyname(name.as_ptr(), into, &mut length, ptr::null_mut(), 0);
        (status == 0).then(|| value.assume_init())
    }
}
