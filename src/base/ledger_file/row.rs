//! What one row of a ledger means.

use offpeak_core::model::amount::{Cost, Measure};
use offpeak_core::model::input::InputError;
use offpeak_core::model::name::{Account, QuotaName, QuotaRef};
use offpeak_core::model::text;
use offpeak_core::quota::Record;

use super::Reading;
use super::cell::Cell;
use super::columns::{Column, ColumnIndexes};
use super::status::{self, RowStatus};
use super::when::parse_when;

/// The cells that matter. One that is absent is empty.
#[derive(Clone, Debug, PartialEq)]
pub struct Row<'a> {
    pub platform: &'a str,
    pub account: &'a str,
    pub published_at: &'a str,
    pub id: &'a str,
    pub source: &'a str,
    pub cost: &'a str,
    pub standing: RowStatus,
}

pub enum Meaning {
    Use(Record),
    /// Its platform is no quota, and `--skip-unknown` leaves it out.
    OtherPlatform,
    /// With the column that says so.
    NotPosted(String),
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

/// Also as a spreadsheet or a data frame writes a number: `1,600`, `3.0` or `$1,200.50`.
fn parse_cost(cell: &str, unit: Measure) -> Result<Cost, InputError> {
    let (whole, fraction) = cell.trim().split_once('.').unwrap_or((cell.trim(), "0"));
    let has_thousands = whole.split(',').skip(1).all(|thousands| thousands.len() == 3);
    let whole = if has_thousands { whole.replace(',', "") } else { whole.into() };
    match unit {
        Measure::Usd if !cell.contains('.') => whole.parse().map(Cost::Usd),
        Measure::Usd => format!("{whole}.{fraction}").parse().map(Cost::Usd),
        Measure::Count if matches!(fraction, "0" | "00") => whole.parse(),
        // `1.000` may be one or a thousand.
        Measure::Count => Err(InputError::new(format!("{} is not a cost", text::quoted(cell)))
            .with_hint("write a whole number, or give the quota `unit = \"usd\"`")),
    }
}

/// A long number that has lost its last digits, such as `1.83E+18`.
fn is_rounded(id: &str) -> bool {
    id.contains("E+") && id.parse::<f64>().is_ok()
}

impl<'a> Row<'a> {
    pub(super) const EMPTY: Self = Self {
        platform: "",
        account: "",
        published_at: "",
        id: "",
        source: "",
        cost: "",
        standing: RowStatus::Counts,
    };

    /// `cell` is asked only for places below `width`.
    pub(super) fn new(
        places: &ColumnIndexes,
        width: usize,
        cell: impl Fn(usize) -> Cell<'a>,
        reading: &Reading<'_>,
    ) -> Result<Self, InputError> {
        let statuses = places.status.iter().take_while(|column| column.place < width);
        let statuses = statuses.map(|column| (column, cell(column.place)));
        let cell_or_absent = |place| if place < width { cell(place) } else { Cell::Absent };
        let has_url = places.urls.iter().any(
            |place| matches!(cell_or_absent(*place), Cell::Text(text) if text.contains("://")),
        );
        let mut standing = status::standing(statuses, has_url, &reading.statuses);
        if let (RowStatus::Counts, Some(main)) = (&standing, places.main_status) {
            let column = &places.status[main];
            standing = reading.seen.note(column, cell_or_absent(column.place), &reading.statuses);
        }
        let text = |column| match places.of(column).filter(|place| *place < width).map(&cell) {
            Some(Cell::Text(text)) => Ok(text),
            None | Some(Cell::Absent) => Ok(""),
            Some(_) if matches!(standing, RowStatus::NotPosted(_)) => Ok(""),
            Some(Cell::Switch(_) | Cell::Nested) => {
                Err(InputError::new(format!("its {column} is neither text nor a number"))
                    .with_hint(format!(
                        "name a value inside it with `--column {column}=OUTER.INNER`, \
                         or ignore it with `--column {column}=`"
                    )))
            }
        };
        Ok(Self {
            platform: text(Column::Platform)?,
            account: text(Column::Account)?,
            published_at: text(Column::PublishedAt)?,
            id: text(Column::Id)?,
            source: text(Column::Source)?,
            cost: text(Column::Cost)?,
            standing,
        })
    }

    pub fn meaning(
        self,
        reading: &Reading<'_>,
        defaults: &Defaults,
    ) -> Result<Meaning, InputError> {
        if [self.platform, self.account, self.id, self.source]
            .iter()
            .any(|cell| cell.contains('\u{fffd}'))
        {
            return Err(InputError::new(
                "the row has bytes that are invalid in the file's encoding",
            )
            .with_hint("save the file as UTF-8"));
        }
        let quota = filled(self.platform).map(|platform| reading.quota(platform));
        let is_usable =
            |name| reading.quotas.rules.get(name).is_some_and(|rules| !rules.is_empty());
        if defaults.skip_unknown
            && quota.as_ref().is_some_and(|it| !it.as_ref().is_ok_and(is_usable))
        {
            return Ok(Meaning::OtherPlatform);
        }
        match self.standing {
            RowStatus::Counts => {}
            RowStatus::NotPosted(why) => return Ok(Meaning::NotPosted(why)),
            RowStatus::Unclear(error) => return Err(error),
        }
        let quota = match quota {
            Some(quota) => usable(quota?, reading)?,
            None => defaults.quota.clone().ok_or_else(|| {
                InputError::new("there is no platform").with_hint(
                    "name the quota with --quota, or its column with --column platform=HEADING",
                )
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
        let unit = reading.quotas.unit(&quota);
        Ok(Meaning::Use(Record {
            to: QuotaRef { quota, account },
            when: Some(parse_when(published_at)?),
            id: filled(self.id).map(str::parse).transpose()?,
            source: filled(self.source).map(str::parse).transpose()?,
            cost: filled(self.cost).map_or(Ok(Cost::ONE), |cell| parse_cost(cell, unit))?,
        }))
    }
}

fn usable(name: QuotaName, reading: &Reading<'_>) -> Result<QuotaName, InputError> {
    match reading.quotas.get(&name) {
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
            assert_eq!(parse_cost(cell, Measure::Count).unwrap().whole(), cost);
        }
        for cell in ["1.5", "1,5", "1.000", "0.0"] {
            assert!(parse_cost(cell, Measure::Count).is_err(), "{cell}");
        }
    }
}
