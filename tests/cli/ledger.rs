//! `offpeak quota import` and `export`.

mod shapes;
mod status;

use std::fmt::Write;

use encoding_rs::SHIFT_JIS;
use serde_json::{Value, json};

use crate::cards::{day, limited};
use crate::sandbox::{Ran, Sandbox};

const CLEAN: &str = "platform,account,published_at,id\n\
                     qiita,me,2025-09-02,記事①\n\
                     zenn,me,2025-09-03T10:00:00+09:00,b\n";

fn sandbox() -> Sandbox {
    Sandbox::with_jobs("timezone = 'Asia/Tokyo'\nquotas.qiita.per_day = 1\nquotas.zenn.per_day = 9")
}

fn import(sandbox: &Sandbox, content: impl AsRef<[u8]>, flags: &str) -> Ran {
    sandbox.write("ledger", content);
    sandbox.run(&format!("quota import ledger {flags}"))
}

fn exported(sandbox: &Sandbox) -> String {
    sandbox.run("quota export").expect(0).stdout
}

#[test]
fn a_ledger_reads_the_same_however_it_was_saved() {
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| -> Vec<u8> {
        "\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(bytes).collect()
    };
    let lines = r#"{"platform": "qiita", "account": "@Me", "published_at": "2025/9/2", "id": "記事①"}

        {"id": "b", "platform": "zenn", "account": "me", "published_at": 1756861200, "tags": []}"#;
    let saved: [Vec<u8>; 13] = [
        CLEAN.into(),
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")).into(),
        utf16(&CLEAN.replace(',', "\t"), u16::to_le_bytes),
        utf16(CLEAN, u16::to_be_bytes),
        SHIFT_JIS.encode(&CLEAN.replace("2025-09-02", "2025年9月2日")).0.into(),
        CLEAN.replace(',', ";").replace('\n', "\r").into(),
        format!("投稿台帳,,,\n\n{}", CLEAN.replace('\n', "\n,,,\n\n")).into(),
        CLEAN.replace("platform,account,published_at", "Platform, ACCOUNT, Published At").into(),
        CLEAN.replace("qiita,me,2025-09-02", "Qiita, @ME ,２０２５/９/２").into(),
        CLEAN.replace("2025-09-03T10:00:00+09:00", "2025/9/3 10:00").trim_end().into(),
        CLEAN.replace("platform,account,published_at", "投稿先,アカウント,公開日時").into(),
        lines.into(),
        format!("[\n{}\n]", lines.replacen("}\n", "},\n", 1)).into(),
    ];
    for (index, content) in saved.iter().enumerate() {
        let sandbox = sandbox();
        import(&sandbox, content, "").expect(0).prints("imported 2 rows");
        let expected = "platform,account,published_at,id,source,cost,state\n\
                        qiita,me,2025-09-02T23:59:59.999999+09:00,記事①,,1,done\n\
                        zenn,me,2025-09-03T10:00:00+09:00,b,,1,done\n";
        assert_eq!(exported(&sandbox), expected, "form {index}");
    }
}

#[test]
fn each_bad_row_is_named_with_its_line_and_nothing_is_imported() {
    let sandbox = sandbox();
    let bad = [
        ("qiita,me,2/9/2025,c", "2/9/2025"),
        ("qiita,me,2025-02-30,d", "2025-02-30"),
        ("qita,me,2025-09-04,e", "unknown quota"),
        ("qiita,me,,f", "no published_at"),
        ("qiita,me,2025-09-04,", "neither an id nor a source"),
        ("qiita,,2025-09-04,g", "counted per account"),
        ("qiita,me,2025-09-04,h,i", "5 cells under 4 headings"),
        ("qiita,me,2025-09-04,1.83E+18", "spreadsheet"),
        ("qiita,me,2025-09-04,\"j", "never closes"),
    ];
    let rows = bad.map(|(row, _)| row).join("\n");
    let ran = import(&sandbox, format!("{CLEAN}{rows}\n"), "").expect(2).says("has 9 bad rows");
    for (number, (_, words)) in (4..).zip(bad) {
        let place = format!("ledger, line {number}: ");
        let is_named = ran.stderr.lines().any(|line| line.contains(&place) && line.contains(words));
        assert!(is_named, "no {words:?} for line {number} in\n{}", ran.stderr);
    }
    import(&sandbox, "platform,id\nqiita,a\n", "").expect(2).says("no column published_at");
    import(&sandbox, "{\"id\": 1\n", "").expect(2).says("line 1");
    import(&sandbox, b"PK\x03\x04", "").expect(2).says("save the sheet as CSV");
    import(&sandbox, CLEAN.replace("2025-09-02", "45902"), "").expect(2).says("as a date");
    import(&sandbox, "", "").expect(0).says("has no rows");
    sandbox.run("quota import gone.csv").expect(2).says("gone.csv");
    assert_eq!(sandbox.json("quota export"), json!([]));
}

#[test]
fn flags_fill_in_leave_out_and_rehearse() {
    let sandbox = sandbox();
    let bare = "published_at,source,cost\n2025-09-02,posts/a.md,3\n";
    import(&sandbox, bare, "--quota qiita --dry-run").expect(0).prints("would import 1 row");
    assert!(!sandbox.path("state").exists());
    import(&sandbox, bare, "").expect(2).says("--quota");
    import(&sandbox, bare, "--quota qiita --account @Me").expect(0);
    let mixed = CLEAN.replace("qiita", "note");
    assert_eq!(
        import(&sandbox, mixed, "--skip-unknown --no-account --json").expect(0).json(),
        json!({"added": 1, "existing": 0, "left_out": 1, "cards_moved": 0, "dry_run": false})
    );
    assert_eq!(sandbox.json("quota export zenn")[0]["account"], Value::Null);
    assert_eq!(
        sandbox.json("quota export qiita/me"),
        json!([{
            "platform": "qiita", "account": "me", "id": null, "source": "posts/a.md", "cost": 3,
            "published_at": "2025-09-02T23:59:59.999999+09:00", "state": "done",
        }])
    );
}

#[test]
fn nothing_is_counted_twice() {
    let sandbox = sandbox();
    let by_source =
        "platform,account,published_at,source\nzenn,me,2025-09-04,https://z.example/1\n";
    for line in ["add zenn/me --id b", "start zenn/me --id b"] {
        sandbox.run(&format!("card {line}")).expect(0);
    }
    sandbox.run("card done zenn/me --id b --source https://z.example/1").expect(0);
    import(&sandbox, by_source, "").expect(0).prints("imported 0 rows; 1 known already");
    import(&sandbox, CLEAN, "").expect(0).prints("imported 1 row; 1 known already");
    let ledger = std::fs::File::open(sandbox.path("ledger")).unwrap();
    Ran::of(sandbox.command("quota import -").stdin(ledger)).prints("0 rows; 2 known already");
    assert_eq!(exported(&sandbox).lines().count(), 3);
}

#[test]
fn a_recent_row_that_is_taken_for_one_of_another_date_is_warned_of() {
    let sandbox = limited("per_day = 1");
    let rows = [(-9, "old"), (-8, "old"), (-1, "daily.md"), (0, "daily.md"), (0, "b"), (0, "b")];
    let rows = rows.map(|(days, source)| format!("{},{source}\n", day(days))).concat();
    let ran = import(&sandbox, format!("published_at,source\n{rows}"), "--quota q").expect(0);
    let warning = format!("`daily.md` for {}, so it was not counted for {}", day(-1), day(0));
    assert_eq!(ran.says(&warning).stderr.matches("warning").count(), 1);
}

#[test]
fn exported_cells_are_never_formulas_and_every_format_reads_back() {
    let first = sandbox();
    for id in ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "'=1", "＝1", "a,\"b\";=c", "#1", "'a"] {
        let flags = [format!("--id={id}"), format!("--source={id}/")];
        Ran::of(first.command("quota record zenn/=me --cost 2").args(flags)).expect(0);
    }
    let csv = exported(&first);
    let rows = csv::Reader::from_reader(csv.as_bytes()).into_records().map(Result::unwrap);
    let cells: Vec<String> =
        rows.flat_map(|row| row.deserialize::<Vec<_>>(None).unwrap()).collect();
    assert_eq!(cells.len(), 70);
    for cell in cells {
        assert!(!cell.trim_start().starts_with(['=', '+', '-', '@', '＝']), "{cell}");
    }
    for format in ["csv", "excel", "jsonl", "json"] {
        let written = first.run(&format!("quota export --format {format}")).expect(0).stdout;
        assert_eq!(written.starts_with('\u{feff}'), format == "excel");
        let second = sandbox();
        import(&second, &written, "").expect(0).prints("imported 10 rows");
        assert_eq!(exported(&second), csv, "{format}");
        import(&first, &written, "").expect(0).prints("imported 0 rows");
    }
}

#[test]
fn a_long_import_shows_progress_and_leaves_no_long_log_behind() {
    let sandbox = sandbox();
    let mut ledger = String::from("published_at,id\n");
    for row in 0..50_000 {
        writeln!(ledger, "{},{row}", 1_600_000_000 + row).unwrap();
    }
    import(&sandbox, ledger, "--quota zenn").expect(0).says("read 50000 rows").prints("50000 rows");
    let log = std::fs::metadata(sandbox.path("state/offpeak.db-wal")).unwrap();
    assert!(log.len() < 100_000, "every later command would read {} bytes", log.len());
    assert_eq!(import(&sandbox, CLEAN, "--no-account").expect(0).stderr, "");
}
