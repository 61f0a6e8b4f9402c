//! A user's own script around `claude -p`, started twice a day with no daemon.

use jiff::civil::time;
use offpeak::os::clock;
use offpeak_core::model::zone::Zone;
use serde_json::json;

use super::*;
use crate::run::verdicts;
use crate::sandbox::shift_clock;

const SCRIPT: &str = r#"set -eu
if [ -z "${IS_UPDATED-}" ]; then
    offpeak wait "$ANTHROPIC_BASE_URL"
    git pull
    IS_UPDATED=1 exec sh "$0"
fi
echo "The script is at version 1."
claude -p "Do task-1." --output-format stream-json --verbose \
    ${OFFPEAK_AGENT_SESSION:+--resume "$OFFPEAK_AGENT_SESSION"}
echo "The script has ended."
"#;

/// Makes the folder `origin` a repository, and `project` its clone.
pub fn clone_origin(setup: &Setup) {
    let lines = "set -e
        git config --global user.name test
        git config --global user.email test@example.com
        cp notes.txt origin; cd origin
        git init; git add .; git commit -m one; git clone . ../project";
    Ran::of(&mut setup.shell(lines)).expect(0);
}

#[test]
#[ignore = "needs the agent clients, git and libfaketime"]
fn the_second_start_of_the_day_continues_the_session_of_the_first() {
    with_each(&["claude"], |setup| {
        setup.write("origin/daily.sh", SCRIPT);
        clone_origin(&setup);
        setup.write("origin/daily.sh", SCRIPT.replace("version 1", "version 2"));
        Ran::of(&mut setup.shell("git -C origin commit -am two")).expect(0);

        // It is between 06:00 and 07:00 there, so the provider's reset falls between the two starts.
        let now = clock::now();
        let hours_behind_utc = (Zone::utc().civil(now).hour() + 6) % 24 - 12;
        let zone: Zone = format!("Etc/GMT{hours_behind_utc:+}").parse().unwrap();
        let start_at = |hour, minute| {
            let start = zone.first_instant(zone.date(now).to_datetime(time(hour, minute, 0, 0)));
            let mut command = setup.shell(&format!(
                "exec offpeak run daily --timezone {zone} --agent claude --once-per day \
                 --dir project --env LD_PRELOAD= -- sh daily.sh"
            ));
            let seconds = start.duration_since(clock::now()).as_secs();
            Ran::of(shift_clock(&mut command, &format!("{seconds:+}")))
        };

        setup.provider_does(json!({"tool": "read", "fault": "limit", "resets_after": 5 * 3600}));
        start_at(6, 30).expect(75).prints("version 2");
        setup.provider_does(json!({"tool": "read"}));
        start_at(7, 30).expect(0);
        assert_eq!(setup.work_on("task-1"), ["tool"]);
        start_at(13, 30).expect(0).prints("The script has ended.");
        start_at(14, 30).expect(0);

        let expected = ["deferred/limit", "skipped/quota", "succeeded", "skipped/done"];
        assert_eq!(verdicts(&setup, "daily"), expected);
        let runs = setup.runs();
        assert_eq!(runs[0]["agent"]["session"], runs[2]["agent"]["session"]);
        assert_eq!(runs[2]["summary"], "Finished task-1.");
        assert_eq!(setup.work_on("task-1"), ["tool", "answer"]);
        assert_each_request_counts_once(&setup, 2);
    });
}
