//! What the dashboard's pages read about one job, and about quotas.

use jiff::ToSpan;
use jiff::civil::Date;
use offpeak_core::model::card::CardView;
use offpeak_core::model::name::JobName;
use offpeak_core::model::run::{Outcome, Run};
use offpeak_core::ports::records::Filter;
use offpeak_core::quota::{self, Outlook, Story};
use offpeak_core::report::{self, Explanation, When};

use super::day::is_trouble;
use super::jobs;
use super::reporter::Reporter;
use crate::base::failure::Result;

pub struct JobDetail {
    pub explanation: Explanation,
    pub last_started: Option<Run>,
    pub runs: Vec<Run>,
}

/// A job with its `latest` runs, or `None` if there is no such job.
pub fn job(
    reporter: &Reporter,
    name: &JobName,
    only_trouble: bool,
    latest: u32,
) -> Result<Option<JobDetail>> {
    let outcomes = Outcome::ALL.iter().copied().filter(|it| only_trouble && is_trouble(*it));
    let filter = Filter { outcomes: outcomes.collect(), latest: Some(latest), ..Filter::job(name) };
    reporter.look(|txn, scene| {
        if scene.job(name).is_none() && !jobs::is_stored(txn, name)? {
            return Ok(None);
        }
        Ok(Some(JobDetail {
            explanation: report::explain(txn, scene, name, &When::Latest)?,
            last_started: txn.tx.latest_run(Filter { only_started: true, ..Filter::job(name) })?,
            runs: txn.tx.runs(&filter)?,
        }))
    })
}

/// An account's calendar from the Monday of `date`'s week, and its waiting cards.
pub fn calendar(
    reporter: &Reporter,
    account: &Outlook,
    date: Date,
    days: u16,
) -> Result<(Vec<Outlook>, Vec<CardView>)> {
    let monday = date.saturating_sub(date.weekday().to_monday_zero_offset().days());
    reporter.look(|txn, _| {
        let (rules, only) = (&txn.policy.quotas, Some(&account.quota));
        let mut cards = match account.waiting {
            0 => Vec::new(),
            _ => quota::list_cards(txn.tx, rules, only)?,
        };
        cards.retain(|view| view.card.state.is_waiting());
        Ok((quota::outlook(txn.tx, rules, only, Some(monday), days)?, cards))
    })
}

/// The first `most` unknown cards of `accounts`.
pub fn unknown_cards(reporter: &Reporter, accounts: &[Outlook], most: usize) -> Result<Vec<Story>> {
    reporter.look(|txn, _| {
        let cards = accounts.iter().flat_map(|it| it.unknown.iter().map(|id| (&it.quota, id)));
        cards
            .take(most)
            .map(|(to, id)| quota::show_card(txn.tx, &txn.policy.quotas, to, id))
            .collect()
    })
}
