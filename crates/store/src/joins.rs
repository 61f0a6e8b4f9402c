//! The marks of joins.

use jiff::Timestamp;
use offpeak_core::model::chain::{JoinMark, Success};
use offpeak_core::model::error::StoreResult;
use offpeak_core::model::name::JobName;
use offpeak_core::ports::joins::Joins;

use crate::transaction::Transaction;

impl Joins for Transaction<'_> {
    fn join_marks(&mut self, join: &JobName) -> StoreResult<Vec<JoinMark>> {
        let sql = "SELECT leader, run, date, slot, local_slot, marked_at FROM join_marks
                   WHERE job = ?1 ORDER BY marked_at, run";
        self.query(sql, &[join], |row| {
            Ok(JoinMark {
                success: Success { job: row.take()?, run: row.take()?, date: row.take()? },
                slot: row.take()?,
                local_slot: row.take()?,
                marked_at: row.take()?,
            })
        })
    }

    fn set_join_mark(&mut self, join: &JobName, mark: &JoinMark) -> StoreResult<()> {
        let JoinMark { success: Success { job, run, date }, slot, local_slot, marked_at } = mark;
        self.send(
            "INSERT INTO join_marks VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT (job, leader)
             DO UPDATE SET run = excluded.run, date = excluded.date, slot = excluded.slot,
                           local_slot = excluded.local_slot, marked_at = excluded.marked_at",
            &[join, job, run, date, slot, local_slot, marked_at],
        )
    }

    fn delete_join_marks(&mut self, join: &JobName, through: Option<Timestamp>) -> StoreResult<()> {
        self.send(
            "DELETE FROM join_marks WHERE job = ?1 AND marked_at <= ?2",
            &[join, &through.unwrap_or(Timestamp::MAX)],
        )
    }

    fn joins_with_marks(&mut self) -> StoreResult<Vec<JobName>> {
        self.query("SELECT DISTINCT job FROM join_marks ORDER BY job", &[], |row| row.take())
    }
}
