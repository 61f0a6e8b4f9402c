//! The `[notify]` table.

use std::collections::BTreeSet;
use std::path::Path;

use jiff::civil::Time;
use offpeak_core::model::job::Command;
use offpeak_core::model::notice::{Audience, Kind};
use offpeak_core::model::secret::Secret;
use serde::{Deserialize, Serialize};

use super::key::{self, Key, shape};
use super::reader::Reader;
use super::value::{self, Node, Read};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Notify {
    pub command: Option<Command>,
    pub webhooks: Vec<Webhook>,
    pub desktop: bool,
    /// The events that are not notified.
    pub mute: BTreeSet<Kind>,
    #[serde(default)]
    pub digest: Option<Time>,
    /// How many of a failed job's last lines go with its notice.
    #[serde(default)]
    pub output: usize,
}

/// One notification channel.
#[derive(Clone, Copy, Debug)]
pub enum Medium<'a> {
    Command(&'a Command),
    Webhook(&'a Webhook),
    Desktop,
}

impl Notify {
    /// Each channel, under the name that the store and messages know it by. A webhook is named by
    /// its place in the list, so that it keeps its queued notices when its address is corrected.
    pub fn channels(&self) -> impl Iterator<Item = (String, Medium<'_>)> {
        let command =
            self.command.iter().map(|command| ("command".into(), Medium::Command(command)));
        let webhooks = (1..).zip(&self.webhooks);
        let webhooks =
            webhooks.map(|(place, hook)| (format!("webhook {place}"), Medium::Webhook(hook)));
        command.chain(webhooks).chain(self.desktop.then(|| ("desktop".into(), Medium::Desktop)))
    }

    pub(super) fn audience(&self, file: Option<&Path>) -> Audience {
        // Cron and a terminal may spell one file in two ways. Its own name may be a link that moves.
        let real = |file: &Path| Some(file.parent()?.canonicalize().ok()?.join(file.file_name()?));
        match (file, self.channels().map(|(name, _)| name).collect::<Vec<_>>()) {
            (Some(file), channels) if !channels.is_empty() => Audience {
                file: real(file).as_deref().unwrap_or(file).display().to_string(),
                channels,
                muted: self.mute.clone(),
                digest: self.digest,
            },
            _ => Audience::default(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Webhook {
    pub address: WebhookAddress,
    /// `None`: tell it from the address.
    pub format: Option<WebhookFormat>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WebhookAddress {
    Url(Secret),
    /// The name of the variable that holds the URL, to be read when a notice is sent.
    Env(String),
}

offpeak_core::word_enum! {
    pub enum WebhookFormat ("a webhook format") {
        Json = "json",
        Slack = "slack",
        Discord = "discord",
        Ntfy = "ntfy",
    }
}

#[derive(Default)]
struct Draft {
    address: Option<WebhookAddress>,
    format: Option<WebhookFormat>,
}

pub const KEYS: &[Key<Notify>] = &[
    Key {
        name: "command",
        about: "A command to run for each message.",
        shape: shape::command,
        read: |notify, node, reader| {
            notify.command = Some(reader.command(node)?);
            Ok(())
        },
    },
    Key {
        name: "webhook",
        about: "Addresses to post each notice to.",
        shape: || shape::one_or_more(shape::either([shape::text(), shape::table(WEBHOOK_KEYS)])),
        read: |notify, node, reader| {
            notify.webhooks = reader.each(node, read_webhook).into_iter().flatten().collect();
            Ok(())
        },
    },
    Key {
        name: "desktop",
        about: "Whether to show each notice on the desktop.",
        shape: shape::switch,
        read: |notify, node, _| {
            notify.desktop = value::switch(node)?;
            Ok(())
        },
    },
    Key {
        name: "digest",
        about: "The time of day at which the daemon sends the digest. No default.",
        shape: shape::text,
        read: |notify, node, _| {
            notify.digest = match node.get_ref().as_bool() {
                Some(false) => None,
                Some(true) => {
                    return Err(value::wrong_kind(
                        node,
                        "a time of day",
                        "write it like \"07:30\"",
                    ));
                }
                None => Some(value::time(node)?),
            };
            Ok(())
        },
    },
    Key {
        name: "output",
        about: "How many of a failed job's last lines to add to its notice. Default: 0.",
        shape: shape::count,
        read: |notify, node, _| {
            notify.output = value::number(node, 0..=1000)?;
            Ok(())
        },
    },
    Key {
        name: "mute",
        about: "Events to send no notice of.",
        shape: || shape::one_or_more(shape::word(Kind::ALL)),
        read: |notify, node, reader| {
            notify.mute = reader.each(node, |_, node| value::parsed(node)).into_iter().collect();
            Ok(())
        },
    },
];

const WEBHOOK_KEYS: &[Key<Draft>] = &[
    Key {
        name: "url",
        about: "The address.",
        shape: shape::text,
        read: |draft, node, _| {
            draft.address = Some(WebhookAddress::Url(value::secret_url(node)?));
            Ok(())
        },
    },
    Key {
        name: "url_env",
        about: "The environment variable that holds the address.",
        shape: shape::text,
        read: |draft, node, _| {
            draft.address = Some(WebhookAddress::Env(variable(node)?));
            Ok(())
        },
    },
    Key {
        name: "format",
        about: "What the receiver expects. Default: told from the address.",
        shape: || shape::word(WebhookFormat::ALL),
        read: |draft, node, _| {
            draft.format = Some(value::parsed(node)?);
            Ok(())
        },
    },
];

/// `None` if its address was bad, which has been noted.
fn read_webhook(reader: &mut Reader, node: &Node) -> Read<Option<Webhook>> {
    let Some(table) = node.get_ref().as_table() else {
        let address = WebhookAddress::Url(value::secret_url(node)?);
        return Ok(Some(Webhook { address, format: None }));
    };
    let mut draft = Draft::default();
    key::read_table(WEBHOOK_KEYS, table, &mut draft, reader);
    if table.contains_key("url") == table.contains_key("url_env") {
        let message = "a webhook needs exactly one address";
        return Err(value::refuse(node, message, "give either `url` or `url_env`")
            .secret()
            .absence());
    }
    Ok(draft.address.map(|address| Webhook { address, format: draft.format }))
}

fn variable(node: &Node) -> Read<String> {
    let name = value::filled(node, "variable's name")?;
    match name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_') {
        true => Ok(name.into()),
        false => {
            let hint = "give a name such as SLACK_WEBHOOK, with no `$`; an address goes in `url`";
            Err(value::refuse(node, "this is not the name of a variable", hint).secret())
        }
    }
}
