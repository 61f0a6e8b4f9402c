use std::num::NonZeroU32;

use offpeak_core::name::{CardId, QuotaRef};
use offpeak_core::quota::{Charge, Importer, Namesake, Record, Recorded, Source, When};
use offpeak_core::text::{counted, quoted};
use serde_json::json;

use super::times;
use crate::config::Settings;
use crate::failure::Result;
use crate::{output, stores};

/// Note use that was made elsewhere
///
/// It counts even if it passes the limit; waiting cards then move later. The same id again adds
/// nothing.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak quota record qiita/me --id by-hand-3
  offpeak quota record youtube --id upload-9 --cost 1600 --at '2026-09-02 10:15'")]
pub struct Args {
    /// The quota, with the account if it is counted per account
    #[arg(value_name = "QUOTA[/ACCOUNT]")]
    quota: QuotaRef,

    /// A name for this use, by which it is known if it comes again
    #[arg(long)]
    id: CardId,

    /// When it was: an instant, or a date or time in the quota's zone [default: now]
    #[arg(long, value_name = "TIME", value_parser = times::past)]
    at: Option<When>,

    /// How much of the quota it used
    #[arg(long, value_name = "N", default_value = "1", value_parser = Charge::parse_cost)]
    cost: NonZeroU32,

    /// The post's address or path, for `quota export`
    #[arg(long)]
    source: Option<Source>,
}

pub fn run(args: Args, settings: &Settings, json: bool) -> Result<()> {
    let Args { quota: to, id, at: when, cost, source } = args;
    let quotas = &settings.policy.quotas;
    quotas.get(&to.quota)?;
    let record = Record { to: to.clone(), id: Some(id.clone()), source, when, cost };
    let recorded = stores::open(settings)?.write(|tx| {
        let mut importer = Importer::begin(tx, quotas, std::slice::from_ref(&to.quota))?;
        importer.add(tx, record.clone())?;
        importer.finish(tx)
    })?;
    warn_of_doubts(&recorded);
    let existing = recorded.added == 0;
    match (json, existing) {
        (true, _) => output::json(&json!({
            "id": id,
            "quota": to.quota,
            "account": to.account,
            "existing": existing,
            "cards_moved": recorded.moved,
        })),
        (false, true) => output::line(format_args!("{to} has {id} already; nothing was added")),
        (false, false) => output::line(format_args!("recorded {id} for {to}{}", moved(&recorded))),
    }
}

/// The end of a sentence, if any card moved.
pub fn moved(recorded: &Recorded) -> String {
    match recorded.moved {
        0 => String::new(),
        count => format!("; {} moved later", counted(count, "waiting card")),
    }
}

/// A card that is left queued after it went out by other means would go out twice, and a post
/// that is taken for an earlier one would leave its date open.
pub fn warn_of_doubts(recorded: &Recorded) {
    for (to, id, state) in &recorded.doubtful {
        output::warn(format_args!(
            "{id} is a card of {to} in the state {state}, and was left so; \
             if it went out, say so with `offpeak card done --force`"
        ));
    }
    for Namesake { to, name, date, known_for } in &recorded.namesakes {
        output::warn(format_args!(
            "{to} has {} for {known_for}, so it was not counted for {date}; \
             if that is another post, give it an id of its own",
            quoted(name)
        ));
    }
}
