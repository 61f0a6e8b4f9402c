//! The dashboard's addresses, read and written in one place.

use std::collections::HashMap;
use std::num::NonZeroU16;

use axum::http::Uri;
use jiff::civil::{Date, Time};
use jiff::{Timestamp, ToSpan};
use offpeak_core::model::cause::RunId;
use offpeak_core::model::input::InputError;
use offpeak_core::model::name::JobName;
use offpeak_core::model::period::Period;
use offpeak_core::model::schedule::parse_date;
use offpeak_core::model::text;
use offpeak_core::model::zone::Zone;
use unicode_normalization::UnicodeNormalization;

use super::guard::Token;

#[derive(Clone, Debug, PartialEq)]
pub enum Route {
    Timeline(When, Listing),
    Jobs(Listing),
    /// The name goes in the query, where `..` and `/` mean nothing.
    Job {
        name: JobName,
        only_trouble: bool,
        page: u16,
    },
    Run(RunId),
    Log(RunId),
    Quotas(Option<Date>, Listing),
    Metrics,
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

/// Which part of a long list to show.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Listing {
    pub search: String,
    /// Counted from 0.
    pub page: u16,
}

impl Listing {
    /// Tests a name, whatever its case or width.
    pub fn matcher(&self) -> impl Fn(&str) -> bool {
        let plain = |text: &str| text.nfkc().flat_map(char::to_lowercase).collect::<String>();
        let sought = plain(self.search.trim());
        move |name| sought.is_empty() || plain(name).contains(&sought)
    }

    pub fn at(&self, page: u16) -> Self {
        Self { page, ..self.clone() }
    }
}

impl Route {
    pub fn job(name: &JobName) -> Self {
        Self::Job { name: name.clone(), only_trouble: false, page: 0 }
    }

    /// `None` if there is no such page.
    pub fn parse(uri: &Uri) -> Result<Option<Self>, InputError> {
        let query = form_urlencoded::parse(uri.query().unwrap_or("").as_bytes());
        let query: HashMap<_, _> = query.filter(|(_, value)| !value.is_empty()).collect();
        let get = |key: &str| query.get(key).map(|value| &**value);
        let date = get("date").map(date).transpose()?;
        let page = get("page").map_or(Ok(0), page)?;
        let listing = Listing { search: get("q").unwrap_or("").into(), page };
        Ok(match uri.path().split('/').skip(1).collect::<Vec<_>>()[..] {
            [""] => {
                Some(Self::Timeline(When { date, night: get("view") == Some("night") }, listing))
            }
            ["jobs"] => Some(Self::Jobs(listing)),
            ["job"] => Some(Self::Job {
                name: get("name").unwrap_or("").parse()?,
                only_trouble: get("only") == Some("trouble"),
                page,
            }),
            ["runs", id] => id.parse().ok().map(Self::Run),
            ["runs", id, "log"] => id.parse().ok().map(Self::Log),
            ["quotas"] => Some(Self::Quotas(date, listing)),
            ["metrics"] => Some(Self::Metrics),
            _ => None,
        })
    }

    pub fn path(&self) -> String {
        match self {
            Self::Timeline(..) => "/".into(),
            Self::Jobs(_) => "/jobs".into(),
            Self::Job { .. } => "/job".into(),
            Self::Run(id) => format!("/runs/{id}"),
            Self::Log(id) => format!("/runs/{id}/log"),
            Self::Quotas(..) => "/quotas".into(),
            Self::Metrics => "/metrics".into(),
        }
    }

    fn query(&self) -> Vec<(&'static str, String)> {
        let date = |date: &Option<Date>| ("date", date.map(|date| date.to_string()));
        let word = |key, word: &str, is_set: bool| (key, is_set.then(|| word.to_owned()));
        let search = |listing: &Listing| word("q", &listing.search, !listing.search.is_empty());
        let page = |page: u16| ("page", (page > 0).then(|| page.saturating_add(1).to_string()));
        let pairs = match self {
            Self::Timeline(when, listing) => vec![
                date(&when.date),
                word("view", "night", when.night),
                search(listing),
                page(listing.page),
            ],
            Self::Jobs(listing) => vec![search(listing), page(listing.page)],
            Self::Job { name, only_trouble, page: number } => vec![
                word("name", name.as_str(), true),
                word("only", "trouble", *only_trouble),
                page(*number),
            ],
            Self::Quotas(from, listing) => vec![date(from), search(listing), page(listing.page)],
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

/// Writes addresses that carry the token.
pub struct Links(Token);

impl Links {
    pub fn new(token: Token) -> Self {
        Self(token)
    }

    pub fn to(&self, route: &Route) -> String {
        let mut query = form_urlencoded::Serializer::new(String::new());
        format!("{}?{}", route.path(), query.extend_pairs(self.fields(route)).finish())
    }

    /// The query of `route`, for a form to carry.
    pub fn fields(&self, route: &Route) -> Vec<(&'static str, String)> {
        let mut fields = route.query();
        fields.push(("token", self.0.as_str().into()));
        fields
    }

    pub fn asset(&self, name: &str) -> String {
        format!("/{name}?token={}", self.0.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_link_leads_back_to_its_page() {
        let links = Links::new(Token::random().unwrap());
        let date = Some(jiff::civil::date(2026, 9, 2));
        let listing = Listing { search: "記事 &q=#%+".into(), page: 3 };
        for route in [
            Route::Timeline(When::default(), Listing::default()),
            Route::Timeline(When { date, night: true }, listing.clone()),
            Route::Jobs(listing.clone()),
            Route::Job { name: "../a?b&token=c".parse().unwrap(), only_trouble: true, page: 1 },
            Route::Run(7),
            Route::Log(7),
            Route::Quotas(date, listing),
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
