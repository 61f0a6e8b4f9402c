//! One probe of one target.

use std::io;
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use offpeak_core::deadline::{Miss, Stage, Verdict};
use offpeak_core::target::{Scheme, Target};
use offpeak_core::text;
use ureq::http::Response;

use super::{Network, Reached, http, proxy, tls};

pub fn probe(network: &Network, target: &Target, timeout: Duration, reached: Reached) -> Verdict {
    let result = match target.scheme() {
        Scheme::Tcp => connect(target, timeout, &reached).map(|()| None),
        Scheme::Http | Scheme::Https => request(network, target, timeout, reached).map(Some),
    };
    result.map_or_else(Verdict::Unreachable, Verdict::Reachable)
}

const UNRESOLVED: Miss = Miss { stage: Stage::Dns, detail: None };

fn connect(target: &Target, timeout: Duration, reached: &Reached) -> Result<(), Miss> {
    let addresses = (target.host(), target.port()).to_socket_addrs().map_err(|_| UNRESOLVED)?;
    reached(Stage::Connect);
    // An address that swallows packets, as broken IPv6 does, must leave time for the others.
    let share = timeout / addresses.len().clamp(1, 4) as u32;
    let mut miss = UNRESOLVED;
    for address in addresses {
        match TcpStream::connect_timeout(&address, share) {
            // A socket can meet itself on a local port that nothing listens on.
            Ok(stream) if stream.local_addr().is_ok_and(|local| local == address) => {
                miss = Miss::new(Stage::Connect, "connection refused");
            }
            Ok(_) => return Ok(()),
            Err(error) => miss = Miss::new(Stage::Connect, describe_io(&error)),
        }
    }
    Err(miss)
}

fn request(
    network: &Network,
    target: &Target,
    timeout: Duration,
    reached: Reached,
) -> Result<u16, Miss> {
    let route = proxy::choose(network, target)
        .map_err(|error| Miss::new(Stage::Connect, error.to_string()))?;
    let stage = Arc::new(Mutex::new(Stage::Dns));
    let noted = Arc::clone(&stage);
    let note = Arc::new(move |now| {
        *noted.lock().unwrap_or_else(PoisonError::into_inner) = now;
        reached(now);
    });
    // GET, because some servers and portals drop a HEAD. The body is never read. Any status will
    // do, so the login is not sent.
    let agent = http::agent(network, target, route.clone(), timeout, note);
    let response = agent.get(target.url_without_login()).call().map_err(|error| {
        let stage = *stage.lock().unwrap_or_else(PoisonError::into_inner);
        match (stage, route.proxy_name()) {
            (Stage::Dns, None) => UNRESOLVED,
            (Stage::Dns, Some(proxy)) => {
                Miss::new(Stage::Dns, format!("the lookup failed, going by the proxy {proxy}"))
            }
            (Stage::Connect, Some(proxy)) => {
                Miss::new(stage, format!("{}, going by the proxy {proxy}", describe(&error)))
            }
            _ => Miss::new(stage, describe(&error)),
        }
    })?;
    match response.status().as_u16() {
        511 => Err(Miss::new(Stage::Reply, "a captive portal wants a login (HTTP 511)")),
        status if matches!(route, proxy::Route::Forward(_)) && is_from_proxy(&response) => {
            let proxy = route.proxy_name().unwrap_or_default();
            Err(Miss::new(Stage::Connect, format!("the proxy {proxy} answered HTTP {status}")))
        }
        status => Ok(status),
    }
}

/// Whether a forwarded request was answered by a proxy that could not pass it on.
fn is_from_proxy<Body>(response: &Response<Body>) -> bool {
    let proxy_status = response.headers().get("proxy-status").and_then(|value| value.to_str().ok());
    matches!(response.status().as_u16(), 407 | 502 | 504)
        || response.headers().contains_key("x-squid-error")
        || proxy_status.is_some_and(|value| value.contains("error="))
}

/// Why a request failed, in words that never hold its URL.
pub fn describe(error: &ureq::Error) -> String {
    match error {
        ureq::Error::Io(error) => describe_io(error),
        ureq::Error::Timeout(_) => "timed out".into(),
        ureq::Error::HostNotFound => "the name did not resolve".into(),
        ureq::Error::Protocol(_) => "the answer is not HTTP".into(),
        ureq::Error::LargeResponseHeader(..) => "the answer's headers are too large".into(),
        ureq::Error::ConnectProxyFailed(reason) => text::printable(reason).into_owned(),
        ureq::Error::BadUri(_) | ureq::Error::Http(_) => "the URL is not valid".into(),
        _ => "the request failed".into(),
    }
}

fn describe_io(error: &io::Error) -> String {
    if let Some(error) = error.get_ref().and_then(|inner| inner.downcast_ref()) {
        return tls::describe(error);
    }
    match error.kind() {
        io::ErrorKind::UnexpectedEof => "the connection was closed".into(),
        // Its own text would end with a number that helps nobody.
        kind if error.raw_os_error().is_some() && kind.to_string() != "uncategorized error" => {
            kind.to_string()
        }
        _ => text::printable(&error.to_string()).into_owned(),
    }
}
