//! The arguments that choose several jobs.

use offpeak_core::model::name::JobName;

use crate::app::selection::Selection;

#[derive(clap::Args)]
#[group(id = "jobs", multiple = true)]
pub struct Jobs {
    /// The jobs, by name
    #[arg(value_name = "JOB")]
    names: Vec<JobName>,

    /// The jobs whose names match, where * is any text and ? one letter; may be repeated
    #[arg(long = "match", value_name = "PATTERN")]
    patterns: Vec<String>,
}

impl From<Jobs> for Selection {
    fn from(Jobs { names, patterns }: Jobs) -> Self {
        Self { names, patterns }
    }
}
