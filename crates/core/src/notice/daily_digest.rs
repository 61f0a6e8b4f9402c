//! The daily digest. Its notice holds only the time that it covers from, and the sender reads the
//! rest, so a digest that an outage has delayed is current when it arrives.

use jiff::civil::Time;
use jiff::{Timestamp, ToSpan};

use super::LOCK;
use super::folding::queue;
use crate::model::clock::{before, is_from_a_wrong_clock};
use crate::model::duration::DAY;
use crate::model::error::StoreResult;
use crate::model::notice::{Kind, Notice, Streak};
use crate::model::zone::Zone;
use crate::ports::transaction::Transaction;

/// The last instant up to `now` at which the clock showed `time`, and the next.
fn around(now: Timestamp, time: Time, zone: &Zone) -> (Timestamp, Timestamp) {
    let on =
        |days: i8| zone.first_instant(zone.date(now).saturating_add(days.days()).to_datetime(time));
    if on(0) <= now { (on(0), on(1)) } else { (on(-1), on(0)) }
}

/// Queues the digest if `time` has come since the last one, and says when it next comes.
///
/// The streak's `due` is when the last was queued, and its `since` the time that it was for. Its
/// topic names no host, so hosts that share a store send one between them.
pub fn queue_if_due(txn: &mut Transaction<'_>, time: Time) -> StoreResult<Timestamp> {
    let (now, zone, topic) = (txn.now, &txn.policy.quotas.zone, format!("digest {time}"));
    let (last, next) = around(now, time, zone);
    txn.tx.lock(&LOCK)?;
    let served = Streak { since: last, ..Streak::healthy(now) };
    let Some(earlier) = txn.tx.streak(&topic)?.filter(|it| !is_from_a_wrong_clock(it.due, now))
    else {
        // As with a new schedule, no earlier time is caught up.
        return txn.tx.set_streak(&topic, &served).map(|()| next);
    };
    if last > earlier.due && zone.date(last) != zone.date(earlier.since) {
        let first_at =
            if earlier.notices == 0 { earlier.due.min(before(now, DAY)) } else { earlier.due };
        txn.tx.set_streak(&topic, &Streak { notices: 1, ..served })?;
        let text = "the digest is ready; `offpeak digest` shows it".into();
        queue(txn, &Notice { first_at, ..Notice::new(Kind::Digest, topic, text, now) }, now)?;
    }
    Ok(next)
}
