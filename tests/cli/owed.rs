//! Work that stays owed: holds, turns, `retry`, `ack`, `--force`, starvation and staleness.

mod by_hand;
mod followers;
mod holds;
mod turns;

use std::rc::Rc;

use jiff::ToSpan;
use jiff::civil::Date;
use offpeak::base::files;
use offpeak::config;
use offpeak::config::globals::Globals;
use offpeak::os::clock;
use offpeak_core::model::zone::Zone;
use offpeak_playback::{Act, Call, Playback};
use offpeak_store::Store;
use serde_json::Value;

use crate::sandbox::{Sandbox, eventually};

/// A sandbox in a zone where it is now about noon, so that no day ends during a test.
pub struct Noon {
    pub sandbox: Sandbox,
    zone: Zone,
}

impl std::ops::Deref for Noon {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Noon {
    pub fn new(jobs: &str) -> Self {
        let zone = format!("Etc/GMT{:+}", clock::now().as_second() / 3600 % 24 - 12);
        let noon = Self { sandbox: Sandbox::new(), zone: zone.parse().unwrap() };
        noon.edit(jobs);
        noon
    }

    pub fn edit(&self, jobs: &str) {
        self.write("new.toml", format!("timezone = '{}'\n{jobs}", self.zone));
        std::fs::rename(self.path("new.toml"), self.path("offpeak.toml")).unwrap();
    }

    pub fn date(&self, days_from_today: i64) -> Date {
        self.zone.date(clock::now()) + days_from_today.days()
    }

    /// Plays the daemon into the real store on a virtual clock, from so many days ago until 11:00
    /// today. Each command does as `act` says.
    pub fn play_past(&self, days: i64, act: fn(&Call<'_>) -> Act) {
        self.play_past_until(days, 0, act);
    }

    /// The same, until 11:00 so many days from today.
    pub fn play_past_until(&self, days: i64, last_day: i64, act: fn(&Call<'_>) -> Act) {
        let (file, state) = (self.path("offpeak.toml"), self.path("state"));
        let globals =
            Globals { config: Some(file), state_dir: Some(state.clone()), ..Globals::default() };
        let config = config::load(&globals).unwrap();
        files::create_private_dir(&state).unwrap();
        let start = self.zone.first_instant(self.date(-days).into());
        let open = |clock| Store::sqlite(&state, clock);
        let world = Playback::with_store(start, Rc::new(act), open).unwrap();
        world.save(config.settings.policy, config.jobs);
        world.start_daemon();
        world.run_until(self.zone.first_instant(self.date(last_day).at(11, 0, 0, 0)));
        world.terminate(&world.daemon().unwrap());
        world.run_for(std::time::Duration::from_secs(10));
    }
}

pub fn succeeds(_: &Call<'_>) -> Act {
    Act::succeeds(std::time::Duration::ZERO)
}

/// `kind job` for each thing about a job that needs attention.
fn attention(sandbox: &Sandbox) -> Vec<String> {
    let status = sandbox.json("status");
    let named = |it: &Value| Some(format!("{} {}", it["kind"].as_str()?, it["job"].as_str()?));
    status["attention"].as_array().unwrap().iter().filter_map(named).collect()
}

pub const NOTICES: &str =
    "notify.command = '{ echo \"[$OFFPEAK_NOTICE_EVENT]\"; cat; } >> notices'";

#[track_caller]
pub fn await_notice(sandbox: &Sandbox, words: &str) {
    eventually(&format!("a notice says {words:?}"), || sandbox.read("notices").contains(words));
}
