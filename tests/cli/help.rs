//! The groups in `offpeak --help`, and the skill that teaches the command line.

use clap::CommandFactory;
use offpeak::cli::Cli;

use crate::sandbox::{Ran, Sandbox};

#[test]
fn the_help_lists_every_command_once_in_a_group() {
    let sandbox = Sandbox::new();
    let help = sandbox.run("--help").expect(0).prints("\nSee what happened:\n").stdout;
    let (groups, options) = help.split_once("\nOptions:\n").unwrap();
    assert!(options.contains("--config") && options.contains("--version"));
    let lines = groups.lines().filter(|line| line.starts_with("  ") && !line.starts_with("   "));
    let mut listed: Vec<_> = lines.filter_map(|line| line.split_whitespace().next()).collect();
    let root = Cli::command();
    let shown = root.get_subcommands().filter(|command| !command.is_hide_set());
    let mut all: Vec<_> = shown.map(|command| command.get_name()).chain(["help"]).collect();
    listed.sort();
    all.sort();
    assert_eq!(listed, all);
    assert!(groups.lines().all(|line| line.len() <= 100), "{groups}");
    assert!(!groups.contains(":\n\n"), "a group is empty");

    assert_eq!(sandbox.run("help").expect(0).stdout, help);
    sandbox.run("-h").expect(0).prints("\nSee what happened:\n");
    Ran::of(sandbox.command("").env_clear()).expect(2).says("\nSee what happened:\n");
    assert!(!sandbox.run("job --help").expect(0).stdout.contains("See what happened"));
}

#[test]
fn the_skill_is_short_and_has_the_header_that_clients_read() {
    let skill = std::fs::read_to_string(crate::manual::project("skills/offpeak/SKILL.md")).unwrap();
    assert!(skill.starts_with("---\nname: offpeak\ndescription: "));
    assert!(skill.lines().count() < 100);
}
