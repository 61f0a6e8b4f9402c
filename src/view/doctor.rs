//! The result of `doctor`.

use std::io::{self, Write};

use offpeak_core::model::text::counted;
use offpeak_core::report::Level;
use serde::Serialize;
use serde_json::json;

use crate::app::doctor::{DoctorFinding, DoctorReport, Examination, Origin};
use crate::base::output::prose::wrapped;
use crate::base::output::style;
use crate::view::View;

/// How many jobs a finding names.
const NAMED: usize = 5;

impl View for DoctorReport {
    fn json(&self) -> impl Serialize {
        let Self { origin, examination } = self;
        json!({
            "ok": self.is_ok(),
            "environment": origin,
            "jobs_file": examination.jobs_file,
            "state_dir": examination.state_dir,
            "checked": examination.checked,
            "clients": examination.clients,
            "findings": examination.findings,
        })
    }

    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        let Examination { jobs_file, state_dir, checked, findings, .. } = &self.examination;
        let whose = match self.origin {
            Origin::Daemon => "the running daemon's",
            Origin::Service => "the installed service's",
            Origin::Terminal => "this terminal's",
        };
        writeln!(out, "environment  {whose}")?;
        if let Some(state_dir) = state_dir {
            writeln!(out, "jobs file    {}", jobs_file.as_deref().unwrap_or("none"))?;
            writeln!(out, "state        {state_dir}")?;
        }
        for client in &self.examination.clients {
            writeln!(out, "{:13}{}", client.agent, client.version)?;
        }
        for finding in findings {
            write!(out, "\n{}", paragraph(finding))?;
        }
        writeln!(out)?;
        let passed =
            checked.iter().filter(|check| findings.iter().all(|found| found.check != **check));
        let passed: Vec<_> = passed.map(|check| check.as_str().replace('_', " ")).collect();
        if !passed.is_empty() {
            write!(
                out,
                "{}",
                wrapped(&passed.join(", "), &format!("{} ", style::good("ok:")), "    ")
            )?;
        }
        let count = |level: Level| {
            counted(
                findings.iter().filter(|finding| finding.level == level).count(),
                level.as_str(),
            )
        };
        match findings.is_empty() {
            true => writeln!(out, "no problems found"),
            false => writeln!(out, "{}, {}", count(Level::Error), count(Level::Warning)),
        }
    }
}

fn paragraph(finding: &DoctorFinding) -> String {
    let label = match finding.level {
        Level::Error => style::bad("error:"),
        Level::Warning => style::caution("warning:"),
    };
    let mut text = wrapped(&finding.message, &format!("{label} "), "  ");
    let is_named =
        matches!(&finding.jobs[..], [only] if finding.message.starts_with(&format!("{only} ")));
    if !finding.jobs.is_empty() && !is_named {
        let names: Vec<_> = finding.jobs.iter().take(NAMED).map(|job| job.as_str()).collect();
        let rest = finding.jobs.len() - names.len();
        let rest = if rest == 0 { String::new() } else { format!(" and {rest} more") };
        text += &wrapped(&(names.join(", ") + &rest), "  for: ", "       ");
    }
    text + &wrapped(&finding.fix, "  fix: ", "       ")
}
