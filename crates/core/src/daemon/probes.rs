//! One stream of probes for each distinct target, shared by all the runs that need it.
//!
//! A target that is up is left alone while another of the run's targets is down. When the last one
//! comes up, the others are asked once more, so that all were reachable together.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::model::cause::RunId;
use crate::model::clock::Awake;
use crate::model::job::{Job, Launch};
use crate::model::target::Target;
use crate::network::{Miss, ProbeResult, Stage, Verdict};

/// A target, with as much of a job's environment as decides the way to it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Destination {
    pub target: Target,
    pub launch: Launch,
}

fn destinations(job: &Job) -> impl Iterator<Item = Destination> {
    let matters =
        |name: &str| name.to_uppercase().ends_with("_PROXY") || name.starts_with("SSL_CERT_");
    let env = job.launch.env.iter().filter(|(name, _)| matters(name));
    let env = env.map(|(name, value)| (name.clone(), value.clone())).collect();
    let launch = Launch { env, env_files: job.launch.env_files.clone(), ..Launch::default() };
    job.needs
        .iter()
        .map(move |target| Destination { target: target.clone(), launch: launch.clone() })
}

/// Names one stream, which goes on until its target is reachable.
pub type StreamId = u64;

#[derive(Default)]
struct State {
    stream: Option<StreamId>,
    miss: Option<Miss>,
    up_at: Option<Awake>,
    /// When it last came up after it had been down.
    back_at: Awake,
    waiters: BTreeSet<RunId>,
}

pub enum Reach {
    Reachable,
    /// Some target has not answered yet, and none is known to be down.
    Unknown,
    Down,
}

#[derive(Default)]
pub struct Probes {
    states: HashMap<Destination, State>,
    streams: BTreeMap<StreamId, Destination>,
    last_stream: StreamId,
}

impl Probes {
    /// The streams that should be running.
    pub fn streams(&self) -> &BTreeMap<StreamId, Destination> {
        &self.streams
    }

    /// The targets that have not answered since a run began to wait, or since another came back.
    fn unconfirmed(&self, job: &Job, since: Awake) -> Vec<Destination> {
        let known = || destinations(job).filter_map(|it| self.states.get(&it));
        let since = known().map(|state| state.back_at).fold(since, Awake::max);
        let is_confirmed = |state: &State| state.up_at.is_some_and(|at| at >= since);
        destinations(job).filter(|it| !self.states.get(it).is_some_and(is_confirmed)).collect()
    }

    fn miss(&self, destination: &Destination) -> Option<&Miss> {
        self.states.get(destination)?.miss.as_ref()
    }

    /// For a run that has waited `since` then.
    pub fn reach(&self, job: &Job, since: Awake) -> Reach {
        match &self.unconfirmed(job, since)[..] {
            [] => Reach::Reachable,
            some if some.iter().any(|it| self.miss(it).is_some()) => Reach::Down,
            _ => Reach::Unknown,
        }
    }

    /// What is known of each target, if the wait were to end now.
    pub fn findings(&self, job: &Job) -> Vec<ProbeResult> {
        let finding = |destination: Destination| {
            let verdict = match self.states.get(&destination) {
                Some(State { miss: Some(miss), .. }) => Verdict::Unreachable(miss.clone()),
                Some(State { stream: None, .. }) => Verdict::Reachable(None),
                _ => Verdict::Unreachable(Miss::timed_out(Stage::Connect)),
            };
            ProbeResult { target: destination.target, verdict }
        };
        destinations(job).map(finding).collect()
    }

    /// Starts the streams that a waiting run needs.
    pub fn watch(&mut self, run: RunId, job: &Job, since: Awake) {
        let unconfirmed = self.unconfirmed(job, since);
        let is_one_down = unconfirmed.iter().any(|it| self.miss(it).is_some());
        for destination in destinations(job) {
            let state = self.states.entry(destination.clone()).or_default();
            state.waiters.insert(run);
            let is_wanted =
                state.up_at.is_none() || !is_one_down && unconfirmed.contains(&destination);
            if state.stream.is_none() && is_wanted {
                self.last_stream += 1;
                state.stream = Some(self.last_stream);
                self.streams.insert(self.last_stream, destination);
            }
        }
    }

    /// Forgets a run, and stops the streams that no other needs.
    pub fn unwatch(&mut self, run: RunId, job: &Job) {
        for destination in destinations(job) {
            let Some(state) = self.states.get_mut(&destination) else { continue };
            state.waiters.remove(&run);
            if state.waiters.is_empty() {
                state.stream.inspect(|stream| drop(self.streams.remove(stream)));
                self.states.remove(&destination);
            }
        }
    }

    /// Takes a stream's verdict. If it is the first, or the target is up, gives those who wait for it.
    pub fn hear(&mut self, stream: StreamId, verdict: Verdict, now: Awake) -> Vec<RunId> {
        let Some(state) = self.streams.get(&stream).and_then(|it| self.states.get_mut(it)) else {
            return Vec::new();
        };
        match verdict {
            Verdict::Unreachable(miss) => {
                state.up_at = None;
                if state.miss.replace(miss).is_some() {
                    return Vec::new();
                }
            }
            Verdict::Reachable(_) => {
                if state.miss.take().is_some() {
                    state.back_at = now;
                }
                (state.up_at, state.stream) = (Some(now), None);
                self.streams.remove(&stream);
            }
        }
        state.waiters.iter().copied().collect()
    }

    /// After a sleep or an edit, nothing that was found still counts.
    pub fn reset(&mut self) {
        *self = Self { last_stream: self.last_stream, ..Self::default() };
    }
}
