//! What the keys and the flags come to, and the copies of the result.

mod holidays;

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use clap::Parser;
use jiff::ToSpan;
use jiff::civil::date;
use offpeak::base::failure::{Kind, Result};
use offpeak::config::globals::Globals;
use offpeak::config::{self, Config, JobFlags, WebhookAddress, WebhookFormat, saved};
use offpeak_core::model::chain::Follower;
use offpeak_core::model::job::{CatchUp, Command, EndRules, Job, Overlap};
use offpeak_core::model::period::Unit;
use serde_json::Value;

use crate::sandbox::{Ran, Sandbox};

const DOCS: &str = include_str!("../../docs/jobs-file.md");

fn globals(sandbox: &Sandbox) -> Globals {
    Globals {
        config: Some(sandbox.path("offpeak.toml")),
        state_dir: Some(sandbox.path("state")),
        ..Globals::default()
    }
}

fn load(sandbox: &Sandbox) -> Config {
    config::load(&globals(sandbox)).unwrap()
}

/// The job that `offpeak run LINE` would run.
fn flagged(sandbox: &Sandbox, line: &str) -> Result<Job> {
    #[derive(Parser)]
    struct Run {
        name: String,
        #[command(flatten)]
        flags: JobFlags,
        #[arg(last = true)]
        command: Vec<String>,
    }
    let run = Run::parse_from(shlex::split(&format!("run {line}")).unwrap());
    let command = Some(run.command).filter(|argv| !argv.is_empty()).map(Command::Argv);
    Ok(config::job(&globals(sandbox), &run.name.parse().unwrap(), &run.flags, command)?.1)
}

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

const EVERY_KEY: &str = r#"
timezone = "Asia/Tokyo"
avoid = "03:00-03:30"
database = "postgres://me:hunter2@db/offpeak"
settle = 10
catch_up_gap = "2s"
keep = "7d"
salt = "fleet"

[notify]
command = ["tell", "me"]
webhook = ["https://ntfy.example/hunter2", { url_env = "HOOK", format = "slack" }]
desktop = true

[pools.ai]
size = 2

[quotas.a]
per_day = 50
rolling = { limit = 5, within = "24h" }
headroom = "10%"

[quotas.b]
min_gap = 60

[jobs.all]
command = ["./all.sh", 1]
shell = "bash"
dir = "./work"
env = { A = "x", N = 1 }
env_file = ".env"
user = "me"
hosts = ["mac"]
schedule = [06:30:00, "20:00-23:00"]
jitter = "5m"
takes = "20m"
priority = -1
skip_dates = [2027-01-01, "2027/1/2"]
quiet_hours = "23:00-05:00"
catch_up = "6h"
overlap = "allow"
once_per = "day"
day_starts = 04:00:00
needs = ["https://api.example/", "db:5432"]
wait_limit = "08"
only_if = "test -e x"
pool = "ai"
queue_limit = 90
quota = { "a/@Me" = 3 }
cards = "b"
timeout = "1h30m"
idle_timeout = "10m"
power = "ac"
wake = true
grace = 30
success_exits = [24, 0, 1, 3]
verify_timeout = "2m"
retries = 2
retry_delay = "250ms"
verify = "test -s out"
ping = "https://hc.example/hunter2"

[jobs.next]
command = "true"
after = "all"
timezone = "UTC"
"#;

#[test]
fn every_key_reaches_its_place() {
    let sandbox = Sandbox::with_jobs(EVERY_KEY);
    let Config { settings, jobs } = load(&sandbox);
    let policy = &settings.policy;
    assert_eq!([policy.settle, policy.catch_up_gap, policy.keep], [10, 2, 604_800].map(seconds));
    assert_eq!((settings.salt.as_deref(), settings.avoid.len()), (Some("fleet"), 1));
    assert_eq!(policy.quotas.zone.name(), "Asia/Tokyo");
    let rules: Vec<_> = policy.quotas.rules.values().collect();
    assert_eq!((rules[0].per[&Unit::Day], rules[0].usable(50)), (50, 45));
    assert_eq!(
        rules[0].rolling.first().map(|rule| (rule.limit, rule.within)),
        Some((5, seconds(86_400)))
    );
    assert_eq!(rules[1].min_gap, Some(seconds(60)));
    let hook = &settings.notify.webhooks[1];
    assert_eq!(hook.address, WebhookAddress::Env("HOOK".into()));
    assert_eq!((hook.format, settings.notify.desktop), (Some(WebhookFormat::Slack), true));

    let [all, next] = &jobs[..] else { panic!("{jobs:?}") };
    assert_eq!(all.command, Command::Argv(vec!["./all.sh".into(), "1".into()]));
    assert_eq!(all.launch.dir, Some(sandbox.path("work")));
    assert_eq!(all.launch.env_files, [sandbox.path(".env")]);
    assert_eq!((all.timings.len(), all.priority, all.retries), (2, -1, 2));
    assert_eq!((all.catch_up, all.overlap), (CatchUp::Within(seconds(21_600)), Overlap::Allow));
    assert_eq!((all.wait_limit, all.timeout), (seconds(8), Some(seconds(5400))));
    assert_eq!(all.quota, ["a/me=3".parse().unwrap()]);
    assert_eq!(all.followers, [Follower::Sole(next.name.clone())]);
    let EndRules { success_exits, grace, verify_timeout, .. } = &all.end_rules;
    assert_eq!((&success_exits[..], all.idle_timeout), (&[1, 3, 24][..], Some(seconds(600))));
    assert_eq!([*grace, *verify_timeout], [30, 120].map(seconds));
    let slot = all.timings[0].next_slot("2026-12-31T12:00+09:00".parse().unwrap()).unwrap();
    assert_eq!(all.zone().rfc3339(slot.at), "2027-01-03T06:30:00+09:00");
    assert!(slot.due > slot.at && slot.due <= slot.at + seconds(300));
    assert_eq!((next.overlap, next.zone().name()), (Overlap::Queue, "UTC"));
    assert_eq!(next.launch.dir.as_deref(), Some(sandbox.root()));
}

#[test]
fn no_secret_is_in_debug_output_or_json() {
    let sandbox = Sandbox::with_jobs(EVERY_KEY);
    let checked = sandbox.run("check --json").expect(0);
    assert!(!format!("{:?} {checked:?}", load(&sandbox)).contains("hunter2"));
}

#[test]
fn each_flag_means_what_its_key_does() {
    let keys = Sandbox::with_jobs(EVERY_KEY);
    let root = keys.root().display();
    let job = flagged(
        &keys,
        &format!(
            "new --shell bash --dir {root}/work --env A=x --env N=1 --env-file {root}/.env \
             --user me --priority -1 --skip-dates 2027-01-01,2027/1/2 --quiet-hours 23:00-05:00 \
             --overlap allow --once-per day --day-starts 04:00 --needs https://api.example/ \
             --needs db:5432 --wait-limit 08 --only-if 'test -e x' --pool ai --queue-limit 90 \
             --quota a/@Me=3 --cards b --timeout 1h30m --retries 2 --retry-delay 250ms \
             --idle-timeout 10m --grace 30 --success-exits 1,3 --success-exits 24 \
             --verify-timeout 2m --power ac --wake \
             --verify 'test -s out' --ping https://hc.example/hunter2 -- ./all.sh 1"
        ),
    );
    let expected = Job {
        name: "new".parse().unwrap(),
        timings: Vec::new(),
        followers: Vec::new(),
        hosts: Vec::new(),
        takes: None,
        catch_up: CatchUp::Always,
        ..load(&keys).jobs.remove(0)
    };
    assert_eq!(job.unwrap(), expected);
}

#[test]
fn a_job_overrides_merges_and_switches_off_defaults() {
    let sandbox = Sandbox::with_jobs(
        r#"
        defaults = { command = "true", timeout = 60, schedule = "06:30", env = { A = "1", B = "1" } }
        jobs.a = { timeout = 5, env = { B = "2" } }
        jobs.b = { timeout = false, catch_up = false, after = "a" }
        "#,
    );
    let jobs = load(&sandbox).jobs;
    assert_eq!((jobs[0].timeout, jobs[0].timings.len()), (Some(seconds(5)), 1));
    assert_eq!(jobs[0].launch.env.values().collect::<Vec<_>>(), ["1", "2"]);
    assert_eq!((jobs[1].timeout, jobs[1].timings.len()), (None, 0));
    assert_eq!((jobs[1].catch_up, jobs[1].launch.env.len()), (CatchUp::Never, 2));

    let unlisted = flagged(&sandbox, "other -- true").unwrap();
    assert_eq!((unlisted.timeout, unlisted.launch.dir), (None, None));
}

#[test]
fn once_per_queues_unless_overlap_was_chosen() {
    let sandbox = Sandbox::with_jobs(
        "jobs.a = { command = 'x' }\njobs.b = { command = 'x', overlap = 'skip' }",
    );
    let overlap = |line| flagged(&sandbox, line).unwrap().overlap;
    assert_eq!(overlap("a"), Overlap::Skip);
    assert_eq!(overlap("a --once-per day"), Overlap::Queue);
    assert_eq!(overlap("b --once-per day"), Overlap::Skip);
    assert_eq!(overlap("a --once-per day --overlap skip"), Overlap::Skip);
}

#[test]
fn a_bad_flag_is_named_with_its_fix() {
    let sandbox = Sandbox::with_jobs(EVERY_KEY);
    assert_eq!(flagged(&sandbox, "next --pool gpu=3").unwrap().pool.unwrap().size.get(), 3);
    for (line, words) in [
        ("next --pool ai=3", "--pool: pool `ai` has size 2 in the jobs file, not 3"),
        ("next --pool gpu", "`--pool gpu=2`"),
        ("next --pool gpu=0", "from 1 to"),
        ("next --quota nope", "--quota: unknown quota `nope`"),
        ("next --quota a --quota a=2", "named twice"),
        ("next --timeout 5min", "--timeout: `5min` is not a duration"),
        ("next --env TOKEN", "NAME=value"),
        ("next --ping hc.example/hunter2", "--ping: this is not a web address"),
        ("nxet", "did you mean `next`?"),
        ("unheard-of", "give the command after `--`"),
    ] {
        let failure = flagged(&sandbox, line).unwrap_err();
        let said = format!("{failure:?}");
        assert!(failure.kind == Kind::Input && said.contains(words), "{line}: {said}");
        assert!(!said.contains("hunter2"));
    }
}

#[test]
fn the_quota_file_is_the_users_own() {
    let sandbox = Sandbox::with_jobs("quota_file = 'limits.json'");
    let quotas = r#""_note": "ours", "zenn": {"login": "me"},
        "qiita": {"per_day": 1.0, "per_week": null, "tags": ["a"], "min_gap": "2h"}"#;
    for json in [format!("{{{quotas}}}"), format!(r#"{{"v": 2, "platforms": {{{quotas}}}}}"#)] {
        let file = sandbox.write("limits.json", json);
        let settings = load(&sandbox).settings;
        let quota = |name: &str| settings.policy.quotas.get(&name.parse().unwrap());
        assert_eq!(quota("qiita").unwrap().per, [(Unit::Day, 1)].into());
        assert!(quota("zenn").unwrap_err().message.contains("no rule"));
        assert_eq!(settings.sources, [sandbox.path("offpeak.toml"), file]);
    }
}

#[test]
fn lists_of_holidays_read_as_they_are_saved() {
    let sandbox = Sandbox::with_jobs("jobs.a = { command = 'x', skip_dates = 'days.csv' }");
    let cabinet =
        "国民の祝日・休日月日,国民の祝日・休日名称\r\n2027/1/1,元日\r\n2027/1/11,成人の日\r\n";
    for bytes in [
        &*encoding_rs::SHIFT_JIS.encode(cabinet).0,
        "2027年 祝日\n\n名称;日付\n\"元日\";\"２０２７年１月１日\"\n;\n成人の日;2027/1/11 0:00"
            .as_bytes(),
        b"2027-01-01,\"New\nYear\"\n2027-01-11,\"Age, coming of\"\n",
        b"Exported,,2026-12-01\n# ours\n2027-01-01\tNew Year\n20270111\tComing of Age\n",
    ] {
        sandbox.write("days.csv", bytes);
        let dates = load(&sandbox).jobs.remove(0).skip_dates;
        assert_eq!(
            dates,
            offpeak_core::model::schedule::SkipDates::new([1, 11].map(|day| date(2027, 1, day)))
        );
    }
}

#[test]
fn a_row_of_several_holidays_is_never_read_as_one() {
    let sandbox = Sandbox::with_jobs("jobs.a = { command = 'x', skip_dates = 'days.csv' }");
    for row in [
        "2026/12/29〜2027/1/3,年末年始",
        "2026/12/29(火) ～ 1/3,年末年始",
        "2026/12/29-2027/1/3,年末年始",
        "2026-12-29 - 2027-01-03",
        "2026-12-29,2027-01-03,closed",
    ] {
        sandbox.write("days.csv", format!("date,name\n{row}\n2027/1/11,成人の日\n"));
        sandbox.run("check").expect(2).says("days.csv:2: ");
    }
}

#[test]
fn a_shell_may_have_options() {
    for shell in ["/bin/sh -eu", "env A=/x sh -eu"] {
        let job =
            format!("jobs.a = {{ command = 'echo one; false; echo two', shell = '{shell}' }}");
        let sandbox = Sandbox::with_jobs(&job);
        assert_eq!(sandbox.json("check")["warnings"], serde_json::json!([]), "{shell}");
        assert_eq!(sandbox.run("run a").expect(1).stdout, "one\n");
    }
}

#[test]
fn a_path_that_counts_on_expansion_is_warned_of() {
    let sandbox = Sandbox::with_jobs("jobs.a = { command = 'ls', env.PATH = '/opt/bin:$PATH' }");
    sandbox.run("check").expect(0).says("not expanded");
}

/// Jobs whose lines differ in length and whose names sort in more than ASCII.
fn many_jobs(count: usize) -> String {
    let job = |n: usize| {
        let (name, command) = (["job", "記事", "Z z"][n % 3], "x".repeat(1 + n * 37 % 400));
        format!("[jobs.'{name}{n}']\ncommand = '{command}'\nschedule = '20:00-23:00'\n")
    };
    (0..count).map(job).collect()
}

#[test]
fn the_saved_copy_gives_back_every_job() {
    for count in [0, 1, 2, 200] {
        let sandbox = Sandbox::with_jobs(&format!(
            "{EVERY_KEY}[defaults]\nskip_dates = 'days.csv'\n{}",
            many_jobs(count)
        ));
        let days = date(2027, 1, 1).series(10.days()).take(1000);
        sandbox.write("days.csv", days.map(|day| format!("{day}\n")).collect::<String>());
        let (mut config, state) = (load(&sandbox), sandbox.path("state"));
        config.settings.names = None;
        assert_eq!(saved::read(&state).unwrap(), None);
        saved::write(&config).unwrap();
        assert_eq!(saved::read(&state).unwrap().as_ref(), Some(&config));
        for job in &config.jobs {
            assert_eq!(saved::job(&state, &job.name).unwrap().1.as_ref(), Some(job));
        }
        for absent in ["A", "job", "job1x", "龍"] {
            assert_eq!(saved::job(&state, &absent.parse().unwrap()).unwrap().1, None);
        }
        let file = state.join("jobs.saved").metadata().unwrap();
        assert_eq!(file.permissions().mode() & 0o777, 0o600);
        assert!(file.len() < 10_000 + 1000 * count as u64, "the holidays are written once");
    }
}

#[test]
fn a_saved_copy_that_cannot_be_read_is_an_error() {
    let sandbox = Sandbox::new();
    for content in ["", "offpeak-jobs 999\t[]\n", "offpeak-jobs 1\t[{\"file\""] {
        sandbox.write("state/jobs.saved", content);
        assert_eq!(saved::read(&sandbox.path("state")).unwrap_err().kind, Kind::Store);
    }
}

#[test]
fn a_salt_of_host_is_the_hosts_name() {
    let by_name = Sandbox::with_jobs("salt = 'fleet'").run("offset blog-verify").expect(0);
    let sandbox = Sandbox::with_jobs("salt = 'host'");
    let by_host = Ran::of(sandbox.command("offset blog-verify").env("OFFPEAK_HOST", "fleet"));
    assert_eq!(by_host.stdout, by_name.stdout);
}

#[test]
fn a_nested_call_reads_the_saved_copy_unless_it_names_something_else() {
    let sandbox = Sandbox::with_jobs("salt = 'fleet'");
    let salted = sandbox.run("offset blog-verify").expect(0).stdout;
    assert_ne!(salted, "13\n");
    let config = load(&sandbox);
    saved::write(&config).unwrap();
    sandbox.write("offpeak.toml", "broken");
    sandbox.write("other.toml", "");
    sandbox.write("other.json", "{}");
    let nested = |saved, options: &str| {
        let variables = config::nested_env(&globals(&sandbox), &config.settings, saved);
        Ran::of(sandbox.command(&format!("offset blog-verify {options}")).envs(variables))
    };
    for options in ["", "--timezone Asia/Tokyo", "--config ./offpeak.toml --state-dir state/"] {
        assert_eq!(nested(true, options).expect(0).stdout, salted);
    }
    assert_eq!(nested(true, "--config other.toml").expect(0).stdout, "13\n");
    nested(true, "--state-dir other").expect(2);
    nested(true, "--quota-file other.json").expect(2);
    nested(false, "").expect(2);
}

#[test]
fn a_report_can_fall_back_on_the_saved_copy_of_the_same_file() {
    let sandbox = Sandbox::with_jobs("state_dir = 'mine'");
    let globals = Globals { state_dir: None, ..globals(&sandbox) };
    let config = config::load(&globals).unwrap();
    let broken = "state_dir = 'mine'\n[jobs.a";
    sandbox.write("offpeak.toml", broken);
    assert!(config::settings_or_saved(&globals).is_err());
    saved::write(&config).unwrap();
    assert_eq!(
        config::settings_or_saved(&globals).unwrap(),
        config::Settings { names: None, ..config.settings }
    );
    let other = Globals { config: Some(sandbox.write("other.toml", broken)), ..globals };
    assert!(config::settings_or_saved(&other).is_err());
}

fn keys_of(schema: &Value, keys: &mut BTreeSet<String>) {
    match schema {
        Value::Array(shapes) => shapes.iter().for_each(|shape| keys_of(shape, keys)),
        Value::Object(fields) => {
            for (key, shape) in
                fields.get("properties").and_then(Value::as_object).into_iter().flatten()
            {
                assert!(shape["description"].is_string(), "{key} has no description");
                keys.insert(key.clone());
            }
            fields.values().for_each(|shape| keys_of(shape, keys));
        }
        _ => {}
    }
}

#[test]
fn the_docs_name_every_key_and_warning() {
    let mut keys = BTreeSet::new();
    keys_of(&Sandbox::new().json("schema"), &mut keys);
    assert!(keys.contains("url_env") && keys.contains("within") && keys.contains("retry_delay"));
    keys.extend(offpeak_core::advice::Kind::ALL.iter().map(|kind| kind.to_string()));
    for key in keys {
        assert!(DOCS.contains(&format!("`{key}`")) || DOCS.contains(&format!("`[{key}")), "{key}");
    }
}

#[test]
fn the_examples_in_the_docs_pass_check() {
    let examples: Vec<_> = DOCS.split("```toml\n").skip(1).collect();
    assert!(!examples.is_empty());
    for example in examples {
        let sandbox = Sandbox::with_jobs(example.split("```").next().unwrap());
        sandbox.write("syukujitsu.csv", "2027/1/1,元日\n");
        sandbox.run("check").expect(0);
    }
}
