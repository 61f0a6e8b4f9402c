//! Editing the jobs in the jobs file.

mod document;
mod file;
mod setting;
mod spelling;
mod written;

use offpeak_core::model::input::InputError;
use offpeak_core::model::name::JobName;
use offpeak_core::model::text;
use toml_edit::{Array, InlineTable, Item, Value};

use self::document::{Toml, assignment};
pub use self::file::JobsFile;
pub use self::setting::Setting;
use self::spelling::Spelling;
pub use self::written::{Keys, Written};

type Result<T> = std::result::Result<T, InputError>;

/// What is left in a file with nothing else, which would otherwise count as broken.
const NO_JOBS: &str = "# Jobs for offpeak.\n";

/// The text of a jobs file, as it is edited. Whether the result is valid is for the caller to check.
pub struct JobsText {
    spelling: Spelling,
    toml: Toml,
}

/// A key, or an entry of one, with its new value. `None` removes it.
type Entry<'s> = (Vec<&'s str>, Option<Value>);

fn is_named(written: &str, name: &JobName) -> bool {
    written.parse().is_ok_and(|written: JobName| written == *name)
}

fn entries_of(table: Option<&Item>) -> impl Iterator<Item = (&str, &Item)> {
    table.and_then(Item::as_table_like).into_iter().flat_map(|table| table.iter())
}

/// The entries of a list. Any other value is a list of one.
fn values_of(item: Option<&Item>) -> Vec<&Value> {
    match item.and_then(Item::as_value) {
        Some(Value::Array(items)) => items.iter().collect(),
        other => other.into_iter().collect(),
    }
}

/// A name may be a number without quotes.
fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string().trim().into(), Into::into)
}

impl JobsText {
    /// `Ok(None)` if the file is not TOML.
    pub fn new(bytes: &[u8]) -> Result<Option<Self>> {
        let spelling = Spelling::of(bytes)?;
        let toml = Toml(spelling.standard().into());
        let is_toml = toml.parse().is_ok();
        Ok(is_toml.then_some(Self { spelling, toml }))
    }

    /// The text before the edit, as it is saved.
    pub fn before(&self) -> &str {
        self.spelling.typed()
    }

    /// The text after the edit, and its bytes.
    pub fn after(&self) -> Result<(String, Vec<u8>)> {
        let edited = if self.toml.0.trim().is_empty() { NO_JOBS } else { &self.toml.0 };
        let typed = self.spelling.retype(edited);
        self.spelling.save(&typed).map(|bytes| (typed, bytes))
    }

    /// The job's name as the file spells it.
    fn find(&self, name: &JobName) -> Result<Option<String>> {
        let document = self.toml.parse()?;
        let mut names = entries_of(document.get("jobs")).map(|(written, _)| written);
        Ok(names.find(|written| is_named(written, name)).map(Into::into))
    }

    fn require(&self, name: &JobName) -> Result<String> {
        if let Some(written) = self.find(name)? {
            return Ok(written);
        }
        let document = self.toml.parse()?;
        let names = entries_of(document.get("jobs")).map(|(written, _)| written);
        let hint = match (self.naming("was", name)?.first(), text::closest(name.as_str(), names)) {
            (Some(new), _) => format!("it was renamed to {}", text::quoted(new)),
            (_, Some(meant)) => format!("did you mean {}?", text::quoted(meant)),
            _ => "`offpeak job list` lists the jobs".into(),
        };
        let message = format!("there is no job {} in the jobs file", text::quoted(name.as_str()));
        Err(InputError::new(message).with_hint(hint))
    }

    fn require_free(&self, name: &JobName) -> Result<()> {
        self.find(name)?.map_or(Ok(()), |written| {
            Err(InputError::new(format!("there is already a job {}", text::quoted(&written)))
                .with_hint("change it with `offpeak job set`, or choose another name"))
        })
    }

    /// The jobs whose `key` holds `name`.
    fn naming(&self, key: &str, name: &JobName) -> Result<Vec<String>> {
        let document = self.toml.parse()?;
        let names =
            |job: &Item| values_of(job.get(key)).iter().any(|it| is_named(&text_of(it), name));
        let jobs = entries_of(document.get("jobs")).filter(|(_, job)| names(job));
        Ok(jobs.map(|(written, _)| written.into()).collect())
    }

    pub fn has_default(&self, key: &str) -> Result<bool> {
        Ok(self.toml.parse()?.get("defaults").is_some_and(|table| table.get(key).is_some()))
    }

    /// What `settings` come to in this file. A pool that is given with a size is added to it.
    fn entries<'s>(&mut self, settings: &'s [Setting]) -> Result<Vec<Entry<'s>>> {
        let defaults: Vec<String> =
            entries_of(self.toml.parse()?.get("defaults")).map(|(key, _)| key.into()).collect();
        let mut entries: Vec<Entry<'s>> = Vec::new();
        for setting in settings {
            let path: Vec<_> = [setting.key].into_iter().chain(setting.entry.as_deref()).collect();
            let mut value = setting.value(defaults.iter().any(|key| key == setting.key));
            let sized = value.as_ref().and_then(Value::as_str).and_then(|it| it.split_once('='));
            if let Some((pool, size)) = sized.filter(|_| path == ["pool"]) {
                self.add_pool(pool, size)?;
                value = Some(pool.into());
            }
            match (entries.iter_mut().find(|(earlier, _)| *earlier == path), value) {
                (None, value) => entries.push((path, value)),
                (Some((_, Some(earlier))), Some(value)) if setting.may_repeat() => {
                    let both = [earlier.clone(), value].map(Item::Value);
                    let items = both.iter().flat_map(|item| values_of(Some(item)));
                    let mut list: Array = items.cloned().collect();
                    list.fmt();
                    *earlier = list.into();
                }
                (Some(_), _) => {
                    let message = format!("{} is given twice", text::quoted(&path.join(".")));
                    return Err(InputError::new(message).with_hint("give it once"));
                }
            }
        }
        Ok(entries)
    }

    fn add_pool(&mut self, name: &str, size: &str) -> Result<()> {
        let size = i64::from(super::value::whole(size, super::value::POSITIVE)?.get());
        let document = self.toml.parse()?;
        let Some(pool) = document.get("pools").and_then(|pools| pools.get(name)) else {
            return self.add_table(["pools", name], vec![(vec!["size"], Some(size.into()))]);
        };
        let written = values_of(pool.get("size").or(Some(pool))).first().map(|it| text_of(it));
        match written.filter(|written| text::fold(written) != size.to_string()) {
            None => Ok(()),
            Some(written) => Err(InputError::new(format!(
                "pool {} has size {written} in the jobs file, not {size}",
                text::quoted(name)
            ))
            .with_hint("name the pool without a size, or change the file")),
        }
    }

    fn add_table(&mut self, path: [&str; 2], entries: Vec<Entry<'_>>) -> Result<()> {
        if self.toml.parse()?.get(path[0]).is_some_and(Item::is_value) {
            self.toml.set(&path, &InlineTable::new().into())?;
            return self.change(path, entries);
        }
        let lines =
            entries.iter().filter_map(|(key, value)| Some(assignment(key, value.as_ref()?)));
        self.toml.append(&path, &lines.collect::<Vec<_>>());
        Ok(())
    }

    fn change(&mut self, table: [&str; 2], mut entries: Vec<Entry<'_>>) -> Result<()> {
        // A table of dotted keys would be gone with the last of them.
        entries.sort_by_key(|(_, value)| value.is_none());
        entries.into_iter().try_for_each(|(key, value)| {
            let path = [&table[..], &key].concat();
            match value {
                Some(value) => self.toml.set(&path, &value),
                None => self.toml.remove(&path),
            }
        })
    }

    pub fn add(&mut self, name: &JobName, settings: &[Setting]) -> Result<()> {
        self.require_free(name)?;
        let entries = self.entries(settings)?;
        self.add_table(["jobs", name.as_str()], entries)
    }

    pub fn set(&mut self, name: &JobName, settings: &[Setting]) -> Result<()> {
        let written = self.require(name)?;
        let entries = self.entries(settings)?;
        self.change(["jobs", &written], entries)?;
        self.find(name)?.map(drop).ok_or_else(|| {
            InputError::new(format!("no key of {} would be left", text::quoted(&written)))
                .with_hint("to remove the job, use `offpeak job remove`")
        })
    }

    pub fn remove(&mut self, name: &JobName) -> Result<()> {
        let written = self.require(name)?;
        let followers = self.naming("after", name)?;
        if !followers.is_empty() {
            let (name, followers) =
                (text::quoted(&written), text::listed(followers.iter().map(String::as_str)));
            return Err(InputError::new(format!("{name} is in the `after` of {followers}"))
                .with_hint("change that first with `offpeak job set`, or remove those jobs"));
        }
        self.toml.remove(&["jobs", &written])
    }

    /// Also adds the old name to the job's `was`, and changes every `after` that names it.
    pub fn rename(&mut self, old: &JobName, new: &JobName) -> Result<()> {
        let written = self.require(old)?;
        self.require_free(new)?;
        let document = self.toml.parse()?;
        let jobs = || entries_of(document.get("jobs"));
        let own = jobs().find(|(name, _)| *name == written).and_then(|(_, job)| job.get("was"));
        let mut was: Vec<String> = values_of(own).into_iter().map(text_of).collect();
        if !was.iter().any(|name| is_named(name, old)) {
            was.push(old.to_string());
        }
        let tables = jobs().map(|(_, job)| job).chain(document.get("defaults"));
        let leaders = tables.flat_map(|table| values_of(table.get("after")));
        let places = leaders.filter(|it| is_named(&text_of(it), old)).filter_map(Value::span);
        let places = places.collect();
        self.toml.replace_values(places, &new.as_str().into());
        self.toml.rename(&["jobs", &written], new.as_str())?;
        self.set(new, Setting::texts("was", &was).as_slice())
    }
}
