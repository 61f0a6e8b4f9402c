//! Passes the database's password from the daemon to a supervisor, and from there to a nested
//! `offpeak`, without putting it in a job's environment.

use std::ffi::OsString;
use std::{env, process};

use crate::os::identity;

/// In a supervisor's environment: the database's address, with the password that no copy holds.
pub const SUPERVISOR_DATABASE: &str = "OFFPEAK_SUPERVISOR_DATABASE";
/// In a job's environment: the pid of a supervisor that has [`SUPERVISOR_DATABASE`].
const SUPERVISOR: &str = "OFFPEAK_SUPERVISOR_PID";

/// The variables that hide the password from a job, which may print its environment into a log.
pub fn supervised_env() -> Vec<(&'static str, OsString)> {
    let hidden =
        [(SUPERVISOR_DATABASE, OsString::new()), (SUPERVISOR, process::id().to_string().into())];
    env::var_os(SUPERVISOR_DATABASE).map_or(Vec::new(), |_| hidden.into())
}

/// The address that the daemon gave to this supervisor, or to the supervisor of the calling job.
pub(super) fn inherited() -> Option<String> {
    env::var(SUPERVISOR_DATABASE).ok().filter(|url| !url.is_empty()).or_else(|| {
        let supervisor = identity::of(env::var(SUPERVISOR).ok()?.parse().ok()?)?;
        let mut variables = identity::environment(&supervisor)?.into_iter();
        variables.find(|(name, _)| name == SUPERVISOR_DATABASE)?.1.into_string().ok()
    })
}
