//! Completion, in the real shells.

use crate::processes::shell;
use crate::sandbox::{Ran, Sandbox};

fn sandbox() -> Sandbox {
    Sandbox::with_jobs(
        "[defaults]\ncommand = 'true'\n[jobs.backup]\n[jobs.\"記事生成\"]\n[jobs.\"b $(touch ran)\"]",
    )
}

fn offered(ran: Ran) -> Vec<String> {
    ran.expect(0).stdout.lines().map(|line| line.split('\t').next().unwrap().to_owned()).collect()
}

fn in_bash(sandbox: &Sandbox, line: &str) -> Vec<String> {
    let script = r#"eval "$(offpeak completions bash)"
        COMP_LINE=$1 COMP_POINT=${#1}; read -ra COMP_WORDS <<< "$1"
        COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
        _offpeak offpeak "${COMP_WORDS[COMP_CWORD]}" "${COMP_WORDS[COMP_CWORD - 1]}"
        printf '%s\n' "${COMPREPLY[@]}""#;
    offered(Ran::of(sandbox.program("bash").args(["-c", script, "bash", line])))
}

#[test]
#[ignore = "needs bash"]
fn bash_completes_commands_and_job_names_as_text() {
    let sandbox = sandbox();
    assert_eq!(in_bash(&sandbox, "offpeak daem"), ["daemon"]);
    assert_eq!(in_bash(&sandbox, "offpeak run b"), [r"b\ \$\(touch\ ran\)", "backup"]);
    assert_eq!(in_bash(&sandbox, "offpeak history --json 記"), ["記事生成"]);
    assert_eq!(in_bash(&sandbox, "offpeak run backup --dry"), ["--dry-run"]);
    assert!(!sandbox.path("ran").exists());
}

#[test]
#[ignore = "needs fish"]
fn fish_completes_commands_and_job_names_as_text() {
    let sandbox = sandbox();
    let in_fish = |line: &str| {
        let script = "offpeak completions fish | source; complete -C $argv[1]";
        offered(Ran::of(sandbox.program("fish").env("LANG", "C.UTF-8").args(["-c", script, line])))
    };
    assert_eq!(in_fish("offpeak daem"), ["daemon"]);
    assert_eq!(in_fish("offpeak stop bac"), ["backup"]);
    assert!(in_fish("offpeak stop ").contains(&"b $(touch ran)".into()));
    assert!(!sandbox.path("ran").exists());
}

#[test]
#[ignore = "needs zsh"]
fn zsh_loads_its_script_and_is_given_the_job_names() {
    let sandbox = sandbox();
    let load = r#"autoload compinit; compinit -uD; eval "$(offpeak completions zsh)"; echo $_comps[offpeak]"#;
    assert_eq!(offered(Ran::of(sandbox.program("zsh").args(["-fc", load]))), ["_offpeak"]);
    let names = offered(shell(&sandbox, "offpeak completions zsh -- 'offpeak pause '"));
    assert_eq!(names, ["b $(touch ran)", "backup", "記事生成"]);
}
