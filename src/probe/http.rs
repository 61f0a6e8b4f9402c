//! An HTTP client that goes the way a job's own would, and tells how far it has got.

use std::fmt;
use std::io::Write;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use offpeak_core::deadline::Stage;
use offpeak_core::target::Target;
use ureq::config::Config;
use ureq::http::Uri;
use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{
    Buffers, ConnectProxyConnector, ConnectionDetails, Connector, LazyBuffers, NextTimeout,
    SocksConnector, TcpConnector, Transport, TransportAdapter,
};
use ureq::{Agent, Error, Proxy};

use super::proxy::Route;
use super::{Network, Reached, tls};

pub fn agent(
    network: &Network,
    target: &Target,
    route: Route,
    timeout: Duration,
    reached: Reached,
) -> Agent {
    let config = Config::builder()
        .proxy(match &route {
            Route::Tunnel(proxy) => Some(proxy.clone()),
            Route::Direct | Route::Forward(_) => None,
        })
        .http_status_as_error(false)
        .max_redirects(0)
        .max_idle_connections(0)
        .timeout_global(Some(timeout))
        .user_agent(concat!("offpeak/", env!("CARGO_PKG_VERSION")))
        .build();
    let path = Path { network: network.clone(), origin: target.to_string(), route, reached };
    let connector = SocksConnector::default();
    let connector = ().chain(connector).chain(ConnectProxyConnector::default());
    Agent::with_parts(config, connector.chain(TcpConnector::default()).chain(path.clone()), path)
}

/// The way to one target: its name lookup, and whatever is laid over the open socket.
#[derive(Clone)]
struct Path {
    network: Network,
    origin: String,
    route: Route,
    reached: Reached,
}

impl fmt::Debug for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Path({})", self.origin)
    }
}

impl Resolver for Path {
    fn resolve(
        &self,
        uri: &Uri,
        config: &Config,
        timeout: NextTimeout,
    ) -> Result<ResolvedSocketAddrs, Error> {
        (self.reached)(Stage::Dns);
        let uri = if let Route::Forward(proxy) = &self.route { proxy.uri() } else { uri };
        let addresses = DefaultResolver::default().resolve(uri, config, timeout)?;
        (self.reached)(Stage::Connect);
        Ok(addresses)
    }
}

impl<Socket: Transport> Connector<Socket> for Path {
    type Out = Box<dyn Transport>;

    fn connect(
        &self,
        details: &ConnectionDetails,
        socket: Option<Socket>,
    ) -> Result<Option<Self::Out>, Error> {
        let Some(socket) = socket else { return Ok(None) };
        // ureq opens the connection to a tunnel's proxy through this same chain.
        let to_proxy = matches!(self.route, Route::Tunnel(_)) && details.config.proxy().is_none();
        let reached = |stage| (self.reached)(if to_proxy { Stage::Connect } else { stage });
        let mut socket = TransportAdapter::new(socket.boxed(), details.current_time.clone());
        socket.set_timeout(details.timeout);
        let config = details.config;
        let buffers = LazyBuffers::new(config.input_buffer_size(), config.output_buffer_size());
        let transport = if details.needs_tls() {
            reached(Stage::Tls);
            let host = details.uri.host().unwrap_or_default().trim_matches(['[', ']']);
            tls::handshake(&self.network, host, socket, buffers)?.boxed()
        } else if let Route::Forward(proxy) = &self.route {
            Forwarded { socket, unsent: Some((self.origin.clone(), proxy.clone())) }.boxed()
        } else {
            socket.into_inner()
        };
        reached(Stage::Reply);
        Ok(Some(transport))
    }
}

/// A connection to a proxy that is to fetch a plain HTTP URL, which ureq cannot ask for itself.
struct Forwarded {
    socket: TransportAdapter,
    /// The target's origin and the proxy, until the request line has gone.
    unsent: Option<(String, Proxy)>,
}

impl fmt::Debug for Forwarded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Forwarded")
    }
}

impl Transport for Forwarded {
    fn buffers(&mut self) -> &mut dyn Buffers {
        self.socket.get_mut().buffers()
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), Error> {
        let Some((origin, proxy)) = self.unsent.take() else {
            return self.socket.get_mut().transmit_output(amount, timeout);
        };
        let head = for_proxy(&self.buffers().output()[..amount], &origin, &proxy);
        self.socket.set_timeout(timeout);
        Ok(self.socket.write_all(&head)?)
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, Error> {
        self.socket.get_mut().await_input(timeout)
    }

    fn is_open(&mut self) -> bool {
        self.socket.get_mut().is_open()
    }
}

/// Turns `GET /path` into `GET http://host/path`, and adds the proxy's login.
fn for_proxy(head: &[u8], origin: &str, proxy: &Proxy) -> Vec<u8> {
    let past = |mark| head.iter().position(|byte| *byte == mark).map_or(head.len(), |at| at + 1);
    let (line, headers) = head.split_at(past(b'\n'));
    let (method, path) = line.split_at(past(b' ').min(line.len()));
    let login = proxy.username().map_or_else(String::new, |user| {
        let pair = format!("{user}:{}", proxy.password().unwrap_or_default());
        format!("proxy-authorization: Basic {}\r\n", BASE64_STANDARD.encode(pair))
    });
    [method, origin.as_bytes(), path, login.as_bytes(), headers].concat()
}
