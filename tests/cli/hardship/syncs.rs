//! Nothing is acknowledged before it is on the disk. strace makes the syncs fail, and shows them.
#![cfg(target_os = "linux")]

use crate::processes::shell;
use crate::sandbox::{Ran, Sandbox};

/// Runs offpeak with `fault` injected into its syncs, and writes the file `trace`.
fn traced(sandbox: &Sandbox, fault: &str, line: &str) -> Ran {
    let calls = "-e trace=fsync,fdatasync,/^rename";
    shell(sandbox, &format!("exec strace -f -y -o trace {calls} {fault} offpeak {line}"))
}

#[test]
#[ignore = "needs strace"]
fn a_commit_whose_writer_did_not_sync_it_is_synced_before_anyone_is_told_of_it() {
    // SQLite syncs the log's header with `fsync`; the commit is synced with `fdatasync`.
    const FAILS: &str = "-e inject=fdatasync:error=EIO";
    for (fault, code) in [("-e inject=fdatasync:signal=KILL", None), (FAILS, Some(125))] {
        let sandbox = Sandbox::with_jobs("quotas.q.per_day = 9");
        sandbox.run("card add q --id first").expect(0);
        let no_checkpoint = "-e inject=fsync:error=EIO:when=3+";
        let first = traced(&sandbox, &format!("{fault} {no_checkpoint}"), "card add q --id a");
        assert_eq!(first.code, code, "{first:?}");
        for line in ["card add q --id a", "card show q --id a", "card list"] {
            assert_eq!(traced(&sandbox, FAILS, line).expect(125).stdout, "", "{line}");
        }
        assert_eq!(sandbox.json("card add q --id a")["existing"], true);
    }
}

#[test]
#[ignore = "needs strace"]
fn a_new_store_and_a_backup_are_synced_with_their_directories() {
    let sandbox = Sandbox::new();
    let in_order = |steps: &[&str]| {
        let trace = sandbox.read("trace");
        let mut lines = trace.lines();
        assert!(steps.iter().all(|step| lines.any(|line| line.contains(step))), "{trace}");
    };
    let home = format!("{}>)", sandbox.root().display());
    traced(&sandbox, "", "run j -- true").expect(0);
    in_order(&["offpeak.db-new>)", "rename", "/state>)", &home, "offpeak.db-wal>)", "/state>)"]);
    traced(&sandbox, "", "backup copy.db").expect(0);
    in_order(&[".tmp>)", "rename", &home]);
}
