//! Arguments and environments in the form that `exec` takes.

use std::ffi::{CString, NulError, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;

pub fn c_string(text: impl AsRef<OsStr>) -> Result<CString, NulError> {
    CString::new(text.as_ref().as_bytes())
}

/// `NAME=value` for each variable.
pub fn assignments<N: AsRef<OsStr>, V: AsRef<OsStr>>(
    variables: impl IntoIterator<Item = (N, V)>,
) -> Result<Vec<CString>, NulError> {
    let assign = |(name, value): (N, V)| {
        CString::new([name.as_ref().as_bytes(), b"=", value.as_ref().as_bytes()].concat())
    };
    variables.into_iter().map(assign).collect()
}

/// A list that ends in a null pointer. It is valid for as long as `strings` is.
pub(super) fn pointers(strings: &[CString]) -> Vec<*const c_char> {
    strings.iter().map(|text| text.as_ptr()).chain([std::ptr::null()]).collect()
}
