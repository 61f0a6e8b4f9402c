//! What a job says about its own run.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::model::amount::Usd;
use crate::model::card::Source;
use crate::model::input::InputError;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RunResult {
    pub summary: Option<Summary>,
    /// Of this run alone, and not of earlier attempts.
    pub cost: Option<Usd>,
    pub source: Option<Source>,
}

impl RunResult {
    /// Takes from `other` the parts that this one lacks.
    pub fn or(self, other: Self) -> Self {
        Self {
            summary: self.summary.or(other.summary),
            cost: self.cost.or(other.cost),
            source: self.source.or(other.source),
        }
    }
}

/// What a run did, in its own words. It may have several lines.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Summary(String);

impl Summary {
    pub const MOST_CHARACTERS: usize = 2000;

    /// Cuts a long text short. `None` for a blank one.
    pub fn new(text: &str) -> Option<Self> {
        // PostgreSQL cannot store NUL.
        let mut letters = text.trim().chars().filter(|letter| *letter != '\0');
        let mut kept: String = letters.by_ref().take(Self::MOST_CHARACTERS).collect();
        if letters.next().is_some() {
            kept.pop();
            kept.push('…');
        }
        (!kept.trim().is_empty()).then_some(Self(kept))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Its words on one line of at most `most` characters, safe to print.
    pub fn line(&self, most: usize) -> String {
        let line = Vec::from_iter(self.0.split_whitespace()).join(" ");
        let line = crate::model::text::printable(&line);
        match line.chars().count() > most {
            true => line.chars().take(most.saturating_sub(1)).chain(['…']).collect(),
            false => line.into_owned(),
        }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl FromStr for Summary {
    type Err = InputError;

    fn from_str(typed: &str) -> Result<Self, InputError> {
        Self::new(typed).ok_or_else(|| {
            InputError::new("the summary is empty").with_hint("say what the run did")
        })
    }
}

crate::serde_as_text!(Summary);
