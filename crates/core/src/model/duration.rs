//! Lengths of time, as typed and as shown.

use std::fmt::Write;
use std::time::Duration;

use crate::model::input::InputError;
use crate::model::text;

pub const SECOND: Duration = Duration::from_secs(1);
pub const MINUTE: Duration = Duration::from_secs(60);
pub const HOUR: Duration = Duration::from_secs(3600);
pub const DAY: Duration = Duration::from_secs(86_400);

/// A hundred years: short enough that adding it to any real instant cannot overflow.
pub const LONGEST: Duration = Duration::from_secs(36_500 * 86_400);

const UNITS: [(&str, u64); 5] =
    [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)];

/// Reads `90`, `90s`, `30m`, `1h30m`, `2d` or `250ms`. Numbers are always decimal: `08` is 8 s.
pub fn parse(typed: &str) -> Result<Duration, InputError> {
    let invalid = || {
        InputError::new(format!("{} is not a duration", text::quoted(typed)))
            .with_hint("write it like 90, 90s, 30m, 1h30m, 2d or 250ms")
    };
    let too_long = || {
        InputError::new(format!("{} is too long", text::quoted(typed)))
            .with_hint("the longest duration is 36500d")
    };
    let folded = text::fold(typed);
    let whole = folded.trim();
    if whole.is_empty() {
        return Err(invalid());
    }
    let (mut rest, mut units, mut millis) = (whole, UNITS.iter(), 0_u64);
    while !rest.is_empty() {
        let (digits, tail) = split_while(rest, |letter| letter.is_ascii_digit());
        let (unit, tail) = split_while(tail, |letter| letter.is_ascii_alphabetic());
        let unit = if digits == whole { "s" } else { unit };
        // The iterator only moves on, so units come largest first and once each.
        let (_, scale) = units.find(|(name, _)| *name == unit).ok_or_else(invalid)?;
        if digits.is_empty() {
            return Err(invalid());
        }
        let count: u64 = digits.parse().map_err(|_| too_long())?;
        millis = millis.saturating_add(count.saturating_mul(*scale));
        rest = tail.trim_start();
    }
    Some(Duration::from_millis(millis)).filter(|length| *length <= LONGEST).ok_or_else(too_long)
}

fn split_while(text: &str, keep: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|letter| !keep(letter)).unwrap_or(text.len()))
}

/// Writes a duration to the millisecond, in the form that [`parse`] reads.
pub fn exact(length: Duration) -> String {
    let mut millis = length.as_millis();
    if millis == 0 {
        return "0s".into();
    }
    let mut shown = String::new();
    for (unit, scale) in UNITS {
        let count = millis / u128::from(scale);
        millis %= u128::from(scale);
        if count > 0 {
            let _ = write!(shown, "{count}{unit}");
        }
    }
    shown
}

/// Writes a measured duration with no more detail than a person wants: `250ms`, `3s`, `1h30m`.
pub fn rough(length: Duration) -> String {
    let step = match length.as_secs() {
        0 => 1,
        1..3600 => 1000,
        3600..86_400 => 60_000,
        _ => 3_600_000,
    };
    let millis = length.min(LONGEST).as_millis() as u64;
    exact(Duration::from_millis((millis + step / 2) / step * step))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_decimal() {
        for (typed, millis) in [
            ("08", 8000),
            ("030", 30_000),
            ("0", 0),
            ("1h30m", 5_400_000),
            ("1h 30m", 5_400_000),
            ("2d", 172_800_000),
            ("250ms", 250),
            ("３０ｍ", 1_800_000),
        ] {
            assert_eq!(parse(typed), Ok(Duration::from_millis(millis)), "{typed}");
        }
    }

    #[test]
    fn anything_else_is_an_error() {
        let huge = "9".repeat(30);
        for typed in
            ["", "m", "-1", "+1", "1.5h", "1h30", "30m1h", "1m1m", "0x10", "5min", "1M", &huge]
        {
            assert!(parse(typed).is_err(), "{typed}");
        }
    }

    #[test]
    fn shown_durations_read_back() {
        let length = Duration::from_millis(90_061_001);
        assert_eq!(exact(length), "1d1h1m1s1ms");
        assert_eq!(parse(&exact(length)), Ok(length));
        assert_eq!(rough(length), "1d1h");
        assert_eq!(rough(Duration::from_millis(3004)), "3s");
    }
}
