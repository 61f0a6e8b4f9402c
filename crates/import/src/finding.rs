//! A problem in an existing schedule, and its fix.

use std::fmt;

use offpeak_core::model::input::InputError;
use offpeak_core::model::schedule::{DayMistake, DayWarning};
use offpeak_core::model::text::printable;
use serde::Serialize;

offpeak_core::word_enum! {
    pub enum Severity ("a severity") {
        Error = "error",
        Warning = "warning",
        Note = "note",
    }
}

offpeak_core::word_enum! {
    pub enum Kind ("a kind of finding") {
        Unreadable = "unreadable",
        InvalidSchedule = "invalid_schedule",
        InvalidLine = "invalid_line",
        NeverRuns = "never_runs",
        BarePercent = "bare_percent",
        NoFinalNewline = "no_final_newline",
        NoCommand = "no_command",
        DayOrWeekday = "day_or_weekday",
        DayAndWeekday = "day_and_weekday",
        ShortMonth = "short_month",
        ClockChange = "clock_change",
        EveryMinute = "every_minute",
        UnevenStep = "uneven_step",
        Duplicate = "duplicate",
        NotExpanded = "not_expanded",
        WrongShell = "wrong_shell",
        NotPortable = "not_portable",
        UserColumn = "user_column",
        TwoSchedules = "two_schedules",
        UncertainZone = "uncertain_zone",
        IgnoredSetting = "ignored_setting",
        NotScheduled = "not_scheduled",
        Template = "template",
    }
}

impl Kind {
    /// Whether the line or setting that it is about is left out of the jobs that were read.
    pub fn loses_something(self) -> bool {
        matches!(
            self,
            Self::Unreadable | Self::InvalidSchedule | Self::InvalidLine | Self::NoCommand
        )
    }

    pub fn severity(self) -> Severity {
        match self {
            Self::Unreadable
            | Self::InvalidSchedule
            | Self::InvalidLine
            | Self::NeverRuns
            | Self::BarePercent
            | Self::NoFinalNewline
            | Self::NoCommand => Severity::Error,
            Self::DayOrWeekday
            | Self::DayAndWeekday
            | Self::ShortMonth
            | Self::ClockChange
            | Self::EveryMinute
            | Self::UnevenStep
            | Self::Duplicate
            | Self::NotExpanded
            | Self::WrongShell
            | Self::NotPortable
            | Self::UserColumn
            | Self::TwoSchedules
            | Self::UncertainZone => Severity::Warning,
            Self::IgnoredSetting | Self::NotScheduled | Self::Template => Severity::Note,
        }
    }
}

/// A file, and a line in it unless the file has none or the whole of it is meant.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Place {
    pub source: String,
    pub line: Option<usize>,
}

impl Place {
    pub fn new(source: &str, line: impl Into<Option<usize>>) -> Self {
        Self { source: source.into(), line: line.into() }
    }

    pub fn finding(
        &self,
        kind: Kind,
        message: impl Into<String>,
        fix: impl Into<String>,
    ) -> Finding {
        let (message, fix) = (message.into(), fix.into());
        Finding { kind, severity: kind.severity(), place: self.clone(), message, fix }
    }

    pub(crate) fn day_warning(&self, subject: &str, warning: DayWarning) -> Finding {
        let kind = match warning.mistake {
            DayMistake::NeedsBoth => Kind::DayAndWeekday,
            DayMistake::EveryDay => Kind::DayOrWeekday,
            DayMistake::StepRestarts => Kind::UnevenStep,
            DayMistake::ShortMonth => Kind::ShortMonth,
        };
        self.finding(kind, format!("{subject} {}", warning.predicate), warning.hint)
    }

    /// The error's own hint is the fix, if it has one.
    pub fn error(&self, kind: Kind, error: InputError, fix: &str) -> Finding {
        self.finding(kind, error.message, error.hint.unwrap_or_else(|| fix.into()))
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&self.source))?;
        self.line.map_or(Ok(()), |line| write!(f, ":{line}"))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    pub kind: Kind,
    pub severity: Severity,
    #[serde(flatten)]
    pub place: Place,
    pub message: String,
    pub fix: String,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}; {}", self.place, printable(&self.message), printable(&self.fix))
    }
}
