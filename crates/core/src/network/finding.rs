//! The result of probing a target, and its text.

use std::fmt;

use crate::model::target::Target;

crate::word_enum! {
    /// How far a probe got.
    pub enum Stage ("a stage") {
        Dns = "dns",
        Connect = "connect",
        Tls = "tls",
        Reply = "reply",
    }
}

/// Why a target was not reachable.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Miss {
    pub stage: Stage,
    /// Such as `connection refused`. `None` when the stage is enough.
    pub detail: Option<String>,
}

impl Miss {
    pub fn new(stage: Stage, detail: impl Into<String>) -> Self {
        Self { stage, detail: Some(detail.into()) }
    }

    pub fn timed_out(stage: Stage) -> Self {
        Self::new(stage, if stage == Stage::Dns { "DNS timed out" } else { "timed out" })
    }
}

/// The end of a sentence that begins with the target.
impl fmt::Display for Miss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.stage {
            Stage::Dns => "did not resolve",
            Stage::Connect => "did not connect",
            Stage::Tls => "failed the TLS handshake",
            Stage::Reply => "gave no usable reply",
        })?;
        self.detail.iter().try_for_each(|detail| write!(f, ": {detail}"))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// With the HTTP status, unless the target is TCP.
    Reachable(Option<u16>),
    Unreachable(Miss),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProbeResult {
    pub target: Target,
    pub verdict: Verdict,
}

impl ProbeResult {
    pub fn miss(&self) -> Option<&Miss> {
        match &self.verdict {
            Verdict::Reachable(_) => None,
            Verdict::Unreachable(miss) => Some(miss),
        }
    }

    pub fn is_reachable(&self) -> bool {
        self.miss().is_none()
    }
}

impl fmt::Display for ProbeResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.miss() {
            None => write!(f, "{} was reachable", self.target.authority()),
            Some(miss) => write!(f, "{} {miss}", self.target.authority()),
        }
    }
}

/// `git.example.com did not resolve (api.example.com was reachable)`.
pub fn sentence(findings: &[ProbeResult]) -> String {
    let (up, down): (Vec<_>, Vec<_>) = findings.iter().partition(|found| found.is_reachable());
    let down = down.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ");
    let names = up.iter().map(|found| found.target.authority()).collect::<Vec<_>>().join(", ");
    let verb = if up.len() == 1 { "was" } else { "were" };
    match (down.is_empty(), up.is_empty()) {
        (_, true) => down,
        (true, false) => format!("{names} {verb} reachable"),
        (false, false) => format!("{down} ({names} {verb} reachable)"),
    }
}
