//! People queue runs, and cancel them.

use offpeak_core::model::cause::Reason;
use offpeak_core::model::duration::{DAY, MINUTE, SECOND};
use offpeak_core::run::queue::{self, Added, Addition};

use super::{SOUND_STORE, Story};
use crate::record::QueuedRun;

/// No more are queued while so many are open, so that the calm can run them all.
const MOST_OPEN: usize = 4;

impl Story<'_> {
    /// A few runs of one job, for now or for later, some with an id that has been given before.
    pub(super) fn queue(&self) {
        let (world, rng) = (self.world, self.rng);
        let open = world.transact(|txn| Ok(txn.tx.open_queued_runs(None)?)).expect(SOUND_STORE);
        if !open.is_empty() && (open.len() >= MOST_OPEN || rng.one_in(6)) {
            let run = rng.pick(&open);
            self.stage.say(world, format_args!("offpeak queue cancel {}", run.id));
            let latest = world.transact(|txn| queue::cancel(txn, &run)).expect(SOUND_STORE);
            let record = &mut *self.stage.record.borrow_mut();
            let entry = record.queued.iter_mut().find(|it| it.is(&run)).expect("it was queued");
            if latest.reason == Some(Reason::Cancelled) {
                entry.cancelled_after = Some(record.starts.len());
            }
            return;
        }
        let Some(job) = self.any_listed_job() else { return };
        let name = &job.name;
        for _ in 0..rng.roll(1..4) {
            let added = self.stage.moment(world);
            // A time under a clock that is years ahead would never come.
            let is_timed = added.clock_is_sane() && rng.one_in(3);
            let addition = Addition {
                at: is_timed.then(|| added.wall + rng.length(MINUTE, DAY)),
                id: rng.one_in(3).then(|| rng.pick(&["x", "y"]).parse().unwrap()),
                ..Addition::default()
            };
            match world.queue_on(self.any_host(), &job, addition.clone()).expect(SOUND_STORE) {
                Added::Existing(_) => self.stage.meet("ids that had been queued before"),
                Added::New(run) => {
                    let Addition { at, id, .. } = addition;
                    let said =
                        format_args!("queued run {} of {name}, at {at:?}, id {id:?}", run.id);
                    self.stage.say(world, said);
                    self.stage.meet("queued runs");
                    let entry = QueuedRun { run, added, at, cancelled_after: None };
                    self.stage.record.borrow_mut().queued.push(entry);
                }
            }
            if rng.one_in(2) {
                self.run_for(rng.length(SECOND / 1000, MINUTE));
            }
        }
    }
}
