//! Keeping a long-lived process small.

/// Gives freed heap back to the system. Only glibc holds on to it.
pub fn trim() {
    // SAFETY: it takes no pointers, and may be called at any time.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    unsafe {
        libc::malloc_trim(0)
    };
}
