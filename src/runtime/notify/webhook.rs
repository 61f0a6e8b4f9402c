//! Formats a message for each kind of webhook, and posts it.

use base64::prelude::{BASE64_STANDARD, Engine};
use offpeak_core::model::secret::Secret;
use offpeak_core::model::target::Target;
use offpeak_core::notice::delivery::DeliveryError;
use serde_json::{Value, json};

use super::escape::{Escape, PLAIN};
use super::message::Message;
use super::{Sent, discord, http};
use crate::config::{Webhook, WebhookAddress, WebhookFormat};

/// Slack reads `<…>` as a link or a mention even with its markup off. Services that copy its
/// format read a bare `@name` as one too, unless a zero-width space separates them.
const SLACK: Escape = Escape {
    letter: |letter, text| match letter {
        '&' => text.push_str("&amp;"),
        '<' => text.push_str("&lt;"),
        '>' => text.push_str("&gt;"),
        '@' => text.push_str("@\u{200b}"),
        _ => text.push(letter),
    },
    link: Some(|link| link.replace('&', "&amp;")),
};

/// Discord takes a backslash in or just after an address for a part of it.
const DISCORD: Escape = Escape {
    letter: |letter, text| {
        text.extend("\\*_~`|<>[]#@".contains(letter).then_some('\\'));
        text.push(letter);
    },
    link: Some(|link| format!("<{link}>")),
};
const DISCORD_SUPPRESS_EMBEDS: u32 = 1 << 2;

struct Payload {
    headers: Vec<(&'static str, String)>,
    body: String,
}

pub fn send(hook: &Webhook, message: &Message<'_>) -> Sent {
    let url = match &hook.address {
        WebhookAddress::Url(url) => url.clone(),
        WebhookAddress::Env(name) => match std::env::var(name) {
            Ok(url) if !url.trim().is_empty() => Secret::new(url.trim()),
            _ => return Err(DeliveryError::Refused(format!("the variable {name} is not set"))),
        },
    };
    let target = http::target(&url)?;
    let format = hook.format.unwrap_or_else(|| format_of(&target));
    let Payload { headers, body } = payload(format, message);
    let post = |url: &str| {
        // Otherwise Discord answers before it knows whether the message was saved.
        let url = match format == WebhookFormat::Discord && !url.contains("wait=") {
            true => http::extended(url, "", "wait=true"),
            false => url.into(),
        };
        http::post(&url, &headers, &body).map(drop)
    };
    match discord::in_version_10(&target) {
        Some(current) if discord::is_its_host(&target) => post(&current),
        Some(current) if format == WebhookFormat::Discord => match post(&current) {
            // A relay, or a service that copies Discord, may know only the path that was written.
            Err(DeliveryError::Refused(_)) => post(&url),
            sent => sent,
        },
        _ => post(&url),
    }
}

fn format_of(target: &Target) -> WebhookFormat {
    let path = target.secret_path().split('?').next().unwrap_or_default().trim_end_matches('/');
    if discord::is_its_host(target) {
        if path.ends_with("/slack") { WebhookFormat::Slack } else { WebhookFormat::Discord }
    } else if target.is_in_domain("slack.com") || target.is_in_domain("slack-gov.com") {
        WebhookFormat::Slack
    } else if target.host().starts_with("ntfy.") {
        WebhookFormat::Ntfy
    } else {
        WebhookFormat::Json
    }
}

/// The sizes are each service's limit. No service counts a text as longer than its bytes.
fn payload(format: WebhookFormat, message: &Message<'_>) -> Payload {
    let json = |body: Value| Payload {
        headers: vec![("content-type", "application/json".into())],
        body: body.to_string(),
    };
    match format {
        WebhookFormat::Json => json(message.json(500)),
        WebhookFormat::Slack => json(json!({
            "text": message.text(SLACK, 4000),
            "mrkdwn": false,
            "unfurl_links": false,
            "unfurl_media": false,
        })),
        WebhookFormat::Discord => json(json!({
            "content": message.text(DISCORD, 2000),
            "allowed_mentions": { "parse": [] },
            "flags": DISCORD_SUPPRESS_EMBEDS,
        })),
        WebhookFormat::Ntfy => {
            let tag = if message.is_good_news() { "white_check_mark" } else { "warning" };
            let headers = vec![
                ("content-type", "text/plain; charset=utf-8".into()),
                ("title", header_text(message.title(PLAIN))),
                ("tags", tag.into()),
            ];
            // From 4,096 bytes on, a message becomes an attachment.
            Payload { headers, body: message.body(PLAIN, 4000) }
        }
    }
}

/// RFC 2047, for text that is not ASCII or that would itself be read as an encoded word.
fn header_text(text: String) -> String {
    match text.is_ascii() && !text.contains("=?") {
        true => text,
        false => format!("=?UTF-8?B?{}?=", BASE64_STANDARD.encode(text)),
    }
}

#[cfg(test)]
mod tests {
    use super::super::message::tests::about_failures;
    use super::*;

    fn field(format: WebhookFormat, jobs: &[&str], name: &str) -> String {
        let body = about_failures(jobs, |message| payload(format, message).body);
        serde_json::from_str::<Value>(&body).unwrap()[name].as_str().unwrap().into()
    }

    #[test]
    fn the_format_is_told_from_the_host() {
        for (url, format) in [
            ("https://hooks.slack.com/services/T/B/x", "slack"),
            ("https://discord.com/api/webhooks/1/x?thread_id=2", "discord"),
            ("https://ptb.discordapp.com/api/webhooks/1/x", "discord"),
            ("https://discord.com/api/webhooks/1/x/slack", "slack"),
            ("https://ntfy.sh/topic", "ntfy"),
            ("https://me:pw@ntfy.example.com/topic", "ntfy"),
            ("https://notdiscord.com/hooks.slack.com", "json"),
        ] {
            assert_eq!(format_of(&url.parse().unwrap()).as_str(), format, "{url}");
        }
    }

    #[test]
    fn a_name_is_neither_markup_nor_a_mention() {
        let slack = field(WebhookFormat::Slack, &["<!channel> & @here"], "text");
        assert!(slack.ends_with("06:41 &lt;!channel&gt; &amp; @\u{200b}here failed"), "{slack}");
        let discord = field(WebhookFormat::Discord, &["@everyone *a* [b](c) `d`"], "content");
        assert!(discord.ends_with(r"06:41 \@everyone \*a\* \[b\](c) \`d\` failed"), "{discord}");
        assert_eq!(header_text("=?a".into()), "=?UTF-8?B?PT9h?=");
    }

    #[test]
    fn escaping_cannot_take_a_message_past_its_limit() {
        let name = "<".repeat(256);
        for count in [1, 300] {
            let jobs = vec![name.as_str(); count];
            assert!(field(WebhookFormat::Slack, &jobs, "text").len() <= 4000);
            assert!(field(WebhookFormat::Discord, &jobs, "content").len() <= 2000);
        }
    }
}
