//! The routes and metrics that a release records, one fact a line.

use std::collections::{BTreeSet, VecDeque};
use std::process::Command;

use super::{Answer, Dashboard};
use crate::sandbox::{Background, Sandbox};

impl Answer {
    fn media_type(&self) -> &str {
        let value = self.head.lines().find_map(|line| line.strip_prefix("content-type: "));
        value.and_then(|it| it.split(';').next()).unwrap_or("nothing")
    }
}

/// Each line is `GET ADDRESS` or `POST PATH FORM`, with or without a recorded answer. They are sent in
/// the order of their text, as they are recorded.
fn requests(routes: &str) -> BTreeSet<&str> {
    let lines = routes.lines().filter(|line| !line.starts_with('#'));
    lines.filter_map(|line| line.split(" => ").next()).collect()
}

fn start(mut web: Command, routes: &str) -> Dashboard {
    let has_actions = requests(routes).iter().any(|request| request.starts_with("POST "));
    Dashboard::of(Background::of(web.args(has_actions.then_some("--allow-actions"))))
}

/// Gives a field that is `*` the value that the same button has on its job's page.
fn filled(dashboard: &Dashboard, path: &str, form: &str) -> String {
    let Some((before, after)) = form.split_once("=*") else { return form.into() };
    let job = form.split('&').find_map(|field| field.strip_prefix("job=")).unwrap();
    let key = before.rsplit('&').next().unwrap();
    let page = dashboard.page(&format!("/job?name={job}"));
    let button = page.part(&format!(" action=\"{path}?"), "</form>");
    let value = button.part(&format!(" name=\"{key}\" value=\""), "\"").body;
    format!(
        "{before}={}{after}",
        String::from_iter(form_urlencoded::byte_serialize(value.as_bytes()))
    )
}

/// Each request with today's answer.
pub fn answers(web: Command, routes: &str) -> BTreeSet<String> {
    let dashboard = start(web, routes);
    let answer = |request: &str| {
        let answer = match Vec::from_iter(request.split(' '))[..] {
            ["GET", address] => dashboard.ask(address),
            ["POST", path, form] => {
                let form = &filled(&dashboard, path, form);
                let (target, host) = (dashboard.link(path), &dashboard.address);
                let headers = format!(
                    "Host: {host}\r\nOrigin: http://{host}\r\nContent-Length: {}",
                    form.len()
                );
                dashboard.send_with_body(&format!("POST {target} HTTP/1.1\r\n{headers}"), form)
            }
            _ => panic!("{request:?} is not a request"),
        };
        format!("{request} => {} {}", answer.status, answer.media_type())
    };
    requests(routes).into_iter().map(answer).collect()
}

/// The path without its numbers, and the names in the query.
fn shape(address: &str) -> String {
    let (path, query) = address.split_once('?').unwrap_or((address, ""));
    let names = Vec::from_iter(query.split('&').filter_map(|pair| pair.split('=').next()));
    format!("{}?{}", path.replace(|it: char| it.is_ascii_digit(), ""), names.join("&"))
}

/// `routes`, and one request for each other shape of address that their pages lead to. It must
/// already have a POST for each button.
pub fn with_links(web: Command, routes: &str) -> String {
    let dashboard = start(web, routes);
    let addresses = requests(routes).into_iter().filter_map(|request| request.strip_prefix("GET "));
    let mut to_visit = VecDeque::from_iter(addresses.map(String::from));
    let mut shapes = BTreeSet::from_iter(to_visit.iter().map(|address| shape(address)));
    let (mut routes, token) = (routes.to_owned(), format!("token={}", dashboard.token));
    while let Some(address) = to_visit.pop_front() {
        let page = dashboard.page(&address);
        for form in page.body.split(" method=\"post\" action=\"").skip(1) {
            let request = format!("POST {} ", form.split('?').next().unwrap());
            assert!(routes.contains(&request), "tests/released/routes has no {request}");
        }
        for link in page.links() {
            let Some(link) = link.strip_suffix(&token) else { continue };
            let link = link.trim_end_matches(['?', '&']);
            let is_asset = link.split('?').next().unwrap().contains('.');
            if !is_asset && shapes.insert(shape(link)) {
                routes += &format!("GET {link}\n");
                to_visit.push_back(link.into());
            }
        }
    }
    routes
}

/// Each metric with its type, and with each of its labels.
pub fn metrics(sandbox: &Sandbox) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    for line in Dashboard::start(sandbox).page("/metrics").body.lines() {
        if let Some(declared) = line.strip_prefix("# TYPE ") {
            found.insert(declared.to_owned());
        } else if let Some((name, labels)) = line.split_once('{').filter(|_| !line.starts_with('#'))
        {
            let labels = labels.split("\",").filter_map(|pair| pair.split('=').next());
            found.extend(labels.map(|label| format!("{name}{{{label}}}")));
        }
    }
    found
}
