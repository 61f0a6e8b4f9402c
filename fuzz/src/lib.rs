//! What the targets for existing schedules share.

use jiff::SignedDuration;
use offpeak_core::model::period::Period;
use offpeak_core::model::schedule::Schedule;
use offpeak_import::{Host, Source, audit, jobs_file};

/// Audits and imports a source. The jobs file must be TOML that holds those jobs and no more.
pub fn audit_and_import(source: Source, host: &dyn Host) {
    let sources = [source];
    let start = "2027-03-14T06:00:00Z".parse().unwrap();
    let span = Period { start, end: start + SignedDuration::from_hours(2) };
    audit::audit(&sources, span, &"America/New_York".parse().unwrap()).unwrap();

    let options = jobs_file::Options { has_defaults: true, ..Default::default() };
    let file = jobs_file::write(&sources, &[], options, host);
    assert!(!file.text.contains(|letter: char| letter.is_control() && letter != '\n'));
    let mut table: toml::Table = file.text.parse().unwrap();
    let jobs = table.remove("jobs").and_then(|jobs| jobs.as_table().cloned()).unwrap_or_default();
    table.remove("defaults");
    assert!(table.is_empty());
    assert_eq!(jobs.len(), file.jobs.len());
    for schedule in sources[0].entries.iter().flat_map(|entry| &entry.schedules) {
        let read_back: Schedule = schedule.to_string().parse().unwrap();
        assert_eq!(read_back.as_cron(), schedule.as_cron());
        assert!(!read_back.is_window());
    }
}
