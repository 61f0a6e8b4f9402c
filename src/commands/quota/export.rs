use std::io;

use offpeak_core::name::QuotaRef;
use offpeak_core::quota::{self, QuotaError};
use offpeak_core::store::StoreError;

use crate::config::Settings;
use crate::failure::Result;
use crate::ledger_file::{Format, Writer};
use crate::{output, stores};

/// Write all recorded use as a ledger that `quota import` reads back
///
/// A cell that a spreadsheet would take for a formula gets a leading apostrophe, which importing
/// takes off again.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak quota export > ledger.csv
  offpeak quota export qiita --format excel > qiita.csv
  offpeak quota export --format jsonl")]
pub struct Args {
    /// Only this quota, or this account of it
    #[arg(value_name = "QUOTA[/ACCOUNT]")]
    quota: Option<QuotaRef>,

    /// How to write it [default: csv, or json with --json]
    #[arg(long)]
    format: Option<Format>,
}

#[derive(Debug, thiserror::Error)]
enum Stopped {
    #[error(transparent)]
    Ledger(#[from] QuotaError),
    #[error(transparent)]
    Output(#[from] io::Error),
}

impl From<StoreError> for Stopped {
    fn from(error: StoreError) -> Self {
        Self::Ledger(error.into())
    }
}

pub fn run(args: Args, settings: &Settings, json: bool) -> Result<()> {
    let format = args.format.unwrap_or(if json { Format::Json } else { Format::Csv });
    let (quotas, only) = (&settings.policy.quotas, args.quota.as_ref());
    let mut store = stores::open_to_look(settings)?;
    let mut ledger = Ok(());
    output::raw(|out| {
        let mut writer = Writer::new(out, format);
        let written =
            store.read(|tx| quota::export(tx, quotas, only, &mut |row| Ok(writer.write(row)?)));
        match written {
            Ok(()) => writer.finish(),
            Err(Stopped::Output(error)) => Err(error),
            Err(Stopped::Ledger(error)) => {
                ledger = Err(error);
                Ok(())
            }
        }
    })?;
    Ok(ledger?)
}
