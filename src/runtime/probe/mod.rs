//! Probes targets, and waits until they are reachable. It also holds the HTTP client.
//!
//! The rules are in `offpeak_core::network`. Each probe has a thread of its own, which is abandoned
//! when its time runs out. Nothing here handles a signal, so any thread may call it.

mod attempt;
mod http;
mod line;
mod proxy;
mod socket;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::ops::ControlFlow;
use std::sync::{Arc, OnceLock, mpsc};
use std::thread;
use std::time::Duration;

pub use self::http::{Client, describe};
pub use self::line::Line;
use offpeak_core::model::clock::Reading;
use offpeak_core::model::input::InputError;
use offpeak_core::model::target::Target;
use offpeak_core::model::text;
use offpeak_core::network as deadline;
pub use offpeak_core::network::{Limits, ProbeResult};
use offpeak_core::network::{Miss, Pacer, ProbeId, Stage, Step, Verdict};
use rustls::ClientConfig;

use crate::os::{clock, network_changes};

/// The longest time between two calls of a wait's `progress`.
const TICK: Duration = Duration::from_millis(100);

/// A wait that is under way.
pub struct Progress<'a> {
    pub spent: Duration,
    pub left: Duration,
    /// One for each target. A target that has not answered yet is unreachable.
    pub findings: &'a [ProbeResult],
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
    pub findings: Vec<ProbeResult>,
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
pub fn once(targets: &[Target]) -> Vec<ProbeResult> {
    Network::default().once(targets)
}

/// The network as a command uses it: with its proxy variables and its trust store.
/// Nothing is read or loaded until a target needs it.
#[derive(Clone, Default)]
pub struct Network {
    overrides: Arc<BTreeMap<OsString, OsString>>,
    /// Loaded by the first handshake, and shared by the rest.
    tls: Arc<OnceLock<Result<Arc<ClientConfig>, String>>>,
}

enum ProbeEvent {
    Reached(Stage),
    Ended(Verdict),
}

impl Network {
    /// For a job whose variables override this process's. A later one overrides an earlier one.
    pub fn with_env(env: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>) -> Self {
        let owned =
            env.into_iter().map(|(key, value)| (key.as_ref().into(), value.as_ref().into()));
        Self { overrides: Arc::new(owned.collect()), tls: Arc::default() }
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
        let findings = |pacer: &Pacer, now| -> Vec<ProbeResult> {
            let pairs = targets.iter().cloned().zip(pacer.verdicts(now));
            pairs.map(|(target, verdict)| ProbeResult { target, verdict }).collect()
        };
        let (sender, events) = mpsc::channel();
        let mut next_tick = began + TICK;
        // Set at the first tick, so that a quick wait does not listen for changes.
        let mut last_seen: Option<(u64, Reading)> = None;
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
                    let first = events.recv_timeout(until.min(next_tick).since(now));
                    for (id, item) in first.into_iter().chain(events.try_iter()) {
                        match item {
                            ProbeEvent::Reached(stage) => pacer.advance(id, stage),
                            ProbeEvent::Ended(verdict) => pacer.finish(id, verdict, clock::awake()),
                        }
                    }
                    continue;
                }
                Step::Sleep { .. } => {
                    let (changes, reading) = (network_changes::count(), clock::reading());
                    if last_seen.replace((changes, reading)).is_some_and(|(known, earlier)| {
                        known != changes || reading.slept_since(&earlier).is_some()
                    }) {
                        pacer.hurry(now);
                    }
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

    /// Tries each target once, in parallel.
    pub fn once(&self, targets: &[Target]) -> Vec<ProbeResult> {
        self.wait(targets, Limits::new(Duration::ZERO), &mut |_| ControlFlow::Continue(())).findings
    }

    /// An HTTP client for `target`, which gives each request `time_limit` in all.
    pub fn client<'a>(
        &'a self,
        target: &'a Target,
        time_limit: Duration,
    ) -> Result<Client<'a>, InputError> {
        Ok(Client { network: self, target, proxy: proxy::choose(self, target)?, time_limit })
    }

    fn tls_config(&self) -> Result<Arc<ClientConfig>, String> {
        let read_roots = |file: OsString| {
            let name = text::quoted(&file.to_string_lossy()).to_string();
            let unusable = |why: &str| format!("cannot use SSL_CERT_FILE {name}: {why}");
            let pem = crate::base::files::read_bytes(file.as_ref())
                .map_err(|it| unusable(&it.message))?;
            let roots = offpeak_tls::parse_roots(&pem);
            if roots.is_empty() { Err(unusable("it holds no PEM certificate")) } else { Ok(roots) }
        };
        let load = || {
            let roots = self.variable("SSL_CERT_FILE").map_or(Ok(Vec::new()), read_roots)?;
            offpeak_tls::https_config(roots).map(Arc::new)
        };
        self.tls.get_or_init(load).clone()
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
        sender: &mpsc::Sender<(ProbeId, ProbeEvent)>,
    ) {
        let (network, target, own_sender) = (self.clone(), target.clone(), sender.clone());
        // A send fails only after the wait has ended, when the event is not needed.
        let report = move |event| drop(own_sender.send((id, event)));
        let spawned = thread::Builder::new().name("probe".into()).spawn(move || {
            let on_stage = |stage| report(ProbeEvent::Reached(stage));
            // The pacer enforces the timeout. This longer one only lets the thread end.
            let verdict = attempt::probe(&network, &target, timeout + TICK, &on_stage);
            report(ProbeEvent::Ended(verdict));
        });
        if let Err(error) = spawned {
            let miss = Miss::new(Stage::Connect, format!("cannot start a thread: {error}"));
            let _ = sender.send((id, ProbeEvent::Ended(Verdict::Unreachable(miss))));
        }
    }
}
