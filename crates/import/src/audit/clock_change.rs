//! Fixed times that a change of the clocks skips or repeats.

use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};
use offpeak_core::model::schedule::{Schedule, Timing};
use offpeak_core::model::zone::Zone;

use crate::finding::{Finding, Kind};
use crate::source::Entry;

const SECOND: SignedDuration = SignedDuration::from_secs(1);
const YEAR: SignedDuration = SignedDuration::from_hours(366 * 24);

/// The first such time in the year after `from`.
pub fn find(entry: &Entry, timings: &[Timing], from: Timestamp) -> Option<Finding> {
    let mut fixed = timings.iter().filter(|timing| timing.schedule().is_fixed());
    let message = fixed.find_map(|timing| caught(entry, timing, from))?;
    let fix = "move it out of that hour: schedulers differ on whether it runs late, twice or never";
    Some(entry.place.finding(Kind::ClockChange, message, fix))
}

fn caught(entry: &Entry, timing: &Timing, from: Timestamp) -> Option<String> {
    let zone = timing.zone();
    // Read in UTC, a schedule gives its wall-clock times, those that do not exist included.
    let text = timing.schedule().to_string();
    let unzoned = text.rsplit_once(' ').filter(|(_, last)| last.eq_ignore_ascii_case(zone.name()));
    let schedule = unzoned.and_then(|(text, _)| Schedule::calendar(text).ok());
    let schedule = schedule.unwrap_or_else(|| timing.schedule().clone());
    let on_the_wall = Timing::new(schedule, &entry.name, None, Zone::utc());

    let changes = zone.rules().following(from).map(|change| change.timestamp());
    changes.take_while(|at| at.duration_since(from) < YEAR).find_map(|at| {
        let wall = |offset: Offset| at.checked_add(SECOND * offset.seconds()).ok();
        let before = wall(zone.rules().to_offset(at.checked_sub(SECOND).ok()?))?;
        let after = wall(zone.rules().to_offset(at))?;
        let slot = on_the_wall.next_slot(before.min(after).checked_sub(SECOND).ok()?)?;
        let civil = Zone::utc().civil(slot.at);
        let (date, time) = (civil.date(), civil.strftime("%H:%M"));
        let fate = if before < after { "does not exist" } else { "comes twice" };
        (slot.at < before.max(after))
            .then(|| format!("{time} {fate} on {date}, when the clocks change in {zone}"))
    })
}
