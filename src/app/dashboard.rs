//! What the dashboard's pages read about one job, and about quotas.

use std::collections::HashSet;

use jiff::ToSpan;
use jiff::civil::Date;
use offpeak_core::model::card::{CardView, State};
use offpeak_core::model::cause::Reason;
use offpeak_core::model::name::{JobName, QuotaRef};
use offpeak_core::model::run::{Outcome, Run};
use offpeak_core::model::zone::Zone;
use offpeak_core::ports::ledger::Use;
use offpeak_core::ports::records::Filter;
use offpeak_core::quota::{self, Outlook, Story};
use offpeak_core::report::{self, Concern, Explanation, SlotState, When};

use super::jobs;
use super::reporter::Reporter;
use crate::base::failure::Result;

pub struct JobDetail {
    /// What `status` says of it.
    pub concerns: Vec<Concern>,
    /// What `why` says of the run that has started, or else of the run that needs attention, or else
    /// of the latest. A later skip does not hide a failure.
    pub explanation: Explanation,
    pub runs: Vec<Run>,
}

/// A job with its `latest` runs, or `None` if there is no such job.
pub fn job(
    reporter: &Reporter,
    name: &JobName,
    only_trouble: bool,
    latest: u32,
) -> Result<Option<JobDetail>> {
    let is_trouble = |outcome: &Outcome| SlotState::of(*outcome, None).is_trouble();
    let outcomes = Outcome::ALL.iter().copied().filter(|it| only_trouble && is_trouble(it));
    let filter = Filter {
        outcomes: outcomes.collect(),
        except_reason: only_trouble.then_some(Reason::Stopped),
        latest: Some(latest),
        ..Filter::job(name)
    };
    reporter.look(|txn, scene| {
        if scene.job(name).is_none() && !jobs::is_stored(txn, name)? {
            return Ok(None);
        }
        let overview = reporter.overview_in(txn, scene)?;
        let mut concerns = overview.concerns;
        concerns.retain(|concern| concern.job.as_ref() == Some(name));
        let mut open = overview.open.iter().map(|open| &open.run);
        let running = open.find(|run| run.job == *name && run.outcome == Outcome::Running);
        let first = running.map(|run| run.id).or(concerns.iter().find_map(|it| it.cleared_by));
        let explanation = match first.map(|id| txn.tx.run(id)).transpose()?.flatten() {
            Some(run) => report::explain_run(txn, scene, &run)?,
            None => report::explain(txn, scene, name, &When::Latest)?,
        };
        Ok(Some(JobDetail { concerns, explanation, runs: txn.tx.runs(&filter)? }))
    })
}

/// An account's calendar from the Monday of `date`'s week.
pub fn calendar(
    reporter: &Reporter,
    account: &QuotaRef,
    date: Date,
    days: u16,
) -> Result<Vec<Outlook>> {
    let monday = date.saturating_sub(date.weekday().to_monday_zero_offset().days());
    reporter.look(|txn, _| {
        quota::outlook(txn.tx, &txn.policy.quotas, Some(account), Some(monday), days)
    })
}

/// The first `most` cards of `accounts` that need a person because they are unknown, or have expired.
pub fn troubled_cards(
    reporter: &Reporter,
    accounts: &[Outlook],
    state: State,
    most: usize,
) -> Result<Vec<Story>> {
    reporter.look(|txn, _| {
        let cards = accounts.iter().flat_map(|account| {
            let ids = if state == State::Unknown { &account.unknown } else { &account.expired };
            ids.iter().map(|id| (&account.quota, id))
        });
        cards
            .take(most)
            .map(|(to, id)| quota::show_card(txn.tx, &txn.policy.quotas, to, id))
            .collect()
    })
}

/// The use of an account on one date that is none of `cards`: runs that it charged, and records.
pub fn other_use(
    reporter: &Reporter,
    account: &QuotaRef,
    date: Date,
    cards: &[CardView],
) -> Result<(Vec<Use>, Zone)> {
    let (mut uses, zone) =
        reporter.look(|txn, _| quota::uses_on(txn.tx, &txn.policy.quotas, account, date))?;
    let ids = HashSet::<_>::from_iter(cards.iter().map(|it| it.card.id.as_str()));
    uses.retain(|spent| !ids.contains(spent.id.as_str()));
    Ok((uses, zone))
}
