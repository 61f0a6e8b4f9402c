//! The names of libpq's connection parameters, and what offpeak does with each.

use offpeak_core::model::text;

#[derive(Clone, Copy)]
pub enum Support {
    /// `Address` reads it.
    Read,
    /// It only tunes something that offpeak never does, so every value gives the same result.
    NoEffect,
    /// Only these values ask for what offpeak does anyway. The text says what to do about another.
    Only(&'static [&'static str], &'static str),
}
use Support::{NoEffect, Only, Read};

const NO_OAUTH: Support = Only(&[], "leave it out, and log in with a password or a certificate");
const NO_SCRAM_KEYS: Support = Only(&[], "leave it out, and give the password itself");

/// Each parameter, and the environment variable that can set it.
pub const PARAMETERS: &[(&str, Option<&str>, Support)] = &[
    ("host", Some("PGHOST"), Read),
    ("hostaddr", Some("PGHOSTADDR"), Read),
    ("port", Some("PGPORT"), Read),
    ("user", Some("PGUSER"), Read),
    ("password", Some("PGPASSWORD"), Read),
    ("dbname", Some("PGDATABASE"), Read),
    ("passfile", Some("PGPASSFILE"), Read),
    ("service", Some("PGSERVICE"), Read),
    ("options", Some("PGOPTIONS"), Read),
    ("target_session_attrs", Some("PGTARGETSESSIONATTRS"), Read),
    ("sslmode", Some("PGSSLMODE"), Read),
    ("requiressl", Some("PGREQUIRESSL"), Read),
    ("sslrootcert", Some("PGSSLROOTCERT"), Read),
    ("sslcert", Some("PGSSLCERT"), Read),
    ("sslkey", Some("PGSSLKEY"), Read),
    ("sslcertmode", Some("PGSSLCERTMODE"), Read),
    ("sslcrl", Some("PGSSLCRL"), Read),
    ("sslcrldir", Some("PGSSLCRLDIR"), Read),
    ("sslsni", Some("PGSSLSNI"), Read),
    ("ssl_min_protocol_version", Some("PGSSLMINPROTOCOLVERSION"), Read),
    ("ssl_max_protocol_version", Some("PGSSLMAXPROTOCOLVERSION"), Read),
    ("channel_binding", Some("PGCHANNELBINDING"), Read),
    ("requirepeer", Some("PGREQUIREPEER"), Read),
    ("connect_timeout", Some("PGCONNECT_TIMEOUT"), Read),
    ("keepalives", None, Read),
    ("keepalives_idle", None, Read),
    ("keepalives_interval", None, Read),
    ("keepalives_count", None, Read),
    ("tcp_user_timeout", None, Read),
    ("application_name", Some("PGAPPNAME"), Read),
    ("fallback_application_name", None, Read),
    ("schema", None, Read),
    ("client_encoding", None, NoEffect),
    ("gssdelegation", None, NoEffect),
    ("gsslib", None, NoEffect),
    ("krbsrvname", None, NoEffect),
    ("load_balance_hosts", None, NoEffect),
    ("max_protocol_version", None, NoEffect),
    ("sslcompression", None, NoEffect),
    (
        "gssencmode",
        Some("PGGSSENCMODE"),
        Only(&["disable", "prefer"], "use gssencmode=disable, and sslmode=verify-full to encrypt"),
    ),
    (
        "sslnegotiation",
        Some("PGSSLNEGOTIATION"),
        Only(&["postgres"], "use sslnegotiation=postgres, which every server accepts"),
    ),
    (
        "min_protocol_version",
        Some("PGMINPROTOCOLVERSION"),
        Only(&["3.0"], "use min_protocol_version=3.0"),
    ),
    (
        "require_auth",
        Some("PGREQUIREAUTH"),
        Only(&[], "leave it out; channel_binding=require allows only a SCRAM login"),
    ),
    ("replication", None, Only(&["0", "false", "off", "no"], "leave it out")),
    (
        "sslpassword",
        None,
        Only(&[], "leave it out, and decrypt the key: `openssl pkey -in KEY -out NEW-KEY`"),
    ),
    ("sslkeylogfile", None, Only(&[], "leave it out")),
    ("oauth_issuer", None, NO_OAUTH),
    ("oauth_client_id", None, NO_OAUTH),
    ("oauth_client_secret", None, NO_OAUTH),
    ("oauth_scope", None, NO_OAUTH),
    ("scram_client_key", None, NO_SCRAM_KEYS),
    ("scram_server_key", None, NO_SCRAM_KEYS),
];

fn names() -> impl Iterator<Item = &'static str> {
    PARAMETERS.iter().map(|(name, ..)| *name)
}

pub fn named(key: &str) -> Option<&'static str> {
    names().find(|name| *name == key)
}

/// The hint for a `key` that names no parameter.
pub fn suggestion(key: &str) -> String {
    match text::closest(key, names()) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => "offpeak knows psql's parameters, such as sslmode, and `schema`; \
                 in a password, write ? as %3F and & as %26"
            .into(),
    }
}
