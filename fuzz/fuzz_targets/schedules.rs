#![no_main]

use std::time::Duration;

use jiff::Timestamp;
use offpeak_core::model::schedule::{Schedule, Timing, parse_date, parse_instant, parse_time};
use offpeak_core::model::zone::Zone;

/// Each just before a clock change: a gap, a fold, half an hour, and a whole day.
const STARTS: [(&str, &str); 4] = [
    ("America/New_York", "2027-03-14T05:00:00Z"),
    ("Europe/London", "2027-10-30T23:30:00Z"),
    ("Australia/Lord_Howe", "2027-04-03T13:00:00Z"),
    ("Pacific/Apia", "2011-12-30T08:00:00Z"),
];

libfuzzer_sys::fuzz_target!(|text: &str| {
    let _ = (parse_time(text), parse_date(text), parse_instant(text, &Zone::utc()));
    let _ = (Schedule::cron(text), Schedule::calendar(text));
    let Ok(schedule) = text.parse::<Schedule>() else { return };
    assert_eq!(schedule.to_string().parse().as_ref(), Ok(&schedule));

    let (zone, start) = STARTS[text.len() % STARTS.len()];
    let start: Timestamp = start.parse().unwrap();
    let name = "job".parse().unwrap();
    let timing = Timing::new(schedule.clone(), &name, None, zone.parse().unwrap())
        .with_jitter(Duration::from_secs(text.len() as u64 % 3 * 1000));
    let (mut at, mut due) = (start, start);
    for count in 1..=4 {
        let Some(slot) = timing.next_slot(at) else { break };
        assert!(slot.at > at && slot.due > due && slot.due >= slot.at);
        assert_eq!(timing.last_slot_by(slot.at), Some(slot));
        assert_eq!(timing.last_due_by(slot.due), Some(slot));
        assert_eq!(timing.count_between(start, slot.at), count);
        (at, due) = (slot.at, slot.due);
    }
    // In UTC, since from the ends of time a search would pass thousands of clock changes.
    let timing = Timing::new(schedule, &name, None, Zone::utc());
    for edge in
        [Timestamp::MIN, Timestamp::MAX].into_iter().filter(|_| *timing.zone() == Zone::utc())
    {
        let _ = (timing.next_slot(edge), timing.last_slot_by(edge));
    }
});
