//! `offpeak job`: edits of the jobs file.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use clap::{Args, FromArgMatches};
use offpeak::config::globals::Globals;
use offpeak::config::{self, JobFlags};
use offpeak_core::model::job::Command;
use serde_json::{Value, json};

use crate::daemon::{Daemon, await_journal, await_lines};
use crate::sandbox::{BINARY, Ran, Sandbox};

const FILE: &str = "offpeak.toml";

/// One way of saving a text.
type Save<'a> = &'a dyn Fn(&str) -> Vec<u8>;

const COMMENTED: &str = r#"# 夜のジョブ
timezone = "UTC"   # not the host's

[defaults]
timeout = "1h"

# The backup.
[jobs.backup]      # first
  command  = 'echo backup'   # aligned
  # Two chances.
  schedule = [
    "02:00",  # usual
    "04:00",
  ]

[jobs.upload]
command = "echo upload"
after = "backup"  # only then

[jobs.backup.env]
LANG = "C"

# [jobs.old]
# command = "true"
"#;

fn names(sandbox: &Sandbox) -> Vec<String> {
    let name = |job: &Value| job["name"].as_str().unwrap().to_owned();
    sandbox.json("job list").as_array().unwrap().iter().map(name).collect()
}

/// What the file holds after `offpeak job LINE`.
#[track_caller]
fn edited(before: &str, line: &str) -> String {
    let sandbox = Sandbox::with_jobs(before);
    sandbox.run(&format!("job {line}")).expect(0);
    sandbox.read(FILE)
}

#[test]
fn sixteen_adds_at_once_lose_nothing() {
    // Half of them come through a link, and in the second round there is no file at first.
    let sandbox = Sandbox::with_jobs(COMMENTED);
    symlink(sandbox.path(FILE), sandbox.path("link.toml")).unwrap();
    for (files, kept) in [([FILE, "link.toml"], 2), (["new/jobs.toml"; 2], 0)] {
        let add = |n: usize| {
            format!("--config {} job add j{n} --schedule 0{}:00 -- true", files[n % 2], n % 9)
        };
        let adds: Vec<_> = (0..16).map(|n| sandbox.spawn(&add(n))).collect();
        adds.into_iter().for_each(|add| drop(add.finish().expect(0)));
        let listed = sandbox.json(&format!("--config {} job list", files[0]));
        assert_eq!(listed.as_array().unwrap().len(), 16 + kept);
    }
    assert!(sandbox.read(FILE).starts_with(COMMENTED));
    assert!(sandbox.path("link.toml").is_symlink());
}

#[test]
fn an_edit_changes_only_what_it_is_about() {
    let but = |old: &str, new: &str| COMMENTED.replace(old, new);
    for (line, expected) in [
        ("set backup command='echo again'", but("'echo backup'", "\"echo again\"")),
        ("set backup retries=2", but("  ]\n", "  ]\n  retries = 2\n")),
        ("set backup env.TZ=UTC", but("LANG = \"C\"\n", "LANG = \"C\"\nTZ = \"UTC\"\n")),
        ("set backup env=", but("[jobs.backup.env]\nLANG = \"C\"\n\n", "")),
        ("set upload timeout=false", but("then\n", "then\ntimeout = false\n")),
        (
            "set upload after= schedule=01:00",
            but("after = \"backup\"  # only then", "schedule = \"01:00\""),
        ),
        (
            "set backup schedule=",
            but("  schedule = [\n    \"02:00\",  # usual\n    \"04:00\",\n  ]\n", ""),
        ),
        (
            "remove upload",
            but(
                "[jobs.upload]\ncommand = \"echo upload\"\nafter = \"backup\"  # only then\n\n",
                "",
            ),
        ),
        ("add x -- true", format!("{COMMENTED}\n[jobs.x]\ncommand = [\"true\"]\n")),
        (
            "rename backup 'night copy'",
            but("jobs.backup", "jobs.\"night copy\"")
                .replace("\"backup\"", "\"night copy\"")
                .replace("  ]\n", "  ]\n  was = \"backup\"\n"),
        ),
    ] {
        assert_eq!(edited(COMMENTED, line), expected, "{line}");
    }
}

#[test]
fn a_job_is_edited_in_whatever_form_it_is_written() {
    for file in [
        "jobs.a.command = 'x'\nkeep = '9d'\njobs.b.command = 'y'\njobs.a.env.A = '1' # c\n",
        "[jobs]\na.command = 'x'\nb.command = 'y'\na.env = { A = '1' }",
        "[jobs]\na = { command = 'x', env.A = '1' }\nb = { command = 'y' }\n",
        "jobs = { a = { command = 'x', env = { A = '1' } }, b.command = 'y' }\n",
        "[defaults]\ncommand = 'x'\n[jobs.a.env]\nA = '1'\n[jobs.b]\n",
        "[ 'jobs' . \"a\" . env ]\nA = '1'\n[jobs.b]\ncommand = 'y'\n[jobs.a]\ncommand = 'x'\n",
    ] {
        let sandbox = Sandbox::with_jobs(file);
        for line in
            ["set a retries=2 env.B=2 env.A=", "rename a c", "add d -- true", "set b takes=1m"]
        {
            sandbox.run(&format!("job {line}")).expect(0);
        }
        let shown = sandbox.json("job show c");
        let found =
            json!([shown["command"], shown["was"], shown["keys"]["retries"], shown["keys"]["env"]]);
        assert_eq!(found, json!(["x", ["a"], 2, { "B": "***" }]), "{file}");
        sandbox.run("job remove c").expect(0);
        assert_eq!(names(&sandbox), ["b", "d"], "{file}");
        assert_eq!(sandbox.json("job show b")["keys"]["takes"], "1m");
    }
}

#[test]
fn the_encoding_and_line_endings_are_kept() {
    let utf16 = |text: String| format!("\u{feff}{text}").encode_utf16().collect::<Vec<_>>();
    let windows = |text: &str| text.replace('\n', "\r\n");
    let ways: [Save; 7] = [
        &|text| windows(text).into(),
        &|text| text.replace('\n', "\r").into(),
        &|text| text.trim_end().into(),
        &|text| format!("\u{feff}{text}").into(),
        &|text| encoding_rs::SHIFT_JIS.encode(&windows(text)).0.into(),
        &|text| utf16(windows(text)).into_iter().flat_map(u16::to_le_bytes).collect(),
        &|text| utf16(text.into()).into_iter().flat_map(u16::to_be_bytes).collect(),
    ];
    let line = "add 記事 --description '一行目\n二行目' -- true";
    let expected = edited(COMMENTED, line);
    for save in ways {
        let sandbox = Sandbox::new();
        let path = sandbox.write(FILE, save(COMMENTED));
        sandbox.run(&format!("job {line}")).expect(0);
        assert_eq!(fs::read(&path).unwrap(), save(&expected));
        sandbox.run("job remove 記事").expect(0);
        assert_eq!(fs::read(&path).unwrap(), save(COMMENTED));
    }

    let sandbox = Sandbox::new();
    let path = sandbox.write(FILE, ways[4](COMMENTED));
    sandbox.run("job set backup description=🌙").expect(2).says("Shift_JIS").says("UTF-8");
    assert_eq!(fs::read(&path).unwrap(), ways[4](COMMENTED));
}

#[test]
fn lines_that_are_not_standard_toml_stay_as_they_were_typed() {
    let typed = "[jobs.記事]\ncommand　＝　“true”\r\nretries = ３\n";
    assert_eq!(edited(typed, "set 記事 takes=5m"), format!("{typed}takes = \"5m\"\n"));
}

#[test]
fn a_name_or_command_with_quotes_newlines_or_toml_in_it_stays_text() {
    let sandbox = Sandbox::with_jobs("# nothing yet\n");
    let job = |words: &[&str]| Ran::of(sandbox.program(BINARY).args(["--json", "job"]).args(words));
    let texts = [
        "a\"]\n[jobs.evil]\ncommand = \"id",
        "\"\"\"\n'''\r\n\\u0041\\",
        "\nx\", \"y\"] # \u{1b}[2J\u{7f}\t",
        "{ a = 1 }",
        "[ \"$X\" ]",
        "false",
        "12",
    ];
    for (text, name) in
        texts.into_iter().zip(["a\"]", "a.b", "'''\"", "[jobs.x]", "# =\\", "1", "$(id)"])
    {
        job(&["add", name, "--description", text, "--only-if", text, "--", "printf", "%s", text])
            .expect(0);
        let shown = job(&["show", name]).expect(0).json();
        assert_eq!(
            [&shown["description"], &shown["keys"]["only_if"], &shown["command"][2]],
            [text; 3]
        );
        job(&["set", name, &format!("command={text}"), &format!("env.A={text}"), "only_if="])
            .expect(0);
        assert_eq!(job(&["show", name]).expect(0).json()["command"], text);
        job(&["set", name, "--", "sh", "-c", "printf %s \"$A\""]).expect(0);
        assert_eq!(Ran::of(sandbox.program(BINARY).args(["run", name])).expect(0).stdout, text);
        assert_eq!(names(&sandbox), [name]);
        assert!(!sandbox.run("job list").stdout.contains('\u{1b}'));
        job(&["remove", name]).expect(0);
    }
    assert_eq!(sandbox.read(FILE), "# nothing yet\n");
}

#[test]
fn a_bad_edit_is_exit_2_and_changes_no_byte() {
    let sandbox = Sandbox::with_jobs(COMMENTED);
    for (line, cause) in [
        ("add backup -- true", "already a job `backup`"),
        ("add x", "has no command"),
        ("add x --schedule 25:00 -- true", "left as it was"),
        ("add x --after nothing -- true", "unknown job `nothing`"),
        ("add x --pool ai -- true", "unknown pool"),
        ("add x --set was=backup -- true", "is also in the `was`"),
        ("add 'a\nb' -- true", "control character"),
        ("set backup retries=many", "not a whole number"),
        ("set backup shedule=01:00", "did you mean `schedule`?"),
        ("set backup cron=", "did you mean `schedule`?"),
        ("set backup hunter2", "no `=`"),
        ("set backup retries=1 retries=2", "given twice"),
        ("set backup command.x=1", "not written as a table"),
        ("set backup schedule= after=upload", "cycle"),
        ("set backup command=", "has no command"),
        ("set backpu retries=1", "did you mean `backup`?"),
        ("rename backup upload", "already a job"),
        ("remove backup", "in the `after` of `upload`"),
    ] {
        let refused = sandbox.run(&format!("job {line}")).expect(2).says(cause);
        assert!(!refused.stderr.contains("hunter2"));
        assert_eq!(sandbox.read(FILE), COMMENTED, "{line}");
    }
    assert_eq!(fs::read_dir(sandbox.root()).unwrap().count(), 1);

    let broken = Sandbox::with_jobs("[jobs.a\ncommand = 'x'\n");
    broken.run("job add b -- true").expect(2).says("offpeak.toml:1");
    assert_eq!(broken.read(FILE), "[jobs.a\ncommand = 'x'\n");
}

#[test]
fn an_edit_may_mend_an_error() {
    let mended = edited("[jobs.a]\ncommand = 'x'\nretries = -1\n", "set a retries=1");
    assert_eq!(mended, "[jobs.a]\ncommand = 'x'\nretries = 1\n");
}

#[test]
fn a_kill_at_any_point_leaves_the_old_file_or_the_new_one() {
    let old = format!("{COMMENTED}{}", format!("# {}\n", "x".repeat(4000)).repeat(50));
    let (sandbox, new) = (Sandbox::with_jobs(&old), edited(&old, "add x -- true"));
    let draft = sandbox.path(".offpeak.toml.edit");

    // The kernel ends the write of the new file part of the way through.
    let limited = "ulimit -f 64; exec offpeak job add x -- true";
    Ran::of(sandbox.program("sh").args(["-c", limited])).expect(1).says("cannot write");
    assert_eq!(sandbox.read(FILE), old);

    for round in 0..24 {
        sandbox.write(FILE, &old);
        let _ = fs::remove_file(&draft);
        let mut edit = sandbox.spawn("job add x -- true");
        match round % 2 {
            0 => std::thread::sleep(std::time::Duration::from_millis(round * 2)),
            _ => while !draft.exists() && edit.child().try_wait().unwrap().is_none() {},
        }
        drop(edit);
        assert!([&old, &new].contains(&&sandbox.read(FILE)), "round {round}");
    }
    fs::write(&draft, "left by a kill").unwrap();
    sandbox.run("job add y -- true").expect(0);
    assert!(!draft.exists());
}

#[test]
fn an_edit_through_a_link_replaces_its_target_with_the_same_permissions() {
    let sandbox = Sandbox::new();
    let target = sandbox.write("dotfiles/jobs.toml", COMMENTED);
    symlink("dotfiles/jobs.toml", sandbox.path(FILE)).unwrap();
    fs::set_permissions(&target, PermissionsExt::from_mode(0o640)).unwrap();
    sandbox.run("job set backup retries=1").expect(0);
    assert!(
        sandbox.path(FILE).is_symlink() && sandbox.read("dotfiles/jobs.toml").contains("retries")
    );
    assert_eq!(target.metadata().unwrap().permissions().mode() & 0o777, 0o640);

    fs::set_permissions(&target, PermissionsExt::from_mode(0o444)).unwrap();
    sandbox.run("job set backup retries=2").expect(2).says("read-only");
}

#[test]
fn a_dry_run_prints_a_diff_and_writes_nothing() {
    let sandbox = Sandbox::with_jobs(COMMENTED);
    let line = "job set upload after= schedule=05:13 --dry-run";
    let ran = sandbox.run(line).expect(0).says("would change upload").says("05:13");
    ran.prints("\n-after = \"backup\"  # only then\n+schedule = \"05:13\"\n");
    let result = sandbox.json(line);
    assert_eq!(
        json!([result["changed"], result["dry_run"], result["daemon"]]),
        json!([true, true, null])
    );
    assert!(result["next"].as_str().unwrap().contains("T05:13:00"));
    assert_eq!(sandbox.read(FILE), COMMENTED);

    let empty = Sandbox::new();
    empty.run("job add a --dry-run -- true").expect(0).prints("+[jobs.a]");
    empty.run("job set a retries=1").expect(2).says("no jobs file");
    assert_eq!(fs::read_dir(empty.root()).unwrap().count(), 0);
}

#[test]
fn flags_become_keys_that_mean_the_same() {
    let sandbox = Sandbox::new();
    sandbox.write("project/.env", "B=from-file\n");
    let flags = "--schedule 06:30 --schedule 13:30 --once-per day --retries 2 --priority -1 \
                 --pool ai=2 --timeout 90 --env A=007 --env-file .env --set catch_up=false";
    let mut add = sandbox.command(&format!("job add a {flags} -- sh -c 'echo $A $B; pwd'"));
    let added = Ran::of(add.current_dir(sandbox.path("project"))).expect(0);
    added.prints("next starts").says("no daemon is running");
    let project = sandbox.path("project").display().to_string();
    assert_eq!(sandbox.run("run a").expect(0).stdout, format!("007 from-file\n{project}\n"));
    let keys = &sandbox.json("job show a")["keys"];
    let found = ["schedule", "retries", "priority", "pool", "catch_up"].map(|key| &keys[key]);
    assert_eq!(json!(found), json!([["06:30", "13:30"], 2, -1, "ai", false]));
    assert_eq!(sandbox.json("check")["pools"], json!({ "ai": 2 }));
    sandbox.run("job add b --pool ai=3 -- true").expect(2).says("has size 2");
    let file = sandbox.path(".config/offpeak/offpeak.toml");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn every_flag_of_run_makes_the_job_that_it_would_run() {
    let sandbox = Sandbox::with_jobs(
        "pools.p = 1\nquotas.q.per_day = 9\nquotas.usd = { unit = 'usd', per_day = 5 }\n",
    );
    let root = sandbox.root().display();
    sandbox.write("file", "A=1\n");
    let lines = [
        "--agent codex/work --prompt '- a\n\"b\"' --agent-arg --max-turns --agent-arg 007 --resumes 2".into(),
        format!("--agent claude --prompt-file {root}/file --agent-arg -v --quota usd=0.10 --quota q"),
        "--drafts q --once-per week --day-starts 04:00 --week-starts 'Thu 21:00' --month-starts 17 -- x".into(),
        "--cards q --verify 'a | b' --verify-timeout 5 --visible-after 10m --priority -1 -- x".into(),
        "--power ac --wake --stale-after 2d --notify-output -- x".into(),
        "--needs 127.0.0.1:1 --wait-limit 1m --only-if true --pool p --queue-limit 2h --overlap queue -- x".into(),
        "--timeout 90 --idle-timeout 1m --grace 9s --success-exits 1,24 --retries 2 --retry-delay 3s -- x".into(),
        "--success-exits 3 --quiet-hours 23:00-07:00 --skip-dates 2030-01-01 --ping http://127.0.0.1:1/ -- x".into(),
        format!("--dir {root} --env A=007 --env-file {root}/file --user root --shell bash -- x"),
    ];
    let parser = || JobFlags::augment_args(clap::Command::new("run").no_binary_name(true));
    for flag in parser().get_arguments().map(|it| format!("--{} ", it.get_long().unwrap())) {
        assert!(lines.iter().any(|line: &String| line.contains(&flag)), "no line has {flag}");
    }
    let (config, state_dir) = (Some(sandbox.path("offpeak.toml")), Some(sandbox.path("state")));
    let globals = Globals { config, state_dir, ..Globals::default() };
    let name = "a".parse().unwrap();
    for line in lines {
        let words = shlex::split(line.trim_end_matches("-- x")).unwrap();
        let flags = JobFlags::from_arg_matches(&parser().get_matches_from(words)).unwrap();
        let command = line.ends_with("-- x").then(|| Command::Argv(vec!["x".into()]));
        let (_, mut called) = config::job(&globals, &name, &flags, command).unwrap();
        called.launch.dir = Some(sandbox.root().into());
        sandbox.run(&format!("job add a {line}")).expect(0);
        let (_, written) = config::job(&globals, &name, &JobFlags::default(), None).unwrap();
        assert_eq!(json!(written), json!(called), "{line}");
        sandbox.run("job remove a").expect(0);
    }
}

#[test]
fn lists_of_leaders_and_of_an_agents_arguments_are_edited() {
    let sandbox = Sandbox::with_jobs("[jobs]\na.command = 'x'\nb.command = 'x'\nc.command = 'x'\n");
    sandbox
        .run("job add join --after a --after b --agent claude --prompt hi")
        .expect(0)
        .prints("a and b");
    let key = |key: &str| sandbox.json("job show join")["keys"][key].clone();
    sandbox.run("job remove b").expect(2).says("in the `after` of `join`");
    sandbox.run("job set a after=join").expect(2);
    sandbox.run("job set join after=a after=c agent_args=--bare").expect(0);
    sandbox.run("job rename c d").expect(0);
    assert_eq!([key("after"), key("agent_args")], [json!(["a", "d"]), json!(["--bare"])]);
    sandbox.run("job set join agent_args=--max-turns agent_args=5").expect(0);
    assert_eq!(key("agent_args"), json!(["--max-turns", "5"]));
    assert_eq!(sandbox.json("job list")[3]["agent"], "claude");
}

#[test]
fn show_and_list_hide_secrets() {
    let sandbox = Sandbox::with_jobs(
        "[defaults]\ntimeout = '1h'\nenv.A = 'hunter2'\n[jobs.a]\ncommand = 'true'\n\
         description = 'Says yes'\nenv.B = 'hunter2' # hunter2\nping = 'https://example.com/hunter2'\n\
         needs = 'https://example.com/?key=hunter2'\n",
    );
    sandbox.run("job show a").expect(0).prints("timeout = '1h'  # from [defaults]");
    sandbox.run("job list").expect(0).prints("Says yes");
    for line in ["show a", "show a --json", "list", "list --json", "set a retries=1 --json"] {
        assert!(
            !sandbox.run(&format!("job {line}")).expect(0).stdout.contains("hunter2"),
            "{line}"
        );
    }
}

#[test]
fn a_daemon_has_an_edit_when_the_command_returns_and_names_what_changed() {
    let sandbox = Sandbox::with_jobs("[jobs.a]\ncommand = 'true'\n");
    let daemon = Daemon::start(&sandbox);
    let added = sandbox.json("job add b --schedule 'every 1s' -- sh -c 'echo >> ran'");
    assert_eq!(added["daemon"], "reloaded");
    await_lines(&sandbox, "ran", 1);
    sandbox.run("job remove b").expect(0);
    sandbox.run("job remove a").expect(0);
    await_journal(&sandbox, "0 jobs; removed a");
    assert!(sandbox.read("journal").contains("reloaded: 2 jobs; added b"));
    assert!(!sandbox.read("journal").contains("warning"));
    daemon.stop();
}
