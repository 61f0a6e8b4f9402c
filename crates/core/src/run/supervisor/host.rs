//! What a supervisor asks of the world, real or simulated.

use std::time::Duration;

use crate::model::end::{Finish, Report};
use crate::model::job::Command;
use crate::model::process::ProcessId;
use crate::model::run::Run;
use crate::model::target::Target;
use crate::ports::transaction::Machine;
use crate::run::variables::Variables;

/// How a wait for the network ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Network {
    Reachable,
    /// The limit ran out. The text names the target and the stage.
    Unreachable(String),
    /// Time to look at the store again, with some of the limit left.
    Interrupted,
}

/// The things that take time.
#[allow(async_fn_in_trait, reason = "no supervisor moves between threads")]
pub trait Host {
    fn machine(&self) -> &dyn Machine;
    /// Waits for awake time to pass. A nudge or a stop signal ends it early.
    async fn pause(&self, length: Duration);
    /// The signal that has told this supervisor to stop, if one has.
    fn stop_signal(&self) -> Option<u8>;
    /// Probes for up to `limit`, and at least once. It asks `go_on` at every nudge and every
    /// [`crate::run::recovery::HEARTBEAT`]; a no, or a stop signal, interrupts it.
    async fn await_network(
        &self,
        targets: &[Target],
        limit: Duration,
        go_on: &dyn Fn() -> bool,
    ) -> Network;
    /// Runs `only_if` or `verify`, for up to `limit`.
    async fn check(
        &self,
        run: &Run,
        command: &Command,
        variables: Variables,
        limit: Duration,
    ) -> Finish;
    /// Creates the job's process, lets it begin only if `may_begin` agrees, and waits for it to
    /// exit or time out. `None` if it was not allowed to begin. If it then has to wait for anything else,
    /// such as a slow reader of the output, it first calls `exited`.
    async fn run_job(
        &self,
        run: &Run,
        variables: Variables,
        may_begin: impl AsyncFnOnce(ProcessId) -> bool,
        exited: &dyn Fn(&Finish),
    ) -> Option<Finish>;
    /// Ends an orphaned job and its descendants, with `grace` between TERM and KILL.
    async fn end_tree(&self, job: &ProcessId, grace: Duration);
    /// Puts a result on disk for [`Machine::kept_report`], and says whether it could.
    fn keep_report(&self, run: &Run, report: &Report) -> bool;

    fn forget_report(&self, run: &Run);

    /// Called when a result could not be stored. If it is not kept either, the supervisor waits.
    fn observe_unrecorded(&self, _: &Run, _: &Report, _is_kept: bool) {}
    /// Called with the run whenever a step may have changed it.
    fn observe(&self, run: &Run);
}
