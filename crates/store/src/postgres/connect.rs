//! Chooses a server of an address, decides whether to use TLS, and logs in.

use std::io;

use offpeak_core::model::error::Fault;
use tokio_postgres::Config;
use tokio_postgres::config::{self, ChannelBinding, SslNegotiation};

use super::address::{Address, Server, SslMode};
use super::channel::{self, EndPoint};
use super::connection::{Connection, Statement};
use super::error::{PgError, READ_ONLY};
use super::password;
use super::socket::{self, Limit};

/// Tries the servers in order. As in psql, one that answers and refuses the login ends the search.
pub fn connect(address: &Address, limit: Limit) -> Result<Connection, PgError> {
    let mut problems = Vec::new();
    for server in &address.servers {
        let opened = open_with_fallback(address, server, limit);
        let error = match opened.and_then(|connection| require_primary(connection, address)) {
            Ok(connection) => return Ok(connection),
            Err(error) => error,
        };
        match error.diagnosis() {
            (Fault::Unavailable, problem, _) if address.servers.len() > 1 => {
                problems.push(format!("{server}: {problem}"));
            }
            _ => return Err(error),
        }
    }
    Err(io::Error::other(problems.join("; ")).into())
}

/// `sslmode=prefer` tries again without TLS if the handshake fails or pg_hba.conf refuses it.
fn open_with_fallback(
    address: &Address,
    server: &Server,
    limit: Limit,
) -> Result<Connection, PgError> {
    let encryption = &address.encryption;
    let asks_for_tls = encryption.mode != SslMode::Disable && !server.is_socket();
    let may_go_plain =
        asks_for_tls && encryption.mode == SslMode::Prefer && !encryption.binds_channel;
    match open(address, server, asks_for_tls, limit) {
        Err(first)
            if may_go_plain && (matches!(first, PgError::Tls(_)) || first.is_not_admitted()) =>
        {
            // If the server admits no plain connection, the first error is the one to report.
            open(address, server, false, limit)
                .map_err(|second| if second.is_not_admitted() { first } else { second })
        }
        opened => opened,
    }
}

fn open(
    address: &Address,
    server: &Server,
    asks_for_tls: bool,
    limit: Limit,
) -> Result<Connection, PgError> {
    let connect_limit = Limit { length: address.connect_limit.min(limit.length), ..limit };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let (client, task) = runtime.block_on(async {
        let socket = socket::connect(address, server, connect_limit)?;
        let (socket, end_point) = match asks_for_tls {
            true => connect_limit.apply(channel::encrypt(socket, address, server)).await??,
            false => (socket, EndPoint(None)),
        };
        let mut config = login_config(address);
        // A missing password is an error only if the server asks for one.
        let password = password::find(address, server);
        if let Ok(password) = &password {
            config.password(password.as_bytes());
        }
        let login = connect_limit.apply(config.connect_raw(socket, end_point)).await?;
        login.map_err(|error| PgError::of_login(error, password.err()))
    })?;
    Ok(Connection::new(client, task, runtime, limit))
}

fn login_config(address: &Address) -> Config {
    let mut config = Config::new();
    config.user(&address.user).dbname(&address.database).application_name(&address.application);
    if let Some(options) = &address.options {
        config.options(options);
    }
    // `channel` has negotiated TLS already. With these, tokio-postgres takes its result as it is.
    config.ssl_mode(config::SslMode::Require).ssl_negotiation(SslNegotiation::Direct);
    config.channel_binding(match address.encryption.binds_channel {
        true => ChannelBinding::Require,
        false => ChannelBinding::Disable,
    });
    config
}

fn require_primary(mut connection: Connection, address: &Address) -> Result<Connection, PgError> {
    // This setting is also on in a standby.
    let sql = "SELECT 1 WHERE current_setting('transaction_read_only') = 'on'";
    if address.needs_primary
        && connection.pipeline(&[Statement::new(sql, &[])], &mut |_| Ok(()))? == 1
    {
        connection.close();
        return Err(PgError::Server { code: READ_ONLY.into(), message: "it is read-only".into() });
    }
    Ok(connection)
}
