//! What the `ssl` parameters ask of a connection.

use std::ops::RangeInclusive;
use std::path::PathBuf;

use offpeak_core::model::input::InputError;

use super::parameters::Parameters;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SslMode {
    Disable,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TlsVersion {
    /// offpeak supports none of these.
    Before12,
    V12,
    V13,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Encryption {
    pub mode: SslMode,
    /// `None` trusts what the system trusts.
    pub root_certificates: Option<PathBuf>,
    /// A certificate and its key.
    pub own_certificate: Option<(PathBuf, PathBuf)>,
    pub binds_channel: bool,
    /// Whether the handshake names the host (SNI).
    pub sends_name: bool,
    pub versions: RangeInclusive<TlsVersion>,
}

impl Encryption {
    /// `file` gives a parameter's path, or else the named file in the home directory if it exists.
    pub(super) fn read(
        given: &Parameters,
        file: &dyn Fn(&str, &str) -> Option<PathBuf>,
    ) -> Result<Self, InputError> {
        let trusts_system = given.get("sslrootcert") == Some("system");
        let root_certificates =
            file("sslrootcert", ".postgresql/root.crt").filter(|_| !trusts_system);
        let modes = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"];
        let is_required = given.word("requiressl", &["0", "1"])? == Some("1");
        let mode = match given.word("sslmode", &modes)?.or(is_required.then_some("require")) {
            Some("disable") => SslMode::Disable,
            Some("verify-full") => SslMode::VerifyFull,
            _ if trusts_system => SslMode::VerifyFull,
            Some("require") if root_certificates.is_none() => SslMode::Require,
            // Anyone can get a certificate from a public authority, so there the name must count.
            Some("verify-ca") if root_certificates.is_none() => SslMode::VerifyFull,
            Some("require" | "verify-ca") => SslMode::VerifyCa,
            _ => SslMode::Prefer,
        };
        let revocations = ["sslcrl", "sslcrldir"].into_iter().find(|key| given.get(key).is_some());
        if let Some(key) = revocations.filter(|_| mode >= SslMode::VerifyCa) {
            return Err(given.unsupported(key, "offpeak reads no revocation list, so leave it out"));
        }
        let certificate = match given.get("sslcertmode") {
            None | Some("allow") => file("sslcert", ".postgresql/postgresql.crt"),
            Some("disable") => None,
            Some(_) => return Err(given.unsupported("sslcertmode", "use allow or disable")),
        };
        let own_certificate = certificate.map(|certificate| {
            let key = file("sslkey", ".postgresql/postgresql.key");
            (certificate.clone(), key.unwrap_or(certificate))
        });
        let binding = given.word("channel_binding", &["disable", "prefer", "require"])?;
        Ok(Self {
            mode,
            root_certificates,
            own_certificate,
            binds_channel: binding == Some("require"),
            sends_name: given.word("sslsni", &["0", "1"])? != Some("0"),
            versions: versions(given)?,
        })
    }

    pub(super) fn files(&self) -> impl Iterator<Item = &PathBuf> {
        let own = self.own_certificate.iter().flat_map(|(certificate, key)| [certificate, key]);
        own.chain(&self.root_certificates)
    }
}

fn versions(given: &Parameters) -> Result<RangeInclusive<TlsVersion>, InputError> {
    const NEWEST: &str = "ssl_max_protocol_version";
    let version = |key, default| match given.get(key).map(str::to_lowercase).as_deref() {
        None => Ok(default),
        Some("tlsv1" | "tlsv1.1") => Ok(TlsVersion::Before12),
        Some("tlsv1.2") => Ok(TlsVersion::V12),
        Some("tlsv1.3") => Ok(TlsVersion::V13),
        Some(_) => Err(given.refuse(key, "is not a version of TLS", "use TLSv1.2 or TLSv1.3")),
    };
    let oldest = version("ssl_min_protocol_version", TlsVersion::V12)?.max(TlsVersion::V12);
    match oldest..=version(NEWEST, TlsVersion::V13)? {
        versions if versions.is_empty() => {
            Err(given.refuse(NEWEST, "leaves no version of TLS to use", "use TLSv1.3"))
        }
        versions => Ok(versions),
    }
}
