//! The results of the quota operations.

use std::io::{self, Write};

use offpeak_core::model::card::State;
use offpeak_core::model::name::CardId;
use offpeak_core::model::text::{counted, quoted};
use offpeak_core::quota::{Day, Namesake, Outlook, Record, Recorded};
use serde::Serialize;
use serde_json::{Value, json};

use crate::app::quota::import::Imported;
use crate::app::quota::{HoldReport, RecordedUse};
use crate::base::output::style;
use crate::base::output::table::{self, Table};
use crate::view::View;

const BAR_WIDTH: u64 = 12;

impl View for RecordedUse {
    fn json(&self) -> impl Serialize {
        let Self { record: Record { to, id, .. }, recorded } = self;
        json!({
            "id": id,
            "quota": to.quota,
            "account": to.account,
            "existing": recorded.added == 0,
            "cards_moved": recorded.moved,
        })
    }

    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        let Self { record: Record { to, id, .. }, recorded } = self;
        let id = id.as_ref().map_or("", CardId::as_str);
        match recorded.added {
            0 => writeln!(out, "{to} has {id} already; nothing was added"),
            _ => writeln!(out, "recorded {id} for {to}{}", moved(recorded)),
        }
    }
}

impl View for Imported {
    fn json(&self) -> impl Serialize {
        json!({
            "added": self.recorded.added,
            "existing": self.recorded.known,
            "left_out": self.left_out.rows,
            "cards_moved": self.recorded.moved,
            "dry_run": self.dry_run,
        })
    }

    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        let Self { recorded, left_out, .. } = self;
        let aside = |count: u64, what: &str| match count {
            0 => String::new(),
            _ => format!("; {count} {what}"),
        };
        let reasons =
            left_out.reasons.iter().map(|(why, rows)| format!("\n  {rows} not posted: {why}"));
        writeln!(
            out,
            "{} {}{}{}{}{}",
            if self.dry_run { "would import" } else { "imported" },
            counted(recorded.added, "row"),
            aside(recorded.known, "known already"),
            aside(left_out.rows, "left out"),
            moved(recorded),
            reasons.collect::<String>()
        )
    }
}

/// The end of a sentence, if any card moved.
fn moved(recorded: &Recorded) -> String {
    match recorded.moved {
        0 => String::new(),
        count => format!("; {} moved later", counted(count, "waiting card")),
    }
}

/// A card that is left queued after it went out by other means would go out twice, and a post
/// that is taken for an earlier one would leave its date open.
pub fn warnings(recorded: &Recorded) -> impl Iterator<Item = String> {
    let cards = recorded.doubtful.iter().map(|(to, id, state)| {
        format!(
            "{id} is a card of {to} in the state {state}, and was left so; \
             if it went out, say so with `offpeak card done --force`"
        )
    });
    cards.chain(recorded.namesakes.iter().map(|Namesake { to, name, date, known_for }| {
        format!(
            "{to} has {} for {known_for}, so it was not counted for {date}; \
             if that is another post, give it an id of its own",
            quoted(name)
        )
    }))
}

impl HoldReport {
    /// Two jobs that meet different limits would otherwise undo each other's holds unnoticed.
    pub fn warning(&self) -> Option<String> {
        let earlier = self.held.shortened_from.filter(|_| !self.was_lift)?;
        let (on, earlier) = (&self.on, self.held.zone.rfc3339(earlier));
        Some(format!(
            "this shortens the hold on {on}, which was until {earlier}; --extend never shortens a hold"
        ))
    }
}

impl View for HoldReport {
    fn json(&self) -> impl Serialize {
        let Self { on, held, .. } = self;
        let until = held.until.map(|until| held.zone.rfc3339(until));
        json!({"quota": on.quota, "account": on.account, "held_until": until})
    }

    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        let Self { on, held, .. } = self;
        let line = match held.until.map(|until| held.zone.rfc3339(until)) {
            Some(until) if self.was_lift => {
                format!("{on} stays on hold until {until}, as all of {} is", on.quota)
            }
            Some(until) => format!("{on} is on hold until {until}"),
            None if held.was_held => format!("{on} is no longer on hold"),
            None if self.was_lift => format!("{on} was not on hold"),
            None => format!("{on} is not on hold: that time has passed"),
        };
        writeln!(out, "{line}")
    }
}

impl View for Vec<Outlook> {
    fn json(&self) -> impl Serialize {
        Vec::from_iter(self.iter().map(as_json))
    }

    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        for outlook in self {
            write_calendar(out, outlook)?;
            writeln!(out)?;
        }
        writeln!(out, "{}", style::faint("# used  + queued  . free"))
    }

    fn notes(&self) -> Vec<String> {
        let note = "no quotas; add [quotas.NAME] to the jobs file, or give --quota-file";
        Vec::from_iter(self.is_empty().then(|| note.into()))
    }
}

fn as_json(outlook: &Outlook) -> Value {
    let unit = outlook.rules.unit;
    let day = |day: &Day| {
        let cards = day.cards.iter().map(|(id, state)| json!({"id": id, "state": state}));
        json!({
            "date": day.date,
            "used": unit.show(day.used),
            "queued": unit.show(day.queued),
            "free": unit.show(day.free),
            "free_or_more": day.free_or_more,
            "cards": cards.collect::<Vec<_>>(),
        })
    };
    json!({
        "quota": outlook.quota.quota,
        "account": outlook.quota.account,
        "rules": outlook.rules.to_string(),
        "unit": unit,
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

fn write_calendar(out: &mut dyn Write, outlook: &Outlook) -> io::Result<()> {
    let Outlook { quota, rules, zone, now, .. } = outlook;
    writeln!(out, "{}: {rules} ({zone}{})", style::heading(quota), rules.period_starts())?;

    let mut calendar = Table::new(&["  DATE", "USED", "QUEUED", "FREE", "", "CARDS"]);
    let fullest = outlook.days.iter().map(|day| day.used + day.queued + day.free).max();
    for day in &outlook.days {
        let count = |count: u64| {
            if count == 0 { style::faint("-") } else { rules.unit.show(count).to_string() }
        };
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
    if !outlook.days.is_empty() {
        write!(out, "{calendar}")?;
    }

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

/// One mark for each use, or for a share of the fullest day. A count above 0 gets a mark.
fn bar(day: &Day, fullest: u64) -> String {
    let marks = |mark: &str, count: u64| {
        let scaled = count.saturating_mul(BAR_WIDTH).saturating_add(fullest / 2) / fullest.max(1);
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
