use std::num::NonZeroU32;
use std::time::Duration;

use offpeak_core::duration;
use offpeak_core::quota::{self, Booked, Charge, Request, When};

use super::json::CardJson;
use super::{Named, booking, no_room, read_data, standing};
use crate::commands::quota::times;
use crate::config::Settings;
use crate::failure::Result;
use crate::{output, stores};

/// Book a card for the first date that has room
///
/// With no room the exit code is 3, so that content is not made which can never go out. The same
/// id again returns the same card and changes nothing; with other data or cost it is exit 2.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak card add qiita/me --id post-42 --data '{\"file\": \"42.md\"}'
  offpeak card add qiita/me --id news-7 --draft --within 2d || exit 0
  offpeak card add qiita/me --id advent --date 2026-12-24 --pin")]
pub struct Args {
    #[command(flatten)]
    card: Named,

    /// The first date that will do, or `tomorrow` [default: today]
    #[arg(long, value_parser = times::day)]
    date: Option<When>,

    /// How much of the quota it uses [default: 1]
    #[arg(long, value_name = "N", value_parser = Charge::parse_cost)]
    cost: Option<NonZeroU32>,

    /// JSON for the job, up to 64 KiB; @FILE reads a file, and @- stdin
    #[arg(long, value_name = "JSON", allow_negative_numbers = true)]
    data: Option<String>,

    /// Book nothing unless there is room this soon after the first date
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    within: Option<Duration>,

    /// Book that very date or nothing; the card expires if it misses it
    #[arg(long)]
    pin: bool,

    /// Hold the date while the content is written; `card ready` lets it start
    #[arg(long)]
    draft: bool,
}

#[derive(serde::Serialize)]
struct Added<'a> {
    #[serde(flatten)]
    card: CardJson<'a>,
    existing: bool,
    passed_over: Option<&'a str>,
}

pub fn run(args: Args, settings: &Settings, json: bool) -> Result<()> {
    let Args { card: Named { quota: to, id }, date, cost, data, within, pin, draft } = args;
    let quotas = &settings.policy.quotas;
    quotas.get(&to.quota)?;
    let data = read_data(data.as_deref())?;
    let mut request = Request { to, id, date: None, cost, data, within, pin, draft };
    let booked = stores::open(settings)?.write(|tx| {
        request.date = date.map(|day| quota::date_of(tx, quotas, &request.to, day)).transpose()?;
        quota::add_card(tx, quotas, &request)
    })?;
    let Booked { view, existing, passed_over } = booked.map_err(no_room)?;
    if json {
        let passed_over = passed_over.as_deref();
        return output::json(&Added { card: (&view).into(), existing, passed_over });
    }
    let id = &request.id;
    if existing {
        return output::line(format_args!("card {id} exists already: it is {}", standing(&view)));
    }
    output::line(format_args!(
        "card {id} {} {}{}{}",
        if pin { "pinned to" } else { "booked for" },
        booking(&view),
        if draft { " as a draft" } else { "" },
        passed_over.map_or(String::new(), |why| format!(" ({why})"))
    ))
}
