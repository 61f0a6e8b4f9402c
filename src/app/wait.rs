//! Waiting for the network, outside any run.

use std::ops::ControlFlow;
use std::time::Duration;

use offpeak_core::model::duration;
use offpeak_core::model::target::Target;
use offpeak_core::network::{Budget, Stage, WAITED_VARIABLE};

use crate::base::failure::{Failure, Kind, Result};
use crate::runtime::probe::{self, End, Limits, ProbeResult, Progress, Waited};

pub struct WaitReport {
    pub waited: Waited,
    /// Includes the time that an outer wait has spent.
    pub budget: Budget,
}

/// Waits for what an outer wait has left of `limits.left`. A dry run tries each target once.
pub fn wait(
    targets: &[Target],
    limits: Limits,
    dry_run: bool,
    show: &mut dyn FnMut(&Progress),
) -> Result<WaitReport> {
    let earlier = std::env::var_os(WAITED_VARIABLE).map(|text| text.to_string_lossy().into_owned());
    let mut budget = Budget::new(limits.left, earlier.as_deref())?;
    let left = if dry_run { Duration::ZERO } else { budget.left() };
    let waited = probe::wait(targets, Limits { left, ..limits }, &mut |progress| {
        show(progress);
        ControlFlow::Continue(())
    });
    budget.spend(waited.spent);
    Ok(WaitReport { waited, budget })
}

impl WaitReport {
    pub fn require_reachable(&self) -> Result<()> {
        let Self { waited, budget } = self;
        if waited.end == End::Reachable {
            return Ok(());
        }
        let message =
            format!("gave up after {}: {}", duration::rough(budget.spent), waited.sentence());
        let stage =
            waited.findings.iter().filter_map(ProbeResult::miss).map(|miss| miss.stage).min();
        Err(Failure::new(Kind::Failed, message).with_hint(match stage {
            Some(Stage::Dns) => "check the name, and that DNS works on this network",
            Some(Stage::Tls) => {
                "check the port and the certificate; SSL_CERT_FILE adds an authority"
            }
            Some(Stage::Reply) => "check for a login page; a port that is not HTTP needs tcp://",
            Some(Stage::Connect) | None => {
                "check the address and the network, or raise --wait-limit"
            }
        }))
    }
}
