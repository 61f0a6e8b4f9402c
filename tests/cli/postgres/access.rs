//! Getting in: passwords, TLS, and what is said when that fails.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use offpeak_test_server::{PASSWORD, Server};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};

use super::Host;
use crate::sandbox::{Ran, Sandbox, eventually};

#[test]
fn an_address_in_the_wrong_place_is_not_shown() {
    let sandbox = Sandbox::new();
    for before in ["", "migrate", "status"] {
        let ran = sandbox.run(&format!("{before} postgres://u:hunter2@127.0.0.1/d")).expect(2);
        assert!(ran.stderr.contains("://…") && !ran.stderr.contains("hunter2"), "{}", ran.stderr);
    }
}

#[test]
fn a_mistyped_address_is_bad_input_and_is_not_shown() {
    let sandbox = Sandbox::new();
    for url in
        ["postgres://u:hunter2@127.0.0.1:x/d", "postgres://u:hunter2@127.0.0.1/d?ssl_mode=require"]
    {
        for line in ["run j --database", "migrate --to"] {
            let command = if line.starts_with("run") { "-- true" } else { "" };
            let ran = sandbox.run(&format!("{line} {url} {command}")).expect(2).says("address");
            assert!(!ran.stderr.contains("hunter2"), "{}", ran.stderr);
        }
    }
}

#[test]
#[ignore = "needs PostgreSQL and PgBouncer"]
fn the_password_comes_from_the_environment_or_pgpass() {
    let server = Server::start();
    let pooler = server.pooler();
    for port in [server.port, pooler.port] {
        let host = Host::new("a", &format!("postgres://app@127.0.0.1:{port}/app"), "");
        let with = |password| Ran::of(host.command("run j -- true").env("PGPASSWORD", password));
        host.run("run j -- true").expect(125).says("asks for a password");
        with("wrong").expect(125).says("authentication failed");
        with(PASSWORD).expect(0);
        let file =
            host.write(".pgpass", format!("\u{feff}# ours\r\n*:{port}:app:app:{PASSWORD}\r\n"));
        fs::set_permissions(&file, Permissions::from_mode(0o644)).unwrap();
        host.run("run j -- true").expect(125).says("chmod 600");
        fs::set_permissions(&file, Permissions::from_mode(0o600)).unwrap();
        host.run("run j -- true").expect(0);
    }
    Host::new("a", &format!("{}x", server.url()), "")
        .run("run j -- true")
        .expect(125)
        .says("createdb");
    let socket = server.socket_dir().display();
    let local = format!("postgres://app@/app?host={socket}&port={}", server.port);
    Host::new("a", &local, "").run("run j -- true").expect(0);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_password_reaches_no_file_argument_or_report() {
    let server = Server::start();
    let jobs = "[jobs.j]\nschedule = 'every 1s'\n\
                command = 'ps -o args= -p $PPID; offpeak run inner -- true && touch ran'";
    let (in_file, in_environment) = (Host::new("a", &server.url(), jobs), Sandbox::with_jobs(jobs));
    for (sandbox, variable) in [(&*in_file, None), (&in_environment, Some(server.url()))] {
        let command = |line| {
            let mut command = sandbox.command(line);
            command.envs(variable.iter().map(|url| ("OFFPEAK_DATABASE", url)));
            command
        };
        let mut daemon = crate::sandbox::Background::of(&mut command("daemon"));
        eventually("a nested call gets in", || sandbox.path("ran").exists());
        daemon.signal(rustix::process::Signal::TERM);
        let mut said = vec![daemon.finish()];
        let reports = ["status", "status --json", "why j", "check", "doctor", "history --json"];
        said.extend(reports.map(|line| Ran::of(&mut command(line))));
        assert!(!format!("{said:?}").contains(PASSWORD), "{said:?}");
        let found = Ran::of(sandbox.program("grep").args(["-rl", PASSWORD, "state"]));
        assert_eq!(found.stdout, "");
        Ran::of(sandbox.program("grep").args(["-rq", "127.0.0.1", "state"])).expect(0);
    }
}

fn authority() -> CertifiedIssuer<'static, KeyPair> {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(rcgen::DnType::CommonName, "authority");
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

#[test]
#[ignore = "needs PostgreSQL"]
fn tls_is_as_strict_as_sslmode_says() {
    let (ours, key) = (authority(), KeyPair::generate().unwrap());
    let certificate =
        CertificateParams::new(["localhost".to_owned()]).unwrap().signed_by(&key, &ours);
    let server = Server::with_files(&[
        ("server.crt", &certificate.unwrap().pem()),
        ("server.key", &key.serialize_pem()),
        ("postgresql.auto.conf", "ssl = on"),
        ("pg_hba.conf", "local all all trust\nhostssl all all 127.0.0.1/32 scram-sha-256"),
    ]);
    let sandbox = Sandbox::new();
    sandbox.write("ours.pem", ours.pem());
    sandbox.write("other.pem", authority().pem());
    for (host, query, refusal) in [
        ("127.0.0.1", "", None),
        ("127.0.0.1", "sslmode=disable", Some("pg_hba.conf")),
        ("127.0.0.1", "sslmode=require&channel_binding=require", None),
        ("127.0.0.1", "sslmode=require&sslrootcert=other.pem", Some("TLS failed")),
        ("127.0.0.1", "sslmode=verify-ca&sslrootcert=ours.pem", None),
        ("127.0.0.1", "sslmode=verify-full&sslrootcert=ours.pem", Some("not valid for name")),
        ("localhost", "sslmode=verify-full&sslrootcert=ours.pem", None),
        ("localhost", "sslmode=verify-full&sslrootcert=other.pem", Some("TLS failed")),
        ("localhost", "sslmode=verify-full&sslrootcert=gone.pem", Some("gone.pem")),
        ("localhost", "sslmode=verify-full", Some("TLS failed")),
    ] {
        let url = format!("{}?{query}", server.url().replace("127.0.0.1", host));
        let ran = sandbox.run(&format!("run j --database {url} -- true"));
        match refusal {
            Some(words) => ran.expect(125).says(words),
            None => ran.expect(0),
        };
    }
    let plain = Server::start();
    for (query, words) in [("sslmode=require", "no TLS"), ("channel_binding=require", "no channel")]
    {
        sandbox.run(&format!("history --database {}?{query}", plain.url())).expect(125).says(words);
    }
}
