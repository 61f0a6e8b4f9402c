//! A quota as it is written.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;
use std::time::Duration;

use jiff::civil::Time;
use serde::{Deserialize, Serialize};

use crate::model::agent::{Client, Share};
use crate::model::amount::{Cost, Measure, Usd};
use crate::model::duration::{self, DAY};
use crate::model::input::InputError;
use crate::model::name::{QuotaName, QuotaRef};
use crate::model::period::{Calendar, Unit, WeekStart};
use crate::model::text;
use crate::model::zone::Zone;

pub const DEFAULT_HORIZON: Duration = Duration::from_secs(90 * 86_400);

/// One quota as written. Absent keys are `None` or empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rules {
    /// What every limit here is measured in.
    #[serde(default)]
    pub unit: Measure,
    pub per: BTreeMap<Unit, u64>,
    #[serde(deserialize_with = "one_or_more")]
    pub rolling: Vec<Rolling>,
    pub min_gap: Option<Duration>,
    pub headroom: Option<Headroom>,
    pub horizon: Option<Duration>,
    pub timezone: Option<Zone>,
    pub day_starts: Option<Time>,
    pub week_starts: Option<WeekStart>,
    pub month_starts: Option<i8>,
    /// For an agent's quota: how much of each of its allowances jobs may use.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_share: Option<Share>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rolling {
    pub limit: u64,
    pub within: Duration,
}

/// Release 0.1.0 stored one rule, or null.
fn one_or_more<'de, D: serde::Deserializer<'de>>(stored: D) -> Result<Vec<Rolling>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Stored {
        List(Vec<Rolling>),
        One(Option<Rolling>),
    }
    Ok(match Stored::deserialize(stored)? {
        Stored::List(rules) => rules,
        Stored::One(rule) => Vec::from_iter(rule),
    })
}

impl Rules {
    /// Whether nothing here limits anything.
    pub fn is_empty(&self) -> bool {
        self.per.is_empty() && self.rolling.is_empty() && self.min_gap.is_none()
    }

    /// `zone` serves if the rules name none.
    pub fn calendar(&self, zone: &Zone) -> Calendar {
        Calendar {
            zone: self.timezone.as_ref().unwrap_or(zone).clone(),
            day_starts: self.day_starts.unwrap_or_default(),
            week_starts: self.week_starts,
            month_starts: self.month_starts,
        }
    }

    /// Where its periods begin, if that is not the usual: `, days from 04:00, weeks from Sun`.
    pub fn period_starts(&self) -> String {
        let starts = [
            self.day_starts.map(|time| format!(", days from {}", time.strftime("%H:%M"))),
            self.week_starts.map(|start| format!(", weeks from {start}")),
            self.month_starts.map(|day| format!(", months from day {day}")),
        ];
        starts.into_iter().flatten().collect()
    }

    /// What may be spent of `limit`, after headroom.
    pub fn usable(&self, limit: u64) -> u64 {
        limit - self.headroom.map_or(0, |headroom| headroom.kept_of(limit))
    }

    /// The most use that the rules let through in an average day, after headroom.
    pub fn daily_capacity(&self) -> Option<f64> {
        let times_a_day = |length: Duration| DAY.as_secs_f64() / length.as_secs_f64();
        let calendar = self.per.iter().map(|(unit, limit)| {
            let limit = self.usable(*limit) as f64;
            match unit {
                Unit::Minute => limit * 1440.0,
                Unit::Hour => limit * 24.0,
                Unit::Day => limit,
                Unit::Week => limit / 7.0,
                Unit::Month => limit * 12.0 / 365.25,
            }
        });
        let rolling = self
            .rolling
            .iter()
            .map(|rule| self.usable(rule.limit) as f64 * times_a_day(rule.within));
        let rates = calendar.chain(rolling).chain(self.min_gap.map(times_a_day));
        rates.filter(|rate| rate.is_finite()).min_by(f64::total_cmp)
    }

    pub(crate) fn horizon(&self) -> Duration {
        self.horizon.unwrap_or(DEFAULT_HORIZON)
    }

    /// How far `rolling` and `min_gap` look to either side of an instant.
    pub fn reach(&self) -> Duration {
        self.rolling.iter().map(|rule| rule.within).chain(self.min_gap).max().unwrap_or_default()
    }

    /// Whether the time of day matters, and not the date alone.
    pub(crate) fn spaces_use(&self) -> bool {
        let splits_a_day = |unit: &Unit| match unit {
            Unit::Week => self.week_starts.is_some_and(|start| start.time.is_some()),
            unit => *unit < Unit::Day,
        };
        !self.reach().is_zero() || self.per.keys().any(splits_a_day)
    }
}

impl fmt::Display for Rules {
    /// `45 per day, 10m apart (10% kept back)`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let usable = |limit| self.unit.show(self.usable(limit));
        let calendar =
            self.per.iter().map(|(unit, limit)| format!("{} per {unit}", usable(*limit)));
        let rolling = (self.rolling.iter())
            .map(|rule| format!("{} in any {}", usable(rule.limit), span(rule.within)));
        let gap = self.min_gap.map(|gap| format!("{} apart", span(gap)));
        let share = self.max_share.map(|share| format!("{share} of each allowance"));
        let rules = Vec::from_iter(calendar.chain(rolling).chain(gap).chain(share)).join(", ");
        f.write_str(if rules.is_empty() { "no limit" } else { &rules })?;
        match self.headroom {
            Some(Headroom::Count(kept)) => write!(f, " ({} kept back)", self.unit.show(kept)),
            Some(share) => write!(f, " ({share} kept back)"),
            None => Ok(()),
        }
    }
}

/// A rule's length of time. Providers say `24h`, since `1d` sounds like a date.
pub(crate) fn span(length: Duration) -> String {
    if length == DAY { "24h".into() } else { duration::exact(length) }
}

/// The part of each limit that is left unspent: `10%` or a count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Headroom {
    /// In hundredths of a percent.
    Share(u16),
    /// In the quota's measure.
    Count(u64),
}

impl Headroom {
    /// Rounded down, and never the whole limit: a limit of 1 stays 1.
    fn kept_of(self, limit: u64) -> u64 {
        let kept = match self {
            Self::Share(share) => (u128::from(limit) * u128::from(share) / 10_000) as u64,
            Self::Count(count) => count,
        };
        kept.min(limit.saturating_sub(1))
    }
}

fn digits<N: FromStr>(text: &str) -> Option<N> {
    text.bytes().all(|byte| byte.is_ascii_digit()).then(|| text.parse().ok())?
}

impl FromStr for Headroom {
    type Err = InputError;

    fn from_str(typed: &str) -> Result<Self, InputError> {
        let folded = text::fold(typed);
        let share = |percent: &str| {
            let (whole, fraction) = percent.split_once('.').unwrap_or((percent, ""));
            let whole = digits::<u16>(whole).filter(|whole| *whole < 100 && fraction.len() <= 2)?;
            Some(Self::Share(whole * 100 + digits::<u16>(&format!("{fraction:0<2}"))?))
        };
        let headroom = match folded.trim().strip_suffix('%') {
            Some(percent) => share(percent.trim_end()),
            None => digits(folded.trim()).map(Self::Count),
        };
        headroom.ok_or_else(|| {
            InputError::new(format!("{} is not a headroom", text::quoted(typed)))
                .with_hint("write a share below 100%, like \"10%\", or a count, like 5")
        })
    }
}

impl fmt::Display for Headroom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Share(share) => write!(f, "{}%", f64::from(*share) / 100.0),
            Self::Count(count) => write!(f, "{count}"),
        }
    }
}

crate::serde_as_text!(Headroom);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Quotas {
    pub rules: BTreeMap<QuotaName, Rules>,
    /// The zone that a quota which names none takes, and keeps, when it is first used.
    pub zone: Zone,
}

impl Default for Quotas {
    fn default() -> Self {
        Self { rules: BTreeMap::new(), zone: Zone::utc() }
    }
}

impl Quotas {
    /// Refuses an unknown quota (with a suggestion) and one with no rule.
    pub fn get(&self, name: &QuotaName) -> Result<&Rules, InputError> {
        let quoted = || text::quoted(name.as_str());
        let Some(rules) = self.rules.get(name) else {
            let names = self.rules.keys().map(QuotaName::as_str);
            let hint = match text::closest(name.as_str(), names) {
                Some(meant) => format!("did you mean {}?", text::quoted(meant)),
                None => format!("add [quotas.{name}] to the jobs file, or give --quota-file"),
            };
            return Err(InputError::new(format!("unknown quota {}", quoted())).with_hint(hint));
        };
        if rules.is_empty() {
            return Err(InputError::new(format!("the quota {} has no rule", quoted()))
                .with_hint("give it a limit, such as per_day, rolling or min_gap"));
        }
        Ok(rules)
    }

    /// As [`Self::get`], for a hold or a report. An agent's quota needs no table and no rule.
    pub fn get_or_agents(&self, name: &QuotaName) -> Result<&Rules, InputError> {
        static NO_RULES: LazyLock<Rules> = LazyLock::new(Rules::default);
        match Client::of_quota(name) {
            Some(_) => Ok(self.rules.get(name).unwrap_or(&NO_RULES)),
            None => self.get(name),
        }
    }

    pub fn unit(&self, name: &QuotaName) -> Measure {
        self.rules.get(name).map(|rules| rules.unit).unwrap_or_default()
    }

    /// `cost` in the measure of the quota `name`. Refuses a fraction of a count.
    pub fn cost(&self, name: &QuotaName, cost: Cost) -> Result<Cost, InputError> {
        self.unit(name).cost(cost).ok_or_else(|| {
            let (name, typed) = (text::quoted(name.as_str()), cost.amount().to_f64());
            InputError::new(format!(
                "`{typed}` is not a cost for the quota {name}, which counts uses"
            ))
            .with_hint("write a whole number, or give the quota `unit = \"usd\"`")
        })
    }

    /// What `charges` take of `to`, in its measure.
    pub fn cost_to(&self, charges: &[Charge], to: &QuotaRef) -> u64 {
        let (unit, charged) = (self.unit(&to.quota), charges.iter().filter(|it| it.to == *to));
        charged.map(|charge| unit.of(charge.cost)).sum()
    }

    /// The most that a run may spend and stay within what `charges` reserve of each `usd` quota.
    pub fn reservation(&self, charges: &[Charge]) -> Option<Usd> {
        let money = charges.iter().filter(|charge| self.unit(&charge.to.quota) == Measure::Usd);
        money.map(|charge| Usd::from_millionths(self.cost_to(charges, &charge.to))).min()
    }
}

/// `a`, `b/acct`, `a=3`, `budget=0.50`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Charge {
    pub to: QuotaRef,
    pub cost: Cost,
}

impl FromStr for Charge {
    type Err = InputError;

    fn from_str(typed: &str) -> Result<Self, InputError> {
        Ok(match typed.rsplit_once('=') {
            Some((to, cost)) => Self { to: to.trim().parse()?, cost: cost.parse()? },
            None => Self { to: typed.parse()?, cost: Cost::ONE },
        })
    }
}

impl fmt::Display for Charge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.cost {
            Cost::ONE => write!(f, "{}", self.to),
            cost => write!(f, "{}={}", self.to, cost.amount().plain()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::duration::HOUR;

    #[test]
    fn headroom_rounds_down_and_never_takes_the_last() {
        for (headroom, limit, usable) in [
            ("10%", 50, 45),
            ("10%", 1, 1),
            ("10%", 19, 18),
            ("１２．５ ％", 80, 70),
            ("99.99%", u64::MAX, 1_844_674_407_370_956),
            ("5", 50, 45),
            ("5", 3, 1),
            ("5", 0, 0),
        ] {
            let rules = Rules { headroom: Some(headroom.parse().unwrap()), ..Rules::default() };
            assert_eq!(rules.usable(limit), usable, "{headroom} of {limit}");
        }
    }

    #[test]
    fn headroom_is_written_as_it_is_read() {
        for text in ["10%", "0.07%", "12.5%", "0%", "7"] {
            assert_eq!(text.parse::<Headroom>().unwrap().to_string(), text);
        }
        for text in ["", "%", "100%", "-1", "+1", "0.1", "1.234%", "ten"] {
            assert!(text.parse::<Headroom>().is_err(), "{text}");
        }
    }

    #[test]
    fn the_tightest_rule_sets_the_daily_capacity() {
        let mut rules = Rules::default();
        assert_eq!(rules.daily_capacity(), None);
        rules.min_gap = Some(HOUR);
        assert_eq!(rules.daily_capacity(), Some(24.0));
        rules.rolling = vec![Rolling { limit: 10, within: 2 * DAY }];
        assert_eq!(rules.daily_capacity(), Some(5.0));
        rules.per.insert(Unit::Week, 7);
        assert_eq!(rules.daily_capacity(), Some(1.0));
        assert_eq!(rules.to_string(), "7 per week, 10 in any 2d, 1h apart");
    }

    #[test]
    fn the_rules_that_release_0_1_0_stored_are_read() {
        let read = |rolling: &str| {
            let stored = format!(r#"{{"per": {{}}, "rolling": {rolling}, "min_gap": null}}"#);
            serde_json::from_str::<Rules>(&stored).unwrap()
        };
        assert_eq!(read("null"), Rules::default());
        let one = read(r#"{"limit": 2, "within": {"secs": 3600, "nanos": 0}}"#);
        assert_eq!(one.rolling, [Rolling { limit: 2, within: HOUR }]);
        assert_eq!(read(&serde_json::to_string(&one.rolling).unwrap()), one);
    }

    #[test]
    fn a_charge_may_carry_a_cost() {
        assert_eq!("b/@Me=08".parse::<Charge>().unwrap().to_string(), "b/me=8");
        for text in ["a=0", "a=", "a=-1", "a=1,5", "=3", "a=99999999999"] {
            assert!(text.parse::<Charge>().is_err(), "{text}");
        }
    }
}
