//! The errors of the PostgreSQL driver, and their messages and hints.

use std::error::Error as _;
use std::io;

use offpeak_core::model::error::{Fault, StoreError};
use offpeak_core::model::text;

use super::address::Address;

pub const READ_ONLY: &str = "25006";

#[derive(Debug)]
pub enum PgError {
    /// The connection could not be opened, broke, or timed out.
    Io(io::Error),
    /// The TLS handshake failed, or the connection broke during it.
    Tls(io::Error),
    /// The server's own error, with its SQLSTATE.
    Server { code: String, message: String },
    /// A problem that the user must fix, such as a missing password.
    Refused { problem: String, hint: String },
    /// An error from the code that reads a row.
    Store(StoreError),
}

impl From<io::Error> for PgError {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::UnexpectedEof { Self::closed() } else { Self::Io(error) }
    }
}

impl From<tokio_postgres::Error> for PgError {
    fn from(error: tokio_postgres::Error) -> Self {
        if let Some(response) = error.as_db_error() {
            let [code, message] = [response.code().code(), response.message()]
                .map(|field| text::printable(field).into_owned());
            return Self::Server { code, message };
        }
        if error.is_closed() {
            return Self::closed();
        }
        let summary = error.to_string();
        match error.into_source().map(|cause| cause.downcast::<io::Error>()) {
            // The connection ended in the middle of a message.
            Some(Ok(cause)) if cause.kind() == io::ErrorKind::Other => Self::closed(),
            Some(Ok(cause)) => (*cause).into(),
            _ => io::Error::other(summary).into(),
        }
    }
}

impl PgError {
    pub fn refused(problem: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::Refused { problem: problem.into(), hint: hint.into() }
    }

    pub fn not_postgres() -> Self {
        io::Error::other("what answers there is not PostgreSQL").into()
    }

    fn closed() -> Self {
        Self::Io(io::Error::new(io::ErrorKind::UnexpectedEof, "the connection was closed"))
    }

    /// `password_error` says why no password was given, if none was.
    pub fn of_login(error: tokio_postgres::Error, password_error: Option<Self>) -> Self {
        // tokio-postgres shows the kind of these errors only in their text.
        let cause = error.source().map(ToString::to_string).unwrap_or_default();
        match (error.to_string().as_str(), cause.as_str(), password_error) {
            (_, "password missing", Some(password_error)) => password_error,
            (_, "server did not use channel binding", _) => Self::refused(
                "it offers no channel binding, which the address requires",
                "use TLS with scram-sha-256, or leave out channel_binding",
            ),
            (_, "unsupported authentication method" | "unsupported SASL mechanism", _) => {
                let problem = "it asks for a kind of login that offpeak does not have";
                Self::refused(problem, "use scram-sha-256 in pg_hba.conf")
            }
            ("authentication error", ..) => {
                Self::refused(format!("its login failed: {cause}"), "check the address")
            }
            _ => match error.into() {
                // TLS 1.3 rejects a client certificate only after the handshake.
                Self::Io(error)
                    if matches!(tls_cause(&error), Some(rustls::Error::AlertReceived(_))) =>
                {
                    Self::Tls(error)
                }
                other => other,
            },
        }
    }

    /// Whether the transaction was rolled back for a deadlock or a serialization failure.
    pub fn is_conflict(&self) -> bool {
        matches!(self, Self::Server { code, .. } if code == "40001" || code == "40P01")
    }

    /// Whether pg_hba.conf has no line that lets this kind of connection in.
    pub fn is_not_admitted(&self) -> bool {
        match self {
            Self::Server { code, message } => {
                code == "28000" || code == "08P01" && message.contains("SSL required")
            }
            _ => false,
        }
    }

    /// Whether the server or the network closed the connection, as a restart does.
    pub fn is_disconnect(&self) -> bool {
        match self {
            Self::Io(error) => error.kind() != io::ErrorKind::TimedOut,
            Self::Tls(error) => tls_cause(error).is_none(),
            Self::Server { code, .. } => {
                ["57P", "08", "25P03"].iter().any(|class| code.starts_with(class))
            }
            Self::Refused { .. } | Self::Store(_) => false,
        }
    }

    /// Returns the kind of fault, the problem and the hint.
    pub fn diagnosis(&self) -> (Fault, String, String) {
        match self {
            Self::Store(error) => {
                (error.fault, error.message.clone(), error.hint.clone().unwrap_or_default())
            }
            Self::Io(error) | Self::Tls(error) => match (self, tls_cause(error)) {
                (Self::Tls(_), Some(cause)) => {
                    let (problem, hint) = explain_tls(cause);
                    (Fault::Unusable, problem, hint.into())
                }
                _ => {
                    let hint = "check that the server is up, and that this host can reach it";
                    (Fault::Unavailable, error.to_string(), hint.into())
                }
            },
            Self::Refused { problem, hint } => (Fault::Unusable, problem.clone(), hint.clone()),
            Self::Server { code, message } => {
                let (fault, hint) = diagnose(code, message);
                (fault, message.clone(), hint.into())
            }
        }
    }

    pub fn explain(self, address: &Address) -> StoreError {
        if let Self::Store(error) = self {
            return error;
        }
        let (fault, problem, hint) = self.diagnosis();
        let state = if fault == Fault::Unusable { "cannot be used" } else { "is unavailable" };
        StoreError::new(fault, format!("the database {address} {state}: {problem}")).with_hint(hint)
    }
}

/// `None` if the connection failed, and not TLS.
fn tls_cause(error: &io::Error) -> Option<&rustls::Error> {
    error.get_ref()?.downcast_ref()
}

/// Returns the problem and the hint.
pub fn explain_tls(error: &rustls::Error) -> (String, &'static str) {
    let hint = match error {
        _ if offpeak_tls::is_version_1(error) => {
            let problem =
                "TLS failed: its certificate is X.509 version 1, which cannot be verified";
            let hint = "reissue it as version 3, which names its host: write \
                        `subjectAltName=DNS:HOST` in a file san.ext, and add `-extfile san.ext` to \
                        the `openssl x509 -req` command that signs it";
            return (problem.into(), hint);
        }
        rustls::Error::AlertReceived(_) => {
            "check that the server trusts any sslcert, and allows TLS 1.2 or 1.3; its log says more"
        }
        _ => {
            "name the server's authority with sslrootcert=FILE, \
             and check that its certificate lists this host in subjectAltName"
        }
    };
    (format!("TLS failed: {error}"), hint)
}

fn diagnose(code: &str, message: &str) -> (Fault, &'static str) {
    const LOGIN: &str = "check the user, the password (~/.pgpass or PGPASSWORD) and pg_hba.conf";
    const CREATE: &str = "create it with `createdb`, or check the name in the address";
    // PgBouncer gives all of its own errors one code.
    let says = |words: &[&str]| words.iter().any(|word| message.contains(word));
    match (code, code.get(..2).unwrap_or("")) {
        ("08P01", _) if says(&["authentication failed", "no such user", "SSL required"]) => {
            (Fault::Unusable, LOGIN)
        }
        ("08P01", _) if says(&["no such database"]) => (Fault::Unusable, CREATE),
        ("08P01", _) if says(&["statement pooling"]) => {
            (Fault::Unusable, "set pool_mode = transaction in PgBouncer")
        }
        ("08P01", _) if says(&["startup parameter"]) => {
            (Fault::Unusable, "this pooler takes no `options`: leave them out, and unset PGOPTIONS")
        }
        (_, "28") => (Fault::Unusable, LOGIN),
        ("3D000", _) => (Fault::Unusable, CREATE),
        ("42501", _) => (Fault::Unusable, "make this user the owner of the database or its schema"),
        ("53100", _) => (Fault::Unusable, "make room on the server's disk"),
        ("53300", _) => (Fault::Unavailable, "raise max_connections, or put PgBouncer in front"),
        (READ_ONLY, _) => (Fault::Unavailable, "name the primary server, not a standby"),
        ("55P03", _) => (Fault::Unavailable, "look in pg_stat_activity for what holds the lock"),
        ("25P03", _) | (_, "08" | "40" | "53" | "57") => (Fault::Unavailable, "try again shortly"),
        _ => (Fault::Unusable, "nothing was run or changed; the server's log may say more"),
    }
}
