//! One reader for each kind of value. The jobs file, the quota file and the flags all become the
//! same tree of nodes, so a value means the same wherever it is written.

use std::borrow::Cow;
use std::fmt::Display;
use std::num::NonZeroU32;
use std::ops::RangeInclusive;
use std::path::Path;
use std::str::FromStr;
use std::time::Duration;

use jiff::civil::Time;
use offpeak_core::model::input::InputError;
use offpeak_core::model::secret::Secret;
use offpeak_core::model::{duration, schedule, text};
use offpeak_store::Address;
use toml::Spanned;
use toml::de::{DeString, DeTable, DeValue};

use super::problem::Problem;
use crate::os::users;

pub type Node<'a> = Spanned<DeValue<'a>>;
pub type Name<'a> = Spanned<DeString<'a>>;
pub type Read<T> = Result<T, Problem>;

pub fn refuse<T>(place: &Spanned<T>, message: impl Into<String>, hint: &str) -> Problem {
    Problem::at(place, InputError::new(message).with_hint(hint))
}

/// Never quotes the value, which may be a secret.
pub fn wrong_kind(node: &Node, wanted: &str, hint: &str) -> Problem {
    let found = match node.get_ref() {
        DeValue::String(_) => "text",
        DeValue::Integer(_) | DeValue::Float(_) => "a number",
        DeValue::Boolean(true) => "`true`",
        DeValue::Boolean(false) => "`false`",
        DeValue::Datetime(_) => "a date or time",
        DeValue::Array(_) => "a list",
        DeValue::Table(_) => "a table",
    };
    refuse(node, format!("expected {wanted}, found {found}"), hint)
}

/// A string, or a number, date or time that was written without quotes.
pub fn text<'n>(node: &'n Node) -> Read<Cow<'n, str>> {
    match node.get_ref() {
        DeValue::String(text) if text.contains('\0') => {
            Err(refuse(node, "the text holds a NUL character", "remove it"))
        }
        DeValue::String(text) => Ok(Cow::Borrowed(text)),
        DeValue::Integer(number) => Ok(number.to_string().into()),
        DeValue::Float(number) => Ok(number.as_str().into()),
        DeValue::Datetime(moment) => Ok(moment.to_string().into()),
        DeValue::Boolean(_) => Err(wrong_kind(node, "text or a number", "give a value")),
        _ => Err(wrong_kind(node, "text or a number", "give a single value")),
    }
}

pub fn filled<'n>(node: &'n Node, what: &str) -> Read<Cow<'n, str>> {
    Some(text(node)?)
        .filter(|text| !text.trim().is_empty())
        .ok_or_else(|| refuse(node, format!("the {what} is empty"), "fill it in, or leave it out"))
}

pub fn with<T>(node: &Node, parse: impl FnOnce(&str) -> Result<T, InputError>) -> Read<T> {
    parse(&text(node)?).map_err(|error| Problem::at(node, error))
}

pub fn parsed<T: FromStr<Err = InputError>>(node: &Node) -> Read<T> {
    with(node, str::parse)
}

pub fn name<T: FromStr<Err = InputError>>(name: &Name) -> Read<T> {
    name.get_ref().parse().map_err(|error| Problem::at(name, error))
}

pub fn duration(node: &Node) -> Read<Duration> {
    with(node, duration::parse)
}

/// A duration that makes no sense at zero.
pub fn length(node: &Node, key: &str) -> Read<Duration> {
    Some(duration(node)?).filter(|length| !length.is_zero()).ok_or_else(|| {
        refuse(node, format!("`{key}` cannot be 0"), "give a longer time, or leave it out")
    })
}

pub fn time(node: &Node) -> Read<Time> {
    with(node, schedule::parse_time)
}

pub fn whole<T: FromStr + PartialOrd + Display>(
    typed: &str,
    range: RangeInclusive<T>,
) -> Result<T, InputError> {
    let folded = text::fold(typed);
    // Programs that write JSON turn 1 into 1.0.
    let digits = folded.trim().strip_suffix(".0").unwrap_or(folded.trim());
    digits.parse().ok().filter(|number| range.contains(number)).ok_or_else(|| {
        let problem = match digits.parse::<i128>() {
            Ok(_) => "is out of range",
            Err(_) => "is not a whole number",
        };
        InputError::new(format!("{} {problem}", text::quoted(typed))).with_hint(format!(
            "use a whole number from {} to {}",
            range.start(),
            range.end()
        ))
    })
}

pub fn number<T: FromStr + PartialOrd + Display>(node: &Node, range: RangeInclusive<T>) -> Read<T> {
    with(node, |typed| whole(typed, range))
}

pub const POSITIVE: RangeInclusive<NonZeroU32> = NonZeroU32::MIN..=NonZeroU32::MAX;

pub fn switch(node: &Node) -> Read<bool> {
    node.get_ref()
        .as_bool()
        .ok_or_else(|| wrong_kind(node, "`true` or `false`", "write it without quotes"))
}

pub fn table<'n, 'a>(node: &'n Node<'a>, example: &str) -> Read<&'n DeTable<'a>> {
    node.get_ref()
        .as_table()
        .ok_or_else(|| wrong_kind(node, "a table", &format!("write it like {example}")))
}

/// The entries of a list. Any other value is a list of one.
pub fn items<'n, 'a>(node: &'n Node<'a>) -> &'n [Node<'a>] {
    node.get_ref().as_array().map_or(std::slice::from_ref(node), |list| list)
}

/// What follows `scheme://`, if the scheme is one of `schemes`.
fn after_scheme<'t>(url: &'t str, schemes: [&str; 2]) -> Option<&'t str> {
    let (scheme, rest) = url.split_once("://")?;
    schemes.iter().any(|known| known.eq_ignore_ascii_case(scheme)).then_some(rest)
}

pub fn secret_url(node: &Node) -> Read<Secret> {
    let typed = text(node).map_err(Problem::secret)?;
    let url = typed.trim();
    let usable = after_scheme(url, ["https", "http"]).is_some()
        && url
            .parse::<hyper::Uri>()
            .is_ok_and(|url| url.host().is_some_and(|host| !host.is_empty()));
    match usable {
        true => Ok(Secret::new(url)),
        false => {
            let hint = "give the whole address, from `https://`, with no spaces";
            Err(refuse(node, "this is not a web address", hint).secret())
        }
    }
}

pub fn database_url(typed: &str) -> Result<String, InputError> {
    match after_scheme(typed.trim(), ["postgres", "postgresql"]) {
        Some(_) => database_address(typed.trim()).map(|_| typed.trim().into()),
        None => Err(InputError::new("the database is not a PostgreSQL address")
            .with_hint("write it like postgres://user@host/name, or leave it out to use SQLite")),
    }
}

pub fn database_address(url: &str) -> Result<Address, InputError> {
    Address::parse(url, &|name| match name {
        // Under cron or a supervisor these may be unset.
        "USER" => users::current()?.name.into_string().ok(),
        "HOME" => std::env::home_dir()?.into_os_string().into_string().ok(),
        _ => std::env::var(name).ok(),
    })
}

/// A shell may come with options, as in `bash -eu`.
pub fn shell_words(shell: &str) -> Vec<String> {
    let has_options = shell.contains(' ') && !Path::new(shell).exists();
    let words = has_options.then(|| shlex::split(shell)).flatten();
    words.filter(|words| !words.is_empty()).unwrap_or_else(|| vec![shell.to_owned()])
}
