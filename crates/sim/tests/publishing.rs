//! Writers, a publisher and a slow site, under kills, power cuts, sleep and `card move`. The site and
//! the writers' files are kept apart from the store, and are what is checked.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use jiff::Timestamp;
use offpeak_core::model::card::{CardView, State};
use offpeak_core::model::duration::{DAY, HOUR, MINUTE, SECOND};
use offpeak_core::model::error::Fault;
use offpeak_core::model::job::{Command, Job};
use offpeak_core::model::name::{CardId, QuotaRef};
use offpeak_core::model::period::Unit;
use offpeak_core::model::policy::Policy;
use offpeak_core::model::process::{Exit, ProcessId};
use offpeak_core::model::quota::Rules;
use offpeak_core::model::schedule::Timing;
use offpeak_core::model::zone::Zone;
use offpeak_core::quota::{self, Rebooking, Request, Wanted};
use offpeak_playback::{Act, Call, Edge, Kind, Playback, Process, Script, World};
use offpeak_store::Store;

const PER_DAY: u64 = 2;
/// The longest that the site takes to show a post.
const LAG: Duration = Duration::from_mins(10);

struct Outside {
    rng: Rng,
    is_calm: bool,
    /// The living writers, each with its draft.
    writing: Vec<(ProcessId, CardId)>,
    written: BTreeSet<CardId>,
    /// When each post arrived, and when it is shown.
    posts: Vec<(CardId, Timestamp, Timestamp)>,
    breaches: Vec<String>,
}

struct Commands(RefCell<Outside>);

impl Outside {
    fn goes_wrong(&mut self, one_in: u8) -> bool {
        !self.is_calm && self.rng.u8(..one_in) == 0
    }

    fn write(&mut self, id: CardId, process: &ProcessId) -> Act {
        if self.writing.iter().any(|(_, draft)| *draft == id) {
            self.breaches.push(format!("{id} has two writers"));
        }
        self.writing.push((process.clone(), id));
        Act::exits(self.goes_wrong(4).into(), self.rng.u32(1..40) * MINUTE)
    }

    fn post(&mut self, id: CardId, now: Timestamp) -> Act {
        let takes = self.rng.u32(1..900) * SECOND;
        if self.goes_wrong(5) {
            return Act::exits(self.rng.choice([1, 75]).unwrap(), takes);
        }
        if !self.written.contains(&id) {
            self.breaches.push(format!("{id} is posted unwritten"));
        }
        if self.posts.iter().any(|post| post.0 == id) {
            self.breaches.push(format!("{id} is posted twice"));
        }
        self.posts.push((id, now, now + LAG / self.rng.u32(1..4)));
        Act::exits(self.goes_wrong(2).into(), takes)
    }
}

impl Script for Commands {
    fn act(&self, call: &Call<'_>) -> Act {
        let (outside, now) = (&mut *self.0.borrow_mut(), call.world.now());
        let (_, id) = call.variables.iter().find(|(name, _)| *name == "OFFPEAK_CARD_ID").unwrap();
        let id: CardId = id.parse().unwrap();
        match call.kind {
            Kind::Job if call.job.writes_drafts() => outside.write(id, call.process),
            Kind::Job => outside.post(id, now),
            _ if outside.posts.iter().any(|post| post.0 == id && post.2 <= now) => {
                Act::succeeds(SECOND)
            }
            _ => Act::exits(75, SECOND),
        }
    }

    fn ended(&self, _: &World, process: &Process, exit: &Exit) {
        let outside = &mut *self.0.borrow_mut();
        let Some(place) = outside.writing.iter().position(|it| it.0 == process.id) else { return };
        let (_, id) = outside.writing.remove(place);
        outside.written.extend((*exit == Exit::SUCCESS).then_some(id));
    }

    fn meddle(&self, world: &World, process: &ProcessId, _: Edge) -> Option<Fault> {
        let is_killed =
            world.daemon().as_ref() != Some(process) && self.0.borrow_mut().goes_wrong(40);
        if is_killed {
            world.kill(process);
        }
        None
    }
}

fn site() -> QuotaRef {
    "site".parse().unwrap()
}

fn job(name: &str, schedule: &str) -> Job {
    let job = Job::new(name.parse().unwrap(), Command::Shell(name.into()), Zone::utc());
    let timings = vec![Timing::new(schedule.parse().unwrap(), &job.name, None, Zone::utc())];
    Job { timings, retries: 2, ..job }
}

fn cards(world: &World) -> Vec<CardView> {
    world.transact(|txn| quota::list_cards(txn.tx, &txn.policy.quotas, None)).unwrap()
}

fn disturb(world: &World, rng: &mut Rng, step: u32) {
    match rng.u8(..10) {
        0..3 => {
            let request =
                Request { draft: true, ..Request::new(site(), step.to_string().parse().unwrap()) };
            drop(
                world
                    .transact(|txn| quota::add_card(txn.tx, &txn.policy.quotas, &request))
                    .unwrap(),
            );
        }
        3..6 => {
            let Some(CardView { card, .. }) = rng.choice(cards(world)) else { return };
            let date = rng.bool().then(|| Wanted::FromToday(rng.i8(0..3), None));
            let how = Rebooking { date, pin: rng.u8(..4) == 0, first: rng.bool() };
            let moved = world.transact(|txn| {
                quota::move_card(txn.tx, &txn.policy.quotas, &site(), &card.id, how)
            });
            drop(moved.unwrap());
        }
        6..8 => rng.choice(world.processes()).iter().for_each(|process| world.kill(&process.id)),
        8 => world.sleep_for(rng.u32(1..600) * MINUTE),
        _ => world.reboot_after(rng.u32(1..60) * MINUTE),
    }
    world.start_daemon();
}

/// Gives what went wrong, and the number of posts.
fn play(seed: u64, visible_after: Duration) -> (Vec<String>, usize) {
    let mut rng = Rng::with_seed(seed);
    let (writing, written, posts, breaches) = Default::default();
    let outside = Outside { rng: rng.fork(), is_calm: false, writing, written, posts, breaches };
    let commands = Rc::new(Commands(outside.into()));
    let start = "2027-03-01T00:30Z".parse().unwrap();
    let world = Playback::with_store(start, commands.clone(), Store::in_memory).unwrap();
    let mut policy = Policy::default();
    let rules = Rules { per: [(Unit::Day, PER_DAY)].into(), ..Rules::default() };
    policy.quotas.rules.insert(site().quota, rules);
    let writer = |name| Job { drafts: vec![site()], ..job(name, "0 */4 * * *") };
    let verify = Some(Command::Shell("verify".into()));
    let publisher =
        Job { cards: vec![site()], verify, visible_after, ..job("post", "0 1-22/3 * * *") };
    world.save(policy, vec![writer("a"), writer("b"), writer("c"), publisher]);
    world.start_daemon();

    for step in 0..30 {
        disturb(&world, &mut rng, step);
        // Most jobs run in the first minutes of an hour.
        let hour = Timestamp::from_second(world.now().as_second() / 3600 * 3600).unwrap();
        world.run_until(hour + rng.u32(1..4) * HOUR + rng.u32(..900) * SECOND);
    }
    commands.0.borrow_mut().is_calm = true;
    let is_open = |view: &CardView| view.card.state.is_waiting() || view.card.state.is_unsettled();
    for _ in 0..12 {
        if cards(&world).iter().any(is_open) {
            world.run_for(DAY);
        }
    }

    let cards = cards(&world);
    let Outside { posts, breaches, .. } = &*commands.0.borrow();
    let mut breaches = breaches.clone();
    for view in &cards {
        let is_posted = posts.iter().any(|post| post.0 == view.card.id);
        if is_open(view) || is_posted != (view.card.state == State::Done) {
            breaches
                .push(format!("{} is {}, and posted: {is_posted}", view.card.id, view.card.state));
        }
    }
    let mut days = BTreeMap::<_, u64>::new();
    posts.iter().for_each(|post| *days.entry(Zone::utc().date(post.1)).or_default() += 1);
    breaches
        .extend(days.iter().filter(|day| *day.1 > PER_DAY).map(|day| format!("too many: {day:?}")));
    (breaches, posts.len())
}

#[test]
fn each_draft_has_one_writer_at_a_time_and_is_posted_once() {
    let seeds = std::env::var("OFFPEAK_SEEDS").map_or(10, |count| count.parse().unwrap());
    let mut all_posts = 0;
    for seed in 0..seeds {
        let (breaches, posts) = play(seed, LAG);
        assert_eq!(breaches, [""; 0], "seed {seed}");
        all_posts += posts as u64;
    }
    assert!(all_posts > seeds * 4, "only {all_posts} posts");
}

#[test]
fn without_visible_after_the_same_faults_post_twice() {
    let is_doubled =
        |seed| play(seed, Duration::ZERO).0.iter().any(|it| it.ends_with("posted twice"));
    assert!((0..10).any(is_doubled));
}
