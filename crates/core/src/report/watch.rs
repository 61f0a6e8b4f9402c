//! When this machine's daemon was running and awake, according to its events.

use std::time::Duration;

use jiff::Timestamp;

use crate::model::clock::{after, between};
use crate::model::duration::rough;
use crate::model::error::StoreResult;
use crate::model::zone::Zone;
use crate::ports::records::{Event, EventKind};
use crate::ports::transaction::Transaction;

#[derive(Clone, Debug)]
pub struct DaemonHistory {
    pub is_alive: bool,
    /// This machine's, oldest first.
    pub events: Vec<Event>,
}

impl DaemonHistory {
    pub(super) fn read(txn: &mut Transaction<'_>, is_alive: bool) -> StoreResult<Self> {
        let (me, mut events) = (txn.me(), txn.tx.events(Timestamp::UNIX_EPOCH)?);
        events.retain(|event| !me.shares_store || event.host == me.host);
        Ok(Self { is_alive, events })
    }

    fn last(&self, kinds: &[EventKind]) -> Option<&Event> {
        self.events.iter().rfind(|event| kinds.contains(&event.kind))
    }

    /// When the daemon that is alive started, or when the last one stopped. `None` if none ever
    /// ran, or if the last was killed.
    pub fn since(&self) -> Option<Timestamp> {
        let last = self.last(&[EventKind::Started, EventKind::Stopped])?;
        (self.is_alive == (last.kind == EventKind::Started)).then_some(last.ended_at)
    }

    pub fn has_ever_run(&self) -> bool {
        self.is_alive || !self.events.is_empty()
    }

    /// The edit that the running daemon has refused.
    pub(super) fn broken_edit(&self) -> Option<&Event> {
        self.last(&[EventKind::Started, EventKind::Reloaded, EventKind::BrokenEdit])
            .filter(|event| self.is_alive && event.kind == EventKind::BrokenEdit)
    }

    /// Since when the daemon has had its present jobs, and the machine has been awake for `settle`.
    pub(super) fn steady_since(&self, settle: Duration, now: Timestamp) -> Option<Timestamp> {
        let unsteady =
            [EventKind::Started, EventKind::Reloaded, EventKind::Sleep, EventKind::Clock];
        // A wrong clock may have dated a sleep in the future.
        let woke = self.last(&[EventKind::Sleep]).filter(|sleep| sleep.ended_at <= now);
        let settled = woke.map(|sleep| after(sleep.ended_at, settle));
        self.last(&unsteady).map(|event| event.ended_at).max(settled)
    }

    /// Says why no daemon was active at `instant`, if the events show that none was.
    pub(super) fn gap(&self, instant: Timestamp, zone: &Zone, now: Timestamp) -> Option<Gap> {
        let time = |instant| zone.brief(instant, now);
        let holds_it = |event: &&Event| (event.began_at..event.ended_at).contains(&instant);
        if let Some(sleep) =
            self.events.iter().filter(|event| event.kind == EventKind::Sleep).find(holds_it)
        {
            let (from, to) = (time(sleep.began_at), time(sleep.ended_at));
            let length = rough(between(sleep.began_at, sleep.ended_at));
            return Some(Gap::Asleep(format!(
                "the machine was asleep from {from} to {to} ({length})"
            )));
        }
        let turns = || {
            let is_a_turn =
                |event: &&Event| matches!(event.kind, EventKind::Started | EventKind::Stopped);
            self.events.iter().filter(is_a_turn)
        };
        let before = turns().rfind(|event| event.ended_at <= instant);
        let after = turns().find(|event| event.ended_at > instant);
        let restart = after.filter(|event| event.kind == EventKind::Started);
        let text = match (before, restart) {
            (Some(stop), Some(start)) if stop.kind == EventKind::Stopped => format!(
                "the daemon was stopped from {} to {}",
                time(stop.ended_at),
                time(start.ended_at)
            ),
            (Some(stop), None) if stop.kind == EventKind::Stopped => {
                format!("the daemon was stopped at {}", time(stop.ended_at))
            }
            (None, Some(start)) => {
                format!("the daemon did not start until {}", time(start.ended_at))
            }
            // A daemon that is killed records no time, so it may still have been there.
            (Some(_), Some(start)) => {
                return Some(Gap::Unclear(format!(
                    "the daemon was killed, or the power went, some time before {}",
                    time(start.ended_at)
                )));
            }
            (Some(start), None) if after.is_none() && !self.is_alive => {
                return Some(Gap::Unclear(format!(
                    "the daemon that started at {} was killed, or the power went",
                    time(start.ended_at)
                )));
            }
            _ => return None,
        };
        Some(Gap::Stopped(text))
    }
}

/// A time when no daemon was active, in words.
pub(super) enum Gap {
    Asleep(String),
    Stopped(String),
    /// The daemon died at a time that is not known.
    Unclear(String),
}

impl Gap {
    pub(super) fn into_words(self) -> String {
        let (Self::Asleep(words) | Self::Stopped(words) | Self::Unclear(words)) = self;
        words
    }
}
