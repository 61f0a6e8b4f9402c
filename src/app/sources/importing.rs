//! `import`, and whether its text may have `[defaults]`.

use offpeak_import::jobs_file::{self, JobsFile, Options};

use super::Found;
use crate::base::files;
use crate::config::globals::Globals;
use crate::config::paths;

/// Whether what the jobs share goes in `[defaults]`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Defaults {
    Always,
    Never,
    /// Unless the user has other jobs, which the text is likely to join and `[defaults]` would change.
    UnlessOtherJobs,
}

pub struct Imported {
    pub file: JobsFile,
    pub has_defaults: bool,
    /// The keys under `[defaults]` in the user's jobs file, which jobs that are added to it get.
    pub inherited: Vec<String>,
}

/// `agent` runs the prompts of apps whose own agent offpeak cannot run.
pub fn import(
    globals: &Globals,
    found: &Found,
    defaults: Defaults,
    agent: Option<&str>,
) -> Imported {
    let own = own_jobs_file(globals);
    let keys = |table: &str| -> Vec<String> {
        let table = own.as_ref().and_then(|own| own.get(table)?.as_table());
        table.into_iter().flat_map(|table| table.keys().cloned()).collect()
    };
    let is_alone =
        own.as_ref().is_some_and(|own| !own.contains_key("defaults")) && keys("jobs").is_empty();
    let has_defaults =
        defaults == Defaults::Always || defaults == Defaults::UnlessOtherJobs && is_alone;
    let options = Options { zone: globals.timezone.as_ref(), agent, has_defaults };
    let file = jobs_file::write(&found.sources, &found.refused, options, &found.machine);
    Imported { file, has_defaults, inherited: keys("defaults") }
}

/// Empty if there is none, and `None` if it cannot be read. The shell may have it open for this
/// command's own output, so its writer is not waited for.
fn own_jobs_file(globals: &Globals) -> Option<toml::Table> {
    match paths::jobs_file(globals).ok()?.filter(|path| path.is_file()) {
        Some(path) => {
            offpeak_core::model::text::decode(&files::peek(&path).ok()?).ok()?.parse().ok()
        }
        None => Some(toml::Table::new()),
    }
}
