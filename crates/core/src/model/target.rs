//! A destination that must be reachable.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use unicode_normalization::UnicodeNormalization;
use url::{Host, ParseError, Url};

use crate::model::input::InputError;
use crate::model::text;

const FORMS: &str = "write https://HOST/, http://HOST/, tcp://HOST:PORT or HOST:PORT";
const LONGEST_TARGET: usize = 8192;
const LONGEST_HOST: usize = 254;

/// What is percent-encoded in a path. `Url` is not used for the path or the login, because it
/// would rewrite ones that a server may need exactly as they are typed.
#[rustfmt::skip]
const ESCAPED: &AsciiSet = &CONTROLS
    .add(b' ').add(b'"').add(b'<').add(b'>').add(b'\\').add(b'^').add(b'`')
    .add(b'{').add(b'|').add(b'}');
const ESCAPED_IN_LOGIN: &AsciiSet = &ESCAPED.add(b'@').add(b'[').add(b']');

crate::word_enum! {
    pub enum Scheme ("a kind of target") {
        Https = "https",
        Http = "http",
        Tcp = "tcp",
    }
}

impl Scheme {
    fn default_port(self) -> Option<u16> {
        match self {
            Self::Https => Some(443),
            Self::Http => Some(80),
            Self::Tcp => None,
        }
    }
}

/// `Display` and `Debug` show no password, path or query. Serde keeps everything.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Target {
    scheme: Scheme,
    /// `user:password`, escaped.
    login: Option<String>,
    /// Lower-case ASCII. An IPv6 address has no brackets.
    host: String,
    port: u16,
    /// The path and query, escaped. Empty for TCP.
    path: String,
}

impl Target {
    /// A port that must accept connections, such as a database's.
    pub fn tcp(host: &str, port: u16) -> Result<Self, InputError> {
        match host.contains(':') && !host.starts_with('[') {
            true => format!("[{host}]:{port}").parse(),
            false => format!("{host}:{port}").parse(),
        }
    }

    pub fn scheme(&self) -> Scheme {
        self.scheme
    }

    pub fn host(&self) -> &str {
        &self.host
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// Whether the host is `domain` or one of its subdomains.
    pub fn is_in_domain(&self, domain: &str) -> bool {
        let front = self.host.trim_end_matches('.').strip_suffix(domain);
        front.is_some_and(|front| front.is_empty() || front.ends_with('.'))
    }

    pub fn host_and_port(&self) -> String {
        format!("{}:{}", self.bracketed_host(), self.port)
    }

    /// The host, with its port unless that is the usual one: how a sentence names the target.
    pub fn authority(&self) -> String {
        let has_usual_port = self.scheme.default_port() == Some(self.port);
        if has_usual_port { self.bracketed_host() } else { self.host_and_port() }
    }

    fn bracketed_host(&self) -> String {
        if self.host.contains(':') { format!("[{}]", self.host) } else { self.host.clone() }
    }

    /// The path and query, percent-encoded. Never for a message or a log.
    pub fn secret_path(&self) -> &str {
        &self.path
    }

    /// `user:password` or `user`, percent-encoded. Never for a message or a log.
    pub fn secret_login(&self) -> Option<&str> {
        self.login.as_deref()
    }

    /// What a request asks for.
    pub fn url_without_login(&self) -> String {
        format!("{self}{}", self.path)
    }

    /// Everything, secrets included. Never for a message or a log.
    pub fn secret_url(&self) -> String {
        match &self.login {
            Some(login) => format!("{}://{login}@{}{}", self.scheme, self.authority(), self.path),
            None => self.url_without_login(),
        }
    }
}

impl FromStr for Target {
    type Err = InputError;

    fn from_str(typed: &str) -> Result<Self, InputError> {
        if typed.len() > LONGEST_TARGET {
            return Err(InputError::new("the target is longer than 8 KiB").with_hint(FORMS));
        }
        // Only an address typed wholly in full width is folded: a path is the server's own text.
        let folded = fold(typed);
        let whole = if typed.contains("://") { typed } else { &folded }.trim();
        let (scheme, rest) = match whole.split_once("://") {
            Some((word, rest)) if word.chars().all(char::is_alphanumeric) => {
                (word.parse().map_err(|error: InputError| error.with_hint(FORMS))?, rest)
            }
            _ => (Scheme::Tcp, whole),
        };
        let (authority, path) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        let (login, address) = match authority.rsplit_once('@') {
            Some((login, address)) => {
                (Some(utf8_percent_encode(login, ESCAPED_IN_LOGIN).to_string()), address)
            }
            None => (None, authority),
        };
        let (host, port) = parse_address(&fold(address), scheme).map_err(|error| {
            // A `/` in a password ends the address early, and the error would quote it.
            match path.contains('@') {
                true => InputError::new("the target's host and port cannot be read")
                    .with_hint("in a password, write / as %2F, ? as %3F and # as %23"),
                false => error,
            }
        })?;
        let path = path.split('#').next().unwrap_or_default();
        let path = match scheme {
            Scheme::Tcp if login.is_none() && matches!(path, "" | "/") => String::new(),
            Scheme::Tcp => {
                return Err(InputError::new(format!("a TCP target has no login or path ({host})"))
                    .with_hint(FORMS));
            }
            _ => {
                format!("/{}", utf8_percent_encode(path.strip_prefix('/').unwrap_or(path), ESCAPED))
            }
        };
        Ok(Self { scheme, login, host, port, path })
    }
}

/// [`text::fold`], except that an international name keeps its `ー`, which there is a letter.
fn fold(address: &str) -> Cow<'_, str> {
    match text::fold(address) {
        folded if folded.is_ascii() => folded,
        _ => address.nfkc().collect(),
    }
}

/// `name` as DNS knows it: in lower case, and in its `xn--` form if it is international.
/// `None` if it is not a host name or an IPv4 address.
pub fn ascii_host_name(name: &str) -> Option<String> {
    let ascii = match name.is_ascii() {
        true => name.to_ascii_lowercase(),
        false => Host::parse(name).ok()?.to_string(),
    };
    let in_name = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
    (ascii.len() <= LONGEST_HOST && ascii.bytes().all(in_name)).then_some(ascii)
}

fn parse_address(address: &str, scheme: Scheme) -> Result<(String, u16), InputError> {
    let refuse = |what: &str, hint: &str| {
        InputError::new(format!("the target {} {what}", text::quoted(address))).with_hint(hint)
    };
    let bad_host = || refuse("is not a host name", FORMS);
    let bad_port = || refuse("has a bad port", "a port is a number from 1 to 65535");
    // With a scheme that it does not know, `Url` keeps the host as typed, and keeps any port.
    let url = Url::parse(&format!("tcp://{address}")).map_err(|error| match error {
        _ if address.starts_with('[') && error != ParseError::InvalidPort
            || !address.starts_with('[') && address.matches(':').count() > 1 =>
        {
            refuse("is not an address", "write an IPv6 address like [::1]:5432")
        }
        ParseError::EmptyHost => refuse("has no host", FORMS),
        ParseError::InvalidPort => bad_port(),
        _ => bad_host(),
    })?;
    let host = match url.host() {
        None => return Err(refuse("has no host", FORMS)),
        // `Url` drops or decodes these without an error.
        _ if address.contains(|letter: char| letter <= ' ' || "%\\".contains(letter)) => None,
        Some(Host::Ipv6(ip)) => Some(ip.to_string()),
        Some(name) => ascii_host_name(&percent_decode_str(&name.to_string()).decode_utf8_lossy()),
    };
    let host = host.ok_or_else(bad_host)?;
    match url.port().or(scheme.default_port()) {
        port if port == Some(0) || address.ends_with(':') => Err(bad_port()),
        Some(port) => Ok((host, port)),
        None => Err(refuse("has no port", &format!("write https://{address}/ or {address}:PORT"))),
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}://{}", self.scheme, self.authority()))
    }
}

impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Target({self})")
    }
}

impl serde::Serialize for Target {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.secret_url())
    }
}

impl<'de> serde::Deserialize<'de> for Target {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_reads_and_survives_serde() {
        for (typed, whole) in [
            ("https://API.example.com", "https://api.example.com/"),
            (" HTTP://a.example:80?q=1#top ", "http://a.example/?q=1"),
            ("https://u:p@ss@a.example:8443/x", "https://u:p%40ss@a.example:8443/x"),
            (
                "https://a.example/記 ー%20\r\nX",
                "https://a.example/%E8%A8%98%20%E3%83%BC%20%0D%0AX",
            ),
            ("tcp://db:05432/", "tcp://db:5432"),
            ("db_1:5432", "tcp://db_1:5432"),
            ("db.1:5432", "tcp://db.1:5432"),
            ("http://u:a=b@127.1/a/../b?c='d'", "http://u:a=b@127.1/a/../b?c='d'"),
            ("[0::1]:22", "tcp://[::1]:22"),
            ("https://[::1]/", "https://[::1]/"),
            ("ｄｂ：５４３２", "tcp://db:5432"),
            ("ｈｔｔｐｓ：／／ａ．ｊｐ／", "https://a.jp/"),
            ("ｍｙーｄｂ：１", "tcp://my-db:1"),
            ("https://日本語。ＪＰ/", "https://xn--wgv71a119e.jp/"),
            ("https://Bücher.example/", "https://xn--bcher-kva.example/"),
            ("https://faß.de/", "https://xn--fa-hia.de/"),
            ("https://コーヒー.jp/", "https://xn--tck2c4fb.jp/"),
            ("コーヒー.jp：４４３", "tcp://xn--tck2c4fb.jp:443"),
        ] {
            let target: Target = typed.parse().unwrap();
            assert_eq!(target.secret_url(), whole);
            let json = serde_json::to_string(&target).unwrap();
            assert_eq!(serde_json::from_str::<Target>(&json).unwrap(), target);
        }
        assert_eq!(Target::tcp("::1", 5432).unwrap().authority(), "[::1]:5432");
    }

    #[test]
    fn mistakes_are_named() {
        for (typed, words) in [
            ("", "no host"),
            ("https://", "no host"),
            ("example.com", "https://example.com/"),
            ("tcp://db", "no port"),
            ("db:0", "bad port"),
            ("db:65536", "bad port"),
            ("db:+1", "bad port"),
            ("https://db:/", "bad port"),
            ("d\tb:1", "not a host name"),
            (":80", "no host"),
            ("::1:22", "[::1]"),
            ("ftp://a.example/", "not a kind of target"),
            ("https://a b/", "not a host name"),
            ("https://日本 語.jp/", "not a host name"),
            ("db:5432/path", "no login or path"),
        ] {
            let error = typed.parse::<Target>().unwrap_err().to_string();
            assert!(error.contains(words), "{typed}: {error}");
        }
    }

    #[test]
    fn secrets_are_never_shown() {
        let target: Target = "https://me:hunter2@a.example/hunter2?k=hunter2".parse().unwrap();
        assert_eq!(format!("{target} {target:?}"), "https://a.example Target(https://a.example)");
        for typed in ["https://me:hunter2/x@a/", "https://me:hunter2@a:x/", "ftp://me:hunter2@a"] {
            assert!(!typed.parse::<Target>().unwrap_err().to_string().contains("hunter2"));
        }
    }
}
