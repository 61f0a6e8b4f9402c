//! Logging in: passwords, TLS, and the messages when they fail.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use offpeak_test_server::{PASSWORD, Server};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};

use super::Host;
use crate::processes::shell;
use crate::sandbox::{Ran, Sandbox, eventually};
use crate::servers::ClosedPort;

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

#[test]
#[ignore = "needs PostgreSQL"]
fn a_question_mark_in_a_password_is_read_and_hidden() {
    let server = Server::start();
    server.sql("ALTER USER app PASSWORD 'xyzzy?plugh'");
    let url = server.url().replace(PASSWORD, "xyzzy?plugh");
    let host = Host::new("a", &url, "[jobs.j]\nschedule = '@reboot'\ncommand = 'touch ran'");
    let mut daemon = host.spawn("daemon");
    eventually("a supervisor gets in", || host.path("ran").exists());
    daemon.signal(rustix::process::Signal::TERM);
    let mut said = vec![daemon.finish(), host.run("status"), host.run(&url)];
    host.configure(&format!("{url}?sslmode=wrong"), "");
    said.push(host.run("check").expect(2));
    said.push(shell(&host, "grep -r -e xyzzy -e plugh state").expect(1));
    assert!(!["xyzzy", "plugh"].iter().any(|part| format!("{said:?}").contains(part)), "{said:?}");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_service_names_the_database() {
    let server = Server::start();
    server.sql("CREATE DATABASE named OWNER app");
    let host = Host::new("a", &format!("postgres://app:{PASSWORD}@127.0.0.1"), "");
    host.write(".pg_service.conf", format!("[ours]\nport={}\ndbname=named\n", server.port));
    Ran::of(host.command("run j -- true").env("PGSERVICE", "ours")).expect(0);
    let named = format!("{}?dbname=named", server.url());
    assert_eq!(host.column(&format!("history --database {named}"), "job"), ["j"]);
    Ran::of(host.command("run j -- true").env("PGSERVICE", "gone")).expect(2).says("PGSERVICE");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn of_several_hosts_the_first_that_can_be_written_is_used() {
    let (closed, read_only, primary) = (ClosedPort::new(), Server::start(), Server::start());
    read_only.sql("ALTER DATABASE app SET default_transaction_read_only = on");
    let ports = [closed.address().port(), read_only.port, primary.port];
    let [down, reading, writing] = ports.map(|port| format!("127.0.0.1:{port}"));
    let url = |hosts: &str| format!("postgres://app:{PASSWORD}@{hosts}/app");
    let host = Host::new("a", &url(&format!("{down},{reading},{writing}")), "");
    host.run("run in-url -- true").expect(0);

    host.configure(&url(""), "");
    let mut run = host.command("run in-variables -- true");
    run.env("PGHOST", "127.0.0.1,127.0.0.1").env("PGPORT", format!("{},{}", ports[0], ports[2]));
    Ran::of(&mut run).expect(0);
    host.configure(&primary.url(), "");
    assert_eq!(host.column("history", "job").len(), 2);

    host.configure(&url(&format!("{down},{reading}")), "");
    (host.run("history").expect(125).says(&format!("{down}: connection refused")))
        .says(&format!("{reading}: it is read-only"));
}

#[test]
#[ignore = "needs PostgreSQL and PgBouncer"]
fn the_parameters_of_psql_take_effect() {
    let server = Server::start();
    let sandbox = Sandbox::new();
    let run = |url: &str| sandbox.run(&format!("run j --database '{url}' -- true"));
    let usual = "target_session_attrs=read-write&gssencmode=disable&keepalives=1&keepalives_idle=30\
                 &keepalives_interval=5&keepalives_count=3&tcp_user_timeout=600000&client_encoding=auto";
    run(&format!("{}?{usual}", server.url())).expect(0);
    let unknown_name = server.url().replace("127.0.0.1", &crate::servers::unresolvable());
    run(&format!("{unknown_name}?hostaddr=127.0.0.1")).expect(0);
    run(&format!("{}?ssl=true", server.url())).expect(125).says("no TLS");

    let options = "options=-c%20work_mem%3D8MB";
    run(&format!("{}?{options}", server.url())).expect(0);
    run(&format!("{}?{options}x", server.url())).expect(125).says("work_mem");
    let pooler = server.pooler();
    run(&format!("{}?{options}", pooler.url())).expect(125).says("PGOPTIONS");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn prefer_goes_on_without_tls_where_tls_is_refused() {
    let own = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    for (settings, kind, refusal) in [
        ("ssl = on", "hostnossl", "pg_hba.conf"),
        // No cipher is common to both ends.
        (
            "ssl = on\nssl_max_protocol_version = 'TLSv1.2'\nssl_ciphers = 'AES128-SHA'",
            "host",
            "TLS failed",
        ),
    ] {
        let server = Server::with_files(&[
            ("server.crt", &own.cert.pem()),
            ("server.key", &own.signing_key.serialize_pem()),
            ("postgresql.auto.conf", settings),
            (
                "pg_hba.conf",
                &format!("local all all trust\n{kind} all all 127.0.0.1/32 scram-sha-256"),
            ),
        ]);
        let history = |url: String| Sandbox::new().run(&format!("history --database {url}"));
        history(server.url()).expect(0);
        history(server.url().replace(PASSWORD, "wrong")).expect(125).says("authentication failed");
        history(format!("{}?sslmode=require", server.url())).expect(125).says(refusal);
    }
}

/// The recipe in PostgreSQL's manual makes these, with OpenSSL before 3.2.
#[test]
#[ignore = "needs PostgreSQL and openssl"]
fn a_version_1_certificate_serves_a_client_and_a_server_is_told_how_to_reissue_it() {
    let sandbox = Sandbox::new();
    let recipe = "set -e
        openssl req -new -x509 -nodes -out root.crt -keyout root.key -subj /CN=root
        openssl req -new -nodes -out app.csr -keyout app.key -subj /CN=app
        sign='openssl x509 -req -in app.csr -CA root.crt -CAkey root.key -CAcreateserial'
        $sign -out old.crt
        echo subjectAltName=DNS:localhost > san.ext
        $sign -extfile san.ext -out new.crt
        openssl x509 -in old.crt -noout -text";
    if !shell(&sandbox, recipe).expect(0).stdout.contains("Version: 1") {
        return eprintln!("this openssl makes no version 1 certificate");
    }
    for certificate in ["old.crt", "new.crt"] {
        let server = Server::with_files(&[
            ("server.crt", &sandbox.read(certificate)),
            ("server.key", &sandbox.read("app.key")),
            ("root.crt", &sandbox.read("root.crt")),
            ("postgresql.auto.conf", "ssl = on\nssl_ca_file = 'root.crt'"),
            ("pg_hba.conf", "local all all trust\nhostssl all all 127.0.0.1/32 cert"),
        ]);
        let url =
            format!("postgres://app@localhost:{}/app?sslcert=old.crt&sslkey=app.key", server.port);
        sandbox.run(&format!("history --database {url}")).expect(0);
        let verified = sandbox
            .run(&format!("history --database {url}&sslmode=verify-full&sslrootcert=root.crt"));
        match certificate {
            "old.crt" => verified.expect(125).says("version 1").says("-extfile san.ext"),
            _ => verified.expect(0),
        };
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

#[test]
#[ignore = "needs PostgreSQL"]
fn a_relative_path_in_the_address_is_found_from_any_directory() {
    let server = Server::start();
    let url = format!("postgres://app@127.0.0.1:{}/app?passfile=pass", server.port);
    let jobs = "[jobs.j]\ndir = '/'\ncommand = 'offpeak history'";
    // Beside the jobs file, or where offpeak was started.
    for place in ["pass", "elsewhere/pass"] {
        let host = Host::new("a", &url, jobs);
        host.write("elsewhere/other", "");
        host.write(place, format!("*:*:*:app:{PASSWORD}\n"));
        shell(&host, &format!("chmod 600 {place}")).expect(0);
        Ran::of(host.command("run j").current_dir(host.path("elsewhere")))
            .expect(0)
            .prints("running");
    }
}
