//! Decides which target to probe next, and when the wait is over.
//!
//! A target that is up is not probed while another is down. When the last one comes up, the others
//! are probed once more, so that success means that all were reachable together.

use std::time::Duration;

use super::{Limits, Miss, Stage, Verdict};
use crate::model::clock::Awake;

/// A probe this old is stalled. If it has not connected, its packets may have been lost while the
/// network was down, so another starts beside it. A slow server is never probed twice at once.
const STALLED: Duration = Duration::from_secs(1);
/// After a change, probes are paced as they are this far into a wait: ten quick seconds are left.
const AS_AFTER_A_CHANGE: Duration = Duration::from_secs(50);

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
    /// Ask again then, or when a probe reports something.
    Sleep {
        until: Awake,
    },
    Reachable,
    GaveUp,
}

struct ActiveProbe {
    id: ProbeId,
    began: Awake,
    stage: Stage,
}

#[derive(Default)]
struct TargetState {
    /// The latest result, and when it came.
    last: Option<(Verdict, Awake)>,
    /// Probes in progress, oldest first.
    active: Vec<ActiveProbe>,
}

impl TargetState {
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
    targets: Vec<TargetState>,
    /// When the probe that last found a target newly up began. Older successes prove nothing.
    together_since: Awake,
    probes: u64,
    /// When the network last changed, or the machine woke.
    changed_at: Option<Awake>,
}

impl Pacer {
    pub fn new(count: usize, limits: Limits, now: Awake) -> Self {
        let targets = (0..count).map(|_| TargetState::default()).collect();
        Self { limits, began: now, targets, together_since: now, probes: 0, changed_at: None }
    }

    pub fn step(&mut self, now: Awake) -> Step {
        self.expire(now);
        if self.targets.iter().all(|state| self.is_confirmed(state)) {
            return Step::Reachable;
        }
        let deadline = (!self.limits.left.is_zero()).then(|| self.began + self.limits.left);
        if deadline.is_some_and(|deadline| now >= deadline) {
            return Step::GaveUp;
        }
        let all_up = self.targets.iter().all(|state| state.up_at().is_some());
        let next = (self.targets.iter().enumerate())
            .filter_map(|(target, state)| Some((self.due(state, all_up)?, target)))
            .min();
        if let Some((_, target)) = next.filter(|(due, _)| *due <= now) {
            self.probes += 1;
            let id = ProbeId { target, serial: self.probes };
            self.targets[target].active.push(ActiveProbe { id, began: now, stage: Stage::Dns });
            let left = deadline.map_or(Duration::MAX, |deadline| deadline.since(now));
            return Step::Probe { id, timeout: self.limits.probe_timeout.min(left) };
        }
        let expiries = (self.targets.iter())
            .filter_map(|state| Some(state.active.first()?.began + self.limits.probe_timeout));
        match expiries.chain(next.map(|(due, _)| due)).chain(deadline).min() {
            Some(until) => Step::Sleep { until },
            None => Step::GaveUp,
        }
    }

    /// The network has changed, or the machine has woken. A target that is down is probed at once,
    /// and often for some seconds, because routes and names follow an address.
    pub fn hurry(&mut self, now: Awake) {
        self.changed_at = Some(now);
    }

    /// A probe has entered `stage`.
    pub fn advance(&mut self, id: ProbeId, stage: Stage) {
        let active = &mut self.targets[id.target].active;
        if let Some(probe) = active.iter_mut().find(|probe| probe.id == id) {
            probe.stage = stage;
        }
    }

    /// A probe has ended. One that timed out or was superseded no longer counts.
    pub fn finish(&mut self, id: ProbeId, verdict: Verdict, now: Awake) {
        let state = &mut self.targets[id.target];
        let Some(place) = state.active.iter().position(|probe| probe.id == id) else { return };
        let probe = state.active.remove(place);
        if matches!(verdict, Verdict::Reachable(_)) {
            state.active.clear();
            if state.last.is_some() && state.up_at().is_none() || place > 0 {
                self.together_since = self.together_since.max(probe.began);
            }
        }
        state.last = Some((verdict, now));
    }

    /// What is known of each target, if the wait were to end now.
    pub fn verdicts(&self, now: Awake) -> impl Iterator<Item = Verdict> {
        self.targets.iter().map(move |state| match (&state.last, state.active.first()) {
            // A probe that has only just begun shows less than the failure before it.
            (Some((miss @ Verdict::Unreachable(_), _)), Some(probe))
                if now.since(probe.began) < STALLED =>
            {
                miss.clone()
            }
            (_, Some(probe)) => Verdict::Unreachable(Miss::timed_out(probe.stage)),
            (Some((verdict, _)), None) => verdict.clone(),
            (None, None) => Verdict::Unreachable(Miss::new(Stage::Connect, "no time was left")),
        })
    }

    fn is_confirmed(&self, state: &TargetState) -> bool {
        state.up_at().is_some_and(|at| at >= self.together_since)
    }

    /// When the target should next be probed, if at all.
    fn due(&self, state: &TargetState, all_up: bool) -> Option<Awake> {
        let pause = |at: Awake| {
            let hurried = self.changed_at.map(|change| at.since(change) + AS_AFTER_A_CHANGE);
            self.limits.pause(at.since(self.began).min(hurried.unwrap_or(Duration::MAX)))
        };
        match (&state.last, state.active.last()) {
            (None, None) => Some(self.began),
            _ if self.limits.left.is_zero() => None,
            (_, Some(newest)) => {
                let unconnected = state.active.iter().all(|probe| probe.stage <= Stage::Connect);
                unconnected.then(|| newest.began + pause(newest.began).max(STALLED))
            }
            (Some((Verdict::Unreachable(_), at)), None) => Some(*at + pause(*at)),
            (Some((_, at)), None) => (all_up && !self.is_confirmed(state)).then_some(*at),
        }
    }

    fn expire(&mut self, now: Awake) {
        for state in &mut self.targets {
            let is_over = |probe: &mut ActiveProbe| now >= probe.began + self.limits.probe_timeout;
            if let Some(probe) = state.active.extract_if(.., is_over).last() {
                state.last = Some((Verdict::Unreachable(Miss::timed_out(probe.stage)), now));
            }
        }
    }
}
