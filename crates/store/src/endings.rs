//! The digest's reads, in SQL that both databases accept.

use jiff::Timestamp;
use offpeak_core::model::cause::RunId;
use offpeak_core::model::error::StoreResult;
use offpeak_core::model::run::Run;
use offpeak_core::ports::endings::{Ending, Endings};

use crate::transaction::Transaction;

impl Endings for Transaction<'_> {
    fn each_ending(&mut self, since: Timestamp, visit: &mut dyn FnMut(Ending)) -> StoreResult<()> {
        let sql =
            "SELECT id, job, slot, slots, attempt, queue_timed, card_id, outcome, reason, cost
                   FROM runs WHERE ended_at >= ?1 ORDER BY ended_at DESC, id DESC";
        self.each(sql, &[&since], |row| {
            visit(Ending {
                id: row.take()?,
                job: row.take()?,
                slot: row.take()?,
                slots: row.take()?,
                attempt: row.take()?,
                is_queued: row.take::<Option<bool>>()?.is_some(),
                card: row.take()?,
                outcome: row.take()?,
                reason: row.take()?,
                cost: row.take()?,
            });
            Ok(())
        })
    }

    fn runs_numbered(&mut self, ids: &[RunId]) -> StoreResult<Vec<Run>> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let listed = Vec::from_iter(ids.iter().map(RunId::to_string)).join(", ");
        self.runs_where(&format!("id IN ({listed})"), &[])
    }
}
