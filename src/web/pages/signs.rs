//! How an outcome looks. Each has a shape and a word, so none relies on its colour.

use std::collections::BTreeMap;

use maud::{Markup, PreEscaped, html};
use offpeak_core::model::run::{Outcome, Run};

/// In the order in which a tally lists them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sign {
    Failed,
    Missed,
    Running,
    Waiting,
    Succeeded,
    Deferred,
    Skipped,
}

/// The shapes, which every page holds once.
pub const SPRITE: PreEscaped<&str> = PreEscaped(include_str!("../assets/signs.svg"));

impl Sign {
    pub fn of(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Failed | Outcome::TimedOut | Outcome::Interrupted => Self::Failed,
            Outcome::Missed => Self::Missed,
            Outcome::Running => Self::Running,
            Outcome::Pending => Self::Waiting,
            Outcome::Succeeded => Self::Succeeded,
            Outcome::Deferred => Self::Deferred,
            Outcome::Skipped => Self::Skipped,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Failed => "failed",
            Self::Missed => "missed",
            Self::Running => "running",
            Self::Waiting => "waiting",
            Self::Succeeded => "succeeded",
            Self::Deferred => "deferred",
            Self::Skipped => "skipped",
        }
    }

    /// The class that gives it its colour.
    pub fn tone(self) -> &'static str {
        match self {
            Self::Failed => "bad",
            Self::Missed | Self::Deferred => "caution",
            Self::Running | Self::Waiting => "busy",
            Self::Succeeded => "good",
            Self::Skipped => "quiet",
        }
    }

    pub fn href(self) -> String {
        format!("#sign-{}", self.name())
    }

    pub fn icon(self) -> Markup {
        html! { svg.icon.(self.tone()) viewBox="-8 -8 16 16" aria-hidden="true" { use href=(self.href()) {} } }
    }

    pub fn badge(self, word: &str) -> Markup {
        html! { span.badge.(self.tone()) { (self.icon()) (word) } }
    }
}

pub fn outcome(outcome: Outcome) -> Markup {
    Sign::of(outcome).badge(&outcome.as_str().replace('_', " "))
}

/// How many slots had each kind of outcome.
pub struct Tally(BTreeMap<Sign, u64>);

impl Tally {
    pub fn of(runs: &[Run]) -> Self {
        let mut counts = BTreeMap::new();
        for run in runs {
            *counts.entry(Sign::of(run.outcome)).or_default() += run.slots;
        }
        Self(counts)
    }

    pub fn count(&self, sign: Sign) -> u64 {
        self.0.get(&sign).copied().unwrap_or(0)
    }

    pub fn counts(&self) -> impl Iterator<Item = (Sign, u64)> {
        self.0.iter().map(|(sign, count)| (*sign, *count))
    }
}

/// `12,345`
pub fn number(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", self::number(number / 1000), number % 1000),
    }
}
