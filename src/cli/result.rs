//! `offpeak result`.

use offpeak_core::model::amount::Usd;
use offpeak_core::model::card::Source;
use offpeak_core::model::result::{RunResult, Summary};

use super::show;
use crate::app;
use crate::base::failure::{Result, Status};
use crate::config::globals::Globals;

/// From inside a job: say what the run did, what it cost and what it posted
///
/// It is stored at once, and shown by `history` and `why`. A later call replaces the parts that it
/// gives. When the run ends, the cost replaces what it reserved of each `usd` quota.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak result --summary 'Opened 3 issues' --cost 0.42
  offpeak result --source https://qiita.com/me/items/42")]
#[command(group = clap::ArgGroup::new("part").required(true).multiple(true))]
pub struct Args {
    /// What the run did; the first 2,000 characters are kept
    #[arg(long, group = "part", value_name = "TEXT", allow_hyphen_values = true)]
    summary: Option<String>,

    /// What the whole run has cost so far, in US dollars
    #[arg(long, group = "part", value_name = "USD", allow_negative_numbers = true)]
    cost: Option<Usd>,

    /// The address or path of what it posted, which its card gets too
    #[arg(long, group = "part", value_name = "URL")]
    source: Option<Source>,
}

pub fn run(Args { summary, cost, source }: Args, globals: &Globals) -> Result<Status> {
    // An empty `--summary "$(…)"` must not lose the cost beside it.
    let summary = summary.as_deref().and_then(Summary::new);
    show(&app::result::report(globals, &RunResult { summary, cost, source })?, globals)
}
