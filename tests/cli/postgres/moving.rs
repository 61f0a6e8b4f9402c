//! From SQLite to a server, and back as a backup.

use offpeak_test_server::{Cut, Proxy, Server};

use super::{Host, UNTIL_TOLD};
use crate::sandbox::{Sandbox, eventually};

const JOBS: &str = "[quotas.q]\nper_month = 900\n\
                    [jobs.boot]\ncommand = 'echo x >> booted'\nschedule = '@reboot'\n\
                    [jobs.j]\ncommand = 'echo 最初'\nquota = 'q/me'";

fn used_sqlite() -> Sandbox {
    let sandbox = Sandbox::with_jobs(JOBS);
    let rows: String = (0..250).map(|n| format!("q,me,2020-01-02,old{n}\n")).collect();
    sandbox.write("old.csv", format!("platform,account,published_at,id\n{rows}"));
    for line in ["run j", "card add q/me --id 記事 --data '{\"a\": \"?\"}'", "quota import old.csv"]
    {
        sandbox.run(line).expect(0);
    }
    sandbox
}

fn everything(sandbox: &Sandbox, options: &str) -> [String; 3] {
    let ids = |text: String| {
        // When a card may start is the present moment.
        text.lines().filter(|line| !line.contains("\"due\"")).collect::<String>()
    };
    ["history --json", "card list --json", "quota export"]
        .map(|line| ids(sandbox.run(&format!("{line} {options}")).expect(0).stdout))
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_store_moves_whole_and_only_once() {
    let (server, old) = (Server::start(), used_sqlite());
    let (url, before) = (server.url(), everything(&old, ""));
    let (migrate, there) = (format!("migrate --to {url}"), format!("--database {url}"));
    old.run(&format!("{migrate} --dry-run")).expect(0).prints("would move 1 run, 1 card and 251");
    assert_eq!(server.sql("SELECT count(*) FROM offpeak.uses"), "0");
    assert_eq!(everything(&old, ""), before);

    assert_eq!(old.json(&migrate)["tables"]["uses"], 251);
    assert_eq!(everything(&old, &there), before);
    old.run("run j").expect(125).says("has moved to postgres://127.0.0.1");

    // A new run takes neither the id nor the log of an old one.
    old.run(&format!("run j {there} -- echo later")).expect(0);
    let days = std::fs::read_dir(old.path("state/logs")).unwrap().flatten();
    assert_eq!(days.flat_map(|day| std::fs::read_dir(day.path()).unwrap()).count(), 2);
    let after = everything(&old, &there);
    old.run(&migrate).expect(0).prints("already moved");
    assert_eq!(everything(&old, &there), after);

    let second = used_sqlite();
    second.run(&migrate).expect(2).says("already holds other work").says("quota export");
    second.run("run j").expect(0);
    assert_eq!(everything(&old, &there), after);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_change_of_servers_takes_the_ledger_in_force_or_nothing() {
    let (server, old) = (Server::start(), used_sqlite());
    let (first, second) = (server.url(), format!("{}?schema=second", server.url()));
    old.run(&format!("migrate --to {first}")).expect(0);
    old.run(&format!("run j --database {first}")).expect(0);
    old.run(&format!("migrate --to {second}")).expect(2).says("offpeak backup");
    let never_had_a_file = Host::new("b", &first, JOBS);
    never_had_a_file.run(&format!("migrate --to {second}")).expect(2).says("offpeak backup");

    std::fs::create_dir(old.path("new")).unwrap();
    old.run(&format!("backup new/offpeak.db --database {first}")).expect(0);
    old.run(&format!("migrate --state-dir new --database {first} --to {second}")).expect(0);
    let [here, there] = [first, second].map(|url| everything(&old, &format!("--database {url}")));
    assert_eq!(here, there);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_move_that_is_cut_off_leaves_one_ledger_and_can_be_repeated() {
    let (server, old) = (Server::start(), used_sqlite());
    let (proxy, before) = (Proxy::to(server.port), everything(&old, ""));
    let migrate = format!("migrate --to {}", proxy.url());
    proxy.cut_at("INSERT INTO uses", Cut::ReplyAndStayDown);
    old.run(&migrate).expect(125);
    assert_eq!(everything(&old, ""), before);
    proxy.restore();
    proxy.cut_at("INSERT INTO receipts", Cut::ReplyAndStayDown);
    old.run(&migrate).expect(125).says("may or may not");
    old.run("run j").expect(125);
    proxy.restore();
    old.run(&migrate).expect(0);
    assert_eq!(everything(&old, &format!("--database {}", server.url())), before);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_move_waits_for_quiet_and_is_no_reboot() {
    let (server, old) = (Server::start(), used_sqlite());
    let (migrate, url) = (format!("migrate --to {}", server.url()), server.url());
    let running = old.spawn(&format!("run slow -- {UNTIL_TOLD}"));
    eventually("the job begins", || old.path("began").exists());
    old.run(&migrate).expect(1).says("slow has a run under way");
    old.write("go", "");
    running.finish().expect(0);
    let daemon = old.spawn("daemon");
    eventually("it has booted", || old.json("history boot")[0]["outcome"] == "succeeded");
    old.run(&migrate).expect(1).says("the daemon is running");
    drop(daemon);
    old.run(&migrate).expect(0);
    old.run(&format!("daemon --for 1s --database {url}")).expect(0);
    assert_eq!(old.json(&format!("history boot --database {url}")).as_array().unwrap().len(), 1);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_backup_of_a_server_can_be_restored() {
    let server = Server::start();
    let host = Host::new("a", &server.url(), JOBS);
    for line in ["run j", "card add q/me --id a", "backup copy.db"] {
        host.run(line).expect(0);
    }
    let (before, restored) = (everything(&host, ""), Sandbox::with_jobs(JOBS));
    restored.write("state/offpeak.db", std::fs::read(host.path("copy.db")).unwrap());
    assert_eq!(everything(&restored, ""), before);
    let url = format!("{}?schema=restored", server.url());
    restored.run(&format!("migrate --to {url}")).expect(0);
    assert_eq!(everything(&restored, &format!("--database {url}")), before);
    restored.run(&format!("run j --database {url}")).expect(0);
}
