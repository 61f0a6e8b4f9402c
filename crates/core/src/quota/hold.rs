//! Obeying a provider's "come back later".

use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::Time;

use super::QuotaResult;
use super::book::{Book, Entry};
use super::desk::Desk;
use super::ledger::{Hold, Ledger};
use super::record::When;
use super::rules::Quotas;
use crate::clock::after;
use crate::name::QuotaRef;
use crate::zone::Zone;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Until {
    At(When),
    /// The next time that the quota's clock shows this.
    Next(Time),
    For(Duration),
    /// Ends the hold. Without an account, it ends those of every account too.
    Lifted,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Held {
    /// When use may go on, if it is held at all. A hold on the whole quota outlasts an account's.
    pub until: Option<Timestamp>,
    pub was_held: bool,
    pub zone: Zone,
}

/// Replaces the hold on `on`. If that shortens it, the cards that it pushed back return.
pub fn hold(
    tx: &mut dyn Ledger,
    quotas: &Quotas,
    on: &QuotaRef,
    until: Until,
) -> QuotaResult<Held> {
    quotas.get(&on.quota)?;
    let desk = Desk::open(tx, quotas, &on.quota)?;
    if on.account.is_some() {
        desk.check_form(tx, on)?;
    }
    let (now, zone) = (desk.now, &desk.calendar.zone);
    let end = match until {
        Until::At(when) => when.instant(&desk),
        Until::For(length) => after(now, length),
        Until::Next(time) => match desk.showing(time, 0) {
            today if today > now => today,
            _ => desk.showing(time, 1),
        },
        Until::Lifted => now,
    };
    let lifts_all = until == Until::Lifted && on.account.is_none();
    let standing: Vec<Hold> = (desk.holds.iter())
        .filter(|hold| hold.until.max(desk.end_of(hold)) > now && (hold.on == *on || lifts_all))
        .map(|hold| Hold {
            on: hold.on.clone(),
            since: hold.since.min(now),
            until: desk.end_of(hold),
            also_since: None,
        })
        .collect();
    for hold in &standing {
        tx.put_hold(&Hold { until: end, ..hold.clone() })?;
    }
    if standing.is_empty() && end > now {
        tx.put_hold(&Hold { on: on.clone(), since: now, until: end, also_since: None })?;
        if on.account.is_some() {
            tx.remember(on, zone)?;
        }
    }

    let desk = Desk::open(tx, quotas, &on.quota)?;
    for to in desk.refs_of(on) {
        let applies = |hold: &&Hold| hold.on.account.is_none() || hold.on == to;
        let cut_short = standing.iter().filter(applies).filter(|hold| end < hold.until);
        let since = cut_short.map(|hold| hold.since).min();
        let free = |entry: &mut Entry| {
            if since.is_some_and(|since| entry.card.booked_at >= since) {
                entry.freed = Some("the hold ended early");
            }
        };
        Book::open_with(tx, &desk, &to, free)?.save(tx)?;
    }
    let was_held = standing.iter().any(|hold| hold.until > now);
    Ok(Held { until: desk.held_until(on), was_held, zone: zone.clone() })
}
