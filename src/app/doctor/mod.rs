//! DoctorChecks for problems that would make later runs fail.
//!
//! The checks that depend on the environment run in a second process, started with the daemon's
//! variables, so that PATH, proxies, certificates and zones are read by the code that will read
//! them at night.

mod agents;
mod cron;
mod daemon;
mod destinations;
mod environment;
mod permissions;
mod power;
mod programs;
mod storage;
mod zones;

use std::path::Path;

use offpeak_core::advice;
use offpeak_core::model::job::Job;
use offpeak_core::model::name::JobName;
use offpeak_core::model::power::PowerNeed;
use offpeak_core::model::text::printable;
use offpeak_core::model::zone::Zone;
use offpeak_core::ports::transaction::Machine;
use offpeak_core::report::{self, Level, Topic};
use serde::{Deserialize, Serialize};

use self::agents::{ClientVersion, Clients};
use self::environment::Environment;
pub use self::environment::{Caller, Origin};
use crate::app::reporter::Reporter;
use crate::app::service;
use crate::base::failure::{Failure, Result};
use crate::config;
use crate::config::globals::Globals;
use crate::os::clock;
use crate::runtime::agent;

offpeak_core::word_enum! {
    /// The subject of a check.
    pub enum Check ("a check") {
        Daemon = "daemon",
        JobsFile = "jobs_file",
        Commands = "commands",
        Network = "network",
        TimeZone = "time_zone",
        Store = "store",
        Permissions = "permissions",
        Power = "power",
        Notices = "notices",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DoctorFinding {
    pub level: Level,
    pub check: Check,
    /// A word for scripts, such as `not_on_path`.
    pub kind: String,
    /// The jobs that it concerns, unless it concerns them all.
    pub jobs: Vec<JobName>,
    pub message: String,
    pub fix: String,
}

impl Check {
    fn error(
        self,
        kind: &str,
        message: impl Into<String>,
        fix: impl Into<String>,
    ) -> DoctorFinding {
        let (kind, message, fix) = (kind.into(), message.into(), fix.into());
        DoctorFinding { level: Level::Error, check: self, kind, jobs: Vec::new(), message, fix }
    }

    fn warning(
        self,
        kind: &str,
        message: impl Into<String>,
        fix: impl Into<String>,
    ) -> DoctorFinding {
        DoctorFinding { level: Level::Warning, ..self.error(kind, message, fix) }
    }

    fn failure(self, kind: &str, failure: &Failure, fix: &str) -> DoctorFinding {
        self.error(kind, &failure.message, failure.hint.as_deref().unwrap_or(fix))
    }
}

impl DoctorFinding {
    fn of(self, job: &Job) -> Self {
        Self { jobs: vec![job.name.clone()], ..self }
    }
}

/// The result that the second process returns to the first.
#[derive(Default, Serialize, Deserialize)]
pub struct Examination {
    pub jobs_file: Option<String>,
    pub state_dir: Option<String>,
    zone: Option<Zone>,
    /// Empty but for the jobs file, if not even its settings can be read.
    pub checked: Vec<Check>,
    pub findings: Vec<DoctorFinding>,
    pub clients: Vec<ClientVersion>,
}

pub struct DoctorReport {
    pub origin: Origin,
    pub examination: Examination,
}

impl DoctorReport {
    pub fn is_ok(&self) -> bool {
        self.examination.findings.iter().all(|finding| finding.level != Level::Error)
    }
}

/// The findings come with errors first, and each once however many jobs share it.
pub fn examine(globals: &Globals, offline: bool) -> Result<DoctorReport> {
    let (reporter, services) = (Reporter::open(globals).ok(), service::installed());
    let environment = Environment::choose(globals, reporter.as_ref(), &services);
    let mut examination = environment.examine(offline)?;
    let findings = &mut examination.findings;
    findings.extend(daemon::of_services(&services));
    if let Some(reporter) = &reporter {
        findings.extend(daemon::of_running(globals, reporter, &environment, &services));
        findings.extend(cron::of_own_crontab(&reporter.machine.settings));
        findings.extend(storage::other_stores(globals, &reporter.machine.settings, &services));
    }
    if let Some(finding) =
        findings.iter_mut().find(|finding| finding.kind == Topic::NoDaemon.as_str())
        && let Some((service, Ok(definition))) = services.first()
    {
        finding.level = Level::Error;
        finding.fix = format!(
            "the service is installed: `{}` shows why it stopped, and `offpeak service install` \
             starts it again",
            service.log_command(definition)
        );
    }
    findings.extend(examination.zone.as_ref().and_then(|zone| zones::mismatch(globals, zone)));
    *findings = merged(std::mem::take(findings));
    Ok(DoctorReport { origin: environment.origin, examination })
}

/// The checks that depend on this process's environment.
pub fn examine_here(globals: &Globals, caller: &Caller, offline: bool) -> Examination {
    let broken = |failure| Check::JobsFile.failure("broken_file", failure, "run `offpeak check`");
    let reporter = match Reporter::open(globals) {
        Ok(reporter) => reporter,
        Err(failure) => {
            let (checked, findings) = (vec![Check::JobsFile], vec![broken(&failure)]);
            return Examination { checked, findings, ..Examination::default() };
        }
    };
    let (settings, host) = (&reporter.machine.settings, &reporter.machine.identity().host);
    let jobs: Vec<&Job> = reporter.jobs.iter().filter(|job| job.runs_on(host)).collect();
    let mut findings = Vec::from_iter(reporter.problem.as_ref().map(broken));
    findings.extend(advice(globals));
    findings.extend(concerns(&reporter));
    findings.extend(power::of_jobs(reporter.machine.power(), &jobs));
    let asks_for_power = jobs.iter().any(|job| job.wake || job.power == PowerNeed::Ac);
    let mut destinations = destinations::Destinations::default();
    let mut clients = Clients::default();
    for job in jobs {
        let (prepared, found) = programs::of_job(job, caller);
        findings.extend(found);
        if let Some(prepared) = &prepared {
            destinations.add(&agent::with_default_needs(job), prepared);
            findings.extend(clients.examine(job, prepared));
        }
    }
    findings.extend(programs::of_notices(settings, caller));
    if !offline {
        findings.extend(destinations.probe());
    }
    findings.extend(zones::of_host(&settings.zone));
    findings.extend(storage::of_state_dir(settings));
    findings.extend(permissions::of_files(settings, &reporter.jobs));
    let is_checked = |check: &Check| match check {
        Check::Network => !offline && !destinations.is_empty(),
        Check::Notices => settings.notify.channels().next().is_some(),
        Check::JobsFile => settings.file.is_some(),
        Check::Commands => !reporter.jobs.is_empty(),
        Check::Power => asks_for_power,
        Check::Daemon => reporter.machine.has_daemon(),
        _ => true,
    };
    Examination {
        jobs_file: settings.file.as_deref().map(shown),
        state_dir: Some(shown(&settings.state_dir)),
        zone: Some(settings.zone.clone()),
        checked: Check::ALL.iter().copied().filter(is_checked).collect(),
        clients: clients.versions(),
        findings,
    }
}

/// The warnings of `offpeak check`, except those that have a check of their own here.
fn advice(globals: &Globals) -> Vec<DoctorFinding> {
    let warnings = config::review(globals, clock::now()).map(|(_, warnings)| warnings);
    let warnings = warnings.into_iter().flatten();
    let finding = |warning: advice::Warning| DoctorFinding {
        jobs: Vec::from_iter(warning.job),
        ..Check::JobsFile.warning(warning.kind.as_str(), warning.message, warning.hint)
    };
    warnings.filter(|warning| warning.kind != advice::Kind::MissingPath).map(finding).collect()
}

/// What `offpeak status` would flag, except for runs that have ended.
fn concerns(reporter: &Reporter) -> Vec<DoctorFinding> {
    let overview = match reporter.overview() {
        Ok(overview) => overview,
        Err(failure) => {
            let fix = "nothing runs until it can be used; check the disk, or the database server";
            return vec![Check::Store.failure("unusable_store", &failure, fix)];
        }
    };
    let finding = |concern: report::Concern| {
        let (check, level) = match concern.kind {
            // Before the first daemon, it is only a step that is still to be taken.
            Topic::NoDaemon if !overview.daemon.has_ever_run() => (Check::Daemon, Level::Warning),
            Topic::NoDaemon | Topic::StalledDaemon => (Check::Daemon, concern.level),
            Topic::BrokenEdit if reporter.problem.is_none() => (Check::JobsFile, concern.level),
            Topic::Dispute | Topic::HostClash | Topic::Stranded => (Check::Store, concern.level),
            Topic::Auth => (Check::Commands, concern.level),
            Topic::UnknownCard => (Check::Store, Level::Warning),
            Topic::Undelivered => (Check::Notices, concern.level),
            Topic::BrokenEdit
            | Topic::ExpiredCard
            | Topic::Failed
            | Topic::Stale
            | Topic::Starved
            | Topic::Trimmed
            | Topic::Ledger
            | Topic::OverLimit
            | Topic::Missed
            | Topic::Overlap => return None,
        };
        let found = check.error(concern.kind.as_str(), concern.message, concern.next_step);
        Some(DoctorFinding { level, jobs: Vec::from_iter(concern.job), ..found })
    };
    overview.concerns.iter().cloned().filter_map(finding).collect()
}

fn merged(mut findings: Vec<DoctorFinding>) -> Vec<DoctorFinding> {
    findings.sort_by(|a, b| (a.level, a.check, &a.message).cmp(&(b.level, b.check, &b.message)));
    findings.dedup_by(|later, first| {
        let is_the_same = later.message == first.message;
        if is_the_same {
            first.jobs.append(&mut later.jobs);
        }
        is_the_same
    });
    for finding in &mut findings {
        finding.jobs.sort();
        finding.jobs.dedup();
    }
    findings
}

fn shown(path: &Path) -> String {
    printable(&path.to_string_lossy()).into_owned()
}

/// A path as one word of a command to paste.
fn pasted(path: &Path) -> String {
    report::word(&shown(path)).into_owned()
}

fn is_same_place(one: &Path, other: &Path) -> bool {
    one == other || one.canonicalize().is_ok_and(|real| other.canonicalize().ok() == Some(real))
}
