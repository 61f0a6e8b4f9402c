//! Whether each command could begin. Nothing is run.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use offpeak_core::model::job::{Command, Job, Launch};
use offpeak_core::model::shell::{self, Shebang};
use offpeak_core::model::text::quoted;
use offpeak_core::report::Level;
use rustix::fs::{Access, access};

use super::{Caller, Check, DoctorFinding, Origin, pasted, shown};
use crate::config::{Medium, Settings, WebhookAddress};
use crate::runtime::child::Prepared;

/// With the job's environment, if it can be put together.
pub fn of_job(job: &Job, caller: &Caller) -> (Option<Prepared>, Vec<DoctorFinding>) {
    let commands = [Some(&job.command), job.only_if.as_ref(), job.verify.as_ref()];
    let (prepared, findings) = of_commands(&job.launch, commands.into_iter().flatten(), caller);
    (prepared, findings.into_iter().map(|finding| finding.of(job)).collect())
}

pub fn of_notices(settings: &Settings, caller: &Caller) -> Vec<DoctorFinding> {
    let dir = settings.file.as_deref().and_then(Path::parent).map(Into::into);
    let launch = Launch { dir, ..Launch::default() };
    let desktop = if cfg!(target_os = "macos") { "osascript" } else { "notify-send" };
    let mut findings = Vec::new();
    for (channel, medium) in settings.notify.channels() {
        let command = match medium {
            Medium::Command(command) => command.clone(),
            Medium::Desktop => Command::Argv(vec![desktop.into()]),
            Medium::Webhook(webhook) => {
                if let WebhookAddress::Env(name) = &webhook.address
                    && std::env::var_os(name).is_none_or(|url| url.is_empty())
                {
                    findings.push(Check::Notices.error(
                        "unset_variable",
                        format!(
                            "{channel} has no address: {} is not set for the daemon",
                            quoted(name)
                        ),
                        "export it, run `offpeak service install`, then `offpeak notify test`",
                    ));
                }
                continue;
            }
        };
        findings.extend(of_commands(&launch, [&command], caller).1.into_iter().map(|found| {
            let message = format!("no notice can go by `{channel}`: {}", found.message);
            DoctorFinding { check: Check::Notices, message, ..found }
        }));
    }
    findings
}

fn of_commands<'a>(
    launch: &Launch,
    commands: impl IntoIterator<Item = &'a Command>,
    caller: &Caller,
) -> (Option<Prepared>, Vec<DoctorFinding>) {
    let dir = launch.dir.as_deref().unwrap_or(Path::new("."));
    let mut findings = Vec::from_iter(of_dir(dir, caller));
    let prepared = Prepared::with_warnings(launch).map_err(|error| {
        let without_files = Launch { env_files: Vec::new(), ..launch.clone() };
        let is_a_file = Prepared::with_warnings(&without_files).is_ok();
        let kind = if is_a_file { "env_file" } else { "user" };
        findings.push(Check::Commands.failure(kind, &error.into(), "correct the jobs file"));
    });
    let Ok((prepared, warnings)) = prepared else { return (None, findings) };
    findings.extend(
        warnings.into_iter().map(|it| Check::Commands.warning("env_value", it.message, it.hint)),
    );
    let search = Search { prepared: &prepared, dir, caller };
    for command in commands.into_iter().filter(|_| dir.is_dir()) {
        match command {
            Command::Argv(words) => findings.extend(words.first().and_then(|it| search.fault(it))),
            Command::Shell(line) => findings.extend(search.faults_in_line(line)),
        }
    }
    (Some(prepared), findings)
}

fn of_dir(dir: &Path, caller: &Caller) -> Option<DoctorFinding> {
    if !dir.is_dir() || access(dir, Access::EXEC_OK).is_err() {
        let message = format!("the directory {} is missing, or may not be entered", shown(dir));
        return Some(Check::Commands.error("missing_dir", message, "create it, or correct `dir`"));
    }
    let home = std::env::home_dir()?;
    let guarded = ["Desktop", "Documents", "Downloads"];
    let folder = guarded.into_iter().find(|folder| dir.starts_with(home.join(folder)))?;
    (cfg!(target_os = "macos") && caller.origin != Origin::Terminal).then(|| {
        Check::Commands.warning(
            "guarded_folder",
            format!("macOS keeps a background job out of {folder} unless it is given access"),
            "give offpeak Full Disk Access in System Settings, or move the job's directory",
        )
    })
}

struct Search<'a> {
    prepared: &'a Prepared,
    dir: &'a Path,
    caller: &'a Caller,
}

pub fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

impl Search<'_> {
    fn faults_in_line(&self, line: &str) -> Vec<DoctorFinding> {
        let Some((shell, options)) = self.prepared.shell().split_first() else { return Vec::new() };
        if let Some(fault) = self.fault(shell) {
            return vec![fault];
        }
        let variable = |name: &str| self.prepared.variables().find(|(it, _)| *it == name);
        let home = variable("HOME").map(|(_, home)| home.to_string_lossy()).unwrap_or_default();
        let is_login = |option: &String| {
            option == "--login"
                || !option.starts_with("--")
                    && option.starts_with('-')
                    && option.contains(['l', 'i'])
        };
        let reads_files = match shell.rsplit('/').next() {
            Some("sh" | "dash" | "bash" | "ksh" | "ash") => {
                options.iter().any(is_login) || variable("BASH_ENV").is_some()
            }
            Some("zsh" | "fish") => true,
            // Its lines are in some other language.
            _ => return Vec::new(),
        };
        let faults = shell::programs(line, &home).into_iter().filter_map(|name| self.fault(&name));
        let softened = |fault: DoctorFinding| match reads_files && fault.kind == "not_on_path" {
            true => {
                let message =
                    format!("{}, unless its shell's start-up files add it", fault.message);
                DoctorFinding { level: Level::Warning, message, ..fault }
            }
            false => fault,
        };
        faults.map(softened).collect()
    }

    /// The file that `name` would run, or else one that it might be meant to.
    fn locate(&self, name: &str) -> Option<PathBuf> {
        let folders = match name.contains('/') {
            true => vec![PathBuf::new()],
            false => std::env::split_paths(self.prepared.search_path()).collect(),
        };
        let paths = || {
            folders.iter().map(|it| self.dir.join(it).join(name).components().collect::<PathBuf>())
        };
        paths().find(|path| is_executable(path)).or_else(|| paths().find(|path| path.is_file()))
    }

    fn fault(&self, name: &str) -> Option<DoctorFinding> {
        let Some(path) = self.locate(name) else { return Some(self.not_found(name, "")) };
        let (file, error) = (shown(&path), |kind, message, fix: String| {
            Some(Check::Commands.error(kind, message, fix))
        });
        if !is_executable(&path) {
            let fix = format!("`chmod +x {}`", pasted(&path));
            return error("not_executable", format!("{file} is not executable"), fix);
        }
        let mut start = Vec::new();
        File::open(&path).and_then(|file| file.take(256).read_to_end(&mut start)).ok()?;
        match shell::shebang(&String::from_utf8_lossy(&start))? {
            Shebang::Crlf => error(
                "crlf",
                format!("{file} has Windows line endings (CRLF), so its `#!` line cannot work"),
                format!("`perl -pi -e 's/\\r$//' {}`", pasted(&path)),
            ),
            Shebang::Bom => error(
                "bom",
                format!("{file} has a byte-order mark before its `#!`, which is then not seen"),
                "save it as UTF-8 without a BOM".into(),
            ),
            Shebang::Runs { interpreter, .. } if !is_executable(&self.dir.join(interpreter)) => {
                error(
                    "missing_interpreter",
                    format!("{file} needs {}, which does not exist", quoted(interpreter)),
                    "install it, or correct the script's first line".into(),
                )
            }
            Shebang::Runs { through_env, .. } => {
                let missing = through_env.filter(|name| self.locate(name).is_none())?;
                Some(self.not_found(missing, &format!(", which {file} needs,")))
            }
        }
    }

    fn not_found(&self, name: &str, needed_by: &str) -> DoctorFinding {
        if name.contains('/') {
            let path: PathBuf = self.dir.join(name).components().collect();
            let message = format!("there is no program {}", shown(&path));
            return Check::Commands.error(
                "missing_program",
                message,
                "create it, or correct the path",
            );
        }
        let search = self.prepared.search_path();
        let is_the_jobs_own = std::env::var_os("PATH").is_some_and(|path| path != search);
        let whose = match self.caller.origin {
            _ if is_the_jobs_own => "the job's own PATH",
            Origin::Daemon => "the daemon's PATH",
            Origin::Service => "the service's PATH",
            Origin::Terminal => "PATH",
        };
        let folders = std::env::split_paths(&self.caller.path);
        let seen = folders.map(|folder| folder.join(name)).find(|path| is_executable(path));
        let fix = match seen {
            _ if self.dir.join(name).is_file() => format!("for the file beside it, write ./{name}"),
            Some(path) if is_the_jobs_own => {
                format!("it is {}: write that, or add its folder to the job's PATH", shown(&path))
            }
            Some(path) => format!(
                "this terminal finds it at {}: write that, or run `offpeak service install` here \
                 to give the daemon this PATH",
                shown(&path)
            ),
            None if name.contains(' ') => {
                "in a list, give the program and each argument as separate words".into()
            }
            None => "install it, or write its full path".into(),
        };
        let message =
            format!("{}{needed_by} is not on {whose} ({})", quoted(name), shown(search.as_ref()));
        Check::Commands.error("not_on_path", message, fix)
    }
}
