//! The state and the errors collected while a file, or a set of flags, is read.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use jiff::civil::Date;
use offpeak_core::advice::Warning;
use offpeak_core::model::input::InputError;
use offpeak_core::model::job::Command;
use offpeak_core::model::policy::Policy;
use offpeak_core::model::schedule::SkipDates;
use offpeak_core::model::text;
use offpeak_core::model::zone::Zone;
use toml::de::DeValue;

use super::paths;
use super::problem::{MAX_ERRORS, Problem};
use super::value::{self, Node, Read};
use crate::base::files;

/// A suggestion costs a pass over every known name, so only this many errors get one.
const SUGGESTIONS: usize = 50;

/// The most that the jobs file and the files that it names may hold together.
const MAX_SOURCE_BYTES: usize = 64 << 20;

/// A file as it was when it was read.
pub struct Source {
    pub path: PathBuf,
    pub bytes: Vec<u8>,
}

#[derive(Default)]
pub struct Reader {
    /// Where relative paths start. Empty for flags, whose paths start at the working directory.
    pub base: PathBuf,
    /// Filled in before any job is read, so that a job's pool and quotas can be looked up.
    pub policy: Policy,
    /// The quota file is broken, so a quota that is not known may yet be in it.
    pub quotas_missing: bool,
    /// The names of the keys, for a hint about one that is in the wrong table.
    pub top_keys: Vec<&'static str>,
    pub job_keys: Vec<&'static str>,
    pub problems: Vec<Problem>,
    /// Problems that do not stop the file from being used.
    pub warnings: Vec<Warning>,
    pub sources: Vec<Source>,
    pub holiday_lists: HashMap<PathBuf, Result<Vec<Date>, InputError>>,
    /// By the entries of `skip_dates`, so that jobs which name the same list share it.
    pub skip_dates: HashMap<Vec<String>, SkipDates>,
    /// How many dates have been gathered for `skip_dates` so far.
    pub dates_gathered: usize,
    source_bytes: usize,
    zones: HashMap<String, Zone>,
}

impl Reader {
    pub fn new(base: PathBuf, policy: Policy) -> Self {
        Self { base, policy, ..Self::default() }
    }

    pub fn reads_flags(&self) -> bool {
        self.base.as_os_str().is_empty()
    }

    /// Records a problem and continues, so that every error is reported at once.
    pub fn keep<T>(&mut self, read: Read<T>) -> Option<T> {
        let has_room = self.problems.len() <= MAX_ERRORS;
        read.map_err(|problem| self.problems.extend(has_room.then_some(problem))).ok()
    }

    /// Reads one value or a list of them, noting each bad one.
    pub fn each<T>(
        &mut self,
        node: &Node,
        mut read: impl FnMut(&mut Self, &Node) -> Read<T>,
    ) -> Vec<T> {
        let mut values = Vec::with_capacity(value::items(node).len());
        for item in value::items(node) {
            let value = read(self, item);
            values.extend(self.keep(value));
        }
        values
    }

    pub fn suggests(&self) -> bool {
        self.problems.len() < SUGGESTIONS
    }

    /// The error for a name that is none of `known`.
    pub fn unknown<'k>(
        &self,
        what: &str,
        name: &str,
        known: impl IntoIterator<Item = &'k str>,
        otherwise: &str,
    ) -> InputError {
        let meant = self.suggests().then(|| text::closest(name, known)).flatten();
        InputError::new(format!("unknown {what} {}", text::quoted(name))).with_hint(match meant {
            Some(meant) => format!("did you mean `{meant}`?"),
            None => otherwise.into(),
        })
    }

    pub fn read_file(&mut self, path: &Path) -> Result<String, InputError> {
        if self.source_bytes > MAX_SOURCE_BYTES {
            return Err(InputError::new(
                "the files that the jobs file names hold more than 64 MiB",
            )
            .with_hint("name fewer lists, or shorter ones"));
        }
        self.decode_file(path, files::read_bytes(path)?)
    }

    pub fn decode_file(&mut self, path: &Path, bytes: Vec<u8>) -> Result<String, InputError> {
        self.source_bytes += bytes.len();
        let (text, warning) = files::decode(path, &bytes)?;
        self.warnings.extend(warning);
        self.sources.push(Source { path: path.into(), bytes });
        Ok(text)
    }

    pub fn path(&self, node: &Node) -> Read<PathBuf> {
        let typed = value::filled(node, "path")?;
        paths::absolute(&self.base, Path::new(&*typed)).map_err(|error| Problem::at(node, error))
    }

    pub fn zone(&mut self, node: &Node) -> Read<Zone> {
        let name = value::text(node)?;
        if let Some(zone) = self.zones.get(&*name) {
            return Ok(zone.clone());
        }
        if !self.suggests()
            && name != "localtime"
            && jiff::tz::TimeZone::get(text::fold(&name).trim()).is_err()
        {
            let message = format!("{} is not a time zone", text::quoted(&name));
            return Err(value::refuse(node, message, "use a name such as `Asia/Tokyo` or `UTC`"));
        }
        let zone: Zone = value::parsed(node)?;
        self.zones.insert(name.into(), zone.clone());
        Ok(zone)
    }

    pub fn command(&self, node: &Node) -> Read<Command> {
        let hint = r#"write it like "./run.sh --all" or ["./run.sh", "--all"]"#;
        match node.get_ref() {
            DeValue::String(_) => Ok(Command::Shell(value::filled(node, "command")?.into())),
            DeValue::Array(words) => {
                let Some((first, rest)) = words.split_first() else {
                    return Err(value::refuse(node, "the command is empty", hint));
                };
                let program = match value::filled(first, "program")? {
                    // No shell will see this `~`.
                    typed if typed.starts_with("~/") => self.path(first)?.to_string_lossy().into(),
                    typed => typed.into(),
                };
                let rest = rest.iter().map(|word| Ok(value::text(word)?.into()));
                std::iter::once(Ok(program)).chain(rest).collect::<Read<_>>().map(Command::Argv)
            }
            _ => Err(value::wrong_kind(node, "a command", hint)),
        }
    }
}
