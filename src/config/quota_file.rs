//! The user's own JSON file of limits. Keys that are not a quota's are theirs, and are left alone.

use std::borrow::Cow;
use std::collections::btree_map::Entry;
use std::fmt;
use std::ops::Range;
use std::path::Path;

use offpeak_core::advice::{Kind, Warning};
use offpeak_core::input::InputError;
use offpeak_core::name::QuotaName;
use offpeak_core::quota::Rules;
use offpeak_core::text;
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;
use toml::Spanned;
use toml::de::{DeArray, DeTable, DeValue};

use super::diagnostic::{self, Diagnostic, Problem};
use super::reader::Reader;
use super::value::{self, Name, Node};
use super::{key, quota_keys};

const EXAMPLE: &str = r#"write it like {"platforms": {"qiita": {"per_day": 1}}}"#;

/// Adds the quotas in `json` to the reader's, and returns what is wrong with them.
pub fn read(json: &str, path: &Path, reader: &mut Reader) -> Vec<Diagnostic> {
    let earlier = reader.problems.len();
    match quotas(json) {
        Ok(quotas) => {
            let in_jobs_file = reader.policy.quotas.rules.clone();
            for (name, raw) in quotas {
                let Some(rules) = read_rules(json, &name, raw, reader) else { continue };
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
    // The user's own keys may be tokens, and may share a line with ours.
    let problems = reader.problems.drain(earlier..).map(Problem::secret).collect();
    diagnostic::locate(problems, json, path)
}

/// The entries under `platforms`, or without that wrapper those at the top.
fn quotas(json: &str) -> Result<Vec<(Name<'_>, &RawValue)>, Problem> {
    let whole: &RawValue = serde_json::from_str(json).map_err(|error| not_json(json, &error))?;
    let not_an_object = |raw, what: &str| {
        let error = InputError::new(format!("{what} is not a JSON object")).with_hint(EXAMPLE);
        Problem::new(span(json, raw), error)
    };
    let top = entries(json, whole).ok_or_else(|| not_an_object(whole, "the quota file"))?;
    if !top.iter().any(|(name, _)| name.get_ref() == "platforms") {
        return Ok(top);
    }
    let mut quotas = Vec::new();
    for (_, raw) in top.iter().filter(|(name, _)| name.get_ref() == "platforms") {
        quotas.extend(entries(json, raw).ok_or_else(|| not_an_object(raw, "`platforms`"))?);
    }
    Ok(quotas)
}

fn not_json(json: &str, error: &serde_json::Error) -> Problem {
    let before = json.split_inclusive('\n').take(error.line().saturating_sub(1));
    let at = before.map(str::len).sum::<usize>() + error.column().saturating_sub(1);
    let described = error.to_string();
    let cause = described.split(" at line ").next().unwrap_or_default();
    let error = InputError::new(format!("the quota file is not JSON: {cause}"));
    Problem::new(at..at + 1, error.with_hint(EXAMPLE))
}

/// `None` for an entry that is not an object, such as a comment or a version.
fn read_rules(json: &str, quota: &Name, raw: &RawValue, reader: &mut Reader) -> Option<Rules> {
    let mut ours = DeTable::new();
    for (name, raw) in entries(json, raw)? {
        let typed = text::quoted(name.get_ref());
        if key::find(quota_keys::KEYS, name.get_ref()).is_none() {
            let known = quota_keys::KEYS.iter().map(|key| key.name);
            if let Some(meant) = text::closest(name.get_ref(), known) {
                let quota = text::quoted(quota.get_ref());
                let message = format!("the quota file's key {typed} in {quota} is ignored");
                let hint = format!("did you mean `{meant}`?");
                reader.warnings.push(Warning::new(Kind::Spelling, message, hint));
            }
        } else if ours.contains_key(&name) {
            let message = format!("{typed} is given twice");
            reader.problems.push(value::refuse(&name, message, "remove one of the two"));
        } else if raw.get() != "null" {
            let mut node = scalar(json, raw);
            if let Some(inner) = entries(json, raw) {
                let inner = inner
                    .into_iter()
                    .filter(|(name, _)| ["limit", "within"].contains(&&**name.get_ref()));
                *node.get_mut() =
                    DeValue::Table(inner.map(|(name, raw)| (name, scalar(json, raw))).collect());
            }
            ours.insert(name, node);
        }
    }
    Some(quota_keys::read(&ours, reader))
}

/// A value as the jobs file would hold it, without the insides of a list or an object.
fn scalar<'j>(json: &str, raw: &'j RawValue) -> Node<'j> {
    let written = raw.get();
    let value = match written.as_bytes().first() {
        Some(b'[') => DeValue::Array(DeArray::new()),
        Some(b'{') => DeValue::Table(DeTable::new()),
        _ => DeValue::String(serde_json::from_str(written).map_or(written.into(), Cow::Owned)),
    };
    Spanned::new(span(json, raw), value)
}

/// Where `raw`, which borrows from `json`, stands in it.
fn span(json: &str, raw: &RawValue) -> Range<usize> {
    let start = raw.get().as_ptr().addr() - json.as_ptr().addr();
    start..start + raw.get().len()
}

/// The entries of an object with their places, repeats included. `None` for any other value.
fn entries<'j>(json: &str, raw: &'j RawValue) -> Option<Vec<(Name<'j>, &'j RawValue)>> {
    let Entries(entries) = serde_json::from_str(raw.get()).ok()?;
    let named = entries.into_iter().map(|(name, raw)| {
        let text = serde_json::from_str(name.get()).map_or(name.get().into(), Cow::Owned);
        (Spanned::new(span(json, name), text), raw)
    });
    Some(named.collect())
}

struct Entries<'j>(Vec<(&'j RawValue, &'j RawValue)>);

impl<'j> Deserialize<'j> for Entries<'j> {
    fn deserialize<D: Deserializer<'j>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'j> Visitor<'j> for Entries<'j> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'j>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(entry) = map.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}
