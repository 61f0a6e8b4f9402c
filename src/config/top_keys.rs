//! The keys at the top of the jobs file, and the schema of the whole.

use std::num::NonZeroU32;
use std::path::PathBuf;

use offpeak_core::model::agent::Client;
use offpeak_core::model::input::InputError;
use offpeak_core::model::name::{PoolName, QuotaName};
use offpeak_core::model::schedule::Schedule;
use offpeak_core::model::zone::Zone;
use serde_json::{Value, json};
use toml::Spanned;

use super::key::{self, Key, shape};
use super::notify::{self, Notify};
use super::problem::Problem;
use super::reader::Reader;
use super::value::{self, Name, Node, Read};
use super::{job_keys, ledger, quota_keys};
use crate::os;

/// The file's top-level values, before the options override them. Its policy goes to the [`Reader`].
#[derive(Default)]
pub struct Top {
    pub zone: Option<Zone>,
    pub quota_file: Option<Spanned<PathBuf>>,
    pub avoid: Vec<Schedule>,
    pub state_dir: Option<PathBuf>,
    pub database: Option<String>,
    pub salt: Option<String>,
    pub notify: Notify,
}

/// The contents of `ledger`, `defaults` and `jobs` are read last, once every pool and quota is known.
pub const KEYS: &[Key<Top>] = &[
    Key {
        name: "timezone",
        about: "The zone of every time and date. Default: the host's.",
        shape: shape::text,
        read: |top, node, reader| {
            top.zone = Some(reader.zone(node)?);
            Ok(())
        },
    },
    Key {
        name: "quota_file",
        about: "A JSON file of your own with more quotas.",
        shape: shape::text,
        read: |top, node, reader| {
            top.quota_file = Some(Spanned::new(node.span(), reader.path(node)?));
            Ok(())
        },
    },
    Key {
        name: "avoid",
        about: "Other people's peaks, which windows are placed away from.",
        shape: shape::texts,
        read: |top, node, reader| {
            top.avoid = reader.each(node, |_, item| read_avoided(item));
            Ok(())
        },
    },
    Key {
        name: "state_dir",
        about: "Where the store and the logs are kept. Default: ~/.local/state/offpeak.",
        shape: shape::text,
        read: |top, node, reader| {
            top.state_dir = Some(reader.path(node)?);
            Ok(())
        },
    },
    Key {
        name: "database",
        about: "A PostgreSQL database that several hosts share.",
        shape: shape::text,
        read: |top, node, _| {
            top.database = Some(value::with(node, value::database_url).map_err(Problem::secret)?);
            Ok(())
        },
    },
    Key {
        name: "settle",
        about: "The unbroken awake time wanted after a sleep. Default: 30s.",
        shape: shape::duration,
        read: |_, node, reader| {
            reader.policy.settle = value::duration(node)?;
            Ok(())
        },
    },
    Key {
        name: "catch_up_gap",
        about: "The least time between two catch-ups. Default: 5s.",
        shape: shape::duration,
        read: |_, node, reader| {
            reader.policy.catch_up_gap = value::duration(node)?;
            Ok(())
        },
    },
    Key {
        name: "salt",
        about: "Any text, or `host`: moves hashed times, so that a fleet spreads out.",
        shape: shape::text,
        read: read_salt,
    },
    Key {
        name: "keep",
        about: "How long history and logs are kept. Default: 90d.",
        shape: shape::duration,
        read: |_, node, reader| {
            reader.policy.keep = value::length(node, "keep")?;
            Ok(())
        },
    },
    Key {
        name: "notify",
        about: "Who is told when something needs a person.",
        shape: || shape::table(notify::KEYS),
        read: |top, node, reader| {
            key::read_table(notify::KEYS, value::table(node, "[notify]")?, &mut top.notify, reader);
            Ok(())
        },
    },
    Key {
        name: "pools",
        about: "Seats for jobs that may run at the same time.",
        shape: || {
            let mut pool = shape::table(POOL_KEYS);
            pool["required"] = json!(["size"]);
            shape::named(shape::either([pool, shape::positive()]))
        },
        read: read_pools,
    },
    Key {
        name: "quotas",
        about: "Limits on use over time.",
        shape: || shape::named(shape::table(quota_keys::KEYS)),
        read: read_quotas,
    },
    Key {
        name: "ledger",
        about: "Your own record of what was published, whose rows count against quotas.",
        shape: || {
            let mut table = shape::table(ledger::KEYS);
            table["required"] = json!(["file"]);
            table
        },
        read: |_, node, _| value::table(node, "[ledger], with `file = \"…\"` below it").map(drop),
    },
    Key {
        name: "defaults",
        about: "Job keys for every job that does not set them itself.",
        shape: || shape::table(job_keys::KEYS),
        read: |_, node, _| value::table(node, "[defaults]").map(drop),
    },
    Key {
        name: "jobs",
        about: "The jobs, by name.",
        shape: || shape::named(job_shape()),
        read: |_, node, _| value::table(node, "[jobs.NAME]").map(drop),
    },
];

const POOL_KEYS: &[Key<NonZeroU32>] = &[Key {
    name: "size",
    about: "How many of its jobs may run at the same time.",
    shape: shape::positive,
    read: |size, node, _| {
        *size = value::number(node, value::POSITIVE)?;
        Ok(())
    },
}];

/// The JSON Schema of the jobs file.
pub fn schema() -> Value {
    let mut schema = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "offpeak jobs file",
    });
    if let (Some(head), Value::Object(body)) = (schema.as_object_mut(), shape::table(KEYS)) {
        head.extend(body);
    }
    schema
}

/// In a job, `false` also switches off a key of `[defaults]`.
fn job_shape() -> Value {
    let mut job = shape::table(job_keys::KEYS);
    for key in job_keys::KEYS {
        let mut shape = shape::either([(key.shape)(), json!({ "const": false })]);
        shape["description"] = key.about.into();
        job["properties"][key.name] = shape;
    }
    job
}

fn read_avoided(node: &Node) -> Read<Schedule> {
    let entry: Schedule = value::parsed(node)?;
    if entry.is_reboot() || (entry.depends_on_name() && !entry.is_window()) {
        let message = format!("`{entry}` has no fixed times to avoid");
        return Err(value::refuse(node, message, "write it like `*/20 * * * *` or `03:00-03:30`"));
    }
    Ok(entry)
}

fn read_salt(top: &mut Top, node: &Node, _: &mut Reader) -> Read<()> {
    top.salt = value::with(node, |typed| match typed {
        "" => Ok(None),
        "host" => Ok(Some(os::host::name()?.to_string())),
        // It is hashed once for each schedule.
        _ if typed.len() > 4096 => {
            Err(InputError::new("the salt is longer than 4 KiB").with_hint("a word is enough"))
        }
        _ => Ok(Some(typed.into())),
    })?;
    Ok(())
}

/// TOML itself refuses a repeated name; this is for two that are equal only in NFC.
pub fn same_name(what: &str, name: &Name) -> Problem {
    let message = format!("there are two {what}s named `{}`", name.get_ref());
    value::refuse(name, message, "they differ only in their Unicode form: rename one")
}

fn read_pools(_: &mut Top, node: &Node, reader: &mut Reader) -> Read<()> {
    for (name, node) in value::table(node, "[pools.NAME]")? {
        let mut size = NonZeroU32::MIN;
        match node.get_ref().as_table() {
            Some(table) if table.is_empty() => {
                reader
                    .problems
                    .push(value::refuse(name, "the pool has no size", "add `size = 1`").absence());
            }
            Some(table) => key::read_table(POOL_KEYS, table, &mut size, reader),
            None => size = reader.keep(value::number(node, value::POSITIVE)).unwrap_or(size),
        }
        if let Some(pool) = reader.keep(value::name::<PoolName>(name))
            && reader.policy.pools.insert(pool, size).is_some()
        {
            reader.problems.push(same_name("pool", name));
        }
    }
    Ok(())
}

fn read_quotas(_: &mut Top, node: &Node, reader: &mut Reader) -> Read<()> {
    for (name, node) in value::table(node, "[quotas.NAME]")? {
        let table = value::table(node, "[quotas.NAME], with `per_day = 1` below it");
        let Some(table) = reader.keep(table) else { continue };
        let rules = quota_keys::read(table, reader);
        if let Some(share) = table.get("max_share")
            && value::name(name).is_ok_and(|quota| Client::of_quota(&quota).is_none())
        {
            let hint = "put it under [quotas.claude] or [quotas.codex]; here, use `headroom`";
            reader.problems.push(value::refuse(share, "only an agent's quota has a share", hint));
        }
        if let Some(quota) = reader.keep(value::name::<QuotaName>(name))
            && reader.policy.quotas.rules.insert(quota, rules).is_some()
        {
            reader.problems.push(same_name("quota", name));
        }
    }
    Ok(())
}
