//! Where agent apps and GitHub Actions keep their schedules.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use offpeak_import::Format;
use wildmatch::WildMatch;

use super::openclaw;

#[derive(Clone, Copy)]
enum Root {
    Home,
    /// The directory that a variable names, or else one in the home directory.
    Own {
        variable: &'static str,
        usual: &'static str,
    },
    /// The working directory, the top of its repository, and the home directory.
    Project,
}

const CODEX: Root = Root::Own { variable: "CODEX_HOME", usual: ".codex" };
const OPENCLAW: Root = Root::Own { variable: "OPENCLAW_STATE_DIR", usual: ".openclaw" };
const HERMES: Root = Root::Own { variable: "HERMES_HOME", usual: ".hermes" };

#[rustfmt::skip]
const PLACES: [(Format, Root, &str); 12] = [
    (Format::Antigravity, Root::Home, ".gemini/config/sidecars/*/sidecar.json"),
    (Format::Antigravity, Root::Home, ".gemini/config/plugins/*/sidecars/*/sidecar.json"),
    (Format::ClaudeCode, Root::Project, ".claude/scheduled_tasks.json"),
    (Format::ClaudeDesktop, Root::Home, "Library/Application Support/Claude/*-sessions/*/*/scheduled-tasks.json"),
    (Format::ClaudeDesktop, Root::Home, ".config/Claude/*-sessions/*/*/scheduled-tasks.json"),
    (Format::Codex, CODEX, "automations/*/automation.toml"),
    (Format::OpenClaw, OPENCLAW, "state/openclaw.sqlite"),
    (Format::OpenClaw, OPENCLAW, "cron/jobs.json"),
    (Format::Hermes, HERMES, "cron/jobs.json"),
    (Format::Hermes, HERMES, "profiles/*/cron/jobs.json"),
    (Format::GithubActions, Root::Project, ".github/workflows/*.yml"),
    (Format::GithubActions, Root::Project, ".github/workflows/*.yaml"),
];

fn places(format: Option<Format>) -> impl Iterator<Item = (Format, Root, &'static str)> {
    PLACES.into_iter().filter(move |(own, ..)| format.is_none_or(|format| format == *own))
}

impl Root {
    fn dirs(self) -> Vec<PathBuf> {
        let home = std::env::home_dir();
        match self {
            Self::Home => home.into_iter().collect(),
            Self::Own { variable, usual } => {
                let named = std::env::var_os(variable).filter(|dir| !dir.is_empty());
                named.map(PathBuf::from).or(home.map(|home| home.join(usual))).into_iter().collect()
            }
            Self::Project => {
                let here = std::env::current_dir().ok();
                let top = here
                    .iter()
                    .flat_map(|here| here.ancestors())
                    .find(|dir| dir.join(".git").exists());
                let top = top.map(PathBuf::from);
                here.into_iter().chain(top).chain(home).collect()
            }
        }
    }
}

/// The user's own files, each with its app. A directory that cannot be listed is among them, so
/// that it is reported.
pub fn own(format: Option<Format>) -> Vec<(PathBuf, Format)> {
    let mut found = Vec::new();
    for (format, root, pattern) in places(format) {
        let steps: Vec<&str> = pattern.split('/').collect();
        let paths = root.dirs().into_iter().flat_map(|dir| matching(dir, &steps));
        found
            .extend(paths.filter(|path| !openclaw::is_superseded(path)).map(|path| (path, format)));
    }
    found
}

/// The apps' files below a directory: a home, a project, or any of an app's own directories.
pub fn below(dir: &Path, format: Option<Format>) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for (_, root, pattern) in places(format) {
        let top = if let Root::Own { usual, .. } = root { Some(usual) } else { None };
        let steps: Vec<&str> = top.into_iter().chain(pattern.split('/')).collect();
        found.extend(
            (0..steps.len() - 1).flat_map(|skipped| matching(dir.into(), &steps[skipped..])),
        );
    }
    found.retain(|path| path.is_file() && !openclaw::is_superseded(path));
    found
}

/// The paths that these steps lead to, where `*` is any name that is not hidden.
fn matching(path: PathBuf, steps: &[&str]) -> Vec<PathBuf> {
    let is_absent = |error: std::io::Error| {
        matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
    };
    let [step, rest @ ..] = steps else {
        return if path.symlink_metadata().is_err_and(is_absent) { Vec::new() } else { vec![path] };
    };
    if !step.contains('*') {
        return matching(path.join(step), rest);
    }
    let entries = match std::fs::read_dir(&path).map_err(is_absent) {
        Ok(entries) => entries.flatten(),
        Err(true) => return Vec::new(),
        Err(false) => return vec![path],
    };
    let pattern = WildMatch::new(step);
    let mut names: Vec<_> = entries.map(|entry| entry.file_name()).collect();
    names.retain(|name| {
        let name = name.to_string_lossy();
        !name.starts_with('.') && pattern.matches(&name)
    });
    names.sort();
    names.into_iter().flat_map(|name| matching(path.join(name), rest)).collect()
}
