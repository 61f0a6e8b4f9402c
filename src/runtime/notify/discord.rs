//! The addresses of Discord's webhooks.

use offpeak_core::model::target::Target;
use url::Url;

pub fn is_its_host(target: &Target) -> bool {
    target.is_in_domain("discord.com") || target.is_in_domain("discordapp.com")
}

/// The same webhook in version 10 of the API, if `target` is in a version before 8. Those give
/// `Retry-After` in milliseconds, and an address copied from Discord names no version and gets 6.
pub fn in_version_10(target: &Target) -> Option<String> {
    let mut url = Url::parse(&target.secret_url()).ok()?;
    let old = ["/api/webhooks/", "/api/v6/webhooks/", "/api/v7/webhooks/"];
    let webhook = old.into_iter().find_map(|prefix| url.path().strip_prefix(prefix))?;
    url.set_path(&format!("/api/v10/webhooks/{webhook}"));
    Some(url.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_version_that_counts_in_milliseconds_is_replaced() {
        for (path, replaced) in [
            ("/api/webhooks/1/x?thread_id=2", Some("/api/v10/webhooks/1/x?thread_id=2")),
            ("/api/v6/webhooks/1/x/slack", Some("/api/v10/webhooks/1/x/slack")),
            ("/api/v9/webhooks/1/x", None),
            ("/relay?to=/api/webhooks/1/x", None),
        ] {
            let whole = |path| format!("https://discord.com{path}");
            assert_eq!(in_version_10(&whole(path).parse().unwrap()), replaced.map(whole));
        }
    }
}
