//! What can go wrong with a server, as a cause and a fix.

use std::io;

use fallible_iterator::FallibleIterator;
use offpeak_core::store::{Fault, StoreError};
use offpeak_core::text;
use postgres_protocol::message::backend::ErrorResponseBody;

use super::address::Address;
use super::tls;

pub const READ_ONLY: &str = "25006";

#[derive(Debug)]
pub enum Trouble {
    /// The connection could not be made, broke, or went silent.
    Link(io::Error),
    /// The TLS handshake failed, or the connection broke during it.
    Tls(io::Error),
    /// The server's own error, with its SQLSTATE.
    Server { code: String, message: String },
    /// Something here that a person must mend.
    Refused { problem: String, hint: String },
    /// The caller could not use a row.
    Caller(StoreError),
}

impl From<io::Error> for Trouble {
    fn from(error: io::Error) -> Self {
        Self::Link(error)
    }
}

impl Trouble {
    pub fn refused(problem: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::Refused { problem: problem.into(), hint: hint.into() }
    }

    pub fn not_postgres() -> Self {
        io::Error::other("what answers there is not PostgreSQL").into()
    }

    pub fn of_response(response: &ErrorResponseBody) -> Self {
        let field = |kind| {
            let found = response.fields().find(|field| Ok(field.type_() == kind)).ok().flatten();
            let said = found.map(|field| String::from_utf8_lossy(field.value_bytes()).into_owned());
            text::printable(&said.unwrap_or_default()).into_owned()
        };
        Self::Server { code: field(b'C'), message: field(b'M') }
    }

    /// Whether the transaction was undone only because it met another.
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

    /// Whether the other end had hung up, as it has on every connection after a restart.
    pub fn is_hang_up(&self) -> bool {
        match self {
            Self::Link(error) => error.kind() != io::ErrorKind::TimedOut,
            Self::Tls(error) => tls::cause(error).is_none(),
            Self::Server { code, .. } => {
                ["57P", "08", "25P03"].iter().any(|class| code.starts_with(class))
            }
            Self::Refused { .. } | Self::Caller(_) => false,
        }
    }

    /// Whether waiting may mend it, the problem, and the fix.
    pub fn diagnosis(&self) -> (Fault, String, String) {
        match self {
            Self::Caller(error) => {
                (error.fault, error.message.clone(), error.hint.clone().unwrap_or_default())
            }
            Self::Link(error) | Self::Tls(error) => match (self, tls::cause(error)) {
                (Self::Tls(_), Some(cause)) => {
                    let (problem, hint) = tls::explain(cause);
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
        if let Self::Caller(error) = self {
            return error;
        }
        let (fault, problem, hint) = self.diagnosis();
        let state = if fault == Fault::Unusable { "cannot be used" } else { "is unavailable" };
        StoreError::new(fault, format!("the database {address} {state}: {problem}")).with_hint(hint)
    }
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
