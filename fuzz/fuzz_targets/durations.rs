#![no_main]

use offpeak_core::model::duration;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(length) = duration::parse(text) {
        assert!(length <= duration::LONGEST);
        assert_eq!(duration::parse(&duration::exact(length)), Ok(length));
        duration::rough(length);
    }
});
