//! Real processes killed between booking and settling, with the posts counted at the site.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use offpeak::os::identity::{self, Signal};

use crate::cards::{add_all, board, limited};
use crate::processes::{Spawned, UNTIL_GO, run};
use crate::quota::used;
use crate::sandbox::{Sandbox, eventually};
use crate::servers::{Server, reply};

/// It takes a post at `/post/ID`, and says at `/has/ID` whether it has one.
pub struct Site(Server);

impl Default for Site {
    fn default() -> Self {
        Self::new()
    }
}

impl Site {
    pub fn new() -> Self {
        let posts = Arc::new(Mutex::new(BTreeSet::new()));
        Self(Server::answering(move |request| {
            let (mut posts, path) = (posts.lock().unwrap(), request.line().split(' ').nth(1));
            let (action, id) = path.unwrap().rsplit_once('/').unwrap();
            posts.extend((action == "/post").then(|| id.to_owned()));
            // The one status that makes `offpeak wait` fail.
            reply(if posts.contains(id) { 200 } else { 511 }, "")
        }))
    }

    /// Shell text for one request, with a client that every machine under test has.
    pub fn call(&self, action: &str) -> String {
        let once = "--wait-limit 0 --probe-timeout 60s";
        format!("offpeak wait {}{action}/$OFFPEAK_CARD_ID {once}", self.0.url())
    }

    pub fn verify(&self) -> String {
        format!("{} || exit 75", self.call("has"))
    }

    pub fn posts_of(&self, id: &str) -> usize {
        let path = format!(" /post/{id} ");
        self.0.requests().iter().filter(|request| request.line().contains(&path)).count()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Point {
    AtTheGates,
    BeforeThePost,
    AfterThePost,
    InVerify,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Victim {
    Child,
    Supervisor,
    Both,
}

pub fn quoted(script: &str) -> String {
    shlex::try_quote(script).unwrap().into_owned()
}

/// Runs `line` until no run holds a card any more.
fn carry_on(sandbox: &Sandbox, line: &str) {
    eventually("every card has had its turn", || {
        sandbox.run(line);
        let board = board(sandbox);
        !board.contains("started") && !board.contains("queued +0")
    });
}

/// Kills `victim` at `point`, and lets the schedule carry on without `verify` and then with it.
fn kill(victim: Victim, point: Point) {
    let (sandbox, site) = (limited("per_day = 1"), Site::new());
    add_all(&sandbox, "a b");
    let stop = |here| if here == point { format!("echo $$ > pid; {UNTIL_GO}") } else { ":".into() };
    let post = site.call("post");
    let flags = format!(
        "publish --cards q --only-if {} --verify {}",
        quoted(&stop(Point::AtTheGates)),
        quoted(&format!("{}; exit 1", stop(Point::InVerify)))
    );
    let script = format!("{}; {post}; {}", stop(Point::BeforeThePost), stop(Point::AfterThePost));
    let mut supervisor = sandbox.command(&run(&flags, &script));
    let mut supervisor = supervisor.stderr(std::process::Stdio::null()).spawn().unwrap();
    let child = Spawned::named_in(&sandbox, "pid");
    if victim != Victim::Child {
        supervisor.kill().unwrap();
    }
    if victim != Victim::Supervisor {
        identity::signal(&child.0, Signal::KILL);
    }
    supervisor.wait().unwrap();
    let blind = run("publish --cards q", &post);
    if victim == Victim::Supervisor && point == Point::BeforeThePost {
        sandbox.run(&blind).expect(0);
        assert_eq!(
            (site.posts_of("a"), board(&sandbox).as_str()),
            (0, "a started +0, b queued +1")
        );
    }
    sandbox.write("go", "");
    child.await_end();

    // Whoever looks first is told the truth, before any other run.
    let state = if point == Point::AtTheGates { "queued" } else { "unknown" };
    assert_eq!(board(&sandbox), format!("a {state} +0, b queued +1"), "{victim:?} {point:?}");
    carry_on(&sandbox, &blind);
    let was_lost = point == Point::BeforeThePost && victim != Victim::Supervisor;
    assert_eq!(site.posts_of("a"), usize::from(!was_lost), "{victim:?} {point:?}");
    assert_eq!(used(&sandbox, "q"), 1);

    sandbox.run(&run(&format!("publish --cards q --verify {}", quoted(&site.verify())), &post));
    assert_eq!((site.posts_of("a"), site.posts_of("b")), (1, 0), "{victim:?} {point:?}");
    assert_eq!(board(&sandbox), "a done +0, b queued +1", "{victim:?} {point:?}");
}

fn kill_each_at(point: Point) {
    for victim in [Victim::Child, Victim::Supervisor, Victim::Both] {
        kill(victim, point);
    }
}

#[test]
fn a_kill_at_the_gates_costs_the_card_nothing() {
    kill_each_at(Point::AtTheGates);
}

#[test]
fn a_kill_before_the_post_leaves_an_unknown_card_that_verify_sends_again() {
    kill_each_at(Point::BeforeThePost);
}

#[test]
fn a_kill_after_the_post_never_posts_twice() {
    kill_each_at(Point::AfterThePost);
}

#[test]
fn a_kill_during_verify_never_posts_twice() {
    kill_each_at(Point::InVerify);
}

#[test]
fn an_outside_worker_that_is_killed_after_its_post_is_not_followed_by_another() {
    let (sandbox, site) = (limited("per_day = 1"), Site::new());
    add_all(&sandbox, "a");
    let worker = |ending: &str| {
        let post = site.call("post");
        let script =
            format!("OFFPEAK_CARD_ID=a; offpeak card start q --id a && {post} && {ending}");
        crate::processes::shell(&sandbox, &script)
    };
    assert_eq!(worker("kill -9 $$").code, None);
    worker("offpeak card done q --id a").expect(3);
    sandbox.run(&run("publish --cards q", &site.call("post"))).expect(0);
    assert_eq!((site.posts_of("a"), board(&sandbox).as_str()), (1, "a started +0"));
}

/// Kills `offpeak` on entering its first write to a file, then its second, and so on to its last.
#[cfg(target_os = "linux")]
fn kill_at_every_write(line: impl Fn(&Sandbox, &Site) -> String, check: impl Fn(&Sandbox, &Site)) {
    let mut kills = 0;
    for call in ["pwrite64", "fdatasync", "fsync", "write"] {
        for number in 1.. {
            let (sandbox, site) = (limited("per_day = 1"), Site::new());
            let inject = format!("inject={call}:signal=KILL:when={number}");
            let mut traced = sandbox.program("strace");
            traced.args(["-o", "/dev/null", "-e", &inject, crate::sandbox::BINARY]);
            let ran =
                crate::sandbox::Ran::of(traced.args(shlex::split(&line(&sandbox, &site)).unwrap()));
            check(&sandbox, &site);
            if ran.code.is_some() {
                ran.expect(0);
                break;
            }
            kills += 1;
        }
    }
    println!("{kills} kills");
    assert!(kills > 20, "only {kills} kills");
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs strace"]
fn a_booking_that_is_killed_at_any_write_is_whole_or_absent() {
    const ADD: &str = "card add q --id a --data 7";
    kill_at_every_write(
        |_, _| ADD.into(),
        |sandbox, _| {
            assert_eq!(sandbox.json(ADD)["data"], 7);
            add_all(sandbox, "b");
            assert_eq!(board(sandbox), "a queued +0, b queued +1");
        },
    );
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs strace"]
fn a_supervisor_that_is_killed_at_any_write_posts_once_or_says_so() {
    let line = |site: &Site| run("publish --cards q", &site.call("post"));
    kill_at_every_write(
        |sandbox, site| {
            add_all(sandbox, "a");
            line(site)
        },
        |sandbox, site| {
            carry_on(sandbox, &line(site));
            let found = (site.posts_of("a"), board(sandbox));
            let is_sound =
                matches!((found.0, &*found.1), (1, "a done +0") | (0 | 1, "a unknown +0"));
            assert!(is_sound, "{found:?}");
        },
    );
}
