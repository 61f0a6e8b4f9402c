//! The buttons of `--allow-actions`, over HTTP.

use std::sync::Barrier;

use super::{Answer, Dashboard};
use crate::agents::{Rig, job};
use crate::daemon::Daemon;
use crate::processes::{UNTIL_GO, outcomes};
use crate::run::{await_verdict, verdicts};
use crate::sandbox::{Sandbox, eventually};

/// A form as a page has it.
#[derive(Clone, Debug)]
pub(super) struct Form {
    target: String,
    body: String,
}

impl Form {
    pub(super) fn with(&self, fields: &str) -> Self {
        Self { body: format!("{}&{fields}", self.body), ..self.clone() }
    }
}

impl Answer {
    /// The first form that has a button with this `label`.
    #[track_caller]
    pub(super) fn form(&self, label: &str) -> Form {
        let mut forms =
            self.body.split("<form ").filter_map(|rest| Some(rest.split_once("</form>")?.0));
        let form = forms.find(|form| form.contains(&format!(">{label}</button>")));
        let form = form.unwrap_or_else(|| panic!("no button {label:?} in\n{}", self.body));
        let value = |tag: &str, key: &str| {
            let (_, rest) = tag.split_once(&format!(" {key}=\"")).unwrap();
            rest.split('"').next().unwrap().replace("&amp;", "&")
        };
        let hidden = form.split("<input type=\"hidden\"").skip(1);
        let fields = hidden.map(|tag| (value(tag, "name"), value(tag, "value")));
        let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        Form { target: value(form, "action"), body }
    }
}

impl Dashboard {
    pub(super) fn acting(sandbox: &Sandbox) -> Self {
        Self::with(sandbox, "--listen 0 --allow-actions")
    }

    /// `headers` is empty, or begins with a line end.
    fn post(&self, Form { target, body }: &Form, headers: &str) -> Answer {
        let (host, length) = (&self.address, body.len());
        let head = format!("POST {target} HTTP/1.1\r\nHost: {host}\r\nContent-Length: {length}");
        self.send_with_body(&(head + headers), body)
    }

    pub(super) fn press(&self, form: &Form) -> Answer {
        self.post(form, &format!("\r\nOrigin: http://{}", self.address))
    }

    /// Sends the form several times at once, and gives the answer of the one that acts.
    #[track_caller]
    fn press_often(&self, form: &Form) -> Answer {
        let together = Barrier::new(4);
        let press = || {
            together.wait();
            self.press(form)
        };
        let mut answers = std::thread::scope(|scope| {
            [(); 4].map(|()| scope.spawn(press)).map(|thread| thread.join().unwrap())
        });
        answers.sort_by_key(|answer| answer.status);
        assert_eq!(answers.each_ref().map(|it| it.status), [200, 409, 409, 409], "{answers:?}");
        let [acted, ..] = answers;
        acted.has("Done.")
    }
}

const FAILING: &str = "[jobs.'記事 a&b']\ncommand = 'echo >> ran; exit 1'";
const JOB: &str = "'記事 a&b'";
const JOB_PAGE: &str = "/job?name=%E8%A8%98%E4%BA%8B+a%26b";

/// Run 1 has left the card `one` unknown, and `two` is a draft.
pub(super) fn with_unknown_card() -> Sandbox {
    let sandbox =
        Sandbox::with_jobs("quotas.q.per_day = 9\njobs.post = { cards = 'q', command = 'false' }");
    sandbox.run("card add q --id one").expect(0);
    sandbox.run("run post").expect(1);
    sandbox.run("card add q --id two --draft").expect(0);
    sandbox
}

pub(super) fn state_of(sandbox: &Sandbox, card: &str) -> serde_json::Value {
    sandbox.json(&format!("card show q --id {card}"))["state"].clone()
}

#[test]
fn nothing_changes_without_the_flag_the_token_the_own_origin_or_a_post() {
    let sandbox = with_unknown_card();
    sandbox.write("offpeak.toml", sandbox.read("offpeak.toml") + "\n" + FAILING);
    sandbox.run(&format!("run {JOB}")).expect(1);
    sandbox.run("queue add later --at tomorrow -- true").expect(0);
    sandbox.run("pause post").expect(0);
    let web = Dashboard::with(&sandbox, "--listen 0 --allow-actions --token-file token");
    let reader = Dashboard::with(&sandbox, "--listen 0 --token-file token");
    let buttons = [
        ("/", "Dismiss"),
        ("/", "It was posted"),
        (JOB_PAGE, "Run now"),
        (JOB_PAGE, "Pause"),
        ("/runs/2", "Retry"),
        ("/job?name=post", "Resume"),
        ("/queue", "Cancel"),
        ("/card?quota=q&id=two", "Move"),
    ];
    let state = || {
        let paused = sandbox.json("status")["pauses"].clone();
        let problems = sandbox.json("status")["attention"].as_array().unwrap().len();
        (
            outcomes(&sandbox),
            state_of(&sandbox, "one"),
            sandbox.json("card show q --id two")["date"].clone(),
            paused,
            problems,
        )
    };
    let before = state();
    let forms = buttons.map(|(path, label)| web.page(path).form(label).with("confirmed=yes"));
    for ((path, _), form) in buttons.iter().zip(&forms) {
        reader.page(path).lacks("/actions").lacks("method=\"post\"");
        reader.press(form).is(403).has("--allow-actions");
        for token in ["", "0123456789abcdef0123456789abcdef"] {
            web.press(&Form { target: form.target.replace(&web.token, token), ..form.clone() })
                .is(401);
        }
        web.post(form, "").is(403);
        let (other_port, longer) = (&reader.address, format!("{}.other.example", web.address));
        for origin in ["other.example", "127.0.0.1", other_port, &longer] {
            web.post(form, &format!("\r\nOrigin: http://{origin}")).is(403);
        }
        web.post(form, "\r\nOrigin: null").is(403);
        for method in ["GET", "HEAD", "PUT"] {
            let (Form { target, body }, host) = (form, &web.address);
            web.send(&format!(
                "{method} {target}&{body} HTTP/1.1\r\nHost: {host}\r\nOrigin: http://{host}"
            ))
            .is(405);
        }
    }
    assert_eq!(state(), before);
    // Each of them was a form that acts.
    for form in &forms {
        web.press(form).is(200).has("Done.");
    }
}

#[test]
fn a_form_cannot_define_a_command_and_a_bad_one_is_explained() {
    let sandbox = Sandbox::with_jobs("jobs.j.command = 'touch written'");
    let web = Dashboard::acting(&sandbox);
    let form = |name: &str, body: &str| Form {
        target: web.link(&format!("/actions/{name}")),
        body: body.into(),
    };
    web.press(&form("run", "job=other&seen=&command=touch+sent")).is(409).has("other");
    web.press(&form("exec", "job=j")).is(400).has("there is no action");
    web.press(&form("pause", "seen=")).is(400).has("the form has no");
    web.press(&form("stop", "job=j&run=%3Cu%3E")).is(400).lacks("<u>");
    web.press(&form("stop", "job=j&run=7")).is(409).has("j has no run 7");

    web.press(&form("run", "job=j&seen=&command=touch+sent")).is(200);
    let _daemon = Daemon::start(&sandbox);
    await_verdict(&sandbox, "j", "succeeded");
    assert!(sandbox.path("written").exists() && !sandbox.path("sent").exists());
}

#[test]
fn retry_and_run_now_act_once_even_after_their_run_has_ended() {
    let sandbox = Sandbox::with_jobs(FAILING);
    sandbox.run(&format!("run {JOB}")).expect(1);
    for (path, label, runs) in [("/", "Retry", 2), (JOB_PAGE, "Run now", 3)] {
        let web = Dashboard::with(&sandbox, "--listen 0 --allow-actions --token-file token");
        let form = web.page(path).form(label);
        web.press_often(&form).has("no daemon is running").has(&format!("See run {runs}"));
        web.page(path).lacks(&format!(">{label}<"));

        let daemon = Daemon::start(&sandbox);
        eventually("it has failed again", || verdicts(&sandbox, JOB) == vec!["failed"; runs]);
        daemon.stop();
        let restarted = Dashboard::with(&sandbox, "--listen 0 --allow-actions --token-file token");
        restarted.press(&form).is(409).has("already used");
        assert_eq!((outcomes(&sandbox).len(), sandbox.read("ran").len()), (runs, runs));
    }
}

#[test]
fn stop_asks_first_and_never_ends_a_newer_run() {
    let sandbox = Sandbox::with_jobs(&format!("jobs.j.command = '{UNTIL_GO}'"));
    let web = Dashboard::acting(&sandbox);
    let first = sandbox.spawn("run j");
    await_verdict(&sandbox, "j", "running");
    let button = web.page("/queue").form("Stop");
    let confirmed = web.press(&button).is(200).has("Stop run 1 of j?").form("Stop it");
    assert_eq!(verdicts(&sandbox, "j"), ["running"]);
    web.press_often(&confirmed);
    first.finish();

    let _second = sandbox.spawn("run j");
    await_verdict(&sandbox, "j", "running");
    for form in [button, confirmed] {
        web.press(&form).is(409).has("run 1 has already ended");
    }
    assert_eq!(verdicts(&sandbox, "j"), ["interrupted/stopped", "running"]);
}

#[test]
fn cancel_takes_one_queued_run_and_not_its_next_attempt() {
    let sandbox = Sandbox::with_jobs("jobs.j.command = 'true'");
    sandbox.run("queue add j --input 'first <u>'").expect(0);
    sandbox.run("queue add j").expect(0);
    let web = Dashboard::acting(&sandbox);
    let button = web.page("/queue").form("Cancel");
    let cancel =
        web.press(&button).has("Cancel run 1 of j?").has("first &lt;u&gt;").form("Cancel the run");
    assert_eq!(verdicts(&sandbox, "j"), ["pending", "pending"]);
    web.press_often(&cancel);
    sandbox.run("retry j --run 1 --queue").expect(0);
    web.press(&cancel).is(409);
    assert_eq!(verdicts(&sandbox, "j"), ["skipped/cancelled", "pending", "pending"]);
}

#[test]
fn cancel_ends_any_waiting_run_but_not_one_that_has_started_since() {
    let jobs = format!("pools.p.size = 1\ndefaults = {{ pool = 'p', command = '{UNTIL_GO}' }}");
    let sandbox = Sandbox::with_jobs(&format!("{jobs}\njobs = {{ a = {{}}, b = {{}}, c = {{}} }}"));
    let web = Dashboard::acting(&sandbox);
    let _runs =
        [("a", "running"), ("b", "pending/pool"), ("c", "pending/pool")].map(|(job, state)| {
            let run = sandbox.spawn(&format!("run {job}"));
            await_verdict(&sandbox, job, state);
            run
        });
    let [b, c] = ["b", "c"].map(|job| {
        web.press(&web.page(&format!("/queue?q={job}")).form("Cancel")).form("Cancel the run")
    });
    web.press_often(&c);
    sandbox.run("stop a").expect(0);
    await_verdict(&sandbox, "b", "running");
    web.press(&b).is(409).has("run 2 has already started");
    assert_eq!(outcomes(&sandbox), ["interrupted", "running", "skipped"]);
}

#[test]
fn run_now_asks_first_if_it_would_pass_a_once_per() {
    let sandbox = Sandbox::with_jobs(
        "defaults.command = 'true'
        jobs.draft = {}
        jobs.check = { after = 'draft' }
        jobs.publish = { after = 'check', once_per = 'week' }
        jobs.post = { once_per = 'day' }",
    );
    let web = Dashboard::acting(&sandbox);
    for (job, rule) in [
        ("post", "post</bdi> is set to succeed once per day"),
        ("draft", "publish</bdi> runs after it, and is set to succeed once per week"),
    ] {
        let button = web.page(&format!("/job?name={job}")).form("Run now");
        let confirmed = web.press(&button).has(rule).has("made twice").form("Run it anyway");
        assert_eq!(verdicts(&sandbox, job), [""; 0]);
        web.press_often(&confirmed);
        web.press(&button).is(409);
        assert_eq!(verdicts(&sandbox, job), ["pending"]);
    }
}

#[test]
fn every_page_that_says_to_settle_a_card_has_its_buttons() {
    let sandbox = with_unknown_card();
    let web = Dashboard::acting(&sandbox);
    let look = |path| web.page(path).has(">It was posted<").lacks(">Retry<");
    for path in ["/", "/job?name=post", "/runs/1", "/quotas", "/card?quota=q&id=one"] {
        look(path);
    }
    sandbox.run("ack post").expect(0);
    look("/job?name=post");
}

#[test]
fn an_old_form_neither_pauses_again_nor_lifts_a_newer_pause_nor_clears_a_newer_failure() {
    let sandbox = Sandbox::with_jobs(FAILING);
    sandbox.run(&format!("run {JOB}")).expect(1);
    let web = Dashboard::acting(&sandbox);
    let dismiss = web.page("/").form("Dismiss");
    web.press_often(&dismiss).has("cleared");
    sandbox.run("status --check").expect(0);
    sandbox.run(&format!("run {JOB}")).expect(1);
    web.press(&dismiss).is(409);
    sandbox.run("status --check").expect(1);

    let pause = web.page(JOB_PAGE).form("Pause");
    web.press_often(&pause).has("記事 a&amp;b is paused");
    let resume = web.page(JOB_PAGE).form("Resume");
    web.press_often(&resume).has("no daemon is running");
    web.press(&pause).is(409);
    web.page(JOB_PAGE).lacks(">Resume<");
    sandbox.run(&format!("pause {JOB}")).expect(0);
    web.press(&resume).is(409);
    sandbox.run("resume").expect(0).prints("resumed 記事");

    sandbox.run("pause").expect(0);
    web.press_often(&web.page(JOB_PAGE).form("Resume every job"));
    sandbox.run("resume").expect(0).prints("no pause");
}

#[test]
fn settling_a_card_asks_first_and_says_what_it_risks() {
    for (label, risk, yes, state) in [
        ("It was posted", "this post is never made", "Yes, it is on the site", "done"),
        ("It was not", "this post is made twice", "It is not there; post it", "queued"),
        ("Drop", "no longer counts against the quota", "Drop it", "cancelled"),
    ] {
        let sandbox = with_unknown_card();
        let web = Dashboard::acting(&sandbox);
        let confirmed = web.press(&web.page("/").form(label)).is(200).has(risk).form(yes);
        assert_eq!(state_of(&sandbox, "one"), "unknown");
        web.press_often(&confirmed);
        assert_eq!(state_of(&sandbox, "one"), state);
        sandbox.run("card show q --id one").prints("from the dashboard");
    }
}

#[test]
fn an_answer_about_one_attempt_to_post_does_not_settle_the_next() {
    let sandbox = with_unknown_card();
    let web = Dashboard::acting(&sandbox);
    let button = web.page("/runs/1").lacks(">Retry<").form("It was not");
    let confirmed = web.press(&button).form("It is not there; post it");
    web.press(&confirmed).is(200).has("no daemon is running");
    sandbox.run("run post").expect(1);
    for form in [button, confirmed] {
        web.press(&form).is(409).has("card one has changed");
    }
    assert_eq!(state_of(&sandbox, "one"), "unknown");
}

#[test]
fn a_card_that_time_alone_made_unknown_can_be_settled() {
    let sandbox = Sandbox::with_jobs("quotas.q.per_day = 9");
    sandbox.run("card add q --id one").expect(0);
    sandbox.run("card start q --id one").expect(0);
    let store = rusqlite::Connection::open(sandbox.path("state/offpeak.db")).unwrap();
    let earlier = "started_at = started_at - 7200000000, changed_at = changed_at - 7200000000";
    store.execute(&format!("UPDATE cards SET {earlier}"), []).unwrap();
    let web = Dashboard::acting(&sandbox);
    let question = web.press(&web.page("/").form("It was posted"));
    web.press_often(&question.form("Yes, it is on the site"));
    assert_eq!(state_of(&sandbox, "one"), "done");
}

#[test]
fn a_card_moves_once_and_a_refusal_says_why() {
    let sandbox = with_unknown_card();
    let web = Dashboard::acting(&sandbox);
    let form = web.press(&web.page("/card?quota=q&id=two").form("Move")).form("Move it");
    web.press(&form.with("date=2026-02-30")).is(400).has("2026-02-30");
    web.press(&form.with("date=2001-01-01&pin=yes")).is(409).has("2001-01-01");
    let day = (offpeak::os::clock::now() + jiff::SignedDuration::from_hours(120)).strftime("%F");
    web.press_often(&form.with(&format!("date={day}&pin=yes"))).has(&format!("pinned to {day}"));
    assert_eq!(sandbox.json("card show q --id two")["date"], day.to_string());
}

#[test]
fn the_hold_of_a_bad_login_can_be_lifted() {
    let rig = Rig::new(&job("claude", ""), &["bad-login"]);
    rig.run("run j");
    let is_held = || !rig.run("status --json").json()["agents"][0]["held_until"].is_null();
    assert!(is_held());
    let web = Dashboard::acting(&rig);
    web.page("/runs/1").section("why").form("Lift the hold");
    web.press(&web.page("/").form("Lift the hold")).is(200).has("no longer on hold");
    assert!(!is_held());
}
