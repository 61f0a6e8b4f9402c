//! The results of `prune`, `apply` and `migrate`.

use std::io::{self, Write};

use offpeak_core::fleet::agreement::Applied;
use offpeak_core::model::duration;
use offpeak_core::model::text::counted;
use offpeak_store::CopyOutcome;
use serde::Serialize;
use serde_json::json;

use crate::app::migrate::Migration;
use crate::app::store::{ApplyReport, PruneReport};
use crate::view::View;

impl View for PruneReport {
    fn json(&self) -> impl Serialize {
        self.deleted
    }

    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        let (runs, logs) = (counted(self.deleted.runs, "run"), counted(self.deleted.logs, "log"));
        writeln!(out, "deleted {runs} and {logs} older than {}", duration::exact(self.keep))
    }
}

impl View for ApplyReport {
    fn json(&self) -> impl Serialize {
        let view = |Applied { subject, before, after }: &Applied| {
            let (before, after) = (before.as_ref().map(ToString::to_string), after.to_string());
            json!({ "kind": subject.kind(), "name": subject.name(), "before": before, "after": after })
        };
        json!({ "changes": Vec::from_iter(self.changes.iter().flatten().map(view)), "dry_run": self.dry_run })
    }

    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        let Some(changes) = &self.changes else {
            return writeln!(
                out,
                "nothing to apply: with no `database`, the jobs file is always in force"
            );
        };
        if changes.is_empty() {
            writeln!(out, "nothing to apply: this host agrees with the database")?;
        }
        let verb = if self.dry_run { "would be" } else { "is now" };
        changes.iter().try_for_each(|Applied { subject, before, after }| {
            let was = before.as_ref().map(|before| format!(" (was {before})"));
            writeln!(out, "{subject} {verb} {after}{}", was.unwrap_or_default())
        })
    }
}

impl View for Migration {
    fn json(&self) -> impl Serialize {
        let Self { to, tables, arrival, .. } = self;
        let rows: u64 = tables.iter().map(|table| table.rows).sum();
        let counts: serde_json::Map<_, _> =
            tables.iter().map(|table| (table.table.clone(), table.rows.into())).collect();
        json!({
            "to": to, "copied": *arrival == CopyOutcome::Copied && !self.dry_run,
            "dry_run": self.dry_run, "rows": rows, "tables": counts,
        })
    }

    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        let Self { from, to, tables, arrival, .. } = self;
        let count = |name: &str| tables.iter().find(|it| it.table == name).map_or(0, |it| it.rows);
        let [runs, cards, uses] = [("runs", "run"), ("cards", "card"), ("uses", "quota use")]
            .map(|(table, noun)| counted(count(table), noun));
        let line = match arrival {
            _ if tables.iter().all(|it| it.rows == 0) => {
                format!("there is nothing to move in {from}")
            }
            CopyOutcome::Copied if self.dry_run => {
                format!("would move {runs}, {cards} and {uses} to {to}")
            }
            CopyOutcome::Copied => format!("moved and checked {runs}, {cards} and {uses}\nto {to}"),
            _ => format!("this store has already moved to {to}"),
        };
        writeln!(out, "{line}")
    }
}
