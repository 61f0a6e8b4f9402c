use jiff::Timestamp;

use super::{StreamReader, Transcript, launch};
use crate::model::agent::Client;
use crate::model::agent_run::{Ending, FailureKind, StreamReport};
use crate::model::amount::Usd;
use crate::model::zone::Zone;

const NOW: Timestamp = Timestamp::constant(1_799_990_000, 0);

const CLAUDE: &str = r#"{"type":"system","subtype":"init","session_id":"s1"}
{"type":"assistant","message":{"content":[{"type":"tool_use","name":"Bash","input":{"command":"ls"}}]}}
{"type":"user","message":{"content":[{"type":"tool_result","content":"1\n2\n3\n4\n5\n6\n7"}]}}
{"type":"assistant","message":{"content":[{"type":"text","text":"完了\u001b[2J"}]}}
{"is_error":false,"type":"result","session_id":"s1","result":"完了","total_cost_usd":0.3}
"#;

fn report(client: Client, stream: &str) -> StreamReport {
    let mut reader = StreamReader::new(client, None);
    reader.read_stdout(stream.as_bytes());
    reader.report(Some(1), NOW, &"Asia/Tokyo".parse().unwrap())
}

#[test]
fn a_stream_reads_the_same_however_it_is_cut_or_its_lines_are_ended() {
    let whole = report(Client::Claude, CLAUDE);
    assert_eq!(whole.usage.cost, Usd::from_dollars(0.3));
    let mut rng = fastrand::Rng::with_seed(1);
    for text in
        [CLAUDE.replace('\n', "\r\n"), CLAUDE.trim_end().into(), format!("\u{feff}{CLAUDE}")]
    {
        for _ in 0..50 {
            let mut reader = StreamReader::new(Client::Claude, None);
            text.as_bytes().chunks(rng.usize(1..40)).for_each(|it| _ = reader.read_stdout(it));
            assert_eq!(reader.report(Some(1), NOW, &Zone::utc()), whole);
        }
    }
}

#[test]
fn a_transcript_is_short_and_cannot_control_the_terminal() {
    assert_eq!(
        Transcript::of(Client::Claude, format!("fetched\n{CLAUDE}").as_bytes()),
        "fetched\n[session s1]\n> Bash: ls\n  | 1\n  | 2\n  | 3\n  | 4\n  | 5\n  \
         | … and 2 more lines\n完了[2J\n[end of the turn]\n"
    );
}

#[test]
fn the_parts_of_the_last_message_are_the_answer() {
    let part = |text| {
        format!(r#"{{"type":"message","role":"assistant","delta":true,"content":"{text}"}}"#)
    };
    let tool = r#"{"type":"tool_use","tool_name":"ls"}"#.into();
    let end = r#"{"type":"result","status":"success"}"#.into();
    let stream = [part("Looking."), tool, part("All"), part(" "), part("done."), end].join("\n");
    assert_eq!(report(Client::Gemini, &stream).ending, Ending::Done("All done.".parse().ok()));
    assert_eq!(
        Transcript::of(Client::Gemini, stream.as_bytes()),
        "Looking.\n> ls: \nAll done.\n[end of the turn]\n"
    );
}

#[test]
fn an_answer_that_is_too_long_to_read_is_not_an_empty_one() {
    let long = "a".repeat(2 << 20);
    let stream = format!(
        "{{\"type\":\"thread.started\"}}\n{{\"type\":\"item.completed\",\"item\":\"{long}\"}}\n\
         {{\"type\":\"turn.completed\"}}"
    );
    assert_eq!(report(Client::Codex, &stream).ending, Ending::Done(None));
}

#[test]
fn a_reset_in_words_is_read_in_the_client_s_zone() {
    let claude = |text| format!(r#"{{"type":"result","is_error":true,"result":"{text}"}}"#);
    let codex = |text| format!(r#"{{"type":"turn.failed","error":{{"message":"{text}"}}}}"#);
    let gemini =
        |text| format!(r#"{{"type":"result","status":"error","error":{{"message":"{text}"}}}}"#);
    for (client, line, reset) in [
        (
            Client::Claude,
            claude("You've hit your limit · resets 8pm (UTC)"),
            "2027-01-15T20:01:00Z",
        ),
        (
            Client::Claude,
            claude("Claude AI usage limit reached|1800000000"),
            "2027-01-15T08:00:00Z",
        ),
        (
            Client::Codex,
            codex("You’ve hit your usage limit. Try again at 8:00 PM."),
            "2027-01-15T11:01:00Z",
        ),
        (
            Client::Codex,
            codex("usage limit; try again at Jan 19th, 2027 8:00 PM."),
            "2027-01-19T11:01:00Z",
        ),
        (
            Client::Gemini,
            gemini("[API Error: Your quota will reset after 2h30m10s.]"),
            "2027-01-15T07:43:30Z",
        ),
    ] {
        let report = report(client, &line);
        assert_eq!(report.failure().map(|it| it.kind), Some(FailureKind::Limit), "{line}");
        assert_eq!(report.resets_at, reset.parse().ok(), "{line}");
    }
}

#[test]
fn a_session_id_that_looks_like_an_option_is_not_kept() {
    let stream = r#"{"type":"thread.started","thread_id":"--yolo"}"#;
    assert_eq!(report(Client::Codex, stream).session, None);
}

#[test]
fn the_provider_is_named_without_its_path_or_login() {
    let provider = |url: Option<&str>| {
        let variable = |name: &str| url.filter(|_| name == "ANTHROPIC_BASE_URL").map(Into::into);
        launch::provider(Client::Claude, variable).map(|target| target.secret_url())
    };
    assert_eq!(provider(None).unwrap(), "https://api.anthropic.com/");
    assert_eq!(
        provider(Some("https://me:pw@a.example:8443/key")).unwrap(),
        "https://a.example:8443/"
    );
    assert_eq!(provider(Some("not a url")), None);
}

#[test]
fn only_a_result_that_is_the_last_word_before_a_timeout_outweighs_it() {
    let timed_out = |before: &str, after: &str| {
        let mut reader = StreamReader::new(Client::Claude, None);
        reader.read_stdout(before.as_bytes());
        reader.note_timeout();
        reader.read_stdout(after.as_bytes());
        let report = reader.report(None, NOW, &Zone::utc());
        (report.hung_after_result, report.failure().is_some())
    };
    let aborted = r#"{"type":"result","subtype":"error_during_execution"}"#;
    assert_eq!(timed_out(CLAUDE, aborted), (true, false));
    assert_eq!(timed_out("", CLAUDE), (false, false));
    for more in ["text", r#"{"type":"new"}"#, r#"{"type":"system","subtype":"task_progress"}"#] {
        assert_eq!(timed_out(&format!("{CLAUDE}{more}\n"), ""), (false, false), "{more}");
    }
}

#[test]
fn an_exit_of_0_in_the_middle_of_a_turn_is_an_empty_answer() {
    let failure = |lines: usize, more: &str| {
        let mut reader = StreamReader::new(Client::Claude, None);
        let stream = String::from_iter(CLAUDE.split_inclusive('\n').take(lines)) + more;
        reader.read_stdout(stream.as_bytes());
        reader.report(Some(0), NOW, &Zone::utc()).failure().map(|failure| failure.kind)
    };
    let empty = Some(FailureKind::EmptyAnswer);
    assert_eq!([1, 2, 3, 4, 5].map(|lines| failure(lines, "")), [empty, empty, empty, None, None]);
    for unread in ["Done.", r#"{"type":"new_result"}"#, r#"{"type":"res"#] {
        assert_eq!(failure(3, unread), None, "{unread}");
    }
}
