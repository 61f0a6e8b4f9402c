//! The launchd property list.

use std::io::Cursor;
use std::path::PathBuf;

use plist::{Dictionary, Value};

use super::Definition;
use super::secrets::FLAG;
use crate::base::failure::{Failure, Kind, Result};

pub const LABEL: &str = "offpeak.daemon";

/// In seconds. At shutdown the daemon waits while each job has its `grace`.
const EXIT_TIMEOUT: u32 = 900;

/// Where the daemon's own messages go. Under systemd they go to the journal.
pub fn log_file(definition: &Definition) -> PathBuf {
    definition.state_dir().join("service.log")
}

pub fn render(definition: &Definition, secrets_file: Option<&str>) -> Result<String> {
    // launchd has no file of variables, and `launchctl print` shows those in the list.
    let secrets = secrets_file.map(|file| format!("{FLAG}{file}"));
    let words = [&*definition.program, "daemon"].into_iter().chain(secrets.as_deref());
    let arguments = words.map(Value::from).collect();
    let variables = definition.env.iter().map(|(name, value)| (name, value.as_str()));
    let log = Value::from(&*log_file(definition).to_string_lossy());
    let list = Dictionary::from_iter([
        ("Label", LABEL.into()),
        ("ProgramArguments", Value::Array(arguments)),
        ("EnvironmentVariables", Dictionary::from_iter(variables).into()),
        ("RunAtLoad", true.into()),
        ("KeepAlive", true.into()),
        // Running jobs outlive a restart.
        ("AbandonProcessGroup", true.into()),
        // With any other type, launchd throttles the CPU and the disk of every job.
        ("ProcessType", "Interactive".into()),
        ("ExitTimeOut", EXIT_TIMEOUT.into()),
        ("StandardOutPath", log.clone()),
        ("StandardErrorPath", log),
    ]);
    let mut xml = Vec::new();
    Value::from(list).to_writer_xml(&mut xml).map_err(|error| {
        Failure::new(Kind::Failed, format!("cannot write the property list: {error}"))
    })?;
    Ok(format!("{}\n", String::from_utf8_lossy(&xml)))
}

/// Whether launchd throttles the jobs of this list, as it does those of release 0.1.0.
pub fn is_throttled(bytes: &[u8]) -> bool {
    let list = Value::from_reader(Cursor::new(bytes)).ok().and_then(Value::into_dictionary);
    list.is_some_and(|list| !list.contains_key("ProcessType"))
}

/// `None` unless the list runs a `daemon` command.
pub fn parse(bytes: &[u8]) -> Option<Definition> {
    let list = Value::from_reader(Cursor::new(bytes)).ok()?.into_dictionary()?;
    let arguments = list.get("ProgramArguments")?.as_array()?;
    let before_daemon = arguments.windows(2).find(|pair| pair[1].as_string() == Some("daemon"))?;
    let variables = list.get("EnvironmentVariables").and_then(Value::as_dictionary);
    let texts = variables.into_iter().flatten();
    Some(Definition {
        program: before_daemon[0].as_string()?.into(),
        env: texts
            .filter_map(|(name, value)| Some((name.clone(), value.as_string()?.into())))
            .collect(),
        ..Definition::default()
    })
}
