//! Real servers on loopback, for tests of waits and of anything that sends a request.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

/// A name that cannot be put in a DNS query, because its label is over 63 bytes. The resolver
/// refuses it without sending anything.
pub fn unresolvable() -> String {
    format!("{}.invalid", "x".repeat(64))
}

/// A port that refuses connections until a server starts on it.
///
/// A bound socket that does not listen would keep it from other tests, but macOS drops connections
/// to one in silence. So it is the local end of an open connection, which holds it as well.
pub struct ClosedPort {
    ends: (TcpStream, TcpStream),
}

impl Default for ClosedPort {
    fn default() -> Self {
        Self::new()
    }
}

impl ClosedPort {
    pub fn new() -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let ends = (listener.accept().unwrap().0, client);
        // Closing is not enough: a child that another test is starting may hold a copy for a moment.
        let _ = rustix::net::shutdown(&listener, rustix::net::Shutdown::Both);
        Self { ends }
    }

    pub fn address(&self) -> SocketAddr {
        self.ends.0.local_addr().unwrap()
    }

    pub fn url(&self) -> String {
        format!("http://{}/", self.address())
    }

    /// Starts to answer HTTP with `status`.
    pub fn open(self, status: u16) -> Server {
        let listener = TcpListener::bind(self.address()).unwrap();
        Server::on(listener, "http", move |stream, log| answer(stream, log, &|_| reply(status, "")))
    }
}

#[derive(Clone, Debug)]
pub struct Request {
    /// The request line and the headers, as sent.
    pub head: String,
    pub body: String,
}

impl Request {
    /// Such as `GET /path HTTP/1.1`.
    pub fn line(&self) -> &str {
        self.head.lines().next().unwrap_or_default()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self.head.lines().filter_map(|line| line.split_once(": "));
        headers.find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }
}

type Log = Mutex<Vec<Request>>;

/// It stops listening when dropped.
pub struct Server {
    pub address: SocketAddr,
    scheme: &'static str,
    log: Arc<Log>,
    stopped: Arc<AtomicBool>,
}

impl Server {
    /// Answers every request with `status`.
    pub fn http(status: u16) -> Self {
        Self::answering(move |_| reply(status, ""))
    }

    /// Answers each request with the bytes that `respond` gives; see [`reply`].
    pub fn answering(respond: impl Fn(&Request) -> String + Send + Sync + 'static) -> Self {
        Self::start("http", move |stream, log| answer(stream, log, &respond))
    }

    /// Accepts connections and never answers.
    pub fn silent() -> Self {
        Self::start("http", |mut stream, _| io::copy(&mut stream, &mut io::sink()).map(drop))
    }

    pub fn https(identity: &Identity, status: u16) -> Self {
        let config = Arc::clone(&identity.config);
        Self::start("https", move |stream, log| {
            let connection = ServerConnection::new(config.clone()).map_err(io::Error::other)?;
            answer(StreamOwned::new(connection, stream), log, &|_| reply(status, ""))
        })
    }

    /// A proxy that takes every request to `upstream`, whatever host it names.
    pub fn proxy(upstream: SocketAddr) -> Self {
        Self::start("http", move |mut client, log| {
            let request = read_request(&mut client, log)?;
            let Ok(mut server) = TcpStream::connect(upstream) else {
                return client.write_all(reply(502, "").as_bytes());
            };
            match request.line().starts_with("CONNECT ") {
                true => client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?,
                false => write!(server, "{}{}", request.head, request.body)?,
            }
            relay(client, server)
        })
    }

    /// The same in SOCKS5, with a login. A request is logged as `USER:PASSWORD HOST:PORT`.
    pub fn socks5(upstream: SocketAddr) -> Self {
        Self::start("socks5", move |client, log| {
            let read = |count: u8| {
                let mut bytes = vec![0; count.into()];
                (&client).read_exact(&mut bytes).map(|()| bytes)
            };
            let text = |count| read(count).map(|bytes| String::from_utf8(bytes).unwrap());
            let _methods = read(read(2)?[1])?;
            (&client).write_all(&[5, 2])?;
            let (user, password) = (text(read(2)?[1])?, text(read(1)?[0])?);
            (&client).write_all(&[1, 0])?;
            let host = match read(4)?[3] {
                1 => Ipv4Addr::from(<[u8; 4]>::try_from(read(4)?).unwrap()).to_string(),
                _ => text(read(1)?[0])?,
            };
            let port = u16::from_be_bytes(read(2)?.try_into().unwrap());
            let head = format!("{user}:{password} {host}:{port}");
            log.lock().unwrap().push(Request { head, body: String::new() });
            (&client).write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])?;
            relay(client, TcpStream::connect(upstream)?)
        })
    }

    pub fn url(&self) -> String {
        format!("{}://{}/", self.scheme, self.address)
    }

    /// Each request is noted before it is answered.
    pub fn requests(&self) -> Vec<Request> {
        self.log.lock().unwrap().clone()
    }

    fn start(
        scheme: &'static str,
        serve: impl Fn(TcpStream, &Log) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self::on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap(), scheme, serve)
    }

    fn on(
        listener: TcpListener,
        scheme: &'static str,
        serve: impl Fn(TcpStream, &Log) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        let address = listener.local_addr().unwrap();
        let server = Self { address, scheme, log: Arc::default(), stopped: Arc::default() };
        let (log, stopped, serve) = (server.log.clone(), server.stopped.clone(), Arc::new(serve));
        thread::spawn(move || {
            let open = listener.incoming().take_while(|_| !stopped.load(Ordering::SeqCst));
            for stream in open.flatten() {
                let (log, serve) = (log.clone(), serve.clone());
                thread::spawn(move || serve(stream, &log));
            }
        });
        server
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stopped.store(true, Ordering::SeqCst);
        // Wakes the thread that waits to accept.
        let _ = TcpStream::connect(self.address);
    }
}

/// A whole response with no body. Each of `headers` ends with `\r\n`.
pub fn reply(status: u16, headers: &str) -> String {
    format!("HTTP/1.1 {status} Status\r\n{headers}Content-Length: 0\r\nConnection: close\r\n\r\n")
}

fn relay(mut client: TcpStream, mut server: TcpStream) -> io::Result<()> {
    let (mut from, mut to) = (client.try_clone()?, server.try_clone()?);
    thread::spawn(move || io::copy(&mut from, &mut to));
    io::copy(&mut server, &mut client).map(drop)
}

fn answer(
    mut stream: impl Read + Write,
    log: &Log,
    respond: &dyn Fn(&Request) -> String,
) -> io::Result<()> {
    let request = read_request(&mut stream, log)?;
    stream.write_all(respond(&request).as_bytes())?;
    stream.flush()
}

fn read_request(stream: &mut impl Read, log: &Log) -> io::Result<Request> {
    let mut reader = BufReader::new(stream);
    let mut request = Request { head: String::new(), body: String::new() };
    while !request.head.ends_with("\r\n\r\n") {
        if reader.read_line(&mut request.head)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    let length = request.header("content-length").map_or(0, |length| length.parse().unwrap());
    reader.take(length).read_to_string(&mut request.body)?;
    log.lock().unwrap().push(request.clone());
    Ok(request)
}

/// A server's certificate and key.
pub struct Identity {
    /// What `SSL_CERT_FILE` must hold for a client to trust it.
    pub trust_pem: String,
    config: Arc<ServerConfig>,
}

impl Identity {
    /// For a host name or an address, signed by an authority made for the purpose.
    pub fn new(name: &str) -> Self {
        Self::signed(CertificateParams::new([name.into()]).unwrap())
    }

    pub fn signed(params: CertificateParams) -> Self {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "Test authority");
        let (authority_key, key) = (KeyPair::generate().unwrap(), KeyPair::generate().unwrap());
        let trust_pem = authority.self_signed(&authority_key).unwrap().pem();
        let own = params.signed_by(&key, &Issuer::new(authority, authority_key)).unwrap();
        Self::of(trust_pem, &own, &key)
    }

    /// Its own authority, as `openssl req -x509` makes it.
    pub fn self_signed(mut params: CertificateParams) -> Self {
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let key = KeyPair::generate().unwrap();
        let own = params.self_signed(&key).unwrap();
        Self::of(own.pem(), &own, &key)
    }

    fn of(trust_pem: String, own: &rcgen::Certificate, key: &KeyPair) -> Self {
        let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .and_then(|config| {
                config.with_no_client_auth().with_single_cert(vec![own.der().clone()], key)
            });
        Self { trust_pem, config: Arc::new(config.unwrap()) }
    }
}
