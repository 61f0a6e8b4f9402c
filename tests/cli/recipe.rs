//! The recipe "One post a day", run as its page tells a reader to.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::cards::{NOON, board};
use crate::sandbox::{Background, Ran, Sandbox, eventually};

const PAGE: &str = include_str!("../../docs/recipes/one-post-a-day.md");

fn example() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/one-post-a-day")
}

fn blocks(language: &str) -> impl Iterator<Item = &'static str> {
    let fenced = PAGE.split("```").skip(1).step_by(2);
    fenced.filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

#[test]
fn the_page_quotes_the_examples_own_jobs_file() {
    let file = fs::read_to_string(example().join("shell/offpeak.toml")).unwrap();
    assert_eq!(Vec::from_iter(blocks("toml")), [file]);
}

/// It writes the post of the card that its prompt names, and reads no variable.
const CLAUDE: &str = r#"#!/bin/sh
id=$(sed -n 's/^OFFPEAK_CARD_ID=//p')
mkdir -p posts && echo "a post" > "posts/$id.md"
echo '{"type":"result","subtype":"success","is_error":false,"result":"Saved.","session_id":"s1"}'
"#;

fn follow_the_recipe(variant: &str) {
    let sandbox = Sandbox::new();
    Ran::of(sandbox.program("cp").arg("-R").args([example(), "recipe".into()])).expect(0);
    let site = "exec python3 recipe/site_server.py 0 > site.log";
    let _site = Background::of(sandbox.program("sh").args(["-c", site]));
    eventually("the site is up", || sandbox.read("site.log").ends_with('\n'));
    let url = sandbox.read("site.log").trim().rsplit(' ').next().unwrap().to_owned();
    let jobs = format!("recipe/{variant}/offpeak.toml");
    let text = sandbox.read(&jobs).replace("http://127.0.0.1:8642", &url);
    sandbox.write(&jobs, text.replace("agent = ", "needs = []\nagent = "));
    fs::set_permissions(sandbox.write("bin/claude", CLAUDE), PermissionsExt::from_mode(0o755))
        .unwrap();

    let typed = blocks("console").flat_map(str::lines).filter_map(|line| line.strip_prefix("$ "));
    let commands: Vec<_> = typed.filter(|line| line.starts_with("offpeak ")).collect();
    assert!(commands.len() >= 6);
    for _ in 0..2 {
        for line in &commands {
            let mut shell = sandbox.program("sh");
            shell.env("OFFPEAK_CONFIG", sandbox.path(&jobs)).env("TZ", NOON.to_string());
            Ran::of(shell.args(["-c", &format!("PATH=$HOME/bin:$PATH {line}")])).expect(0);
        }
        let today = crate::cards::day(0);
        assert_eq!(board(&sandbox), format!("news-{today} done +0, tips-{today} queued +1"));
        let log = sandbox.read("site.log");
        assert_eq!(log.lines().skip(1).collect::<Vec<_>>(), [format!("published news-{today}")]);
        assert_eq!(sandbox.read(&format!("recipe/{variant}/published.jsonl")).lines().count(), 2);
        let mut export = sandbox.command("quota export --format jsonl");
        let uses = Ran::of(export.env("OFFPEAK_CONFIG", sandbox.path(&jobs))).expect(0).stdout;
        assert_eq!(uses.lines().count(), 2, "{uses}");
    }
}

#[test]
fn a_cancelled_draft_does_not_stop_the_writer() {
    let sandbox = Sandbox::new();
    Ran::of(sandbox.program("cp").arg("-R").args([example(), "recipe".into()])).expect(0);
    let today = crate::cards::day(0);
    let cancel = format!("card cancel blog --id news-{today}");
    for line in ["run draft-news", "run draft-tips", &cancel, "run write", "run write"] {
        let mut command = sandbox.command(line);
        command.env("OFFPEAK_CONFIG", sandbox.path("recipe/shell/offpeak.toml"));
        Ran::of(command.env("TZ", NOON.to_string())).expect(0);
    }
    assert_eq!(board(&sandbox), format!("news-{today} cancelled +0, tips-{today} queued +1"));
}

#[test]
#[ignore = "needs python3 and curl"]
fn the_recipe_works_from_shell() {
    follow_the_recipe("shell");
}

#[test]
#[ignore = "needs python3 and curl"]
fn the_recipe_works_with_an_agent_as_the_writer() {
    follow_the_recipe("agent");
}

#[test]
#[ignore = "needs python3"]
fn the_recipe_works_from_python() {
    follow_the_recipe("python");
}
