//! The key `was`: the names that a job has had.

use std::collections::HashMap;

use offpeak_core::model::input::InputError;
use offpeak_core::model::job::Job;
use offpeak_core::model::rename::Names;
use offpeak_core::model::text;
use offpeak_core::report::word;
use toml::de::DeTable;

use super::problem::Problem;
use super::reader::Reader;
use super::value::{self, Name};
use crate::base::files::Version;

/// The names in a jobs file, and which version of the file had them.
#[derive(Debug, PartialEq)]
pub struct FileNames {
    pub names: Names,
    pub version: Option<Version>,
}

pub(super) fn refuse_as_default(defaults: &DeTable, reader: &mut Reader) {
    if let Some(was) = defaults.get("was") {
        let hint = "put it in the table of the job that was renamed";
        reader.problems.push(value::refuse(was, "`was` cannot be a default", hint));
    }
}

/// Refuses a former name whose past two jobs could claim. `jobs` is in name order, and `places` has
/// the name of each in the file.
pub(super) fn check<'n, 'a: 'n>(
    jobs: &[Job],
    places: impl Iterator<Item = &'n Name<'a>>,
    reader: &mut Reader,
) {
    let mut claimed = HashMap::new();
    for (job, place) in jobs.iter().zip(places) {
        let name = text::quoted(job.name.as_str());
        let mut refuse = |message: String, hint: String| {
            reader.problems.push(Problem::at(place, InputError::new(message).with_hint(hint)));
        };
        if job.was == [job.name.clone()] {
            let hint = "give the name that it had before, or remove `was`";
            refuse(format!("the `was` of {name} is its own name"), hint.into());
        }
        for old in job.former_names() {
            let shown = text::quoted(old.as_str());
            if jobs.binary_search_by(|other| other.name.cmp(old)).is_ok() {
                let hint = format!(
                    "choose another name, or remove `was`: `offpeak job set {} was=`",
                    word(job.name.as_str())
                );
                refuse(format!("{shown} is a job, and is also in the `was` of {name}"), hint);
            } else if let Some(other) = claimed.insert(old, &job.name).filter(|it| **it != job.name)
            {
                let other = text::quoted(other.as_str());
                let hint = "only one job can have its history: remove it from the other";
                refuse(format!("{shown} is in the `was` of both {other} and {name}"), hint.into());
            }
        }
    }
}
