//! When each host was last heard from, and the runs that a silent one still holds.
//!
//! Silence releases nothing by itself, because a sleeping laptop is not a dead one.

use std::time::Duration;

use jiff::Timestamp;

use crate::clock::{before, between};
use crate::duration::rough;
use crate::input::InputError;
use crate::name::HostName;
use crate::notice;
use crate::quota::QuotaResult;
use crate::run::ending::{self, Report};
use crate::run::{Outcome, Reason, Run, RunId};
use crate::store::StoreResult;
use crate::turn::Turn;

/// How often a host with a daemon or a run shows that it is there.
pub const PULSE: Duration = Duration::from_secs(30);
/// After this much silence a host counts as lost.
pub const LOST_AFTER: Duration = Duration::from_secs(5 * 60);

#[derive(Clone, Debug, PartialEq)]
pub struct Host {
    pub name: HostName,
    pub heard_at: Timestamp,
}

impl Host {
    pub fn is_lost(&self, now: Timestamp) -> bool {
        between(self.heard_at, now) > LOST_AFTER
    }
}

/// The host of `run`, as last heard from by any of its processes.
pub fn host_of(run: &Run, hosts: &[Host]) -> Host {
    let heard_at = hosts.iter().find(|host| host.name == run.host).map(|host| host.heard_at);
    Host { name: run.host.clone(), heard_at: heard_at.unwrap_or(run.heard_at).max(run.heard_at) }
}

/// The started runs of other hosts that are lost.
pub fn stranded(turn: &mut Turn<'_>) -> StoreResult<Vec<(Run, Host)>> {
    let hosts = turn.tx.hosts()?;
    let open = turn.tx.open_runs(None)?.into_iter();
    let started = open.filter(|run| run.outcome == Outcome::Running && !turn.me().is_here(run));
    let with_host = |run| {
        let host = host_of(&run, &hosts);
        host.is_lost(turn.now).then_some((run, host))
    };
    Ok(started.filter_map(with_host).collect())
}

/// Those of `runs` that are stranded, if any is: a job that allows overlap may have sound ones too.
pub fn narrow_to_lost(turn: &mut Turn<'_>, runs: Vec<Run>) -> StoreResult<Vec<Run>> {
    let lost = stranded(turn)?.into_iter().map(|(run, _)| run).filter(|run| runs.contains(run));
    Ok(Some(lost.collect::<Vec<_>>()).filter(|lost| !lost.is_empty()).unwrap_or(runs))
}

/// A daemon's [`check_in`]. If it has been silent itself, the server may have been away for all,
/// so the others get until its next pulse to show that they are there.
pub fn pulse(turn: &mut Turn<'_>) -> StoreResult<()> {
    let me = &turn.me().host;
    match turn.tx.hosts()?.iter().any(|host| host.name == *me && host.is_lost(turn.now)) {
        true => turn.tx.put_host(me, turn.now),
        false => check_in(turn),
    }
}

/// Shows that this host is there, and raises a notice for each run that a lost one holds.
pub fn check_in(turn: &mut Turn<'_>) -> StoreResult<()> {
    turn.tx.put_host(&turn.me().host, turn.now)?;
    // A CI runner has a new name every time.
    turn.tx.delete_hosts_silent_since(before(turn.now, turn.policy.keep.max(LOST_AFTER)))?;
    stranded(turn)?.into_iter().try_for_each(|(run, host)| {
        let (job, silence) = (&run.job, rough(between(host.heard_at, turn.now)));
        let text = format!(
            "{job} is stranded on {}, which has been silent for {silence}; \
             if that host is gone, run `offpeak release {job}`",
            host.name
        );
        notice::stranded(turn, &run, text)
    })
}

/// Ends a started run whose host cannot. Its work may have been done, so what it spent stays spent
/// and its card becomes `unknown`. `None` if it has ended. The caller holds the run's locks.
pub fn release(turn: &mut Turn<'_>, id: RunId, even_if_heard: bool) -> QuotaResult<Option<Run>> {
    let Some(mut run) = turn.tx.run(id)?.filter(|run| run.outcome == Outcome::Running) else {
        return Ok(None);
    };
    if turn.me().is_here(&run) {
        let error = InputError::new(format!("run {id} of {} is on this host", run.job));
        return Err(error.with_hint(format!("end it with `offpeak stop {}`", run.job)).into());
    }
    let host = host_of(&run, &turn.tx.hosts()?);
    let silence = rough(between(host.heard_at, turn.now));
    if !even_if_heard && !host.is_lost(turn.now) {
        let (job, host) = (&run.job, &run.host);
        let error = InputError::new(format!(
            "{job} may still be running: {host} was heard from {silence} ago"
        ));
        let hint = format!("run `offpeak stop {job}` there; if that host is gone, add --force");
        return Err(error.with_hint(hint).into());
    }
    let detail = format!(
        "released by hand on {}, when {} had been silent for {silence}",
        turn.me().host,
        run.host
    );
    ending::record(turn, &mut run, &Report::unseen(Outcome::Interrupted, Reason::Host, detail))?;
    Ok(Some(run))
}
