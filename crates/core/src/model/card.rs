//! A card, and the states that it passes through.

use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;
use jiff::civil::Date;
use serde_json::Value;
use unicode_normalization::UnicodeNormalization;

use crate::model::amount::Cost;
use crate::model::input::InputError;
use crate::model::name::{CardId, QuotaRef};
use crate::model::text;
use crate::model::zone::Zone;

pub const MAX_DATA_BYTES: usize = 64 * 1024;
const MAX_SOURCE_BYTES: usize = 2000;

crate::word_enum! {
    pub enum State ("a card's state") {
        Draft = "draft",
        Queued = "queued",
        Started = "started",
        /// It may have been posted. It keeps counting, and never runs again by itself.
        Unknown = "unknown",
        Done = "done",
        Cancelled = "cancelled",
        Expired = "expired",
    }
}

/// What moves a card from one state to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Ready,
    Start,
    Finish,
    /// A person says that it went out, whatever the ledger thought.
    Vouch,
    Requeue,
    Doubt,
    Cancel,
    Expire,
    Revive {
        draft: bool,
    },
}

impl State {
    /// Every transition there is.
    pub(crate) fn after(self, step: Step) -> Option<Self> {
        use State::*;
        Some(match (self, step) {
            (Draft, Step::Ready) => Queued,
            (Queued, Step::Start) => Started,
            (Started | Unknown, Step::Finish) => Done,
            (Draft | Queued | Started | Unknown | Cancelled | Expired, Step::Vouch) => Done,
            (Started | Unknown, Step::Requeue) => Queued,
            (Started, Step::Doubt) => Unknown,
            (Draft | Queued | Unknown | Expired, Step::Cancel) => Cancelled,
            (Draft | Queued, Step::Expire) => Expired,
            (Expired, Step::Revive { draft: true }) => Draft,
            (Expired, Step::Revive { draft: false }) => Queued,
            _ => return None,
        })
    }

    /// It holds a booking.
    pub fn is_waiting(self) -> bool {
        matches!(self, Self::Draft | Self::Queued)
    }

    /// It began, and its end has not been recorded.
    pub fn is_unsettled(self) -> bool {
        matches!(self, Self::Started | Self::Unknown)
    }

    /// It counts as real use.
    pub fn is_spent(self) -> bool {
        self.is_unsettled() || self == Self::Done
    }
}

/// A card as it is stored, without its data.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Card {
    pub id: CardId,
    pub state: State,
    pub cost: Cost,
    /// Whether its content is finished. An expired card that comes back is a draft if not.
    pub ready: bool,
    pub pinned: bool,
    /// The first date that was asked for.
    pub wanted: Option<Date>,
    /// The time of day that was asked for with that date.
    pub not_before: Option<Timestamp>,
    pub date: Date,
    /// The instant that it was last booked for. It does not start earlier.
    pub at: Timestamp,
    /// Orders the cards that are booked for one instant.
    pub turn: i64,
    /// When `date` and `at` were last set.
    pub booked_at: Timestamp,
    pub changed_at: Timestamp,
    pub started_at: Option<Timestamp>,
    /// The run that started it; `None` for an outside worker.
    pub run: Option<i64>,
    pub source: Option<Source>,
    /// The number of lines ever written to its history.
    pub moves: i64,
}

/// One line of a card's history.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Move {
    pub card: CardId,
    pub number: i64,
    pub at: Timestamp,
    pub state: State,
    pub date: Date,
    pub why: String,
}

/// A card's current state.
#[derive(Clone, Debug, PartialEq)]
pub struct CardView {
    pub quota: QuotaRef,
    pub card: Card,
    /// The earliest instant that every rule admits. `None` if the rules leave it no room.
    pub due: Option<Timestamp>,
    pub data: Option<CardData>,
    /// The quota's zone.
    pub zone: Zone,
}

/// JSON for the job, kept as it was typed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CardData(String);

impl CardData {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Equal but for spacing and the order of keys.
    pub(crate) fn means_the_same(&self, other: &Self) -> bool {
        let value = |data: &Self| serde_json::from_str::<Value>(&data.0).ok();
        self == other || value(self).is_some_and(|own| Some(own) == value(other))
    }
}

impl fmt::Display for CardData {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl FromStr for CardData {
    type Err = InputError;

    fn from_str(typed: &str) -> Result<Self, InputError> {
        let json = typed.trim();
        if json.len() > MAX_DATA_BYTES {
            return Err(InputError::new(format!(
                "the card's data is {} bytes long, and the limit is 64 KiB",
                json.len()
            ))
            .with_hint("keep the content in a file, and put its path in the data"));
        }
        match serde_json::from_str::<serde::de::IgnoredAny>(json) {
            Ok(_) => Ok(Self(json.into())),
            Err(error) => Err(InputError::new(format!("the card's data is not JSON: {error}"))
                .with_hint(r#"write it like '{"file": "post.md"}'"#)),
        }
    }
}

/// What another ledger calls a piece of work: an address, a path, a post's number.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source(String);

impl Source {
    /// A URL names one post. Many posts may share another source, such as the name of a script.
    pub fn is_url(&self) -> bool {
        self.0.contains("://")
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

crate::serde_as_text!(Source);

impl FromStr for Source {
    type Err = InputError;

    fn from_str(typed: &str) -> Result<Self, InputError> {
        let source: String = typed.nfc().collect();
        let problem = match source.trim() {
            "" => "is empty",
            long if long.len() > MAX_SOURCE_BYTES => "is longer than 2000 bytes",
            odd if odd.contains(char::is_control) => "holds a control character",
            source => return Ok(Self(source.into())),
        };
        Err(InputError::new(format!("the source {} {problem}", text::quoted(typed)))
            .with_hint("give the post's address or path, on one line"))
    }
}
