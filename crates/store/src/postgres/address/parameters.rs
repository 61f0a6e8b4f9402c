//! The connection parameters of libpq, and where each gets its value: from the URL, else from the
//! service file, else from the environment.
//!
//! No error here quotes a value: in a URL that is mistyped, the password may be anywhere.

use std::collections::BTreeMap;
use std::path::PathBuf;

use offpeak_core::model::input::InputError;

use super::keywords::{PARAMETERS, Support};
use super::{service_file, url};

/// Reads an environment variable.
pub type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

/// Holds the working directory of the first offpeak process, for the processes that it starts.
pub const START_DIR: &str = "OFFPEAK_START_DIR";

const SERVICE_FILE: &str = "PGSERVICEFILE";
const SYSTEM_DIR: &str = "PGSYSCONFDIR";
/// libpq has one of these built in: on Debian, Red Hat, and Homebrew for each kind of Mac.
const SYSTEM_DIRS: [&str; 4] = [
    "/etc/postgresql-common",
    "/etc/sysconfig/pgsql",
    "/opt/homebrew/etc/postgresql",
    "/usr/local/etc/postgresql",
];

/// Every environment variable of libpq that can change a connection.
pub fn variables() -> impl Iterator<Item = &'static str> {
    PARAMETERS.iter().filter_map(|(_, variable, _)| *variable).chain([SERVICE_FILE, SYSTEM_DIR])
}

enum Source {
    Url,
    ServiceFile(PathBuf),
    Variable(&'static str),
}

pub struct Parameters {
    values: BTreeMap<&'static str, (String, Source)>,
    /// Whether a variable gives a relative path to the service file.
    pub has_relative_service_file: bool,
}

impl Parameters {
    pub fn gather(url: &str, environment: Environment<'_>) -> Result<Self, InputError> {
        let variable = |name: &str| environment(name).filter(|value| !value.is_empty());
        let given = url::read(url)?.into_iter().map(|(key, value)| (key, (value, Source::Url)));
        let mut all = Self { values: given.collect(), has_relative_service_file: false };
        for (key, name) in PARAMETERS.iter().filter_map(|(key, name, _)| Some((*key, (*name)?))) {
            if let Some(value) = variable(name) {
                all.values.entry(key).or_insert((value, Source::Variable(name)));
            }
        }
        all.add_service(&variable)?;
        for (key, _, support) in PARAMETERS {
            if let (Support::Only(values, fix), Some(value)) = (support, all.get(key))
                && !values.contains(&value)
            {
                return Err(all.unsupported(key, fix));
            }
        }
        Ok(all)
    }

    fn add_service(&mut self, variable: Environment<'_>) -> Result<(), InputError> {
        let Some(name) = self.get("service") else { return Ok(()) };
        let [own, system] =
            [SERVICE_FILE, SYSTEM_DIR].map(|name| variable(name).map(PathBuf::from));
        let is_relative = own.iter().chain(&system).any(|path| path.is_relative());
        let start = PathBuf::from(variable(START_DIR).unwrap_or_default());
        let own = own.map(|file| start.join(file));
        if let Some(file) = own.as_ref().filter(|file| !file.exists()) {
            let message = format!("{SERVICE_FILE} names {}, which does not exist", file.display());
            return Err(InputError::new(message).with_hint("correct it, or unset it"));
        }
        let own = own.or_else(|| Some(PathBuf::from(variable("HOME")?).join(".pg_service.conf")));
        let system =
            system.map_or(SYSTEM_DIRS.map(PathBuf::from).into(), |dir| vec![start.join(dir)]);
        let system = system.into_iter().map(|dir| dir.join("pg_service.conf"));
        let files: Vec<_> = own.into_iter().chain(system).collect();
        let Some((file, section)) = service_file::find(name, &files)? else {
            let fix = format!("define it in {}, or set {SERVICE_FILE}", files[0].display());
            return Err(self.refuse("service", "is not defined in any service file", &fix));
        };
        for (key, value) in section.into_iter().filter(|(_, value)| !value.is_empty()) {
            if matches!(self.values.get(key), None | Some((_, Source::Variable(_)))) {
                self.values.insert(key, (value, Source::ServiceFile(file.into())));
            }
        }
        self.has_relative_service_file = is_relative;
        Ok(())
    }

    /// Never empty.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.values.get(key).map(|(value, _)| value.as_str())
    }

    pub fn is_in_url(&self, key: &str) -> bool {
        matches!(self.values.get(key), Some((_, Source::Url)))
    }

    /// The value, which must be one of `words`.
    pub fn word(&self, key: &str, words: &[&str]) -> Result<Option<&str>, InputError> {
        match self.get(key) {
            Some(value) if !words.contains(&value) => {
                let fix = format!("use one of: {}", words.join(", "));
                Err(self.refuse(key, "has an unknown value", &fix))
            }
            value => Ok(value),
        }
    }

    /// As in libpq, 0 or less is the same as no value.
    pub fn number(&self, key: &str, most: u32) -> Result<Option<u32>, InputError> {
        let number = self.get(key).map(|value| value.trim().parse::<i64>()).transpose();
        match number.map(|number| number.filter(|number| *number > 0).map(u32::try_from)) {
            Ok(None) => Ok(None),
            Ok(Some(Ok(number))) if number <= most => Ok(Some(number)),
            _ => {
                let fix = format!("give a whole number, up to {most}");
                Err(self.refuse(key, "is not a number that can be used", &fix))
            }
        }
    }

    pub fn unsupported(&self, key: &str, fix: &str) -> InputError {
        self.refuse(key, "asks for something that offpeak cannot do", fix)
    }

    /// Names the parameter and the place where it was set.
    pub fn refuse(&self, key: &str, problem: &str, fix: &str) -> InputError {
        let subject = match self.values.get(key).map(|(_, source)| source) {
            Some(Source::Variable(name)) => format!("{name}, the database's `{key}`,"),
            Some(Source::ServiceFile(file)) => format!("`{key}` in {}", file.display()),
            Some(Source::Url) | None => format!("`{key}` in the database address"),
        };
        InputError::new(format!("{subject} {problem}")).with_hint(fix)
    }
}
