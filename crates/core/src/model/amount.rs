//! Money, costs, and the measure in which a quota counts. No float is ever added or compared.

use std::fmt;
use std::iter::Sum;
use std::num::NonZeroU32;
use std::ops::Add;
use std::str::FromStr;

use serde::{Deserialize, Serialize, Serializer};

use crate::model::input::InputError;
use crate::model::text;

const MILLION: u64 = 1_000_000;

/// US dollars, to a millionth.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Usd(u64);

impl Usd {
    pub const ZERO: Self = Self(0);
    /// The most that can be typed. Sums of such amounts stay exact in a store and in JSON.
    const MOST: Self = Self(1_000_000_000 * MILLION);

    pub const fn from_millionths(millionths: u64) -> Self {
        Self(millionths)
    }

    pub fn millionths(self) -> u64 {
        self.0
    }

    /// A figure that a program reported. `None` if it is negative or out of range.
    pub fn from_dollars(dollars: f64) -> Option<Self> {
        millionths_of(&format!("{dollars:e}")).map(Self).filter(|usd| *usd <= Self::MOST)
    }

    /// For JSON, where it is written with the digits of [`Self::decimal`].
    pub fn dollars(self) -> f64 {
        self.0 as f64 / MILLION as f64
    }

    /// `12.50` or `0.0125`.
    pub fn decimal(self) -> String {
        let fraction = format!("{:06}", self.0 % MILLION);
        format!("{}.{:0<2}", self.0 / MILLION, fraction.trim_end_matches('0'))
    }

    pub fn saturating_sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

/// Reads `12`, `12.50`, `.5` or `1.25e-3`, to the nearest millionth.
fn millionths_of(number: &str) -> Option<u64> {
    let (mantissa, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = [whole, fraction].concat().into_bytes();
    if digits.is_empty() || !digits.iter().all(u8::is_ascii_digit) {
        return None;
    }
    let digit = |place: i64| {
        let written = usize::try_from(place).ok().and_then(|place| digits.get(place));
        written.map_or(0, |digit| u64::from(digit - b'0'))
    };
    let places = whole.len() as i64 + i64::from(exponent.parse::<i16>().ok()?) + 6;
    let kept = (0..places).try_fold(0_u64, |sum, at| sum.checked_mul(10)?.checked_add(digit(at)));
    kept?.checked_add((digit(places) >= 5).into())
}

impl FromStr for Usd {
    type Err = InputError;

    fn from_str(typed: &str) -> Result<Self, InputError> {
        let folded = text::fold(typed);
        let number = folded.trim().strip_prefix('$').unwrap_or(folded.trim());
        millionths_of(number).map(Self).filter(|usd| *usd <= Self::MOST).ok_or_else(|| {
            InputError::new(format!("{} is not an amount of dollars", text::quoted(typed)))
                .with_hint("write it like 12.50, from 0 to 1000000000, with no commas")
        })
    }
}

impl fmt::Display for Usd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "${}", self.decimal())
    }
}

crate::serde_as_text!(Usd);

impl Add for Usd {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Sum for Usd {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, Add::add)
    }
}

/// What one use takes of a quota. A count of 1 is worth a dollar, so use that is already stored
/// keeps its meaning when a quota's `unit` is edited.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Cost {
    Count(NonZeroU32),
    Usd(Usd),
}

impl Cost {
    pub const ONE: Self = Self::Count(NonZeroU32::MIN);

    /// As a count, rounded up.
    pub fn whole(self) -> u64 {
        self.usd().0.div_ceil(MILLION).max(1)
    }

    pub fn usd(self) -> Usd {
        match self {
            Self::Count(count) => Usd(u64::from(count.get()) * MILLION),
            Self::Usd(usd) => usd,
        }
    }

    pub fn is_money(self) -> bool {
        matches!(self, Self::Usd(_))
    }

    pub fn amount(self) -> Amount {
        let unit = if self.is_money() { Measure::Usd } else { Measure::Count };
        unit.show(unit.of(self))
    }
}

impl Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        match (self, other) {
            (Self::Count(one), Self::Count(other)) => Self::Count(one.saturating_add(other.get())),
            _ => Self::Usd(self.usd() + other.usd()),
        }
    }
}

impl FromStr for Cost {
    type Err = InputError;

    /// Whether a fraction will do depends on the quota: see [`Measure::cost`].
    fn from_str(typed: &str) -> Result<Self, InputError> {
        let folded = text::fold(typed);
        let cost = match folded.trim().bytes().all(|byte| byte.is_ascii_digit()) {
            true => folded.trim().parse().ok().map(Self::Count),
            false => typed.parse().ok().filter(|usd| *usd > Usd::ZERO).map(Self::Usd),
        };
        cost.ok_or_else(|| {
            InputError::new(format!("{} is not a cost", text::quoted(typed))).with_hint(format!(
                "write a whole number from 1 to {}, or for a `usd` quota an amount like 0.50",
                u32::MAX
            ))
        })
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.amount().fmt(f)
    }
}

crate::word_enum! {
    /// What the figures of a quota stand for: uses, or millionths of a dollar.
    #[derive(Default)]
    pub enum Measure ("a unit") {
        #[default]
        Count = "count",
        Usd = "usd",
    }
}

impl Measure {
    /// The figure that `cost` adds to a quota of this measure.
    pub fn of(self, cost: Cost) -> u64 {
        match self {
            Self::Count => cost.whole(),
            Self::Usd => cost.usd().0,
        }
    }

    /// `cost` as it is stored for a quota of this measure. `None` for a fraction of a count.
    pub fn cost(self, cost: Cost) -> Option<Cost> {
        let usd = cost.usd();
        match self {
            Self::Usd => Some(Cost::Usd(usd)),
            Self::Count if !usd.0.is_multiple_of(MILLION) => None,
            Self::Count => NonZeroU32::new((usd.0 / MILLION).try_into().ok()?).map(Cost::Count),
        }
    }

    pub fn show(self, figure: u64) -> Amount {
        Amount { unit: self, figure }
    }
}

/// A figure with its measure: `3` or `$1.50` in text, and a plain number in JSON.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Amount {
    unit: Measure,
    figure: u64,
}

impl Amount {
    /// In uses or dollars, for a gauge or an estimate.
    pub fn to_f64(self) -> f64 {
        match self.unit {
            Measure::Count => self.figure as f64,
            Measure::Usd => Usd(self.figure).dollars(),
        }
    }

    /// With no currency sign, for a cell of a table that a program reads.
    pub fn plain(self) -> String {
        match self.unit {
            Measure::Count => self.figure.to_string(),
            Measure::Usd => Usd(self.figure).decimal(),
        }
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.unit {
            Measure::Count => self.figure.fmt(f),
            Measure::Usd => Usd(self.figure).fmt(f),
        }
    }
}

impl Serialize for Amount {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.unit {
            Measure::Count => serializer.serialize_u64(self.figure),
            Measure::Usd => serializer.serialize_f64(self.to_f64()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dollars_are_read_to_the_nearest_millionth() {
        for (typed, shown) in [
            ("12.5", "$12.50"),
            ("$２．００", "$2.00"),
            (" .1 ", "$0.10"),
            ("0", "$0.00"),
            ("0.30000000000000004", "$0.30"),
            ("0.29999999999999993", "$0.30"),
            ("1.25e-3", "$0.00125"),
            ("5E-7", "$0.000001"),
            ("4e-300", "$0.00"),
            ("1e9", "$1000000000.00"),
        ] {
            assert_eq!(typed.parse::<Usd>().unwrap().to_string(), shown, "{typed}");
        }
        for typed in ["", "$", ".", "-1", "+1", "1,50", "1.2.3", "NaN", "inf", "null", "1e", "2e9"]
        {
            assert!(typed.parse::<Usd>().is_err(), "{typed}");
        }
        for reported in [f64::NAN, f64::INFINITY, -0.5, 1e300] {
            assert_eq!(Usd::from_dollars(reported), None);
        }
    }

    #[test]
    fn no_amount_changes_on_its_way_through_text_or_json() {
        let squares = (0..20_000_u64).map(|step| step.pow(2) * 2_499_991 + step);
        for usd in (0..2000).chain(squares).map(Usd) {
            assert_eq!(usd.to_string().parse(), Ok(usd));
            assert_eq!(Usd::from_dollars(usd.dollars()), Some(usd));
            let json = serde_json::to_string(&Measure::Usd.show(usd.0)).unwrap();
            assert_eq!(json.parse(), Ok(usd));
        }
    }

    #[test]
    fn a_cost_takes_the_measure_of_its_quota() {
        let shown = |unit: Measure, typed: &str| {
            unit.cost(typed.parse().ok()?).map(|cost| cost.to_string())
        };
        assert_eq!(shown(Measure::Count, "3.0").unwrap(), "3");
        assert_eq!(shown(Measure::Usd, "3").unwrap(), "$3.00");
        assert_eq!(shown(Measure::Count, "1.5"), None);
        assert_eq!(shown(Measure::Usd, "0.00"), None);
        assert_eq!(serde_json::from_str::<Cost>("1").unwrap(), Cost::ONE);
    }
}
