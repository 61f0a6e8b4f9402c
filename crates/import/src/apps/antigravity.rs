//! Antigravity's `sidecars/ID/sidecar.json`. A scheduled one has cron and then a command in `args`.

use offpeak_core::model::job::Command;
use serde_json::Value;

use super::job::{self, Input, Read};
use super::json::{self, Field};
use super::{above, name_above, times};
use crate::finding::{Finding, Kind};
use crate::source::{Dir, Work};

pub fn read(input: &Input) -> Result<Vec<Read>, Finding> {
    let sidecar = json::document(input)?;
    match sidecar["builtin"].text() {
        Some("schedule") => {}
        // A program that stays running.
        None if !sidecar["command"].is_null() => return Ok(Vec::new()),
        _ => {
            return Ok(vec![Err(input.place(None).finding(
                Kind::InvalidLine,
                "this sidecar's `builtin` is missing or is not `schedule`, so it is in no count",
                "if it is to run at set times, write `\"builtin\": \"schedule\"`",
            ))]);
        }
    }
    let Installed { id, is_off } = installed(input);
    let mut entry = job::named(input.place(None), sidecar["display_name"].text(), id.as_deref());
    let args = sidecar["args"].words().unwrap_or_default();
    let own_dir = above(input.path, 1).to_string_lossy().into_owned();
    let workspace = sidecar["agent_permissions"]["workspace_uris"][0].text();
    entry.work = match args.get(1..).unwrap_or_default() {
        [] => Work::UNREADABLE,
        [program, verb, .., prompt] if program == "agentapi" && verb == "new-conversation" => {
            let workspace = workspace.and_then(|uri| uri.strip_prefix("file://"));
            entry.dir = workspace.map_or(Dir::Home, |dir| Dir::Path(dir.into()));
            job::prompt(None, Some(prompt), None)
        }
        [program, ..] if program == "agentapi" => Work::Unavailable("only Antigravity can run it"),
        argv => {
            entry.dir = if own_dir.is_empty() { Dir::Home } else { Dir::Path(own_dir) };
            entry
                .losses
                .push("`agentapi` and the variables that Antigravity gives a command".into());
            Work::Command(Command::Argv(argv.into()))
        }
    };
    entry.env = sidecar["env"].variables();
    Ok(vec![entry.switched_off_if(is_off).with_times(times::cron(sidecar["args"][0].text()))])
}

struct Installed {
    id: Option<String>,
    is_off: bool,
}

/// A sidecar runs only if the `config.json` above it enables its id. One that has no such file,
/// such as a copy, counts as enabled.
fn installed(input: &Input) -> Installed {
    let name = |levels| name_above(input.path, levels);
    let (id, levels) = match [1, 2, 3, 4].map(name) {
        [Some(id), Some("sidecars"), Some(plugin), Some("plugins")] => {
            (format!("{plugin}/{id}"), 5)
        }
        [Some(id), Some("sidecars"), ..] => (id.into(), 3),
        [dir, ..] => {
            let own = input.path.file_stem().and_then(|stem| stem.to_str());
            let id = own.filter(|stem| *stem != "sidecar").or(dir);
            return Installed { id: id.map(String::from), is_off: false };
        }
    };
    let config = above(input.path, levels).join("config.json");
    let config = input.host.system_file(&config.to_string_lossy());
    let config = config.and_then(|file| serde_json::from_str::<Value>(&file.text()).ok());
    let is_off = config.is_some_and(|it| it["sidecars"][&id]["enabled"].flag() != Some(true));
    Installed { id: Some(id), is_off }
}
