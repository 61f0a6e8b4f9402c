//! Rows that say that they were not posted.

use super::{exported, import, sandbox};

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
        ("deleted", "true", "false"),
        ("deleted_at", "2025-09-25", ""),
        ("draft", "true", "drafts/a.md"),
        ("status,dry_run", "ok,true", "ok,false"),
        ("status,image_status", "skipped,", "posted,failed"),
        ("ステータス", "❌ 失敗", "投稿済み"),
        ("状態", "下書き", "公開"),
        ("投稿済み", "×", "○"),
        ("削除フラグ", "１", "０"),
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
