//! The systemd unit.

use super::secrets::backslashed;
use super::{Definition, Scope};

pub const UNIT: &str = "offpeak.service";

pub fn render(definition: &Definition, scope: Scope, secrets_file: Option<&str>) -> String {
    let (after, wanted_by) = match scope {
        Scope::User => ("", "default.target"),
        Scope::System => ("After=network.target time-sync.target\n", "multi-user.target"),
    };
    let program = &definition.program;
    // systemd refuses the first six in a program's path, and takes `$` two ways at once.
    let start = match program.contains(['"', '\'', '\\', '*', '?', '[', '$']) {
        true => format!(r#"/bin/sh -c 'exec "$$0" "$$@"' {}"#, quote(&program.replace('$', "$$"))),
        false => quote(program),
    };
    let mut environment = String::new();
    for (name, value) in &definition.env {
        environment += &format!("Environment={}\n", quote(&format!("{name}={value}")));
    }
    if let Some(file) = secrets_file {
        // This setting takes a glob, and no quotes.
        let pattern = backslashed(file, "\\*?[{").replace('%', "%%");
        environment += &format!("EnvironmentFile={pattern}\n");
    }
    format!(
        "\
# Written by `offpeak service install`. Make changes with `systemctl edit`.
[Unit]
Description=offpeak job scheduler
{after}StartLimitIntervalSec=0

[Service]
ExecStart={start} daemon
{environment}Restart=always
RestartSec=5
# Running jobs outlive a restart, and one that runs out of memory ends alone.
KillMode=process
OOMPolicy=continue
# At shutdown the daemon waits while each job has its `grace`.
TimeoutStopSec=15min

[Install]
WantedBy={wanted_by}
"
    )
}

fn quote(word: &str) -> String {
    format!("\"{}\"", backslashed(word, "\\\"").replace('%', "%%"))
}

/// `None` unless the unit runs a `daemon` command.
pub fn parse(unit: &str) -> Option<Definition> {
    let mut definition = Definition::default();
    for line in unit.replace("\\\n", " ").lines() {
        let Some((key, value)) = line.split_once('=') else { continue };
        let words = || shlex::split(&value.replace("%%", "%"));
        match key.trim() {
            "ExecStart" => {
                let words = words()?;
                let before_daemon = words.windows(2).find(|pair| pair[1] == "daemon");
                definition.program = before_daemon.map_or("", |pair| &pair[0]).replace("$$", "$");
            }
            "Environment" => {
                for word in words()? {
                    let (name, value) = word.split_once('=')?;
                    definition.env.insert(name.into(), value.into());
                }
            }
            _ => {}
        }
    }
    Some(definition).filter(|definition| !definition.program.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn awkward_text_is_escaped_and_reads_back() {
        let odd = r#"/記 事/"a" 'b' \n 100%h %% $HOME $$ #;"#;
        let definition = Definition {
            program: format!("{odd}/offpeak"),
            env: [("PATH".into(), odd.into())].into(),
            ..Definition::default()
        };
        let unit = render(&definition, Scope::User, None);
        let escaped = r#"Environment="PATH=/記 事/\"a\" 'b' \\n 100%%h %%%% $HOME $$ #;""#;
        assert!(unit.contains(escaped), "{unit}");
        assert!(unit.contains(r#"$$HOME $$$$ #;/offpeak" daemon"#), "{unit}");
        assert!(parse(&unit) == Some(definition));
    }
}
