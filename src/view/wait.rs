//! The result of `wait`.

use offpeak_core::network::Verdict;
use serde_json::{Value, json};

use crate::app::wait::WaitReport;
use crate::base::output::style;
use crate::runtime::probe::{End, ProbeResult};

/// One line for each target.
pub fn lines(report: &WaitReport) -> String {
    report.waited.findings.iter().map(describe).collect::<Vec<_>>().join("\n")
}

fn describe(found: &ProbeResult) -> String {
    let target = &found.target;
    match &found.verdict {
        Verdict::Reachable(None) => format!("{}    {target}", style::good("reachable")),
        Verdict::Reachable(Some(status)) => {
            format!("{}    {target} (HTTP {status})", style::good("reachable"))
        }
        Verdict::Unreachable(miss) => format!("{}  {target} {miss}", style::bad("unreachable")),
    }
}

pub fn json(WaitReport { waited, budget }: &WaitReport) -> Value {
    let target = |found: &ProbeResult| {
        json!({
            "target": found.target.to_string(),
            "reachable": found.is_reachable(),
            "status": match found.verdict {
                Verdict::Reachable(status) => status,
                Verdict::Unreachable(_) => None,
            },
            "stage": found.miss().map(|miss| miss.stage),
            "message": found.to_string(),
        })
    };
    json!({
        "reachable": waited.end == End::Reachable,
        "waited": budget.waited_seconds(),
        "spent_ms": waited.spent.as_millis() as u64,
        "targets": waited.findings.iter().map(target).collect::<Vec<_>>(),
    })
}
