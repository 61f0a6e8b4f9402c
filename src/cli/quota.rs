//! `offpeak quota`.

use std::path::PathBuf;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use jiff::civil::Date;
use offpeak_core::model::amount::Cost;
use offpeak_core::model::card::Source;
use offpeak_core::model::duration;
use offpeak_core::model::name::{Account, CardId, QuotaRef};
use offpeak_core::model::schedule::parse_date;
use offpeak_core::quota::{Record, Until, When};

use super::show;
use crate::app::quota::import::{self, ImportEvent, ImportRequest};
use crate::app::quota::{self};
use crate::app::times;
use crate::base::failure::{Result, SUCCESS, Status};
use crate::base::ledger_file::{Defaults, Format, NamedColumn, StatusWord, Writer};
use crate::base::output;
use crate::config::globals::Globals;
use crate::view;

/// See what a quota has left, and tell it about use made elsewhere
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak quota show qiita
  offpeak quota hold claude --until 15:00
  offpeak quota import published.csv")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    Show(Show),
    Record(RecordArgs),
    Hold(Hold),
    Import(Import),
    Export(Export),
}

pub fn run(args: Args, globals: &Globals) -> Result<Status> {
    match args.action {
        Action::Show(args) => {
            show(&quota::show(globals, args.quota.as_ref(), args.from, args.days)?, globals)
        }
        Action::Record(RecordArgs { quota: to, id, at: when, cost, source }) => {
            let result = quota::record(globals, Record { to, id: Some(id), source, when, cost })?;
            view::quota::warnings(&result.recorded).for_each(output::warn);
            show(&result, globals)
        }
        Action::Hold(args) => {
            let until = args.until.or(args.length.map(Until::For)).unwrap_or(Until::Lifted);
            let report = quota::hold(globals, args.quota, &until, args.extend)?;
            report.warning().inspect(|warning| output::warn(warning));
            show(&report, globals)
        }
        Action::Import(args) => import(args, globals),
        Action::Export(args) => export(args, globals),
    }
}

/// Show a calendar of what is used, queued and free
///
/// In the bar, # is used, + is queued and . is free. A date's free room is what every rule still
/// admits on it, so dates that share a week or a rolling span also share their room.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak quota show
  offpeak quota show qiita/me --from 2026-09-01 --days 30
  offpeak quota show qiita --json")]
struct Show {
    /// Only this quota, or this account of it
    #[arg(value_name = "QUOTA[/ACCOUNT]")]
    quota: Option<QuotaRef>,

    /// The first date [default: today]
    #[arg(long, value_name = "DATE", value_parser = parse_date)]
    from: Option<Date>,

    /// How many dates [default: 7, or up to 31 to reach the last card]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=3660))]
    days: Option<u16>,
}

/// Note use that was made elsewhere
///
/// It counts even if it passes the limit; waiting cards then move later. The same id again adds
/// nothing.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak quota record qiita/me --id by-hand-3
  offpeak quota record youtube --id upload-9 --cost 1600 --at '2026-09-02 10:15'")]
struct RecordArgs {
    /// The quota, with the account if it is counted per account
    #[arg(value_name = "QUOTA[/ACCOUNT]")]
    quota: QuotaRef,

    /// A name for this use, by which it is known if it comes again
    #[arg(long)]
    id: CardId,

    /// When it was: an instant, or a date or time in the quota's zone [default: now]
    #[arg(long, value_name = "TIME", value_parser = times::past)]
    at: Option<When>,

    /// How much of the quota it used: a count, or dollars
    #[arg(long, value_name = "N", default_value = "1")]
    cost: Cost,

    /// The post's address or path, for `quota export`
    #[arg(long)]
    source: Option<Source>,
}

/// Stop all use until a time, when a provider says "come back later"
///
/// Runs wait for the end of the hold if it comes within their queue_limit, and cards move past it.
/// A new hold replaces the old one, with a warning if it ends sooner.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak quota hold claude --until 15:00
  offpeak quota hold qiita/me --for 2h
  offpeak quota hold claude --extend --until '3pm (Asia/Tokyo)'
  offpeak quota hold claude --lift")]
#[command(group = clap::ArgGroup::new("end").required(true))]
struct Hold {
    /// The quota; a bare name holds every account
    #[arg(value_name = "QUOTA[/ACCOUNT]")]
    quota: QuotaRef,

    /// An instant, @EPOCH, a date or time in the quota's zone, or a provider's words for it
    #[arg(long, group = "end", value_name = "TIME", value_parser = times::future)]
    until: Option<Until>,

    /// For this long from now
    #[arg(long = "for", group = "end", value_name = "DURATION", value_parser = duration::parse)]
    length: Option<Duration>,

    /// End the hold now, and bring back the cards that it moved
    #[arg(long, group = "end")]
    lift: bool,

    /// Never shorten a hold: one that ends later stays as it is
    #[arg(long, conflicts_with = "lift")]
    extend: bool,
}

/// Read an existing ledger of posts, in CSV, JSON or JSON Lines
///
/// It needs the columns platform, account, published_at (an instant or a date), and id or source;
/// cost is optional. A row that says it was not posted, by a column such as status, error or
/// dry_run, is left out. Importing again adds nothing twice. If any row is bad, each is named and
/// nothing is imported.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak quota import published.jsonl
  offpeak quota import tweets.json --quota x --column id=tweet_id
  offpeak quota import 投稿台帳.csv --quota qiita --account me --dry-run")]
struct Import {
    /// The ledger, or - for stdin
    file: PathBuf,

    /// The quota of the rows that name no platform
    #[arg(long)]
    quota: Option<QuotaRef>,

    /// The account of the rows that name none
    #[arg(long)]
    account: Option<Account>,

    /// Ignore the account column, for quotas that are counted without accounts
    #[arg(long, conflicts_with = "account")]
    no_account: bool,

    /// Leave out the rows whose platform is not a quota
    #[arg(long)]
    skip_unknown: bool,

    /// Read a column from another heading, as in id=tweet_id or id=result.id; may be repeated
    #[arg(long, value_name = "COLUMN=HEADING")]
    column: Vec<NamedColumn>,

    /// Whether the rows with this status count, as in scheduled=yes; may be repeated
    #[arg(long, value_name = "WORD=yes|no")]
    status: Vec<StatusWord>,

    /// Say what would be imported, and change nothing
    #[arg(long)]
    dry_run: bool,
}

fn import(args: Import, globals: &Globals) -> Result<Status> {
    let (quota, its_account) = args.quota.map(|to| (to.quota, to.account)).unzip();
    let defaults = Defaults {
        quota,
        account: args.account.or(its_account.flatten()),
        ignore_accounts: args.no_account,
        skip_unknown: args.skip_unknown,
    };
    let Import { file, column: columns, status: statuses, dry_run, .. } = args;
    let request = ImportRequest { file, defaults, columns, statuses, dry_run };
    let mut bar = None;
    let imported = import::import(globals, request, &mut move |event| show_event(event, &mut bar))?;
    let (recorded, left_out) = (&imported.recorded, imported.left_out.rows);
    view::quota::warnings(recorded).for_each(output::warn);
    if recorded.added + recorded.known + left_out == 0 {
        output::warn(format_args!("{} has no rows", imported.file));
    }
    show(&imported, globals)
}

/// Progress is a bar on a terminal, and a line now and then in a log.
fn show_event(event: ImportEvent, bar: &mut Option<ProgressBar>) {
    match event {
        ImportEvent::AssumedEncoding(warning) => {
            output::warn(format_args!("{}; {}", warning.message, warning.hint))
        }
        ImportEvent::Progress { rows, read, size } if output::is_watched() => {
            let bar = bar.get_or_insert_with(|| {
                let style = ProgressStyle::with_template("importing [{bar:30}] {percent}%  {msg}");
                let style = style.unwrap_or_else(|_| ProgressStyle::default_bar());
                ProgressBar::new(size).with_style(style.progress_chars("#. "))
            });
            bar.set_message(format!("{rows} rows"));
            bar.set_position(read);
        }
        ImportEvent::Progress { rows, read, size } if rows.is_multiple_of(50_000) => {
            output::say(format_args!("read {rows} rows ({}%)", read * 100 / size.max(1)));
        }
        ImportEvent::Progress { .. } => {}
    }
}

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
struct Export {
    /// Only this quota, or this account of it
    #[arg(value_name = "QUOTA[/ACCOUNT]")]
    quota: Option<QuotaRef>,

    /// How to write it [default: csv, or json with --json]
    #[arg(long)]
    format: Option<Format>,
}

fn export(args: Export, globals: &Globals) -> Result<Status> {
    let format = args.format.unwrap_or(if globals.json { Format::Json } else { Format::Csv });
    let machine = quota::open_to_read(globals)?;
    let mut read = Ok(SUCCESS);
    output::raw(|out| {
        let mut writer = Writer::new(out, format);
        match quota::export(&machine, args.quota.as_ref(), &mut |row| writer.write(row)) {
            Ok(written) => return written.and_then(|()| writer.finish()),
            Err(failure) => read = Err(failure),
        }
        Ok(())
    })?;
    read
}
