//! How an outcome looks. Each has a shape and a word, so none relies on its colour.

use maud::{Markup, PreEscaped, html};
use offpeak_core::model::card::State;
use offpeak_core::model::run::{Outcome, Run};
use offpeak_core::report::SlotState;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sign {
    Failed,
    Missed,
    Running,
    Waiting,
    Succeeded,
    Deferred,
    Stopped,
    Skipped,
}

impl From<SlotState> for Sign {
    fn from(state: SlotState) -> Self {
        match state {
            SlotState::Failed | SlotState::TimedOut | SlotState::Interrupted => Self::Failed,
            SlotState::Missed => Self::Missed,
            SlotState::Running => Self::Running,
            SlotState::Pending => Self::Waiting,
            SlotState::Succeeded => Self::Succeeded,
            SlotState::Deferred => Self::Deferred,
            SlotState::Stopped => Self::Stopped,
            SlotState::Skipped => Self::Skipped,
        }
    }
}

/// The shapes, which every page holds once.
pub const SPRITE: PreEscaped<&str> = PreEscaped(include_str!("../assets/signs.svg"));

impl Sign {
    pub fn of(outcome: Outcome) -> Self {
        SlotState::of(outcome, None).into()
    }

    pub fn of_run(run: &Run) -> Self {
        SlotState::of_run(run).into()
    }

    pub fn of_card(state: State) -> Self {
        match state {
            State::Draft | State::Queued => Self::Waiting,
            State::Started => Self::Running,
            State::Unknown => Self::Failed,
            State::Done => Self::Succeeded,
            State::Cancelled => Self::Skipped,
            State::Expired => Self::Missed,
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
            Self::Stopped => "stopped",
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
            Self::Stopped | Self::Skipped => "quiet",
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

/// A run's state, in the word under which it is counted.
pub fn of_run(run: &Run) -> Markup {
    Sign::of_run(run).badge(SlotState::of_run(run).words())
}

/// `12,345`
pub fn number(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", self::number(number / 1000), number % 1000),
    }
}
