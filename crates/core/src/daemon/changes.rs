//! Which jobs an edit of the jobs file added, removed and renamed.

use std::fmt;

use crate::model::job::Job;
use crate::model::name::JobName;
use crate::model::rename::Names;
use crate::model::schedule::Timing;
use crate::model::text;

/// The most names that a message lists.
const MOST_NAMES: usize = 10;
/// The most removed jobs that are compared with the added ones.
const MOST_COMPARED: usize = 100;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Changes {
    added: Vec<JobName>,
    removed: Vec<JobName>,
    /// The old name and the new.
    renamed: Vec<(JobName, JobName)>,
    /// A removed job, and an added one that seems to be the same but has no `was`.
    lookalikes: Vec<(JobName, JobName)>,
}

impl Changes {
    /// Both are in name order.
    pub fn between(before: &[Job], after: &[Job]) -> Self {
        let (old_names, new_names) = (Names::of(before), Names::of(after));
        let (mut removed, mut renamed) = (Vec::new(), Vec::new());
        for job in before.iter().filter(|job| !new_names.is_present(&job.name)) {
            let undone = job.former_names().find(|old| new_names.is_present(old));
            match new_names.successor(&job.name).or(undone) {
                Some(new) => renamed.push((job.name.clone(), new.clone())),
                None => removed.push(job),
            }
        }
        let mut taken: Vec<_> = renamed.iter().map(|(_, new)| new).collect();
        taken.sort();
        let is_new = |job: &&Job| {
            !old_names.is_present(&job.name) && taken.binary_search(&&job.name).is_err()
        };
        let added: Vec<&Job> = after.iter().filter(is_new).collect();
        let is_one_for_one = (removed.len(), added.len()) == (1, 1);
        let lookalike = |old: &&Job| {
            let is_alike = |new: &&&Job| {
                does_the_same(old, new) || is_one_for_one && has_same_schedule(old, new)
            };
            added.iter().find(is_alike).map(|new| (old.name.clone(), new.name.clone()))
        };
        let names = |jobs: &[&Job]| jobs.iter().map(|job| job.name.clone()).collect();
        Self {
            lookalikes: removed.iter().take(MOST_COMPARED).filter_map(lookalike).collect(),
            added: names(&added),
            removed: names(&removed),
            renamed,
        }
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.lookalikes.iter().take(MOST_NAMES).map(|(old, new)| {
            format!(
                "this looks like a rename of {old} to {new}, which starts with no history, done \
                 mark or pause; to keep them, add `was = {:?}` to {new}",
                old.as_str()
            )
        })
    }
}

fn does_the_same(old: &Job, new: &Job) -> bool {
    old.command == new.command && old.agent == new.agent && old.launch == new.launch
}

fn has_same_schedule(old: &Job, new: &Job) -> bool {
    !old.timings.is_empty()
        && old.timings.iter().map(Timing::schedule).eq(new.timings.iter().map(Timing::schedule))
}

/// `; added a, b; removed c`, to follow a count of the jobs. Empty if there is no such change.
impl fmt::Display for Changes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plain = |names: &[JobName]| names.iter().map(JobName::to_string).collect::<Vec<_>>();
        let renamed = self.renamed.iter().map(|(old, new)| format!("{old} to {new}")).collect();
        for (verb, names) in
            [("added", plain(&self.added)), ("removed", plain(&self.removed)), ("renamed", renamed)]
        {
            let (listed, more) = names.split_at(names.len().min(MOST_NAMES));
            if !listed.is_empty() {
                write!(f, "; {verb} {}", listed.join(", "))?;
            }
            if !more.is_empty() {
                write!(f, " and {}", text::counted(more.len(), "other"))?;
            }
        }
        Ok(())
    }
}
