//! The addresses of the digest's parts, and of the lists of runs and cards that counts lead to.

use jiff::Timestamp;
use jiff::civil::Date;
use offpeak_core::model::card::State;
use offpeak_core::model::input::InputError;
use offpeak_core::model::name::{JobName, QuotaRef};
use offpeak_core::model::schedule::parse_instant;
use offpeak_core::model::zone::Zone;

use super::{Fields, Query, date};
use crate::app::moment::Moment;
use crate::app::run_list::{Shown, Wanted};
use crate::app::tomorrow::{Fate, Group};

/// When a digest begins. It is kept as typed, so that a page follows the clock.
#[derive(Clone, Debug, PartialEq)]
pub struct Since(pub Moment);

impl Default for Since {
    fn default() -> Self {
        Self("yesterday 18:00".into())
    }
}

impl Since {
    pub(super) fn parse(query: &Query<'_>) -> Self {
        query.get("since").map(|typed| Self(typed.into())).unwrap_or_default()
    }

    pub(super) fn fields(&self) -> Fields {
        vec![("since", (*self != Self::default()).then(|| self.0.as_typed().into()))]
    }
}

offpeak_core::word_enum! {
    /// A list of the digest that can be long enough for pages of its own.
    pub enum Part ("a part of the digest") {
        Attention = "attention",
        NotDone = "not_done",
        Done = "done",
        Posts = "posts",
        Paused = "paused",
        Cost = "cost",
    }
}

/// As [`crate::app::run_list::Span`], before the zone is known.
#[derive(Clone, Debug, PartialEq)]
pub enum Times {
    Since(Since),
    Day { date: Date, night: bool },
    Paid(Date, Date),
    LostFromQueue,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RunQuery {
    pub times: Times,
    pub wanted: Wanted,
    pub page: u16,
}

impl RunQuery {
    pub(super) fn parse(query: &Query<'_>, page: u16) -> Result<Self, InputError> {
        let day = |key| query.get(key).map(date).transpose();
        let paid = day("from")?.zip(day("to")?);
        let times = match (day("date")?, paid, query.get("view")) {
            (Some(date), ..) => Times::Day { date, night: query.get("view") == Some("night") },
            (_, Some((first, last)), _) => Times::Paid(first, last),
            (.., Some("lost")) => Times::LostFromQueue,
            _ => Times::Since(Since::parse(query)),
        };
        let shown = match (query.get("state"), query.parsed("lost")?, query.parsed("outcome")?) {
            _ if paid.is_some() || query.get("only") == Some("cost") => Shown::Cost,
            (Some("open"), ..) => Shown::Open,
            (Some(state), ..) => Shown::State(state.parse()?),
            (_, Some(kind), _) => Shown::Lost(kind),
            (.., Some(outcome)) => Shown::Attempts(outcome),
            _ => Shown::Slots,
        };
        let wanted = Wanted {
            shown,
            job: query.parsed("job")?,
            is_queued: query.get("queued").map(|word| word != "no"),
            slots: slot(query, "first")?.zip(slot(query, "last")?),
        };
        Ok(Self { times, wanted, page })
    }

    pub(super) fn fields(&self) -> Fields {
        let mut fields = match &self.times {
            Times::Since(since) => since.fields(),
            Times::Day { date, night } => {
                vec![field("date", date), ("view", night.then(|| "night".into()))]
            }
            Times::Paid(first, last) => vec![field("from", first), field("to", last)],
            Times::LostFromQueue => vec![field("view", &"lost")],
        };
        let Wanted { shown, job, is_queued, slots } = &self.wanted;
        fields.extend(match shown {
            Shown::Slots => None,
            Shown::State(state) => Some(field("state", state)),
            Shown::Open => Some(field("state", &"open")),
            Shown::Lost(kind) => Some(field("lost", kind)),
            Shown::Attempts(outcome) => Some(field("outcome", outcome)),
            Shown::Cost => Some(field("only", &"cost")),
        });
        fields.extend(job.as_ref().map(|job| field("job", job)));
        fields.extend(is_queued.map(|it| field("queued", &if it { "yes" } else { "no" })));
        if let Some((first, last)) = slots {
            fields.extend([field("first", first), field("last", last)]);
        }
        fields
    }
}

fn slot(query: &Query<'_>, key: &str) -> Result<Option<Timestamp>, InputError> {
    query.get(key).map(|typed| parse_instant(typed, &Zone::utc())).transpose()
}

fn field(key: &'static str, value: &dyn ToString) -> (&'static str, Option<String>) {
    (key, Some(value.to_string()))
}

/// Some of the runs of a day that has not begun.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PlanQuery {
    pub fate: Option<Fate>,
    pub job: Option<JobName>,
    pub group: Option<Group>,
}

impl PlanQuery {
    pub(super) fn parse(query: &Query<'_>) -> Result<Self, InputError> {
        let group = slot(query, "mark")?.map(Group::Mark).or(slot(query, "like")?.map(Group::Like));
        Ok(Self { fate: query.parsed("expected")?, job: query.parsed("job")?, group })
    }

    pub(super) fn fields(&self) -> Fields {
        let group = self.group.map(|group| match group {
            Group::Mark(slot) => field("mark", &slot),
            Group::Like(slot) => field("like", &slot),
        });
        let fate = self.fate.map(|fate| field("expected", &fate));
        [fate, self.job.as_ref().map(|job| field("job", job)), group]
            .into_iter()
            .flatten()
            .collect()
    }
}

/// The cards that `offpeak card list` gives, or those of one date.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CardQuery {
    pub quota: Option<QuotaRef>,
    pub date: Option<Date>,
    /// Empty for any.
    pub states: Vec<State>,
    pub page: u16,
}

impl CardQuery {
    pub(super) fn parse(query: &Query<'_>, page: u16) -> Result<Self, InputError> {
        let states = query.get("state").into_iter().flat_map(|states| states.split(','));
        Ok(Self {
            quota: query.parsed("quota")?,
            date: query.get("date").map(date).transpose()?,
            states: states.map(str::parse).collect::<Result<_, _>>()?,
            page,
        })
    }

    pub(super) fn fields(&self) -> Fields {
        let states = Vec::from_iter(self.states.iter().map(|state| state.as_str())).join(",");
        vec![
            ("quota", self.quota.as_ref().map(ToString::to_string)),
            ("date", self.date.map(|date| date.to_string())),
            ("state", Some(states).filter(|states| !states.is_empty())),
        ]
    }
}
