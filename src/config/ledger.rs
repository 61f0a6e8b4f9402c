//! The `[ledger]` table.

use std::collections::BTreeSet;

use offpeak_core::model::job::Job;
use offpeak_core::model::live_ledger::LiveLedger;
use offpeak_core::model::name::QuotaRef;
use toml::de::DeTable;

use super::job_values::known_quota;
use super::key::{self, Key, shape};
use super::problem::Problem;
use super::reader::Reader;
use super::value::{self, Node, Read};
use crate::base::ledger_file::NamedColumn;

pub const KEYS: &[Key<LiveLedger>] = &[
    Key {
        name: "file",
        about: "Your own record of what was published: CSV, JSON Lines or JSON. It is only read.",
        shape: shape::text,
        read: |ledger, node, reader| {
            ledger.file = reader.path(node)?;
            Ok(())
        },
    },
    Key {
        name: "columns",
        about: "The file's heading for each of offpeak's columns that it names otherwise.",
        shape: || shape::named(shape::text()),
        read: |ledger, node, reader| {
            for (name, heading) in value::table(node, r#"{ id = "tweet_id" }"#)? {
                let read = value::text(heading).and_then(|heading| {
                    let pair = format!("{}={heading}", name.get_ref());
                    pair.parse::<NamedColumn>().map_err(|error| Problem::at(name, error))?;
                    Ok(pair)
                });
                ledger.columns.extend(reader.keep(read));
            }
            Ok(())
        },
    },
    Key {
        name: "statuses",
        about: "For each status that offpeak does not know, whether such a row was posted.",
        shape: || shape::named(shape::switch()),
        read: |ledger, node, reader| {
            for (word, counts) in value::table(node, "{ scheduled = true }")? {
                let answer =
                    reader.keep(value::switch(counts)).map(|it| if it { "yes" } else { "no" });
                ledger.statuses.extend(answer.map(|answer| format!("{}={answer}", word.get_ref())));
            }
            Ok(())
        },
    },
    Key {
        name: "quotas",
        about: "The quotas that its rows count against. Default: every quota that has cards.",
        shape: shape::texts,
        read: read_quotas,
    },
];

fn read_quotas(ledger: &mut LiveLedger, node: &Node, reader: &mut Reader) -> Read<()> {
    if value::items(node).is_empty() {
        return Err(value::refuse(node, "the list is empty", "name a quota, or leave the key out"));
    }
    let mut seen = BTreeSet::new();
    ledger.quotas = reader.each(node, |reader, item| {
        let to: QuotaRef = value::parsed(item)?;
        known_quota(&to, reader).map_err(|error| Problem::at(item, error).reference())?;
        if !seen.insert(to.quota.clone()) {
            let hint = "name it once; an account here is for the rows that name none";
            return Err(value::refuse(item, format!("`{}` is named twice", to.quota), hint));
        }
        Ok(to)
    });
    Ok(())
}

/// Reads the table, if there is one, once every quota is known.
pub fn read(document: &DeTable, jobs: &[Job], reader: &mut Reader) -> Option<LiveLedger> {
    let (name, node) = document.get_key_value("ledger")?;
    let table = node.get_ref().as_table()?;
    let named = jobs.iter().flat_map(|job| job.cards.iter().chain(&job.drafts));
    let of_jobs = named.map(|source| source.quota.clone()).collect();
    let mut ledger = LiveLedger { of_jobs, ..LiveLedger::default() };
    key::read_table(KEYS, table, &mut ledger, reader);
    if !table.contains_key("file") {
        let hint = r#"add `file = "published.jsonl"`"#;
        reader.problems.push(value::refuse(name, "the ledger has no file", hint).absence());
    }
    Some(ledger)
}
