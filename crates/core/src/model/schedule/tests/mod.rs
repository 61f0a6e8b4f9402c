mod anchored;
mod clock_changes;
mod days;
mod hashes;
mod model;
mod reading;
mod slots;

use jiff::Timestamp;

use super::*;
use crate::model::zone::Zone;

fn zone(name: &str) -> Zone {
    name.parse().unwrap()
}

fn instant(text: &str) -> Timestamp {
    text.parse().unwrap()
}

#[track_caller]
fn named(name: &str, schedule: &str, zone_name: &str) -> Timing {
    Timing::new(schedule.parse().unwrap(), &name.parse().unwrap(), None, zone(zone_name))
}

#[track_caller]
fn timing(schedule: &str, zone_name: &str) -> Timing {
    named("blog-verify", schedule, zone_name)
}

fn slots(timing: &Timing, from: Timestamp) -> impl Iterator<Item = Slot> {
    std::iter::successors(timing.next_slot(from), |slot| timing.next_slot(slot.at))
}

/// The next starts after `from`, in the job's zone, as `form` shows them.
fn shown(timing: &Timing, from: &str, count: usize, form: &str) -> String {
    let show = |slot: Slot| {
        let offset = timing.job_zone().rules().to_offset(slot.due).seconds() / 60;
        let form = form.replace("%z", &format!("{:+03}{:02}", offset / 60, offset.abs() % 60));
        timing.job_zone().civil(slot.due).strftime(&form).to_string()
    };
    slots(timing, instant(from)).take(count).map(show).collect::<Vec<_>>().join(", ")
}
