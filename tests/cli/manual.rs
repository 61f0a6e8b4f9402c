//! The manual is held to the binary: its examples run, and its links lead somewhere.

mod reference;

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
    let listed = ["", "docs", "docs/ja", "docs/recipes", "skills/offpeak"]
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
        ("docs/getting-started.md", "removed tick"),
        ("docs/ja/getting-started.md", "removed tick"),
        ("docs/ja/nightly-agents.md", "update-docs"),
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
fn a_japanese_page_has_the_commands_and_keys_of_the_english_one() {
    // Only comments and the text of prompts are translated.
    let code = |page: &str| -> Vec<String> {
        let without_prose = |line: &str| {
            let code = line.split(" #").next().unwrap().trim_end();
            let is_prompt =
                ["prompt = ", "--input ", "claude -p "].iter().any(|it| code.contains(it));
            code.split('"').step_by(if is_prompt { 2 } else { 1 }).collect::<String>()
        };
        let bodies: String = blocks(&project(page)).into_iter().map(|block| block.1).collect();
        bodies.lines().map(without_prose).collect()
    };
    for (english, japanese) in [
        ("docs/getting-started.md", "docs/ja/getting-started.md"),
        ("docs/recipes/nightly-agents.md", "docs/ja/nightly-agents.md"),
    ] {
        assert!(code(english).len() > 20);
        assert_eq!(code(english), code(japanese));
    }
}

#[test]
fn the_demo_shows_a_continued_session_a_post_a_skip_and_a_card_for_another_day() {
    let sandbox = Sandbox::new();
    let mut demo = sandbox.program(project("examples/demo/run").to_str().unwrap());
    demo.env("OFFPEAK_BINARY", BINARY).env("TZ", crate::cards::NOON.to_string());
    let shown = Ran::of(&mut demo).expect(0).prints("skipped: already done");
    let mut rest = shown.stdout.as_str();
    for sign in [
        "is a stand-in",
        "coder deferred: claude reached its",
        "coder succeeded",
        "continues session demo-session",
        "$ offpeak card list",
        "done",
        "queued",
        "$ offpeak digest",
        "$0.42",
        "The stand-in fixed the test.",
    ] {
        rest = rest.split_once(sign).unwrap_or_else(|| panic!("no {sign:?} in {rest}")).1;
    }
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
