//! What a tool is, and the groups in which a person allows tools.

use std::collections::BTreeSet;

use rmcp::model::{JsonObject, ToolAnnotations};

use super::arguments::{self, Arguments, Parameter};
use super::reply::Reply;
use crate::base::failure::Result;
use crate::config::globals::Globals;

offpeak_core::word_enum! {
    pub enum Allow ("a group of tools") {
        Cards = "cards",
        Run = "run",
        Define = "define",
    }
}

pub type Allowed = BTreeSet<Allow>;

/// What a call can do. Clients decide by it whether to ask the user first.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Reads,
    /// It adds to the store, and takes nothing away.
    Adds,
    /// It replaces, removes or ends something.
    Changes,
    /// It has a job's command run, now or later, and that can do anything.
    Runs,
}

pub struct Tool {
    pub name: &'static str,
    pub about: &'static str,
    pub effect: Effect,
    /// Whether the same call again does nothing more.
    pub is_idempotent: bool,
    pub parameters: Vec<Parameter>,
    pub run: fn(&Arguments, &Globals) -> Result<Reply>,
}

impl Tool {
    pub fn listing(&self) -> rmcp::model::Tool {
        let annotations = ToolAnnotations::new()
            .read_only(self.effect == Effect::Reads)
            .destructive(matches!(self.effect, Effect::Changes | Effect::Runs))
            .idempotent(self.is_idempotent)
            .open_world(self.effect == Effect::Runs);
        rmcp::model::Tool::new(self.name, self.about, arguments::schema(&self.parameters))
            .with_annotations(annotations)
    }

    pub fn call(&self, given: JsonObject, globals: &Globals) -> Result<Reply> {
        (self.run)(&Arguments::new(given, &self.parameters)?, globals)
    }
}
