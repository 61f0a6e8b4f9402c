//! Who gets in.

use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;

use super::Dashboard;
use crate::sandbox::Sandbox;

const PATHS: [&str; 8] =
    ["/", "/jobs", "/quotas", "/metrics", "/runs/1", "/runs/1/log", "/live.js", "/page.css"];

#[test]
fn every_path_wants_the_token_in_the_query_or_as_a_bearer() {
    let sandbox = Sandbox::new();
    sandbox.run("run private-name -- echo private-output").expect(0);
    let web = Dashboard::start(&sandbox);
    let bearer = |path, token: &str| {
        web.send(&format!(
            "GET {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}"
        ))
    };
    for path in PATHS {
        web.page(path);
        bearer(path, &web.token).is(200);
        web.get(path).is(401).lacks("private").lacks(&web.token);
        for wrong in ["", &web.token[1..], &web.token[..31], &format!("{}0", web.token)] {
            web.get(&format!("{path}?token={wrong}")).is(401);
            bearer(path, wrong).is(401);
        }
    }
    web.get("/no-such-page").is(401);
    web.get(&format!("/?token={}", Dashboard::start(&sandbox).token)).is(401);
}

#[test]
fn a_foreign_host_is_refused_even_with_the_token() {
    let sandbox = Sandbox::new();
    let web = Dashboard::with(&sandbox, "--listen localhost:0 --allow-host Jobs.Example");
    let ask = |path, host| web.send(&format!("GET {} HTTP/1.1\r\nHost: {host}", web.link(path)));
    for own in ["127.0.0.1", "LOCALHOST:8080", "[::1]:9", "jobs.example:443"] {
        ask("/", own).is(200);
    }
    for foreign in [
        "other.example",
        "localhost.other.example",
        "127.0.0.1.other.example",
        "other.example@localhost",
        "192.0.2.1",
        "localhost\r\nHost: other.example",
        "",
    ] {
        for path in ["/", "/metrics", "/live.js"] {
            ask(path, foreign).is(403).lacks(&web.token);
        }
    }
    web.send(&format!("GET {} HTTP/1.0", web.link("/"))).is(403);
    web.get(&format!("http://other.example{}", web.link("/"))).is(403);
}

#[test]
fn it_only_reads_and_its_pages_load_nothing_from_elsewhere() {
    let sandbox = Sandbox::new();
    let web = Dashboard::start(&sandbox);
    let ask = |method| web.send(&format!("{method} {} HTTP/1.1\r\nHost: localhost", web.link("/")));
    for method in ["POST", "PUT", "DELETE"] {
        ask(method).is(405);
    }
    assert_eq!(ask("HEAD").is(200).body, "");
    let page = web.page("/").has("No jobs yet");
    for header in ["default-src 'none'", "no-referrer", "no-store", "nosniff"] {
        assert!(page.head.contains(header), "{}", page.head);
    }
    for link in page.links() {
        assert!(link.starts_with('/') && !link.starts_with("//"), "{link}");
        web.get(&link).is(200);
    }
    assert!(!sandbox.path("state").exists());
}

#[test]
fn a_token_file_is_private_and_outlives_a_restart() {
    let sandbox = Sandbox::new();
    let start = || Dashboard::with(&sandbox, "--listen 0 --token-file token");
    let token = start().token;
    assert_eq!(sandbox.path("token").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    sandbox.write("token", format!("\u{feff}{token}\r\n"));
    start().get(&format!("/?token={token}")).is(200);

    for weak in ["", "secret", "0123456789abcdef&x=1"] {
        sandbox.write("token", weak);
        sandbox.run("web --listen 0 --token-file token").expect(2).says("does not hold a token");
        assert_eq!(sandbox.read("token"), weak);
    }
}

#[test]
fn a_token_file_gets_its_folder_and_the_refusal_names_it() {
    let sandbox = Sandbox::new();
    let web = Dashboard::with(&sandbox, "--listen 0 --token-file new/folder/token");
    assert_eq!(sandbox.read("new/folder/token").trim(), web.token);
    assert_eq!(sandbox.path("new").metadata().unwrap().permissions().mode() & 0o777, 0o700);
    web.get("/").is(401).has("--token-file");
    sandbox.run("web --token-file new/folder/token/x").expect(1).says("make the folder new/");
}

#[test]
fn an_address_that_cannot_be_used_is_explained() {
    let sandbox = Sandbox::new();
    let web = Dashboard::start(&sandbox);
    let taken = sandbox.run(&format!("web --listen {}", web.address));
    assert_eq!(taken.expect(1).says("cannot listen on").says("--listen").stdout, "");
    sandbox.run("web --listen somewhere:80").expect(2).says("127.0.0.1:7707");
}

#[test]
fn only_an_address_that_others_can_reach_brings_a_warning() {
    for (address, warns) in [("127.0.0.1:0", false), ("0.0.0.0:0", true)] {
        let sandbox = Sandbox::new();
        let mut web = Dashboard::with(&sandbox, &format!("--listen {address}"));
        web.page("/");
        web.send(&format!("GET {} HTTP/1.1\r\nHost: other.example", web.link("/"))).is(403);
        web.process.signal(Signal::TERM);
        assert_eq!(web.process.finish().stderr.contains("not a loopback address"), warns);
    }
}
