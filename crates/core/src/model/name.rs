//! Names and ids: any Unicode text without control characters, compared in NFC.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use unicode_normalization::UnicodeNormalization;

use crate::model::input::InputError;
use crate::model::text;

pub const MAX_NAME_BYTES: usize = 256;

fn checked(typed: &str, what: &str, forbidden: &[char]) -> Result<Arc<str>, InputError> {
    let refuse = |problem: String, hint: String| {
        Err(InputError::new(format!("the {what} {} {problem}", text::quoted(typed)))
            .with_hint(hint))
    };
    let name: Arc<str> = match typed.is_ascii() {
        true => typed.into(),
        false => typed.nfc().collect::<String>().into(),
    };
    if name.trim().is_empty() {
        return refuse("is empty".into(), "give it at least one letter".into());
    }
    if name.len() > MAX_NAME_BYTES {
        let hint = format!("shorten it to {MAX_NAME_BYTES} bytes");
        return refuse(format!("is {} bytes long", name.len()), hint);
    }
    if name.contains(char::is_control) {
        return refuse("holds a control character".into(), "remove it".into());
    }
    if let Some(letter) = name.chars().find(|letter| forbidden.contains(letter)) {
        return refuse(format!("holds `{letter}`"), "use `-` in its place".into());
    }
    Ok(name)
}

macro_rules! name_type {
    ($(#[$meta:meta])* $name:ident, $read:expr) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(Arc<str>);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $name {
            type Err = InputError;

            fn from_str(typed: &str) -> Result<Self, InputError> {
                $read(typed).map(Self)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }

        crate::serde_as_text!($name);
    };
}

name_type!(JobName, |typed| checked(typed, "job name", &[]));
name_type!(PoolName, |typed| checked(typed, "pool name", &['/', '=']));
name_type!(QuotaName, |typed| checked(typed, "quota name", &['/', '=']));
name_type!(CardId, |typed| checked(typed, "id", &[]));
name_type!(
    /// The caller's own name for a queued run, which is unique within its job.
    QueueId,
    |typed| checked(typed, "id", &[])
);
name_type!(
    /// One of the machines that share a store.
    HostName,
    |typed| checked(typed, "host name", &[])
);
name_type!(
    /// Kept in lower case, half width and without a leading `@`, so that two spellings cannot
    /// double a limit.
    Account,
    |typed: &str| {
        let bare = typed.trim_start_matches(|letter: char| "@＠".contains(letter) || letter.is_whitespace());
        let narrow: String = bare.trim_end().chars().map(half_width).collect();
        checked(&narrow.to_lowercase(), "account", &[])
    }
);

/// `ｍ` as `m`. Other letters stay as they are.
fn half_width(letter: char) -> char {
    match letter {
        '！'..='～' => char::from((u32::from(letter) - u32::from('！')) as u8 + b'!'),
        other => other,
    }
}

/// `NAME` or `NAME/ACCOUNT`: what use is counted against.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct QuotaRef {
    pub quota: QuotaName,
    pub account: Option<Account>,
}

impl QuotaRef {
    /// Whether it names `to`. A bare name stands for every account.
    pub fn covers(&self, to: &Self) -> bool {
        self.quota == to.quota && (self.account.is_none() || self.account == to.account)
    }

    /// Reads a list, or the single name that release 0.1.0 saved.
    pub(crate) fn list<'de, D: serde::Deserializer<'de>>(saved: D) -> Result<Vec<Self>, D::Error> {
        #[derive(serde::Deserialize)]
        #[serde(untagged)]
        enum Saved {
            List(Vec<QuotaRef>),
            One(Option<QuotaRef>),
        }
        Ok(match serde::Deserialize::deserialize(saved)? {
            Saved::List(list) => list,
            Saved::One(one) => Vec::from_iter(one),
        })
    }
}

impl FromStr for QuotaRef {
    type Err = InputError;

    fn from_str(typed: &str) -> Result<Self, InputError> {
        Ok(match typed.split_once('/') {
            Some((quota, account)) => {
                Self { quota: quota.parse()?, account: Some(account.parse()?) }
            }
            None => Self { quota: typed.parse()?, account: None },
        })
    }
}

impl fmt::Display for QuotaRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.account {
            Some(account) => write!(f, "{}/{account}", self.quota),
            None => write!(f, "{}", self.quota),
        }
    }
}

crate::serde_as_text!(QuotaRef);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_compare_in_nfc() {
        assert_eq!("か\u{3099}".parse::<JobName>(), "が".parse::<JobName>());
    }

    #[test]
    fn bad_names_are_refused() {
        for typed in ["", " ", "a\nb", &"x".repeat(257)] {
            assert!(typed.parse::<JobName>().is_err(), "{typed:?}");
        }
        assert!("a/b".parse::<PoolName>().is_err());
        assert!("a=b".parse::<QuotaName>().is_err());
        assert!("../a/b".parse::<JobName>().is_ok());
    }

    #[test]
    fn accounts_ignore_case_and_a_leading_at() {
        assert_eq!("x/@Alice".parse::<QuotaRef>(), "x/alice".parse::<QuotaRef>());
        assert_eq!("x/＠Ａlice１".parse::<QuotaRef>(), "x/alice1".parse::<QuotaRef>());
        assert!("x/@".parse::<QuotaRef>().is_err());
    }
}
