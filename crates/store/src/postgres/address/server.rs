//! The servers that `host`, `hostaddr` and `port` name. Each may be a list, separated by commas.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};

use offpeak_core::model::input::InputError;
use offpeak_core::model::target::ascii_host_name;
use offpeak_core::model::text;

use super::parameters::Parameters;

#[derive(Clone, Debug, PartialEq)]
pub struct Server {
    /// A name, an IP address, or the directory of a socket.
    pub host: String,
    /// Where to connect. With it, `host` serves only to check a certificate and find a password.
    pub ip: Option<IpAddr>,
    pub port: u16,
}

impl Server {
    pub fn is_socket(&self) -> bool {
        self.ip.is_none() && self.host.starts_with('/')
    }
}

pub fn list(given: &Parameters) -> Result<Vec<Server>, InputError> {
    let entries = |key| given.get(key).into_iter().flat_map(|list| list.split(',').map(str::trim));
    let [hosts, ips, ports] =
        ["host", "hostaddr", "port"].map(|key| entries(key).collect::<Vec<_>>());
    let count = hosts.len().max(ips.len()).max(1);
    if !hosts.is_empty() && !ips.is_empty() && hosts.len() != ips.len() {
        return Err(given.refuse("hostaddr", "does not match the hosts", "give one for each host"));
    }
    if ports.len() > 1 && ports.len() != count {
        let fix = "give one port, or one for each host";
        return Err(given.refuse("port", "does not match the hosts", fix));
    }
    let server = |index: usize| {
        let entry =
            |list: &[&str]| list.get(index).filter(|it| !it.is_empty()).map(|it| it.to_string());
        let ip = entry(&ips).map(|ip| ip.parse::<IpAddr>()).transpose().map_err(|_| {
            given.refuse("hostaddr", "is not an IP address", "a host's name goes in `host`")
        })?;
        let port = match ports.get(index).or(ports.first()) {
            None | Some(&"") => Some(5432),
            Some(port) => port.parse().ok().filter(|port| *port != 0),
        };
        let port = port.ok_or_else(|| {
            let fix = "give 1 to 65535; in a password, write @ as %40, / as %2F and ? as %3F";
            given.refuse("port", "is not a port number", fix)
        })?;
        let host = entry(&hosts).or(ip.map(|ip| ip.to_string())).unwrap_or_else(default_host);
        let host = usable(host).ok_or_else(|| {
            let fix = "give a name or an IP address with no port, or the absolute path of a \
                       socket's directory";
            given.refuse("host", "is not a host", fix)
        })?;
        Ok(Server { host, ip, port })
    };
    let servers = (0..count).map(server).collect::<Result<Vec<_>, InputError>>()?;
    if given.get("requirepeer").is_some() && servers.iter().any(Server::is_socket) {
        let fix = "leave it out, and let only the server's user write to the socket's directory";
        return Err(given.unsupported("requirepeer", fix));
    }
    Ok(servers)
}

/// A name that can never resolve is refused at once, or a run would wait for it.
fn usable(host: String) -> Option<String> {
    let without_zone = host.split('%').next().unwrap_or_default();
    if host.starts_with('/') || without_zone.parse::<Ipv6Addr>().is_ok() {
        return Some(host);
    }
    // An ASCII name keeps its case, by which `.pgpass` is matched.
    ascii_host_name(&host).map(|ascii| if host.is_ascii() { host } else { ascii })
}

fn default_host() -> String {
    const SOCKETS: &str = "/var/run/postgresql";
    if std::path::Path::new(SOCKETS).is_dir() { SOCKETS } else { "localhost" }.into()
}

impl fmt::Display for Server {
    /// Shows the host or IP address that is connected to, and the port.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let host = self.ip.map_or_else(|| text::printable(&self.host), |ip| ip.to_string().into());
        match host.contains(':') {
            true => write!(f, "[{host}]:{}", self.port),
            false => write!(f, "{host}:{}", self.port),
        }
    }
}
