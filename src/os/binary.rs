//! Where offpeak's own program is. An upgrade may replace or delete it while this process runs.

use std::env;
use std::path::{Path, PathBuf};

/// The program to start a supervisor or a helper from. On Linux it is always this release; on
/// macOS, after an upgrade, it is the new one.
pub fn for_child() -> PathBuf {
    let once_deleted = if cfg!(target_os = "linux") { "/proc/self/exe" } else { "offpeak" };
    env::current_exe().ok().filter(|path| path.exists()).unwrap_or(once_deleted.into())
}

/// The absolute path by which this process was started, with its links unresolved. Ask before an
/// upgrade can have changed them.
pub fn invoked() -> Option<PathBuf> {
    let typed = PathBuf::from(env::args_os().next()?);
    match typed.components().count() {
        1 => on_path(&typed).into_iter().next(),
        _ => std::path::absolute(typed).ok().filter(|path| is_this_program(path)),
    }
}

/// Each entry of PATH under which `name` is this program.
pub fn on_path(name: &Path) -> Vec<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let names = env::split_paths(&path).map(|dir| dir.join(name));
    names.filter(|name| name.is_absolute() && is_this_program(name)).collect()
}

fn is_this_program(path: &Path) -> bool {
    let real = env::current_exe().and_then(|own| own.canonicalize());
    real.is_ok_and(|real| path.canonicalize().is_ok_and(|target| target == real))
}
