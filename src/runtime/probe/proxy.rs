//! Chooses a target's proxy from the proxy variables.
//!
//! They are read as curl reads them, with two differences: an `http://` proxy with no port is on
//! port 80, where curl takes 1080, and `HTTP_PROXY` counts in upper case too. hyper-util's matcher
//! is not used, because it takes no port and no international name in `no_proxy`.

use std::fmt;
use std::net::IpAddr;

use base64::prelude::{BASE64_STANDARD, Engine};
use offpeak_core::model::input::InputError;
use offpeak_core::model::target::{Scheme, Target, ascii_host_name};
use percent_encoding::percent_decode_str;
use url::{Host, Position, Url};

use super::Network;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    Http,
    Https,
    Socks4,
    Socks5,
}

/// `Display` shows the host and the port, and never the login.
pub struct Proxy {
    pub protocol: Protocol,
    /// ASCII. An IPv6 address has no brackets.
    pub host: String,
    pub port: u16,
    pub login: Option<Login>,
    /// Whether this machine, and not the proxy, resolves the target's name.
    pub needs_address: bool,
}

impl fmt::Display for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.host.contains(':') {
            true => write!(f, "[{}]:{}", self.host, self.port),
            false => write!(f, "{}:{}", self.host, self.port),
        }
    }
}

pub struct Login {
    pub user: Vec<u8>,
    pub password: Vec<u8>,
}

impl Login {
    /// From the percent-encoded `user:password` or `user` of a URL.
    pub fn decode(login: &str) -> Self {
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let decode = |part| percent_decode_str(part).collect();
        Self { user: decode(user), password: decode(password) }
    }

    /// The value of a header for basic authentication.
    pub fn basic(&self) -> String {
        format!("Basic {}", BASE64_STANDARD.encode([&*self.user, b":", &self.password].concat()))
    }
}

pub fn choose(network: &Network, target: &Target) -> Result<Option<Proxy>, InputError> {
    let first_set = |names: &[&'static str]| {
        names.iter().find_map(|name| Some((*name, network.variable(name)?)))
    };
    let names = match target.scheme() {
        Scheme::Https => ["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"],
        Scheme::Http => ["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"],
        Scheme::Tcp => return Ok(None),
    };
    let Some((name, url)) = first_set(&names) else { return Ok(None) };
    let exempt = first_set(&["no_proxy", "NO_PROXY"]).unwrap_or_default().1;
    if exempt.to_string_lossy().split([',', ' ']).any(|entry| covers(entry, target)) {
        return Ok(None);
    }
    parse(url.to_string_lossy().trim()).map(Some).ok_or_else(|| {
        InputError::new(format!("{name} is not a proxy's URL"))
            .with_hint("write it like http://proxy.example.com:3128")
    })
}

fn parse(typed: &str) -> Option<Proxy> {
    let scheme = if typed.contains("://") { "" } else { "http://" };
    let url = Url::parse(&format!("{scheme}{typed}")).ok()?;
    let (protocol, needs_address) = match url.scheme() {
        "http" => (Protocol::Http, false),
        "https" => (Protocol::Https, false),
        "socks4" => (Protocol::Socks4, true),
        "socks4a" => (Protocol::Socks4, false),
        "socks5" | "socks" => (Protocol::Socks5, true),
        "socks5h" => (Protocol::Socks5, false),
        _ => return None,
    };
    // `Url` converts an international name only for the web's schemes, and not for SOCKS.
    let host = Host::parse(url.host_str()?).ok()?.to_string().trim_matches(['[', ']']).into();
    let login = url[Position::BeforeUsername..Position::BeforeHost].strip_suffix('@');
    let port = url.port_or_known_default().unwrap_or(1080);
    Some(Proxy { protocol, host, port, login: login.map(Login::decode), needs_address })
}

/// Whether one entry of `no_proxy` covers the target.
fn covers(entry: &str, target: &Target) -> bool {
    if entry == "*" {
        return true;
    }
    let entry = entry.to_ascii_lowercase();
    let without_port = entry.strip_suffix(&format!(":{}", target.port()));
    [Some(entry.as_str()), without_port].into_iter().flatten().any(|entry| {
        if let Ok(address) = target.host().parse() {
            return is_within(address, entry.trim_matches(['[', ']'])).unwrap_or(false);
        }
        let domain = ascii_host_name(entry.trim_start_matches('*').trim_matches('.'));
        domain.is_some_and(|domain| !domain.is_empty() && target.is_in_domain(&domain))
    })
}

/// Whether `range`, an address or `ADDRESS/BITS`, holds `address`.
fn is_within(address: IpAddr, range: &str) -> Option<bool> {
    let (base, bits) = range.split_once('/').unwrap_or((range, "128"));
    let difference = match (address, base.parse().ok()?) {
        (IpAddr::V4(one), IpAddr::V4(other)) => u128::from(one.to_bits() ^ other.to_bits()) << 96,
        (IpAddr::V6(one), IpAddr::V6(other)) => one.to_bits() ^ other.to_bits(),
        _ => return None,
    };
    Some(difference.leading_zeros() >= bits.parse().ok()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proxy_may_have_any_name_and_password() {
        for (typed, host, port, password) in [
            ("proxy", "proxy", 80, None),
            ("me:p%40ss@proxy:3128", "proxy", 3128, Some("p@ss")),
            ("https://me:pä@ss@bücher.example", "xn--bcher-kva.example", 443, Some("pä@ss")),
            ("socks5h://bücher.example", "xn--bcher-kva.example", 1080, None),
            ("socks5://[::1]:9", "::1", 9, None),
        ] {
            let proxy = parse(typed).unwrap();
            let decoded = proxy.login.map(|login| String::from_utf8(login.password).unwrap());
            assert_eq!((&*proxy.host, proxy.port, decoded.as_deref()), (host, port, password));
        }
    }

    #[test]
    fn no_proxy_covers_domains_ports_and_ranges() {
        for (entry, url, covered) in [
            ("*", "https://a.example/", true),
            ("", "https://a.example/", false),
            ("Example.com", "https://api.example.com/", true),
            (".example.com", "https://example.com/", true),
            ("*.example.com", "https://api.example.com./", true),
            ("example.com", "https://notexample.com/", false),
            ("example.com:8443", "https://example.com:8443/", true),
            ("example.com:8443", "https://example.com/", false),
            (".Bücher.example", "https://www.xn--bcher-kva.example/", true),
            ("xn--bcher-kva.example:81", "https://bücher.example:81/", true),
            ("10.0.0.0/8", "http://10.1.2.3/", true),
            ("10.0.0.0/16", "http://10.1.2.3/", false),
            ("127.0.0.1", "http://127.0.0.1:8080/", true),
            ("0.0.1", "http://127.0.0.1/", false),
            ("::1", "http://[::1]:1/", true),
            ("[::1]:81", "http://[::1]:81/", true),
        ] {
            assert_eq!(covers(entry, &url.parse().unwrap()), covered, "{entry} {url}");
        }
    }
}
