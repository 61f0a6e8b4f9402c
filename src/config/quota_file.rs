//! The user's own JSON file of limits. Keys that are not a quota's are theirs, and are left alone.

mod other_keys;

use std::collections::btree_map::Entry;
use std::path::Path;

use offpeak_core::advice::{Kind, Warning};
use offpeak_core::model::input::InputError;
use offpeak_core::model::name::QuotaName;
use offpeak_core::model::period::Unit;
use offpeak_core::model::quota::Rules;
use offpeak_core::model::text;
use offpeak_core::model::text::json::{self, RawValue, SyntaxError, span};
use toml::Spanned;
use toml::de::{DeArray, DeTable, DeValue};

use super::diagnostic::{self, Diagnostic};
use super::problem::Problem;
use super::reader::Reader;
use super::value::{self, Name, Node};
use super::{key, quota_keys};

const EXAMPLE: &str = r#"write it like {"platforms": {"qiita": {"per_day": 1}}}"#;

/// Adds the quotas in `json` to the reader's, and returns what is wrong with them.
pub fn read(json: &str, path: &Path, reader: &mut Reader) -> Vec<Diagnostic> {
    let earlier = reader.problems.len();
    match top_level(json) {
        Ok(TopLevel { quotas, others }) => {
            let warnings = others.iter().filter_map(|(name, raw)| {
                other_keys::ignored_limit(name.get_ref(), raw, "at its top")
            });
            reader.warnings.extend(warnings);
            let all_off = switch_off(&others);
            let in_jobs_file = reader.policy.quotas.rules.clone();
            for (name, raw) in quotas {
                let Some(rules) = read_rules(json, &name, raw, all_off, reader) else { continue };
                let limits = !rules.is_empty();
                let quota = match value::name::<QuotaName>(&name) {
                    Ok(quota) => quota,
                    Err(problem) => {
                        reader.problems.extend(limits.then_some(problem));
                        continue;
                    }
                };
                let hint = match in_jobs_file.contains_key(&quota) {
                    true => "it is also in the jobs file: remove one of the two",
                    false => "remove one of the two",
                };
                if let Entry::Vacant(free) = reader.policy.quotas.rules.entry(quota.clone()) {
                    free.insert(rules);
                } else if limits {
                    let message = format!("quota `{quota}` is defined twice");
                    reader.problems.push(value::refuse(&name, message, hint));
                }
            }
        }
        Err(problem) => {
            reader.problems.push(problem);
            reader.quotas_missing = true;
        }
    }
    // The user's other keys may hold tokens, and may share a line with ours.
    let problems = reader.problems.drain(earlier..).map(Problem::secret).collect();
    diagnostic::locate(problems, json, path)
}

type Entries<'j> = Vec<(Name<'j>, &'j RawValue)>;

struct TopLevel<'j> {
    /// The entries under `platforms`, or without that wrapper the objects at the top.
    quotas: Entries<'j>,
    others: Entries<'j>,
}

fn top_level(json: &str) -> Result<TopLevel<'_>, Problem> {
    let whole = json::parse(json).map_err(|SyntaxError { offset, error }| {
        let message = format!("the quota file is not JSON: {}", error.message);
        Problem::new(offset..offset + 1, InputError { message, ..error })
    })?;
    let not_an_object = |raw, what: &str| {
        let error = InputError::new(format!("{what} is not a JSON object")).with_hint(EXAMPLE);
        Problem::new(span(json, raw), error)
    };
    let top = entries(json, whole).ok_or_else(|| not_an_object(whole, "the quota file"))?;
    let (wrappers, others): (Entries, Entries) =
        top.into_iter().partition(|(name, _)| name.get_ref() == "platforms");
    if wrappers.is_empty() {
        let (quotas, others) = others.into_iter().partition(|(_, raw)| json::is_object(raw));
        return Ok(TopLevel { quotas, others });
    }
    let mut quotas = Vec::new();
    for (_, raw) in wrappers {
        quotas.extend(entries(json, raw).ok_or_else(|| not_an_object(raw, "`platforms`"))?);
    }
    Ok(TopLevel { quotas, others })
}

/// The key among `entries` that switches their object off.
fn switch_off<'e, 'j>(entries: &'e Entries<'j>) -> Option<&'e Name<'j>> {
    let off = entries.iter().find(|(name, raw)| other_keys::switches_off(name.get_ref(), raw));
    off.map(|(name, _)| name)
}

/// `None` for an entry that is not an object, such as a comment or a version.
fn read_rules(
    json: &str,
    quota: &Name,
    raw: &RawValue,
    all_off: Option<&Name>,
    reader: &mut Reader,
) -> Option<Rules> {
    let (written, quota) = (entries(json, raw)?, text::quoted(quota.get_ref()));
    let (mut ours, place) = (DeTable::new(), format!("in {quota}"));
    for (name, raw) in &written {
        if key::find(quota_keys::KEYS, name.get_ref()).is_none() {
            reader.warnings.extend(other_keys::ignored_limit(name.get_ref(), raw, &place));
        } else if name.get_ref() == "unit" && !other_keys::is_our_unit(raw) {
            // Many files have a `unit` of their own, such as "posts".
        } else if ours.contains_key(name) {
            let message = format!("{} is given twice", text::quoted(name.get_ref()));
            reader.problems.push(value::refuse(name, message, "remove one of the two"));
        } else if raw.get() != "null" {
            ours.insert(name.clone(), read_value(json, raw, reader));
        }
    }
    let mut rules = quota_keys::read(&ours, reader);
    // An error would leave a running daemon posting under its last good copy.
    if let Some(switch) = switch_off(&written).or(all_off).filter(|_| !rules.is_empty()) {
        rules.per.insert(Unit::Day, 0);
        let switch = text::quoted(switch.get_ref());
        let message = format!("{switch} in the quota file switches {quota} off: it allows 0 a day");
        let hint = "switch it on to use it; for no limit, take the quota off its jobs";
        reader.warnings.push(Warning::new(Kind::QuotaDemand, message, hint));
    }
    Some(rules)
}

/// The value of one of our keys. Only `rolling` is an object, or a list of them.
fn read_value<'j>(json: &str, raw: &'j RawValue, reader: &mut Reader) -> Node<'j> {
    let Some(items) = json::items(raw) else { return read_item(json, raw, reader) };
    let items = items.into_iter().map(|item| read_item(json, item, reader));
    Spanned::new(span(json, raw), DeValue::Array(items.collect()))
}

fn read_item<'j>(json: &str, raw: &'j RawValue, reader: &mut Reader) -> Node<'j> {
    let mut node = scalar(json, raw);
    if let Some(inner) = entries(json, raw) {
        if let Some(switch) = switch_off(&inner) {
            let message = format!("{} cannot switch one rule off", text::quoted(switch.get_ref()));
            reader.problems.push(value::refuse(switch, message, "remove the rule, or this key"));
        }
        let inner =
            inner.into_iter().filter(|(name, _)| ["limit", "within"].contains(&&**name.get_ref()));
        *node.get_mut() =
            DeValue::Table(inner.map(|(name, raw)| (name, scalar(json, raw))).collect());
    }
    node
}

/// A value as the jobs file would hold it, without the contents of a list or an object.
fn scalar<'j>(json: &str, raw: &'j RawValue) -> Node<'j> {
    let value = match raw.get().as_bytes().first() {
        Some(b'[') => DeValue::Array(DeArray::new()),
        Some(b'{') => DeValue::Table(DeTable::new()),
        _ => DeValue::String(json::scalar(raw).unwrap_or(raw.get().into())),
    };
    Spanned::new(span(json, raw), value)
}

/// The entries of an object with their places. `None` for any other value.
fn entries<'j>(json: &str, raw: &'j RawValue) -> Option<Entries<'j>> {
    let entries = json::entries(raw)?.into_iter();
    Some(entries.map(|it| (Spanned::new(span(json, it.raw_name), it.name), it.value)).collect())
}
