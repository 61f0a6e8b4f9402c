//! Splits a `postgres://` URL into its parts.
//!
//! No error here quotes the URL: in one that is mistyped, the password may be anywhere.

use offpeak_core::model::input::InputError;
use percent_encoding::percent_decode_str;

use super::keywords;

pub fn malformed(problem: &str) -> InputError {
    InputError::new(format!("the database address {problem}")).with_hint(
        "write it like postgres://user@host:5432/name?sslmode=verify-full, \
         and percent-encode any of @ : / ? & % in a password",
    )
}

/// The parts are still percent-encoded.
struct Parts<'a> {
    scheme: &'a str,
    login: Option<&'a str>,
    /// The hosts, their ports and the database.
    place: &'a str,
    query: &'a str,
}

impl<'a> Parts<'a> {
    fn of(url: &'a str) -> Option<Self> {
        let (scheme, rest) = url.split_once("://")?;
        let (rest, query) =
            query_mark(rest).map_or((rest, ""), |mark| (&rest[..mark], &rest[mark + 1..]));
        let (login, place) = rest.rsplit_once('@').map_or((None, rest), |(a, b)| (Some(a), b));
        Some(Self { scheme, login, place, query })
    }
}

/// The position of the `?` that begins the parameters. As in psql, a password may hold a `?`.
fn query_mark(rest: &str) -> Option<usize> {
    let first = rest.find('?')?;
    let login_end =
        rest.find(['@', '/']).filter(|end| *end > first && rest[*end..].starts_with('@'));
    let (Some(login_end), Some((_, after_colon))) = (login_end, rest[..first].rsplit_once(':'))
    else {
        return Some(first);
    };
    // In `db:5432?user=me@example.com` the colon comes before a port.
    let is_port = after_colon.ends_with(']') || after_colon.parse::<u16>().is_ok();
    let key = rest[first + 1..].split_once('=').map(|(key, _)| key);
    match is_port && key.is_some_and(|key| keywords::named(key).is_some()) {
        true => Some(first),
        false => rest[login_end..].find('?').map(|offset| login_end + offset),
    }
}

/// Every parameter that `url` gives, decoded, in the order written.
pub fn read(url: &str) -> Result<Vec<(&'static str, String)>, InputError> {
    let parts = Parts::of(url).ok_or_else(|| malformed("is not a URL"))?;
    let (servers, database) = parts.place.split_once('/').unwrap_or((parts.place, ""));
    let (hosts, ports): (Vec<_>, Vec<_>) = servers.split(',').map(host_and_port).unzip();
    let (hosts, ports) = (hosts.join(","), ports.join(","));
    let login = parts.login.unwrap_or("");
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let mut given = vec![("host", &*hosts), ("port", &*ports), ("dbname", database)];
    given.extend([("user", user), ("password", password)]);
    for pair in parts.query.split('&').filter(|pair| !pair.is_empty()) {
        given.push(match pair.split_once('=').unwrap_or(("", "")) {
            // JDBC's spelling.
            ("ssl", "true") => ("sslmode", "require"),
            ("ssl", _) => {
                return Err(malformed("has an `ssl` that is not `true`")
                    .with_hint("write sslmode=disable or sslmode=require"));
            }
            (key, value) => {
                let unknown = || {
                    malformed("has an unknown parameter after its `?`")
                        .with_hint(keywords::suggestion(key))
                };
                (keywords::named(key).ok_or_else(unknown)?, value)
            }
        });
    }
    given.retain(|(_, value)| !value.is_empty());
    let decode = |(key, value)| match percent_decode_str(value).decode_utf8() {
        Ok(value) if !value.contains('\0') => Ok((key, value.into_owned())),
        _ => Err(malformed(&format!("has a {key} that is not text"))),
    };
    given.into_iter().map(decode).collect()
}

fn host_and_port(server: &str) -> (&str, &str) {
    match server.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((host, port)) => (host, port.trim_start_matches(':')),
        None => server.split_once(':').unwrap_or((server, "")),
    }
}

/// `url` as it may be written to a file.
pub fn without_password(url: &str) -> String {
    let Some(Parts { scheme, login, place, query }) = Parts::of(url) else { return url.into() };
    let user = login.map(|login| format!("{}@", login.split(':').next().unwrap_or(login)));
    let kept: Vec<_> = query.split('&').filter(|pair| !pair.starts_with("password=")).collect();
    let query = Some(kept.join("&")).filter(|query| !query.is_empty());
    let query = query.map(|query| format!("?{query}"));
    format!("{scheme}://{}{place}{}", user.unwrap_or_default(), query.unwrap_or_default())
}
