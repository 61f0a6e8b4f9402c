//! The columns of a ledger, and what one row of it means.

use std::num::NonZeroU32;

use offpeak_core::input::InputError;
use offpeak_core::name::{Account, QuotaName, QuotaRef};
use offpeak_core::quota::{Charge, Quotas, Record};
use offpeak_core::text;

use super::when::parse_when;

/// The headings of each column of a [`Row`], as [`key`] spells them. Where a ledger has several,
/// the earliest here wins.
const HEADINGS: [&[&str]; 6] = [
    &["platform", "quota", "プラットフォーム", "投稿先", "媒体"],
    &["account", "アカウント"],
    &[
        "publishedat",
        "postedat",
        "公開日時",
        "投稿日時",
        "公開日",
        "投稿日",
        "timestamp",
        "datetime",
        "date",
        "日時",
        "日付",
    ],
    &["id", "postid", "記事id"],
    &["source", "ソース", "url"],
    &["cost"],
];

/// A heading without its case, width and separators.
fn key(heading: &str) -> String {
    // Folding would take the long-vowel mark for a dash.
    let words: Vec<_> = heading.split('ー').map(text::fold).collect();
    let letters = words.join("ー").to_lowercase();
    letters.replace(|letter: char| letter.is_whitespace() || "_-#\"".contains(letter), "")
}

/// For each column of a [`Row`], its place among `headings`.
pub fn places<'a>(headings: impl Iterator<Item = &'a str>) -> [Option<usize>; 6] {
    let keys: Vec<_> = headings.map(key).collect();
    HEADINGS.map(|names| names.iter().find_map(|name| keys.iter().position(|key| key == name)))
}

/// The cells that matter. One that is absent is empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Row<'a> {
    pub platform: &'a str,
    pub account: &'a str,
    pub published_at: &'a str,
    pub id: &'a str,
    pub source: &'a str,
    pub cost: &'a str,
}

impl<'a> From<[&'a str; 6]> for Row<'a> {
    fn from([platform, account, published_at, id, source, cost]: [&'a str; 6]) -> Self {
        Self { platform, account, published_at, id, source, cost }
    }
}

/// What the command line says about rows.
#[derive(Clone, Debug, Default)]
pub struct Defaults {
    /// For a row that names no platform.
    pub quota: Option<QuotaName>,
    /// For a row that names no account.
    pub account: Option<Account>,
    pub ignore_accounts: bool,
    /// Leaves out a row whose platform is no quota.
    pub skip_unknown: bool,
}

fn filled(cell: &str) -> Option<&str> {
    Some(cell).filter(|cell| !cell.trim().is_empty())
}

/// Also as a spreadsheet or a data frame writes a whole number: `1,600` or `3.0`.
fn parse_cost(cell: &str) -> Result<NonZeroU32, InputError> {
    let whole = cell.strip_suffix(".0").or(cell.strip_suffix(".00")).unwrap_or(cell);
    match whole.split(',').skip(1).all(|thousands| thousands.len() == 3) {
        true => Charge::parse_cost(&whole.replace(',', "")),
        false => Charge::parse_cost(cell),
    }
}

/// A long number that has lost its last digits, such as `1.83E+18`.
fn is_rounded(id: &str) -> bool {
    id.contains("E+") && id.parse::<f64>().is_ok()
}

impl Row<'_> {
    /// `None` for a row that `defaults` leave out.
    pub fn record(
        self,
        quotas: &Quotas,
        defaults: &Defaults,
    ) -> Result<Option<Record>, InputError> {
        if [self.platform, self.account, self.id, self.source]
            .iter()
            .any(|cell| cell.contains('\u{fffd}'))
        {
            return Err(InputError::new("the text is not UTF-8, UTF-16 or Shift_JIS")
                .with_hint("save the file as UTF-8"));
        }
        let quota = match filled(self.platform).map(|platform| quota_named(platform, quotas)) {
            Some(Err(_)) if defaults.skip_unknown => return Ok(None),
            Some(quota) => quota?,
            None => defaults.quota.clone().ok_or_else(|| {
                InputError::new("there is no platform").with_hint("name the quota with --quota")
            })?,
        };
        let account = match filled(self.account) {
            _ if defaults.ignore_accounts => None,
            Some(account) => Some(account.parse()?),
            None => defaults.account.clone(),
        };
        let published_at = filled(self.published_at).ok_or_else(|| {
            InputError::new("there is no published_at")
                .with_hint("fill it in, or delete the row if it was never published")
        })?;
        if is_rounded(self.id) {
            let id = text::quoted(self.id);
            return Err(InputError::new(format!("the id {id} was rounded by a spreadsheet"))
                .with_hint(
                    "format the column as text and fill it in again, or two posts may share an id",
                ));
        }
        Ok(Some(Record {
            to: QuotaRef { quota, account },
            when: Some(parse_when(published_at)?),
            id: filled(self.id).map(str::parse).transpose()?,
            source: filled(self.source).map(str::parse).transpose()?,
            cost: filled(self.cost).map_or(Ok(NonZeroU32::MIN), parse_cost)?,
        }))
    }
}

/// `Qiita` and `ＱＩＩＴＡ` are the quota `qiita`, unless that leaves a choice.
fn quota_named(platform: &str, quotas: &Quotas) -> Result<QuotaName, InputError> {
    let mut name: QuotaName = platform.parse()?;
    if !quotas.rules.contains_key(&name) {
        let plain = |name: &QuotaName| text::fold(name.as_str()).trim().to_lowercase();
        let wanted = plain(&name);
        if let [only] =
            quotas.rules.keys().filter(|known| plain(known) == wanted).collect::<Vec<_>>()[..]
        {
            name = only.clone();
        }
    }
    match quotas.get(&name) {
        Ok(_) => Ok(name),
        Err(InputError { message, hint }) => Err(InputError {
            message,
            hint: hint.map(|hint| format!("{hint} (--skip-unknown leaves such rows out)")),
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cost_is_read_unless_it_could_be_a_fraction() {
        for (cell, cost) in [("3", 3), ("3.0", 3), ("1,600", 1600), ("1,600.00", 1600)] {
            assert_eq!(parse_cost(cell).unwrap().get(), cost);
        }
        for cell in ["1.5", "1,5", "1.000", "0.0"] {
            assert!(parse_cost(cell).is_err(), "{cell}");
        }
    }
}
