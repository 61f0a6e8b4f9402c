//! Warnings about the jobs that post cards.

use jiff::Timestamp;

use super::{Kind, Warning, next_start};
use crate::model::card::CardView;
use crate::model::clock::just_before;
use crate::model::job::Job;
use crate::model::name::JobName;
use crate::model::period::Period;

pub(super) fn unused_visible_after(job: &Job) -> Option<Warning> {
    (!job.visible_after.is_zero() && !job.cards.is_empty() && job.verify.is_none()).then(|| {
        let hint = "add a `verify`; without one, a post that fails is unknown until you settle it";
        Warning::about(job, Kind::VisibleAfter, "has `visible_after`, but no `verify`", hint)
    })
}

/// No job that posts a card's quota is due on the card's date.
#[derive(Clone, Debug, PartialEq)]
pub struct NoSlot {
    pub publishers: Vec<JobName>,
    /// The first start of any of them after that date.
    pub next: Option<Timestamp>,
}

/// `day` is the card's date. There is no answer if the card may be posted by something whose times
/// are not known: a job with no schedule, or a worker that offpeak does not run.
pub fn no_slot(jobs: &[Job], view: &CardView, day: Period) -> Option<NoSlot> {
    let posts_it = |job: &&Job| job.cards.iter().any(|source| source.covers(&view.quota));
    let publishers: Vec<_> = jobs.iter().filter(posts_it).collect();
    let has_known_times = |job: &&Job| {
        !job.timings.is_empty() && job.timings.iter().all(|it| !it.schedule().is_reboot())
    };
    if publishers.is_empty() || !publishers.iter().all(has_known_times) {
        return None;
    }
    // A card that is booked after today's slot simply goes at the next, unless it is pinned.
    let from = if view.card.pinned { day.start.max(view.card.booked_at) } else { day.start };
    let next = publishers.iter().filter_map(|job| next_start(job, just_before(from))).min();
    next.is_none_or(|next| next >= day.end).then(|| NoSlot {
        publishers: publishers.iter().map(|job| job.name.clone()).collect(),
        next,
    })
}
