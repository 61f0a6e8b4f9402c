//! TLS, as strict as `sslmode` asks.

use std::path::Path;

use offpeak_tls::Trust;
use rustls::pki_types::pem::PemObject;
use rustls::sign::CertifiedKey;
use rustls::{ClientConfig, version};

use super::address::{Address, Encryption, SslMode, TlsVersion};
use super::error::{PgError, explain_tls};

/// For a fault in this host's own set-up, which no second try without TLS should hide.
fn refusal(error: rustls::Error) -> PgError {
    let (problem, hint) = explain_tls(&error);
    PgError::refused(problem, hint)
}

fn read_pem<T: PemObject>(
    address: &Address,
    parameter: &str,
    path: &Path,
) -> Result<Vec<T>, PgError> {
    let path = address.locate(path);
    let unusable = |why: &str, hint: &str| {
        PgError::refused(format!("cannot use {parameter} {}: {why}", path.display()), hint)
    };
    let bytes = std::fs::read(&path).map_err(|error| {
        let hint = "give its whole path, or keep it beside the jobs file";
        unusable(&error.to_string(), hint)
    })?;
    let found = offpeak_tls::parse_pem(&bytes);
    match found.is_empty() {
        false => Ok(found),
        true if String::from_utf8_lossy(&bytes).contains("ENCRYPTED") => {
            Err(unusable("it is encrypted", "decrypt it: `openssl pkey -in KEY -out NEW-KEY`"))
        }
        true => Err(unusable("it holds nothing of that kind", "name a file in PEM format")),
    }
}

pub fn config(address: &Address) -> Result<ClientConfig, PgError> {
    let encryption = &address.encryption;
    let Encryption { mode, binds_channel, .. } = *encryption;
    let trust = match &encryption.root_certificates {
        _ if mode < SslMode::VerifyCa => Trust::Any { checks_key: binds_channel },
        Some(path) => Trust::Roots {
            roots: read_pem(address, "sslrootcert", path)?,
            checks_name: mode == SslMode::VerifyFull,
        },
        None => Trust::System { extra_roots: Vec::new() },
    };
    let versions = [(TlsVersion::V13, &version::TLS13), (TlsVersion::V12, &version::TLS12)];
    let allowed = versions.into_iter().filter(|(name, _)| encryption.versions.contains(name));
    let allowed: Vec<_> = allowed.map(|(_, version)| version).collect();
    let own = encryption.own_certificate.as_ref();
    let own = own.map(|(certificate, key)| identity(address, certificate, key)).transpose()?;
    let mut config = offpeak_tls::client_config(trust, &allowed, own).map_err(refusal)?;
    config.enable_sni = encryption.sends_name;
    Ok(config)
}

fn identity(address: &Address, certificate: &Path, key: &Path) -> Result<CertifiedKey, PgError> {
    let key = read_pem(address, "sslkey", key)?.swap_remove(0);
    let chain = read_pem(address, "sslcert", certificate)?;
    offpeak_tls::identity(chain, key).map_err(|error| match error {
        rustls::Error::InconsistentKeys(_) => {
            PgError::refused("sslkey is not the key of sslcert", "name the matching pair")
        }
        _ => PgError::refused(
            format!("cannot use sslkey: {error}"),
            "use an RSA, ECDSA or Ed25519 key",
        ),
    })
}
