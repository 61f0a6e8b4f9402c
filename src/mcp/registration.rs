//! How a client starts this server. Every option is spelled out, because some clients pass no
//! variables on, and a server with another state directory would keep a second count.

use std::path::Path;

use offpeak_core::report::word;
use serde_json::{Value, json};

use super::tool::Allowed;
use crate::app::service::own_path;
use crate::base::failure::{Failure, Result};
use crate::config::{self, globals::Globals};

offpeak_core::word_enum! {
    pub enum Client ("a client") {
        Claude = "claude",
        Codex = "codex",
        Gemini = "gemini",
        Json = "json",
    }
}

pub struct Registration {
    program: String,
    args: Vec<String>,
    pub warning: Option<String>,
}

fn utf8(path: &Path) -> Result<String> {
    path.to_str().map(Into::into).ok_or_else(|| {
        Failure::input(format!("{} is not UTF-8, so a client cannot keep it", path.display()))
            .with_hint("rename it, or name a link to it")
    })
}

fn without_password(database: &str) -> Result<String> {
    let is_plain = url::Url::parse(database).is_ok_and(|url| {
        url.password().is_none() && url.query_pairs().all(|(name, _)| !name.contains("password"))
    });
    is_plain.then(|| database.into()).ok_or_else(|| {
        Failure::input("the database's address may hold a password, so it is not printed")
            .with_hint("put it in the jobs file's `database`, or the password in ~/.pgpass")
    })
}

impl Registration {
    pub fn new(globals: &Globals, allowed: &Allowed) -> Result<Self> {
        let globals = config::with_absolute_paths(globals)?;
        let settings = config::settings(&globals)?;
        let zone = settings.zone.name();
        let is_zone_of_shell =
            std::env::var("TZ").is_ok_and(|it| it.trim_start_matches(':') == zone);
        let options = [
            ("--config", config::jobs_file(&globals)?.as_deref().map(utf8).transpose()?),
            ("--state-dir", Some(utf8(&settings.state_dir)?)),
            ("--database", globals.database.as_deref().map(without_password).transpose()?),
            ("--quota-file", globals.quota_file.as_deref().map(utf8).transpose()?),
            ("--timezone", (globals.timezone.is_some() || is_zone_of_shell).then(|| zone.into())),
        ];
        let groups = allowed.iter().map(|group| ("--allow", Some(group.to_string())));
        let given = options
            .into_iter()
            .chain(groups)
            .filter_map(|(flag, value)| Some([flag.into(), value?]));
        let warning = "there is no jobs file yet, and the tools need one; `offpeak init` writes it";
        Ok(Self {
            program: utf8(&own_path()?)?,
            args: ["mcp".into()].into_iter().chain(given.flatten()).collect(),
            warning: settings.file.is_none().then(|| warning.into()),
        })
    }

    /// The line of shell that registers it, if the client has such a command.
    pub fn command(&self, client: Client) -> Option<String> {
        let program = word(&self.program);
        let args = Vec::from_iter(self.args.iter().map(|it| word(it))).join(" ");
        Some(match client {
            Client::Claude => format!("claude mcp add --scope user offpeak -- {program} {args}"),
            Client::Codex => format!("codex mcp add offpeak -- {program} {args}"),
            Client::Gemini => format!("gemini mcp add --scope user offpeak {program} -- {args}"),
            Client::Json => return None,
        })
    }

    /// The entry that most clients take in their settings.
    pub fn json(&self) -> Value {
        json!({ "mcpServers": { "offpeak": { "command": self.program, "args": self.args } } })
    }
}
