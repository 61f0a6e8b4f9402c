//! Obeying a provider's "come back later".

use std::time::Duration;

use jiff::Timestamp;

use super::account_ledger::{AccountLedger, Entry};
use super::locked::LockedQuota;
use crate::model::clock::after;
use crate::model::error::{CoreError, CoreResult};
use crate::model::name::QuotaRef;
use crate::model::quota::Quotas;
use crate::model::record::When;
use crate::model::reset::Reset;
use crate::model::zone::Zone;
use crate::ports::ledger::{Hold, Ledger};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Until {
    At(When),
    /// As a provider puts it. With no zone, it is on the quota's clock.
    Reset(Reset),
    For(Duration),
    /// Ends the hold. Without an account, it ends those of every account too.
    Lifted,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Held {
    /// When use may go on, if it is held at all. A hold on the whole quota outlasts an account's.
    pub until: Option<Timestamp>,
    pub was_held: bool,
    /// The end of the hold that this one replaced, if that was later.
    pub shortened_from: Option<Timestamp>,
    pub zone: Zone,
}

/// The end of the hold on `to`, if one is in force.
pub fn held_until(
    tx: &mut dyn Ledger,
    quotas: &Quotas,
    to: &QuotaRef,
) -> CoreResult<Option<Timestamp>> {
    if tx.holds(&to.quota)?.is_empty() {
        return Ok(None);
    }
    match LockedQuota::open(tx, quotas, &to.quota) {
        // The quota has left the file, and was never used.
        Err(CoreError::Input(_)) => Ok(None),
        locked => Ok(locked?.held_until(to)),
    }
}

/// The end of the hold on exactly `on`, if one is in force.
pub fn own_hold(
    tx: &mut dyn Ledger,
    quotas: &Quotas,
    on: &QuotaRef,
) -> CoreResult<Option<Timestamp>> {
    let Some(hold) = tx.holds(&on.quota)?.into_iter().find(|hold| hold.on == *on) else {
        return Ok(None);
    };
    let locked = LockedQuota::open(tx, quotas, &on.quota)?;
    Ok(Some(locked.end_of(&hold)).filter(|end| *end > locked.now))
}

/// Extends the hold on an agent's quota, and gives its end. A run's end is recorded with it, so no
/// fault in the quota's rules can refuse it.
pub fn hold_for_agent(
    tx: &mut dyn Ledger,
    quotas: &Quotas,
    on: &QuotaRef,
    until: Timestamp,
) -> CoreResult<Timestamp> {
    if let Some(later) = own_hold(tx, quotas, on)?.filter(|end| *end >= until) {
        return Ok(later);
    }
    let locked = LockedQuota::open(tx, quotas, &on.quota)?;
    tx.put_hold(&Hold { on: on.clone(), since: locked.now, until, also_since: None })?;
    tx.remember(on, &locked.calendar.zone)?;
    Ok(until)
}

/// Ends the hold that [`hold_for_agent`] set to last `until` then, unless it has been replaced.
pub fn end_agent_hold(
    tx: &mut dyn Ledger,
    on: &QuotaRef,
    until: Timestamp,
    now: Timestamp,
) -> CoreResult<()> {
    let is_it = |hold: &Hold| hold.on == *on && hold.until == until && until > now;
    if let Some(hold) = tx.holds(&on.quota)?.into_iter().find(is_it) {
        tx.put_hold(&Hold { until: now, ..hold })?;
    }
    Ok(())
}

/// Replaces the hold on `on`. If that shortens it, the cards that it pushed back return.
pub fn hold(tx: &mut dyn Ledger, quotas: &Quotas, on: &QuotaRef, until: Until) -> CoreResult<Held> {
    set_hold(tx, quotas, on, until, false)
}

/// As [`hold`], but a hold that already ends later stays as it is.
pub fn extend_hold(
    tx: &mut dyn Ledger,
    quotas: &Quotas,
    on: &QuotaRef,
    until: Until,
) -> CoreResult<Held> {
    set_hold(tx, quotas, on, until, true)
}

fn set_hold(
    tx: &mut dyn Ledger,
    quotas: &Quotas,
    on: &QuotaRef,
    until: Until,
    only_extends: bool,
) -> CoreResult<Held> {
    quotas.get_or_agents(&on.quota)?;
    let locked = LockedQuota::open(tx, quotas, &on.quota)?;
    if on.account.is_some() {
        locked.check_form(tx, on)?;
    }
    let (now, zone) = (locked.now, &locked.calendar.zone);
    let asked = match &until {
        Until::At(when) => when.instant(&locked),
        Until::For(length) => after(now, *length),
        Until::Reset(reset) => When::Instant(reset.instant(now, zone)).instant(&locked),
        Until::Lifted => now,
    };
    let lifts_all = until == Until::Lifted && on.account.is_none();
    let standing: Vec<Hold> = (locked.holds.iter())
        .filter(|hold| hold.until.max(locked.end_of(hold)) > now && (hold.on == *on || lifts_all))
        .map(|hold| Hold {
            on: hold.on.clone(),
            since: hold.since.min(now),
            until: locked.end_of(hold),
            also_since: None,
        })
        .collect();
    let later_end =
        standing.iter().map(|hold| hold.until).max().filter(|end| *end > asked.max(now));
    let end = later_end.filter(|_| only_extends).unwrap_or(asked);
    for hold in &standing {
        let lengthened = locked.lengthened(&hold.on, end).filter(|_| only_extends);
        tx.put_hold(&lengthened.unwrap_or(Hold { until: end, ..hold.clone() }))?;
    }
    if standing.is_empty() && end > now {
        tx.put_hold(&Hold { on: on.clone(), since: now, until: end, also_since: None })?;
        if on.account.is_some() {
            tx.remember(on, zone)?;
        }
    }

    let locked = LockedQuota::open(tx, quotas, &on.quota)?;
    for to in locked.refs_of(on) {
        let applies = |hold: &&Hold| hold.on.account.is_none() || hold.on == to;
        let cut_short = standing.iter().filter(applies).filter(|hold| end < hold.until);
        let since = cut_short.map(|hold| hold.since).min();
        let free = |entry: &mut Entry| {
            if since.is_some_and(|since| entry.card.booked_at >= since) {
                entry.freed = Some("the hold ended early");
            }
        };
        AccountLedger::open_with(tx, &locked, &to, free)?.save(tx)?;
    }
    let was_held = standing.iter().any(|hold| hold.until > now);
    let shortened_from = later_end.filter(|_| !only_extends);
    Ok(Held { until: locked.held_until(on), was_held, shortened_from, zone: zone.clone() })
}
