//! Keeping a process small.

/// Gives back what reading a jobs file needed and waiting does not: freed heap, which only glibc
/// holds on to, and the pages of the program itself, which are mapped again as they are used.
pub fn trim() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        // The linker sets these at the start of the program's image and at the end of its code.
        unsafe extern "C" {
            static __executable_start: u8;
            static etext: u8;
        }
        let (start, end) = (&raw const __executable_start, &raw const etext);
        let length = end.addr() - start.addr();
        // SAFETY: `malloc_trim` takes no pointers. The range is a mapping of the program's file that
        // is never written to, so its pages come back the same.
        unsafe {
            libc::malloc_trim(0);
            libc::madvise(start.cast_mut().cast(), length, libc::MADV_DONTNEED);
        }
    }
}

/// Stops SQLite from touching twenty pages for each small temporary table, and from counting its
/// allocations under a lock. Call it before any thread is started.
pub fn make_sqlite_frugal() {
    use rusqlite::ffi;
    // SAFETY: the arguments are those that each option documents, and no other thread exists. Once
    // SQLite is in use, the calls fail harmlessly.
    unsafe {
        ffi::sqlite3_config(ffi::SQLITE_CONFIG_PAGECACHE, std::ptr::null_mut::<u8>(), 0, 0);
        ffi::sqlite3_config(ffi::SQLITE_CONFIG_MEMSTATUS, 0);
    }
}
