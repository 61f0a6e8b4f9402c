//! The invariant, checked by brute force. It shares no code with the rules: it has its own
//! calendar, in which the zone is a fixed offset and every instant is a count of microseconds.

pub const MINUTE: i64 = 60_000_000;
pub const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;

/// Days begin at 04:00 in Tokyo.
const DAY_SHIFT: i64 = 9 * HOUR - 4 * HOUR;

#[derive(Clone, Copy, Debug, Default)]
pub struct Limits {
    pub hour: Option<u64>,
    pub day: Option<u64>,
    pub week: Option<u64>,
    /// The limit, and the span in hours.
    pub rolling: Option<(u64, i64)>,
    /// In minutes.
    pub gap: Option<i64>,
}

/// A use or a booking.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Spend {
    pub at: i64,
    pub cost: u64,
}

pub fn day_number(at: i64) -> i64 {
    (at + DAY_SHIFT).div_euclid(DAY)
}

pub fn day_start(number: i64) -> i64 {
    number * DAY - DAY_SHIFT
}

impl Limits {
    /// The rules as a jobs file would give them.
    pub fn written(&self) -> String {
        let parts = [
            self.hour.map(|limit| format!("hour={limit}")),
            self.day.map(|limit| format!("day={limit}")),
            self.week.map(|limit| format!("week={limit}")),
            self.rolling.map(|(limit, hours)| format!("rolling={limit}/{hours}h")),
            self.gap.map(|minutes| format!("gap={minutes}m")),
            Some("zone=Asia/Tokyo starts=04:00 horizon=3650d".into()),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
    }

    /// The rule that `one` breaks, in a period or span that it shares with `others`.
    pub fn broken_by(&self, one: Spend, others: &[Spend]) -> Option<&'static str> {
        let total = |counts: &dyn Fn(i64) -> bool| {
            let counted = others.iter().filter(|other| counts(other.at));
            one.cost + counted.map(|other| other.cost).sum::<u64>()
        };
        let overfull = |limit: Option<u64>, number: fn(i64) -> i64| {
            limit.is_some_and(|limit| total(&|at| number(at) == number(one.at)) > limit)
        };
        let rolling = self.rolling.is_some_and(|(limit, hours)| {
            let starts = others.iter().chain([&one]).map(|spend| spend.at);
            let spans = starts.map(|start| start..start + hours * HOUR);
            spans
                .filter(|span| span.contains(&one.at))
                .any(|span| total(&|at| span.contains(&at)) > limit)
        });
        let gap = self.gap.is_some_and(|minutes| {
            others.iter().any(|other| (other.at - one.at).abs() < minutes * MINUTE)
        });
        let rules = [
            ("per_hour", overfull(self.hour, |at| at.div_euclid(HOUR))),
            ("per_day", overfull(self.day, day_number)),
            // The first day of 1970 was a Thursday.
            ("per_week", overfull(self.week, |at| (day_number(at) + 3).div_euclid(7))),
            ("rolling", rolling),
            ("min_gap", gap),
        ];
        rules.into_iter().find_map(|(rule, broken)| broken.then_some(rule))
    }

    /// The first instant from `from` on at which `cost` fits among `others`, if one does soon.
    pub fn first_fit(&self, from: i64, cost: u64, others: &[Spend]) -> Option<i64> {
        // Room opens only where a period begins or an earlier use leaves a rolling span.
        let hours = (1..24 * 3).map(|n| (from.div_euclid(HOUR) + n) * HOUR);
        let lengths =
            [self.rolling.map(|(_, hours)| hours * HOUR), self.gap.map(|gap| gap * MINUTE)];
        let drops = lengths
            .into_iter()
            .flatten()
            .flat_map(|length| others.iter().map(move |other| other.at + length));
        let mut chances: Vec<_> = hours.chain(drops).chain([from]).collect();
        chances.retain(|at| (from..from + 2 * DAY).contains(at));
        chances.sort();
        chances.into_iter().find(|at| self.broken_by(Spend { at: *at, cost }, others).is_none())
    }
}
