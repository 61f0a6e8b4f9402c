//! Decides when each channel is tried, and by which process. Its due notices go as one message.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use super::{Channel, Kind, LOCK, Notice, QueuedNotice, Route};
use crate::clock::is_from_a_wrong_clock;
use crate::clock::{after, before};
use crate::duration::{DAY, HOUR, SECOND};
use crate::store::StoreResult;
use crate::turn::Turn;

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
fn is_claimed_elsewhere(turn: &Turn<'_>, channel: &Channel) -> bool {
    let other = channel.courier.as_ref().filter(|courier| **courier != turn.me().process);
    other.is_some_and(|courier| turn.machine.is_alive(courier))
}

/// When there will next be something for this process to [`claim`]; now at the earliest.
pub fn next_due(turn: &mut Turn<'_>) -> StoreResult<Option<Timestamp>> {
    let mut times = Vec::new();
    for route in Route::all(turn) {
        let Some(due) = turn.tx.first_due(&route)? else { continue };
        let channel = turn.tx.channel(&route)?;
        if !is_claimed_elsewhere(turn, &channel) {
            times.push(plausible(due, turn.now).max(opens_at(&channel, turn.now)));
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
        _ => 1,
    };
    let mut notices: Vec<_> = merged.into_values().collect();
    notices.sort_by_key(|(id, notice)| (rank(notice.kind), *id));
    notices.into_iter().map(|(_, notice)| notice).collect()
}

/// Claims the channels that have something due. Each batch must be given to [`record`].
pub fn claim(turn: &mut Turn<'_>) -> StoreResult<Vec<Batch>> {
    let now = turn.tx.lock(&LOCK)?;
    take(turn, now, |at| plausible(at, now) <= now)
}

/// For `notify deliver`: ignores every delay. `None` while another process is sending, because
/// its delivery may still fail.
pub fn claim_everything(turn: &mut Turn<'_>) -> StoreResult<Option<Vec<Batch>>> {
    let now = turn.tx.lock(&LOCK)?;
    for route in Route::all(turn) {
        let channel = turn.tx.channel(&route)?;
        if is_claimed_elsewhere(turn, &channel) {
            return Ok(None);
        }
    }
    take(turn, now, |_| true).map(Some)
}

fn take(
    turn: &mut Turn<'_>,
    now: Timestamp,
    is_time: impl Fn(Timestamp) -> bool,
) -> StoreResult<Vec<Batch>> {
    let mut batches = Vec::new();
    for route in Route::all(turn) {
        let channel = turn.tx.channel(&route)?;
        if is_claimed_elsewhere(turn, &channel) || !is_time(opens_at(&channel, now)) {
            continue;
        }
        let mut due = turn.tx.queued_notices(Some(&route))?;
        due.retain(|queued| is_time(queued.due));
        if !due.is_empty() {
            let courier = Some(turn.me().process.clone());
            turn.tx.set_channel(&route, &Channel { courier, ..channel })?;
            let ids = due.iter().map(|queued| queued.id).collect();
            batches.push(Batch { route, ids, notices: merge(due) });
        }
    }
    turn.tx.skip_sync();
    Ok(batches)
}

/// Records the result of sending a batch, and releases its channel.
pub fn record(
    turn: &mut Turn<'_>,
    batch: &Batch,
    error: Option<&DeliveryError>,
) -> StoreResult<()> {
    let now = turn.tx.lock(&LOCK)?;
    let was = turn.tx.channel(&batch.route)?;
    let channel = match error {
        None => {
            batch.ids.iter().try_for_each(|id| turn.tx.delete_notice(*id))?;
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
    turn.tx.set_channel(&batch.route, &channel)?;
    // The daemon schedules the notices that are left.
    if turn.tx.first_due(&batch.route)?.is_some() {
        turn.wake_daemon();
    }
    Ok(())
}

pub(super) fn end_backoff(turn: &mut Turn<'_>) -> StoreResult<()> {
    turn.tx.lock(&LOCK)?;
    for route in Route::all(turn) {
        let channel = turn.tx.channel(&route)?;
        if channel.retry_at.is_some() {
            turn.tx.set_channel(&route, &Channel { retry_at: None, failures: 0, ..channel })?;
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
pub fn backlogs(turn: &mut Turn<'_>) -> StoreResult<Vec<Backlog>> {
    let mut routes: BTreeMap<Route, Vec<QueuedNotice>> = BTreeMap::new();
    for queued in turn.tx.queued_notices(None)? {
        routes.entry(queued.route.clone()).or_default().push(queued);
    }
    let (ours, mut backlogs) = (Route::all(turn), Vec::new());
    for (route, queue) in routes {
        let channel = turn.tx.channel(&route)?;
        let due = queue.iter().map(|queued| plausible(queued.due, turn.now)).min();
        let next_try = opens_at(&channel, turn.now).max(due.unwrap_or(turn.now));
        backlogs.push(Backlog {
            is_stray: route.is_of_this_host(turn) && !ours.contains(&route),
            route,
            notices: merge(queue),
            next_try,
            problem: channel.problem,
        });
    }
    Ok(backlogs)
}
