//! The daemon's streams of probes. Each has a thread, which wakes the daemon when it has news.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::{Arc, Weak, mpsc};
use std::thread;
use std::time::Duration;

use offpeak_core::daemon::probes::{Destination, StreamId};
use offpeak_core::model::duration::DAY;
use offpeak_core::model::process::ProcessId;
use offpeak_core::network::{Limits, Miss, Stage, Verdict};

use crate::os::identity;
use crate::runtime::child::Prepared;
use crate::runtime::probe::{End, Network};

pub struct Streams {
    daemon: ProcessId,
    /// A stream stops when its value here is dropped.
    running: BTreeMap<StreamId, Arc<()>>,
    sender: mpsc::Sender<(StreamId, Verdict)>,
    results: mpsc::Receiver<(StreamId, Verdict)>,
}

impl Streams {
    pub fn new(daemon: ProcessId) -> Self {
        let (sender, results) = mpsc::channel();
        Self { daemon, running: BTreeMap::new(), sender, results }
    }

    pub fn set(&mut self, wanted: &BTreeMap<StreamId, Destination>) {
        self.running.retain(|id, _| wanted.contains_key(id));
        if wanted.is_empty() {
            // Another dispatcher would use the same ids.
            (self.sender, self.results) = mpsc::channel();
        }
        for (&id, destination) in wanted {
            if self.running.contains_key(&id) {
                continue;
            }
            let (sender, daemon) = (self.sender.clone(), self.daemon.clone());
            let tell = move |verdict| {
                // It fails only if nobody wants the news any more.
                let _ = sender.send((id, verdict));
                identity::nudge(&daemon);
            };
            let (token, destination) = (Arc::new(()), destination.clone());
            let is_wanted = Arc::downgrade(&token);
            match thread::Builder::new().spawn(move || probe(&destination, &is_wanted, &tell)) {
                Ok(_) => drop(self.running.insert(id, token)),
                // It is tried again in the next round.
                Err(error) => {
                    let miss = Miss::new(Stage::Connect, format!("cannot start a thread: {error}"));
                    let _ = self.sender.send((id, Verdict::Unreachable(miss)));
                }
            }
        }
    }

    pub fn results(&self) -> Vec<(StreamId, Verdict)> {
        self.results.try_iter().collect()
    }
}

/// Probes until the target is reachable, and tells each verdict that differs from the last.
fn probe(destination: &Destination, is_wanted: &Weak<()>, tell: &dyn Fn(Verdict)) {
    // A fault in an `env_file` is for the run's supervisor to report.
    let prepared = Prepared::new(&destination.launch);
    let network = Network::with_env(prepared.iter().flat_map(Prepared::variables));
    let (targets, limits) = (std::slice::from_ref(&destination.target), Limits::new(DAY));
    let mut told = None;
    loop {
        let waited = network.wait(targets, limits, &mut |progress| {
            let verdict = &progress.findings[0].verdict;
            if told.as_ref() != Some(verdict) && is_final(verdict, progress.spent, limits) {
                tell(told.insert(verdict.clone()).clone());
            }
            if is_wanted.strong_count() > 0 {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            }
        });
        match waited.end {
            End::Reachable => return tell(Verdict::Reachable(None)),
            End::Cancelled => return,
            End::GaveUp => {}
        }
    }
}

/// A probe that is still under way reads as one that has timed out.
fn is_final(verdict: &Verdict, spent: Duration, limits: Limits) -> bool {
    matches!(verdict, Verdict::Unreachable(miss) if *miss != Miss::timed_out(miss.stage) || spent >= limits.probe_timeout)
}
