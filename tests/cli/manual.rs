//! The manual is held to the binary: its examples run, its links lead somewhere, and its reference
//! is the binary's own help.

use std::fmt::Write;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use clap::CommandFactory;
use clap::error::ErrorKind;
use offpeak::cli::Cli;

use crate::sandbox::{BINARY, Ran, Sandbox};
use crate::servers::Server;

pub fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn pages() -> Vec<PathBuf> {
    let listed = ["", "docs", "docs/recipes", "skills/offpeak"]
        .map(|dir| fs::read_dir(project(dir)).unwrap());
    let paths = listed.into_iter().flatten().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|it| it == "md")).collect()
}

/// The fenced blocks of a page, each with its language.
pub fn blocks(page: &Path) -> Vec<(String, String)> {
    let text = fs::read_to_string(page).unwrap();
    let fenced = text.split("\n```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'));
    fenced.map(|(language, body)| (language.into(), format!("{body}\n"))).collect()
}

/// Follows a page as a new user would: a `toml` block is the jobs file, and an `sh` block is run.
fn follow(page: &str) -> String {
    let sandbox = Sandbox::new();
    let mut printed = String::new();
    for (language, body) in blocks(&project(page)) {
        if language == "toml" {
            sandbox.write(".config/offpeak/offpeak.toml", body);
        } else if language == "sh" {
            printed += &Ran::of(sandbox.program("sh").args(["-ec", &body])).expect(0).stdout;
        }
    }
    printed
}

#[test]
fn the_guides_can_be_followed() {
    for (page, sign) in [
        ("docs/getting-started.md", "succeeded"),
        ("docs/managing-jobs.md", "renamed backup to nightly-backup"),
        ("docs/recipes/agent-manages-the-schedule.md", "--allow cards --allow run"),
        ("docs/recipes/fix-an-apps-peaks.md", "The peak is 3 starts"),
        ("docs/runs.md", "would be skipped"),
        ("docs/recipes/redoing-a-night.md", "published 2"),
        ("docs/recipes/under-cron.md", "already done"),
        ("docs/recipes/nightly-agents.md", "update-docs"),
    ] {
        let printed = follow(page);
        assert!(printed.contains(sign), "no {sign:?} from {page}:\n{printed}");
    }
}

#[test]
fn the_jobs_files_of_both_readmes_write_and_publish() {
    let server = Server::http(200);
    for (page, write, publish) in
        [("README.md", "write", "publish"), ("README.ja.md", "記事生成", "投稿")]
    {
        let (_, file) = blocks(&project(page)).into_iter().rfind(|it| it.0 == "toml").unwrap();
        let sandbox = Sandbox::with_jobs(&file.replace("https://api.example.com/", &server.url()));
        for script in ["write.sh", "publish.sh"] {
            let path = sandbox.write(script, "echo card=$OFFPEAK_CARD_ID");
            fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
        }
        sandbox.run(&format!("run {write}")).expect(0).prints("booked");
        sandbox.run(&format!("run {publish}")).expect(0).prints("card=2");
    }
}

#[test]
fn the_demo_shows_a_post_a_skip_and_a_card_for_another_day() {
    let sandbox = Sandbox::new();
    let mut demo = sandbox.program(project("examples/demo/run").to_str().unwrap());
    let shown = Ran::of(demo.env("OFFPEAK_BINARY", BINARY)).expect(0);
    shown.prints("succeeded").prints("skipped").prints("queued");
    assert!(!sandbox.path("state").exists());
}

#[test]
fn every_whole_jobs_file_in_the_manual_is_valid() {
    let mut checked = 0;
    for page in pages() {
        for (_, body) in blocks(&page).into_iter().filter(|(language, _)| language == "toml") {
            let sandbox = Sandbox::with_jobs(&body);
            let report = sandbox.run("check --json").json();
            // An excerpt may name a file, a pool or a quota that it does not show, or omit a command.
            let is_own_fault = |error: &&serde_json::Value| {
                let message = error["message"].as_str().unwrap();
                !["cannot read", "has no `command`", "there is no"]
                    .iter()
                    .any(|it| message.contains(it))
            };
            let errors: Vec<_> =
                report["errors"].as_array().unwrap().iter().filter(is_own_fault).collect();
            assert!(errors.is_empty(), "{}: {errors:?}", page.display());
            checked += 1;
        }
    }
    assert!(checked >= 5);
}

/// The calls of offpeak in some lines of shell, as far as they are plain words.
fn calls(text: &str) -> Vec<Vec<String>> {
    let joined = text.replace("\\\n", " ");
    let lines = joined.lines().map(|line| line.trim_start().trim_start_matches("$ "));
    let plain = lines.filter(|line| line.starts_with("offpeak ") && !line.contains('$'));
    let is_argument = |word: &String| !word.starts_with(['|', '>', '<', '&', ';']);
    plain
        .filter_map(shlex::split)
        .map(|words| words.into_iter().take_while(is_argument).collect())
        .collect()
}

pub fn commands() -> Vec<clap::Command> {
    let mut root = Cli::command().disable_help_subcommand(true);
    root.build();
    let (mut all, mut left) = (Vec::new(), vec![root]);
    while let Some(command) = left.pop() {
        let inner: Vec<_> =
            command.get_subcommands().filter(|it| !it.is_hide_set()).cloned().collect();
        left.extend(inner.into_iter().rev());
        all.push(command);
    }
    all
}

#[test]
fn every_call_in_the_manual_and_the_help_is_understood() {
    let is_shell =
        |(language, _): &(String, String)| ["sh", "console"].contains(&language.as_str());
    let in_pages =
        pages().into_iter().flat_map(|page| blocks(&page)).filter(is_shell).map(|it| it.1);
    let in_help = commands().into_iter().filter_map(|it| Some(it.get_after_help()?.to_string()));
    let all: Vec<_> = in_pages.chain(in_help).flat_map(|text| calls(&text)).collect();
    assert!(all.len() > 50);
    for words in all {
        let error = Cli::command().try_get_matches_from(&words).err();
        let error = error.filter(|error| error.kind() != ErrorKind::DisplayHelp);
        assert!(error.is_none(), "{words:?}: {}", error.unwrap());
    }
}

#[test]
fn every_link_leads_somewhere() {
    let anchor = |heading: &str| -> String {
        let kept = heading.chars().filter(|it| it.is_alphanumeric() || " -_".contains(*it));
        kept.collect::<String>().trim().replace(' ', "-").to_lowercase()
    };
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.contains("://")) {
            let (file, section) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_section = || {
                let text = fs::read_to_string(&target).unwrap();
                text.lines().any(|line| line.starts_with('#') && anchor(line) == section)
            };
            assert!(
                target.exists() && (section.is_empty() || has_section()),
                "{}: {link}",
                page.display()
            );
        }
    }
}

fn option_table(command: &clap::Command, globals: bool) -> String {
    let mut table = String::new();
    let is_listed = |it: &&clap::Arg| {
        !it.is_hide_set()
            && it.is_global_set() == globals
            && !["help", "version"].contains(&it.get_id().as_str())
    };
    for argument in command.get_arguments().filter(is_listed) {
        let mut help = argument.get_help().map(ToString::to_string).unwrap_or_default();
        if let ([default], true) =
            (argument.get_default_values(), argument.get_action().takes_values())
        {
            write!(help, " [default: {}]", default.display()).unwrap();
        }
        if let Some(variable) = argument.get_env() {
            write!(help, " [env: {}]", variable.display()).unwrap();
        }
        let cells = [format!("`{argument}`"), help].map(|cell| cell.replace('|', "\\|"));
        writeln!(table, "| {} |", cells.join(" | ")).unwrap();
    }
    if table.is_empty() { table } else { format!("\n| Argument | Meaning |\n|---|---|\n{table}") }
}

#[test]
fn the_command_reference_is_the_binarys_own_help() {
    const GENERATED: &str = "<!-- The rest is written by `UPDATE=1 cargo test manual`. -->\n";
    let path = project("docs/cli.md");
    let stored = fs::read_to_string(&path).unwrap();
    let mut page = format!("{}{GENERATED}", stored.split(GENERATED).next().unwrap());
    let all = commands();
    write!(page, "\n## Global options\n{}", option_table(&all[0], true)).unwrap();
    for command in all.iter().filter(|command| !command.has_subcommands()) {
        let about = command.get_long_about().or(command.get_about()).unwrap().to_string();
        let (first, rest) = about
            .split_once("\n\n")
            .map_or((&*about, String::new()), |(a, b)| (a, format!(" {b}")));
        let name = command.get_bin_name().unwrap();
        write!(page, "\n## {name}\n\n{first}.{rest}\n{}", option_table(command, false)).unwrap();
    }
    if std::env::var_os("UPDATE").is_some() {
        return fs::write(path, page).unwrap();
    }
    assert!(page == stored, "docs/cli.md is out of date: run `UPDATE=1 cargo test manual`");
}
