//! Ledgers as other programs keep them.

use serde_json::Value;

use super::{import, sandbox};
use crate::sandbox::Sandbox;

/// Each use as `PLATFORM DAY ID`.
fn uses(sandbox: &Sandbox) -> Vec<String> {
    let rows = sandbox.json("quota export");
    let text = |row: &Value, field: &str| row[field].as_str().unwrap().to_owned();
    let shown = |row| {
        format!(
            "{} {} {}",
            text(row, "platform"),
            &text(row, "published_at")[8..10],
            text(row, "id")
        )
    };
    rows.as_array().unwrap().iter().map(shown).collect()
}

#[test]
fn rows_are_found_in_any_wrapper_on_one_line_or_many() {
    // A and B stand for the fields of two rows, and D2 and D3 for their dates.
    for (shape, flags) in [
        (r#"{"posts": [{A}, {B}]}"#, ""),
        (r#"{"v": 1, "date": D3, "status": "idle", "tags": ["x"], "mine": [{A}, {B}]}"#, ""),
        (r#"{"meta": {"date": D3}, "last_run": {"date": D3}, "data": {"items": [{A}, {B}]}}"#, ""),
        (r#"{"posted": [{A}, {B}], "failed": [{"date": D2, "id": "c"}], "queue": []}"#, ""),
        (r#"{"posts": [{A}, {B}], "ideas": [{"title": "c"}]}"#, "--status ideas=no"),
        (r#"{"2025-09": [{A}], "2025-10": [{B}]}"#, ""),
        (r#"{"101": {"date": D2}, "102": {"posted_at": D3, "tags": []}}"#, ""),
        (r#"{"posts": {"101": {"date": D2}, "102": {"date": D3}, "c": {"status": "failed"}}}"#, ""),
        (r#"{"101": D2, "102": 1756861200}"#, ""),
        (r#"{"posted": {"101": D2, "102": D3}, "updated_at": D3}"#, ""),
        (r#"{D2: "101", D3: 102, "2025-09-04": false}"#, ""),
        (r#"{D2: ["101"], D3: [{"id": 102}]}"#, ""),
        (r#"{D2: {"tweet_id": 101}, D3: {"tweet_id": 102}}"#, "--column id=tweet_id"),
        (r#"[{"date": D2, "posts": [{"id": 101}]}, {"date": D3, "posts": [{"id": 102}]}]"#, ""),
        (r#"[{"date": D2, "result": {"id": 101}}, {"post": {B}, "user": {"id": 7}}]"#, ""),
        (r#"[{"date": D2, "x": {"no": 101}}, {"date": D3, "x": {"no": 102}}]"#, "--column id=x.no"),
        (
            r#"{"posts": [{"ts": 1756774800000, "tweet_id": 101}, {"ts": D3, "tweet_id": "102"}]}"#,
            "--column id=tweet_id --column date=ts",
        ),
    ] {
        let line = (shape.replace("{A}", r#"{"date": D2, "id": "101"}"#))
            .replace("{B}", r#"{"date": D3, "id": 102}"#)
            .replace("D2", r#""2025-09-02""#)
            .replace("D3", r#""2025-09-03""#);
        let spread = format!("{:#}", line.parse::<Value>().unwrap());
        for ledger in [line, spread] {
            let sandbox = sandbox();
            let ran = import(&sandbox, &ledger, &format!("--quota qiita {flags}"));
            assert_eq!(ran.code, Some(0), "{ledger}\n{}", ran.stderr);
            assert_eq!(uses(&sandbox), ["qiita 02 101", "qiita 03 102"], "{ledger}");
        }
    }
}

#[test]
fn a_key_that_names_a_quota_is_the_platform() {
    for ledger in [
        r#"{"qiita": [{"date": "2025-09-02", "id": "a"}], "Zenn": {"a": "2025-09-03"}}"#,
        r#"{"a": {"qiita": {"date": "2025-09-02"}, "zenn": {"date": "2025-09-03"}}}"#,
    ] {
        let sandbox = sandbox();
        import(&sandbox, ledger, "").expect(0);
        assert_eq!(uses(&sandbox), ["qiita 02 a", "zenn 03 a"], "{ledger}");
    }
}

#[test]
fn a_refusal_names_its_true_cause() {
    let sandbox = sandbox();
    let tweets = "{\"posts\": [\n{\"date\": \"2025-09-02\", \"tweet_id\": \"101\"}\n]}";
    for (ledger, flags, cause, fix) in [
        (tweets, "", "line 2: the row has no column id or source", "--column id=tweet_id"),
        ("created_at,slug\n2025-09-02,a", "", "`slug`", "published_at=created_at --column id=slug"),
        ("date,url\n2025-09-02,a", "--column id=twet", "no column `twet`", "--column id="),
        (tweets, "--column tweet_id=id", "`tweet_id` is not", "published_at"),
        ("[\"a\", \"b\"]", "", "not an object", "published_at"),
        ("{\"posted\": [\"a\"]}", "", "not an object", "published_at"),
        ("{\"posts\": [\n{\"id\": 1},\n]}", "", "line 3: it is not JSON", "trailing comma"),
        (r#"{"2025-09-02": 3}"#, "", "an id or a count", "--column cost=value"),
        (r#"{"al": [{"id": 1}], "bo": [{"id": 2}]}"#, "", "under `al`", "--column account=group"),
    ] {
        import(&sandbox, ledger, &format!("--quota qiita {flags}")).expect(2).says(cause).says(fix);
    }
    import(&sandbox, "作成,記事\n2025/9/2,a", "--quota qiita --column date=作成 --column id=記事")
        .expect(0);
    assert_eq!(uses(&sandbox), ["qiita 02 a"]);
}

#[test]
fn an_encoding_that_is_only_assumed_is_named() {
    let ledger = encoding_rs::SHIFT_JIS.encode("date,id\n2025-09-02,記事\n").0;
    import(&sandbox(), ledger, "--quota qiita").expect(0).says("read as Shift_JIS").says("UTF-8");
}
