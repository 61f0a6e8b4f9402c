//! Which server of an address is used, and whether with TLS.

use std::io;

use offpeak_core::store::Fault;

use super::address::{Address, Server, SslMode};
use super::connection::{Connection, Statement};
use super::socket::Limit;
use super::trouble::{READ_ONLY, Trouble};

/// Tries the servers in order. As in psql, one that answers and refuses the login ends the search.
pub fn connect(address: &Address, limit: Limit) -> Result<Connection, Trouble> {
    let mut problems = Vec::new();
    for server in &address.servers {
        let trouble = match log_in(address, server, limit).and_then(|it| checked(it, address)) {
            Ok(connection) => return Ok(connection),
            Err(trouble) => trouble,
        };
        match trouble.diagnosis() {
            (Fault::Unavailable, problem, _) if address.servers.len() > 1 => {
                problems.push(format!("{server}: {problem}"));
            }
            _ => return Err(trouble),
        }
    }
    Err(io::Error::other(problems.join("; ")).into())
}

/// `sslmode=prefer` tries again without TLS if the handshake fails or pg_hba.conf refuses it.
fn log_in(address: &Address, server: &Server, limit: Limit) -> Result<Connection, Trouble> {
    let encryption = &address.encryption;
    let asks_for_tls = encryption.mode != SslMode::Disable && !server.is_socket();
    let may_go_plain =
        asks_for_tls && encryption.mode == SslMode::Prefer && !encryption.binds_channel;
    match Connection::open(address, server, asks_for_tls, limit) {
        Err(first)
            if may_go_plain && (matches!(first, Trouble::Tls(_)) || first.is_not_admitted()) =>
        {
            // A server that admits no plain connection leaves the first failure as the one to mend.
            Connection::open(address, server, false, limit)
                .map_err(|second| if second.is_not_admitted() { first } else { second })
        }
        opened => opened,
    }
}

fn checked(mut connection: Connection, address: &Address) -> Result<Connection, Trouble> {
    // This is also on in a standby.
    let sql = "SELECT 1 WHERE current_setting('transaction_read_only') = 'on'";
    if address.needs_primary
        && connection.exchange(&[Statement::new(sql, &[])], &mut |_, _| Ok(()))? == 1
    {
        connection.close();
        return Err(Trouble::Server { code: READ_ONLY.into(), message: "it is read-only".into() });
    }
    Ok(connection)
}
