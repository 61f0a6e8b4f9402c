#![no_main]

use std::time::Duration;

use offpeak_import::spread::spread;
use offpeak_import::{File, Format, NoHost, read};

// A target of its own, because a search takes far longer than reading does.
libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let jobs = |file: &File| {
        let source = read(file, Some(Format::Crontab), &NoHost::default());
        source.ok().map(|source| source.entries.len())
    };
    let file = File { name: "jobs".into(), bytes: bytes.into() };
    let Some(before) = jobs(&file) else { return };
    let minutes = bytes.len() as u32 % 16;
    let max_shift = Duration::from_secs(60) * minutes;
    let once = spread(&file, max_shift);
    assert!(once.moves.iter().all(|moved| moved.minutes.unsigned_abs() <= minutes));
    assert_eq!(jobs(&once.file), Some(before));
    assert_eq!(spread(&once.file, max_shift).file.bytes, once.file.bytes);
});
