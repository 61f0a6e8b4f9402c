//! One probe of one target.

use std::cell::Cell;
use std::io::{self, ErrorKind};
use std::time::Duration;

use hyper::Response;
use offpeak_core::model::target::{Scheme, Target};
use offpeak_core::network::{Miss, Stage, Verdict};

use super::http::describe;
use super::proxy::Proxy;
use super::{Network, socket};
use crate::os::clock;

/// `on_stage` is called as the probe enters each stage after the first.
pub fn probe(
    network: &Network,
    target: &Target,
    timeout: Duration,
    on_stage: &dyn Fn(Stage),
) -> Verdict {
    let result = match target.scheme() {
        Scheme::Tcp => connect(target, timeout, on_stage).map(|()| None),
        Scheme::Http | Scheme::Https => request(network, target, timeout, on_stage).map(Some),
    };
    result.map_or_else(Verdict::Unreachable, Verdict::Reachable)
}

fn connect(target: &Target, timeout: Duration, on_stage: &dyn Fn(Stage)) -> Result<(), Miss> {
    let deadline = clock::awake() + timeout;
    let addresses = socket::resolve(target.host(), target.port(), deadline)
        .map_err(|error| miss(Stage::Dns, &error, None))?;
    on_stage(Stage::Connect);
    let connected = socket::connect(&addresses, deadline);
    connected.map(drop).map_err(|error| miss(Stage::Connect, &error, None))
}

fn request(
    network: &Network,
    target: &Target,
    timeout: Duration,
    on_stage: &dyn Fn(Stage),
) -> Result<u16, Miss> {
    let client = network.client(target, timeout);
    let client = client.map_err(|error| Miss::new(Stage::Connect, error.to_string()))?;
    let stage = Cell::new(Stage::Dns);
    // GET, because some servers and portals drop a HEAD.
    let response = client.get(&|next| {
        stage.set(next);
        on_stage(next);
    });
    let response = response.map_err(|error| miss(stage.get(), &error, client.proxy.as_ref()))?;
    match (response.status().as_u16(), client.forwarding_proxy()) {
        (511, _) => Err(Miss::new(Stage::Reply, "a captive portal wants a login (HTTP 511)")),
        (status, Some(proxy)) if is_from_proxy(&response) => {
            Err(Miss::new(Stage::Connect, format!("the proxy {proxy} answered HTTP {status}")))
        }
        (status, _) => Ok(status),
    }
}

fn miss(stage: Stage, error: &io::Error, proxy: Option<&Proxy>) -> Miss {
    let via = |why: &str, proxy| Miss::new(stage, format!("{why}, going by the proxy {proxy}"));
    match (stage, error.kind(), proxy) {
        (Stage::Dns, ErrorKind::NotFound, None) => Miss { stage, detail: None },
        (Stage::Dns, ErrorKind::NotFound, Some(proxy)) => via("the lookup failed", proxy),
        (Stage::Dns | Stage::Connect, _, Some(proxy)) => via(&describe(error), proxy),
        _ => Miss::new(stage, describe(error)),
    }
}

/// Whether a forwarded request was answered by a proxy that could not pass it on.
fn is_from_proxy(response: &Response<String>) -> bool {
    let proxy_status = response.headers().get("proxy-status").and_then(|value| value.to_str().ok());
    matches!(response.status().as_u16(), 407 | 502 | 504)
        || response.headers().contains_key("x-squid-error")
        || proxy_status.is_some_and(|value| value.contains("error="))
}
