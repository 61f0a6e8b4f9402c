//! What the dashboard's pages read about one job, and about quotas.

use jiff::ToSpan;
use jiff::civil::Date;
use offpeak_core::name::JobName;
use offpeak_core::quota::{self, CardView, Outlook, Story};
use offpeak_core::records::Filter;
use offpeak_core::report::{self, Explanation, When};
use offpeak_core::run::{Outcome, Run};

use super::day::is_trouble;
use super::jobs;
use super::reporter::Reporter;
use crate::failure::Result;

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
    reporter.look(|turn, scene| {
        if scene.job(name).is_none() && !jobs::is_stored(turn, name)? {
            return Ok(None);
        }
        Ok(Some(JobDetail {
            explanation: report::explain(turn, scene, name, &When::Latest)?,
            last_started: turn.tx.latest_run(Filter { only_started: true, ..Filter::job(name) })?,
            runs: turn.tx.runs(&filter)?,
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
    reporter.look(|turn, _| {
        let (rules, only) = (&turn.policy.quotas, Some(&account.quota));
        let mut cards = match account.waiting {
            0 => Vec::new(),
            _ => quota::list_cards(turn.tx, rules, only)?,
        };
        cards.retain(|view| view.card.state.is_waiting());
        Ok((quota::outlook(turn.tx, rules, only, Some(monday), days)?, cards))
    })
}

/// The first `most` unknown cards of `accounts`.
pub fn unknown_cards(reporter: &Reporter, accounts: &[Outlook], most: usize) -> Result<Vec<Story>> {
    reporter.look(|turn, _| {
        let cards = accounts.iter().flat_map(|it| it.unknown.iter().map(|id| (&it.quota, id)));
        cards
            .take(most)
            .map(|(to, id)| quota::show_card(turn.tx, &turn.policy.quotas, to, id))
            .collect()
    })
}
