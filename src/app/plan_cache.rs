//! The plans of days that have not begun, for pages that ask for them every few seconds.
//!
//! A plan of many jobs takes seconds to play, and little changes it from one minute to the next. So
//! it is played on a thread of its own, one at a time, and kept until it is old or a person has
//! changed something.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use jiff::Timestamp;
use offpeak_core::model::agent::Client;
use offpeak_core::model::cause::RunId;
use offpeak_core::model::clock::Awake;
use offpeak_core::model::duration::{MINUTE, SECOND};
use offpeak_core::model::error::CoreResult;
use offpeak_core::model::period::Period;
use offpeak_core::ports::ledger::Hold;
use offpeak_core::ports::records::Pause;
use offpeak_core::ports::transaction::Transaction;

use super::plan::{self, Plan};
use super::reporter::Reporter;
use crate::base::failure::{Failure, Kind, Result};
use crate::config::globals::Globals;
use crate::os::clock;

/// For a few open pages.
const MOST_KEPT: usize = 4;
/// How long a request waits for the plan that it has started. Other pages wait as long.
const PATIENCE: Duration = SECOND;
/// Time and the queue change by themselves, so after a plan they start no other for this many times
/// as long as it took.
const REST: u32 = 10;

/// What only a person changes.
#[derive(PartialEq)]
struct Controls {
    edits: u64,
    pauses: Vec<Pause>,
    holds: Vec<Hold>,
}

/// What a plan is of.
struct Basis {
    span: Period,
    at: Timestamp,
    controls: Controls,
    queue: Vec<RunId>,
}

impl Basis {
    fn read(txn: &mut Transaction<'_>, span: Period, edits: u64) -> CoreResult<Self> {
        let mut quotas = BTreeSet::from_iter(txn.tx.quota_names()?);
        quotas.extend(txn.policy.quotas.rules.keys().cloned());
        quotas.extend(Client::ALL.iter().map(|client| client.quota()));
        let mut holds = Vec::new();
        for quota in &quotas {
            holds.extend(txn.tx.holds(quota)?);
        }
        let controls = Controls { edits, pauses: txn.tx.pauses()?, holds };
        let queue = txn.tx.open_queued_runs(None)?.iter().map(|run| run.id).collect();
        Ok(Self { span, at: txn.now, controls, queue })
    }
}

pub struct KeptPlan {
    /// An error if the day has too many runs to play.
    pub plan: Result<Plan>,
    basis: Basis,
    rests_until: Awake,
}

impl KeptPlan {
    pub fn made_at(&self) -> Timestamp {
        self.basis.at
    }

    fn serves(&self, present: &Basis, now: Awake) -> bool {
        let life = if self.basis.queue == present.queue { MINUTE } else { Duration::ZERO };
        self.basis.controls == present.controls && now < self.rests_until + life
    }
}

pub struct Latest {
    /// `None` until the first has been played.
    pub kept: Option<Rc<KeptPlan>>,
    /// Whether a later request will get a newer one.
    pub is_outdated: bool,
}

struct Playing {
    basis: Basis,
    result: Receiver<(Result<Plan>, Awake)>,
}

pub struct PlanCache {
    globals: Globals,
    edits: Cell<u64>,
    /// The newest first.
    kept: RefCell<Vec<Rc<KeptPlan>>>,
    playing: Cell<Option<Playing>>,
}

impl PlanCache {
    pub fn new(globals: &Globals) -> Self {
        let (edits, kept, playing) = Default::default();
        Self { globals: globals.clone(), edits, kept, playing }
    }

    /// The jobs file has changed.
    pub fn note_edit(&self) {
        self.edits.update(|edits| edits + 1);
    }

    pub fn during(&self, reporter: &Reporter, span: Period) -> Result<Latest> {
        let present = reporter.look(|txn, _| Basis::read(txn, span, self.edits.get()))?;
        let find = || self.kept.borrow().iter().find(|kept| kept.basis.span == span).cloned();
        let is_busy = self.collect(Duration::ZERO)?;
        let is_outdated = match find() {
            Some(kept) if kept.serves(&present, clock::awake()) => false,
            _ if is_busy => true,
            _ => {
                self.start(present)?;
                self.collect(PATIENCE)?
            }
        };
        Ok(Latest { kept: find(), is_outdated })
    }

    fn start(&self, basis: Basis) -> Result<()> {
        let ((sender, result), globals, span) = (mpsc::channel(), self.globals.clone(), basis.span);
        let play = move || {
            let began = clock::awake();
            let plan = Reporter::open(&globals).and_then(|reporter| plan::during(&reporter, span));
            let ended = clock::awake();
            let _ = sender.send((plan, ended + REST * ended.0.saturating_sub(began.0)));
        };
        let thread = std::thread::Builder::new().spawn(play);
        thread.map_err(|error| Failure::cannot("start a thread", error))?;
        self.playing.set(Some(Playing { basis, result }));
        Ok(())
    }

    /// Keeps the plan that is being played, if it ends within `patience`. Gives whether it goes on.
    fn collect(&self, patience: Duration) -> Result<bool> {
        let Some(playing) = self.playing.take() else { return Ok(false) };
        match playing.result.recv_timeout(patience) {
            Err(RecvTimeoutError::Timeout) => {
                self.playing.set(Some(playing));
                Ok(true)
            }
            Err(RecvTimeoutError::Disconnected) => {
                Err(Failure::new(Kind::Failed, "the plan met a bug in offpeak: see its stderr"))
            }
            Ok((Err(failure), _)) if failure.kind != Kind::Input => Err(failure),
            Ok((plan, rests_until)) => {
                let (mut kept, basis) = (self.kept.borrow_mut(), playing.basis);
                kept.retain(|old| old.basis.span != basis.span && old.basis.span.start > basis.at);
                kept.insert(0, KeptPlan { plan, basis, rests_until }.into());
                kept.truncate(MOST_KEPT);
                Ok(false)
            }
        }
    }
}
