//! `job add`, `set`, `rename` and `remove`. Each edits the jobs file under a lock, checks the
//! result as `check` does, and only then replaces the file.

use std::path::{Path, PathBuf};
use std::time::Duration;

use offpeak_core::advice::Warning;
use offpeak_core::model::duration::SECOND;
use offpeak_core::model::input::InputError;
use offpeak_core::model::name::JobName;

use super::job_list::{Upcoming, no_jobs_file};
use crate::base::failure::{Failure, Result};
use crate::base::files::Version;
use crate::config::edit::{JobsFile, JobsText, Setting};
use crate::config::globals::Globals;
use crate::config::{self, Config, JobFlags, Settings, saved};
use crate::os::clock;
use crate::runtime::machine::LocalMachine;
use crate::runtime::stores;

/// The longest that a daemon takes to notice an edit.
const RELOAD_TAKES: Duration = Duration::from_secs(6);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    Add,
    Set,
    Rename { from: JobName },
    Remove,
}

/// What the daemon of this state directory made of an edit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reload {
    Done,
    NotYet,
    NoDaemon,
    /// The daemon follows another jobs file.
    OtherFile,
}

pub struct Edited {
    pub action: Action,
    /// After a rename, the new name.
    pub name: JobName,
    pub file: PathBuf,
    /// The file's text before the edit, and after it.
    pub texts: (String, String),
    /// `None` if the job was removed.
    pub upcoming: Option<Upcoming>,
    /// Those of `check` that the file did not have before.
    pub warnings: Vec<Warning>,
    pub is_dry_run: bool,
    /// `None` if nothing was written.
    pub reload: Option<Reload>,
    /// Why the job's past could not be moved to its new name yet.
    pub store_problem: Option<Failure>,
}

impl Edited {
    pub fn is_change(&self) -> bool {
        self.texts.0 != self.texts.1
    }
}

/// Where the jobs file is, or would be.
pub(super) fn file(globals: &Globals) -> Result<PathBuf> {
    config::jobs_file(globals)?.ok_or_else(|| {
        Failure::input("there is no home directory to keep the jobs file in")
            .with_hint("set HOME, or give --config")
    })
}

/// Adds a job, and makes the jobs file if there is none. The job runs in the working directory,
/// unless it or `[defaults]` has a `dir`.
pub fn add(
    globals: &Globals,
    name: &JobName,
    mut settings: Vec<Setting>,
    flags: &JobFlags,
    dry_run: bool,
) -> Result<Edited> {
    let file = file(globals)?;
    let base = file.parent().unwrap_or(Path::new("/"));
    settings.extend(Setting::of_flags(flags, base)?);
    let here = Setting::working_dir(base)?;
    edit(globals, Action::Add, name, dry_run, |text| {
        if settings.iter().all(|setting| setting.key() != "dir") && !text.has_default("dir")? {
            settings.extend(here);
        }
        text.add(name, &settings)
    })
}

pub fn set(
    globals: &Globals,
    name: &JobName,
    settings: &[Setting],
    dry_run: bool,
) -> Result<Edited> {
    edit(globals, Action::Set, name, dry_run, |text| text.set(name, settings))
}

pub fn rename(globals: &Globals, old: &JobName, new: &JobName, dry_run: bool) -> Result<Edited> {
    edit(globals, Action::Rename { from: old.clone() }, new, dry_run, |text| text.rename(old, new))
}

pub fn remove(globals: &Globals, name: &JobName, dry_run: bool) -> Result<Edited> {
    edit(globals, Action::Remove, name, dry_run, |text| text.remove(name))
}

fn edit(
    globals: &Globals,
    action: Action,
    name: &JobName,
    is_dry_run: bool,
    change: impl FnOnce(&mut JobsText) -> Result<(), InputError>,
) -> Result<Edited> {
    let path = file(globals)?;
    if action != Action::Add && path.symlink_metadata().is_err() {
        return Err(no_jobs_file());
    }
    let file = if is_dry_run { JobsFile::read(&path) } else { JobsFile::lock(&path) }?;
    if file.exists() && file.bytes.trim_ascii().is_empty() {
        // A generator may have failed, and the edit would hide that.
        config::load(globals)?;
    }
    let review = |bytes| config::review_bytes(globals, Some(bytes), clock::now());
    let Some(mut text) = JobsText::new(&file.bytes)? else {
        let errors = review(&file.bytes).err().map(Failure::from);
        return Err(unchanged(errors.unwrap_or(Failure::input("the jobs file is not TOML"))));
    };
    change(&mut text)?;
    let (after, bytes) = text.after()?;
    let (Config { settings, jobs }, mut warnings) =
        review(&bytes).map_err(|errors| unchanged(errors.into()))?;
    if !warnings.is_empty() {
        let known = review(&file.bytes).map(|(_, known)| known).unwrap_or_default();
        warnings.retain(|warning| !known.contains(warning));
    }
    let mut edited = Edited {
        action,
        name: name.clone(),
        file: path,
        texts: (text.before().into(), after),
        upcoming: Upcoming::find(jobs, name),
        warnings,
        is_dry_run,
        reload: None,
        store_problem: None,
    };
    if !is_dry_run && edited.is_change() {
        let copy_before = Version::of(&saved::path(&settings.state_dir));
        file.replace(&bytes)?;
        put_in_force(&mut edited, settings, copy_before);
    }
    Ok(edited)
}

/// Says of an error in the edited text that the file itself was not touched.
fn unchanged(mut failure: Failure) -> Failure {
    const UNCHANGED: &str = "the jobs file is left as it was";
    failure.message = format!("{}; {UNCHANGED}", failure.message);
    failure.report = failure.report.map(|report| format!("{report}\n\n{UNCHANGED}"));
    failure
}

/// Waits for the daemon to read the edit, and carries a rename over, so that the next command
/// finds the job as it now is. The edit stands whatever becomes of these.
fn put_in_force(edited: &mut Edited, settings: Settings, copy_before: Option<Version>) {
    let has_store = settings.database.is_some() || stores::has_file(&settings.state_dir);
    let Ok(machine) = LocalMachine::to_look(settings) else { return };
    edited.reload = Some(await_reload(&machine, edited, copy_before));
    if has_store && edited.upcoming.as_ref().is_some_and(|it| !it.job.was.is_empty()) {
        edited.store_problem = machine.reconcile_names().err().map(Failure::from);
    }
}

fn await_reload(machine: &LocalMachine, edited: &Edited, copy_before: Option<Version>) -> Reload {
    let (dir, deadline) = (machine.state_dir(), clock::awake() + RELOAD_TAKES);
    while machine.has_daemon() {
        let is_newer = Version::of(&saved::path(dir)) != copy_before;
        match saved::job(dir, &edited.name) {
            Ok((copy, _)) if !copy.is_of_same_file(&machine.settings) => return Reload::OtherFile,
            Ok((_, job)) if is_newer && job.is_some() == edited.upcoming.is_some() => {
                return Reload::Done;
            }
            _ if clock::awake() >= deadline => return Reload::NotYet,
            _ => std::thread::sleep(SECOND / 50),
        }
    }
    Reload::NoDaemon
}
