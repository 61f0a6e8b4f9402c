//! The results of `service`.

use std::io::{self, Write};

use offpeak_core::model::text;
use serde::Serialize;
use serde_json::{Value, json};

use crate::app::service::{Definition, Scope, Service, ServiceStatus, State, Uninstalled};
use crate::base::output::style;
use crate::base::output::table::Table;
use crate::view::View;

impl View for Uninstalled {
    fn json(&self) -> impl Serialize {
        json!({ "file": self.file.to_string_lossy(), "removed": self.was_installed })
    }

    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        match self.was_installed {
            true => writeln!(out, "removed {}; the state is kept", self.file.display()),
            false => writeln!(out, "not installed: there is no {}", self.file.display()),
        }
    }
}

impl View for ServiceStatus {
    fn json(&self) -> impl Serialize {
        let Self { service, linger, .. } = self;
        let (recorded, state) = (self.recorded.as_ref(), self.state.as_ref().ok());
        json!({
            "manager": service.manager,
            "scope": service.scope,
            "file": service.file.to_string_lossy(),
            "installed": recorded.is_some(),
            "enabled": state.map(|state| state.enabled),
            "running": state.map(|state| state.pid.is_some()),
            "pid": state.and_then(|state| state.pid),
            "linger": linger,
            "program": recorded.map(|recorded| &recorded.program),
            "config": recorded.and_then(Definition::jobs_file),
            "state_dir": recorded.map(Definition::state_dir),
            "env": recorded.map(|recorded| &recorded.env),
            "private": recorded.map(secret_names),
        })
    }

    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        let (service, state) = (&self.service, self.state.as_ref().ok());
        let Some(recorded) = &self.recorded else {
            let flag = if service.scope == Scope::System { " --system" } else { "" };
            return writeln!(out, "not installed; run `offpeak service install{flag}`");
        };
        let condition = match state {
            Some(State { enabled: true, pid: Some(pid) }) => {
                style::good(format!("running, pid {pid}"))
            }
            Some(State { pid: Some(pid), .. }) => {
                style::caution(format!("running, pid {pid}, but not enabled"))
            }
            Some(State { enabled: true, .. }) => style::bad("enabled, but not running"),
            Some(_) => style::bad("not running, and not enabled"),
            None => style::caution("unknown"),
        };
        let mut table = Table::default();
        table.row([
            "service".into(),
            format!("{condition} ({}, {})", service.manager, service.scope),
        ]);
        let recorded_as = |name: &str| recorded.env.get(name).cloned().unwrap_or_default();
        for (label, value) in [
            ("file", service.file.display().to_string()),
            ("program", recorded.program.clone()),
            ("jobs file", recorded_as("OFFPEAK_CONFIG")),
            ("state", recorded_as("OFFPEAK_STATE_DIR")),
            ("PATH", recorded_as("PATH")),
            ("private", secret_names(recorded).join(", ")),
            ("messages", service.log_command(recorded)),
        ] {
            if !value.is_empty() {
                table.row([label.into(), text::printable(&value).into_owned()]);
            }
        }
        write!(out, "{table}")
    }
}

/// The JSON of `service install --print`.
pub fn preview(service: &Service, text: &str) -> Value {
    let file = service.file.to_string_lossy();
    json!({ "manager": service.manager, "scope": service.scope, "file": file, "text": text })
}

pub fn secret_names(definition: &Definition) -> Vec<&str> {
    definition.secrets.keys().map(String::as_str).collect()
}
