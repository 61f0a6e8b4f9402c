//! The gate at which the new rows of the user's own ledger are counted.

use super::{Answer, Check, Query};
use crate::model::cause::Cause;
use crate::model::error::CoreResult;
use crate::model::run::Outcome;
use crate::quota::{self, Need};

/// Counting rows writes, so only a process that may start the run does it. More rows can only close
/// a later gate, so the daemon loses nothing by asking without them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LedgerAccess {
    Skip,
    Read { can_wait: bool },
}

pub fn new_rows(Query { txn, job, ledger, .. }: &mut Query<'_, '_>) -> CoreResult<Answer> {
    let LedgerAccess::Read { can_wait } = *ledger else { return Ok(Answer::Open) };
    let charges = job.quota.iter().map(|charge| Need::Charge(&charge.to));
    for need in charges.chain(job.cards.iter().map(|source| Need::Cards(&source.quota))) {
        match quota::follow_ledger(txn, need, can_wait)? {
            Some(found) if found.may_pass && can_wait => return Ok(Answer::Check(Check::Ledger)),
            Some(found) => {
                return Ok(Answer::End(Outcome::Failed, Cause::Ledger(found.error.to_string())));
            }
            None => {}
        }
    }
    Ok(Answer::Open)
}
