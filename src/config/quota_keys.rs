//! The keys of a quota, in the jobs file and in the quota file alike.

use std::time::Duration;

use offpeak_core::model::period::Unit;
use offpeak_core::model::quota::{Rolling, Rules};
use serde_json::json;
use toml::de::DeTable;

use super::key::{self, Key, shape};
use super::reader::Reader;
use super::value::{self, Node, Read};

/// Small enough that no sum or percentage of limits overflows, in a store or in JSON.
const MAX_LIMIT: u64 = 1_000_000_000_000_000;

pub const KEYS: &[Key<Rules>] = &[
    Key {
        name: "per_minute",
        about: "The most use in one calendar minute.",
        shape: shape::count,
        read: |rules, node, _| read_limit(rules, Unit::Minute, node),
    },
    Key {
        name: "per_hour",
        about: "The most use in one calendar hour.",
        shape: shape::count,
        read: |rules, node, _| read_limit(rules, Unit::Hour, node),
    },
    Key {
        name: "per_day",
        about: "The most use in one calendar day.",
        shape: shape::count,
        read: |rules, node, _| read_limit(rules, Unit::Day, node),
    },
    Key {
        name: "per_week",
        about: "The most use in one calendar week.",
        shape: shape::count,
        read: |rules, node, _| read_limit(rules, Unit::Week, node),
    },
    Key {
        name: "per_month",
        about: "The most use in one calendar month.",
        shape: shape::count,
        read: |rules, node, _| read_limit(rules, Unit::Month, node),
    },
    Key {
        name: "rolling",
        about: "The most use in any span of this length.",
        shape: || {
            let mut shape = shape::table(ROLLING_KEYS);
            shape["required"] = json!(["limit", "within"]);
            shape
        },
        read: read_rolling,
    },
    Key {
        name: "min_gap",
        about: "The least time between two uses.",
        shape: shape::duration,
        read: |rules, node, _| {
            rules.min_gap = Some(value::duration(node)?).filter(|gap| !gap.is_zero());
            Ok(())
        },
    },
    Key {
        name: "headroom",
        about: "How much of each limit stays unspent: a percentage or a count.",
        shape: shape::text_or_count,
        read: |rules, node, _| {
            rules.headroom = Some(value::parsed(node)?);
            Ok(())
        },
    },
    Key {
        name: "horizon",
        about: "How far ahead cards are booked. Default: 90d.",
        shape: shape::duration,
        read: |rules, node, _| {
            rules.horizon = Some(value::duration(node)?);
            Ok(())
        },
    },
    Key {
        name: "timezone",
        about: "The zone of its periods. Default: the one it was first used in.",
        shape: shape::text,
        read: |rules, node, reader| {
            rules.timezone = Some(reader.zone(node)?);
            Ok(())
        },
    },
    Key {
        name: "day_starts",
        about: "The time at which its day begins. Default: 00:00.",
        shape: shape::text,
        read: |rules, node, _| {
            rules.day_starts = Some(value::time(node)?);
            Ok(())
        },
    },
];

const ROLLING_KEYS: &[Key<Rolling>] = &[
    Key {
        name: "limit",
        about: "The most use in the span.",
        shape: shape::count,
        read: |rolling, node, _| {
            rolling.limit = value::number(node, 0..=MAX_LIMIT)?;
            Ok(())
        },
    },
    Key {
        name: "within",
        about: "The length of the span.",
        shape: shape::duration,
        read: |rolling, node, _| {
            rolling.within = value::length(node, "within")?;
            Ok(())
        },
    },
];

pub fn read(table: &DeTable, reader: &mut Reader) -> Rules {
    let (mut rules, problems) = (Rules::default(), reader.problems.len());
    key::read_table(KEYS, table, &mut rules, reader);
    if reader.problems.len() > problems {
        // The file is refused already; this keeps each job from also reporting "no rule".
        rules.per.entry(Unit::Day).or_default();
    }
    rules
}

fn read_limit(rules: &mut Rules, unit: Unit, node: &Node) -> Read<()> {
    rules.per.insert(unit, value::number(node, 0..=MAX_LIMIT)?);
    Ok(())
}

fn read_rolling(rules: &mut Rules, node: &Node, reader: &mut Reader) -> Read<()> {
    let example = r#"{ limit = 1, within = "24h" }"#;
    let table = value::table(node, example)?;
    let mut rolling = Rolling { limit: 0, within: Duration::ZERO };
    key::read_table(ROLLING_KEYS, table, &mut rolling, reader);
    if let Some(key) = ROLLING_KEYS.iter().find(|key| !table.contains_key(key.name)) {
        let message = format!("`rolling` has no `{}`", key.name);
        return Err(value::refuse(node, message, &format!("write it like {example}")).absence());
    }
    rules.rolling = Some(rolling);
    Ok(())
}
