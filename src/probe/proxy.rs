//! The proxy variables. ureq's own reading would send an HTTPS request to `http_proxy`, and would
//! not take `example.com` in `no_proxy` to cover its subdomains.
//!
//! They are read as curl reads them, with two differences: an `http://` proxy with no port is on
//! port 80, where curl takes 1080, and `HTTP_PROXY` counts in upper case too.

use std::net::IpAddr;

use offpeak_core::input::InputError;
use offpeak_core::target::{Scheme, Target, ascii_host_name};
use ureq::{Proxy, ProxyProtocol};
use url::{Host, Url};

use super::Network;

#[derive(Clone)]
pub enum Route {
    Direct,
    /// CONNECT or SOCKS.
    Tunnel(Proxy),
    /// Plain HTTP is handed to the proxy whole: most refuse to tunnel to port 80.
    Forward(Proxy),
}

impl Route {
    /// The proxy's host and port, without its password.
    pub fn proxy_name(&self) -> Option<String> {
        match self {
            Self::Direct => None,
            Self::Tunnel(proxy) | Self::Forward(proxy) => {
                Some(format!("{}:{}", proxy.host(), proxy.port()))
            }
        }
    }
}

pub fn choose(network: &Network, target: &Target) -> Result<Route, InputError> {
    let first_set = |names: &[&'static str]| {
        names.iter().find_map(|name| Some((*name, network.variable(name)?)))
    };
    let names = match target.scheme() {
        Scheme::Https => ["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"],
        Scheme::Http => ["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"],
        Scheme::Tcp => return Ok(Route::Direct),
    };
    let Some((name, url)) = first_set(&names) else { return Ok(Route::Direct) };
    let exempt = first_set(&["no_proxy", "NO_PROXY"]).unwrap_or_default().1;
    if exempt.to_string_lossy().split([',', ' ']).any(|entry| covers(entry, target)) {
        return Ok(Route::Direct);
    }
    let proxy = parse(url.to_string_lossy().trim()).ok_or_else(|| {
        InputError::new(format!("{name} is not a proxy's URL"))
            .with_hint("write it like http://proxy.example.com:3128")
    })?;
    Ok(match (target.scheme(), proxy.protocol()) {
        (Scheme::Http, ProxyProtocol::Http) => Route::Forward(proxy),
        _ => Route::Tunnel(proxy),
    })
}

/// ureq takes only ASCII, so a name goes to it in its `xn--` form and a login percent-encoded.
fn parse(typed: &str) -> Option<Proxy> {
    let scheme = if typed.contains("://") { "" } else { "http://" };
    let mut url = Url::parse(&format!("{scheme}{typed}")).ok()?;
    // `Url` converts the name itself only for the web's schemes, and not for SOCKS.
    url.set_host(Some(&Host::parse(url.host_str()?).ok()?.to_string())).ok()?;
    Proxy::new(url.as_str()).ok()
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
        let domain = domain.as_deref().unwrap_or_default();
        let front = target.host().trim_end_matches('.').strip_suffix(domain);
        !domain.is_empty() && front.is_some_and(|front| front.is_empty() || front.ends_with('.'))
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
            ("socks5://[::1]:9", "[::1]", 9, None),
        ] {
            let proxy = parse(typed).unwrap();
            assert_eq!((proxy.host(), proxy.port(), proxy.password()), (host, port, password));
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
