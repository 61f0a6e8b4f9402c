//! Rows that say that they were not posted.

use std::fs::File;
use std::io::Write;

use super::{exported, import, sandbox};
use crate::sandbox::{Background, eventually};

const ONLY_THE_26TH: &str = "platform,account,published_at,id,source,cost,state\n\
                             qiita,,2025-09-26T23:59:59.999999+09:00,a,,1,done\n";

#[test]
fn only_the_row_that_was_posted_counts() {
    for (headings, not_posted, posted) in [
        ("status", "failed", "posted"),
        ("State", "Draft", ""),
        ("result", "error: 429", "OK"),
        ("post_status", "upload_failed", "published"),
        ("http_status", "403", "201"),
        ("success", "FALSE", "TRUE"),
        ("ok", "0", "1"),
        ("is_published", "no", "yes"),
        ("error", "timed out", ""),
        ("exit_code", "1", "0"),
        ("cancelled", "true", "false"),
        ("cancelled_at", "2025-09-25", ""),
        ("status,error,url", "failed,429,https://a.example/", "posted,,"),
        ("draft", "true", "drafts/a.md"),
        ("status,dry_run", "ok,true", "ok,false"),
        ("status,image_status", "skipped,", "posted,failed"),
        ("ステータス", "❌ 失敗", "投稿済み"),
        ("状態", "下書き", "公開"),
        ("投稿済み", "×", "○"),
        ("取消フラグ", "１", "０"),
        ("エラー", "上限です", "なし"),
    ] {
        let sandbox = sandbox();
        let rows = format!("date,id,{headings}\n2025-09-25,a,{not_posted}\n2025-09-26,a,{posted}");
        let ran = import(&sandbox, rows, "--quota qiita").expect(0);
        ran.prints("imported 1 row; 1 left out\n  1 not posted: ");
        assert_eq!(exported(&sandbox), ONLY_THE_26TH, "{headings}");
    }
}

#[test]
fn json_rows_are_left_out_too_and_need_no_date() {
    for not_posted in [
        r#""date": "2025-09-25", "id": "a", "success": false"#,
        r#""date": "2025-09-25", "id": "a", "error": {"code": 429, "token": "hunter2"}"#,
        r#""date": "2025-09-25", "id": "a", "result": {"status": "failed"}"#,
        r#""date": "2025-09-25", "id": "a", "dryRun": true"#,
        r#""status": "pending""#,
    ] {
        let sandbox = sandbox();
        let posted = r#"{"date": "2025-09-26", "id": "a", "error": null, "errors": []}"#;
        let ran = import(&sandbox, format!("{{{not_posted}}}\n{posted}"), "--quota qiita --json");
        assert_eq!(ran.expect(0).json()["left_out"], 1, "{not_posted}");
        assert_eq!(exported(&sandbox), ONLY_THE_26TH, "{not_posted}");
    }
}

#[test]
fn an_unclear_row_is_refused_by_name_until_a_flag_settles_it() {
    for (headings, cells, words, flag, added) in [
        ("status", "scheduled", "`status` is `scheduled`", "--status scheduled=yes", 1),
        ("status", "0", "`status` is `0`", "--status 0=no", 0),
        ("posted", "", "`posted` is empty", "--status =no", 0),
        ("state", "Ohio", "`state` is `Ohio`", "--column status=", 1),
        ("status,error", "posted,slow", "but `error` is set", "--column status=status", 1),
        ("twitter", "failed", "`twitter` is `failed`", "--column status=twitter", 0),
        ("status,mode", "ok,dry-run", "`mode` is `dry-run`", "--column status=mode", 0),
    ] {
        let (sandbox, rows) = (sandbox(), format!("date,id,{headings}\n2025-09-25,a,{cells}"));
        import(&sandbox, &rows, "--quota qiita").expect(2).says("line 2").says(words);
        let ran = import(&sandbox, &rows, &format!("--quota qiita --json {flag}")).expect(0);
        assert_eq!(ran.json()["added"], added, "{flag}");
    }
}

#[test]
fn an_exported_card_that_is_not_settled_still_counts() {
    let first = sandbox();
    for line in ["card add zenn --id a", "card start zenn --id a"] {
        first.run(line).expect(0);
    }
    let started = exported(&first);
    assert!(started.ends_with(",started\n"));
    for ledger in [started.replace(",started", ",unknown"), started] {
        import(&sandbox(), ledger, "").expect(0).prints("imported 1 row\n");
    }
}

#[test]
fn a_post_that_was_deleted_later_counts() {
    for (heading, cell) in [
        ("deleted", "true"),
        ("deleted_at", "2025-09-27"),
        ("status", "deleted"),
        ("状態", "削除済み"),
        ("status_id", "12345"),
    ] {
        let rows = format!("date,id,{heading}\n2025-09-25,a,{cell}");
        import(&sandbox(), rows, "--quota qiita").expect(0).prints("imported 1 row\n");
    }
}

#[test]
fn a_column_that_may_deny_a_post_is_named_and_then_obeyed() {
    for (headings, not_posted, posted) in [
        ("errors,url", "2,https://a.example/", "0,"),
        ("last_error", "HTTP 429", ""),
        ("http_code", "429", "201"),
        ("event", "post_failed", "post_ok"),
        ("job_status", "timeout", "done"),
        ("exit_status", "1", "0"),
        ("post_success", "false", "true"),
        ("status", "", "posted"),
    ] {
        let heading = headings.split(',').next().unwrap();
        let (no, yes) = (format!("2025-09-25,a,{not_posted}"), format!("2025-09-26,a,{posted}"));
        for rows in [format!("{no}\n{yes}"), format!("{yes}\n{no}")] {
            let (sandbox, rows) = (sandbox(), format!("date,id,{headings}\n{rows}"));
            import(&sandbox, &rows, "--quota qiita").expect(2).says(&format!("`{heading}` is"));
            let flags = format!("--column status={heading} --status timeout=no --status =no");
            import(&sandbox, &rows, &format!("--quota qiita {flags}")).expect(0);
            assert_eq!(exported(&sandbox), ONLY_THE_26TH, "{headings}");
        }
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "only Linux tells of a file's writers")]
fn an_open_ledger_is_read_once_its_last_line_is_whole() {
    let sandbox = sandbox();
    let mut file = File::create(sandbox.path("w.csv")).unwrap();
    file.write_all(b"date,id,status\n2025-09-25,a,").unwrap();
    sandbox.run("quota import w.csv --quota qiita").expect(2).says("w.csv is still being written");
    let line = "exec offpeak quota import w.csv --quota qiita 2> said";
    let import = Background::of(sandbox.program("sh").args(["-c", line]));
    eventually("it says that it waits", || sandbox.read("said").contains("for the writer of"));
    file.write_all(b"failed\n2025-09-26,a,posted\n").unwrap();
    import.finish().expect(0);
    assert_eq!(exported(&sandbox), ONLY_THE_26TH);
}
