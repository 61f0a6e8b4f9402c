//! What counts as reachable: statuses, certificates and proxies.

use std::time::Duration;

use offpeak::runtime::probe::{Network, describe};
use offpeak_core::model::target::Target;
use rcgen::{CertificateParams, date_time_ymd};

use crate::sandbox::{PATIENCE, Ran, Sandbox};
use crate::servers::{ClosedPort, Identity, Server, reply, unresolvable};

fn try_once(target: &str, env: &[(&str, &str)]) -> Ran {
    let sandbox = Sandbox::new();
    let mut wait = sandbox.command(&format!("wait {target} --wait-limit 0 --probe-timeout 90"));
    Ran::of(wait.envs(env.iter().copied()))
}

fn try_trusting(pem: impl AsRef<[u8]>, target: &str, env: &[(&str, &str)]) -> Ran {
    let sandbox = Sandbox::new();
    let file = sandbox.write("trusted.pem", pem);
    try_once(target, &[env, &[("SSL_CERT_FILE", file.to_str().unwrap())]].concat())
}

#[test]
fn any_status_counts_but_a_captive_portals() {
    for status in [200, 204, 401, 404, 502, 503] {
        try_once(&Server::http(status).url(), &[]).expect(0);
    }
    try_once(&Server::http(511).url(), &[]).expect(1).says("captive portal");
}

#[test]
fn a_redirect_counts_and_is_not_followed() {
    let elsewhere = Server::http(511);
    let location = format!("Location: {}\r\n", elsewhere.url());
    try_once(&Server::answering(move |_| reply(302, &location)).url(), &[]).expect(0);
    assert!(elsewhere.requests().is_empty());
}

#[test]
fn a_body_is_not_awaited() {
    let endless = Server::answering(|_| "HTTP/1.1 200 OK\r\nContent-Length: 99999\r\n\r\n".into());
    try_once(&endless.url(), &[]).expect(0);
}

#[test]
fn a_port_that_never_answers_is_reachable_only_as_tcp() {
    let (sandbox, silent) = (Sandbox::new(), Server::silent());
    let address = silent.address;
    try_once(&format!("tcp://{address}"), &[]).expect(0);
    let line = format!("wait http://{address} https://{address} --probe-timeout 1h --wait-limit 3");
    sandbox
        .run(&line)
        .expect(1)
        .says("no usable reply: timed out")
        .says("TLS handshake: timed out");
}

#[test]
fn another_protocol_is_not_a_reply() {
    let ssh = Server::answering(|_| "SSH-2.0-OpenSSH\r\n\r\n".into());
    try_once(&ssh.url(), &[]).expect(1).says("no usable reply: the answer is not HTTP");
    let rude = Server::answering(|_| String::new());
    try_once(&rude.url(), &[]).expect(1).says("no usable reply: the connection was closed");
}

#[test]
fn a_certificate_must_be_trusted() {
    let (identity, stranger) = (Identity::new("127.0.0.1"), Identity::new("127.0.0.1"));
    let server = Server::https(&identity, 401);
    try_once(&server.url(), &[]).expect(1).says("failed the TLS handshake");
    try_trusting(&stranger.trust_pem, &server.url(), &[]).expect(1).says("is not trusted");
    try_trusting("nothing", &server.url(), &[]).expect(1).says("holds no PEM certificate");
    assert!(server.requests().is_empty());

    try_trusting(&identity.trust_pem, &server.url(), &[]).expect(0);
    let from_windows = format!("\u{feff}{}", identity.trust_pem.replace('\n', "\r\n"));
    try_trusting(from_windows, &server.url(), &[]).expect(0);
}

#[test]
#[cfg_attr(target_os = "macos", ignore = "needs Linux: macOS has its own rules for certificates")]
fn a_trusted_certificate_must_be_current_and_for_the_name() {
    let params = |name: &str| CertificateParams::new([name.into()]).unwrap();
    for make in [Identity::signed, Identity::self_signed] {
        let probe = |params| {
            let identity = make(params);
            try_trusting(&identity.trust_pem, &Server::https(&identity, 200).url(), &[])
        };
        let mut expired = params("127.0.0.1");
        expired.not_after = date_time_ymd(2001, 1, 1);
        probe(expired).expect(1).says("has expired");
        probe(params("other.invalid")).expect(1).says("is for another name");
        probe(params("127.0.0.1")).expect(0);
    }
    let [own, other] = [(); 2].map(|()| Identity::self_signed(params("127.0.0.1")));
    try_trusting(&other.trust_pem, &Server::https(&own, 200).url(), &[]).expect(1);
}

#[test]
fn https_is_tunnelled_through_its_proxy() {
    let identity = Identity::new("127.0.0.1");
    let (server, closed) = (Server::https(&identity, 200), ClosedPort::new());
    let proxy = Server::proxy(server.address);
    // Only the proxy knows the way to this target.
    let target = format!("https://{}/", closed.address());
    try_trusting(&identity.trust_pem, &target, &[("http_proxy", &proxy.url())]).expect(1);
    assert!(proxy.requests().is_empty());

    for variable in ["https_proxy", "HTTPS_PROXY", "ALL_PROXY"] {
        try_trusting(&identity.trust_pem, &target, &[(variable, &proxy.url())]).expect(0);
    }
    assert_eq!(proxy.requests()[0].line(), format!("CONNECT {} HTTP/1.1", closed.address()));
    try_once(&target, &[("https_proxy", &proxy.url())]).expect(1).says("TLS");
}

#[test]
fn plain_http_is_handed_to_its_proxy_whole() {
    let (server, name) = (Server::http(404), unresolvable());
    let proxy = Server::proxy(server.address);
    let login = format!("http://me:p%40ss@{}", proxy.address);
    try_once(&format!("http://{name}/a?b"), &[("http_proxy", &login)]).expect(0);
    let request = proxy.requests().remove(0);
    assert_eq!(request.line(), format!("GET http://{name}/a?b HTTP/1.1"));
    assert_eq!(request.header("proxy-authorization"), Some("Basic bWU6cEBzcw=="));
}

#[test]
fn a_proxy_may_itself_speak_tls() {
    let identity = Identity::new("127.0.0.1");
    let (proxy, closed) = (Server::https(&identity, 403), ClosedPort::new());
    let env = [("all_proxy", &*format!("https://me:pw@{}", proxy.address))];
    try_once(&closed.url(), &env).expect(1).says("did not connect").says("the proxy");
    try_trusting(&identity.trust_pem, &closed.url(), &env).expect(1).says("HTTP 403");
    let request = proxy.requests().remove(0);
    assert_eq!(request.line(), format!("CONNECT {} HTTP/1.1", closed.address()));
    assert_eq!(request.header("proxy-authorization"), Some("Basic bWU6cHc="));
}

#[test]
fn a_socks_proxy_gets_the_login_and_either_a_name_or_an_address() {
    let identity = Identity::new("localhost");
    let (server, closed) = (Server::https(&identity, 200), ClosedPort::new());
    let (proxy, port) = (Server::socks5(server.address), closed.address().port());
    for (scheme, host) in [("socks5h", "localhost"), ("socks5", "127.0.0.1")] {
        let env = [("all_proxy", &*format!("{scheme}://me:p%40ss@{}", proxy.address))];
        try_trusting(&identity.trust_pem, &format!("https://localhost:{port}/"), &env).expect(0);
        assert_eq!(proxy.requests().pop().unwrap().line(), format!("me:p@ss {host}:{port}"));
    }
}

#[test]
fn a_post_ends_at_its_limit_and_counts_once_it_has_a_status() {
    let network = Network::with_env([("no_proxy", "*")]);
    let post = |server: Server, limit| {
        let target = server.url().parse().unwrap();
        network.client(&target, limit).unwrap().post(&[], "text")
    };
    let error = post(Server::silent(), Duration::from_millis(100)).unwrap_err();
    assert_eq!(describe(&error), "timed out");
    let cut = Server::answering(|_| "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nOK".into());
    assert_eq!(post(cut, PATIENCE).unwrap().status(), 200);
}

#[test]
fn an_international_name_is_asked_for_in_its_ascii_form() {
    let identity = Identity::new("xn--tck2c4fb.invalid");
    let server = Server::https(&identity, 200);
    let proxy = Server::proxy(server.address);
    let env = [("https_proxy", &*proxy.url())];
    try_trusting(&identity.trust_pem, "https://コーヒー.invalid/", &env).expect(0);
    assert_eq!(proxy.requests()[0].line(), "CONNECT xn--tck2c4fb.invalid:443 HTTP/1.1");
}

#[test]
fn a_proxy_that_cannot_get_through_is_not_the_target() {
    let closed = ClosedPort::new();
    let proxy = Server::proxy(closed.address());
    for scheme in ["http", "https"] {
        let target = format!("{scheme}://{}/", closed.address());
        try_once(&target, &[("all_proxy", &proxy.url())]).expect(1).says("proxy").says("502");
    }
}

#[test]
fn a_dead_proxy_is_named_and_no_proxy_goes_round_it() {
    let (server, dead) = (Server::http(200), ClosedPort::new());
    for scheme in ["http", "socks5h"] {
        let proxy = format!("{scheme}://me:hunter2@{}", dead.address());
        let ran = try_once(&server.url(), &[("http_proxy", &proxy)]).expect(1);
        assert!(!ran.says(&format!("the proxy {}", dead.address())).stderr.contains("hunter2"));
        let exempt = [("http_proxy", proxy.as_str()), ("NO_PROXY", "a.invalid, 127.0.0.0/8")];
        try_once(&server.url(), &exempt).expect(0);
        try_once(&server.address.to_string(), &[("all_proxy", &proxy)]).expect(0);
    }
    try_once(&server.url(), &[("http_proxy", "not a url")]).expect(1).says("http_proxy is not");
}

#[test]
fn a_jobs_own_variables_apply_to_probes_and_requests() {
    let (server, closed) = (Server::http(200), ClosedPort::new());
    let proxy = Server::proxy(server.address);
    let env = [("http_proxy", proxy.url()), ("no_proxy", "".into()), ("NO_PROXY", "".into())];
    let network = Network::with_env(env);
    let target: Target = format!("http://me:pw@{}/hook", closed.address()).parse().unwrap();
    assert!(network.once(std::slice::from_ref(&target))[0].is_reachable());

    let client = network.client(&target, PATIENCE).unwrap();
    assert_eq!(client.post(&[], "記事").unwrap().status(), 200);
    let sent = server.requests().pop().unwrap();
    assert_eq!((&*sent.body, sent.header("authorization")), ("記事", Some("Basic bWU6cHc=")));
}
