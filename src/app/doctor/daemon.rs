//! Checks that a daemon will be running, and that it uses the right jobs file.

use std::path::Path;

use rustix::fs::{Access, access};

use super::environment::{Environment, Origin};
use super::{Check, DoctorFinding, is_same_place, shown};
use crate::app::reporter::Reporter;
use crate::app::service::{self, Installed, Manager, Scope};
use crate::config;
use crate::config::globals::Globals;

const INSTALL: &str = "run `offpeak service install` again";

pub fn of_services(services: &[Installed]) -> Vec<DoctorFinding> {
    let mut findings = Vec::new();
    for (service, definition) in services {
        let definition = match definition {
            Ok(definition) => definition,
            Err(failure) => {
                findings.push(Check::Daemon.failure("broken_service", failure, INSTALL));
                continue;
            }
        };
        let program = Path::new(&definition.program);
        if access(program, Access::EXEC_OK).is_err() {
            let message = format!("the service starts {}, which is gone", shown(program));
            findings.push(Check::Daemon.error("service_program", message, INSTALL));
        }
        match service.state() {
            Ok(state) if state.enabled => {}
            Ok(_) => findings.push(Check::Daemon.warning(
                "service_disabled",
                "the service is installed but switched off, so it will not start after a restart",
                INSTALL,
            )),
            Err(failure) => findings.push(Check::Daemon.warning(
                "service_unknown",
                failure.message,
                failure.hint.unwrap_or(INSTALL.into()),
            )),
        }
        if service.is_throttled() {
            let message = "the service has no ProcessType, so launchd throttles every job";
            findings.push(Check::Daemon.warning("service_throttled", message, INSTALL));
        }
        let is_in_a_session = (service.manager, service.scope) == (Manager::Systemd, Scope::User);
        if is_in_a_session && service::lingers() == Some(false) {
            findings.push(Check::Daemon.warning(
                "no_linger",
                "linger is off, so systemd stops the daemon when you log out",
                "`loginctl enable-linger`",
            ));
        }
    }
    findings
}

pub fn of_running(
    globals: &Globals,
    reporter: &Reporter,
    environment: &Environment,
    services: &[Installed],
) -> Vec<DoctorFinding> {
    let mut findings = Vec::new();
    let is_in_a_terminal = ["SSH_TTY", "TERM_PROGRAM", "TMUX"].iter().any(|it| environment.has(it));
    if environment.origin == Origin::Daemon && services.is_empty() && is_in_a_terminal {
        findings.push(Check::Daemon.warning(
            "no_service",
            "the daemon was started from a terminal, and will not come back after a restart",
            "stop it, and run `offpeak service install`",
        ));
    }
    let of_services = services.iter().filter_map(|(_, it)| it.as_ref().ok()?.jobs_file());
    let followed: Vec<&Path> = match reporter.machine.has_daemon() {
        true => reporter.machine.settings.file.as_deref().into_iter().collect(),
        false => of_services.collect(),
    };
    let own = config::jobs_file(globals).ok().flatten().filter(|file| file.exists());
    if let Some((own, other)) = own.zip(followed.first())
        && !followed.iter().any(|file| is_same_place(file, &own))
    {
        findings.push(Check::JobsFile.warning(
            "other_file",
            format!("the daemon follows {}, so {} has no effect on it", shown(other), shown(&own)),
            "edit the daemon's file, or run `offpeak service install` to make it follow this one",
        ));
    }
    findings
}
