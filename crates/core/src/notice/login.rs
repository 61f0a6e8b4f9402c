//! A bad login is one problem of an agent, however many of its jobs meet it.

use super::LOCK;
use super::folding::{raise, recover};
use crate::model::agent_run::FailureKind;
use crate::model::cause::Reason;
use crate::model::clock::between;
use crate::model::duration::DAY;
use crate::model::error::StoreResult;
use crate::model::notice::{Kind, Notice};
use crate::model::run::{Outcome, Run};
use crate::ports::transaction::Transaction;

/// Reports a bad login at once, then once a day, and its end. Says whether that stands for the notice
/// of `run`. It does not if no later slot would do the work that was lost.
pub(super) fn of_run(txn: &mut Transaction<'_>, run: &Run) -> StoreResult<bool> {
    let Some(name) = run.agent.as_ref().map(|agent| &agent.name) else { return Ok(false) };
    let (topic, now) = (format!("login {name}"), txn.now);
    let notice = |kind, text| Notice {
        job: Some(run.job.clone()),
        run: Some(run.id),
        ..Notice::new(kind, topic.clone(), text, now)
    };
    let has_met_one = run.reason == Some(Reason::Auth);
    if has_met_one {
        txn.tx.lock(&LOCK)?;
        let streak = txn.tx.streak(&topic)?;
        if streak.is_none_or(|it| it.troubles == 0 || between(it.due, now) >= DAY) {
            let text = format!(
                "{}. Its jobs wait, and one tries again now and then. Log in or add credit; \
                 `offpeak quota hold {name} --lift` then tries at once",
                run.sentence()
            );
            return raise(txn, notice(Kind::Failed, text)).map(|()| true);
        }
    } else if run.outcome == Outcome::Succeeded
        && txn.tx.agent_state(name)?.refusal.is_none_or(|it| it.failure.kind != FailureKind::Auth)
    {
        recover(txn, notice(Kind::Recovered, format!("the login of {name} works again")))?;
    }
    Ok(has_met_one && !run.origin.waits_for_room())
}
