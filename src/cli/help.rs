//! The list of commands in `offpeak --help`, in groups by what a person is trying to do.

use std::fmt::Write;

use clap::Command;

use crate::base::output::prose;

/// Every command that is not hidden is in one of these.
const GROUPS: &[(&str, &[&str])] = &[
    ("Set up jobs", &["init", "job", "check", "plan"]),
    ("Run jobs", &["run", "queue", "daemon", "service"]),
    ("See what happened", &["status", "digest", "why", "logs", "history", "web"]),
    ("Step in", &["pause", "resume", "stop", "retry", "ack"]),
    ("Keep to limits", &["quota", "card"]),
    ("Call from a script or an agent", &["wait", "result", "mcp"]),
    ("Look at existing schedules", &["audit", "spread", "import", "next", "offset"]),
    ("Check the set-up", &["doctor", "notify"]),
    ("Maintain the store", &["backup", "prune", "migrate", "apply", "release"]),
    ("Get help", &["help", "man", "completions", "schema"]),
];

/// `root` with its commands listed in groups. clap itself has one heading for them all.
pub fn grouped(mut root: Command) -> Command {
    root.build();
    let (heading, literal) = (root.get_styles().get_header(), root.get_styles().get_literal());
    let width = root.get_subcommands().map(|it| it.get_name().len()).max().unwrap_or(0);
    let mut list = String::new();
    for (title, names) in GROUPS {
        let _ = writeln!(list, "{heading}{title}:{heading:#}");
        for command in names.iter().filter_map(|name| root.find_subcommand(name)) {
            let (name, about) =
                (command.get_name(), command.get_about().cloned().unwrap_or_default());
            let first = format!("  {literal}{name:width$}{literal:#}  ");
            list += &prose::wrapped(&about.to_string(), &first, &" ".repeat(width + 4));
        }
        list.push('\n');
    }
    let template = format!(
        "{{about-with-newline}}\n{{usage-heading}} {{usage}}\n\n{list}\
         {heading}Options:{heading:#}\n{{options}}"
    );
    root.help_template(template)
}
