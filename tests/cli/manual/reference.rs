//! Writes `docs/cli.md` from the binary's own help. An argument that several commands share is
//! described once.

use std::collections::HashMap;
use std::fmt::Write;
use std::fs;

use clap::{Arg, Args, Command};
use offpeak::config::JobFlags;

use super::{commands, project};

const GENERATED: &str = "<!-- The rest is written by `UPDATE=1 cargo test manual`. -->\n";

/// A list item of up to this many words is repeated, because a link to it would be no shorter.
const SHORT_ITEM: usize = 8;

fn arguments(command: &Command) -> impl Iterator<Item = &Arg> {
    let is_listed = |it: &&Arg| !["help", "version"].contains(&it.get_id().as_str());
    command.get_arguments().filter(|it| !it.is_hide_set()).filter(is_listed)
}

/// The argument as an item of a list, with its other names, help, default and variable.
fn item(argument: &Arg) -> String {
    let mut item = format!("- `{argument}`");
    if let Some(short) = argument.get_short() {
        write!(item, " or `-{short}`").unwrap();
    }
    for alias in argument.get_visible_aliases().unwrap_or_default() {
        write!(item, " or `--{alias}`").unwrap();
    }
    if let Some(help) = argument.get_help() {
        write!(item, ": {help}").unwrap();
    }
    if let ([default], true) = (argument.get_default_values(), argument.get_action().takes_values())
    {
        write!(item, " [default: {}]", default.display()).unwrap();
    }
    if let Some(variable) = argument.get_env() {
        write!(item, " [env: {}]", variable.display()).unwrap();
    }
    item + "\n"
}

/// A command with only the flags that stand for a job's keys.
fn job_options() -> Command {
    let mut command = JobFlags::augment_args(Command::new("job"));
    command.build();
    command
}

fn names<'a>(arguments: impl IntoIterator<Item = &'a Arg>) -> String {
    arguments.into_iter().map(|it| format!("`{it}`")).collect::<Vec<_>>().join(", ")
}

enum Line<'a> {
    Own(String),
    /// Arguments that the section of this earlier command describes.
    Shared(&'a str, Vec<&'a Arg>),
}

impl Line<'_> {
    fn text(self) -> String {
        match self {
            Line::Own(item) => item,
            Line::Shared(command, group) => {
                let label = command.trim_start_matches("offpeak ");
                format!("- {}: See [{label}](#{})\n", names(group), command.replace(' ', "-"))
            }
        }
    }
}

/// A command's section. `described` maps each item of the earlier sections to its command.
fn section<'a>(
    command: &'a Command,
    job_items: &[String],
    described: &mut HashMap<String, &'a str>,
) -> String {
    let name = command.get_bin_name().unwrap();
    let items: Vec<_> = arguments(command).map(item).collect();
    let has_job_options = job_items.iter().all(|it| items.contains(it));
    let mut lines: Vec<Line> = Vec::new();
    for (argument, item) in arguments(command).zip(items) {
        if argument.is_global_set() || (has_job_options && job_items.contains(&item)) {
            continue;
        }
        let is_short = item.split_whitespace().count() <= SHORT_ITEM;
        let first = *described.entry(item.clone()).or_insert(name);
        match lines.last_mut() {
            _ if first == name || is_short => lines.push(Line::Own(item)),
            Some(Line::Shared(other, group)) if *other == first => group.push(argument),
            _ => lines.push(Line::Shared(first, vec![argument])),
        }
    }
    let mut list: String = lines.into_iter().map(Line::text).collect();
    if has_job_options {
        list += "- The [job options](#job-options)\n";
    }
    let gap = if list.is_empty() { "" } else { "\n" };
    format!("\n## {name}\n\n{}.\n{gap}{list}", command.get_about().unwrap())
}

fn reference() -> String {
    let (all, job) = (commands(), job_options());
    let globals: String = arguments(&all[0]).filter(|it| it.is_global_set()).map(item).collect();
    let mut page = format!(
        "\n## Global options\n\n{globals}\n## Job options\n\n\
         Each sets [the job's key of the same name](jobs-file.md#as-flags): {}.\n",
        names(arguments(&job))
    );
    let job_items: Vec<_> = arguments(&job).map(item).collect();
    let mut described = HashMap::new();
    for command in all.iter().filter(|command| !command.has_subcommands()) {
        page += &section(command, &job_items, &mut described);
    }
    page
}

#[test]
fn the_command_reference_is_the_binarys_own_help() {
    let path = project("docs/cli.md");
    let stored = fs::read_to_string(&path).unwrap();
    let page = format!("{}{GENERATED}{}", stored.split(GENERATED).next().unwrap(), reference());
    if std::env::var_os("UPDATE").is_some() {
        return fs::write(path, page).unwrap();
    }
    assert!(page == stored, "docs/cli.md is out of date: run `UPDATE=1 cargo test manual`");
}

#[test]
fn every_job_option_is_explained_as_a_key() {
    let page = fs::read_to_string(project("docs/jobs-file.md")).unwrap();
    for flag in arguments(&job_options()).map(|it| it.get_long().unwrap()) {
        let key = flag.replace('-', "_");
        assert!(page.contains(&format!("`{key}`")) || page.contains(&format!("`{key}s`")), "{key}");
    }
}
