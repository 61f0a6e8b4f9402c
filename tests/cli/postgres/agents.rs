//! An agent's hold and session, on several hosts.

use offpeak_test_server::Server;

use crate::agents::{Rig, job};
use crate::sandbox::Ran;

#[test]
#[ignore = "needs PostgreSQL"]
fn a_limit_on_one_host_holds_the_others() {
    let server = Server::start();
    let jobs = format!("database = '{}'\n{}", server.url(), job("claude", ""));
    let hosts = ["limit-midwork", "resumed"].map(|case| Rig::new(&jobs, &[case]));
    let call = |host: usize, line: &str| {
        let mut command = hosts[host].command(line);
        command.env("OFFPEAK_DATABASE_TIMEOUT", "3m").env("PGCONNECT_TIMEOUT", "180");
        Ran::of(command.env("OFFPEAK_HOST", ["a", "b"][host]))
    };
    call(0, "run j").expect(75);
    call(1, "run j --json").expect(0).prints("reached its usage limit");
    call(1, "status").prints("5-hour 100%");
    call(1, "quota hold claude --lift").expect(0);
    call(1, "retry j --json").expect(0).prints(r#""cost_usd":0.003"#);
}
