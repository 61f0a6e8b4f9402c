//! The manual's agent jobs, run as its pages give them.

use serde_json::json;

use super::script::clone_origin;
use super::*;
use crate::manual::blocks;
use crate::run::verdicts;

const RECIPE: &str = "docs/recipes/nightly-agents.md";

fn first_block(page: &str, language: &str) -> String {
    blocks(&project(page)).into_iter().find(|block| block.0 == language).unwrap().1
}

/// The lines of `page` that a reader types, and that begin with `start`.
fn typed(page: &str, start: &str) -> Vec<String> {
    let text = fs::read_to_string(project(page)).unwrap();
    let lines = text.lines().filter_map(|line| line.strip_prefix("$ "));
    lines.filter(|line| line.starts_with(start)).map(String::from).collect()
}

#[test]
#[ignore = "needs the agent clients"]
fn the_first_prompt_that_a_page_queues_is_done() {
    isolated(|| {
        for page in ["README.md", "README.ja.md", RECIPE, "docs/ja/nightly-agents.md"] {
            let setup = Setup::new("claude");
            setup.write("project/notes.txt", "");
            setup.jobs(&first_block(page, "toml").replace("desktop = true", ""));
            setup.provider_does(json!({"tool": "write", "answer": "It is mended."}));
            Ran::of(&mut setup.shell(&typed(page, "offpeak queue add")[0])).expect(0);
            let _daemon = setup.start_daemon();
            setup.run("queue wait 1 --for 90s").expect(0);
            assert!(setup.path("project/made.txt").exists(), "{page}");
            setup.run("digest").prints("It is mended.");
        }
    });
}

#[test]
#[ignore = "needs the agent clients"]
fn the_recipes_arguments_let_each_client_write_and_be_continued() {
    with_each(&CLIENTS, |setup| {
        let page = fs::read_to_string(project(RECIPE)).unwrap();
        let (_, rest) = page.split_once(&format!("agent = \"{}\"", setup.client)).unwrap();
        let args = &rest[rest.find("agent_args").unwrap()..=rest.find(']').unwrap()];
        setup.write("project/notes.txt", "");
        setup.jobs(&format!(
            "timezone = '{}'\n[jobs.j]\nagent = 'CLIENT'\nprompt = 'task-1'\ndir = 'project'\n{args}",
            *crate::cards::NOON
        ));
        setup.provider_does(json!({"fault": "limit"}));
        setup.offpeak("run j").expect(75);
        for (script, code) in
            [(json!({"tool": "write", "fault": "limit"}), 75), (json!({"tool": "write"}), 0)]
        {
            setup.offpeak("quota hold CLIENT --lift").expect(0);
            setup.provider_does(script);
            setup.offpeak("run j").expect(code);
        }
        assert_eq!(setup.work_on("task-1"), ["tool", "answer"]);
        assert!(setup.path("project/made.txt").exists());
    });
}

#[test]
#[ignore = "needs the agent clients and git"]
fn the_recipes_script_is_continued() {
    with_each(&["claude"], |mut setup| {
        setup.variables.insert("TZ".into(), crate::cards::NOON.to_string());
        setup.write("origin/daily.sh", first_block(RECIPE, "bash"));
        clone_origin(&setup);
        let start = || Ran::of(&mut setup.shell(&typed(RECIPE, "offpeak run daily")[0]));
        setup.provider_does(json!({"tool": "read", "fault": "limit"}));
        start().expect(75);
        setup.provider_does(json!({}));
        setup.offpeak("quota hold claude --lift").expect(0);
        start().expect(0);
        assert_eq!(verdicts(&setup, "daily"), ["deferred/limit", "succeeded"]);
        assert_eq!(setup.requests().pop().unwrap()["has_tool_result"], true);
    });
}
