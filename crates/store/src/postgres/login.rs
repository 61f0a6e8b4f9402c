//! From an open channel to a server that is ready for queries.

use std::io;

use fallible_iterator::FallibleIterator;
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{self, ChannelBinding, ScramSha256};
use postgres_protocol::message::backend::Message;
use postgres_protocol::message::frontend;

use super::address::{Address, Server};
use super::connection::Wire;
use super::password;
use super::trouble::Trouble;

/// Gives the process id that the other end claims.
pub fn log_in(
    wire: &mut Wire,
    address: &Address,
    server: &Server,
    end_point: Option<Vec<u8>>,
) -> Result<i32, Trouble> {
    let parameters = [
        ("user", address.user.as_str()),
        ("database", &address.database),
        ("application_name", &address.application),
        ("client_encoding", "UTF8"),
    ];
    let options = address.options.as_deref().map(|options| ("options", options));
    frontend::startup_message(parameters.into_iter().chain(options), &mut wire.outgoing)?;
    let unbound = || {
        let problem = "it offers no channel binding, which the address requires";
        Trouble::refused(problem, "use TLS with scram-sha-256, or leave out channel_binding")
    };
    match wire.ask()? {
        Message::AuthenticationSasl(offer) if address.encryption.binds_channel => {
            let is_offered = offer.mechanisms().any(|name| Ok(name == sasl::SCRAM_SHA_256_PLUS))?;
            let end_point = end_point.filter(|_| is_offered).ok_or_else(unbound)?;
            let binding = ChannelBinding::tls_server_end_point(end_point);
            scram(wire, address, server, sasl::SCRAM_SHA_256_PLUS, binding)?;
        }
        _ if address.encryption.binds_channel => return Err(unbound()),
        Message::AuthenticationSasl(_) => {
            scram(wire, address, server, sasl::SCRAM_SHA_256, ChannelBinding::unsupported())?;
        }
        Message::AuthenticationMd5Password(challenge) => {
            let password = password::find(address, server)?;
            let hash = md5_hash(address.user.as_bytes(), password.as_bytes(), challenge.salt());
            frontend::password_message(hash.as_bytes(), &mut wire.outgoing)?;
        }
        Message::AuthenticationCleartextPassword => {
            frontend::password_message(
                password::find(address, server)?.as_bytes(),
                &mut wire.outgoing,
            )?;
        }
        Message::AuthenticationOk => {}
        _ => {
            let problem = "it asks for a kind of login that offpeak does not have";
            return Err(Trouble::refused(problem, "use scram-sha-256 in pg_hba.conf"));
        }
    }
    let mut process = 0;
    loop {
        match wire.ask()? {
            Message::BackendKeyData(key) => process = key.process_id(),
            Message::ReadyForQuery(_) => return Ok(process),
            _ => {}
        }
    }
}

fn scram(
    wire: &mut Wire,
    address: &Address,
    server: &Server,
    mechanism: &str,
    binding: ChannelBinding,
) -> Result<(), Trouble> {
    let unproven = |error: io::Error| {
        Trouble::refused(format!("its login failed: {error}"), "check the address")
    };
    let mut scram = ScramSha256::new(password::find(address, server)?.as_bytes(), binding);
    frontend::sasl_initial_response(mechanism, scram.message(), &mut wire.outgoing)?;
    let Message::AuthenticationSaslContinue(challenge) = wire.ask()? else {
        return Err(Trouble::not_postgres());
    };
    scram.update(challenge.data()).map_err(unproven)?;
    frontend::sasl_response(scram.message(), &mut wire.outgoing)?;
    let Message::AuthenticationSaslFinal(proof) = wire.ask()? else {
        return Err(Trouble::not_postgres());
    };
    scram.finish(proof.data()).map_err(unproven)
}
