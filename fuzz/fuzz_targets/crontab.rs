#![no_main]

use offpeak_import::{File, NoHost, read};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (file, host) = (File { name: "jobs".into(), bytes: bytes.into() }, NoHost::default());
    if let Ok(source) = read(&file, None, &host) {
        offpeak_fuzz::audit_and_import(source, &host);
    }
});
