//! Finding out whether destinations are reachable, and waiting until they are.
//!
//! The rules are in `offpeak_core::deadline`. Each probe has a thread of its own, because a name
//! lookup cannot be cancelled: when time runs out it is left behind, never waited for.

mod attempt;
mod http;
mod line;
mod proxy;
mod tls;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::ops::ControlFlow;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

pub use attempt::describe;
pub use line::Line;
use offpeak_core::deadline::{self, Miss, Pacer, ProbeId, Stage, Step, Verdict};
pub use offpeak_core::deadline::{Finding, Limits};
use offpeak_core::input::InputError;
use offpeak_core::target::Target;

use crate::os::clock;

/// The longest time between two calls of a wait's `progress`.
const TICK: Duration = Duration::from_millis(100);

/// A wait that is under way.
pub struct Progress<'a> {
    pub spent: Duration,
    pub left: Duration,
    /// One for each target. A target that has not answered yet is unreachable.
    pub findings: &'a [Finding],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Reachable,
    GaveUp,
    Cancelled,
}

#[derive(Clone, Debug)]
pub struct Waited {
    pub end: End,
    /// Awake time.
    pub spent: Duration,
    /// One for each target, in the order given.
    pub findings: Vec<Finding>,
}

impl Waited {
    /// `git.example.com did not resolve (api.example.com was reachable)`.
    pub fn sentence(&self) -> String {
        deadline::sentence(&self.findings)
    }
}

/// [`Network::wait`], with this process's proxy and certificate variables.
pub fn wait(
    targets: &[Target],
    limits: Limits,
    progress: &mut dyn FnMut(&Progress) -> ControlFlow<()>,
) -> Waited {
    Network::default().wait(targets, limits, progress)
}

/// [`Network::once`], with this process's proxy and certificate variables.
pub fn once(targets: &[Target]) -> Vec<Finding> {
    Network::default().once(targets)
}

/// The network as a command will meet it: through its proxy, with its trust store.
/// Nothing is read or loaded until a target needs it.
#[derive(Clone, Default)]
pub struct Network {
    overrides: Arc<BTreeMap<OsString, OsString>>,
    trust: Arc<tls::Trust>,
}

enum News {
    Reached(Stage),
    Ended(Verdict),
}

impl Network {
    /// For a job whose own variables lie over this process's. A later one beats an earlier one.
    pub fn with_env(env: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>) -> Self {
        let owned =
            env.into_iter().map(|(key, value)| (key.as_ref().into(), value.as_ref().into()));
        Self { overrides: Arc::new(owned.collect()), trust: Arc::default() }
    }

    /// Blocks until all `targets` are reachable together, the limit runs out, or `progress` breaks.
    /// `progress` is called every 100 ms; a wait that is over sooner never calls it.
    pub fn wait(
        &self,
        targets: &[Target],
        limits: Limits,
        progress: &mut dyn FnMut(&Progress) -> ControlFlow<()>,
    ) -> Waited {
        let began = clock::awake();
        let mut pacer = Pacer::new(targets.len(), limits, began);
        let findings = |pacer: &Pacer, now| -> Vec<Finding> {
            let pairs = targets.iter().cloned().zip(pacer.verdicts(now));
            pairs.map(|(target, verdict)| Finding { target, verdict }).collect()
        };
        let (sender, news) = mpsc::channel();
        let mut next_tick = began + TICK;
        loop {
            let now = clock::awake();
            let spent = now.since(began);
            let end = match pacer.step(now) {
                Step::Reachable => End::Reachable,
                Step::GaveUp => End::GaveUp,
                Step::Probe { id, timeout } => {
                    self.launch(id, &targets[id.target], timeout, &sender);
                    continue;
                }
                Step::Sleep { until } if now < next_tick => {
                    let first = news.recv_timeout(until.min(next_tick).since(now));
                    for (id, item) in first.into_iter().chain(news.try_iter()) {
                        match item {
                            News::Reached(stage) => pacer.advance(id, stage),
                            News::Ended(verdict) => pacer.finish(id, verdict, clock::awake()),
                        }
                    }
                    continue;
                }
                Step::Sleep { .. } => {
                    let left = limits.left.saturating_sub(spent);
                    match progress(&Progress { spent, left, findings: &findings(&pacer, now) }) {
                        ControlFlow::Break(()) => End::Cancelled,
                        ControlFlow::Continue(()) => {
                            next_tick = clock::awake() + TICK;
                            continue;
                        }
                    }
                }
            };
            return Waited { end, spent, findings: findings(&pacer, now) };
        }
    }

    /// Tries each target once, side by side.
    pub fn once(&self, targets: &[Target]) -> Vec<Finding> {
        self.wait(targets, Limits::new(Duration::ZERO), &mut |_| ControlFlow::Continue(())).findings
    }

    /// An HTTP client for `target` alone (`agent.post(target.url_without_login())`). It follows
    /// no redirect, takes no status for an error, and gives each request `timeout` in all.
    pub fn agent(&self, target: &Target, timeout: Duration) -> Result<ureq::Agent, InputError> {
        Ok(http::agent(self, target, proxy::choose(self, target)?, timeout, Arc::new(|_| {})))
    }

    /// A variable's value, unless it is empty.
    fn variable(&self, name: &str) -> Option<OsString> {
        let own = self.overrides.get(OsStr::new(name)).cloned();
        own.or_else(|| std::env::var_os(name)).filter(|value| !value.is_empty())
    }

    fn launch(
        &self,
        id: ProbeId,
        target: &Target,
        timeout: Duration,
        sender: &mpsc::Sender<(ProbeId, News)>,
    ) {
        let (network, target, own_sender) = (self.clone(), target.clone(), sender.clone());
        // A send fails only once the wait is over, and then nobody wants the news.
        let tell = move |item| drop(own_sender.send((id, item)));
        let spawned = thread::Builder::new().name("probe".into()).spawn(move || {
            let tell_stage = tell.clone();
            let reached = Arc::new(move |stage| tell_stage(News::Reached(stage)));
            // The pacer calls time. The socket's own timeout only lets this thread end.
            tell(News::Ended(attempt::probe(&network, &target, timeout + TICK, reached)));
        });
        if let Err(error) = spawned {
            let miss = Miss::new(Stage::Connect, format!("cannot start a thread: {error}"));
            let _ = sender.send((id, News::Ended(Verdict::Unreachable(miss))));
        }
    }
}

/// Told of each stage as a probe comes to it.
type Reached = Arc<dyn Fn(Stage) + Send + Sync>;
