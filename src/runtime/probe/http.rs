//! The HTTP client of probes, webhooks and pings: one request on one new connection.
//!
//! It uses hyper's connection API, so that each stage is a separate step that a failure can name.

use std::error::Error;
use std::io::{self, ErrorKind};
use std::time::Duration;

use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::http::request::Builder;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use offpeak_core::model::clock::Awake;
use offpeak_core::model::target::{Scheme, Target};
use offpeak_core::model::text;
use offpeak_core::network::Stage;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_socks::tcp::{Socks4Stream, Socks5Stream};

use super::Network;
use super::proxy::{Login, Protocol, Proxy};
use super::socket::{self, time_left};
use crate::os::clock;

const USER_AGENT: &str = concat!("offpeak/", env!("CARGO_PKG_VERSION"));
/// The longest response body that [`Client::post`] returns.
const LONGEST_BODY: usize = 64;

trait Io: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}
type Stream = Box<dyn Io>;

/// A blocking client for one target. It follows no redirect, and takes no status for an error.
pub struct Client<'a> {
    pub(super) network: &'a Network,
    pub(super) target: &'a Target,
    pub(super) proxy: Option<Proxy>,
    /// For a whole request, from the name lookup on.
    pub(super) time_limit: Duration,
}

impl Client<'_> {
    /// Sends the target's login as basic authentication. The response's body is empty if it is
    /// long or does not arrive in time: the server has taken the request all the same.
    pub fn post(&self, headers: &[(&str, String)], body: &str) -> io::Result<Response<String>> {
        let login = self.target.secret_login().map(|login| Login::decode(login).basic());
        let login = login.map(|login| ("authorization", login));
        let headers = headers.iter().chain(&login);
        let head = headers.fold(Request::post("/"), |head, (name, text)| head.header(*name, text));
        self.send(head, body, &|_| {}, async |body| {
            let bytes = Limited::new(body, LONGEST_BODY).collect().await.ok()?.to_bytes();
            String::from_utf8(bytes.into()).ok()
        })
    }

    /// Sends no login, and reads no body.
    pub(super) fn get(&self, on_stage: &dyn Fn(Stage)) -> io::Result<Response<String>> {
        self.send(Request::get("/"), "", on_stage, async |_| None)
    }

    /// The proxy, if it gets the whole request. Most proxies refuse to tunnel to port 80.
    pub(super) fn forwarding_proxy(&self) -> Option<&Proxy> {
        let is_plain = self.target.scheme() == Scheme::Http;
        self.proxy.as_ref().filter(|proxy| is_plain && proxy.protocol == Protocol::Http)
    }

    fn send(
        &self,
        head: Builder,
        body: &str,
        on_stage: &dyn Fn(Stage),
        read_body: impl AsyncFnOnce(Incoming) -> Option<String>,
    ) -> io::Result<Response<String>> {
        let (target, deadline) = (self.target, clock::awake() + self.time_limit);
        let head = head.header("host", target.authority()).header("accept", "*/*");
        let head = match self.forwarding_proxy() {
            Some(proxy) => with_login(head, proxy).uri(target.url_without_login()),
            None => head.uri(target.secret_path()),
        };
        let host = self.host_for_proxy(deadline)?;
        let addresses = match &self.proxy {
            Some(proxy) => socket::resolve(&proxy.host, proxy.port, deadline)?,
            None => socket::resolve(target.host(), target.port(), deadline)?,
        };
        on_stage(Stage::Connect);
        let tcp = socket::connect(&addresses, deadline)?;
        tcp.set_nodelay(true)?;
        tcp.set_nonblocking(true)?;
        let response = async {
            let mut stream: Stream = Box::new(tokio::net::TcpStream::from_std(tcp)?);
            if let (Some(proxy), None) = (&self.proxy, self.forwarding_proxy()) {
                stream = self.tunnel(stream, proxy, &host).await?;
            }
            if target.scheme() == Scheme::Https {
                on_stage(Stage::Tls);
                stream = self.start_tls(stream, target.host()).await?;
            }
            on_stage(Stage::Reply);
            exchange(stream, head, body).await
        };
        // This runtime starts no thread, and dropping it closes the connection.
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let (head, body) = timeout(time_left(deadline)?, response).await??.into_parts();
            let text = timeout(time_left(deadline).unwrap_or_default(), read_body(body)).await;
            Ok(Response::from_parts(head, text.ok().flatten().unwrap_or_default()))
        })
    }

    /// The target's name, or its address for a SOCKS proxy that does not resolve names.
    fn host_for_proxy(&self, deadline: Awake) -> io::Result<String> {
        if !self.proxy.as_ref().is_some_and(|proxy| proxy.needs_address) {
            return Ok(self.target.host().into());
        }
        let mut addresses = socket::resolve(self.target.host(), self.target.port(), deadline)?;
        // Every SOCKS proxy can use IPv4.
        addresses.sort_by_key(|address| address.is_ipv6());
        Ok(addresses[0].ip().to_string())
    }

    /// Asks the proxy at the other end of `stream` for a connection to `host`.
    async fn tunnel(&self, mut stream: Stream, proxy: &Proxy, host: &str) -> io::Result<Stream> {
        let to = (host, self.target.port());
        let socks = match (proxy.protocol, &proxy.login) {
            (Protocol::Http | Protocol::Https, _) => {
                if proxy.protocol == Protocol::Https {
                    stream = self.start_tls(stream, &proxy.host).await?;
                }
                return http_connect(stream, proxy, &self.target.host_and_port()).await;
            }
            (Protocol::Socks4, _) => {
                Socks4Stream::connect_with_socket(stream, to).await.map(Socks4Stream::into_inner)
            }
            (Protocol::Socks5, None) => {
                Socks5Stream::connect_with_socket(stream, to).await.map(Socks5Stream::into_inner)
            }
            (Protocol::Socks5, Some(login)) => {
                let [user, password] =
                    [&login.user, &login.password].map(|bytes| String::from_utf8_lossy(bytes));
                let opened =
                    Socks5Stream::connect_with_password_and_socket(stream, to, &user, &password);
                opened.await.map(Socks5Stream::into_inner)
            }
        };
        socks.map_err(|error| match error {
            tokio_socks::Error::Io(error) => error,
            other => io::Error::other(other),
        })
    }

    async fn start_tls(&self, stream: Stream, host: &str) -> io::Result<Stream> {
        let config = self.network.tls_config().map_err(io::Error::other)?;
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        Ok(Box::new(TlsConnector::from(config).connect(name, stream).await?))
    }
}

fn with_login(head: Builder, proxy: &Proxy) -> Builder {
    proxy.login.iter().fold(head, |head, login| head.header("proxy-authorization", login.basic()))
}

async fn http_connect(stream: Stream, proxy: &Proxy, address: &str) -> io::Result<Stream> {
    let head = with_login(Request::connect(address).header("host", address), proxy);
    let response = exchange(stream, head, "").await?;
    if !response.status().is_success() {
        let status = response.status().as_u16();
        return Err(io::Error::other(format!("the tunnel was refused with HTTP {status}")));
    }
    Ok(Box::new(TokioIo::new(hyper::upgrade::on(response).await.map_err(from_hyper)?)))
}

async fn exchange(stream: Stream, head: Builder, body: &str) -> io::Result<Response<Incoming>> {
    let request = head.header("user-agent", USER_AGENT).body(body.to_owned());
    let request = request.map_err(|_| io::Error::other("the request is not valid HTTP"))?;
    let handshake = hyper::client::conn::http1::handshake(TokioIo::new(stream));
    let (mut sender, connection) = handshake.await.map_err(from_hyper)?;
    tokio::spawn(connection.with_upgrades());
    sender.send_request(request).await.map_err(from_hyper)
}

fn from_hyper(error: hyper::Error) -> io::Error {
    match error.source().and_then(|source| source.downcast_ref()) {
        Some(cause) => io::Error::other(describe(cause)),
        None if error.is_parse_too_large() => {
            io::Error::other("the answer's headers are too large")
        }
        None if error.is_parse() => io::Error::other("the answer is not HTTP"),
        None => ErrorKind::UnexpectedEof.into(),
    }
}

/// Why a connection or a request failed. The text never holds the URL.
pub fn describe(error: &io::Error) -> String {
    if let Some(error) = error.get_ref().and_then(|inner| inner.downcast_ref()) {
        return offpeak_tls::describe(error);
    }
    match error.kind() {
        ErrorKind::UnexpectedEof => "the connection was closed".into(),
        ErrorKind::TimedOut => "timed out".into(),
        // The error's own text would end with its number.
        kind if error.raw_os_error().is_some() && kind.to_string() != "uncategorized error" => {
            kind.to_string()
        }
        _ => text::printable(&error.to_string()).into_owned(),
    }
}
