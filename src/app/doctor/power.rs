//! Checks that the system gives the power facts and privileges that the jobs rely on.

use offpeak_core::model::job::Job;
use offpeak_core::model::power::PowerNeed;
use offpeak_core::ports::power::Power;

use super::{Check, DoctorFinding};
use crate::os::power::check_wakeup;
use crate::runtime::daemon::wakeup;

const REPORT: &str = "report this, with the output of `offpeak doctor --self-test`";

pub fn of_jobs(power: &dyn Power, jobs: &[&Job]) -> Vec<DoctorFinding> {
    let mut findings = Vec::new();
    if power.wake_state().is_none() {
        let message = "the system does not tell a dark wake from a full one, so a job may start \
                       in one that outlasts `settle`";
        let fix = format!(r#"set `settle = "4m"`, and {REPORT}"#);
        findings.push(Check::Power.warning("unknown_wake_state", message, fix));
    }
    if power.source().is_none() {
        let message = r#"the power source is not known, so `power = "ac"` never waits"#;
        let finding = Check::Power.warning("unknown_power_source", message, REPORT);
        let on_mains = jobs.iter().filter(|job| job.power == PowerNeed::Ac);
        findings.extend(on_mains.map(|job| finding.clone().of(job)));
    }
    let mut waking = jobs.iter().filter(|job| job.wake).peekable();
    if waking.peek().is_some()
        && let Err(error) = check_wakeup()
    {
        let (message, fix) = (wakeup::consequence(&error), wakeup::remedy(&error));
        let finding = Check::Power.warning("cannot_wake", message, fix);
        findings.extend(waking.map(|job| finding.clone().of(job)));
    }
    findings
}
