//! The few colours in use. Every output also reads without them.

use std::fmt::Display;

use anstyle::{AnsiColor, Style};
use offpeak_core::model::run::Outcome;

fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{text}{style:#}")
}

pub fn good(text: impl Display) -> String {
    paint(AnsiColor::Green.on_default(), text)
}

pub fn caution(text: impl Display) -> String {
    paint(AnsiColor::Yellow.on_default(), text)
}

pub fn bad(text: impl Display) -> String {
    paint(AnsiColor::Red.on_default().bold(), text)
}

pub fn accent(text: impl Display) -> String {
    paint(AnsiColor::Cyan.on_default(), text)
}

pub fn heading(text: impl Display) -> String {
    paint(Style::new().bold(), text)
}

pub fn faint(text: impl Display) -> String {
    paint(Style::new().dimmed(), text)
}

/// `text` in the colour of `outcome`.
pub fn outcome(outcome: Outcome, text: impl Display) -> String {
    match outcome {
        Outcome::Succeeded => good(text),
        Outcome::Pending | Outcome::Running => accent(text),
        Outcome::Skipped => faint(text),
        Outcome::Deferred | Outcome::Missed => caution(text),
        Outcome::Failed | Outcome::TimedOut | Outcome::Interrupted => bad(text),
    }
}
