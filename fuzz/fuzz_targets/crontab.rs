#![no_main]

use std::time::Duration;

use offpeak_import::spread::spread;
use offpeak_import::{File, Format, NoHost, read};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (file, host) = (File { name: "jobs".into(), bytes: bytes.into() }, NoHost::default());
    let Ok(source) = read(&file, None, &host) else { return };
    let (format, jobs) = (source.format, source.entries.len());
    offpeak_fuzz::audit_and_import(source, &host);
    // A search takes far longer than reading does, so few inputs get one.
    let is_chosen = bytes.iter().map(|byte| usize::from(*byte)).sum::<usize>() % 64 == 0;
    if is_chosen && matches!(format, Format::Crontab | Format::SystemCrontab) {
        let max_shift = Duration::from_secs(180);
        let once = spread(&file, max_shift).file;
        assert_eq!(read(&once, Some(format), &host).unwrap().entries.len(), jobs);
        assert_eq!(spread(&once, max_shift).file.bytes, once.bytes);
    }
});
