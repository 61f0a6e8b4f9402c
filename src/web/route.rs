//! The dashboard's addresses, read and written in one place.

mod lists;

use std::borrow::Cow;
use std::collections::HashMap;
use std::num::NonZeroU16;
use std::str::FromStr;

use axum::http::Uri;
use jiff::civil::{Date, Time};
use jiff::{Timestamp, ToSpan};
use offpeak_core::model::cause::RunId;
use offpeak_core::model::input::InputError;
use offpeak_core::model::name::{CardId, JobName, QuotaRef};
use offpeak_core::model::period::Period;
use offpeak_core::model::schedule::parse_date;
use offpeak_core::model::text;
use offpeak_core::model::zone::Zone;
use unicode_normalization::UnicodeNormalization;

pub use self::lists::{CardQuery, Part, PlanQuery, RunQuery, Since, Times};
use super::guard::Token;
use crate::app::run_list::{Shown, Wanted};

#[derive(Clone, Debug, PartialEq)]
pub enum Route {
    /// The whole digest, or one page of one part.
    Digest(Since, Option<(Part, u16)>),
    Timeline(When, Listing),
    Runs(RunQuery),
    Planned(When, Listing, PlanQuery),
    Queue(Listing),
    Jobs(Listing),
    /// The name goes in the query, where `..` and `/` mean nothing.
    Job {
        name: JobName,
        only_trouble: bool,
        page: u16,
    },
    Run(RunId),
    /// A run's page, with another part of its log.
    RunLog(RunId, LogView),
    Log(RunId),
    Quotas(Option<Date>, Listing),
    Cards(CardQuery),
    Card(QuotaRef, CardId),
    /// The last date, and the page of jobs.
    Cost(Option<Date>, u16),
    Metrics,
}

/// The keys of an address. One with no value is left out.
type Fields = Vec<(&'static str, Option<String>)>;

/// The keys of an address that have a value.
struct Query<'a>(HashMap<Cow<'a, str>, Cow<'a, str>>);

impl Query<'_> {
    fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(|value| &**value)
    }

    fn parsed<T: FromStr<Err = InputError>>(&self, key: &str) -> Result<Option<T>, InputError> {
        self.get(key).map(str::parse).transpose()
    }
}

/// The 24 hours that a timeline shows.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct When {
    /// `None` follows the clock.
    pub date: Option<Date>,
    /// From the noon before the date to its own noon.
    pub night: bool,
}

impl When {
    /// In the evening, the night is the one to come.
    pub fn current_date(self, zone: &Zone, now: Timestamp) -> Date {
        let civil = zone.civil(now);
        civil.date().saturating_add(i64::from(self.night && civil.hour() >= 18).days())
    }

    pub fn span(self, date: Date, zone: &Zone) -> Period {
        let edge = |date: Date| match self.night {
            true => date.saturating_sub(1.day()).to_datetime(Time::constant(12, 0, 0, 0)),
            false => date.to_datetime(Time::midnight()),
        };
        Period {
            start: zone.first_instant(edge(date)),
            end: zone.first_instant(edge(date.saturating_add(1.day()))),
        }
    }
}

/// Which part of a log to show. The default is its end.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LogView {
    pub search: String,
    /// Of the lines that the search finds, counted from 0.
    pub page: u16,
    /// Shows the lines around this one, counted from 1.
    pub line: Option<usize>,
    /// An agent's events, in place of its transcript.
    pub is_raw: bool,
}

/// Which part of a long list to show.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Listing {
    pub search: String,
    /// Counted from 0.
    pub page: u16,
}

impl Listing {
    /// Tests whether a name has every word, whatever its case or width.
    pub fn matcher(&self) -> impl Fn(&str) -> bool {
        let plain = |text: &str| text.nfkc().flat_map(char::to_lowercase).collect::<String>();
        let words = Vec::from_iter(plain(&self.search).split_whitespace().map(String::from));
        move |name| words.iter().all(|word| plain(name).contains(word))
    }

    pub fn at(&self, page: u16) -> Self {
        Self { page, ..self.clone() }
    }
}

impl Route {
    pub fn job(name: &JobName) -> Self {
        Self::Job { name: name.clone(), only_trouble: false, page: 0 }
    }

    pub fn runs(times: Times, shown: Shown, job: Option<&JobName>) -> Self {
        let wanted = Wanted { shown, job: job.cloned(), ..Wanted::default() };
        Self::Runs(RunQuery { times, wanted, page: 0 })
    }

    /// `None` if there is no such page.
    pub fn parse(uri: &Uri) -> Result<Option<Self>, InputError> {
        let query = form_urlencoded::parse(uri.query().unwrap_or("").as_bytes());
        let query = Query(query.filter(|(_, value)| !value.is_empty()).collect());
        let get = |key: &str| query.get(key);
        let date = get("date").map(date).transpose()?;
        let page = get("page").map_or(Ok(0), page)?;
        let listing = Listing { search: get("q").unwrap_or("").into(), page };
        let when = When { date, night: get("view") == Some("night") };
        Ok(match uri.path().split('/').skip(1).collect::<Vec<_>>()[..] {
            // Release 0.1.0 had the timeline here.
            [""] if ["date", "view", "q", "page"].into_iter().all(|key| get(key).is_none()) => {
                Some(Self::Digest(Since::parse(&query), None))
            }
            ["digest"] => {
                Some(Self::Digest(Since::parse(&query), query.parsed("part")?.map(|it| (it, page))))
            }
            ["" | "timeline"] => Some(Self::Timeline(when, listing)),
            ["planned"] => Some(Self::Planned(when, listing, PlanQuery::parse(&query)?)),
            ["queue"] => Some(Self::Queue(listing)),
            ["jobs"] => Some(Self::Jobs(listing)),
            ["job"] => Some(Self::Job {
                name: get("name").unwrap_or("").parse()?,
                only_trouble: get("only") == Some("trouble"),
                page,
            }),
            ["runs"] => Some(Self::Runs(RunQuery::parse(&query, page)?)),
            ["runs", id] => {
                let (line, is_raw) =
                    (get("line").map(line).transpose()?, get("view") == Some("raw"));
                let view = LogView { search: listing.search, page, line, is_raw };
                id.parse().ok().map(|id| match view == LogView::default() {
                    true => Self::Run(id),
                    false => Self::RunLog(id, view),
                })
            }
            ["runs", id, "log"] => id.parse().ok().map(Self::Log),
            ["quotas"] => Some(Self::Quotas(date, listing)),
            ["cards"] => Some(Self::Cards(CardQuery::parse(&query, page)?)),
            ["card"] => Some(Self::Card(
                get("quota").unwrap_or("").parse()?,
                get("id").unwrap_or("").parse()?,
            )),
            ["cost"] => Some(Self::Cost(date, page)),
            ["metrics"] => Some(Self::Metrics),
            _ => None,
        })
    }

    pub fn path(&self) -> String {
        match self {
            Self::Digest(_, None) => "/".into(),
            Self::Digest(..) => "/digest".into(),
            Self::Timeline(..) => "/timeline".into(),
            Self::Runs(_) => "/runs".into(),
            Self::Planned(..) => "/planned".into(),
            Self::Queue(_) => "/queue".into(),
            Self::Jobs(_) => "/jobs".into(),
            Self::Job { .. } => "/job".into(),
            Self::Run(id) | Self::RunLog(id, _) => format!("/runs/{id}"),
            Self::Log(id) => format!("/runs/{id}/log"),
            Self::Quotas(..) => "/quotas".into(),
            Self::Cards(_) => "/cards".into(),
            Self::Card(..) => "/card".into(),
            Self::Cost(..) => "/cost".into(),
            Self::Metrics => "/metrics".into(),
        }
    }

    fn query(&self) -> Vec<(&'static str, String)> {
        let date = |date: &Option<Date>| ("date", date.map(|date| date.to_string()));
        let word = |key, word: &str, is_set: bool| (key, is_set.then(|| word.to_owned()));
        let search = |listing: &Listing| word("q", &listing.search, !listing.search.is_empty());
        let page = |page: u16| ("page", (page > 0).then(|| page.saturating_add(1).to_string()));
        let day = |when: &When, listing: &Listing| {
            let view = word("view", "night", when.night);
            vec![date(&when.date), view, search(listing), page(listing.page)]
        };
        let pairs = match self {
            Self::Digest(since, None) => since.fields(),
            Self::Digest(since, Some((part, number))) => {
                [since.fields(), vec![word("part", part.as_str(), true), page(*number)]].concat()
            }
            Self::Runs(query) => [query.fields(), vec![page(query.page)]].concat(),
            Self::Cards(query) => [query.fields(), vec![page(query.page)]].concat(),
            Self::Card(quota, id) => {
                vec![word("quota", &quota.to_string(), true), word("id", id.as_str(), true)]
            }
            Self::Cost(last, number) => vec![date(last), page(*number)],
            Self::Timeline(when, listing) => day(when, listing),
            Self::Planned(when, listing, query) => [day(when, listing), query.fields()].concat(),
            Self::Queue(listing) | Self::Jobs(listing) => vec![search(listing), page(listing.page)],
            Self::Job { name, only_trouble, page: number } => vec![
                word("name", name.as_str(), true),
                word("only", "trouble", *only_trouble),
                page(*number),
            ],
            Self::Quotas(from, listing) => vec![date(from), search(listing), page(listing.page)],
            Self::RunLog(_, view) => vec![
                word("q", &view.search, !view.search.is_empty()),
                page(view.page),
                ("line", view.line.map(|line| line.to_string())),
                word("view", "raw", view.is_raw),
            ],
            Self::Run(_) | Self::Log(_) | Self::Metrics => Vec::new(),
        };
        pairs.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
    }
}

fn date(typed: &str) -> Result<Date, InputError> {
    let date = parse_date(typed)?;
    match (1970..3000).contains(&date.year()) {
        true => Ok(date),
        false => Err(InputError::new(format!("{date} is too far away"))),
    }
}

fn page(typed: &str) -> Result<u16, InputError> {
    let number = typed.parse::<NonZeroU16>().map(|number| number.get() - 1);
    number.map_err(|_| InputError::new(format!("{} is not a page number", text::quoted(typed))))
}

fn line(typed: &str) -> Result<usize, InputError> {
    typed
        .parse()
        .map_err(|_| InputError::new(format!("{} is not a line number", text::quoted(typed))))
}

/// Writes addresses that carry the token.
#[derive(Clone)]
pub struct Links {
    token: Token,
    allows_actions: bool,
}

impl Links {
    pub fn new(token: Token) -> Self {
        Self { token, allows_actions: false }
    }

    pub fn with_actions(self, allows_actions: bool) -> Self {
        Self { allows_actions, ..self }
    }

    pub fn allows_actions(&self) -> bool {
        self.allows_actions
    }

    pub fn to(&self, route: &Route) -> String {
        let mut query = form_urlencoded::Serializer::new(String::new());
        format!("{}?{}", route.path(), query.extend_pairs(self.fields(route)).finish())
    }

    /// The query of `route`, for a form to carry.
    pub fn fields(&self, route: &Route) -> Vec<(&'static str, String)> {
        let mut fields = route.query();
        fields.push(("token", self.token.as_str().into()));
        fields
    }

    pub fn asset(&self, name: &str) -> String {
        format!("/{name}?token={}", self.token.as_str())
    }
}

#[cfg(test)]
mod tests {
    use offpeak_core::model::card::State;
    use offpeak_core::report::{SlotState, Topic};

    use super::*;
    use crate::app::tomorrow::{Fate, Group};

    #[test]
    fn every_link_leads_back_to_its_page() {
        let links = Links::new(Token::random().unwrap());
        let date = Some(jiff::civil::date(2026, 9, 2));
        let listing = Listing { search: "記事 &q=#%+".into(), page: 3 };
        let (day, slot) =
            (jiff::civil::date(2026, 9, 2), "2026-09-02T03:04:05.000006Z".parse().unwrap());
        let runs = |times, shown| {
            let (job, slots) = (Some("a&b".parse().unwrap()), Some((slot, slot)));
            let wanted = Wanted { shown, job, is_queued: Some(true), slots };
            Route::Runs(RunQuery { times, wanted, page: 2 })
        };
        let planned = |group| {
            let (fate, job) = (Some(Fate::Late), Some("a&b".parse().unwrap()));
            let query = PlanQuery { fate, job, group: Some(group) };
            Route::Planned(When { date, night: true }, listing.clone(), query)
        };
        let (quota, states) = (Some("q/a".parse().unwrap()), vec![State::Draft, State::Queued]);
        for route in [
            Route::Digest(Since::default(), None),
            Route::Digest(Since("12h".into()), Some((Part::NotDone, 1))),
            runs(Times::Since(Since::default()), Shown::Open),
            runs(Times::Since(Since("7d".into())), Shown::Lost(Topic::Trimmed)),
            runs(Times::Day { date: day, night: true }, Shown::State(SlotState::Stopped)),
            runs(Times::Paid(day, day), Shown::Cost),
            runs(Times::LostFromQueue, Shown::Attempts(SlotState::TimedOut)),
            planned(Group::Mark(slot)),
            planned(Group::Like(slot)),
            Route::Cards(CardQuery { quota, date, states, page: 1 }),
            Route::Card("q".parse().unwrap(), "記事&id=1".parse().unwrap()),
            Route::Cost(date, 1),
            Route::Timeline(When::default(), Listing::default()),
            Route::Timeline(When { date, night: true }, listing.clone()),
            Route::Queue(listing.clone()),
            Route::Jobs(listing.clone()),
            Route::Job { name: "../a?b&token=c".parse().unwrap(), only_trouble: true, page: 1 },
            Route::Run(7),
            Route::RunLog(
                7,
                LogView { search: "a b".into(), page: 1, line: Some(9), is_raw: true },
            ),
            Route::Log(7),
            Route::Quotas(date, listing.clone()),
        ] {
            assert_eq!(Route::parse(&links.to(&route).parse().unwrap()).unwrap(), Some(route));
        }
    }

    #[test]
    fn a_span_follows_the_wall_clock_through_a_change() {
        let zone: Zone = "Europe/Berlin".parse().unwrap();
        for night in [false, true] {
            let span = When { date: None, night }.span(jiff::civil::date(2026, 10, 25), &zone);
            assert_eq!(
                offpeak_core::model::clock::between(span.start, span.end),
                25 * 60 * offpeak_core::model::duration::MINUTE
            );
        }
    }
}
