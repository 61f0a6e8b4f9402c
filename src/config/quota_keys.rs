//! The keys of a quota, in the jobs file and in the quota file alike.

use std::time::Duration;

use offpeak_core::model::amount::{Measure, Usd};
use offpeak_core::model::period::Unit;
use offpeak_core::model::quota::{Headroom, Rolling, Rules};
use serde_json::json;
use toml::de::DeTable;

use super::key::{self, Key, shape};
use super::reader::Reader;
use super::value::{self, Node, Read};

/// Small enough that no sum or percentage of limits overflows, in a store or in JSON.
const MAX_LIMIT: u64 = 1_000_000_000_000_000;
const MAX_ROLLING: usize = 16;

pub const KEYS: &[Key<Rules>] = &[
    Key {
        name: "unit",
        about: "What its limits and costs are: a count of uses (default), or US dollars.",
        shape: || shape::word(Measure::ALL),
        read: |rules, node, _| {
            rules.unit = value::parsed(node)?;
            Ok(())
        },
    },
    Key {
        name: "per_minute",
        about: "The most use in one calendar minute.",
        shape: shape::amount,
        read: |rules, node, _| read_limit(rules, Unit::Minute, node),
    },
    Key {
        name: "per_hour",
        about: "The most use in one calendar hour.",
        shape: shape::amount,
        read: |rules, node, _| read_limit(rules, Unit::Hour, node),
    },
    Key {
        name: "per_day",
        about: "The most use in one calendar day.",
        shape: shape::amount,
        read: |rules, node, _| read_limit(rules, Unit::Day, node),
    },
    Key {
        name: "per_week",
        about: "The most use in one calendar week.",
        shape: shape::amount,
        read: |rules, node, _| read_limit(rules, Unit::Week, node),
    },
    Key {
        name: "per_month",
        about: "The most use in one calendar month.",
        shape: shape::amount,
        read: |rules, node, _| read_limit(rules, Unit::Month, node),
    },
    Key {
        name: "rolling",
        about: "The most use in any span of this length; or a list of such rules.",
        shape: || {
            let mut shape = shape::table(ROLLING_KEYS);
            shape["required"] = json!(["limit", "within"]);
            shape::one_or_more(shape)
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
        about: "How much of each limit stays unspent: a percentage, a count or dollars.",
        shape: || shape::either([shape::text(), shape::amount()]),
        read: |rules, node, _| {
            let is_money = rules.unit == Measure::Usd && !value::text(node)?.contains(['%', '％']);
            rules.headroom = Some(match is_money {
                true => Headroom::Count(amount(node, rules.unit)?),
                false => value::parsed(node)?,
            });
            Ok(())
        },
    },
    Key {
        name: "max_share",
        about: "For an agent's quota: start nothing once this much of an allowance is used.",
        shape: shape::text,
        read: |rules, node, _| {
            rules.max_share = Some(value::parsed(node)?);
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
    Key {
        name: "week_starts",
        about: "When its week begins: a weekday, with or without a time. Default: Mon.",
        shape: shape::text,
        read: |rules, node, _| {
            rules.week_starts = Some(value::parsed(node)?);
            Ok(())
        },
    },
    Key {
        name: "month_starts",
        about: "The day on which its month begins. Default: 1.",
        shape: shape::day_of_month,
        read: |rules, node, _| {
            rules.month_starts = Some(value::number(node, 1..=31)?);
            Ok(())
        },
    },
];

const ROLLING_KEYS: &[Key<(Rolling, Measure)>] = &[
    Key {
        name: "limit",
        about: "The most use in the span.",
        shape: shape::amount,
        read: |(rolling, unit), node, _| {
            rolling.limit = amount(node, *unit)?;
            Ok(())
        },
    },
    Key {
        name: "within",
        about: "The length of the span.",
        shape: shape::duration,
        read: |(rolling, _), node, _| {
            rolling.within = value::length(node, "within")?;
            Ok(())
        },
    },
];

pub fn read(table: &DeTable, reader: &mut Reader) -> Rules {
    let (mut rules, problems) = (Rules::default(), reader.problems.len());
    // The limits are read in the unit, wherever in the table that is written.
    let unit = table.get("unit");
    rules.unit = unit.and_then(|node| value::parsed(node).ok()).unwrap_or_default();
    key::read_table(KEYS, table, &mut rules, reader);
    let has_limit = !rules.per.is_empty() || !rules.rolling.is_empty();
    if let Some(node) = unit.filter(|_| rules.unit == Measure::Usd && !has_limit)
        && reader.problems.len() == problems
    {
        let hint = "give it one, such as per_day or rolling";
        reader.problems.push(value::refuse(node, "this quota of dollars has no limit", hint));
    }
    if reader.problems.len() > problems {
        // The file is refused already; this keeps each job from also reporting "no rule".
        rules.per.entry(Unit::Day).or_default();
    }
    rules
}

fn amount(node: &Node, unit: Measure) -> Read<u64> {
    value::with(node, |typed| match unit {
        Measure::Usd => typed.parse().map(Usd::millionths),
        Measure::Count => value::whole(typed, 0..=MAX_LIMIT).map_err(|error| {
            match typed.contains(['.', '$']) && typed.parse::<Usd>().is_ok() {
                true => error.with_hint(r#"use a whole number, or for money add `unit = "usd"`"#),
                false => error,
            }
        }),
    })
}

fn read_limit(rules: &mut Rules, unit: Unit, node: &Node) -> Read<()> {
    rules.per.insert(unit, amount(node, rules.unit)?);
    Ok(())
}

fn read_rolling(rules: &mut Rules, node: &Node, reader: &mut Reader) -> Read<()> {
    if value::items(node).len() > MAX_ROLLING {
        let message = format!("there are more than {MAX_ROLLING} rolling rules");
        return Err(value::refuse(node, message, "keep those that the provider has"));
    }
    let unit = rules.unit;
    rules.rolling = reader.each(node, |reader, item| rolling_rule(item, unit, reader));
    // Hosts that list the same rules in another order still agree.
    rules.rolling.sort_by_key(|rule| (rule.within, rule.limit));
    Ok(())
}

fn rolling_rule(node: &Node, unit: Measure, reader: &mut Reader) -> Read<Rolling> {
    let example = r#"{ limit = 1, within = "24h" }"#;
    let table = value::table(node, example)?;
    let mut rolling = (Rolling { limit: 0, within: Duration::ZERO }, unit);
    key::read_table(ROLLING_KEYS, table, &mut rolling, reader);
    if let Some(key) = ROLLING_KEYS.iter().find(|key| !table.contains_key(key.name)) {
        let message = format!("`rolling` has no `{}`", key.name);
        return Err(value::refuse(node, message, &format!("write it like {example}")).absence());
    }
    Ok(rolling.0)
}
