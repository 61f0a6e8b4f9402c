//! The world's own record of what happened, which the checkers trust over the store.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::Date;
use offpeak_core::model::card::CardView;
use offpeak_core::model::cause::{Reason, RunId};
use offpeak_core::model::duration::DAY;
use offpeak_core::model::process::Exit;
use offpeak_core::model::run::Run;

use crate::file::{File, Spec};
use crate::notices::Raised;
use crate::tally::Tally;

#[derive(Clone, Copy, Debug)]
pub struct Moment {
    pub wall: Timestamp,
    /// The wall clock, less the error of a clock that is days or years wrong.
    pub real: Timestamp,
    /// Awake time over all boots.
    pub awake: Duration,
    /// How often the clock has been set.
    pub steps: u32,
    /// How often it has gone days or years wrong, or come back. Odd while it is wrong.
    pub leaps: u32,
}

impl Moment {
    pub fn clock_is_sane(&self) -> bool {
        self.leaps.is_multiple_of(2)
    }
}

/// A job's process that really began.
#[derive(Debug)]
pub struct Start {
    /// As its supervisor read it.
    pub spec: Rc<Spec>,
    /// What the job was told.
    pub run: Run,
    pub supervised_from: Moment,
    pub began: Moment,
    /// How far history may have been pruned when the clock was last set.
    pub pruned_through: Timestamp,
    /// How many files had been saved.
    pub files: usize,
    pub ended: Option<(Moment, Exit)>,
    /// The other jobs that were running, by their place in the record.
    pub alongside: Vec<usize>,
    /// How many starts there had been when its supervisor reported success, if it did.
    pub praised_at: Option<usize>,
    /// Whether it did its work: for a card, the post.
    pub worked: bool,
    /// Whether it touched nothing, and meant to exit 75.
    pub declined: bool,
    /// Whether its last act was to put its own quota on hold.
    pub set_a_hold: bool,
    /// Whether the simulator ever froze its supervisor, or put the machine to sleep under it.
    pub was_held_up: bool,
    /// Whether its supervisor met a store error, and so may have begun it a moment late.
    pub met_a_store_error: bool,
    pub was_orphaned: bool,
    /// Whether offpeak killed it after its supervisor had gone.
    pub was_ended_as_orphan: bool,
    /// The awake time until which the site says that its post is not there.
    pub hidden_until: Duration,
}

impl Start {
    pub fn card(&self) -> Option<&str> {
        self.run.card.as_ref().map(|(_, id)| id.as_str())
    }

    /// When it was let through. That is when it began, but for the simulator's own meddling.
    pub fn admitted(&self) -> Timestamp {
        let may_be_late = self.was_held_up || self.met_a_store_error;
        self.run.started_at.filter(|_| may_be_late).unwrap_or(self.began.wall)
    }
}

/// The awake time that one supervisor or daemon spent waiting with one run, by what it said it waited for.
#[derive(Debug)]
pub struct Waits {
    pub spec: Rc<Spec>,
    pub run: Run,
    pub lengths: Vec<(Reason, Duration)>,
    /// Whether it waited in a daemon that may have been away, or had another file.
    pub was_disturbed: bool,
}

/// A stretch of the wall clock for which the daemon is known to have had a job's schedule.
#[derive(Debug)]
pub struct Tenure {
    pub spec: Rc<Spec>,
    pub span: Range<Timestamp>,
}

/// A card as the person who booked it knows it.
#[derive(Debug)]
pub struct Booking {
    pub at: Moment,
    /// The first date that was asked for, or else the day of the booking.
    pub asked: Date,
    pub is_dated: bool,
    /// The date that offpeak gave.
    pub told: Date,
    pub is_pinned: bool,
    /// The awake time from which it was no draft, or `None` while it is one.
    pub ready_from: Option<Duration>,
    /// Whether a hold ended early since, which brings cards forward.
    pub may_return: bool,
    pub is_cancelled: bool,
    pub posts: u32,
}

/// A run as the person who queued it knows it.
#[derive(Debug)]
pub struct QueuedRun {
    /// What `queue add` printed.
    pub run: Run,
    pub added: Moment,
    pub at: Option<Timestamp>,
    /// How many starts there had been when it was cancelled, if it was.
    pub cancelled_after: Option<usize>,
}

impl QueuedRun {
    /// Whether `run` is an attempt at it.
    pub fn is(&self, run: &Run) -> bool {
        (&run.job, run.slot) == (&self.run.job, self.run.slot)
    }
}

/// A hold on a quota, or a pause of a job.
#[derive(Debug)]
pub struct Ban {
    /// The quota or the job.
    pub on: String,
    pub set: Moment,
    pub until: Timestamp,
    /// When a person lifted or replaced it.
    pub lifted: Option<Moment>,
}

impl Ban {
    pub fn new(on: &str, set: Moment, length: Duration) -> Self {
        Self { on: on.into(), set, until: set.wall + length, lifted: None }
    }

    /// Ends the bans on `name`, or all of them.
    pub fn lift(bans: &mut [Self], name: Option<&str>, now: Moment) {
        for ban in bans.iter_mut().filter(|ban| name.is_none_or(|name| ban.on == name)) {
            ban.lifted.get_or_insert(now);
        }
    }
}

/// The open runs as `status` showed them, under a right clock and a daemon.
pub struct Survey {
    pub at: Moment,
    pub file: Rc<File>,
    pub is_online: bool,
    /// How many starts there had been.
    pub starts: usize,
    pub open: Vec<Run>,
}

impl Survey {
    /// Before a survey there has been no fault, and no command, for this long.
    pub const QUIET: Duration = Duration::from_mins(45);
}

/// The cards as `card list` showed them, under a right clock.
pub struct Listing {
    pub at: Timestamp,
    pub cards: Vec<CardView>,
}

#[derive(Default)]
pub struct Record {
    /// Every file that was saved.
    pub files: Vec<Rc<File>>,
    /// Those that a daemon took in, each with when.
    pub loaded: Vec<(Moment, Rc<File>)>,
    pub has_two_hosts: bool,
    pub starts: Vec<Start>,
    /// In the order in which they were queued.
    pub queued: Vec<QueuedRun>,
    /// The attempts that `offpeak retry` made or brought forward.
    pub retries: Vec<Run>,
    /// The runs that `offpeak stop` met.
    pub stopped: BTreeSet<RunId>,
    /// The runs whose `only_if` said no.
    pub turned_down: BTreeSet<RunId>,
    pub surveys: Vec<Survey>,
    pub waits: Vec<Waits>,
    /// The awake time from the loss of a run's supervisor to the next word of the run.
    pub unseen_waits: BTreeMap<RunId, Duration>,
    pub tenures: Vec<Tenure>,
    /// Stretches in which nothing went wrong, each with the canary as it then was.
    pub lulls: Vec<Tenure>,
    /// What the wall clock showed while it was days or years wrong.
    pub wrong_times: Vec<Range<Timestamp>>,
    /// From here on every slot is in fair weather, and the last fault is over a day old.
    pub calm_from: Timestamp,
    /// History may have been pruned up to here.
    pub pruned_through: Timestamp,
    pub cards: BTreeMap<String, Booking>,
    /// One for each return of a wrong clock, and one for the end of the faults.
    pub listings: Vec<Listing>,
    /// Each time that the clock was set to, with the number of that step.
    pub clock_settings: Vec<(u32, Timestamp)>,
    pub holds: Vec<Ban>,
    pub pauses: Vec<Ban>,
    pub tally: Tally,
}

impl Record {
    /// Whether a wrong clock has been at or near `instant`, and may have spent its slots and quota.
    pub fn was_spent_early(&self, instant: Timestamp) -> bool {
        self.wrong_times
            .iter()
            .any(|wrong| (wrong.start - 2 * DAY..wrong.end + 2 * DAY).contains(&instant))
    }

    pub fn was_clock_set_after(&self, moment: Moment) -> bool {
        self.clock_settings.iter().any(|(steps, _)| *steps > moment.steps)
    }

    /// Whether the job exited 75, and a quota of its own was on hold then or later, when the exit
    /// may have been recorded.
    pub fn may_have_met_a_hold(&self, start: &Start) -> bool {
        let Some((ended, Exit::TRY_LATER)) = &start.ended else { return false };
        self.holds.iter().any(|hold| {
            let is_its_own = start.spec.job.quota.iter().any(|it| it.to.to_string() == hold.on)
                || start.run.card.as_ref().is_some_and(|(of, _)| of.to_string() == hold.on);
            let was_set = self.was_clock_set_after(hold.set);
            is_its_own
                && (hold.until > ended.wall || was_set)
                && hold.lifted.is_none_or(|lifted| lifted.awake >= ended.awake || was_set)
        })
    }

    pub fn is_posted(&self, card: &str) -> bool {
        self.cards.get(card).is_some_and(|booking| booking.posts > 0)
    }

    pub fn file(&self) -> &Rc<File> {
        self.files.last().expect("a story begins with a file")
    }
}

/// What the store holds at the end.
pub struct Remains {
    pub now: Timestamp,
    pub history: Vec<Run>,
    /// Every notice that was raised.
    pub notices: Vec<Raised>,
    pub cards: Vec<CardView>,
}
