//! The stated limits: at each the input is taken, and past it refused, under a cap on memory and time.

use crate::processes::shell;
use crate::sandbox::{Ran, Sandbox};

/// The caps are on processor time, which a busy machine does not use up, and on the heap.
fn capped(sandbox: &Sandbox, line: &str) -> Ran {
    shell(sandbox, &format!("ulimit -t 60; ulimit -d 1000000 2>/dev/null; {line}"))
}

#[test]
fn a_file_over_16_mib_is_refused_however_long_it_is() {
    let sandbox = Sandbox::new();
    let comment = |bytes: usize| format!("#{}\n", "x".repeat(bytes - 2));
    sandbox.write("full", comment(16 << 20));
    sandbox.write("over", comment((16 << 20) + 1));
    capped(&sandbox, "offpeak check --config full").expect(0);
    for file in ["over", "/dev/zero"] {
        for line in [
            "check --config FILE",
            "check --quota-file FILE --config /dev/null",
            "run j --env-file FILE -- true",
            "run j --skip-dates FILE -- true",
            "audit FILE",
            "spread FILE",
            "import FILE",
        ] {
            let line = format!("offpeak {}", line.replace("FILE", file));
            capped(&sandbox, &line).expect(2).says("16 MiB");
        }
    }
}

#[test]
fn more_than_50_000_jobs_are_refused() {
    let jobs: String = (0..50_000).map(|n| format!("j{n}.command = 'true'\n")).collect();
    let sandbox = Sandbox::with_jobs(&format!("[jobs]\n{jobs}"));
    capped(&sandbox, "offpeak run j49999").expect(0);
    sandbox.write("offpeak.toml", format!("[jobs]\n{jobs}more.command = 'true'"));
    capped(&sandbox, "offpeak run j49999").expect(2).says("50,000");
}

#[test]
fn a_name_or_an_id_over_256_bytes_is_refused() {
    let sandbox = Sandbox::with_jobs("quotas.q.per_day = 9");
    let full = "あ".repeat(85) + "a";
    for line in ["run NAME -- true", "run j --pool NAME=1 -- true", "card add q/NAME --id NAME"] {
        capped(&sandbox, &format!("offpeak {}", line.replace("NAME", &full))).expect(0);
        let over = line.replace("NAME", &format!("{full}a"));
        capped(&sandbox, &format!("offpeak {over}")).expect(2).says("256 bytes");
    }
}

#[test]
fn card_data_over_64_kib_is_refused_and_up_to_it_reaches_the_job() {
    let sandbox = Sandbox::with_jobs("quotas.q.per_day = 9");
    let add = |bytes: usize| {
        sandbox.write("data", format!("\"{}\"", "x".repeat(bytes - 2)));
        capped(&sandbox, r#"offpeak card add q --id a --data "$(cat data)""#)
    };
    add((64 << 10) + 1).expect(2).says("64 KiB");
    add(64 << 10).expect(0);
    let job = capped(&sandbox, "offpeak run j --cards q -- printenv OFFPEAK_CARD_DATA").expect(0);
    assert_eq!(job.stdout.trim_end(), sandbox.read("data"));
}

#[test]
fn long_lines_and_floods_of_errors_are_refused() {
    let sandbox = Sandbox::new();
    for jobs in [
        format!("a = {}", "“a” ".repeat(200_000)),
        format!("avoid = [{}]{}", "[],".repeat(30_000), "\n".repeat(1 << 20)),
    ] {
        sandbox.write("offpeak.toml", jobs);
        assert!(capped(&sandbox, "offpeak check").expect(2).stderr.lines().count() < 11_000);
    }
}

#[test]
fn defaults_that_would_be_copied_past_256_mib_are_refused() {
    let jobs: String = (0..20_000).map(|n| format!("[jobs.j{n}]\ncommand = 'true'\n")).collect();
    let large = "x".repeat(100_000);
    for default in [
        format!("env.A = '{large}'"),
        format!("verify = '{large}'"),
        format!("schedule = [{}]", "'06:30',".repeat(1000)),
    ] {
        let sandbox = Sandbox::with_jobs(&format!("[defaults]\n{default}\n{jobs}"));
        capped(&sandbox, "offpeak check").expect(2).says("the limit is 256 MiB");
    }
}
