use std::time::Duration;

use offpeak_core::duration;
use offpeak_core::name::QuotaRef;
use offpeak_core::quota::{self, Until};
use serde_json::json;

use super::times;
use crate::config::Settings;
use crate::failure::Result;
use crate::{output, stores};

/// Stop all use until a time, when a provider says "come back later"
///
/// Runs wait for the end of the hold if it comes within their queue_limit, and cards move past it.
/// A new hold replaces the old one.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak quota hold claude --until 15:00
  offpeak quota hold qiita/me --for 2h
  offpeak quota hold claude --lift")]
#[command(group = clap::ArgGroup::new("end").required(true))]
pub struct Args {
    /// The quota; a bare name holds every account
    #[arg(value_name = "QUOTA[/ACCOUNT]")]
    quota: QuotaRef,

    /// An instant, or a date or time in the quota's zone; 15:00 or 3pm is the next one
    #[arg(long, group = "end", value_name = "TIME", value_parser = times::future)]
    until: Option<Until>,

    /// For this long from now
    #[arg(long = "for", group = "end", value_name = "DURATION", value_parser = duration::parse)]
    length: Option<Duration>,

    /// End the hold now, and bring back the cards that it moved
    #[arg(long, group = "end")]
    lift: bool,
}

pub fn run(args: Args, settings: &Settings, json: bool) -> Result<()> {
    let (quotas, on) = (&settings.policy.quotas, &args.quota);
    quotas.get(&on.quota)?;
    let until = args.until.or(args.length.map(Until::For)).unwrap_or(Until::Lifted);
    let held = stores::open(settings)?.write(|tx| quota::hold(tx, quotas, on, until))?;
    let until = held.until.map(|until| held.zone.rfc3339(until));
    if json {
        return output::json(
            &json!({"quota": on.quota, "account": on.account, "held_until": until}),
        );
    }
    output::line(match until {
        Some(until) if args.lift => {
            format!("{on} stays on hold until {until}, as all of {} is", on.quota)
        }
        Some(until) => format!("{on} is on hold until {until}"),
        None if held.was_held => format!("{on} is no longer on hold"),
        None if args.lift => format!("{on} was not on hold"),
        None => format!("{on} is not on hold: that time has passed"),
    })
}
