use std::io::{self, Write};

use jiff::civil::Date;
use offpeak_core::fleet::agreement;
use offpeak_core::name::QuotaRef;
use offpeak_core::quota::{self, Day, Outlook, State};
use offpeak_core::schedule::parse_date;
use offpeak_core::text::counted;
use serde_json::{Value, json};

use crate::config::Settings;
use crate::failure::Result;
use crate::output::style;
use crate::output::table::{self, Table};
use crate::{output, stores};

const FEWEST_DAYS: usize = 7;
const MOST_DAYS: u16 = 31;
const BAR_WIDTH: u64 = 12;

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
pub struct Args {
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

pub fn run(args: Args, settings: &Settings, json: bool) -> Result<()> {
    let (quotas, days) = (&settings.policy.quotas, args.days.unwrap_or(MOST_DAYS));
    let mut outlooks = stores::open_to_look(settings)?.read(|tx| {
        if args.quota.is_none() {
            // It would be left out, as if there were no such quota.
            agreement::require_for_quotas(tx, &settings.policy)?;
        }
        quota::outlook(tx, quotas, args.quota.as_ref(), args.from, days)
    })?;
    for outlook in outlooks.iter_mut().filter(|_| args.days.is_none()) {
        let last_busy = outlook.days.iter().rposition(|day| day.used + day.queued > 0);
        outlook.days.truncate(last_busy.map_or(0, |last| last + 2).max(FEWEST_DAYS));
    }
    if json {
        return output::json(&outlooks.iter().map(as_json).collect::<Vec<_>>());
    }
    if outlooks.is_empty() {
        output::say("no quotas; add [quotas.NAME] to the jobs file, or give --quota-file");
        return Ok(());
    }
    output::stream(|out| {
        for outlook in &outlooks {
            print(out, outlook)?;
            writeln!(out)?;
        }
        writeln!(out, "{}", style::faint("# used  + queued  . free"))
    })
}

fn as_json(outlook: &Outlook) -> Value {
    let day = |day: &Day| {
        let cards = day.cards.iter().map(|(id, state)| json!({"id": id, "state": state}));
        json!({
            "date": day.date,
            "used": day.used,
            "queued": day.queued,
            "free": day.free,
            "free_or_more": day.free_or_more,
            "cards": cards.collect::<Vec<_>>(),
        })
    };
    json!({
        "quota": outlook.quota.quota,
        "account": outlook.quota.account,
        "rules": outlook.rules.to_string(),
        "timezone": outlook.zone,
        "today": outlook.today,
        "held_until": outlook.held_until.map(|at| outlook.zone.rfc3339(at)),
        "next_free": outlook.next_free.map(|at| outlook.zone.rfc3339(at)),
        "waiting": outlook.waiting,
        "last_booked": outlook.last_booked,
        "unknown": outlook.unknown,
        "expired": outlook.expired,
        "days": outlook.days.iter().map(day).collect::<Vec<_>>(),
    })
}

fn print(out: &mut dyn Write, outlook: &Outlook) -> io::Result<()> {
    let Outlook { quota, rules, zone, now, .. } = outlook;
    let turn = rules.day_starts.map(|time| format!(", days from {}", time.strftime("%H:%M")));
    writeln!(out, "{}: {rules} ({zone}{})", style::heading(quota), turn.unwrap_or_default())?;

    let mut calendar = Table::new(&["  DATE", "USED", "QUEUED", "FREE", "", "CARDS"]);
    let fullest = outlook.days.iter().map(|day| day.used + day.queued + day.free).max();
    for day in &outlook.days {
        let count = |count: u64| if count == 0 { style::faint("-") } else { count.to_string() };
        let mark = if day.date == outlook.today { '>' } else { ' ' };
        calendar.row([
            format!("{mark} {}", day.date.strftime("%a %Y-%m-%d")),
            count(day.used),
            count(day.queued),
            count(day.free) + if day.free_or_more { "+" } else { "" },
            bar(day, fullest.unwrap_or(0)),
            cards(day, if fullest > Some(9999) { 16 } else { 24 }),
        ]);
    }
    write!(out, "{calendar}")?;

    if let Some(until) = outlook.held_until {
        let held = format!("on hold until {}", zone.brief(until, *now));
        writeln!(out, "  {}; `offpeak quota hold {quota} --lift` ends it", style::caution(held))?;
    }
    if !outlook.unknown.is_empty() {
        let unknown = style::bad(counted(outlook.unknown.len(), "unknown card"));
        writeln!(out, "  {unknown} may have been posted: see `offpeak card list --state unknown`")?;
    }
    if !outlook.expired.is_empty() {
        let expired = style::caution(counted(outlook.expired.len(), "expired card"));
        writeln!(out, "  {expired} did not go out: see `offpeak card list --state expired`")?;
    }
    let waiting = outlook.last_booked.map_or(String::new(), |last| {
        format!("{} waiting, the last for {last}; ", counted(outlook.waiting, "card"))
    });
    match outlook.next_free {
        Some(at) if at <= *now => writeln!(out, "  {waiting}there is room now"),
        Some(at) => writeln!(out, "  {waiting}next room at {}", zone.brief(at, *now)),
        None => writeln!(out, "  {waiting}the limit leaves no room"),
    }
}

/// One mark for each use, or for a share of the fullest day. Nothing that exists rounds to none.
fn bar(day: &Day, fullest: u64) -> String {
    let marks = |mark: &str, count: u64| {
        let scaled = (count * BAR_WIDTH + fullest / 2) / fullest.max(1);
        mark.repeat(scaled.max(1).min(count) as usize)
    };
    if day.used + day.queued + day.free == 0 {
        return String::new();
    }
    style::good(marks("#", day.used))
        + &style::accent(marks("+", day.queued))
        + &style::faint(marks(".", day.free))
}

fn cards(day: &Day, columns: usize) -> String {
    let names = day.cards.iter().map(|(id, state)| match state {
        State::Queued => id.to_string(),
        state => format!("{id} ({state})"),
    });
    table::clip(&names.take(20).collect::<Vec<_>>().join(", "), columns)
}
