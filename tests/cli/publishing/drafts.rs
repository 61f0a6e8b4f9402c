//! Jobs with `drafts`.

use offpeak::os::identity::{self, Signal};

use crate::cards::{board, day, limited};
use crate::processes::{Spawned, UNTIL_GO, run};
use crate::sandbox::{Background, Sandbox, eventually};

const WRITE: &str = "echo $OFFPEAK_CARD_ID >> written";

fn with_drafts(rules: &str, ids: &str) -> Sandbox {
    let sandbox = limited(rules);
    for id in ids.split(' ') {
        sandbox.run(&format!("card add q --id {id} --draft")).expect(0);
    }
    sandbox
}

fn written(sandbox: &Sandbox) -> String {
    let text = sandbox.read("written");
    let mut ids: Vec<_> = text.lines().collect();
    ids.sort();
    ids.join(" ")
}

#[test]
fn eight_writers_write_each_of_three_drafts_once() {
    // Four are one job, and four are jobs of their own.
    let sandbox = with_drafts("per_day = 1", "a b c");
    let line = |n: u8| {
        let flags = format!("writer-{} --drafts q --overlap allow", n.saturating_sub(3));
        run(&flags, &format!("{WRITE}; {UNTIL_GO}"))
    };
    let mut writers: Vec<_> = (0..8).map(|n| sandbox.spawn(&line(n))).collect();
    eventually("three write, and five have found nothing", || {
        let left = writers.iter_mut().filter_map(|it| it.child().try_wait().unwrap()).count();
        left == 5 && sandbox.read("written").lines().count() == 3
    });
    assert_eq!(board(&sandbox), "a draft +0, b draft +1, c draft +2");
    sandbox.run(&run("late --drafts q --card a", WRITE)).expect(3).says("is being written by run");
    sandbox.write("go", "");
    writers.into_iter().for_each(|writer| drop(writer.finish().expect(0)));
    assert_eq!(written(&sandbox), "a b c");
    assert_eq!(board(&sandbox), "a queued +0, b queued +1, c queued +2");
}

#[test]
fn a_writer_that_is_killed_anywhere_leaves_a_draft_that_is_written_later() {
    let stop = format!("echo $$ > pid; {UNTIL_GO}");
    let quoted = shlex::try_quote(&stop).unwrap();
    let points = [
        run(&format!("w --drafts q --only-if {quoted}"), "exit 1"),
        run("w --drafts q", &stop),
        run(&format!("w --drafts q --verify {quoted}"), "true"),
    ];
    for line in &points {
        for kills_supervisor in [true, false] {
            let sandbox = with_drafts("per_day = 1", "a");
            let mut writer = Background::quiet(&mut sandbox.command(line));
            let child = Spawned::named_in(&sandbox, "pid");
            if kills_supervisor {
                writer.signal(Signal::KILL);
            }
            identity::signal(&child.0, Signal::KILL);
            writer.finish();
            child.await_end();
            assert_eq!(board(&sandbox), "a draft +0", "{line}");
            sandbox.run(&run("other --drafts q", WRITE)).expect(0);
            assert_eq!((written(&sandbox), board(&sandbox)), ("a".into(), "a queued +0".into()));
        }
    }
}

#[test]
fn a_writer_that_outlives_its_supervisor_keeps_its_draft_until_it_ends() {
    let sandbox = with_drafts("per_day = 1", "a");
    let line = run("w --drafts q", &format!("echo $$ > pid; {UNTIL_GO}"));
    let mut writer = Background::quiet(&mut sandbox.command(&line));
    let child = Spawned::named_in(&sandbox, "pid");
    writer.signal(Signal::KILL);
    writer.finish();
    sandbox.run(&run("other --drafts q", WRITE)).expect(0);
    assert_eq!(written(&sandbox), "");
    sandbox.write("go", "");
    child.await_end();
    sandbox.run(&run("other --drafts q", WRITE)).expect(0);
    assert_eq!((written(&sandbox), board(&sandbox)), ("a".into(), "a queued +0".into()));
}

#[test]
fn drafts_of_several_quotas_are_written_earliest_first_and_know_their_cards() {
    let sandbox = limited("per_day = 1\n[quotas.r]\nper_day = 1");
    sandbox.run(&format!("card add q --id late --draft --date {}", day(2))).expect(0);
    sandbox.run(r#"card add r/me --id soon --draft --date tomorrow --data '"記事"'"#).expect(0);
    sandbox.run("card add q --id ready").expect(0);
    let script = "echo $OFFPEAK_CARD_QUOTA/$OFFPEAK_CARD_ACCOUNT $OFFPEAK_CARD_ID \
                  $OFFPEAK_CARD_DATE $OFFPEAK_CARD_DATA";
    let ran = sandbox.run(&run("w --drafts q --drafts r", script)).expect(0);
    assert_eq!(ran.stdout, format!("r/me soon {} \"記事\"\nq/ late {}\n", day(1), day(2)));
    sandbox.run("logs --card soon").expect(0).prints("r/me soon");
    sandbox.run("logs --card ready").expect(2).says("no run has had the card");
}

#[test]
fn a_failure_leaves_its_draft_for_a_retry_and_the_others_are_written() {
    let sandbox = with_drafts("per_day = 1", "a b");
    let script = format!("{WRITE}; [ $OFFPEAK_CARD_ID = b ] || [ $OFFPEAK_ATTEMPT = 2 ]");
    sandbox.run(&run("w --drafts q", &script)).expect(1);
    assert_eq!(board(&sandbox), "a draft +0, b queued +1");
    sandbox.run(&run("w --drafts q --retries 1 --retry-delay 1ms", &script)).expect(0);
    assert_eq!(written(&sandbox), "a a a b");
    assert_eq!(board(&sandbox), "a queued +0, b queued +1");
}

#[test]
fn a_card_that_is_cancelled_while_it_is_written_stays_cancelled() {
    let sandbox = with_drafts("per_day = 1", "a");
    sandbox.run(&run("w --drafts q", "offpeak card cancel q --id a")).expect(0);
    assert_eq!(board(&sandbox), "a cancelled +0");
}

#[test]
fn under_the_daemon_a_draft_is_written_and_then_posted() {
    let jobs = format!(
        "per_day = 1\n[jobs.write]\ncommand = '{WRITE}'\ndrafts = 'q'\nschedule = '@reboot'\n\
         [jobs.post]\ncommand = 'echo $OFFPEAK_CARD_ID >> posts'\ncards = 'q'\nschedule = 'every 1s'"
    );
    let sandbox = with_drafts(&jobs, "a b");
    let _daemon = Background::quiet(&mut sandbox.command("daemon"));
    eventually("the first is posted", || board(&sandbox) == "a done +0, b queued +1");
    assert_eq!((written(&sandbox), sandbox.read("posts")), ("a b".into(), "a\n".into()));
}
