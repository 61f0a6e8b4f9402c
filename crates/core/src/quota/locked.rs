//! One quota under its lock: its rules, its calendar, its accounts and its holds.

use std::time::Duration;

use jiff::civil::{Date, Time};
use jiff::{Timestamp, ToSpan};

use crate::model::amount::Measure;
use crate::model::clock::{after, before};
use crate::model::duration::DAY;
use crate::model::error::CoreResult;
use crate::model::fleet::{Subject, Terms};
use crate::model::input::InputError;
use crate::model::name::{Account, QuotaName, QuotaRef};
use crate::model::period::Calendar;
use crate::model::quota::{Quotas, Rules};
use crate::ports::fleet::Standing;
use crate::ports::ledger::{CardQuery, Hold, Ledger, UseQuery};
use crate::ports::locks::Lock;

pub(super) struct LockedQuota<'a> {
    pub name: QuotaName,
    /// `None` for a quota that was used once and has left the file, and for one whose rules the
    /// other hosts dispute. Its cards are not moved or expired.
    pub rules: Option<&'a Rules>,
    pub calendar: Calendar,
    pub now: Timestamp,
    pub today: Date,
    pub accounts: Vec<Option<Account>>,
    pub holds: Vec<Hold>,
    standing: Standing,
}

impl<'a> LockedQuota<'a> {
    /// Locks all of `names` at once. Each must be in the file, or have been used.
    pub fn open_all(
        tx: &mut dyn Ledger,
        quotas: &'a Quotas,
        names: impl IntoIterator<Item = QuotaName>,
    ) -> CoreResult<Vec<Self>> {
        let mut names: Vec<_> = names.into_iter().collect();
        names.sort();
        names.dedup();
        if names.is_empty() {
            return Ok(Vec::new());
        }
        let now = tx.lock(&names.iter().cloned().map(Lock::Quota).collect::<Vec<_>>())?;
        names.into_iter().map(|name| Self::read(tx, quotas, name, now)).collect()
    }

    /// For settling and reading: the quota may have left the file.
    pub fn open(tx: &mut dyn Ledger, quotas: &'a Quotas, name: &QuotaName) -> CoreResult<Self> {
        let now = tx.lock(&[Lock::Quota(name.clone())])?;
        Self::read(tx, quotas, name.clone(), now)
    }

    /// For spending or booking against `to`.
    pub fn open_for(tx: &mut dyn Ledger, quotas: &'a Quotas, to: &QuotaRef) -> CoreResult<Self> {
        quotas.get(&to.quota)?;
        let locked = Self::open(tx, quotas, &to.quota)?;
        locked.check_form(tx, to)?;
        Ok(locked)
    }

    fn read(
        tx: &mut dyn Ledger,
        quotas: &'a Quotas,
        name: QuotaName,
        now: Timestamp,
    ) -> CoreResult<Self> {
        let known = tx.known(&name)?;
        let rules = match quotas.get_or_agents(&name) {
            Err(error) if known.is_none() => return Err(error.into()),
            rules => rules.ok(),
        };
        let subject = Subject::Quota(name.clone());
        let standing = match rules.filter(|rules| !rules.is_empty()) {
            Some(rules) => Standing::read(tx, &subject, &Terms::Rules(rules.clone()))?,
            None => Standing::Agreed,
        };
        let rules = rules.filter(|_| !matches!(standing, Standing::Disputed(_)));
        let (kept_zone, mut accounts) = match known {
            Some(known) => (known.zone, known.accounts),
            None => (quotas.zone.clone(), Vec::new()),
        };
        accounts.sort();
        let calendar =
            rules.map_or_else(|| Calendar::new(kept_zone.clone()), |it| it.calendar(&kept_zone));
        let (today, holds) = (calendar.date_of(now), tx.holds(&name)?);
        Ok(Self { name, rules, calendar, now, today, accounts, holds, standing })
    }

    /// A quota is used always with an account or never, so that two spellings cannot double a
    /// limit. A spelling under which nothing counts any more does not bind.
    pub fn check_form(&self, tx: &mut dyn Ledger, to: &QuotaRef) -> CoreResult<()> {
        let own = Terms::Rules(self.rules.cloned().unwrap_or_default());
        self.standing.require(tx, &Subject::Quota(self.name.clone()), own)?;
        for other in self.refs().filter(|other| other.account.is_some() != to.account.is_some()) {
            if !tx.uses(&other, UseQuery::LastBefore(Timestamp::MAX))?.is_empty()
                || !tx.cards(&other, CardQuery::Open)?.is_empty()
            {
                return Err(mixed_forms(&other).into());
            }
        }
        Ok(())
    }

    pub fn unit(&self) -> Measure {
        self.rules.map(|rules| rules.unit).unwrap_or_default()
    }

    /// Every account that has been used.
    pub fn refs(&self) -> impl Iterator<Item = QuotaRef> {
        let to = |account: &Option<Account>| QuotaRef {
            quota: self.name.clone(),
            account: account.clone(),
        };
        self.accounts.iter().map(to)
    }

    /// The account that `source` names, or every one if it names none.
    pub fn refs_of(&self, source: &QuotaRef) -> Vec<QuotaRef> {
        match source.account {
            Some(_) => vec![source.clone()],
            None => self.refs().collect(),
        }
    }

    /// The end of the hold on `to`, if one is in force.
    pub fn held_until(&self, to: &QuotaRef) -> Option<Timestamp> {
        let applies = |hold: &&Hold| hold.on.account.is_none() || hold.on == *to;
        let ends = self.holds.iter().filter(applies).map(|hold| self.end_of(hold));
        ends.max().filter(|until| *until > self.now)
    }

    /// The last instant within `length` of `from`. Whole days are dates, however long each is.
    pub fn within(&self, from: Timestamp, length: Duration) -> Timestamp {
        let days = length.as_secs() / DAY.as_secs();
        if days == 0 || length != DAY * days as u32 {
            return after(from, length);
        }
        let civil = self.calendar.zone.civil(from).saturating_add((days as i64).days());
        self.calendar.zone.first_instant(civil)
    }

    /// How far back from `at` the `rules` count use.
    pub fn sight(&self, rules: &Rules, at: Timestamp) -> Timestamp {
        let periods = rules.per.keys().map(|unit| self.calendar.period(*unit, at).start);
        periods.fold(before(at, rules.reach()), Timestamp::min)
    }

    pub fn last_instant_of(&self, date: Date) -> Timestamp {
        let next = self.calendar.start_of(date.saturating_add(1.day()));
        before(next, Duration::from_micros(1))
    }

    /// When the quota's clock shows `time`, so many days from the date that it shows now.
    pub fn showing(&self, time: Time, days: i8) -> Timestamp {
        let zone = &self.calendar.zone;
        zone.first_instant(zone.date(self.now).saturating_add(days.days()).to_datetime(time))
    }

    /// An instant for a sentence.
    pub fn brief(&self, instant: Timestamp) -> String {
        self.calendar.zone.brief(instant, self.now)
    }
}

/// The error for a use that is spelt unlike `earlier`.
pub(super) fn mixed_forms(earlier: &QuotaRef) -> InputError {
    let quota = &earlier.quota;
    match earlier.account {
        Some(_) => InputError::new(format!("the quota `{quota}` is counted per account"))
            .with_hint(format!("name the account, as in `{earlier}`")),
        None => InputError::new(format!("the quota `{quota}` is counted without accounts"))
            .with_hint(format!("write `{quota}` alone, or give each account a quota of its own")),
    }
}
