//! A card in JSON, the same from every command.

use jiff::civil::Date;
use offpeak_core::name::{Account, CardId, QuotaName};
use offpeak_core::quota::{CardView, State};
use serde_json::value::RawValue;

#[derive(serde::Serialize)]
pub struct CardJson<'a> {
    id: &'a CardId,
    quota: &'a QuotaName,
    account: Option<&'a Account>,
    date: Date,
    due: Option<String>,
    state: State,
    /// As it was typed, so that no number loses a digit.
    data: Option<&'a RawValue>,
    cost: u32,
    pinned: bool,
    started_at: Option<String>,
    run: Option<i64>,
    source: Option<&'a str>,
}

impl<'a> From<&'a CardView> for CardJson<'a> {
    fn from(CardView { quota, card, due, data, zone }: &'a CardView) -> Self {
        Self {
            id: &card.id,
            quota: &quota.quota,
            account: quota.account.as_ref(),
            date: card.date,
            due: due.map(|due| zone.rfc3339(due)),
            state: card.state,
            data: data.as_ref().and_then(|data| serde_json::from_str(data.as_str()).ok()),
            cost: card.cost.get(),
            pinned: card.pinned,
            started_at: card.started_at.map(|at| zone.rfc3339(at)),
            run: card.run,
            source: card.source.as_ref().map(|source| source.as_str()),
        }
    }
}
