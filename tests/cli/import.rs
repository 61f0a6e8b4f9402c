//! `offpeak import`: the jobs file that it writes, and what its jobs get when they are run.

mod apps;
mod defaults;

use serde_json::{Value, json};

use crate::audit::{PROGRAM, plist, time, write_timer};
use crate::sandbox::{Ran, Sandbox};

/// Imports into the sandbox's own jobs file, and gives its `jobs` table.
pub fn import(sandbox: &Sandbox, arguments: &str) -> Value {
    let text = sandbox.run(&format!("import {arguments}")).expect(0).stdout;
    sandbox.write("offpeak.toml", &text);
    jobs_of(&text)
}

/// The `jobs` table of a jobs file, with `[defaults]` written into each job.
pub fn jobs_of(text: &str) -> Value {
    let file: Value = toml::from_str(text).unwrap();
    let mut jobs = file["jobs"].clone();
    for job in jobs.as_object_mut().into_iter().flat_map(|jobs| jobs.values_mut()) {
        let own = std::mem::replace(job, file["defaults"].clone());
        for (key, value) in own.as_object().unwrap() {
            match value.as_object() {
                Some(table) => table.iter().for_each(|(name, it)| job[key][name] = it.clone()),
                None => job[key] = value.clone(),
            }
        }
    }
    jobs
}

/// What the only job of a source prints. `./show` prints each of its arguments in brackets.
fn output(sandbox: &Sandbox, source: &str) -> String {
    sandbox.write("show", "printf '[%s]' \"$@\"");
    let jobs = import(sandbox, source);
    let [name] = jobs.as_object().unwrap().keys().collect::<Vec<_>>()[..] else { panic!("{jobs}") };
    let ran = Ran::of(sandbox.command("run").arg(name)).expect(0);
    ran.stdout.replace(sandbox.root().to_str().unwrap(), "HOME")
}

#[test]
fn a_crontab_becomes_a_file_that_says_what_was_left_and_how_to_switch_over() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "jobs",
        "PATH=/usr/bin:/bin\n# Every night.\n08\t03 * * 7 ./backup.sh\nMAILTO=me@example.com\nCRON_TZ=Asia/Tokyo\n\
         0~30 9 * * * ./backup.sh\n61 * * * * ./broken.sh\n",
    );
    let ran = sandbox.run("import jobs").expect(0).says("crontab -e").says("MAILTO").says("jobs:7");
    insta::assert_snapshot!("crontab", ran.stdout);
    let report = sandbox.json("import jobs");
    sandbox.write("offpeak.toml", &ran.stdout);
    sandbox.run("check").expect(0);
    assert_eq!(report["jobs"], json!(["backup", "backup-2"]));
    assert_eq!(report["jobs_file"], ran.stdout);
}

#[test]
fn a_crontabs_command_gets_what_cron_would_give_it() {
    for (crontab, printed) in [
        (r"@daily sh show 100\% '\%F' \\\\ 'a  b' c#d # e", r"[100%][%F][\][a  b][c#d]"),
        (r"@daily cat; echo end%one \% 'two'%$HOME\n", "one % 'two'\n$HOME\\n\nend\n"),
        ("A = ' x '\nB=\"$A\"\nC=~/a b \n@daily sh show \"$A\" \"$B\" \"$C\"", "[ x ][$A][~/a b]"),
        ("A=1\nA=2\n@daily sh show \"$A\" \"$B\"\nA=3\nB=4", "[2][]"),
        ("@daily sh show \"$SHELL\" \"$(pwd)\" # at 90%", "[/bin/sh][HOME]"),
        ("HOME = /usr\n@daily echo $HOME $(pwd)", "/usr /usr\n"),
        ("0 0 * * * PATH=/x:/usr/bin:/bin printenv PATH", "/x:/usr/bin:/bin\n"),
        ("SHELL=/bin/echo\n@daily one  'two'", "-c one  'two'\n"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("jobs", format!("{crontab}\n"));
        assert_eq!(output(&sandbox, "jobs --format crontab"), printed, "{crontab}");
    }
}

#[test]
fn a_plists_command_gets_what_launchd_would_give_it() {
    let sandbox = Sandbox::new();
    let write = |words: &[&str], keys: &str| {
        let words: String = words.iter().map(|word| format!("<string>{word}</string>")).collect();
        let keys = format!(
            "<key>ProgramArguments</key><array>{words}</array>{keys}\
             <key>StartInterval</key><integer>60</integer>"
        );
        sandbox.write("job.plist", plist("com.example.job", &keys));
    };
    let here = format!("<key>WorkingDirectory</key><string>{}</string>", sandbox.root().display());
    write(&["sh", "show", "$HOME", "a &amp; 'b'", "", "%F", "*", "~"], &here);
    assert_eq!(output(&sandbox, "job.plist"), "[$HOME][a & 'b'][][%F][*][~]");
    write(
        &["other", "-c", "echo \"$A\" $PATH $(pwd)"],
        "<key>Program</key><string>/bin/sh</string>\
         <key>EnvironmentVariables</key><dict><key>A</key><string>$B  c</string></dict>",
    );
    assert_eq!(output(&sandbox, "job.plist"), "$B  c /usr/bin:/bin:/usr/sbin:/sbin /\n");
}

#[test]
fn a_services_command_gets_what_systemd_would_give_it() {
    for (service, printed) in [
        (
            r#"ExecStart=sh show "a  b" 'c"d' e\x41\tf 100%% * > \;"#,
            "[a  b][c\"d][eA\tf][100%][*][>][;]",
        ),
        ("ExecStart=sh show one \\\n# left out\n  two", "[one][two]"),
        (
            "Environment=\"A=x y\" B=z\nExecStart=sh show $A ${A} a${B} a$B $$B $NONE",
            "[x][y][x y][az][a$B][$B]",
        ),
        ("Environment=A=1\nExecStart=:sh show $A", "[$A]"),
        (
            "EnvironmentFile=%h/vars\nEnvironmentFile=-%h/none\nExecStart=sh show $A ${A}",
            "[s*][y][s* y]",
        ),
        (
            "ExecStart=sh show 2\nExecStart=-false\nExecStart=sh show 3\nExecStartPre=sh show 1",
            "[1][2][3]",
        ),
        (
            "ExecStart=sh show old\nExecStart=\nExecStart=sh show %n %p %i %I %h",
            "[job@a-b.service][job][a-b][a/b][HOME]",
        ),
        ("ExecStart=sh show 1\nExecStart=echo 'a\\\\tb'", "[1]a\\tb\n"),
        ("WorkingDirectory=/usr\nExecStart=pwd", "/usr\n"),
        ("ExecCondition=false\nExecStart=sh show 1", ""),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("vars", "# settings\nA=\"s* y\"\n");
        write_timer(
            &sandbox,
            "systemd/user/job@",
            "OnCalendar=daily",
            &format!("Type=oneshot\n{service}"),
        );
        assert_eq!(output(&sandbox, "systemd/user/job@a-b.timer"), printed, "{service}");
    }
}

#[test]
fn a_step_that_fails_ends_a_service() {
    let sandbox = Sandbox::new();
    write_timer(&sandbox, "job", "OnCalendar=daily", "ExecStart=sh -c 'exit 7'\nExecStart=echo on");
    import(&sandbox, "job.timer");
    assert_eq!(sandbox.run("run job").expect(7).stdout, "");
}

#[test]
fn each_source_keeps_its_rules_for_catch_up_overlap_and_delay() {
    let sandbox = Sandbox::new();
    sandbox.write("jobs", "RANDOM_DELAY=10\n0 3 * * * root /cron.sh\n");
    let calendar = format!("<key>StartCalendarInterval</key>{}", time("Hour=3 Minute=0"));
    sandbox.write("a.plist", plist("calendar", &format!("{PROGRAM}{calendar}")));
    let interval = "<key>StartInterval</key><integer>90</integer><key>RunAtLoad</key><true/>";
    sandbox.write("b.plist", plist("interval", &format!("{PROGRAM}{interval}")));
    write_timer(&sandbox, "plain", "OnCalendar=06:00 UTC", "User=app\nExecStart=a");
    write_timer(&sandbox, "kept", "OnCalendar=daily", "ExecStart=a");
    sandbox
        .write("kept.timer.d/more.conf", "[Timer]\nPersistent=yes\nRandomizedDelaySec=1h 30min\n");
    let jobs = import(&sandbox, "jobs a.plist b.plist plain.timer kept.timer");
    for (name, expected) in [
        ("cron", json!(["0 3 * * *", false, "allow", "10m", "root"])),
        ("calendar", json!(["0 3 * * *", true, "skip", null, null])),
        ("interval", json!([["every 1m30s", "@reboot"], false, "skip", null, null])),
        ("plain", json!(["06:00 UTC", true, "skip", null, "app"])),
        ("kept", json!(["daily", true, "skip", "1h30m", null])),
    ] {
        let keys = ["schedule", "catch_up", "overlap", "jitter", "user"];
        assert_eq!(json!(keys.map(|key| &jobs[name][key])), expected, "{name}");
    }
}

#[test]
fn where_a_file_lies_tells_whose_it_is() {
    let sandbox = Sandbox::new();
    for dir in ["systemd/user", "systemd/system", "copy"] {
        write_timer(&sandbox, &format!("{dir}/job"), "OnCalendar=daily", "ExecStart=%h/a");
    }
    let interval = format!("{PROGRAM}<key>StartInterval</key><integer>60</integer>");
    sandbox.write("LaunchDaemons/job.plist", plist("job", &interval));
    let own = sandbox.path("a").display().to_string();
    for (dir, program, user, switch_off) in [
        ("systemd/user", &*own, None, "systemctl --user disable --now job.timer"),
        ("copy", &own, None, "systemctl --user disable --now job.timer"),
        ("systemd/system", "/root/a", Some("root"), "sudo systemctl disable --now job.timer"),
        ("LaunchDaemons", "/usr/bin/true", Some("root"), "sudo launchctl bootout system/job"),
    ] {
        let ran = Ran::of(sandbox.command("import .").current_dir(sandbox.path(dir)));
        let file: Value = toml::from_str(&ran.expect(0).says(switch_off).stdout).unwrap();
        let job = &file["jobs"]["job"];
        assert_eq!((&job["command"][0], job["user"].as_str()), (&json!(program), user), "{dir}");
    }
}

#[test]
fn what_does_not_run_now_is_not_switched_on() {
    let sandbox = Sandbox::new();
    write_timer(&sandbox, "each@", "OnCalendar=daily", "ExecStart=/bin/echo %i");
    sandbox.write("alone.timer", "[Timer]\nOnCalendar=daily\n");
    let keys = "<key>StartInterval</key><integer>60</integer><key>Disabled</key><true/>";
    sandbox.write("off.plist", plist("off", &format!("{PROGRAM}{keys}")));
    let ran = sandbox.run("import .").expect(0).says("no job was imported");
    let ran = ran.says("it is a template").says("it is disabled").says("alone.service");
    assert!(ran.stdout.lines().all(|line| line.is_empty() || line.starts_with('#')));
    assert_eq!(sandbox.json("import .")["switch_off"], json!([]), "so they must stay on");
}

#[test]
fn a_sources_text_cannot_add_to_the_jobs_file() {
    let sandbox = Sandbox::new();
    let forged = "\n[jobs.forged]\ncommand = \"'''\u{9b}";
    let keys = format!(
        "{PROGRAM}<key>Comment</key><string>{forged}</string><key>{forged}</key><true/>\
         <key>EnvironmentVariables</key><dict><key>A</key><string>{forged}</string></dict>\
         <key>StartInterval</key><integer>60</integer>"
    );
    sandbox.write("job.plist", plist("a\"]b", &keys));
    let jobs = import(&sandbox, "job.plist");
    assert_eq!(jobs.as_object().unwrap().keys().collect::<Vec<_>>(), ["a\"]b"]);
    assert_eq!(jobs["a\"]b"]["env"]["A"], forged);
}
