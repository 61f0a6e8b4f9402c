//! The pages. maud escapes everything that is spliced in, so a user's text stays text.

mod frame;
mod home;
mod job;
mod jobs;
mod parts;
mod quotas;
mod run;
mod signs;
mod timeline;

use axum::http::{StatusCode, Uri};
use maud::Markup;
use offpeak_core::model::zone::Zone;

use super::reply::Reply;
use super::route::{Links, Route};
use super::{Source, metrics};
use crate::app::reporter::Reporter;
use crate::base::failure::{Failure, Result};

/// What every page is made from.
struct Page<'a> {
    reporter: &'a Reporter,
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
    match source.read(|reporter| show(&Page { reporter, links }, &route)) {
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
        Route::Timeline(when, listing) => Some(home::show(page, *when, listing)?),
        Route::Jobs(listing) => Some(jobs::show(page, listing)?),
        Route::Job { name, only_trouble, page: number } => {
            job::show(page, name, *only_trouble, *number)?
        }
        Route::Run(id) => run::show(page, *id)?,
        Route::Quotas(date, listing) => Some(quotas::show(page, *date, listing)?),
        Route::Log(id) => return run::whole_log(page, *id),
        Route::Metrics => return metrics::reply(page.reporter).map(Some),
    };
    let framed = |content| frame::around(page.links, Some((page.reporter, route)), content);
    Ok(content.map(|content| Reply::page(StatusCode::OK, framed(content))))
}
