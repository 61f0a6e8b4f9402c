//! The user's own keys in the quota file that were probably meant to limit something.

use offpeak_core::advice::{Kind, Warning};
use offpeak_core::model::amount::Measure;
use offpeak_core::model::text::json::{self, RawValue};
use offpeak_core::model::text::{self, label};

use crate::config::quota_keys;

const ON: &str = "enabled enable active allowed 有効";
const OFF: &str = "disabled disable inactive paused suspended stopped blocked banned archived \
    deleted 無効 停止 停止中 一時停止 休止";
const STATUS: &str = "status state 状態 ステータス";

const GAP_WORDS: &str = "interval gap cooldown spacing delay between 間隔";
const LIMIT_WORDS: &str = "limit limits max maximum cap quota rate ratelimit throttle budget burst \
    per perday daily hourly weekly monthly rolling 上限 制限";
/// A limit on one of these is not a limit on use over time.
const SIZE_WORDS: &str = "length len chars characters words size bytes kb mb tags hashtags images \
    media title retries retry attempts page width height note comment";

/// Whether an entry such as `"enabled": false` says that its quota is not to be used.
pub fn switches_off(name: &str, value: &RawValue) -> bool {
    let Some(value) = json::scalar(value) else { return false };
    let (name, value) = (label::key(name), label::key(&value));
    let (subject, says) = (label::subject(&name), label::yes_or_no(&value));
    if label::is_in(subject, OFF) {
        return says == Some(true);
    }
    let is_off_word = value == "off" || label::is_in(&value, OFF);
    // As a status, 0 is as often a success.
    label::is_in(subject, STATUS) && is_off_word
        || label::is_in(subject, ON) && (is_off_word || says == Some(false))
}

pub fn is_our_unit(value: &RawValue) -> bool {
    json::scalar(value).is_some_and(|word| word.parse::<Measure>().is_ok())
}

/// The warning for a key that is not ours, unless it is harmless. It never quotes the value.
pub fn ignored_limit(name: &str, value: &RawValue, place: &str) -> Option<Warning> {
    const LEVELS: u8 = 3;
    let ours = || quota_keys::KEYS.iter().map(|key| key.name);
    let hint = match text::closest(name, ours()) {
        Some(meant) if meant == name => "move it into each quota that it is for".into(),
        Some(meant) => format!("did you mean `{meant}`?"),
        None if !looks_like_limit(name, value, LEVELS) => return None,
        None if has_word(name, GAP_WORDS) => {
            r#"for a least time between uses, give the quota a `min_gap`, such as "2h""#.into()
        }
        None => format!("a quota's own keys are {}", ours().collect::<Vec<_>>().join(", ")),
    };
    let message = format!("the quota file's key {} {place} is ignored", text::quoted(name));
    Some(Warning::new(Kind::Spelling, message, hint))
}

/// Japanese has no spaces to find a word by.
fn has_word(name: &str, list: &str) -> bool {
    label::words(name).iter().any(|word| label::is_in(word, list))
        || list.split_ascii_whitespace().any(|word| !word.is_ascii() && name.contains(word))
}

fn looks_like_limit(name: &str, value: &RawValue, levels: u8) -> bool {
    if name.starts_with(['_', '$']) || has_word(name, SIZE_WORDS) || levels == 0 {
        return false;
    }
    let is_named_so = has_word(name, LIMIT_WORDS) || has_word(name, GAP_WORDS);
    if let Some(text) = json::scalar(value) {
        return is_named_so && text.starts_with(char::is_numeric);
    }
    let entries = json::entries(value).unwrap_or_default();
    let items = json::items(value).unwrap_or_default();
    is_named_so && entries.len() + items.len() > 0
        || entries.iter().any(|entry| looks_like_limit(&entry.name, entry.value, levels - 1))
        || items.iter().any(|item| looks_like_limit("", item, levels - 1))
}
