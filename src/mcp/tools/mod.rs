//! The tools, in the groups that `--allow` names.

mod cards;
mod define;
mod read;
mod run;

use super::tool::{Allow, Allowed, Tool};

fn group(group: Allow) -> Vec<Tool> {
    match group {
        Allow::Cards => cards::tools(),
        Allow::Run => run::tools(),
        Allow::Define => define::tools(),
    }
}

/// A later group's tool replaces an earlier one's of the same name: `define` has a wider `queue_add`.
pub fn offered(allowed: &Allowed) -> Vec<Tool> {
    let mut tools = read::tools();
    for tool in allowed.iter().copied().flat_map(group) {
        tools.retain(|earlier| earlier.name != tool.name);
        tools.push(tool);
    }
    tools
}

/// The first group that offers this tool.
pub fn group_of(name: &str) -> Option<Allow> {
    Allow::ALL.iter().copied().find(|it| group(*it).iter().any(|tool| tool.name == name))
}
