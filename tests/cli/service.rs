//! `offpeak service`, against stand-ins. PATH holds nothing else, so no real manager is reached.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use serde_json::{Value, json};

use crate::sandbox::{BINARY, Background, Ran, Sandbox, eventually};

const JOBS: &str = "[jobs.a]\ncommand = 'true'\nschedule = '06:30'\n";
const UNIT: &str = ".config/systemd/user/offpeak.service";
const PLIST: &str = "Library/LaunchAgents/offpeak.daemon.plist";
const ODD: &str = r#"記事 "a" 'b' 100%h $HOME <&> \n"#;
const DATABASE: &str = "postgres://me:hunter2$x@127.0.0.1/jobs";

/// Notes each call, and keeps the one thing that a manager remembers: whether the service is up.
const STAND_IN: &str = r#"#!/bin/sh
cd "$HOME"
call="${0##*/} $*"
printf '%s\n' "$call" >> calls
read -r up < up; read -r linger < linger; read -r failing < failing
case "$call" in
  *"$failing"*) echo "it is broken" >&2; exit 5 ;;
  loginctl*) echo "Linger=$linger" ;;
  *" restart "* | *" bootstrap "*) echo yes > up ;;
  *" disable "* | *" bootout "*) echo no > up ;;
  *" show "*) [ $up = yes ] && printf 'MainPID=42\nUnitFileState=enabled\n' || echo MainPID=0 ;;
  *" print "*) [ $up = yes ] && printf '\tstate = running\n\tpid = 42\n' || exit 113 ;;
esac
"#;

struct Host {
    sandbox: Sandbox,
    manager: &'static str,
}

/// Fills the sandbox's `bin`, which is then the whole PATH of a command that may call a manager.
pub fn add_stand_ins(sandbox: &Sandbox) {
    sandbox.write("stand-in.txt", STAND_IN);
    // Written by another process: a file that this one has had open may be "busy" to exec.
    Ran::of(sandbox.program("cp").args(["stand-in.txt", "stand-in"])).expect(0);
    fs::set_permissions(sandbox.path("stand-in"), Permissions::from_mode(0o755)).unwrap();
    fs::create_dir(sandbox.path("bin")).unwrap();
    for name in ["systemctl", "launchctl", "loginctl"] {
        symlink(sandbox.path("stand-in"), sandbox.path("bin").join(name)).unwrap();
    }
    for (name, value) in [("up", "no\n"), ("linger", "yes\n"), ("failing", "never\n")] {
        sandbox.write(name, value);
    }
}

impl Host {
    fn new(manager: &'static str) -> Self {
        let sandbox = Sandbox::with_jobs(JOBS);
        add_stand_ins(&sandbox);
        Self { sandbox, manager }
    }

    fn command(&self, line: &str) -> Command {
        let mut command =
            self.sandbox.command(&format!("service {line} --manager {}", self.manager));
        command.env("PATH", self.sandbox.path("bin"));
        command
    }

    fn run(&self, line: &str) -> Ran {
        Ran::of(&mut self.command(line))
    }

    fn status(&self) -> Value {
        self.run("status --json").expect(0).json()
    }

    /// The calls that changed something, since this was last asked.
    fn orders(&self) -> Vec<String> {
        let calls = self.sandbox.read("calls");
        self.sandbox.write("calls", "");
        let is_order = |call: &&str| !call.contains(" show") && !call.contains(" print ");
        calls.lines().filter(is_order).map(String::from).collect()
    }

    fn mode(&self, name: &str) -> u32 {
        fs::metadata(self.sandbox.path(name)).unwrap().permissions().mode() & 0o777
    }
}

#[test]
fn an_install_names_what_this_hosts_jobs_lack() {
    let host = Host::new("systemd");
    let jobs = "[jobs.a]\ncommand = 'true'\ndir = 'project'\n[jobs.b]\ncommand = './b.sh'\n\
                [jobs.c]\ncommand = './c.sh'\nhosts = ['elsewhere']\n";
    host.sandbox.write("offpeak.toml", jobs);
    let installed = host.run("install").expect(0).prints("running");
    let installed = installed.says("a cannot run: there is no directory");
    assert_eq!(installed.says("b cannot run: there is no program").stderr.lines().count(), 2);
}

#[test]
fn systemd_is_told_to_install_and_uninstall() {
    let host = Host::new("systemd");
    host.run("status").expect(0).prints("not installed");
    assert_eq!(host.run("install").expect(0).prints("running, pid 42").stderr, "");
    assert_eq!(
        host.orders(),
        ["daemon-reload", "enable offpeak.service", "restart offpeak.service"]
            .map(|order| format!("systemctl --user {order}"))
    );
    assert!(host.sandbox.read(UNIT).contains("\nKillMode=process\n"));
    assert_eq!(host.mode(UNIT), 0o644);

    host.run("uninstall").expect(0).prints("removed");
    assert_eq!(
        host.orders(),
        ["systemctl --user disable --now offpeak.service", "systemctl --user daemon-reload"]
    );
    assert_eq!(host.status()["installed"], false);
    host.run("uninstall").expect(0).prints("not installed");
    assert!(host.orders().is_empty());
}

#[test]
fn launchd_is_told_to_install_reinstall_and_uninstall() {
    let host = Host::new("launchd");
    let domain = format!("gui/{}", rustix::process::getuid().as_raw());
    let orders = [
        format!("launchctl bootout {domain}/offpeak.daemon"),
        format!("launchctl enable {domain}/offpeak.daemon"),
        format!("launchctl bootstrap {domain} {}", host.sandbox.path(PLIST).display()),
    ];
    host.run("install").expect(0).prints("running, pid 42");
    assert_eq!(host.orders(), orders[1..]);
    assert_eq!(host.mode("state/service.log"), 0o600);
    assert_eq!(host.run("install").expect(0).stderr, "");
    assert_eq!(host.orders(), orders);
    host.run("uninstall").expect(0);
    assert_eq!(host.orders(), orders[..1]);
    assert!(!host.sandbox.path(PLIST).exists() && host.sandbox.path("state").exists());
}

#[test]
fn the_options_in_force_are_recorded_intact_and_absolute() {
    for manager in ["systemd", "launchd"] {
        let host = Host::new(manager);
        let jobs = host.sandbox.write(&format!("{ODD}/jobs.toml"), JOBS);
        let quotas = host.sandbox.write("quotas.json", r#"{"q": {"per_day": 1}}"#);
        let path = format!("{}:/{ODD}", host.sandbox.path("bin").display());
        let mut install = host.command("install --timezone Asia/Tokyo --quota-file quotas.json");
        install.args(["--config", &format!("{ODD}/jobs.toml"), "--state-dir", ODD]);
        Ran::of(install.env("PATH", &path).env("UNRELATED", "1")).expect(0);
        assert_eq!(
            host.status()["env"],
            json!({
                "HOME": host.sandbox.root(), "PATH": path, "TZ": "UTC", "OFFPEAK_CONFIG": jobs,
                "OFFPEAK_STATE_DIR": host.sandbox.path(ODD), "OFFPEAK_QUOTA_FILE": quotas,
                "OFFPEAK_TIMEZONE": "Asia/Tokyo",
            })
        );
        fs::remove_file(jobs).unwrap();
        host.run("status").expect(0).says("jobs.toml is gone");
    }
}

#[test]
fn the_link_on_path_is_recorded_in_place_of_its_target() {
    let host = Host::new("systemd");
    symlink(BINARY, host.sandbox.path("bin/offpeak")).unwrap();
    host.run("install").expect(0);
    assert_eq!(host.status()["program"], json!(host.sandbox.path("bin/offpeak")));
}

#[test]
fn secrets_are_only_in_a_private_file() {
    for (manager, public, private) in [
        ("systemd", UNIT, ".config/systemd/user/offpeak.env"),
        ("launchd", PLIST, "Library/Application Support/offpeak/service.env"),
    ] {
        let host = Host::new(manager);
        host.sandbox.write("offpeak.toml", "[notify]\nwebhook = { url_env = 'HOOK' }\n");
        for line in ["install --print", "install", "install --json"] {
            let mut install = host.command(&format!("{line} --database {DATABASE} --env KEY"));
            install.envs(["KEY", "HOOK", "https_proxy"].map(|name| (name, "hunter2")));
            let ran = Ran::of(&mut install).expect(0);
            assert!(!format!("{ran:?}{}", host.sandbox.read(public)).contains("hunter2"));
        }
        assert_eq!(host.mode(private), 0o600);
        assert_eq!(
            host.status()["private"],
            json!(["HOOK", "KEY", "OFFPEAK_DATABASE", "https_proxy"])
        );
        host.run("uninstall").expect(0);
        host.run("install").expect(0).says("HOOK is not set");
        assert!(!host.sandbox.path(private).exists());
    }
}

#[test]
fn installing_again_from_a_barer_terminal_loses_nothing_in_silence() {
    let host = Host::new("systemd");
    host.sandbox.write("offpeak.toml", "[notify]\nwebhook = { url_env = 'HOOK' }\n");
    let variables = ["KEPT", "RENEWED", "HOOK", "https_proxy"].map(|name| (name, "old"));
    Ran::of(host.command("install --env KEPT --env RENEWED").envs(variables)).expect(0);
    let again = Ran::of(host.command("install").env("RENEWED", "new")).expect(0);
    assert_eq!(again.says("https_proxy is not set here").stderr.lines().count(), 1);
    assert_eq!(
        host.sandbox.read(".config/systemd/user/offpeak.env"),
        "HOOK=\"old\"\nKEPT=\"old\"\nRENEWED=\"new\"\n"
    );
}

#[test]
fn installing_again_does_not_leave_the_store_behind() {
    let host = Host::new("systemd");
    host.run("install").expect(0);
    host.sandbox.run("run a").expect(0);
    host.orders();
    host.run("install --state-dir other").expect(2).says("give --state-dir as before");
    assert!(host.orders().is_empty());

    host.run(&format!("install --database {DATABASE}")).expect(0);
    host.run("install").expect(2).says("give --database as before");
    host.run("uninstall").expect(0);
    host.run("install --state-dir other").expect(0);
}

#[test]
fn the_plist_starts_the_daemon_with_its_secrets() {
    let host = Host::new("launchd");
    Ran::of(host.command("install --env KEY").env("KEY", ODD)).expect(0);
    let list =
        plist::Value::from_file(host.sandbox.path(PLIST)).unwrap().into_dictionary().unwrap();
    for key in ["RunAtLoad", "KeepAlive", "AbandonProcessGroup"] {
        assert_eq!(list[key].as_boolean(), Some(true), "{key}");
    }
    let words = list["ProgramArguments"].as_array().unwrap().iter();
    let words: Vec<_> = words.map(|word| word.as_string().unwrap()).collect();
    let [program, arguments @ ..] = &words[..] else { panic!("{words:?}") };
    assert_eq!(fs::canonicalize(program).unwrap(), fs::canonicalize(BINARY).unwrap());
    assert_eq!(list["ProcessType"].as_string(), Some("Interactive"));

    let job = "[jobs.a]\ncommand = 'env > part && mv part seen'\nschedule = '@reboot'\n";
    host.sandbox.write("offpeak.toml", job);
    let daemon = Background::quiet(host.sandbox.program(program).args(arguments));
    eventually("the job has run", || host.sandbox.path("seen").exists());
    assert!(host.sandbox.read("seen").contains(&format!("KEY={ODD}\n")));
    drop(daemon);

    // The options are read after the file.
    let private = "Library/Application Support/offpeak/service.env";
    host.sandbox.write(private, "OFFPEAK_DATABASE=\"no address\"\n");
    Ran::of(host.sandbox.program(program).args(arguments)).expect(2).says("postgres://");
    fs::remove_file(host.sandbox.path(private)).unwrap();
    Ran::of(host.sandbox.program(program).args(arguments)).expect(2).says("service install");
}

#[test]
fn print_changes_nothing_and_needs_no_jobs_file() {
    let host = Host::new("systemd");
    fs::remove_file(host.sandbox.path("offpeak.toml")).unwrap();
    host.run("install --print").expect(0).prints(".config/offpeak/offpeak.toml");
    host.run("install --print --system").expect(0).prints("WantedBy=multi-user.target");
    assert_eq!(host.sandbox.read("calls"), "");
    assert!(!host.sandbox.path(".config").exists() && !host.sandbox.path("state").exists());
}

#[test]
fn a_service_that_could_not_work_is_not_installed() {
    let host = Host::new("systemd");
    host.run("install --env ABSENT").expect(2).says("`ABSENT` is not set");
    assert!(!host.run("install --env KEY=hunter2").expect(2).stderr.contains("hunter2"));
    Ran::of(host.command("install").env("LANG", "C\nUser=root")).expect(2).says("LANG");
    host.sandbox.write("offpeak.toml", JOBS.replace("schedule", "shedule"));
    host.run("install").expect(2).says("shedule");
    fs::remove_file(host.sandbox.path("offpeak.toml")).unwrap();
    host.run("install").expect(2).says("offpeak init");
    assert!(!host.sandbox.path(UNIT).exists() && host.orders().is_empty());
}

#[test]
fn linger_is_checked() {
    let host = Host::new("systemd");
    host.sandbox.write("linger", "no\n");
    host.run("install").expect(0).says("linger is off").says("loginctl enable-linger");
    assert_eq!(host.status()["linger"], false);
    host.sandbox.write("failing", "loginctl\n");
    host.run("status").expect(0).says("linger may be off");
}

#[test]
fn a_manager_that_fails_is_quoted() {
    for (manager, file, starting, stopping) in
        [("systemd", UNIT, "restart", "disable"), ("launchd", PLIST, "bootstrap", "bootout")]
    {
        let host = Host::new(manager);
        host.sandbox.write("failing", format!("{starting}\n"));
        host.run("install").expect(1).says(starting).says("it is broken");
        assert_eq!(host.status()["running"], false);

        host.sandbox.write("up", "yes\n");
        host.sandbox.write("failing", format!("{stopping}\n"));
        host.run("uninstall").expect(1).says("it is broken");
        assert!(host.sandbox.path(file).exists());

        fs::remove_dir_all(host.sandbox.path("bin")).unwrap();
        host.run("install").expect(1).says("cannot run");
        assert_eq!(host.status()["running"], Value::Null);
        host.run("uninstall").expect(0).says("was not stopped");
    }
}

#[test]
fn a_file_that_someone_edited_is_kept() {
    let host = Host::new("systemd");
    host.sandbox.write(UNIT, "mine");
    host.run("status").expect(2).says("does not run `offpeak daemon`");
    host.run("install").expect(0).says("offpeak.service.old");
    let edited = host.sandbox.read(UNIT).replace("RestartSec=5", "RestartSec=9");
    host.sandbox.write(UNIT, &edited);
    host.run("uninstall").expect(0);
    assert_eq!(host.sandbox.read(&format!("{UNIT}.old")), "mine");
    assert_eq!(host.sandbox.read(&format!("{UNIT}.old.old")), edited);
}

#[test]
#[ignore = "needs systemd-analyze"]
fn systemd_accepts_the_unit_and_reads_it_as_meant() {
    let host = Host::new("systemd");
    for (dir, scope) in [("記事 100%h", "--system"), (ODD, "")] {
        let bin = host.sandbox.path(dir);
        fs::create_dir(&bin).unwrap();
        symlink(BINARY, bin.join("offpeak")).unwrap();
        let mut print = host.command(&format!("install --print --database {DATABASE} {scope}"));
        let unit = Ran::of(print.env("PATH", &bin)).expect(0).stdout;
        let file = host.sandbox.write("units/offpeak.service", unit);

        let mut verify = host.sandbox.program("systemd-analyze");
        let ran = Ran::of(verify.arg("verify").arg(&file)).expect(0);
        assert!(!ran.stderr.contains("offpeak"), "{}", ran.stderr);
        Ran::of(verify.env("SYSTEMD_LOG_LEVEL", "debug"))
            .prints(&format!("Environment: PATH={}\n", bin.display()))
            .prints("KillMode: process");
    }
}

#[test]
fn the_service_is_restarted_after_any_exit_by_a_path_that_outlives_an_upgrade() {
    for (manager, restarts) in
        [("systemd", "\nRestart=always\n"), ("launchd", "KeepAlive</key>\n\t<true/>")]
    {
        let host = Host::new(manager);
        let link = host.sandbox.path("current");
        symlink(std::path::Path::new(BINARY).parent().unwrap(), &link).unwrap();
        let program = link.join("offpeak").display().to_string();
        let mut install = host.sandbox.program(&program);
        install.args(["service", "install", "--print", "--manager", manager]);
        // The real directory is on PATH, and the link is not.
        Ran::of(&mut install).expect(0).prints(&program).prints(restarts);
    }
}
