//! What the command line says about a ledger's columns and rows.

use std::cell::Cell;
use std::collections::HashMap;

use offpeak_core::model::input::InputError;
use offpeak_core::model::name::QuotaName;
use offpeak_core::model::quota::Quotas;
use offpeak_core::model::text::{self, label};

use super::columns::{Column, ColumnIndexes, NamedColumn};
use super::status::{SeenStatuses, StatusWord};

pub struct Reading<'q> {
    pub(super) quotas: &'q Quotas,
    pub(super) columns: Vec<NamedColumn>,
    pub(super) statuses: Vec<StatusWord>,
    pub(super) seen: SeenStatuses,
    /// Each quota by its [`plain`] name; `None` where two share one.
    platforms: HashMap<String, Option<&'q QuotaName>>,
    /// For each of `columns`, whether some row had it.
    found: Vec<Cell<bool>>,
}

fn plain(name: &str) -> String {
    text::fold(name).trim().trim_end_matches(['.', ',', ';', '。', '、']).to_lowercase()
}

impl<'q> Reading<'q> {
    pub fn new(quotas: &'q Quotas, columns: Vec<NamedColumn>, statuses: Vec<StatusWord>) -> Self {
        let mut platforms = HashMap::new();
        for name in quotas.rules.keys() {
            platforms.entry(plain(name.as_str())).and_modify(|it| *it = None).or_insert(Some(name));
        }
        let found = columns.iter().map(|named| Cell::new(named.heading.is_empty())).collect();
        Self { quotas, columns, statuses, seen: SeenStatuses::default(), platforms, found }
    }

    /// `Qiita.` and `ＱＩＩＴＡ` are the quota `qiita`, unless that leaves a choice.
    pub(super) fn quota(&self, platform: &str) -> Result<QuotaName, InputError> {
        let name: QuotaName = platform.parse()?;
        if self.quotas.rules.contains_key(&name) {
            return Ok(name);
        }
        Ok(self.platforms.get(&plain(name.as_str())).copied().flatten().cloned().unwrap_or(name))
    }

    pub(super) fn is_platform(&self, name: &str) -> bool {
        self.platforms.contains_key(&plain(name))
    }

    /// `qiita.com` and `https://qiita.com/` are the platform `qiita`, if that is a quota.
    pub(super) fn without_domain<'p>(&self, platform: &'p str) -> &'p str {
        let host = platform.trim().rsplit("://").next().unwrap_or_default().trim_end_matches('/');
        let labels = host.strip_prefix("www.").unwrap_or(host).rsplit_once('.');
        let name = labels.map(|(name, _)| name).filter(|name| self.is_platform(name));
        name.filter(|_| !self.is_platform(platform)).unwrap_or(platform)
    }

    pub(super) fn is_named(&self, column: Column) -> bool {
        self.columns.iter().any(|named| named.column == column && !named.heading.is_empty())
    }

    /// Whether some column is to be read from `heading`.
    pub(super) fn names(&self, heading: &str) -> bool {
        self.columns.iter().any(|named| label::key(&named.heading) == label::key(heading))
    }

    pub(super) fn note_found(&self, places: &ColumnIndexes) {
        for (named, found) in self.columns.iter().zip(&self.found) {
            found.update(|found| found || places.of(named.column).is_some());
        }
    }

    /// Once the file is read: a typo in `--column` must not be taken for a column that is empty.
    pub fn never_found(&self) -> Option<&NamedColumn> {
        self.columns.iter().zip(&self.found).find(|(_, found)| !found.get()).map(|(named, _)| named)
    }
}
