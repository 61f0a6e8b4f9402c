//! The pages. maud escapes everything that is spliced in, so a user's text stays text.

mod allowances;
pub mod answers;
mod buttons;
mod cards;
mod cost;
mod day;
mod digest;
mod frame;
mod job;
mod jobs;
mod log;
mod parts;
mod planned;
mod problems;
mod queue;
mod quotas;
mod run;
mod runs;
mod signs;
mod timeline;
mod tomorrow;

use axum::http::{StatusCode, Uri};
use maud::Markup;
use offpeak_core::model::zone::Zone;

use super::reply::Reply;
use super::route::{Links, Route};
use super::{Source, metrics};
use crate::app::plan_cache::PlanCache;
use crate::app::reporter::Reporter;
use crate::base::failure::{Failure, Kind, Result};

/// What every page is made from.
struct Page<'a> {
    reporter: &'a Reporter,
    plans: &'a PlanCache,
    links: &'a Links,
}

impl Page<'_> {
    fn zone(&self) -> &Zone {
        self.reporter.zone()
    }
}

struct Content {
    title: String,
    body: Markup,
}

pub fn answer(uri: &Uri, links: &Links, source: &mut Source) -> Reply {
    let apology = |status, title: &str, failure: Failure| {
        Reply::page(status, frame::around(links, None, parts::apology(title, &failure)))
    };
    let not_found = |what| apology(StatusCode::NOT_FOUND, "Not found", Failure::input(what));
    let route = match Route::parse(uri) {
        Ok(Some(route)) => route,
        Ok(None) => return not_found("there is no such page"),
        Err(error) => return apology(StatusCode::BAD_REQUEST, "Bad address", error.into()),
    };
    // What only the store or the zone can judge in an address is judged with the page.
    let refusal = |failure: Failure| match (&route, failure.kind) {
        (Route::Digest(..) | Route::Runs(_), Kind::Input) => {
            Ok(Some(apology(StatusCode::BAD_REQUEST, "Bad address", failure)))
        }
        (Route::Cards(_) | Route::Card(..), Kind::Input) => {
            Ok(Some(apology(StatusCode::NOT_FOUND, "Not found", failure)))
        }
        _ => Err(failure),
    };
    match source
        .read(|reporter, plans| show(&Page { reporter, plans, links }, &route).or_else(refusal))
    {
        Ok(Some(reply)) => reply,
        Ok(None) => not_found("it is not in the jobs file or the history; it may have been pruned"),
        Err(failure) if route == Route::Metrics => {
            Reply::text(StatusCode::SERVICE_UNAVAILABLE, failure.message + "\n")
        }
        Err(failure) => apology(StatusCode::SERVICE_UNAVAILABLE, "Nothing can be shown", failure),
    }
}

/// `None` if there is no such job or run.
fn show(page: &Page<'_>, route: &Route) -> Result<Option<Reply>> {
    let content = match route {
        Route::Timeline(when, listing) => Some(day::show(page, *when, listing)?),
        Route::Digest(since, only) => Some(digest::show(page, since, *only)?),
        Route::Runs(query) => Some(runs::show(page, query)?),
        Route::Planned(when, listing, query) => Some(planned::show(page, *when, listing, query)?),
        Route::Queue(listing) => Some(queue::show(page, listing)?),
        Route::Jobs(listing) => Some(jobs::show(page, listing)?),
        Route::Job { name, only_trouble, page: number } => {
            job::show(page, name, *only_trouble, *number)?
        }
        Route::Run(id) => run::show(page, *id, &Default::default())?,
        Route::RunLog(id, view) => run::show(page, *id, view)?,
        Route::Quotas(date, listing) => Some(quotas::show(page, *date, listing)?),
        Route::Cards(query) => Some(cards::list(page, query)?),
        Route::Card(quota, id) => Some(cards::show(page, quota, id)?),
        Route::Cost(date, number) => Some(cost::show(page, *date, *number)?),
        Route::Log(id) => return log::whole(page, *id),
        Route::Metrics => return metrics::reply(page.reporter).map(Some),
    };
    let framed = |content| frame::around(page.links, Some((page.reporter, route)), content);
    Ok(content.map(|content| Reply::page(StatusCode::OK, framed(content))))
}
