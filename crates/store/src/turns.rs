//! Turns, in SQL that both databases accept.

use std::collections::BTreeMap;

use offpeak_core::model::error::StoreResult;
use offpeak_core::model::name::JobName;
use offpeak_core::model::turn::Turn;
use offpeak_core::ports::turns::Turns;

use crate::transaction::Transaction;
use crate::value::Row;

const SELECT: &str = "SELECT job, started_at, refused_at, refused_by, stopped_short FROM turns";

fn read_turn(row: &mut Row<'_>) -> StoreResult<(JobName, Turn)> {
    let job = row.take()?;
    let turn = Turn {
        started_at: row.take()?,
        refused_at: row.take()?,
        refused_by: row.take()?,
        stopped_short: row.take()?,
    };
    Ok((job, turn))
}

impl Turns for Transaction<'_> {
    fn turns(&mut self, job: Option<&JobName>) -> StoreResult<BTreeMap<JobName, Turn>> {
        let turns = match job {
            Some(job) => self.query(&format!("{SELECT} WHERE job = ?1"), &[job], read_turn),
            None => self.query(SELECT, &[], read_turn),
        };
        Ok(turns?.into_iter().collect())
    }

    fn set_turn(&mut self, job: &JobName, turn: &Turn) -> StoreResult<()> {
        let Turn { started_at, refused_at, refused_by, stopped_short } = turn;
        self.send(
            "INSERT INTO turns VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT (job)
             DO UPDATE SET started_at = excluded.started_at, refused_at = excluded.refused_at,
                refused_by = excluded.refused_by, stopped_short = excluded.stopped_short",
            &[job, started_at, refused_at, refused_by, stopped_short],
        )
    }
}
