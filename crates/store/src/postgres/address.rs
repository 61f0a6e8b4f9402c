//! A `postgres://` URL, read as psql reads it.
//!
//! No error here quotes the URL: in one that is mistyped, the password may be anywhere.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use offpeak_core::input::InputError;
use offpeak_core::secret::Secret;
use offpeak_core::text;
use percent_encoding::percent_decode_str;

const USUAL_SCHEMA: &str = "offpeak";

/// Each parameter, and the variable that stands in for it.
const PARAMETERS: [(&str, &str); 14] = [
    ("host", "PGHOST"),
    ("port", "PGPORT"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("dbname", "PGDATABASE"),
    ("passfile", "PGPASSFILE"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("application_name", "PGAPPNAME"),
    ("schema", ""),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum SslMode {
    Disable,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

/// Where a database is, and how to get in. `Display` names it without any secret.
#[derive(Clone, Debug, PartialEq)]
pub struct Address {
    /// A name, an IP address, or the directory of a socket.
    pub(super) host: String,
    pub(super) port: u16,
    pub(super) user: String,
    pub(super) password: Option<Secret>,
    pub(super) database: String,
    pub(super) schema: String,
    pub(super) password_file: Option<PathBuf>,
    pub(super) ssl_mode: SslMode,
    /// `None` trusts what the system trusts.
    pub(super) root_certificates: Option<PathBuf>,
    /// A certificate and its key.
    pub(super) own_certificate: Option<(PathBuf, PathBuf)>,
    pub(super) binds_channel: bool,
    pub(super) connect_limit: Duration,
    pub(super) application: String,
}

fn malformed(problem: &str) -> InputError {
    InputError::new(format!("the database address {problem}")).with_hint(
        "write it like postgres://user@host:5432/name?sslmode=verify-full, \
         and percent-encode any of @ : / ? & % in a password",
    )
}

/// A URL cut into its parts, which are still percent-encoded.
struct Parts<'a> {
    scheme: &'a str,
    login: Option<&'a str>,
    /// The host, the port and the database.
    place: &'a str,
    query: &'a str,
}

impl<'a> Parts<'a> {
    fn of(url: &'a str) -> Option<Self> {
        let (scheme, rest) = url.split_once("://")?;
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (login, place) = rest.rsplit_once('@').map_or((None, rest), |(a, b)| (Some(a), b));
        Some(Self { scheme, login, place, query })
    }

    fn parameters(&self) -> Result<BTreeMap<&'static str, String>, InputError> {
        let (server, database) = self.place.split_once('/').unwrap_or((self.place, ""));
        if server.contains(',') {
            return Err(InputError::new("the database address names several hosts")
                .with_hint("name one, or a proxy that finds the primary"));
        }
        let (host, port) = match server.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            Some((host, port)) => (host, port.trim_start_matches(':')),
            None => server.split_once(':').unwrap_or((server, "")),
        };
        let login = self.login.unwrap_or("");
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let mut given = vec![("host", host), ("port", port), ("dbname", database)];
        given.extend([("user", user), ("password", password)]);
        for pair in self.query.split('&').filter(|pair| !pair.is_empty()) {
            let (key, value) = pair.split_once('=').unwrap_or(("", ""));
            let known = PARAMETERS.map(|(name, _)| name);
            let Some(key) = known.into_iter().find(|name| *name == key) else {
                let hint = match text::closest(key, known) {
                    Some(meant) => format!("did you mean `{meant}`?"),
                    None => format!("offpeak knows {}", known.join(", ")),
                };
                return Err(malformed("has an unknown parameter after its `?`").with_hint(hint));
            };
            given.push((key, value));
        }
        given.retain(|(_, value)| !value.is_empty());
        let decode = |(key, value)| match percent_decode_str(value).decode_utf8() {
            Ok(value) if !value.contains('\0') => Ok((key, value.into_owned())),
            _ => Err(malformed(&format!("has a {key} that is not text"))),
        };
        given.into_iter().map(decode).collect()
    }
}

/// `url` as it may be written to a file.
pub fn without_password(url: &str) -> String {
    let Some(Parts { scheme, login, place, query }) = Parts::of(url) else { return url.into() };
    let user = login.map(|login| format!("{}@", login.split(':').next().unwrap_or(login)));
    let kept: Vec<_> = query.split('&').filter(|pair| !pair.starts_with("password=")).collect();
    let query = Some(kept.join("&")).filter(|query| !query.is_empty());
    let query = query.map(|query| format!("?{query}"));
    format!("{scheme}://{}{place}{}", user.unwrap_or_default(), query.unwrap_or_default())
}

impl Address {
    /// What `url` leaves out comes from the environment, which `variable` reads.
    pub fn parse(url: &str, variable: &dyn Fn(&str) -> Option<String>) -> Result<Self, InputError> {
        let given = Parts::of(url).ok_or_else(|| malformed("is not a URL"))?.parameters()?;
        let get = |key: &str| {
            let (_, name) = PARAMETERS.iter().find(|(known, _)| *known == key)?;
            let from_environment = || (!name.is_empty()).then(|| variable(name)).flatten();
            given.get(key).cloned().or_else(from_environment).filter(|value| !value.is_empty())
        };
        let in_home = |name: &str| variable("HOME").map(|home| PathBuf::from(home).join(name));
        let file = |key: &str, usual: &str| {
            get(key).map(PathBuf::from).or_else(|| in_home(usual).filter(|path| path.exists()))
        };

        let trusts_system = get("sslrootcert").is_some_and(|roots| roots == "system");
        let root_certificates =
            file("sslrootcert", ".postgresql/root.crt").filter(|_| !trusts_system);
        let ssl_mode = match get("sslmode").as_deref() {
            Some("disable") => SslMode::Disable,
            Some("verify-full") => SslMode::VerifyFull,
            None | Some("allow" | "prefer" | "require" | "verify-ca") if trusts_system => {
                SslMode::VerifyFull
            }
            None | Some("allow" | "prefer") => SslMode::Prefer,
            Some("require") if root_certificates.is_none() => SslMode::Require,
            // Anyone can get a certificate from a public authority, so there the name must count.
            Some("verify-ca") if root_certificates.is_none() => SslMode::VerifyFull,
            Some("require" | "verify-ca") => SslMode::VerifyCa,
            Some(_) => {
                return Err(malformed("has an unknown sslmode")
                    .with_hint("write disable, prefer, require, verify-ca or verify-full"));
            }
        };
        let own_certificate = match file("sslcert", ".postgresql/postgresql.crt") {
            Some(certificate) => {
                let key = file("sslkey", ".postgresql/postgresql.key");
                Some((certificate.clone(), key.unwrap_or(certificate)))
            }
            None => None,
        };
        let binds_channel = match get("channel_binding").as_deref() {
            None | Some("disable" | "prefer") => false,
            Some("require") => true,
            Some(_) => return Err(malformed("has an unknown channel_binding")),
        };
        let port = get("port").map_or(Ok(5432), |port| port.parse());
        let seconds = get("connect_timeout").map(|seconds| seconds.parse::<u32>()).transpose();
        let seconds =
            seconds.map_err(|_| malformed("has a connect_timeout that is not seconds"))?;
        let user = get("user").or_else(|| variable("USER"));
        let user = user.ok_or_else(|| malformed("names no user"))?;
        let schema = get("schema").unwrap_or_else(|| USUAL_SCHEMA.into());
        let is_plain = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_');
        if schema.len() > 63 || !schema.bytes().all(is_plain) {
            return Err(malformed("has a schema that cannot be used")
                .with_hint("write up to 63 of a-z, 0-9 and _"));
        }
        Ok(Self {
            host: get("host").unwrap_or_else(usual_host),
            port: port.map_err(|_| malformed("has a port that is not a number"))?,
            database: get("dbname").unwrap_or_else(|| user.clone()),
            user,
            password: get("password").map(Secret::new),
            schema,
            password_file: file("passfile", ".pgpass"),
            ssl_mode,
            root_certificates,
            own_certificate,
            binds_channel,
            connect_limit: Duration::from_secs(seconds.filter(|n| *n > 0).unwrap_or(10).into()),
            application: get("application_name").unwrap_or_else(|| "offpeak".into()),
        })
    }

    pub(super) fn is_socket(&self) -> bool {
        self.host.starts_with('/')
    }
}

fn usual_host() -> String {
    const SOCKETS: &str = "/var/run/postgresql";
    if std::path::Path::new(SOCKETS).is_dir() { SOCKETS } else { "localhost" }.into()
}

impl fmt::Display for Address {
    /// `db.example.com:5432/offpeak`
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (host, database) = (text::printable(&self.host), text::printable(&self.database));
        match host.contains(':') {
            true => write!(f, "[{host}]:{}/{database}", self.port),
            false => write!(f, "{host}:{}/{database}", self.port),
        }?;
        if self.schema == USUAL_SCHEMA { Ok(()) } else { write!(f, "?schema={}", self.schema) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(url: &str) -> Result<Address, InputError> {
        Address::parse(url, &|name| match name {
            "USER" => Some("me".into()),
            "PGPASSWORD" => Some("from-env".into()),
            _ => None,
        })
    }

    #[test]
    fn each_part_is_read_or_filled_in() {
        for (url, shown, user, password) in [
            ("postgres://db/x?schema=two", "db:5432/x?schema=two", "me", "from-env"),
            ("postgres://db", "db:5432/me", "me", "from-env"),
            ("postgres://u:p%40%2F@db:6432/%E6%97%A5", "db:6432/日", "u", "p@/"),
            ("postgres://u:a@b/c:d#e@[::1]:1/x", "[::1]:1/x", "u", "a@b/c:d#e"),
            ("postgres:///x?host=/run/pg&user=a@b&password=q", "/run/pg:5432/x", "a@b", "q"),
        ] {
            let address = parse(url).unwrap();
            assert_eq!((address.to_string().as_str(), address.user.as_str()), (shown, user));
            assert_eq!(address.password.as_deref(), Some(password));
            let bare = parse(&without_password(url)).unwrap();
            assert_eq!(bare, Address { password: Some(Secret::new("from-env")), ..address });
        }
    }

    #[test]
    fn roots_that_are_named_are_checked() {
        for (query, mode) in [
            ("", SslMode::Prefer),
            ("sslmode=require", SslMode::Require),
            ("sslmode=require&sslrootcert=/ca.pem", SslMode::VerifyCa),
            ("sslmode=verify-ca", SslMode::VerifyFull),
            ("sslrootcert=system", SslMode::VerifyFull),
        ] {
            assert_eq!(parse(&format!("postgres://db/x?{query}")).unwrap().ssl_mode, mode);
        }
    }

    #[test]
    fn no_error_shows_a_password() {
        for url in [
            "postgres://u:hunter2?x@db/x",
            "postgres://u:a?hunter2=1@db/x",
            "postgres://u:hunter2/x",
            "postgres://u:hunter2%00@db/x",
            "postgres://db/x?pasword=hunter2",
            "postgres://db/x?sslmode=hunter2",
            "postgres://u:hunter2@a,b/x",
            "postgres://db/x?schema=hunter2;",
        ] {
            assert!(!format!("{:?}", parse(url).unwrap_err()).contains("hunter2"), "{url}");
        }
    }
}
