//! `offpeak init` and `offpeak check`, and the errors of a jobs file.

mod other_files;

use serde_json::{Value, json};

use crate::sandbox::{Ran, Sandbox};

fn refused(toml: &str) -> Ran {
    Sandbox::with_jobs(toml).run("check").expect(2)
}

fn column(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|entry| entry[field].clone()).collect()
}

#[test]
fn the_starter_file_is_clean_and_never_overwrites() {
    let sandbox = Sandbox::new();
    sandbox.run("check").expect(0).prints("offpeak init");
    sandbox.run("init").expect(0).prints(".config/offpeak/offpeak.toml");
    let checked = sandbox.json("check");
    assert_eq!(
        (column(&checked["jobs"], "name"), &checked["warnings"]),
        (json!(["hello"]), &json!([]))
    );

    // What it leaves commented out must work too.
    let file = ".config/offpeak/offpeak.toml";
    let starter = sandbox.read(file);
    let whole = starter.split_once("\n\n").unwrap().1.replace("\n# ", "\n").replacen("# ", "", 1);
    sandbox.write(file, &whole);
    sandbox.run("check").expect(0).prints("3 jobs, 1 pool, 1 quota; times are in Asia/Tokyo");
    sandbox.run("init").expect(2).says("already exists");
    assert_eq!(sandbox.read(file), whole);
}

#[test]
fn an_error_points_at_its_line_and_suggests_the_fix() {
    assert_eq!(
        refused("[jobs.a]\ncommand = \"true\"\nshedule = \"06:30\"\n").stderr,
        "error: unknown key `shedule`\n --> offpeak.toml:3:1\n  |\n\
         3 | shedule = \"06:30\"\n  | ^^^^^^^ did you mean `schedule`?\n"
    );
}

#[test]
fn every_error_is_reported_at_once_in_line_order() {
    let sandbox = Sandbox::with_jobs(
        r#"timezone = "Asia/Tokio"
        [pools.agents]
        size = 0
        [quotas.posts]
        per_day = "many"
        [jobs.write]
        command = "true"
        pool = "agent"
        quota = ["post", "posts"]
        timeout = 30m
        [jobs.publish]
        command = "true"
        after = "wirte"
        state_dir = "x"
        "#,
    );
    let errors = &sandbox.run("check --json").expect(2).says("8 errors in all").json()["errors"];
    assert_eq!(column(errors, "line"), json!([1, 3, 5, 8, 9, 10, 13, 14]));
    for (index, hint) in [
        (0, "`Asia/Tokyo`"),
        (3, "`agents`"),
        (4, "`posts`"),
        (5, "in quotes"),
        (6, "`write`"),
        (7, "top of the file"),
    ] {
        assert!(errors[index]["hint"].as_str().unwrap().contains(hint), "{}", errors[index]);
    }
}

#[test]
fn each_kind_of_mistake_has_its_own_words() {
    let long = format!("jobs.{} = {{ command = 'x' }}", "n".repeat(257));
    for (toml, words) in [
        ("[jobs.a]\nschedule = '06:30'", "job `a` has no command"),
        ("[jobs.a]\ncommand = []", "the command is empty"),
        ("[jobs.a]\ncommand = ' '", "the command is empty"),
        ("[jobs.a]\ncommand = \"a\\u0000\"", "NUL"),
        ("[jobs.a]\ncommand = 'x'\ncwd = '.'", "did you mean `dir`?"),
        ("[jobs.a]\ncommand = 'x'\nonce-per = 'day'", "did you mean `once_per`?"),
        ("[jobs.a]\ncommand = 'x'\ntimeout = 0", "cannot be 0"),
        ("[jobs.a]\ncommand = 'x'\ntimeout = 0x10", "`0x10` is not a duration"),
        ("[jobs.a]\ncommand = 'x'\ntimeout = 1.5", "`1.5` is not a duration"),
        ("[jobs.a]\ncommand = 'x'\ntimeout = false", "found `false`"),
        ("[jobs.a]\ncommand = 'x'\ncatch_up = 'no'", "true or false"),
        ("[jobs.a]\ncommand = 'x'\npool = 'ai=2'", "[pools.NAME]"),
        ("[jobs.a]\ncommand = 'x'\nskip_dates = '2027-02-30'", "not in the calendar"),
        ("[jobs.a]\ncommand = 'x'\nskip_dates = 'none.csv'", "cannot read"),
        ("[jobs.a]\ncommand = 'x'\nafter = 'a'", "cycle: a after a"),
        ("[jobs.a]\ncommand = 'x'\n[jobs.a]\ncommand = 'y'", "given earlier too"),
        ("[jobs.a]\ncommand = \"x”", "plain ASCII quote"),
        ("[jobs.a]\ncommand = \"grep \\d\"", "single quotes"),
        ("[jobs.a.b]\ncommand = 'x'", "needs quotes"),
        ("[[jobs]]\ncommand = 'x'", "[jobs.NAME]"),
        ("[backup]\ncommand = 'x'", "[jobs.NAME]"),
        ("timeout = 5", "under [jobs.NAME] or [defaults]"),
        ("[quotas.q]\n[jobs.a]\ncommand = 'x'\ncards = 'q'", "has no rule"),
        ("[quotas.q]\nrolling = { limit = 1 }", "has no `within`"),
        ("avoid = 'every 20m'", "no fixed times"),
        ("[pools.p]", "has no size"),
        ("[notify]\nwebhook = { format = 'slack' }", "`url` or `url_env`"),
        ("defaults.command = 'x'\njobs.a.after = 'b'\njobs.b.after = 'a'", "a after b after a"),
        ("defaults.command = 'x'\njobs.a = { after = 'b', schedule = '06:30' }\n[jobs.b]", "both"),
        ("defaults.command = 'x'\n[jobs.'が']\n[jobs.'か\u{3099}']", "two jobs named"),
        (&long, "257 bytes"),
    ] {
        refused(toml).says(words);
    }
}

#[test]
fn an_error_in_defaults_is_reported_once() {
    let sandbox = Sandbox::with_jobs(
        "defaults = { command = 'x', pool = 'p', after = 'z' }\n[jobs.a]\n[jobs.b]",
    );
    assert_eq!(
        column(&sandbox.run("check --json").expect(2).json()["errors"], "line"),
        json!([1, 1])
    );
}

#[test]
fn quoted_lines_hold_no_secret() {
    for toml in [
        "database = 'mysql://me:hunter2@db/x'",
        "database = 'host=db password=hunter2'",
        "database = postgres://me:hunter2@db/x",
        "database = \"postgres://me:it's hunter2@db/x",
        "databse = 'me:hunter2@db'",
        "[notify]\nwebhook = [\n'hooks.example/a',\n'chat.example/hunter2',\n]",
        "[notify]\nwebhook = [\n'chat.example/hunter2\n]",
        "[notify]\nwebhook = { url = 'https://h.example/hunter2', format = 'slak' }",
        "[notify]\nwebhook = { url_env = 'https://h.example/hunter2' }",
        "[notify]\nwebhook = { url = 'https://h.example/x', format = 'https://h.example/hunter2' }",
        "[notify]\nslack = 'https://h.example/hunter2'",
        "jobs.a = { command = 'x', ping = 'hc.example/hunter2', timeout = 'soon' }",
        "[jobs.a]\ncommand = 'x'\npnig = 'hc.example/hunter2'",
        "[jobs.a]\ncommand = 'x'\nenv = { A = 'hunter2', B = [] }",
        "[jobs.a]\ncommand = 'x'\n[jobs.a.env]\nAPI_TOKEN = hunter2",
        "[jobs.a.env]\nDB_PASS = hunter2",
        "[jobs.a.env]\nuser = hunter2",
        "[jobs.a.env]\nA = 'hunter2'\nA = 'hunter2'",
        "[jobs.a.env]\nA: hunter2",
        "[jobs.a.env]\nA = 'x' # was hunter2\u{1}",
        "[jobs.a.env]\nKEY = BEGIN\nhunter2\nhunter2==\nEND",
        "[ defaults . \"env\" ]\nexport A=\"x\"hunter2\"y\"",
        "[jobs.a.env\nA = hunter2",
        "[jobs.a]\nenv.user = hunter2",
        "[jobs.a]\nDB_PASS = 'hunter2'",
        "[jobs.a]\nenv = {\n A = bad,\n timeout = 'hunter2'\n}",
        "[jobs.a]\nenv = { A = bad,\n timeout = 'hunter2'\n",
        "[jobs.a]\nenv = [\n'A=hunter2'\n'B=hunter2']",
        "[jobs.a]\nenv.KEY = \"\"\"\\q\nhunter2 = 1\n\"\"\"",
        "[jobs.a]\nenv.KEY = \"\"\"\nuser = hunter2 \\q\n\"\"\"",
        "[jobs.a]\nenv.KEY = \"a\nhunter2\nb\"",
        "[jobs.a]\ncommand = \"mysql -phunter2 \\d\"",
        "[jobs.a]\ncommand = 'x'\ntimeout = 'soon' # hunter2",
        "[notify]\nwebhook = [\n  hunter2,\n]",
        "[jobs.a]\ncommand = 'x'\nneeds = 'ftp://me:hunter2@h.example/'",
    ] {
        let ran = Sandbox::with_jobs(toml).run("check --json").expect(2).says("-->");
        assert!(!format!("{ran:?}").contains("hunter2"), "{}", ran.stderr);
    }
    let ran = Sandbox::new().run("check --database mysql://me:hunter2@db/x").expect(2);
    assert!(!ran.stderr.contains("hunter2"));
}

#[test]
fn a_files_text_cannot_drive_the_terminal() {
    let sandbox = Sandbox::with_jobs("\"\\u001b[2J\" = 1\nb = \u{1b}[2J\u{9b}\n");
    let ran = Ran::of(sandbox.command("check").env("CLICOLOR_FORCE", "1")).expect(2);
    assert!(!ran.stderr.contains("\u{1b}[2J") && !ran.stderr.contains('\u{9b}'));
}

#[test]
fn a_file_reads_the_same_however_it_was_typed_or_saved() {
    let clean =
        "[jobs.\"記事\"]\ncommand = \"echo ＝　“x”\"\nschedule = [\"20:00\"]\ntimeout = 8\n";
    let typed = "［jobs.記事］　＃ it's\ncommand　＝　\"echo ＝　“x”\"\nschedule = [“２０：００”，]\ntimeout = 08\n";
    let windows = clean.replace('\n', "\r\n");
    let sandbox = Sandbox::new();
    let read = |bytes: &[u8]| {
        let config = Some(sandbox.write("offpeak.toml", bytes));
        let state_dir = Some(sandbox.path("state"));
        let globals = offpeak::config::globals::Globals { config, state_dir, ..Default::default() };
        let mut config = offpeak::config::load(&globals).unwrap();
        // These include the version of the file.
        config.settings.names = None;
        config
    };
    let expected = read(clean.as_bytes());
    for bytes in [
        format!("\u{feff}{windows}").into_bytes(),
        encoding_rs::SHIFT_JIS.encode(&windows).0.into_owned(),
        format!("\u{feff}{windows}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        typed.into(),
    ] {
        assert_eq!(read(&bytes), expected);
    }
    sandbox.run("check").expect(0).says("line 1 is read as meant");
}

#[test]
fn errors_in_other_files_name_their_own_lines() {
    let sandbox = Sandbox::with_jobs(
        "quota_file = 'limits.json'\nquotas.b.per_day = 1\njobs.j = { command = 'x', quota = 'a' }",
    );
    for (json, line, words) in [
        ("{\n\"a\": {\"per_day\": -1, \"key\": \"hunter2\"}}", 2, "`-1`"),
        ("{\"a\": {\"per_day\": 1},\n\n\"b\": {\"per_day\": 1}}", 3, "also in the jobs file"),
        ("{\"a\": {\"per_day\": 1},\n\"a\": {\"per_day\": 9}}", 2, "defined twice"),
        ("{\"a\": {\"per_day\": 1,\n\"per_day\": 9}}", 2, "given twice"),
        ("{\"a\": {\"per_day\": 1},\n}", 2, "not JSON"),
        ("{\"platforms\": []}", 1, "not a JSON object"),
        ("", 1, "not JSON"),
    ] {
        sandbox.write("limits.json", json);
        let ran = sandbox.run("check --json").expect(2).says(words).says("limits.json");
        assert_eq!(column(&ran.json()["errors"], "line"), json!([line]), "{json}");
        assert!(!ran.stderr.contains("hunter2"));
    }
    sandbox.write("offpeak.toml", "jobs.j = { command = 'x', skip_dates = 'days.csv' }");
    sandbox.write("days.csv", "date,name\n2027/1/1,a\n2/1/2027,b\n");
    sandbox.run("check").expect(2).says("days.csv:3: `2/1/2027`");
}

#[test]
fn the_stated_limits_are_refused() {
    let jobs: String = (0..=50_000).map(|n| format!("[jobs.j{n}]\n")).collect();
    refused(&jobs).says("50001 jobs, and the limit is 50,000");
    refused(&"#".repeat((16 << 20) + 1)).says("larger than 16 MiB");
}

#[test]
fn thousands_of_errors_are_all_listed() {
    let job = |n| format!("[jobs.j{n}]\ncommand = 'x'\nafter = 'k{n}'\ntimezone = 'Z{n}'\n");
    refused(&(0..2000).map(job).collect::<String>()).says(":8000: `Z1999`").says("4000 errors");
}

#[test]
fn options_beat_the_file_and_a_named_file_must_exist() {
    let sandbox = Sandbox::with_jobs("timezone = 'Asia/Tokyo'\nstate_dir = '~/mine'");
    let check = |line, zone: Option<&str>| {
        let mut command = sandbox.command(line);
        command.env_remove("OFFPEAK_STATE_DIR").env("XDG_STATE_HOME", sandbox.path("xdg"));
        Ran::of(command.envs(zone.map(|zone| ("OFFPEAK_TIMEZONE", zone)))).expect(0).json()
    };
    assert_eq!(check("check --json", None)["timezone"], "Asia/Tokyo");
    assert_eq!(check("check --json", Some("Europe/Paris"))["timezone"], "Europe/Paris");
    assert_eq!(check("check --json --timezone UTC", Some("Europe/Paris"))["timezone"], "UTC");
    assert_eq!(check("check --json", None)["state_dir"], json!(sandbox.path("mine")));
    sandbox.write("offpeak.toml", "");
    assert_eq!(
        check("check --json", None)["state_dir"],
        json!(sandbox.path(".local/state/offpeak"))
    );
    Ran::of(sandbox.command("check").env_remove("HOME")).expect(0);
    sandbox.run("check --config other.toml").expect(2).says("other.toml does not exist");
}

#[test]
fn warnings_leave_the_exit_code_at_zero() {
    let sandbox = Sandbox::with_jobs(
        r#"quota_file = "limits.json"
        pools.ai = 1
        jobs.a = { command = "./gone.sh --all", schedule = "@hourly", quota = "q", pool = "ai" }
        jobs.b = { command = "true", dir = "gone", skip_dates = "days.csv" }
        jobs.c = { command = "true", env_file = "gone.env" }
        jobs.d = { command = "./elsewhere.sh", hosts = "no such host" }
        "#,
    );
    sandbox.write("limits.json", r#"{"q": {"per_day": 5, "per_weak": 9}}"#);
    sandbox.write("days.csv", "2020/11/23\n");
    sandbox.run("check").expect(0).prints("ok, with 8 warnings").says("allows 5 a day");
    let checked = sandbox.json("check");
    let missing = "missing_path";
    assert_eq!(
        column(&checked["warnings"], "kind"),
        json!([
            "spelling",
            "quota_demand",
            "pool_no_timeout",
            "holidays",
            missing,
            missing,
            missing,
            "other_host"
        ])
    );
    assert!(checked["jobs"][0]["next"].as_str().unwrap().ends_with(":00:00+00:00"));
    assert!(!sandbox.path("state").exists());
}

#[test]
fn a_syntax_error_blames_only_its_own_line() {
    let after = "\n[jobs.z]\ncommand = 'x'\ntimeout = 'soon'\n";
    for broken in [
        "[jobs.a]\nenv = { A = '1'",
        "[jobs.a]\nneeds = ['a:1',",
        "[jobs.a]\nneeds = ['a:1]",
        "[jobs.a]\ntimeout: 5",
        "jobs.a = { command = 'x', pool = 'p', after = 'b c' }\n[jobs.b c]",
        "jobs.a = { command = 'x', quota = 'q' }\nquota_file = limits.json",
        "[pools.p]\nsize = two",
    ] {
        let ran = Sandbox::with_jobs(&format!("{broken}{after}")).run("check --json").expect(2);
        assert_eq!(column(&ran.json()["errors"], "line"), json!([2, 5]), "{}", ran.stderr);
    }
    refused(&format!("[jobs.a]\ncommand = \"\"\"\nx{after}")).says(":2:11").says("never closed");
    refused(&"a b\n".repeat(300)).says("300 errors");
}

#[test]
fn no_damage_to_a_file_causes_a_panic_or_an_empty_report() {
    let sandbox = Sandbox::new();
    let files = ["offpeak.toml", "limits.json", "days.csv"];
    let clean = [
        "quota_file = 'limits.json'\n[jobs.'記事']\ncommand = \"\"\"\na\\\"\n\"\"\"\nquota = { q = 2 }\n\
         skip_dates = [2027-01-01, 'days.csv'] # é\nping = \"https://h.example/é\"\n",
        r#"{"platforms": {"q": {"per_day": 2, "rolling": {"limit": 2, "within": "1h"}}, "é": 1}}"#,
        "日付,名前\n2027/1/1,\"元日\"\n",
    ];
    let noise: Vec<char> = "\"'[]{}=,.#\\\n\t 0:“”＝　é\u{85}\u{0}".chars().collect();
    let mut random = fastrand::Rng::with_seed(7);
    let globals = offpeak::config::globals::Globals {
        config: Some(sandbox.path(files[0])),
        state_dir: Some(sandbox.path("state")),
        ..Default::default()
    };
    let mut refusals = 0;
    for round in 0..800 {
        let mut texts = clean.map(|text| text.chars().collect::<Vec<_>>());
        let text = &mut texts[[0, 0, 1, 2][round % 4]];
        for _ in 0..random.usize(1..5) {
            let at = random.usize(..text.len());
            let end = (at + random.usize(..3)).min(text.len());
            text.splice(at..end, random.choice(&noise).copied());
        }
        for (file, text) in files.iter().zip(texts) {
            sandbox.write(file, String::from_iter(text));
        }
        if let Err(failure) = offpeak::config::load(&globals) {
            assert!(!failure.message.is_empty(), "round {round}");
            refusals += 1;
        }
    }
    assert!(refusals > 400);
}
