//! An error found while reading a file, before its line is known.

use std::ops::Range;

use offpeak_core::model::input::InputError;
use toml::Spanned;

/// The most errors that are reported of one file.
pub const MAX_ERRORS: usize = 10_000;

/// An error at some bytes of a text. Lines are counted only when there is one to report.
#[derive(Debug)]
pub struct Problem {
    pub span: Range<usize>,
    pub error: InputError,
    pub kind: Kind,
    pub secret: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Syntax {
        may_hide_names: bool,
    },
    Value,
    /// Something is not there, which a syntax error elsewhere would explain.
    Absence,
    /// A name is not known, which a syntax error in its definition would explain.
    Reference,
}

impl Problem {
    pub fn new(span: Range<usize>, error: InputError) -> Self {
        Self { span, error, kind: Kind::Value, secret: false }
    }

    pub fn at<T>(place: &Spanned<T>, error: InputError) -> Self {
        Self::new(place.span(), error)
    }

    /// Its line is shown without its values.
    pub fn secret(self) -> Self {
        Self { secret: true, ..self }
    }

    pub fn syntax(self, may_hide_names: bool) -> Self {
        Self { kind: Kind::Syntax { may_hide_names }, ..self }
    }

    pub fn reference(self) -> Self {
        Self { kind: Kind::Reference, ..self }
    }

    pub fn absence(self) -> Self {
        Self { kind: Kind::Absence, ..self }
    }
}
