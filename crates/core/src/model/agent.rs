//! A job's coding agent, as it is written.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::model::input::InputError;
use crate::model::name::{Account, QuotaName, QuotaRef};
use crate::model::text;

crate::word_enum! {
    /// A program that runs an agent. The word is also the name of the program, and of its quota.
    pub enum Client ("an agent") {
        Claude = "claude",
        Codex = "codex",
        Gemini = "gemini",
    }
}

impl Client {
    pub fn of_quota(name: &QuotaName) -> Option<Self> {
        Self::ALL.iter().copied().find(|client| client.as_str() == name.as_str())
    }

    pub fn quota(self) -> QuotaName {
        self.as_str().parse().expect("a plain word is a name")
    }
}

/// `claude` or `claude/work`: one allowance at one provider.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct AgentName {
    pub client: Client,
    pub account: Option<Account>,
}

impl AgentName {
    pub fn quota(&self) -> QuotaRef {
        QuotaRef { quota: self.client.quota(), account: self.account.clone() }
    }
}

impl FromStr for AgentName {
    type Err = InputError;

    fn from_str(typed: &str) -> Result<Self, InputError> {
        Ok(match typed.split_once(['/', '／']) {
            Some((client, account)) => {
                Self { client: client.parse()?, account: Some(account.parse()?) }
            }
            None => Self { client: typed.parse()?, account: None },
        })
    }
}

impl fmt::Display for AgentName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.quota().fmt(f)
    }
}

crate::serde_as_text!(AgentName);

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Prompt {
    Text(String),
    /// Read at each run.
    File(PathBuf),
}

impl fmt::Debug for Prompt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Prompt(..)")
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Agent {
    pub name: AgentName,
    /// Whether the job's `command` calls the client. If not, the command is the client's name.
    pub is_script: bool,
    /// `None` if a queued run's input is the whole prompt, or the script has its own.
    #[serde(default)]
    pub prompt: Option<Prompt>,
    pub args: Vec<String>,
    /// As written: see [`Self::most_resumes`].
    #[serde(default)]
    pub resumes: Option<u32>,
    /// Whether the job has no `needs` of its own. The provider's address depends on the
    /// environment, so the process that probes it fills it in.
    pub needs_provider: bool,
    /// The checksum of what a `prompt_file` holds. The supervisor fills it in, if it can be read twice.
    #[serde(skip)]
    pub file_checksum: Option<u32>,
}

impl Agent {
    /// A script starts again from its top, which only its author can know to be safe.
    pub fn most_resumes(&self) -> u32 {
        self.resumes.unwrap_or(if self.is_script { 0 } else { 3 })
    }

    /// Whether only a queued run's input can tell the client what to do.
    pub fn lacks_prompt(&self) -> bool {
        !self.is_script && self.prompt.is_none()
    }
}

/// Tells one prompt from another, with no need to keep either.
pub fn checksum(bytes: &[u8]) -> u32 {
    static CRC: crc::Crc<u32> = crc::Crc::<u32>::new(&crc::CRC_32_ISO_HDLC);
    CRC.checksum(bytes)
}

/// A part of an allowance, in hundredths of a percent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Share(u16);

impl Share {
    pub const WHOLE: Self = Self(10_000);

    /// `None` if it is negative, or not a number.
    pub fn from_percent(percent: f64) -> Option<Self> {
        (percent >= 0.0).then(|| Self((percent * 100.0).round() as u16))
    }

    pub fn percent(self) -> f64 {
        f64::from(self.0) / 100.0
    }
}

impl FromStr for Share {
    type Err = InputError;

    fn from_str(typed: &str) -> Result<Self, InputError> {
        let folded = text::fold(typed);
        let percent = folded.trim().strip_suffix('%').and_then(|it| it.trim_end().parse().ok());
        let share = percent.and_then(Self::from_percent);
        share.filter(|share| (Self(1)..=Self::WHOLE).contains(share)).ok_or_else(|| {
            InputError::new(format!("{} is not a share", text::quoted(typed)))
                .with_hint("write a percentage above 0 and up to 100, like \"80%\"")
        })
    }
}

impl fmt::Display for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}%", self.percent())
    }
}
