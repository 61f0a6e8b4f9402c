//! Works out, from the outside, for which stretches of the wall clock the daemon can be held to a
//! schedule. Around an edit or a wild clock it cannot, and those slots are left to the other checks.

use std::collections::BTreeMap;
use std::rc::Rc;

use jiff::{SignedDuration, Timestamp};
use offpeak_core::model::duration::{DAY, MINUTE};
use offpeak_core::model::name::JobName;
use offpeak_playback::World;

use crate::file::{CANARY, File, Spec};
use crate::record::{Moment, Record, Tenure};

pub struct Watch {
    steps: u32,
    leaps: u32,
    /// The latest time that a sane clock has shown before it was set.
    high_water: Timestamp,
    /// A move of zone may rightly take away slots up to here.
    moved_until: Timestamp,
    wrong_since: Timestamp,
    /// How far a clock that is days or years wrong is ahead.
    error: SignedDuration,
    /// The daemon has certainly seen to every slot up to here.
    attended_through: Timestamp,
    lull_from: Option<Timestamp>,
    open: BTreeMap<JobName, (Rc<Spec>, Timestamp)>,
    /// The tenures that were ended by edits which the daemon has not taken in yet.
    unsettled_from: Option<usize>,
    /// The file that the daemon took in last.
    loaded: Option<Rc<File>>,
    has_moved: bool,
}

impl Watch {
    pub fn new(now: Timestamp) -> Self {
        Self {
            steps: 0,
            leaps: 0,
            high_water: now,
            moved_until: now,
            wrong_since: now,
            error: SignedDuration::ZERO,
            attended_through: now,
            lull_from: None,
            open: BTreeMap::new(),
            unsettled_from: None,
            loaded: None,
            has_moved: false,
        }
    }

    pub fn moment(&self, world: &World) -> Moment {
        let (wall, steps, leaps) = (world.now(), self.steps, self.leaps);
        Moment { wall, real: wall - self.error, awake: world.elapsed(), steps, leaps }
    }

    pub fn clock_is_sane(&self) -> bool {
        self.leaps.is_multiple_of(2)
    }

    pub fn wrong_since(&self) -> Timestamp {
        self.wrong_since
    }

    /// The time after which no slot can have been seen to already.
    fn fresh_from(&self, now: Timestamp) -> Timestamp {
        now.max(self.high_water).max(self.moved_until)
    }

    fn close(&mut self, record: &mut Record, job: &JobName, end: Timestamp) {
        let tenure = self.open.remove(job).map(|(spec, from)| Tenure { spec, span: from..end });
        record.tenures.extend(tenure);
    }

    pub fn close_all(&mut self, record: &mut Record, end: Timestamp) {
        for spec in record.file().specs.clone() {
            self.close(record, &spec.job.name, end);
        }
    }

    /// Cuts short the tenures whose end the daemon has yet to hear of.
    fn cut_unsettled(&self, record: &mut Record, job: Option<&JobName>, end: Timestamp) {
        let from = self.unsettled_from.unwrap_or(record.tenures.len());
        for Tenure { spec, span } in &mut record.tenures[from..] {
            if job.is_none_or(|job| *job == spec.job.name) {
                span.end = span.end.min(end);
            }
        }
    }

    pub fn saved(&mut self, record: &mut Record, file: Rc<File>, now: Timestamp) {
        self.unsettled_from.get_or_insert(record.tenures.len());
        let old = record.files.last().unwrap_or(&file).clone();
        self.has_moved |= old.zone() != file.zone();
        for (old, new) in old.specs.iter().zip(&file.specs) {
            if old.times != new.times || old.job.zone() != new.job.zone() {
                self.close(record, &new.job.name, now);
            }
            if !new.is_listed {
                // A job that is gone is owed nothing.
                self.cut_unsettled(record, Some(&new.job.name), self.attended_through);
                // An edit that left its schedule as it was made the daemon settle nothing.
                let followed = self.loaded.as_ref().map(|file| file.spec(new.job.name.as_str()));
                for Tenure { spec, span } in &mut record.tenures {
                    if spec.job.name == new.job.name
                        && followed.is_some_and(|it| it.is_listed && it.has_schedule_of(spec))
                    {
                        span.end = span.end.min(self.attended_through);
                    }
                }
            }
        }
        record.files.push(file);
    }

    pub fn loaded(&mut self, record: &mut Record, now: Timestamp) {
        self.unsettled_from = None;
        self.loaded = Some(record.file().clone());
        if !self.clock_is_sane() {
            return;
        }
        if std::mem::take(&mut self.has_moved) {
            self.moved_until = now.max(self.high_water) + DAY;
        }
        let from = self.fresh_from(now);
        for spec in record.file().specs.iter().filter(|spec| spec.is_listed) {
            self.open.entry(spec.job.name.clone()).or_insert((spec.clone(), from));
        }
    }

    /// Hears that the clock is set by less than a day.
    pub fn stepped(&mut self, record: &mut Record, from: Timestamp, to: Timestamp) {
        self.steps += 1;
        self.high_water = self.high_water.max(from);
        self.attended_through = self.attended_through.min(to);
        self.cut_unsettled(record, None, to);
    }

    /// Hears that the clock goes days or years wrong, or comes back.
    pub fn leapt(
        &mut self,
        record: &mut Record,
        from: Timestamp,
        to: Timestamp,
        error: SignedDuration,
    ) {
        self.error = error;
        if self.clock_is_sane() {
            self.high_water = self.high_water.max(from);
            self.cut_unsettled(record, None, self.attended_through);
            self.close_all(record, self.attended_through);
            self.wrong_since = to;
        } else {
            record.wrong_times.push(self.wrong_since..from);
            // What was written up to a day ahead is taken for true.
            self.high_water = self.high_water.max(from.min(to + DAY));
        }
        self.steps += 1;
        self.leaps += 1;
    }

    /// Hears that a daemon is running, and that nothing is going wrong at this moment.
    pub fn begin_lull(&mut self, now: Timestamp) {
        if self.clock_is_sane() && self.unsettled_from.is_none() {
            let from = self.fresh_from(now) + 5 * MINUTE;
            self.lull_from.get_or_insert(from);
        }
    }

    pub fn end_lull(&mut self, record: &mut Record, now: Timestamp) {
        let through = now - 2 * MINUTE;
        let Some(from) = self.lull_from.take().filter(|from| *from < through) else { return };
        self.attended_through = through;
        let spec = record.file().spec(CANARY).clone();
        record.lulls.push(Tenure { spec, span: from..through });
        // A daemon that has been left in peace has got over any wild clock.
        for spec in record.file().specs.iter().filter(|spec| spec.is_listed) {
            self.open.entry(spec.job.name.clone()).or_insert((spec.clone(), from));
        }
    }
}
