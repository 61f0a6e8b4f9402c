//! A laptop's last few days, played on a virtual clock into a real store, up to this morning.

use std::rc::Rc;

use jiff::civil::Date;
use jiff::{Timestamp, ToSpan};
use offpeak::base::files;
use offpeak::config::globals::Globals;
use offpeak::config::{self, Config};
use offpeak::os::clock;
use offpeak_core::model::clock::between;
use offpeak_core::model::duration::{MINUTE, SECOND};
use offpeak_core::model::result::Summary;
use offpeak_core::model::zone::Zone;
use offpeak_core::quota::{self, Request};
use offpeak_playback::{Act, Call, Playback, Script};
use offpeak_store::Store;

use crate::sandbox::Sandbox;

const JOBS: &str = r#"
defaults = { command = "true", timeout = "3h" }
pools.ai.size = 2
quotas.agent-runs = { per_day = 50, headroom = "10%" }
quotas.qiita.per_day = 1

[jobs]
triage-inbox = { schedule = "H * * * *", takes = "10m", pool = "ai", quota = "agent-runs" }
review-pull-requests = { schedule = ["14:20", "17:40", "22:10"], takes = "45m", pool = "ai", quota = "agent-runs" }
"記事の下書き" = { schedule = ["06:30", "13:30"], once_per = "day", takes = "40m", pool = "ai", quota = "agent-runs" }
research-agent = { schedule = "21:40", takes = "2h", pool = "ai", quota = "agent-runs" }
blog-verify = { schedule = "22:20", takes = "20m", pool = "ai", retries = 1, retry_delay = "30m" }
publish-qiita = { schedule = "18:00-20:00", takes = "5m", cards = "qiita" }
backup-photos = { schedule = "03:10", takes = "50m" }
morning-digest = { schedule = "05:40", takes = "5m", catch_up = "30m" }
translate-docs = { schedule = "11:05", takes = "45m", pool = "ai" }
"#;

/// What each run of a job reports.
const RESULTS: [(&str, &str, &str); 3] = [
    ("review-pull-requests", "1.84", "Reviewed 3 pull requests. One lacks a test for retries."),
    ("research-agent", "3.25", "Compared 4 queue libraries, and wrote notes/queues.md"),
    ("記事の下書き", "0.62", "launchd の記事を下書きしました"),
];

pub struct Night {
    pub sandbox: Sandbox,
    pub today: Date,
}

fn act(call: &Call<'_>) -> Act {
    let planned = call.job.takes.unwrap_or(MINUTE);
    match (call.job.name.as_str(), call.run.attempt) {
        ("blog-verify", 1) => Act::exits(1, planned / 2),
        _ => Act::succeeds(planned * (8 + call.run.id as u32 % 5) / 10),
    }
}

/// A jobs file in a zone where it is now a given hour.
pub struct Stage {
    pub sandbox: Sandbox,
    pub today: Date,
    now: Timestamp,
    zone: Zone,
}

impl Stage {
    pub fn at_hour(hour: i8, jobs: &str) -> Self {
        let now = clock::now();
        // These names have their signs reversed.
        let east = (hour + 11 - Zone::utc().civil(now).hour()).rem_euclid(24) - 11;
        let zone: Zone = format!("Etc/GMT{:+}", -east).parse().unwrap();
        let sandbox = Sandbox::with_jobs(&format!("timezone = '{zone}'{jobs}"));
        Self { sandbox, today: zone.date(now), now, zone }
    }

    pub fn at(&self, days: i64, hour: i8, minute: i8) -> Timestamp {
        self.zone.first_instant((self.today + days.days()).at(hour, minute, 0, 0))
    }

    /// A virtual laptop that writes to the sandbox's store.
    pub fn world(&self, start: Timestamp, script: Rc<dyn Script>) -> (Playback, Config) {
        let (file, state) = (self.sandbox.path("offpeak.toml"), self.sandbox.path("state"));
        let globals =
            Globals { config: Some(file), state_dir: Some(state.clone()), ..Globals::default() };
        files::create_private_dir(&state).unwrap();
        let world =
            Playback::with_store(start, script, |clock| Store::sqlite(&state, clock)).unwrap();
        world.set_host("laptop".parse().unwrap());
        (world, config::load(&globals).unwrap())
    }
}

/// The lid was closed from 01:25 to 06:50, and two days ago for an hour in the middle of a run.
pub fn play() -> Night {
    play_with(None)
}

/// The job `failing` exits 1 today.
pub fn play_with(failing: Option<&'static str>) -> Night {
    let stage = Stage::at_hour(9, JOBS);
    let (now, at) = (stage.now, |days, hour, minute| stage.at(days, hour, minute));
    let today = at(0, 0, 0);
    let script = move |call: &Call<'_>| match failing == Some(call.job.name.as_str()) {
        true if call.run.due >= today => Act::exits(1, 4 * MINUTE),
        _ => act(call),
    };
    let (world, config) = stage.world(at(-2, 12, 0), Rc::new(script));
    world.save(config.settings.policy, config.jobs);
    for title in ["rust-timers", "sqlite-wal", "launchd入門", "cron-pitfalls", "agent-budgets"] {
        let mut card = Request::new("qiita".parse().unwrap(), title.parse().unwrap());
        card.data = Some(format!(r#"{{"file": "posts/{title}.md"}}"#).parse().unwrap());
        world.transact(|txn| quota::add_card(txn.tx, &txn.policy.quotas, &card)).unwrap().unwrap();
    }
    world.start_daemon();
    world.run_until(at(-2, 14, 40));
    world.sleep_for(60 * MINUTE);
    world.run_until(at(0, 1, 25));
    world.sleep_for(between(world.now(), at(0, 6, 50)));
    // A run that the virtual machine began now would have no real process to finish it.
    world.run_until(now - 15 * MINUTE);
    while world.history().unwrap().iter().any(|run| run.is_open()) && world.now() < now {
        world.run_for(10 * SECOND);
    }
    for mut run in world.history().unwrap().into_iter().filter(|run| run.started_at.is_some()) {
        let Some((_, cost, summary)) = RESULTS.iter().find(|it| it.0 == run.job.as_str()) else {
            continue;
        };
        (run.result.cost, run.result.summary) = (cost.parse().ok(), Summary::new(summary));
        world.transact(|txn| Ok(txn.save(&mut run.clone())?)).unwrap();
    }
    Night { sandbox: stage.sandbox, today: stage.today }
}
