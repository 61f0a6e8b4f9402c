//! `/metrics`.

use std::collections::HashSet;

use super::Dashboard;
use crate::sandbox::Sandbox;

#[test]
fn metrics_are_prometheus_text_whatever_the_names() {
    let sandbox = Sandbox::with_jobs(
        "[pools.ai]\nsize = 2\n[quotas.posts]\nrolling = { limit = 3, within = '24h' }",
    );
    sandbox.run(r#"run '記事 "a\b"' --pool ai -- true"#).expect(0);
    sandbox.run("run broken -- false").expect(1);
    sandbox.run("card add posts/me --id one").expect(0);
    let answer = Dashboard::start(&sandbox).page("/metrics");
    assert!(answer.head.contains("text/plain; version=0.0.4"));
    for line in [
        "offpeak_daemon_up 0",
        "offpeak_jobs_file_ok 1",
        r#"offpeak_attention{level="error"} 1"#,
        r#"offpeak_job_failing{job_name="記事 \"a\\b\""} 0"#,
        r#"offpeak_job_failing{job_name="broken"} 1"#,
        r#"offpeak_job_last_outcome{job_name="broken",outcome="failed"} 1"#,
        r#"offpeak_job_last_success_timestamp_seconds{job_name="broken"} 0"#,
        r#"offpeak_pool_size{pool="ai"} 2"#,
        r#"offpeak_cards_waiting{quota="posts",account="me"} 1"#,
    ] {
        assert!(answer.body.lines().any(|it| it == line), "no {line} in\n{}", answer.body);
    }

    // Each family is declared once, before its samples, and no series comes twice.
    let (mut family, mut seen) = ("", HashSet::new());
    for line in
        answer.body.strip_suffix('\n').unwrap().lines().filter(|it| !it.starts_with("# HELP"))
    {
        let (series, value) = line.rsplit_once(' ').unwrap();
        assert!(seen.insert(series), "{line}");
        match series.strip_prefix("# TYPE ") {
            Some(name) => family = name,
            None => {
                assert_eq!(series.split('{').next(), Some(family));
                assert!(value.parse::<f64>().unwrap().is_finite());
            }
        }
    }
}
