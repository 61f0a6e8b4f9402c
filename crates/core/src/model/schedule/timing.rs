//! A schedule bound to one job.

use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::anchored::Anchored;
use super::footprint::Footprint;
use super::interval::Ticks;
use super::pattern::{self, DAY, Pattern};
use super::seed::{Purpose, Seed};
use super::{Form, Schedule, SkipDates, Window, zoned};
use crate::model::clock::{self, just_before};
use crate::model::duration::SECOND;
use crate::model::name::JobName;
use crate::model::zone::Zone;

/// One occurrence of a schedule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Slot {
    /// The nominal instant, which names the run: for a window, its opening.
    pub at: Timestamp,
    /// When it should start: `at`, plus the place in the window and any jitter.
    pub due: Timestamp,
}

/// Everything that decides a job's slots for one schedule. A slot is always due before the next
/// one's `at`, so both `at` and `due` rise strictly. `@reboot` has no slots.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Timing {
    schedule: Schedule,
    /// The job's zone, in which dates are skipped.
    zone: Zone,
    seed: Seed,
    /// Seconds on the wall clock from a window's opening to the start.
    #[serde(default, skip_serializing_if = "is_zero")]
    place: u32,
    #[serde(default, skip_serializing_if = "is_zero")]
    jitter_ms: u64,
    #[serde(default, skip_serializing_if = "SkipDates::is_empty")]
    skip: SkipDates,
}

fn is_zero<N: Default + PartialEq>(number: &N) -> bool {
    *number == N::default()
}

/// The nominal instants, before any date is skipped.
enum Series<'a> {
    None,
    Wall(Pattern, &'a Zone),
    Real(Ticks),
    Anchored(&'a Anchored, &'a Zone),
}

impl Series<'_> {
    fn next_after(&self, instant: Timestamp) -> Option<Timestamp> {
        match self {
            Self::None => None,
            Self::Wall(pattern, zone) => zoned::next_after(pattern, zone, instant),
            Self::Real(ticks) => ticks.next_after(instant),
            Self::Anchored(anchored, zone) => anchored.next_after(zone, instant),
        }
    }

    fn last_by(&self, instant: Timestamp) -> Option<Timestamp> {
        match self {
            Self::None => None,
            Self::Wall(pattern, zone) => zoned::last_by(pattern, zone, instant),
            Self::Real(ticks) => ticks.last_by(instant),
            Self::Anchored(anchored, zone) => anchored.last_by(zone, instant),
        }
    }

    fn count(&self, after: Timestamp, through: Timestamp) -> u64 {
        match self {
            _ if after >= through => 0,
            Self::None => 0,
            Self::Wall(pattern, zone) => zoned::count(pattern, zone, after, through),
            Self::Real(ticks) => ticks.count(after, through),
            Self::Anchored(anchored, zone) => anchored.count(zone, after, through),
        }
    }
}

impl Timing {
    /// A window gets its first-choice minute. `salt` is already resolved (never the word `host`).
    pub fn new(schedule: Schedule, job: &JobName, salt: Option<&str>, zone: Zone) -> Self {
        let seed = Seed::new(job, salt);
        let place = schedule.as_window().map_or(0, |window| window.first_choice(seed));
        Self { schedule, zone, seed, place, jitter_ms: 0, skip: SkipDates::default() }
    }

    /// Whether the two differ at most in the minute of a window.
    pub(crate) fn has_the_slots_of(&self, other: &Self) -> bool {
        Self { place: other.place, ..self.clone() } == *other
    }

    /// Delays each slot by up to `jitter`, but never as far as the next one or out of its window.
    pub fn with_jitter(self, jitter: Duration) -> Self {
        Self { jitter_ms: jitter.as_millis().try_into().unwrap_or(u64::MAX), ..self }
    }

    /// Slots whose `at` falls on these dates, in the job's zone, do not exist.
    pub fn with_skip_dates(self, skip: SkipDates) -> Self {
        Self { skip, ..self }
    }

    pub fn schedule(&self) -> &Schedule {
        &self.schedule
    }

    pub fn job_zone(&self) -> &Zone {
        &self.zone
    }

    /// The zone it is read in: the schedule's own suffix, else the job's.
    pub fn zone(&self) -> &Zone {
        match self.schedule.form() {
            Form::Calendar(expression) => expression.zone.as_ref().unwrap_or(&self.zone),
            Form::Anchored(anchored) => anchored.zone.as_ref().unwrap_or(&self.zone),
            _ => &self.zone,
        }
    }

    /// The first slot whose `at` is strictly after `instant`.
    pub fn next_slot(&self, instant: Timestamp) -> Option<Slot> {
        let series = self.series();
        let mut at = series.next_after(instant)?;
        while let Some(date) = self.skipped_date(at) {
            let (_, last) = self.edges_of(date);
            at = series.next_after(last.max(at))?;
        }
        Some(self.slot(&series, at))
    }

    /// The last slot whose `at` is at or before `instant`.
    pub fn last_slot_by(&self, instant: Timestamp) -> Option<Slot> {
        let series = self.series();
        let mut at = series.last_by(instant)?;
        while let Some(date) = self.skipped_date(at) {
            let (before, _) = self.edges_of(date);
            at = series.last_by(before).filter(|earlier| *earlier < at)?;
        }
        Some(self.slot(&series, at))
    }

    /// The first slot whose `due` is strictly after `instant`.
    pub fn first_due_after(&self, instant: Timestamp) -> Option<Slot> {
        let may_lag = self.place > 0 || self.jitter_ms > 0;
        let open = may_lag.then(|| self.last_slot_by(instant)).flatten();
        open.filter(|slot| slot.due > instant).or_else(|| self.next_slot(instant))
    }

    /// The last slot whose `due` is at or before `instant`. Quick however far back it lies.
    pub fn last_due_by(&self, instant: Timestamp) -> Option<Slot> {
        let slot = self.last_slot_by(instant)?;
        if slot.due <= instant { Some(slot) } else { self.last_slot_by(just_before(slot.at)) }
    }

    /// How many slots have `after < at <= through`. Quick for a year of every second.
    pub fn count_between(&self, after: Timestamp, through: Timestamp) -> u64 {
        let series = self.series();
        let skipped = self.skip.between(self.date_of(after), self.date_of(through)).map(|date| {
            let (before, last) = self.edges_of(date);
            series.count(before.max(after), last.min(through))
        });
        series.count(after, through).saturating_sub(skipped.sum())
    }

    /// Its window and first-choice minute, if placement may move it.
    pub(crate) fn movable(&self) -> Option<(Window, u32)> {
        let window = self.schedule.as_window()?;
        Some((*window, window.first_minute(self.seed)?))
    }

    /// The minute that [`Self::move_to`] last gave it.
    pub(crate) fn placed_minute(&self) -> Option<u32> {
        self.schedule.as_window().map(|window| (window.opens() + self.place) / 60)
    }

    /// Starts it at one of its window's minutes.
    pub(crate) fn move_to(&mut self, minute: u32) {
        self.place = self.schedule.as_window().map_or(0, |window| window.place_of(minute));
    }

    /// The longest that jitter can delay a start.
    pub(crate) fn longest_delay(&self) -> Duration {
        let room =
            self.schedule.as_window().map_or(u64::MAX, |window| window.length() as u64 * 1000);
        Duration::from_millis(self.jitter_ms.min(room))
    }

    pub(crate) fn footprint(&self) -> Option<Footprint> {
        match (self.schedule.as_window(), self.series()) {
            (Some(window), _) => Some(Footprint::of_start(window, self.place, self.zone())),
            (_, Series::Wall(pattern, zone)) => Some(Footprint::of_pattern(&pattern, zone)),
            (_, Series::Real(ticks)) => Some(Footprint::of_ticks(ticks)),
            (_, Series::Anchored(anchored, zone)) => Some(Footprint::of_anchored(anchored, zone)),
            (_, Series::None) => None,
        }
    }

    fn series(&self) -> Series<'_> {
        match self.schedule.form() {
            Form::Reboot => Series::None,
            Form::Cron(cron) => Series::Wall(cron.pattern(self.seed), self.zone()),
            Form::Calendar(expression) => Series::Wall(expression.pattern, self.zone()),
            Form::Window(window) => Series::Wall(window.openings(), self.zone()),
            Form::Interval(interval) => Series::Real(interval.ticks(self.seed)),
            Form::Anchored(anchored) => Series::Anchored(anchored, self.zone()),
        }
    }

    fn date_of(&self, instant: Timestamp) -> Date {
        pattern::civil(zoned::latest_wall_time(&self.zone, instant)).date()
    }

    fn skipped_date(&self, at: Timestamp) -> Option<Date> {
        (!self.skip.is_empty()).then(|| self.date_of(at)).filter(|date| self.skip.contains(*date))
    }

    /// The last instant before `date`, and the last instant of it.
    fn edges_of(&self, date: Date) -> (Timestamp, Timestamp) {
        let midnight = pattern::midnight(date);
        let edge = |wall| just_before(zoned::first_instant(&self.zone, wall));
        (edge(midnight), edge(midnight + DAY))
    }

    fn slot(&self, series: &Series, at: Timestamp) -> Slot {
        if self.place == 0 && self.jitter_ms == 0 {
            return Slot { at, due: at };
        }
        let next = series.next_after(at).unwrap_or(Timestamp::MAX);
        let (start, end) = self.in_window(at).unwrap_or((at, next));
        // A clock change can carry a start late in a day-long window onto the next opening.
        let start = if start < next { start } else { clock::before(next, SECOND).max(at) };
        Slot { at, due: clock::after(start, self.jitter(at, clock::between(start, end.min(next)))) }
    }

    /// The placed start and the end of the window that opened at `at`.
    fn in_window(&self, at: Timestamp) -> Option<(Timestamp, Timestamp)> {
        let window = self.schedule.as_window()?;
        let opening = window.openings().last_by(zoned::latest_wall_time(&self.zone, at))?;
        let after_opening = |seconds| zoned::first_instant(&self.zone, opening + seconds);
        Some((after_opening(self.place.into()), after_opening(window.length())))
    }

    /// Less than `room`, and in whole seconds unless that would leave too few choices.
    fn jitter(&self, at: Timestamp, room: Duration) -> Duration {
        let limit = self.jitter_ms.min(room.as_millis() as u64);
        let drawn = self.seed.draw_for(Purpose::Jitter, at.as_millisecond());
        match drawn.checked_rem(limit).unwrap_or(0) {
            millis if limit < 10_000 => Duration::from_millis(millis),
            millis => Duration::from_secs(millis / 1000),
        }
    }
}
