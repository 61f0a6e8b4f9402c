//! The digest's reads, in SQL that both databases accept.

use jiff::Timestamp;
use offpeak_core::model::cause::RunId;
use offpeak_core::model::error::StoreResult;
use offpeak_core::model::period::Period;
use offpeak_core::model::run::Run;
use offpeak_core::ports::endings::{Ending, Endings};

use crate::transaction::Transaction;
use crate::value::Row;

const COLUMNS: &str = "id, job, slot, slots, attempt, queue_timed, card_id, outcome, reason, cost";
const LATEST_FIRST: &str = "ORDER BY ended_at DESC, id DESC";

fn read_ending(row: &mut Row<'_>) -> StoreResult<Ending> {
    Ok(Ending {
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
    })
}

impl Endings for Transaction<'_> {
    fn each_ending(&mut self, since: Timestamp, visit: &mut dyn FnMut(Ending)) -> StoreResult<()> {
        let sql = format!("SELECT {COLUMNS} FROM runs WHERE ended_at >= ?1 {LATEST_FIRST}");
        self.each(&sql, &[&since], |row| read_ending(row).map(&mut *visit))
    }

    fn each_cost(
        &mut self,
        span: Period,
        visit: &mut dyn FnMut(Timestamp, Ending),
    ) -> StoreResult<()> {
        let sql = format!(
            "SELECT ended_at, {COLUMNS} FROM runs
             WHERE cost IS NOT NULL AND ended_at >= ?1 AND ended_at < ?2 {LATEST_FIRST}"
        );
        self.each(&sql, &[&span.start, &span.end], |row| {
            visit(row.take()?, read_ending(row)?);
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
