//! Decides which target to probe next, and when the wait is over.
//!
//! A target that is up is left alone while another is down. When the last one comes up, the others
//! are asked once more, so that success means that all were reachable together.

use std::time::Duration;

use super::{Limits, Miss, Stage, Verdict};
use crate::clock::Awake;

/// A probe this old is stalled. If it has not connected, its packets may have been lost while the
/// network was down, so another starts beside it. A slow server is never asked twice at once.
const STALLED: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProbeId {
    /// The target's place in the list.
    pub target: usize,
    serial: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Start this probe, whose result counts for `timeout`, and ask again.
    Probe {
        id: ProbeId,
        timeout: Duration,
    },
    /// Ask again then, or when a probe has news.
    Sleep {
        until: Awake,
    },
    Reachable,
    GaveUp,
}

struct Flight {
    id: ProbeId,
    began: Awake,
    stage: Stage,
}

#[derive(Default)]
struct Watch {
    /// The latest result, and when it came.
    last: Option<(Verdict, Awake)>,
    /// Probes under way, oldest first.
    flights: Vec<Flight>,
}

impl Watch {
    fn up_at(&self) -> Option<Awake> {
        match self.last {
            Some((Verdict::Reachable(_), at)) => Some(at),
            _ => None,
        }
    }
}

pub struct Pacer {
    limits: Limits,
    began: Awake,
    watches: Vec<Watch>,
    /// When the probe that last found a target newly up began. Older successes prove nothing.
    together_since: Awake,
    probes: u64,
}

impl Pacer {
    pub fn new(targets: usize, limits: Limits, now: Awake) -> Self {
        let watches = (0..targets).map(|_| Watch::default()).collect();
        Self { limits, began: now, watches, together_since: now, probes: 0 }
    }

    pub fn step(&mut self, now: Awake) -> Step {
        self.expire(now);
        if self.watches.iter().all(|watch| self.is_confirmed(watch)) {
            return Step::Reachable;
        }
        let deadline = (!self.limits.left.is_zero()).then(|| self.began + self.limits.left);
        if deadline.is_some_and(|deadline| now >= deadline) {
            return Step::GaveUp;
        }
        let all_up = self.watches.iter().all(|watch| watch.up_at().is_some());
        let next = (self.watches.iter().enumerate())
            .filter_map(|(target, watch)| Some((self.due(watch, all_up)?, target)))
            .min();
        if let Some((_, target)) = next.filter(|(due, _)| *due <= now) {
            self.probes += 1;
            let id = ProbeId { target, serial: self.probes };
            self.watches[target].flights.push(Flight { id, began: now, stage: Stage::Dns });
            let left = deadline.map_or(Duration::MAX, |deadline| deadline.since(now));
            return Step::Probe { id, timeout: self.limits.probe_timeout.min(left) };
        }
        let expiries = (self.watches.iter())
            .filter_map(|watch| Some(watch.flights.first()?.began + self.limits.probe_timeout));
        match expiries.chain(next.map(|(due, _)| due)).chain(deadline).min() {
            Some(until) => Step::Sleep { until },
            None => Step::GaveUp,
        }
    }

    /// A probe has come to `stage`.
    pub fn advance(&mut self, id: ProbeId, stage: Stage) {
        let flights = &mut self.watches[id.target].flights;
        if let Some(flight) = flights.iter_mut().find(|flight| flight.id == id) {
            flight.stage = stage;
        }
    }

    /// A probe has ended. One that timed out or was overtaken no longer counts.
    pub fn finish(&mut self, id: ProbeId, verdict: Verdict, now: Awake) {
        let watch = &mut self.watches[id.target];
        let Some(place) = watch.flights.iter().position(|flight| flight.id == id) else { return };
        let flight = watch.flights.remove(place);
        if matches!(verdict, Verdict::Reachable(_)) {
            watch.flights.clear();
            if watch.last.is_some() && watch.up_at().is_none() || place > 0 {
                self.together_since = self.together_since.max(flight.began);
            }
        }
        watch.last = Some((verdict, now));
    }

    /// What is known of each target, if the wait were to end now.
    pub fn verdicts(&self, now: Awake) -> impl Iterator<Item = Verdict> {
        self.watches.iter().map(move |watch| match (&watch.last, watch.flights.first()) {
            // A probe that has only just begun says less than the failure before it.
            (Some((miss @ Verdict::Unreachable(_), _)), Some(flight))
                if now.since(flight.began) < STALLED =>
            {
                miss.clone()
            }
            (_, Some(flight)) => Verdict::Unreachable(Miss::timed_out(flight.stage)),
            (Some((verdict, _)), None) => verdict.clone(),
            (None, None) => Verdict::Unreachable(Miss::new(Stage::Connect, "no time was left")),
        })
    }

    fn is_confirmed(&self, watch: &Watch) -> bool {
        watch.up_at().is_some_and(|at| at >= self.together_since)
    }

    /// When the target should next be probed, if at all.
    fn due(&self, watch: &Watch, all_up: bool) -> Option<Awake> {
        let pause = |at: Awake| self.limits.pause(at.since(self.began));
        match (&watch.last, watch.flights.last()) {
            (None, None) => Some(self.began),
            _ if self.limits.left.is_zero() => None,
            (_, Some(newest)) => {
                let unconnected = watch.flights.iter().all(|flight| flight.stage <= Stage::Connect);
                unconnected.then(|| newest.began + pause(newest.began).max(STALLED))
            }
            (Some((Verdict::Unreachable(_), at)), None) => Some(*at + pause(*at)),
            (Some((_, at)), None) => (all_up && !self.is_confirmed(watch)).then_some(*at),
        }
    }

    fn expire(&mut self, now: Awake) {
        for watch in &mut self.watches {
            let is_over = |flight: &mut Flight| now >= flight.began + self.limits.probe_timeout;
            if let Some(flight) = watch.flights.extract_if(.., is_over).last() {
                watch.last = Some((Verdict::Unreachable(Miss::timed_out(flight.stage)), now));
            }
        }
    }
}
