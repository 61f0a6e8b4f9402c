//! What the rows of `[ledger] file` mean.

use std::io::Write;

use serde_json::Value;

use crate::cards::{add_all, board, day, limited};
use crate::notify::events;
use crate::processes::{history, run};
use crate::quota::used;
use crate::sandbox::{Background, Sandbox, eventually};
use crate::servers::Server;

const POST: &str = "echo $OFFPEAK_CARD_ID >> posts";

/// `keys` go under `[ledger]`, and more tables may follow them.
fn with_ledger(rules: &str, keys: &str) -> Sandbox {
    let sandbox = limited(&format!("{rules}\n[ledger]\nfile = 'ledger'\n{keys}"));
    sandbox.write("ledger", "");
    sandbox
}

fn append(sandbox: &Sandbox, bytes: impl AsRef<[u8]>) {
    let mut file = std::fs::File::options().append(true).open(sandbox.path("ledger")).unwrap();
    file.write_all(bytes.as_ref()).unwrap();
}

/// A row for today, with `fields`.
fn row(fields: &str) -> String {
    format!("{{\"date\": \"{}\", {fields}}}\n", day(0))
}

fn concerns(sandbox: &Sandbox) -> Vec<String> {
    let status = sandbox.run("status --json").json();
    let kind = |concern: &Value| concern["kind"].as_str().unwrap().to_owned();
    status["attention"].as_array().unwrap().iter().map(kind).collect()
}

#[test]
fn a_post_from_another_window_takes_the_day_whoever_would_start() {
    for start in [run("p --cards q", POST), "card start q".into(), "card start q --id a".into()] {
        let sandbox = with_ledger("per_day = 1", "");
        add_all(&sandbox, "a");
        let line = row(r#""id": "theirs""#);
        append(&sandbox, &line);
        sandbox.run(&start);
        assert_eq!((sandbox.read("posts"), board(&sandbox)), ("".into(), "a queued +1".into()));
        assert_eq!(sandbox.read("ledger"), line);
    }
}

#[test]
fn a_run_that_is_charged_meets_the_ledger_of_a_quota_that_is_named() {
    let sandbox = with_ledger("per_day = 1\n[quotas.r]\nper_day = 1", "quotas = 'q'");
    append(&sandbox, row(r#""id": "1", "platform": "Q.""#) + &row(r#""id": "2", "platform": "r""#));
    sandbox.run(&run("j --quota q --dry-run", "true")).prints("is full");
    assert_eq!(sandbox.run(&run("j --quota q", "echo q")).expect(0).stdout, "");
    append(&sandbox, "broken\n");
    sandbox.run(&run("j --quota q", "echo q")).expect(2);
    assert_eq!(sandbox.run(&run("j --quota r", "echo r")).expect(0).stdout, "r\n");
}

#[test]
fn a_publisher_that_writes_its_own_rows_has_each_post_counted_once() {
    let url = "https://example.com/$OFFPEAK_CARD_ID";
    let add =
        |fields: &str| format!("echo \"{}\" >> ledger", row(fields).trim().replace('"', "\\\""));
    let (by_url, tell) =
        (add(&format!(r#""url": "{url}""#)), format!("offpeak result --source {url}"));
    let by_both = add(&format!(r#""id": "site-$OFFPEAK_RUN_ID", "url": "{url}""#));
    let by_number = add(r#""id": "9$OFFPEAK_RUN_ID""#);
    // `card list` reads the row before the run has said that it is its own.
    for script in [
        add(r#""id": "$OFFPEAK_CARD_ID""#),
        format!("{tell}; {by_url}"),
        format!("{by_url}; offpeak card list; {tell}"),
        format!("{by_both}; offpeak card list; {tell}"),
        format!("{by_number}; offpeak card list; offpeak result --source 9$OFFPEAK_RUN_ID"),
    ] {
        let sandbox = with_ledger("per_day = 2", "");
        add_all(&sandbox, "a b c");
        sandbox.run(&run("p --cards q", &script)).expect(0);
        assert_eq!(board(&sandbox), "a done +0, b done +0, c queued +1", "{script}");
        // The whole file is read again.
        sandbox.write("ledger", format!("\n{}", sandbox.read("ledger")));
        assert_eq!((used(&sandbox, "q"), concerns(&sandbox)), (2, vec![]), "{script}");
    }
}

#[test]
fn a_card_that_a_row_names_is_done_and_is_not_posted() {
    let sandbox = with_ledger("per_day = 3", "");
    add_all(&sandbox, "lost waiting other");
    sandbox.run(&run("p --cards q --card lost", "exit 1")).expect(1);
    append(&sandbox, row(r#""id": "lost""#) + &row(r#""id": "waiting""#));
    sandbox.run(&run("p --cards q", POST)).expect(0);
    assert_eq!((sandbox.read("posts"), used(&sandbox, "q")), ("other\n".into(), 3));
    assert_eq!(board(&sandbox), "lost done +0, waiting done +0, other done +0");
    sandbox.run("card show q --id lost").prints("the ledger has its post");
}

#[test]
fn an_id_that_comes_again_on_another_date_counts_on_both() {
    let sandbox = with_ledger("per_day = 1", "");
    append(&sandbox, format!("date,id\n{},daily\n", day(-1)));
    add_all(&sandbox, "a");
    append(&sandbox, format!("{},daily\n", day(0)));
    assert_eq!(board(&sandbox), "a queued +1");
    sandbox.write("ledger", format!("title\n{}", sandbox.read("ledger")));
    assert_eq!(used(&sandbox, "q"), 1);
}

#[test]
fn a_source_that_a_card_s_row_shares_hides_no_other_post() {
    for card_is_first in [true, false] {
        let sandbox = with_ledger("per_day = 1", "");
        if card_is_first {
            add_all(&sandbox, "a");
        }
        append(&sandbox, format!("date,id,source\n{},a,script\n", day(-1)));
        add_all(&sandbox, "a b");
        append(&sandbox, format!("{},theirs,script\n", day(0)));
        sandbox.run(&run("p --cards q", POST)).expect(0);
        assert_eq!((sandbox.read("posts"), used(&sandbox, "q")), ("".into(), 1));
    }
}

#[test]
fn posts_that_share_a_name_count_each_once_however_often_they_are_read() {
    for (rows, posts) in [
        ("DAY 00:01:30,,manual DAY 00:02:30,,manual DAY 00:03:30,,manual", 3),
        ("2020-01-01,old,manual DAY,,manual", 1),
        ("DAY,daily,https://q/1 DAY,daily,https://q/2 DAY,daily,https://q/3", 3),
        ("DAY 00:01:30,,https://q/1 DAY 00:02:30,,https://q/1", 1),
        ("DAY 00:01:30,one,manual DAY 00:02:30,one,manual DAY,one,https://q/1", 1),
    ] {
        let sandbox = with_ledger("per_day = 9", "quotas = 'q'");
        add_all(&sandbox, "a");
        append(&sandbox, "date,id,source\n");
        for line in rows.replace(" DAY", "\nDAY").replace("DAY", &day(0)).lines() {
            append(&sandbox, format!("{line}\n"));
            sandbox.run("card list").expect(0);
        }
        assert_eq!(used(&sandbox, "q"), posts, "{rows}");
        // As a spreadsheet saves it.
        sandbox.write("ledger", sandbox.read("ledger").replace(":30,", ",").replace('\n', "\r\n"));
        assert_eq!(used(&sandbox, "q"), posts, "{rows}");
    }
}

#[test]
fn a_platform_may_be_written_as_its_site() {
    let sandbox = with_ledger("per_day = 9", "quotas = 'q'");
    add_all(&sandbox, "a");
    for (id, site) in ["Q.com", "https://www.q.dev/", "note.com", "Q記事"].iter().enumerate() {
        append(&sandbox, row(&format!(r#""id": {id}, "platform": "{site}""#)));
    }
    assert_eq!(used(&sandbox, "q"), 2);
    let warnings = sandbox.run("check --json").json()["warnings"].to_string();
    assert!(warnings.contains("Q記事") && !warnings.contains("note"), "{warnings}");
}

#[test]
fn a_start_sees_an_early_edit_of_a_long_ledger_that_has_also_grown() {
    let sandbox = with_ledger("per_day = 1", "");
    let old: String =
        (0..3000).map(|n| format!("2020-01-01,old-post-number-{n},posted\n")).collect();
    let text = |status: &str| format!("date,id,status\n{},x,{status}\n{old}", day(0));
    sandbox.write("ledger", text("failed"));
    add_all(&sandbox, "a");
    sandbox.write("ledger", text("posted") + "2020-01-02,more,posted\n");
    sandbox.run(&run("p --cards q", POST)).expect(0);
    assert_eq!((sandbox.read("posts"), board(&sandbox)), ("".into(), "a queued +1".into()));
}

#[test]
fn rows_are_added_to_a_file_in_each_of_its_forms() {
    let today = day(0);
    let utf16 = |text: &str| Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
    let shift_jis = |text: &str| encoding_rs::SHIFT_JIS.encode(text).0.into_owned();
    let forms = [
        ("\u{feff}Posts\r\ndate;id\r\n2020-01-01;1\r\n".into(), format!("{today};2\r\n").into()),
        (utf16("\u{feff}date\tid\r\n2020-01-01\t1\r\n"), utf16(&format!("{today}\t記事\r\n"))),
        (
            "date,id,status\n2020-01-01,1,posted\n".into(),
            shift_jis(&format!(
                "{today},はじめての記事です,公開済み\n{today},下書きの記事です,下書き\n"
            )),
        ),
        (
            r#"{"date": "2020-01-01", "id": 1}"#.into(),
            format!("\n{}", row(r#""id": 2"#).trim()).into(),
        ),
    ];
    for (first, added) in forms {
        let sandbox = with_ledger("per_day = 5", "");
        append(&sandbox, &first);
        add_all(&sandbox, "a");
        append(&sandbox, &added);
        add_all(&sandbox, "b");
        assert_eq!(used(&sandbox, "q"), 1, "{}", sandbox.read("ledger"));
    }
}

#[test]
fn columns_and_statuses_are_named_in_the_table() {
    let rows = row(r#""tweet_id": 1, "status": "somehow""#);
    let bare = with_ledger("per_day = 1", "");
    append(&bare, &rows);
    bare.run("card add q --id a").expect(2).says("line 1").says("under [ledger]");
    let keys = "quotas = 'q'\ncolumns = { id = 'tweet_id' }\nstatuses = { somehow = true }";
    let named = with_ledger("per_day = 1", keys);
    append(&named, &rows);
    assert_eq!(used(&named, "q"), 1);
    assert_eq!(named.json("card add q --id a")["date"], day(1));
}

#[test]
fn a_row_counts_against_the_account_that_it_must_mean() {
    let date = |sandbox: &Sandbox, to: &str| {
        sandbox.json(&format!("card add {to} --id a"))["date"].clone()
    };
    let [bare, one, named] =
        ["", "", "quotas = 'q/me'"].map(|keys| with_ledger("per_day = 1", keys));
    append(&bare, row(r#""id": 1, "account": "me""#));
    assert_eq!(date(&bare, "q"), day(1));

    append(&one, row(r#""id": 1"#));
    // Looking does not decide whether the quota has accounts.
    one.run("quota show").expect(0);
    assert_eq!(date(&one, "q/me"), day(1));
    one.run("card add q/you --id a").expect(2).says("q/ACCOUNT");

    append(&named, row(r#""id": 1"#));
    assert_eq!([date(&named, "q/you"), date(&named, "q/me")], [day(0), day(1)]);
}

#[test]
fn a_ledger_that_cannot_be_read_stops_its_quotas_and_is_reported_until_it_is_mended() {
    let server = Server::http(200);
    let sandbox = with_ledger("per_day = 3", &format!("[notify]\nwebhook = '{}'", server.url()));
    add_all(&sandbox, "a");
    append(
        &sandbox,
        row(r#""id": 1"#) + "{\"id\": 2, \"date\": \"someday\"}\n" + &row(r#""id": 3"#),
    );
    for line in
        ["card add q --id b", "card move q --id a", "card start q", &run("p --cards q", POST)]
    {
        sandbox.run(line).expect(2).says("cannot be read: line 2");
    }
    assert_eq!(history(&sandbox)[0]["reason"], "ledger");
    assert_eq!(concerns(&sandbox), ["ledger", "failed"]);
    assert_eq!(sandbox.run("check --json").json()["warnings"][0]["kind"], "ledger");
    eventually("it is told", || events(&server).len() == 2);
    assert!(events(&server).contains(&"ledger".into()));

    // The good rows have counted, and go on counting.
    sandbox.write("ledger", "");
    sandbox.run(&run("p --cards q", POST)).expect(0);
    assert_eq!((sandbox.read("posts"), used(&sandbox, "q")), ("a\n".into(), 3));
    assert_eq!(concerns(&sandbox), [""; 0]);
    eventually("its end is told", || events(&server)[2..] == ["recovered", "recovered"]);

    std::fs::remove_file(sandbox.path("ledger")).unwrap();
    sandbox.run("card add q --id b").expect(2).says("make an empty file");
}

#[test]
fn the_daemon_reports_a_period_that_is_over_its_limit_and_a_ledger_that_breaks() {
    let server = Server::http(200);
    let keys = format!(
        "[notify]\nwebhook = '{}'\n[jobs.p]\ncommand = '{POST}'\ncards = 'q'\nschedule = 'every 1s'",
        server.url()
    );
    let sandbox = with_ledger("per_day = 1", &keys);
    add_all(&sandbox, "a");
    append(&sandbox, row(r#""id": 1"#) + &row(r#""id": 2"#));
    let _daemon = Background::quiet(&mut sandbox.command("daemon"));
    eventually("it is told", || events(&server) == ["over_limit"]);
    sandbox.run("status").prints("q is over its limit").prints("2 of 1 per day");
    append(&sandbox, "broken\n");
    assert!(concerns(&sandbox).contains(&"ledger".into()));
    eventually("it is told", || events(&server).contains(&"ledger".into()));
    assert_eq!(events(&server).iter().filter(|it| *it == "over_limit").count(), 1);
    assert_eq!(sandbox.read("posts"), "");
}

#[test]
fn mistakes_in_the_table_and_a_misspelt_platform_are_named() {
    for (keys, words) in [
        ("quotas = 'qq'", "did you mean"),
        ("quotas = []", "the list is empty"),
        ("quotas = ['q/a', 'q/b']", "named twice"),
        ("columns = { ident = 'x' }", "offpeak's columns"),
        ("statuses = { held = 'maybe' }", "`true` or `false`"),
        ("path = 'x'", "unknown key"),
    ] {
        with_ledger("per_day = 1", keys).run("check").expect(2).says(words);
    }
    limited("per_day = 1\n[ledger]").run("check").expect(2).says("the ledger has no file");

    let sandbox = with_ledger("per_day = 1\n[quotas.qiita]\nper_day = 1", "quotas = 'qiita'");
    append(
        &sandbox,
        row(r#""id": 1, "platform": "qita""#) + &row(r#""id": 2, "platform": "note""#),
    );
    let warnings = sandbox.run("check --json").json()["warnings"].to_string();
    assert!(
        warnings.contains("`qita` are not counted") && !warnings.contains("note"),
        "{warnings}"
    );
}
