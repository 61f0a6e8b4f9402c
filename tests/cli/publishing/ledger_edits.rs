//! Another window posts and edits the ledger in every way, while offpeak books and posts. The posts
//! are counted at the site. Each trial has an account, and so a day's room, of its own.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::card_kills::Site;
use crate::cards::{NOON, day};
use crate::processes::run;
use crate::sandbox::{Background, Ran, Sandbox, eventually};

const LIMIT: usize = 4;

pub fn jobs() -> String {
    format!("timezone = '{}'\n[quotas.q]\nper_day = {LIMIT}\n[ledger]\nfile = 'ledger'\n", *NOON)
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Edit {
    Append,
    Rewrite,
    Rename,
    HalfALine,
    HalfARewrite,
    Empty,
    Break,
}

const EDITS: [Edit; 7] = {
    use Edit::*;
    [Append, Rewrite, Rename, HalfALine, HalfARewrite, Empty, Break]
};

/// The other window's side of the ledger.
struct Window {
    path: PathBuf,
    is_csv: bool,
    rows: Vec<String>,
    posts: usize,
}

impl Window {
    fn new(sandbox: &Sandbox, is_csv: bool) -> Self {
        let window = Self { path: sandbox.path("ledger"), is_csv, rows: Vec::new(), posts: 0 };
        window.replace("");
        window
    }

    fn text(&self) -> String {
        format!("{}{}", if self.is_csv { "account,date,id\n" } else { "" }, self.rows.concat())
    }

    fn replace(&self, more: &str) {
        let draft = self.path.with_extension("new");
        fs::write(&draft, self.text() + more).unwrap();
        fs::rename(draft, &self.path).unwrap();
    }

    /// Records a post. `midway` is called while the file is half written or broken, and `read` before
    /// rows vanish.
    fn post(&mut self, account: &str, edit: Edit, read: &dyn Fn(), midway: &mut dyn FnMut()) {
        self.posts += 1;
        let row = match self.is_csv {
            true => format!("{account},{},theirs-{}\n", day(0), self.posts),
            false => format!(
                "{{\"account\": \"{account}\", \"date\": \"{}\", \"id\": {}}}\n",
                day(0),
                self.posts
            ),
        };
        let at_end = || File::options().append(true).open(&self.path).unwrap();
        let mut in_two = |mut file: File, text: &str, cut: usize| {
            file.write_all(&text.as_bytes()[..cut]).unwrap();
            midway();
            file.write_all(&text.as_bytes()[cut..]).unwrap();
        };
        let is_added_at_end = matches!(edit, Edit::Append | Edit::HalfALine);
        self.rows.insert(if is_added_at_end { self.rows.len() } else { 0 }, row.clone());
        match edit {
            Edit::Append => at_end().write_all(row.as_bytes()).unwrap(),
            Edit::Rewrite => fs::write(&self.path, self.text()).unwrap(),
            Edit::Rename => self.replace(""),
            Edit::HalfALine => in_two(at_end(), &row, row.len() - 2),
            Edit::HalfARewrite => in_two(File::create(&self.path).unwrap(), &self.text(), 0),
            Edit::Empty => {
                self.replace("");
                read();
                self.rows.clear();
                fs::write(&self.path, self.text()).unwrap();
            }
            Edit::Break => {
                self.replace("what is this\n");
                midway();
                self.replace("");
            }
        }
    }
}

struct Trial<'a> {
    command: &'a (dyn Fn(&str) -> Command + Sync),
    site: &'a Site,
    account: String,
}

impl Trial<'_> {
    fn run(&self, line: &str) -> Ran {
        Ran::of(&mut (self.command)(line))
    }

    fn book(&self, number: usize) -> Ran {
        self.run(&format!("card add q/{0} --id {0}-{number}", self.account))
    }

    fn publisher(&self, flags: &str) -> String {
        run(&format!("p --cards q/{} {flags}", self.account), &self.site.call("post"))
    }

    fn posts(&self) -> usize {
        (0..=LIMIT).map(|number| self.site.posts_of(&format!("{}-{number}", self.account))).sum()
    }
}

/// A publisher is at its last gates while the file is half written or broken.
pub fn each_edit_in_turn(sandbox: &Sandbox, command: &(dyn Fn(&str) -> Command + Sync)) {
    let site = Site::new();
    for is_csv in [false, true] {
        let mut window = Window::new(sandbox, is_csv);
        for edit in EDITS {
            let trial = Trial {
                command,
                site: &site,
                account: format!("{edit:?}-{is_csv}").to_lowercase(),
            };
            (0..2).for_each(|number| drop(trial.book(number).expect(0)));
            for _ in 2..LIMIT {
                window.post(&trial.account, Edit::Append, &|| (), &mut || ());
            }
            trial.book(2).expect(0);
            let mut early = None;
            window.post(&trial.account, edit, &|| drop(trial.book(3).expect(0)), &mut || {
                if edit == Edit::Break {
                    trial.book(3).expect(2).says("cannot be read: line");
                    trial.run(&trial.publisher("")).expect(2).says("cannot be read: line");
                    trial.run("status --json").prints("\"ledger\"");
                    return;
                }
                let marker = format!("{}.asked", trial.account);
                let line = trial.publisher(&format!("--only-if 'touch {marker}'"));
                early = Some(Background::of(&mut command(&line)));
                eventually("it is at the gates", || sandbox.path(&marker).exists());
                // This needs the store too, so the publisher has most likely looked by its end.
                trial.run("card list").expect(0);
            });
            if let Some(ran) = early.map(Background::finish) {
                assert!(ran.code == Some(0) || ran.stderr.contains("ledger"), "{ran:?}");
            }
            trial.run(&trial.publisher("")).expect(0);
            assert_eq!(trial.posts(), 1, "{}", trial.account);
        }
    }
}

/// Nothing keeps the window, the booker and the publisher in step.
pub fn all_at_once(sandbox: &Sandbox, command: &(dyn Fn(&str) -> Command + Sync)) {
    let (site, mut rng) = (Site::new(), fastrand::Rng::with_seed(7));
    let mut window = Window::new(sandbox, false);
    let is_told = |ran: Ran| {
        assert!(matches!(ran.code, Some(0 | 3)) || ran.stderr.contains("ledger"), "{ran:?}")
    };
    for round in 0..8 {
        let trial = Trial { command, site: &site, account: format!("round-{round}") };
        let (complete, edits) = (AtomicUsize::new(0), [(); 3].map(|()| rng.choice(EDITS).unwrap()));
        let publish = |number: usize| {
            let (rows, before) = (complete.load(Ordering::SeqCst), trial.posts());
            is_told(trial.run(&trial.publisher(&format!("--card {}-{number}", trial.account))));
            let posts = trial.posts();
            assert!(posts == before || rows + posts <= LIMIT, "{posts} after {rows} of {edits:?}");
        };
        std::thread::scope(|threads| {
            threads.spawn(|| (0..LIMIT).for_each(|number| is_told(trial.book(number))));
            threads.spawn(|| (0..LIMIT).for_each(publish));
            for edit in edits {
                let read = || drop(trial.book(0).expect(0));
                window.post(&trial.account, edit, &read, &mut || drop(trial.run("history")));
                complete.fetch_add(1, Ordering::SeqCst);
            }
        });
        let before = trial.posts();
        trial.book(LIMIT).expect(0);
        trial.run(&trial.publisher("")).expect(0);
        assert_eq!(trial.posts(), before.max(LIMIT - edits.len()), "{edits:?}");
    }
}

#[test]
fn no_edit_of_the_ledger_lets_a_post_past_the_limit() {
    let sandbox = Sandbox::with_jobs(&jobs());
    each_edit_in_turn(&sandbox, &|line| sandbox.command(line));
}

#[test]
fn edits_bookings_and_posts_at_once_keep_the_limit() {
    let sandbox = Sandbox::with_jobs(&jobs());
    all_at_once(&sandbox, &|line| sandbox.command(line));
}
