//! The daily digest, and a job's output, as they reach each channel.

use serde_json::Value;

use crate::daemon::Daemon;
use crate::notify::await_requests;
use crate::owed::{NOTICES, Noon, await_notice, succeeds};
use crate::sandbox::{Sandbox, eventually};
use crate::servers::{ClosedPort, Request, Server};

fn field(request: &Request, name: &str) -> String {
    serde_json::from_str::<Value>(&request.body).unwrap()[name].as_str().unwrap().into()
}

#[track_caller]
fn await_all_delivered(sandbox: &Sandbox) {
    eventually("all is delivered", || sandbox.json("notify list").as_array().unwrap().is_empty());
}

#[test]
fn a_daemon_that_was_away_at_the_time_sends_one_digest_of_the_whole_day() {
    let noon = Noon::new(&format!(
        "{NOTICES}\nnotify.digest = '11:30'\njobs.night = {{ command = 'true', schedule = '03:00' }}"
    ));
    noon.play_past(0, succeeds);
    noon.run("run j -- offpeak result --summary 'wrote it' --cost 1.5").expect(0);
    let daemon = Daemon::start(&noon);
    await_notice(&noon, "- night at 03:00\n");
    daemon.stop();
    noon.run("daemon --for 1s").expect(0);
    await_all_delivered(&noon);
    let told = noon.read("notices");
    assert_eq!(told.matches("[digest]").count(), 1, "{told}");
    assert!(told.contains(": 2 done; cost $1.50\n\nDONE\n- j at "), "{told}");
    assert!(told.contains(", $1.50: wrote it\n"), "{told}");
}

#[test]
fn the_digests_of_an_outage_arrive_as_one_that_is_current_and_apart_from_other_notices() {
    let closed = ClosedPort::new();
    let noon = Noon::new(&format!(
        "notify = {{ digest = '07:30', webhook = '{}' }}
        jobs.night = {{ command = 'true', schedule = '03:00' }}",
        closed.url()
    ));
    noon.play_past(2, succeeds);
    noon.run("notify deliver").expect(1);
    noon.run("run late -- false").expect(1);
    let server = closed.open(200);
    noon.run("notify deliver").expect(0);
    let requests = await_requests(&server, 2);
    assert_eq!(Vec::from_iter(requests.iter().map(|it| field(it, "event"))), ["digest", "failed"]);
    assert!(field(&requests[0], "title").ends_with(": digest: 3 done, 1 failed"));
    let text = field(&requests[0], "text");
    assert!(text.contains("! late failed") && !text.contains("could not be sent"), "{text}");
}

#[test]
fn a_digest_fits_each_service_with_problems_first_and_a_summary_stays_text() {
    let servers = ["slack", "discord", "ntfy"].map(|format| (format, Server::http(200)));
    let hooks =
        servers.iter().map(|(it, to)| format!("{{ url = '{}', format = '{it}' }}", to.url()));
    let noon = Noon::new(&format!(
        "{NOTICES}\nnotify.digest = '07:30'\nnotify.mute = 'failed'\nnotify.webhook = [{}]",
        Vec::from_iter(hooks).join(", ")
    ));
    noon.write("summary", format!("<!channel> @everyone [a](b)\n~!x {}", "長い要約".repeat(400)));
    for number in 0..40 {
        let script = format!(r#"offpeak result --summary "$(cat summary)"; [ {number} -gt 2 ]"#);
        let mut call = noon.program("offpeak");
        call.args(["run", &format!("記事-{number:02}"), "--", "sh", "-c", &script])
            .output()
            .unwrap();
    }
    noon.play_past(0, succeeds);
    noon.run("notify deliver").expect(0);
    let [slack, discord, ntfy] = servers.map(|(_, server)| await_requests(&server, 1).remove(0));
    let texts =
        [field(&slack, "text"), field(&discord, "content"), ntfy.body, noon.read("notices")];
    for (text, most) in texts.iter().zip([4000, 2000, 4000, 32_100]) {
        assert!(text.len() <= most && text.len() > most / 2, "{} bytes: {text}", text.len());
        let (problems, done) = text.split_once("\nDONE\n").unwrap();
        assert_eq!(problems.matches("failed at").count(), 3, "{text}");
        assert!(
            done.contains("長い要約") && done.contains("記事-39") && !text.contains("\n~"),
            "{text}"
        );
    }
    assert!(texts[0].contains("&lt;!channel&gt; @\u{200b}everyone"), "{}", texts[0]);
    assert!(texts[1].contains(r"\<!channel\> \@everyone \[a\](b)"), "{}", texts[1]);
}

#[test]
fn a_link_in_a_digest_still_leads_where_it_did_and_a_lone_summary_is_not_cut() {
    let servers = ["slack", "discord"].map(|format| (format, Server::http(200)));
    let hooks =
        servers.each_ref().map(|(it, to)| format!("{{ url = '{}', format = '{it}' }}", to.url()));
    let noon =
        Noon::new(&format!("notify.digest = '07:30'\nnotify.webhook = [{}]", hooks.join(", ")));
    let summary =
        format!("**https://example.com/@my_name?a=1&b=2**を参照。{}end", "word ".repeat(60));
    noon.run(&format!("run review -- offpeak result --summary '{summary}'")).expect(0);
    for number in 0..39 {
        noon.run(&format!("run 要約のない長い名前の仕事-{number} -- true")).expect(0);
    }
    noon.play_past(0, succeeds);
    noon.run("notify deliver").expect(0);
    let [slack, discord] = servers.map(|(_, server)| await_requests(&server, 1).remove(0));
    for (text, link) in [
        (field(&slack, "text"), "**https://example.com/@my_name?a=1&amp;b=2**を"),
        (field(&discord, "content"), r"\*\*<https://example.com/@my_name?a=1&b=2>\*\*を"),
    ] {
        assert!(text.contains(link) && text.contains(" word end\n"), "{text}");
        assert_eq!(text.matches("40 done").count(), 1, "{text}");
    }
}

#[test]
fn a_failure_has_its_last_lines_only_if_they_are_asked_for() {
    let script = r#"sh -c 'seq 100; printf "\033[31m\216\270\224\163\033[0m\n" >&2; exit 1'"#;
    let told = |output: &str| {
        let sandbox = Sandbox::with_jobs(&format!("{NOTICES}\n{output}"));
        sandbox.run(&format!("run j -- {script}")).expect(1);
        await_notice(&sandbox, "j failed");
        await_all_delivered(&sandbox);
        sandbox.read("notices").split_once("it exited 1\n").unwrap().1.to_owned()
    };
    assert_eq!(told(""), "");
    assert_eq!(
        told("notify.output = 3"),
        "| … see `offpeak logs j --run 1`\n| 99\n| 100\n| 失敗\n"
    );
}

#[test]
fn notify_output_sends_what_each_run_printed_and_nothing_for_silence() {
    let sandbox = Sandbox::with_jobs(&format!(
        "{NOTICES}\n[jobs.j]\ncommand = 'cat words'\nnotify_output = true"
    ));
    sandbox.write("words", "");
    sandbox.run("run j").expect(0);
    sandbox.run("run j --retries 1 --retry-delay 0 -- sh -c '[ $OFFPEAK_ATTEMPT = 2 ]'").expect(0);
    sandbox.run("run other -- echo not asked for").expect(0);
    sandbox.write("words", "disk is 91% full\n");
    let daemon = Daemon::start(&sandbox);
    sandbox.run("queue add j").expect(0);
    await_notice(&sandbox, "\n| disk is 91% full\n");
    daemon.stop();
    sandbox.run("run long --notify-output -- seq 100000").expect(0);
    await_notice(&sandbox, "| 100000\n");
    let told = sandbox.read("notices");
    assert_eq!(told.matches("[output]").count(), 2);
    assert!(told.len() < 32_500 && told.contains("| … see `offpeak logs long --run 6`\n"));
    let found = crate::processes::shell(&sandbox, "grep -l 'disk is' state/offpeak.db*");
    assert_eq!(found.stdout, "");
}

#[test]
fn the_output_of_a_run_is_sent_by_whatever_process_records_its_end() {
    let sandbox = Sandbox::with_jobs(&format!(
        "{NOTICES}\n[jobs.j]\ncommand = 'echo disk is full'\nnotify_output = true
        verify = '[ -e killed ] || {{ touch killed; kill -9 $PPID; }}'"
    ));
    assert_eq!(sandbox.run("run j").code, None);
    assert_eq!(sandbox.read("notices"), "");
    let daemon = Daemon::start(&sandbox);
    await_notice(&sandbox, "\n| disk is full\n");
    daemon.stop();
    sandbox.run("run j -- echo again").expect(0);
    await_notice(&sandbox, "\n| again\n");
    assert_eq!(sandbox.read("notices").matches("| disk is full").count(), 1);
}

#[test]
fn a_bad_time_or_count_is_refused() {
    for (key, words) in
        [("digest = '25:00'", "25:00"), ("digest = true", "07:30"), ("output = -1", "-1")]
    {
        Sandbox::with_jobs(&format!("[notify]\ndesktop = true\n{key}"))
            .run("check")
            .expect(2)
            .says(words);
    }
}
