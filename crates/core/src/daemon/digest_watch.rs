//! Queues the daily digest at its time, or once the machine is properly awake after that.

use jiff::Timestamp;

use super::JobsFile;
use crate::model::clock::{Awake, between};
use crate::model::duration::{DAY, HOUR};
use crate::model::error::CoreResult;
use crate::model::notice::Kind;
use crate::notice::daily_digest;
use crate::ports::transaction::Machine;
use crate::write_path::transact;

#[derive(Default)]
pub struct DigestWatch {
    /// `None` until the store has been asked.
    next_at: Option<Timestamp>,
}

impl DigestWatch {
    /// Says when to call it again.
    pub fn check(
        &mut self,
        machine: &dyn Machine,
        file: &JobsFile,
        settled_at: Awake,
    ) -> CoreResult<Option<Awake>> {
        let (audience, now) = (&file.policy.audience, machine.reading());
        let Some(time) = audience.digest.filter(|_| audience.wants(Kind::Digest)) else {
            return Ok(None);
        };
        if now.awake < settled_at {
            return Ok(Some(settled_at));
        }
        // A time that is further off than any day is long means that the clock has gone back.
        let is_ahead = |at: &Timestamp| *at > now.wall && between(now.wall, *at) <= DAY + 3 * HOUR;
        let next_at = match self.next_at.filter(is_ahead) {
            Some(at) => at,
            None => transact(machine, &file.policy, &[], |txn| {
                Ok(daily_digest::queue_if_due(txn, time)?)
            })?,
        };
        self.next_at = Some(next_at);
        Ok(Some(now.awake + between(now.wall, next_at)))
    }
}
