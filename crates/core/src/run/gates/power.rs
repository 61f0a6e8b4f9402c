//! The gates that go by the machine's power.

use super::{Answer, Query};
use crate::model::cause::Wait;
use crate::model::clock::after;
use crate::model::error::CoreResult;
use crate::model::power::{PowerNeed, PowerSource};
use crate::run::dark_wake;

pub fn dark_wake(Query { txn, .. }: &mut Query<'_, '_>) -> CoreResult<Answer> {
    let wait = |left| Answer::Wait(Wait::FullWake, Some(after(txn.now, left)));
    Ok(dark_wake::blocks_for(txn.machine.power()).map_or(Answer::Open, wait))
}

pub fn mains(Query { txn, job, .. }: &mut Query<'_, '_>) -> CoreResult<Answer> {
    let must_wait =
        job.power == PowerNeed::Ac && txn.machine.power().source() == Some(PowerSource::Battery);
    Ok(if must_wait { Answer::Wait(Wait::Mains, None) } else { Answer::Open })
}

pub fn when_on_mains(Query { txn, job, .. }: &Query<'_, '_>) -> Option<String> {
    (job.power == PowerNeed::Ac).then(|| match txn.machine.power().source() {
        Some(_) => "on mains power".into(),
        None => "the power source is not known".into(),
    })
}
