//! People redo what was lost.

use offpeak_core::model::duration::SECOND;
use offpeak_core::ports::records::Filter;
use offpeak_core::run::redo::{Refusal, Request};

use super::{SOUND_STORE, Story};

impl Story<'_> {
    /// The latest loss of a job, or any of its latest runs. Some people ask twice.
    pub(super) fn retry(&self) {
        let (world, rng) = (self.world, self.rng);
        let Some(job) = self.any_listed_job() else { return };
        let latest = Filter { latest: Some(6), ..Filter::job(&job.name) };
        let runs = world.transact(|txn| Ok(txn.tx.runs(&latest)?)).expect(SOUND_STORE);
        let run = (!runs.is_empty() && rng.one_in(3)).then(|| rng.pick(&runs).id);
        for _ in 0..rng.pick(&[1, 1, 2]) {
            let (host, request) = (self.any_host(), Request { run, force: false });
            let (flag, case, attempt) = match rng.one_in(2) {
                true => (
                    " --queue",
                    "retries left to the daemon",
                    world.queue_retry_on(host, &job, request),
                ),
                false => ("", "retries by a call", world.retry_on(host, &job, request)),
            };
            let attempt = attempt.expect(SOUND_STORE);
            let answer = match &attempt {
                Ok(run) => format!("run {} ({} #{})", run.id, run.slot, run.attempt),
                Err(Refusal::UnderWay(run)) => format!("run {} is under way", run.id),
                Err(refusal) => format!("{refusal:?}"),
            };
            self.stage
                .say(world, format_args!("offpeak retry {}{flag} {run:?}: {answer}", job.name));
            if let Ok(run) = attempt {
                self.stage.meet(if run.queued.is_some() { "retries of queued runs" } else { case });
                self.stage.record.borrow_mut().retries.push(run);
            }
            self.run_for(rng.length(SECOND / 1000, 10 * SECOND));
        }
    }
}
