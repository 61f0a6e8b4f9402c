//! The header and footer of every page. The script keeps `#daemon` and `#main` up to date.

use maud::{DOCTYPE, Markup, html};
use offpeak_core::ports::transaction::Machine;

use super::Content;
use super::signs::{SPRITE, Sign};
use crate::app::reporter::Reporter;
use crate::os::clock;
use crate::web::route::{Links, Listing, Route, Since, Times, When};

/// `source` is `None` for a page that says why there is nothing to show.
pub fn around(links: &Links, source: Option<(&Reporter, &Route)>, content: Content) -> Markup {
    let (reporter, route) = source.unzip();
    let today = reporter.map(|reporter| reporter.zone().date(clock::now()));
    let tomorrow = When { date: today.and_then(|today| today.tomorrow().ok()), night: false };
    let sections = [
        ("Digest", Route::Digest(Since::default(), None)),
        ("Timeline", Route::Timeline(When::default(), Listing::default())),
        ("Tomorrow", Route::Timeline(tomorrow, Listing::default())),
        ("Queue", Route::Queue(Listing::default())),
        ("Jobs", Route::Jobs(Listing::default())),
        ("Quotas", Route::Quotas(None, Listing::default())),
        ("Cost", Route::Cost(None, 0)),
    ];
    let current = route.map(|route| match route {
        Route::Timeline(when, _) | Route::Planned(when, ..) if *when == tomorrow => "Tomorrow",
        Route::Timeline(..) | Route::Planned(..) => "Timeline",
        Route::Queue(_) => "Queue",
        Route::Digest(..) => "Digest",
        Route::Quotas(..) | Route::Cards(_) | Route::Card(..) => "Quotas",
        Route::Cost(..) => "Cost",
        Route::Runs(query) => match query.times {
            Times::Since(_) | Times::LostFromQueue => "Digest",
            Times::Day { .. } => "Timeline",
            Times::Paid(..) => "Cost",
        },
        _ => "Jobs",
    });
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (content.title) " · offpeak" }
                link rel="icon" href=(links.asset("icon.svg"));
                link rel="stylesheet" href=(links.asset("page.css"));
                link rel="stylesheet" href=(links.asset("charts.css"));
                link rel="stylesheet" href=(links.asset("queue.css"));
                script type="module" src=(links.asset("live.js")) {}
                script type="module" src=(links.asset("timeline.js")) {}
                link rel="stylesheet" href=(links.asset("log.css"));
                script type="module" src=(links.asset("log.js")) {}
                (super::buttons::head(links))
            }
            body {
                a.skip href="#main" { "Skip to content" }
                (SPRITE)
                header {
                    div.top {
                        span.brand { img src=(links.asset("icon.svg")) alt="" width="24" height="24"; "offpeak" }
                        nav aria-label="Sections" {
                            @for (name, route) in &sections {
                                a href=(links.to(route)) aria-current=[(current == Some(name)).then_some("page")] { (name) }
                            }
                        }
                        span #daemon {
                            @match reporter.map(|reporter| reporter.machine.has_daemon()) {
                                Some(true) => (Sign::Succeeded.badge("Daemon running")),
                                Some(false) => (Sign::Skipped.badge("No daemon")),
                                None => {}
                            }
                        }
                        button #live type="button" hidden { "Live" }
                    }
                }
                main #main tabindex="-1" { (content.body) }
                footer {
                    "offpeak " (env!("CARGO_PKG_VERSION"))
                    @if let Some(reporter) = reporter {
                        " on " bdi { (reporter.machine.identity().host) } " · times are in " (reporter.zone())
                    }
                    " · " a href=(links.to(&Route::Metrics)) { "metrics" }
                }
                p #lost role="alert" {}
                p #tip aria-hidden="true" hidden {}
            }
        }
    }
}
