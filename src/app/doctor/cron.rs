//! The lines of the user's crontab that call offpeak. Cron has a PATH and variables of its own.

use std::path::{Path, PathBuf};

use offpeak_core::model::job::Command;
use offpeak_core::model::shell;
use offpeak_import::{Entry, Format, Work};

use super::programs::is_executable;
use super::{Check, DoctorFinding, is_same_place, shown, storage};
use crate::app::sources;
use crate::config::Settings;
use crate::os::users;

const CRON_PATH: &str = "/usr/bin:/bin";

pub fn of_own_crontab(settings: &Settings) -> Vec<DoctorFinding> {
    // Cron gives the account's own home. With another HOME, cron's jobs use other settings.
    let home = users::current().map(|user| user.home);
    let Some(home) = home.filter(|home| std::env::home_dir().as_ref() == Some(home)) else {
        return Vec::new();
    };
    let file = sources::own_crontab(None).and_then(Result::ok);
    let state_dir = settings.database.is_none().then_some(settings.state_dir.as_path());
    file.map_or(Vec::new(), |file| of_crontab(&file, &home.to_string_lossy(), state_dir))
}

/// `state_dir` is the one that holds the store in use, if one does.
fn of_crontab(
    file: &offpeak_import::File,
    home: &str,
    state_dir: Option<&Path>,
) -> Vec<DoctorFinding> {
    let source = offpeak_import::read(file, Some(Format::Crontab), &sources::Machine::default());
    let entries = source.into_iter().flat_map(|source| source.entries);
    entries.flat_map(|entry| of_entry(&entry, home, state_dir)).collect()
}

fn of_entry(entry: &Entry, home: &str, own: Option<&Path>) -> Vec<DoctorFinding> {
    let Work::Command(Command::Shell(line)) = &entry.work else { return Vec::new() };
    let programs = shell::programs(line, home);
    let Some(program) = programs.iter().find(|it| Path::new(it).ends_with("offpeak")) else {
        return Vec::new();
    };
    let mut findings = Vec::new();
    let path = entry.env.get("PATH").map_or(CRON_PATH, String::as_str);
    let mut places = std::env::split_paths(path).map(|dir| Path::new(home).join(dir).join(program));
    let is_found = match program.contains('/') {
        true => is_executable(&Path::new(home).join(program)),
        false => places.any(|place| is_executable(&place)),
    };
    if !is_found {
        let binary = std::env::current_exe().unwrap_or_default();
        findings.push(Check::Commands.error(
            "cron_path",
            format!("your crontab calls `{program}`, which cron cannot find (its PATH is {path})"),
            format!("write {} there", shown(&binary)),
        ));
    }
    if let Some((theirs, own)) = state_dir_of(entry, line, home).zip(own)
        && !is_same_place(&theirs, own)
    {
        let (theirs, own, harm) = (shown(&theirs), shown(own), storage::HARM_OF_TWO);
        findings.push(Check::Store.warning(
            "second_store",
            format!("your crontab uses {theirs}, but this terminal uses {own}: {harm}"),
            "name one `state_dir` in the jobs file, and drop it from the crontab",
        ));
    }
    findings
}

/// The state directory that the line or the crontab names, if that can be told without a shell.
fn state_dir_of(entry: &Entry, line: &str, home: &str) -> Option<PathBuf> {
    let words = shlex::split(&line.replace("--state-dir ", "--state-dir=")).unwrap_or_default();
    let own_words = words.iter().take_while(|word| *word != "--");
    let named = own_words.filter_map(|word| {
        word.strip_prefix("--state-dir=").or_else(|| word.strip_prefix("OFFPEAK_STATE_DIR="))
    });
    let typed = named.last().or(entry.env.get("OFFPEAK_STATE_DIR").map(String::as_str))?;
    let in_home = ["~/", "$HOME/", "${HOME}/"].iter().find_map(|form| typed.strip_prefix(form));
    let dir = in_home.map_or(typed.into(), |rest| Path::new(home).join(rest));
    (dir.is_absolute() && !in_home.unwrap_or(typed).contains('$')).then_some(dir)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_that_cron_cannot_start_or_that_has_its_own_store_is_found() {
        let dir = tempfile::tempdir().unwrap();
        let home = dir.path().to_str().unwrap();
        std::os::unix::fs::symlink("/bin/sh", dir.path().join("offpeak")).unwrap();
        for (crontab, expected) in [
            ("PATH=/nowhere\n0 6 * * * offpeak run a -- x".to_owned(), "cron_path"),
            (format!("PATH=/nowhere:{home}\n0 6 * * * cd /tmp && offpeak run a -- x"), ""),
            ("0 6 * * * ~/bin/offpeak run a -- x".into(), "cron_path"),
            ("0 6 * * * ~/offpeak --state-dir ~/other run a -- x".into(), "second_store"),
            ("OFFPEAK_STATE_DIR=/var/a\n0 6 * * * ~/offpeak run a -- x".into(), "second_store"),
            ("0 6 * * * OFFPEAK_STATE_DIR=$HOME/state ~/offpeak run a -- x".into(), ""),
            ("0 6 * * * ~/offpeak run a -- x --state-dir /its/own".into(), ""),
            ("0 6 * * * missing --state-dir /its/own".into(), ""),
        ] {
            let bytes = format!("{crontab}\n").into_bytes();
            let file = offpeak_import::File { name: "crontab".into(), bytes };
            let findings = of_crontab(&file, home, Some(&dir.path().join("state")));
            let kinds: String = findings.into_iter().map(|finding| finding.kind).collect();
            assert_eq!(kinds, expected, "{crontab}");
        }
    }
}
