//! What a timer's service runs, and its environment.

use std::collections::{BTreeMap, BTreeSet};

use offpeak_core::model::input::InputError;
use offpeak_core::model::job::Command;
use offpeak_core::model::text::quoted;

use super::exec::{self, Step};
use super::unit::{self, Setting, Unit};
use super::words::{self, Specifiers};
use crate::finding::{Finding, Kind, Place};
use crate::source::{Dir, Entry, Work};

const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// Keys that a jobs file expresses, or that say nothing about how a job runs.
const UNDERSTOOD: [&str; 13] = [
    "Description",
    "Documentation",
    "Environment",
    "EnvironmentFile",
    "ExecCondition",
    "ExecStart",
    "ExecStartPost",
    "ExecStartPre",
    "RuntimeMaxSec",
    "TimeoutStartSec",
    "Type",
    "User",
    "WorkingDirectory",
];

pub struct Service<'a> {
    pub unit: &'a Unit,
    pub place: Place,
    pub specifiers: Specifiers<'a>,
}

impl Service<'_> {
    pub fn fill(&self, entry: &mut Entry, findings: &mut Vec<Finding>) {
        let filled = self.set_environment(entry).and_then(|()| self.commands(entry, findings));
        findings.extend(filled.err());
        let oneshot = self.last("Type").is_some_and(|kind| kind.value == "oneshot");
        let limit = self.last(if oneshot { "TimeoutStartSec" } else { "RuntimeMaxSec" });
        entry.timeout = limit.and_then(|limit| unit::span(&limit.value)).filter(|t| !t.is_zero());
        entry.losses.extend(lost_keys(self.unit, "Service", &UNDERSTOOD));
        let waits = |setting: &Setting| setting.value.contains("network-online.target");
        if self.unit.section("Unit").any(waits) {
            entry
                .losses
                .push("the wait for the network: name what the job reaches in `needs`".into());
        }
    }

    fn last(&self, key: &str) -> Option<&Setting> {
        self.unit.last("Service", key)
    }

    fn expanded(&self, setting: &Setting, text: &str) -> Result<String, Finding> {
        self.specifiers.expand(text).map_err(|error| invalid(setting, error))
    }

    fn set_environment(&self, entry: &mut Entry) -> Result<(), Finding> {
        entry.user = self.last("User").map(|user| self.expanded(user, &user.value)).transpose()?;
        let dir = self.last("WorkingDirectory");
        let dir =
            dir.map(|dir| self.expanded(dir, dir.value.trim_start_matches('-'))).transpose()?;
        match dir {
            Some(dir) if dir != "~" => entry.dir = Dir::Path(dir),
            None if !self.specifiers.is_personal => {}
            _ => entry.dir = Dir::Home,
        }
        for setting in self.unit.list("Service", &["Environment"]) {
            for word in words::words(&setting.value).map_err(|error| invalid(setting, error))? {
                let word = self.expanded(setting, &word)?;
                entry
                    .env
                    .extend(word.split_once('=').map(|(name, value)| (name.into(), value.into())));
            }
        }
        for setting in self.unit.list("Service", &["EnvironmentFile"]) {
            let path = self.expanded(setting, &setting.value)?;
            match path.strip_prefix('-') {
                Some(optional) if !self.specifiers.host.exists(optional) => entry
                    .losses
                    .push(format!("the optional EnvironmentFile {optional}, which is not here")),
                optional => entry.env_files.push(optional.unwrap_or(&path).into()),
            }
        }
        // `env` wins over `env_file`, so a default there would hide the file's own PATH.
        if entry.env_files.is_empty() {
            entry.env.entry("PATH".into()).or_insert_with(|| PATH.into());
        } else if !entry.env.is_empty() {
            let loss = "EnvironmentFile's precedence: here `env` wins where both set a variable";
            entry.losses.push(loss.into());
        }
        Ok(())
    }

    fn commands(&self, entry: &mut Entry, findings: &mut Vec<Finding>) -> Result<(), Finding> {
        if self.last("ExecStart").is_none() {
            return Err(self.place.finding(
                Kind::NoCommand,
                "the service has no ExecStart",
                "add one",
            ));
        }
        let mut command = |keys: &[&str]| -> Result<Option<Command>, Finding> {
            let steps = self.steps(keys, findings)?;
            if steps.iter().any(|step| step.prefixes.contains(['+', '!', '@'])) {
                entry.losses.push("the `+`, `!` or `@` before a command".into());
            }
            let none = BTreeMap::new();
            Ok(exec::command(&steps, if entry.env_files.is_empty() { &entry.env } else { &none }))
        };
        let only_if = command(&["ExecCondition"])?;
        let steps = command(&["ExecStartPre", "ExecStart", "ExecStartPost"])?;
        entry.work = steps.map_or(Work::UNREADABLE, Work::Command);
        entry.only_if = only_if;
        Ok(())
    }

    fn steps(&self, keys: &[&str], findings: &mut Vec<Finding>) -> Result<Vec<Step>, Finding> {
        let is_shell_syntax = |word: &&String| {
            ["|", "||", "&&", "&", "2>&1"].contains(&word.as_str()) || word.starts_with('>')
        };
        let mut all = Vec::new();
        for setting in keys.iter().flat_map(|key| self.unit.list("Service", &[key])) {
            let steps = exec::steps(&setting.value, &self.specifiers);
            let steps = steps.map_err(|error| invalid(setting, error))?;
            if let Some(word) = steps.iter().flat_map(|step| &step.words).find(is_shell_syntax) {
                findings.push(setting.place.finding(
                    Kind::NotExpanded,
                    format!("systemd uses no shell, so {} is passed as an argument", quoted(word)),
                    "run the line with `/bin/sh -c '...'`",
                ));
            }
            all.extend(steps);
        }
        Ok(all)
    }
}

fn invalid(setting: &Setting, error: InputError) -> Finding {
    setting.place.error(Kind::InvalidLine, error, "correct the line")
}

/// The keys of `[Unit]` and of the unit's own section that are not among the `understood`.
pub fn lost_keys(unit: &Unit, section: &str, understood: &[&str]) -> Option<String> {
    let keys = unit.section("Unit").chain(unit.section(section)).map(|setting| &*setting.key);
    let lost: BTreeSet<&str> = keys.filter(|key| !understood.contains(key)).collect();
    let lost: Vec<&str> = lost.into_iter().collect();
    (!lost.is_empty()).then(|| format!("the {}'s {}", section.to_lowercase(), lost.join(", ")))
}
