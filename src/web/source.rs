//! Keeps one reporter for as long as nothing that it was made from has changed. Placing a thousand
//! windows, or connecting to a database, is too much to repeat for each request.

use std::os::unix::fs::MetadataExt;

use offpeak_core::model::clock::Awake;
use offpeak_core::model::duration::MINUTE;

use crate::app::plan_cache::PlanCache;
use crate::app::quota;
use crate::app::reporter::Reporter;
use crate::base::failure::Result;
use crate::config::globals::Globals;
use crate::config::saved;
use crate::os::clock;

pub struct Source {
    globals: Globals,
    cached: Option<Cached>,
    /// That of the latest reporter. The plans outlive a reporter, and need to hear of a change.
    stamp: Stamp,
    plans: PlanCache,
}

struct Cached {
    reporter: Reporter,
    stamp: Stamp,
    /// For what no stamp shows, such as a move to another time zone.
    expires: Awake,
}

#[derive(Clone, PartialEq)]
struct Stamp {
    has_daemon: bool,
    store: Option<u64>,
    files: Vec<Option<(u64, u64, i64, i64)>>,
}

impl Stamp {
    fn of(reporter: &Reporter) -> Self {
        let settings = &reporter.machine.settings;
        let store = settings.state_dir.join(offpeak_store::FILE_NAME);
        let saved = saved::path(&settings.state_dir);
        let files = settings.sources.iter().chain([&saved]).map(|path| {
            let file = path.metadata().ok()?;
            Some((file.ino(), file.size(), file.ctime(), file.ctime_nsec()))
        });
        Self {
            has_daemon: reporter.machine.has_daemon(),
            store: store.metadata().ok().map(|file| file.ino()),
            files: files.collect(),
        }
    }
}

impl Cached {
    fn open(globals: &Globals) -> Result<Self> {
        let reporter = Reporter::open(globals)?;
        Ok(Self { stamp: Stamp::of(&reporter), expires: clock::awake() + MINUTE, reporter })
    }

    fn is_fresh(&self) -> bool {
        // Without a valid jobs file, the files to watch are unknown.
        self.reporter.problem.is_none()
            && self.reporter.machine.settings.file.is_some()
            && clock::awake() < self.expires
            && self.stamp == Stamp::of(&self.reporter)
    }
}

impl Source {
    pub fn open(globals: &Globals) -> Result<Self> {
        let cached = Cached::open(globals)?;
        let (stamp, plans) = (cached.stamp.clone(), PlanCache::new(globals));
        Ok(Self { globals: globals.clone(), cached: Some(cached), stamp, plans })
    }

    /// Catches up first, as the commands do, so that no page needs a daemon to be right. After a
    /// failure the next request opens a new reporter.
    pub(super) fn read<T>(
        &mut self,
        work: impl FnOnce(&Reporter, &PlanCache) -> Result<T>,
    ) -> Result<T> {
        let fresh = self.cached.take().filter(Cached::is_fresh);
        let cached = fresh.map_or_else(|| Cached::open(&self.globals), Ok)?;
        quota::catch_up(&cached.reporter.machine)?;
        if self.stamp != cached.stamp {
            self.stamp = cached.stamp.clone();
            self.plans.note_edit();
        }
        let value = work(&cached.reporter, &self.plans)?;
        self.cached = Some(cached);
        Ok(value)
    }
}
