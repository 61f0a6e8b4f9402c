//! When each host was last heard from, and the runs that a silent one still holds.
//!
//! Silence releases nothing by itself, because a sleeping laptop is not a dead one.

use std::time::Duration;

use jiff::Timestamp;

use crate::model::clock::{before, between};
use crate::model::duration::{DAY, rough};

use crate::notice;

use crate::model::error::StoreResult;
use crate::model::fleet::Host;
use crate::model::run::{Outcome, Run};
use crate::ports::transaction::Transaction;

/// How often a host with a daemon or a run shows that it is there.
pub const HOST_HEARTBEAT: Duration = Duration::from_secs(30);
/// After this much silence a host counts as lost.
pub const LOST_AFTER: Duration = Duration::from_secs(5 * 60);

impl Host {
    pub fn is_lost(&self, now: Timestamp) -> bool {
        between(self.heard_at, now) > LOST_AFTER
    }
}

/// The host of `run`, as last heard from by any of its processes.
pub fn host_of(run: &Run, hosts: &[Host]) -> Host {
    let host = hosts.iter().find(|host| host.name == run.host);
    // Another machine that has the same name does not speak for this one.
    let heard_at = match run.owner().filter(|it| it.installation.is_some()) {
        Some(owner) => {
            let all = host.iter().flat_map(|host| &host.installations);
            let own =
                all.filter(|it| it.process.is_on_same_host(owner)).map(|it| it.heard_at).max();
            own.min(host.map(|host| host.heard_at))
        }
        None => host.map(|host| host.heard_at),
    };
    let heard_at = heard_at.unwrap_or(run.heard_at).max(run.heard_at);
    Host { name: run.host.clone(), heard_at, installations: Vec::new() }
}

/// What to do about a [`clash`].
pub const RENAME: &str =
    "give each machine its own OFFPEAK_HOST; a container must also keep its state directory";

/// Says so if another machine is at work under this host's name.
pub fn clash(txn: &mut Transaction<'_>) -> StoreResult<Option<String>> {
    let (me, now) = (txn.me(), txn.now);
    if !me.shares_store {
        return Ok(None);
    }
    let hosts = txn.tx.hosts()?;
    let named =
        hosts.iter().filter(|host| host.name == me.host).flat_map(|host| &host.installations);
    let (own, others): (Vec<_>, Vec<_>) =
        named.partition(|it| me.process.is_on_same_host(&it.process));
    // One that went silent before this one began, such as an earlier CI runner, is no clash.
    let since = own.iter().map(|it| it.first_heard_at).min().unwrap_or(now);
    let is_heard = others.iter().any(|it| it.heard_at > since.max(before(now, LOST_AFTER)));
    let open = [txn.tx.supervised_runs(None)?, txn.tx.first_held_by_each_daemon()?].concat();
    let is_a_namesakes =
        |run: &Run| run.host == me.host && !txn.is_here(run) && !host_of(run, &hosts).is_lost(now);
    let has_clash = is_heard || open.iter().any(is_a_namesakes);
    Ok(has_clash.then(|| {
        format!("another machine uses this host's name, {}, in the same database", me.host)
    }))
}

/// The started runs of other hosts that are lost.
pub fn stranded(txn: &mut Transaction<'_>) -> StoreResult<Vec<(Run, Host)>> {
    let hosts = txn.tx.hosts()?;
    let open = txn.tx.supervised_runs(None)?.into_iter();
    let started = open.filter(|run| run.outcome == Outcome::Running && !txn.is_here(run));
    let with_host = |run| {
        let host = host_of(&run, &hosts);
        host.is_lost(txn.now).then_some((run, host))
    };
    Ok(started.filter_map(with_host).collect())
}

/// Those of `runs` that are stranded, if any is: a job that allows overlap may have sound ones too.
pub fn narrow_to_lost(txn: &mut Transaction<'_>, runs: Vec<Run>) -> StoreResult<Vec<Run>> {
    let lost = stranded(txn)?.into_iter().map(|(run, _)| run).filter(|run| runs.contains(run));
    Ok(Some(lost.collect::<Vec<_>>()).filter(|lost| !lost.is_empty()).unwrap_or(runs))
}

/// A daemon's [`check_in`]. If it has been silent itself, the server may have been down for all,
/// so the other hosts get until its next heartbeat to check in.
pub fn heartbeat(txn: &mut Transaction<'_>) -> StoreResult<()> {
    let me = &txn.me().host;
    match txn.tx.hosts()?.iter().any(|host| host.name == *me && host.is_lost(txn.now)) {
        true => txn.tx.put_host(me, &txn.me().process, txn.now),
        false => check_in(txn),
    }
}

/// Shows that this host is there, and raises a notice for each run that a lost one holds.
pub fn check_in(txn: &mut Transaction<'_>) -> StoreResult<()> {
    txn.tx.put_host(&txn.me().host, &txn.me().process, txn.now)?;
    txn.tx.delete_installations_silent_since(before(txn.now, DAY))?;
    // A CI runner has a new name every time.
    txn.tx.delete_hosts_silent_since(before(txn.now, txn.policy.keep.max(LOST_AFTER)))?;
    if let Some(clash) = clash(txn)? {
        notice::host_clash(txn, format!("{clash}; {RENAME}"))?;
    }
    stranded(txn)?.into_iter().try_for_each(|(run, host)| {
        let (job, silence) = (&run.job, rough(between(host.heard_at, txn.now)));
        let text = format!(
            "{job} is stranded on {}, which has been silent for {silence}; \
             if that host is gone, run `offpeak release {job}`",
            host.name
        );
        notice::stranded(txn, &run, text)
    })
}
