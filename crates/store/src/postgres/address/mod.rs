//! A database's location and login, read from its parameters as psql reads them.

mod encryption;
mod keywords;
mod parameters;
mod server;
mod service_file;
mod url;

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use offpeak_core::model::input::InputError;
use offpeak_core::model::secret::Secret;
use offpeak_core::model::text;

pub(super) use self::encryption::{Encryption, SslMode, TlsVersion};
use self::parameters::{Environment, Parameters};
pub(super) use self::server::Server;
use self::url::malformed;
pub use self::url::without_password;

const DEFAULT_SCHEMA: &str = "offpeak";

/// `Display` names it without any secret.
#[derive(Clone, Debug, PartialEq)]
pub struct Address {
    /// In the order in which they are tried. Never empty.
    pub(super) servers: Vec<Server>,
    /// Whether a server that is read-only is skipped.
    pub(super) needs_primary: bool,
    pub(super) user: String,
    pub(super) password: Option<Secret>,
    pub(super) database: String,
    pub(super) schema: String,
    pub(super) password_file: Option<PathBuf>,
    pub(super) encryption: Encryption,
    /// Applies to each server separately.
    pub(super) connect_limit: Duration,
    pub(super) keepalive: Option<Keepalive>,
    pub(super) tcp_user_timeout_ms: Option<u32>,
    pub(super) application: String,
    /// Command-line options for the server's session.
    pub(super) options: Option<String>,
    /// Where a relative path is looked for, before the working directory.
    search_dirs: Vec<PathBuf>,
    has_relative_service_file: bool,
}

/// `None` leaves the system's own setting.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Keepalive {
    pub idle: Option<Duration>,
    pub interval: Option<Duration>,
    pub count: Option<u32>,
}

impl Address {
    /// The variable that passes the first working directory on to child processes.
    pub const START_DIR: &str = parameters::START_DIR;

    /// The variables of libpq that can change an address.
    pub fn variables() -> impl Iterator<Item = &'static str> {
        parameters::variables()
    }

    /// What `url` leaves out comes from the service file and the environment.
    pub fn parse(url: &str, variable: Environment<'_>) -> Result<Self, InputError> {
        let given = Parameters::gather(url, variable)?;
        let get = |key: &str| given.get(key).map(String::from);
        let file = |key: &str, default: &str| {
            let in_home = || Some(PathBuf::from(variable("HOME")?).join(default));
            get(key).map(PathBuf::from).or_else(|| in_home().filter(|path| path.exists()))
        };
        let servers = server::list(&given)?;
        let user = get("user").or_else(|| variable("USER"));
        let user = user.ok_or_else(|| malformed("names no user"))?;
        let application = get("application_name").or_else(|| get("fallback_application_name"));
        let connect_seconds = given.number("connect_timeout", u32::MAX)?.unwrap_or(10);
        Ok(Self {
            // Of several servers only the primary is of use, since nearly every command writes.
            needs_primary: asks_for_primary(&given)? || servers.len() > 1,
            servers,
            database: get("dbname").unwrap_or_else(|| user.clone()),
            user,
            password: get("password").map(Secret::new),
            schema: schema(&given)?,
            password_file: file("passfile", ".pgpass"),
            encryption: Encryption::read(&given, &file)?,
            connect_limit: Duration::from_secs(connect_seconds.into()),
            keepalive: keepalive(&given)?,
            tcp_user_timeout_ms: given.number("tcp_user_timeout", i32::MAX.unsigned_abs())?,
            application: application.unwrap_or_else(|| "offpeak".into()),
            options: options(&given)?,
            search_dirs: variable(Self::START_DIR).map(PathBuf::from).into_iter().collect(),
            has_relative_service_file: given.has_relative_service_file,
        })
    }

    /// Makes the directory of `jobs_file` the first place to look for a relative path.
    pub fn beside(mut self, jobs_file: Option<&Path>) -> Self {
        self.search_dirs.splice(..0, jobs_file.and_then(Path::parent).map(PathBuf::from));
        self
    }

    /// If so, an offpeak that starts in another directory needs [`Self::START_DIR`].
    pub fn has_relative_path(&self) -> bool {
        let mut files = self.encryption.files().chain(&self.password_file);
        self.has_relative_service_file || files.any(|file| file.is_relative())
    }

    /// Finds a file that the address names.
    pub(super) fn locate(&self, file: &Path) -> PathBuf {
        let mut places = self.search_dirs.iter().map(|dir| dir.join(file));
        places.find(|place| place.exists()).unwrap_or_else(|| file.into())
    }
}

fn asks_for_primary(given: &Parameters) -> Result<bool, InputError> {
    const KEY: &str = "target_session_attrs";
    match given.get(KEY) {
        None | Some("any") => Ok(false),
        Some("read-write" | "primary") => Ok(true),
        Some(_) => Err(given.unsupported(KEY, "offpeak writes, so use read-write, primary or any")),
    }
}

fn schema(given: &Parameters) -> Result<String, InputError> {
    let schema = given.get("schema").unwrap_or(DEFAULT_SCHEMA);
    let is_plain = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_');
    match schema.len() <= 63 && schema.bytes().all(is_plain) {
        true => Ok(schema.into()),
        false => Err(given.refuse("schema", "cannot be used", "write up to 63 of a-z, 0-9 and _")),
    }
}

fn options(given: &Parameters) -> Result<Option<String>, InputError> {
    let Some(options) = given.get("options") else { return Ok(None) };
    let settings = options.to_lowercase().replace('-', "_");
    let sets = |setting: &str| settings.contains(setting);
    // In a variable or a service file, a search_path is there for other programs' tables.
    if sets("search_path=") && given.is_in_url("options") {
        let fix = "leave that out, and choose the schema of offpeak's tables with schema=NAME";
        return Err(given.refuse("options", "sets search_path, which offpeak sets itself", fix));
    }
    if ["on", "1", "t", "y"].iter().any(|yes| sets(&format!("transaction_read_only={yes}"))) {
        let fix = "offpeak writes, so leave out default_transaction_read_only";
        return Err(given.refuse("options", "makes the session read-only", fix));
    }
    Ok(Some(options.into()))
}

/// The limits are those of Linux.
fn keepalive(given: &Parameters) -> Result<Option<Keepalive>, InputError> {
    let seconds = |key| {
        let number = given.number(key, 32_767)?;
        Ok::<_, InputError>(number.map(|number| Duration::from_secs(number.into())))
    };
    let keepalive = Keepalive {
        idle: seconds("keepalives_idle")?,
        interval: seconds("keepalives_interval")?,
        count: given.number("keepalives_count", 127)?,
    };
    Ok((given.word("keepalives", &["0", "1"])? != Some("0")).then_some(keepalive))
}

impl fmt::Display for Address {
    /// `db.example.com:5432/offpeak`
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let servers: Vec<_> = self.servers.iter().map(Server::to_string).collect();
        write!(f, "{}/{}", servers.join(","), text::printable(&self.database))?;
        if self.schema == DEFAULT_SCHEMA { Ok(()) } else { write!(f, "?schema={}", self.schema) }
    }
}

#[cfg(test)]
mod tests;
