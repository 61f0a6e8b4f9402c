//! Decides when each channel is tried, and by which process. Its due notices go as one message.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use super::LOCK;
use crate::model::clock::is_from_a_wrong_clock;
use crate::model::clock::{after, before};
use crate::model::duration::{DAY, HOUR, SECOND};
use crate::model::error::StoreResult;
use crate::model::notice::{Channel, Kind, Notice, QueuedNotice, Route};
use crate::ports::transaction::Transaction;

/// A channel takes this many messages as they come, and then one in each `PACE`.
const BURST: u32 = 10;
const PACE: Duration = Duration::from_secs(5 * 60);
pub const LONGEST_BACKOFF: Duration = Duration::from_secs(5 * 60);

/// Why a channel did not take a message. The text holds no address.
#[derive(Clone, Debug, PartialEq)]
pub enum DeliveryError {
    /// It may end without help, as a network outage does.
    Temporary(String),
    /// The receiver asked for this delay.
    Busy(String, Duration),
    /// The same request will be refused again until a person fixes something.
    Refused(String),
}

impl DeliveryError {
    pub fn problem(&self) -> &str {
        match self {
            Self::Temporary(text) | Self::Busy(text, _) | Self::Refused(text) => text,
        }
    }

    /// The delay before the next try, after so many `failures` in a row.
    pub fn delay(&self, failures: u32) -> Duration {
        let backoff = (SECOND * (1 << failures.saturating_sub(1).min(9))).min(LONGEST_BACKOFF);
        match self {
            Self::Temporary(_) => backoff,
            Self::Busy(_, asked) => (*asked).clamp(backoff, HOUR),
            Self::Refused(_) => HOUR,
        }
    }
}

/// The notices that this process has claimed on one route.
#[derive(Clone, Debug, PartialEq)]
pub struct Batch {
    pub route: Route,
    /// Never empty. The most urgent come first.
    pub notices: Vec<Notice>,
    ids: Vec<i64>,
}

/// Replaces a time that was set under a wrong clock with `now`, so that it delays nothing.
fn plausible(instant: Timestamp, now: Timestamp) -> Timestamp {
    if is_from_a_wrong_clock(instant, after(now, DAY)) { now } else { instant }
}

fn opens_at(channel: &Channel, now: Timestamp) -> Timestamp {
    let paced = channel.rested_at.map(|rested| before(rested, PACE * (BURST - 1)));
    paced.into_iter().chain(channel.retry_at).map(|at| plausible(at, now)).fold(now, Timestamp::max)
}

/// A claim never expires: after a system sleep, its process may still be sending.
fn is_claimed_elsewhere(txn: &Transaction<'_>, channel: &Channel) -> bool {
    let other = channel.courier.as_ref().filter(|courier| **courier != txn.me().process);
    other.is_some_and(|courier| txn.machine.is_alive(courier))
}

/// When there will next be something for this process to [`claim`]; now at the earliest.
pub fn next_due(txn: &mut Transaction<'_>) -> StoreResult<Option<Timestamp>> {
    let mut times = Vec::new();
    for route in Route::all(txn) {
        let Some(due) = txn.tx.first_due(&route)? else { continue };
        let channel = txn.tx.channel(&route)?;
        if !is_claimed_elsewhere(txn, &channel) {
            times.push(plausible(due, txn.now).max(opens_at(&channel, txn.now)));
        }
    }
    Ok(times.into_iter().min())
}

/// Merges the queued notices of the same topic and kind, and sorts them by urgency.
fn merge(queue: Vec<QueuedNotice>) -> Vec<Notice> {
    let mut merged: BTreeMap<(String, Kind), (i64, Notice)> = BTreeMap::new();
    for QueuedNotice { id, mut notice, .. } in queue {
        let key = (notice.topic.clone(), notice.kind);
        if let Some((_, earlier)) = merged.get(&key) {
            notice.absorb(earlier);
        }
        merged.insert(key, (id, notice));
    }
    // A recovery ranks with the failures that it may end, so that a topic's last line is current.
    let rank = |kind| match kind {
        Kind::UnknownCard | Kind::Stranded => 0,
        Kind::Overlap | Kind::Missed => 2,
        Kind::Output => 3,
        _ => 1,
    };
    let mut notices: Vec<_> = merged.into_values().collect();
    notices.sort_by_key(|(id, notice)| (rank(notice.kind), *id));
    notices.into_iter().map(|(_, notice)| notice).collect()
}

/// Claims the channels that have something due. Each batch must be given to [`record`].
pub fn claim(txn: &mut Transaction<'_>) -> StoreResult<Vec<Batch>> {
    let now = txn.tx.lock(&LOCK)?;
    take(txn, now, |at| plausible(at, now) <= now)
}

/// For `notify deliver`: ignores every delay. `None` while another process is sending, because
/// its delivery may still fail.
pub fn claim_everything(txn: &mut Transaction<'_>) -> StoreResult<Option<Vec<Batch>>> {
    let now = txn.tx.lock(&LOCK)?;
    for route in Route::all(txn) {
        let channel = txn.tx.channel(&route)?;
        if is_claimed_elsewhere(txn, &channel) {
            return Ok(None);
        }
    }
    take(txn, now, |_| true).map(Some)
}

fn take(
    txn: &mut Transaction<'_>,
    now: Timestamp,
    is_time: impl Fn(Timestamp) -> bool,
) -> StoreResult<Vec<Batch>> {
    let mut batches = Vec::new();
    for route in Route::all(txn) {
        let channel = txn.tx.channel(&route)?;
        if is_claimed_elsewhere(txn, &channel) || !is_time(opens_at(&channel, now)) {
            continue;
        }
        let mut due = txn.tx.queued_notices(Some(&route))?;
        due.retain(|queued| is_time(queued.due));
        // A digest fills a message, so the other notices go in the next.
        let is_digest = |queued: &QueuedNotice| queued.notice.kind == Kind::Digest;
        if due.iter().any(is_digest) {
            due.retain(is_digest);
        }
        if !due.is_empty() {
            let courier = Some(txn.me().process.clone());
            txn.tx.set_channel(&route, &Channel { courier, ..channel })?;
            let ids = due.iter().map(|queued| queued.id).collect();
            batches.push(Batch { route, ids, notices: merge(due) });
        }
    }
    txn.tx.skip_sync();
    Ok(batches)
}

/// Records the result of sending a batch, and releases its channel.
pub fn record(
    txn: &mut Transaction<'_>,
    batch: &Batch,
    error: Option<&DeliveryError>,
) -> StoreResult<()> {
    let now = txn.tx.lock(&LOCK)?;
    let was = txn.tx.channel(&batch.route)?;
    let channel = match error {
        None => {
            batch.ids.iter().try_for_each(|id| txn.tx.delete_notice(*id))?;
            let rested = was.rested_at.map_or(now, |at| plausible(at, now));
            let rested = rested.clamp(now, after(now, PACE * (BURST - 1)));
            Channel { rested_at: Some(after(rested, PACE)), ..Channel::default() }
        }
        Some(error) => Channel {
            courier: None,
            failures: was.failures + 1,
            retry_at: Some(after(now, error.delay(was.failures + 1))),
            problem: Some(error.problem().into()),
            rested_at: was.rested_at,
        },
    };
    txn.tx.set_channel(&batch.route, &channel)?;
    // The daemon schedules the notices that are left.
    if txn.tx.first_due(&batch.route)?.is_some() {
        txn.wake_daemon();
    }
    Ok(())
}

pub(super) fn end_backoff(txn: &mut Transaction<'_>) -> StoreResult<()> {
    txn.tx.lock(&LOCK)?;
    for route in Route::all(txn) {
        let channel = txn.tx.channel(&route)?;
        if channel.retry_at.is_some() {
            txn.tx.set_channel(&route, &Channel { retry_at: None, failures: 0, ..channel })?;
        }
    }
    Ok(())
}

/// What one route has not delivered.
#[derive(Clone, Debug, PartialEq)]
pub struct Backlog {
    pub route: Route,
    /// Never empty.
    pub notices: Vec<Notice>,
    pub next_try: Timestamp,
    /// Why the last try failed. With none, the notices are only waiting for their time.
    pub problem: Option<String>,
    /// It is this host's, but not a channel of the jobs file in force, so nothing here will try it.
    pub is_stray: bool,
}

/// Every route with queued notices, whatever its host or jobs file. Writes nothing.
pub fn backlogs(txn: &mut Transaction<'_>) -> StoreResult<Vec<Backlog>> {
    let mut routes: BTreeMap<Route, Vec<QueuedNotice>> = BTreeMap::new();
    for queued in txn.tx.queued_notices(None)? {
        routes.entry(queued.route.clone()).or_default().push(queued);
    }
    let (ours, mut backlogs) = (Route::all(txn), Vec::new());
    for (route, queue) in routes {
        let channel = txn.tx.channel(&route)?;
        let due = queue.iter().map(|queued| plausible(queued.due, txn.now)).min();
        let next_try = opens_at(&channel, txn.now).max(due.unwrap_or(txn.now));
        backlogs.push(Backlog {
            is_stray: route.is_of_this_host(txn) && !ours.contains(&route),
            route,
            notices: merge(queue),
            next_try,
            problem: channel.problem,
        });
    }
    Ok(backlogs)
}
