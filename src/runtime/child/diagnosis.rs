//! Saying why a command could not begin. The system's own "not found" has at least four causes.

use std::ffi::OsString;
use std::fs::{File, Metadata};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use offpeak_core::model::process::Exit;
use offpeak_core::model::text::{printable, quoted};

use crate::os::spawn::Step;

/// What was asked of the system.
pub struct Attempt {
    pub name: String,
    /// The PATH in force, unless the name is itself a path.
    pub search: Option<OsString>,
    pub dir: Option<PathBuf>,
}

fn shown(path: impl AsRef<Path>) -> String {
    printable(&path.as_ref().to_string_lossy()).into_owned()
}

impl Attempt {
    /// Where the program may be, from the job's directory.
    pub fn paths(&self) -> Vec<PathBuf> {
        match &self.search {
            _ if self.name.is_empty() => Vec::new(),
            Some(search) => std::env::split_paths(search).map(|dir| dir.join(&self.name)).collect(),
            None => vec![self.name.clone().into()],
        }
    }

    pub fn cannot_run(&self, why: impl std::fmt::Display) -> Exit {
        Exit::CannotRun(format!("cannot run {}: {why}", quoted(&self.name)))
    }

    pub fn cannot_start(&self, error: &io::Error) -> Exit {
        self.cannot_run(format_args!("its process could not be set up: {error}"))
    }

    pub fn explain(&self, step: Step, error: &io::Error) -> Exit {
        let dir = self.dir.as_deref().unwrap_or(Path::new(""));
        match (step, error.kind()) {
            (Step::Setup, _) => self.cannot_start(error),
            (Step::User, _) => self.cannot_run(format_args!("cannot become its user: {error}")),
            (Step::Dir, ErrorKind::NotFound) => self.cannot_run(format_args!(
                "its directory {} does not exist; create it, or correct `dir`",
                shown(dir)
            )),
            (Step::Dir, _) => {
                self.cannot_run(format_args!("cannot enter its directory {}: {error}", shown(dir)))
            }
            (Step::Exec, kind) => {
                let mut paths = self.paths().into_iter().map(|path| dir.join(path));
                match (kind, paths.find(|path| path.exists())) {
                    (ErrorKind::NotFound, None) => self.not_found(),
                    // A folder on PATH that may not be searched hides nothing worth a mention.
                    (ErrorKind::PermissionDenied, None) if self.search.is_some() => {
                        self.not_found()
                    }
                    (_, Some(path)) => self.cannot_run(fault_in(&path, error)),
                    (_, None) => self.cannot_run(error),
                }
            }
        }
    }

    /// Looks for a missing directory, and for a program that is missing or not executable.
    pub fn foresee(&self) -> Result<(), Exit> {
        let dir = self.dir.as_deref().unwrap_or(Path::new("."));
        dir.join(".").metadata().map_err(|error| self.explain(Step::Dir, &error))?;
        let is_program = |file: Metadata| file.is_file() && is_executable(&file);
        match self.paths().iter().any(|path| dir.join(path).metadata().is_ok_and(is_program)) {
            true => Ok(()),
            false => Err(self.explain(Step::Exec, &ErrorKind::NotFound.into())),
        }
    }

    fn not_found(&self) -> Exit {
        let here = self.dir.clone().or_else(|| std::env::current_dir().ok()).unwrap_or_default();
        let detail = match &self.search {
            _ if self.name.contains(' ') => {
                "; give the program and each argument as separate words, or use `sh -c`".to_owned()
            }
            Some(_) if here.join(&self.name).is_file() => {
                format!(" on PATH; for the file here, write ./{}", printable(&self.name))
            }
            Some(search) => {
                format!(" on PATH ({}); give its full path, or set PATH", shown(search))
            }
            None if self.name.starts_with('/') => String::new(),
            None => format!(" in {}", shown(here)),
        };
        Exit::NotFound(format!("command {} was not found{detail}", quoted(&self.name)))
    }
}

fn is_executable(file: &Metadata) -> bool {
    file.permissions().mode() & 0o111 != 0
}

/// What is wrong with a file that exists and would not run.
fn fault_in(path: &Path, error: &io::Error) -> String {
    let Ok(file) = path.metadata() else { return error.to_string() };
    if !file.is_file() {
        return "it is not a file".into();
    }
    if !is_executable(&file) {
        return format!("it is not executable; run `chmod +x {}`", shown(path));
    }
    if error.kind() != ErrorKind::NotFound {
        return error.to_string();
    }
    let mut start = Vec::new();
    let _ = File::open(path).and_then(|file| file.take(256).read_to_end(&mut start));
    let start = String::from_utf8_lossy(&start);
    match start.split('\n').next().and_then(|line| line.strip_prefix("#!")) {
        Some(line) if line.ends_with('\r') => {
            "it has Windows line endings (CRLF); save it with Unix line endings (LF)".into()
        }
        Some(line) => format!(
            "its interpreter {} does not exist; correct its first line",
            quoted(line.split_whitespace().next().unwrap_or_default())
        ),
        None => "it needs a loader that this system lacks; was it built for another?".into(),
    }
}
