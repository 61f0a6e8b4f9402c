//! Real crontabs, plists and timers, in the directory that `OFFPEAK_CORPUS` names. None is run.

use std::path::{Path, PathBuf};

use serde_json::json;

use crate::import::{import, jobs_of};
use crate::sandbox::Sandbox;

fn corpus() -> PathBuf {
    std::env::var_os("OFFPEAK_CORPUS").expect("OFFPEAK_CORPUS").into()
}

pub fn files(dir: &str) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(corpus().join(dir)).unwrap();
    let mut paths: Vec<PathBuf> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    assert!(!paths.is_empty());
    paths
}

pub fn quoted(path: &Path) -> String {
    shlex::try_quote(path.to_str().unwrap()).unwrap().into()
}

#[test]
#[ignore = "needs the corpus, named by OFFPEAK_CORPUS"]
fn every_file_is_read_and_imports_as_a_sound_jobs_file() {
    for path in ["crontab", "launchd", "systemd"].into_iter().flat_map(files) {
        let (sandbox, file) = (Sandbox::new(), quoted(&path));
        let report = sandbox.json(&format!("audit {file}"));
        for finding in report["findings"].as_array().unwrap() {
            assert!(finding["line"].is_u64(), "{finding}");
            assert!(finding["severity"] != "error" || finding["kind"] == "never_runs", "{finding}");
        }
        let read = report["jobs"].as_array().unwrap().len();
        assert!(read > 0, "{file}");
        let imported = import(&sandbox, &file).as_object().map_or(0, |jobs| jobs.len());
        assert_eq!(imported, if file.contains("@.") { 0 } else { read }, "{file}");
        sandbox.run("check").expect(0);
    }
}

#[test]
#[ignore = "needs the corpus, named by OFFPEAK_CORPUS"]
fn audit_gives_the_known_figures_and_spread_the_proven_lowest_peak() {
    let table = std::fs::read_to_string(corpus().join("peaks.tsv")).unwrap();
    assert!(table.lines().count() > 1);
    for row in table.lines().skip(1) {
        let (name, figures) = row.split_once('\t').unwrap();
        let figures: Vec<u64> = figures.split('\t').map(|figure| figure.parse().unwrap()).collect();
        let sandbox = Sandbox::new();
        let audit = |file: &str| {
            let report = sandbox.json(&format!("audit {file} --from 2027-02-01"));
            let jobs = report["jobs"].as_array().unwrap();
            let has_users = name.ends_with(".system");
            assert!(jobs.iter().all(|job| job["user"].is_string() == has_users), "{name}");
            let runs: u64 = jobs.iter().map(|job| job["runs"].as_u64().unwrap()).sum();
            json!([jobs.len(), runs, report["peak_starts"]])
        };
        // Under another name, so that the ending cannot give the format away.
        sandbox.write("before", std::fs::read(corpus().join(name)).unwrap());
        assert_eq!(audit("before"), json!(figures[..3]), "{name}");
        let after = sandbox.run("spread before").expect(0).stdout;
        sandbox.write("after", &after);
        assert_eq!(audit("after"), json!([figures[0], figures[1], figures[3]]), "{name}");
        assert_eq!(sandbox.run("spread after").expect(0).stdout, after, "{name}");
    }
}

#[test]
#[ignore = "needs the corpus, named by OFFPEAK_CORPUS"]
fn defaults_make_an_imported_crontab_short_and_keep_its_meaning() {
    let sandbox = Sandbox::new();
    let text = |path: &Path, flag: &str| {
        sandbox.run(&format!("import {} {flag}", quoted(path))).expect(0).stdout
    };
    for path in files("crontab") {
        assert_eq!(jobs_of(&text(&path, "")), jobs_of(&text(&path, "--no-defaults")), "{path:?}");
    }
    let lines = text(&corpus().join("crontab/mozilla-sumo.user"), "").lines().count();
    assert!(lines < 110, "{lines}");
}
