#![no_main]

use offpeak_import::{File, NoHost, read};

// The same bytes are the timer and its service, each of which reads its own sections, or a plist.
libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let file = |name: &str| File { name: name.into(), bytes: bytes.into() };
    let host = NoHost(vec![file("job@.service")]);
    if let Ok(source) = read(&file("job@a-b.timer"), None, &host) {
        offpeak_fuzz::audit_and_import(source, &host);
    }
});
