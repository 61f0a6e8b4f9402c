//! Who may see the dashboard: a request that has the token and names this server.
//!
//! The token travels in every link. A cookie would also be sent to every other server on this host.

use std::fmt::Write as _;
use std::io::{ErrorKind, Write as _};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{StatusCode, header};
use offpeak_core::model::text;
use subtle::ConstantTimeEq;

use super::reply::Reply;
use crate::base::failure::{Failure, Result};
use crate::base::{files, output};
use crate::os;

/// Needs no escaping in an address or a header.
#[derive(Clone)]
pub struct Token(String);

impl Token {
    const SHORTEST: usize = 16;

    pub fn random() -> Result<Self> {
        let mut bytes = [0; 16];
        getrandom::fill(&mut bytes).map_err(|error| Failure::cannot("make a token", error))?;
        Ok(Self(bytes.iter().fold(String::new(), |mut hex, byte| {
            let _ = write!(hex, "{byte:02x}");
            hex
        })))
    }

    /// The token in the file, which is made if there is none.
    pub fn kept_in(path: &Path) -> Result<Self> {
        let shown = path.display();
        let fresh = Self::random()?;
        if let Some(folder) = path.parent() {
            files::create_private_dir(folder).map_err(|error| {
                Failure::cannot(format_args!("make the folder {}", folder.display()), error)
            })?;
        }
        let made = files::private().write(true).create_new(true).open(path);
        match made.and_then(|mut file| writeln!(file, "{}", fresh.0)) {
            Ok(()) => return Ok(fresh),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            Err(error) => return Err(Failure::cannot(format_args!("write {shown}"), error)),
        }
        let kept = files::read_text(path)?.trim().to_owned();
        let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-_.".contains(letter);
        if kept.len() < Self::SHORTEST || !kept.chars().all(is_plain) {
            let message = format!(
                "{shown} does not hold a token: {} or more letters, digits, `-`, `_` or `.`",
                Self::SHORTEST
            );
            return Err(Failure::input(message).with_hint("name a new file, and one is made"));
        }
        if path.metadata().is_ok_and(|file| file.permissions().mode() & 0o004 != 0) {
            output::warn(format_args!("anyone can read {shown}; `chmod o-r` it"));
        }
        Ok(Self(kept))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    fn is(&self, offered: &str) -> bool {
        self.0.as_bytes().ct_eq(offered.as_bytes()).into()
    }
}

pub struct Guard {
    token: Token,
    bound: SocketAddr,
    names: Vec<String>,
}

/// The name in `NAME[:PORT]`. Any port will do, since a tunnel changes it.
fn host_name(authority: &str) -> Option<String> {
    let authority: Authority = authority.parse().ok().filter(|_| !authority.contains('@'))?;
    Some(authority.host().trim_matches(['[', ']']).trim_end_matches('.').to_ascii_lowercase())
}

impl Guard {
    pub fn new(token: Token, bound: SocketAddr, allowed: &[String]) -> Result<Self> {
        let mut names = vec!["localhost".to_owned()];
        for typed in allowed {
            names.push(host_name(typed).ok_or_else(|| {
                Failure::input(format!("{} is not a host name", text::quoted(typed)))
                    .with_hint("write it like `--allow-host jobs.example.com`")
            })?);
        }
        if !bound.ip().is_loopback() {
            names.extend(host_name(os::host::name()?.as_str()));
        }
        Ok(Self { token, bound, names })
    }

    pub fn token(&self) -> &Token {
        &self.token
    }

    /// What to open in a browser.
    pub fn address(&self) -> String {
        let ip = match self.bound.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
            ip => ip,
        };
        format!("http://{}/?token={}", SocketAddr::new(ip, self.bound.port()), self.token.0)
    }

    pub(super) fn refusal(&self, request: &Parts) -> Option<Reply> {
        if !self.is_addressed_here(request) {
            let words = "This server does not answer to that host name.\n\
                         To add one, start `offpeak web` with --allow-host NAME.\n";
            return Some(Reply::text(StatusCode::FORBIDDEN, words));
        }
        let words = "The token is missing or wrong.\n\
                     Open the address that `offpeak web` printed.\n\
                     The token changes at each start, unless --token-file FILE keeps it.\n";
        (!self.has_token(request)).then(|| Reply::text(StatusCode::UNAUTHORIZED, words))
    }

    /// A browser names the page that sends a POST, and that page cannot change the name. The port
    /// counts, since another port of this host is another server.
    pub(super) fn refusal_to_act(request: &Parts) -> Option<Reply> {
        let value = |name| request.headers.get(name)?.to_str().ok();
        let origin = value(header::ORIGIN)
            .and_then(|origin| origin.strip_prefix("http://").or(origin.strip_prefix("https://")));
        let is_own =
            origin.zip(value(header::HOST)).is_some_and(|(a, b)| a.eq_ignore_ascii_case(b));
        let words = "Nothing was changed: only the dashboard's own pages may act.\n\
                     The request's Origin must match its Host, which a proxy has to pass on.\n";
        (!is_own).then(|| Reply::text(StatusCode::FORBIDDEN, words))
    }

    /// A page elsewhere can point a name of its own at this address, but cannot hide that name.
    fn is_addressed_here(&self, request: &Parts) -> bool {
        let mut hosts = request.headers.get_all(header::HOST).iter();
        let (Some(host), None) = (hosts.next(), hosts.next()) else { return false };
        host.to_str().is_ok_and(|host| self.answers_to(host))
            && request.uri.authority().is_none_or(|named| self.answers_to(named.as_str()))
    }

    fn answers_to(&self, authority: &str) -> bool {
        let bound = self.bound.ip();
        let is_own = |ip: IpAddr| ip.is_loopback() || ip == bound || bound.is_unspecified();
        host_name(authority)
            .is_some_and(|name| self.names.contains(&name) || name.parse().is_ok_and(is_own))
    }

    fn has_token(&self, request: &Parts) -> bool {
        let bearer = request.headers.get(header::AUTHORIZATION).and_then(|value| {
            let (scheme, token) = value.to_str().ok()?.split_once(' ')?;
            scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
        });
        let mut query = form_urlencoded::parse(request.uri.query().unwrap_or("").as_bytes());
        bearer.is_some_and(|offered| self.token.is(offered))
            || query.any(|(key, offered)| key == "token" && self.token.is(&offered))
    }
}
