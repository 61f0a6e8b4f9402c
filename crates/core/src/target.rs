//! A destination that must be reachable.
// PLACEHOLDER: the probe helper rewrites this file, keeping these signatures.

use crate::input::InputError;

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Target(String);

impl std::str::FromStr for Target {
    type Err = InputError;
    fn from_str(text: &str) -> Result<Self, InputError> {
        Ok(Self(text.into()))
    }
}

/// Shows no password, path or query.
impl std::fmt::Display for Target {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&self.0)
    }
}
