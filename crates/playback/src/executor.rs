//! Virtual processes. Each is a future, polled when it is woken or its timer runs out.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use offpeak_core::model::cause::RunId;
use offpeak_core::model::process::{Exit, ProcessId};

use crate::script::Kind;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Daemon,
    /// With the run that the daemon dispatched it for, unless it is standalone.
    Supervisor(Option<RunId>),
    Command(Kind),
}

pub struct Process {
    pub id: ProcessId,
    pub role: Role,
    /// The place of its machine among those of the world.
    pub host: usize,
    pub(crate) parent: Option<Rc<Process>>,
    pub(crate) is_nudged: Cell<bool>,
    pub(crate) stop_signal: Cell<Option<u8>>,
    pub(crate) exit: RefCell<Option<Exit>>,
    /// The runs of its supervisors that have exited, until it collects them.
    pub(crate) exited: RefCell<Vec<RunId>>,

    timer: Cell<Option<Duration>>,
    is_ready: Cell<bool>,
    /// `None` while it is being polled.
    body: Cell<Option<Body>>,
}

type Body = Pin<Box<dyn Future<Output = Exit>>>;

impl Process {
    pub(crate) fn is_alive(&self) -> bool {
        self.exit.borrow().is_none()
    }
}

/// Times are awake time over all boots.
#[derive(Default)]
pub struct Executor {
    living: RefCell<BTreeMap<u32, Rc<Process>>>,
    ready: RefCell<VecDeque<Rc<Process>>>,
    timers: RefCell<BTreeSet<(Duration, u32)>>,
    last_pid: Cell<u32>,
}

impl Executor {
    /// A process that does nothing until it is given a body.
    pub fn create(
        &self,
        boot: String,
        role: Role,
        parent: Option<&Rc<Process>>,
        host: usize,
    ) -> Rc<Process> {
        self.last_pid.update(|pid| pid + 1);
        let pid = self.last_pid.get();
        let process = Rc::new(Process {
            id: ProcessId::new(boot, pid, 0),
            role,
            host,
            parent: parent.cloned(),
            is_nudged: Cell::default(),
            stop_signal: Cell::default(),
            exit: RefCell::default(),
            exited: RefCell::default(),

            timer: Cell::default(),
            is_ready: Cell::default(),
            body: Cell::default(),
        });
        self.living.borrow_mut().insert(pid, process.clone());
        process
    }

    pub fn begin(&self, process: &Rc<Process>, body: impl Future<Output = Exit> + 'static) {
        process.body.set(Some(Box::pin(body)));
        self.wake(process);
    }

    pub fn find(&self, id: &ProcessId) -> Option<Rc<Process>> {
        self.living.borrow().get(&id.pid).filter(|process| process.id == *id).cloned()
    }

    pub fn living(&self) -> Vec<Rc<Process>> {
        self.living.borrow().values().cloned().collect()
    }

    pub fn wake(&self, process: &Rc<Process>) {
        self.clear_timer(process);
        if !process.is_ready.replace(true) {
            self.ready.borrow_mut().push_back(process.clone());
        }
    }

    fn clear_timer(&self, process: &Process) {
        if let Some(at) = process.timer.take() {
            self.timers.borrow_mut().remove(&(at, process.id.pid));
        }
    }

    /// Yields until `process` is woken, at the latest at `until`. A dead process never goes on.
    pub async fn park(&self, process: &Process, until: Duration) {
        if process.is_alive() {
            self.clear_timer(process);
            process.timer.set(Some(until));
            self.timers.borrow_mut().insert((until, process.id.pid));
        }
        let mut has_yielded = false;
        let once = |_: &mut Context<'_>| match std::mem::replace(&mut has_yielded, true) {
            true => Poll::Ready(()),
            false => Poll::Pending,
        };
        std::future::poll_fn(once).await;
    }

    /// The next process to poll, with the time of its timer if that is what wakes it.
    pub fn next_by(&self, limit: Duration) -> Option<(Rc<Process>, Option<Duration>)> {
        if let Some(process) = self.ready.borrow_mut().pop_front() {
            process.is_ready.set(false);
            return Some((process, None));
        }
        let (at, pid) = self.timers.borrow().first().copied().filter(|(at, _)| *at <= limit)?;
        let process = self.living.borrow()[&pid].clone();
        self.clear_timer(&process);
        Some((process, Some(at)))
    }

    /// Lets a process go on, and says how it exited if it did.
    pub fn poll(process: &Process) -> Option<Exit> {
        let mut body = process.body.take()?;
        match body.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(exit) => return Some(exit),
            Poll::Pending if process.is_alive() => process.body.set(Some(body)),
            Poll::Pending => {}
        }
        None
    }

    pub fn remove(&self, process: &Process, exit: Exit) {
        process.exit.replace(Some(exit));
        process.body.take();
        self.clear_timer(process);
        self.living.borrow_mut().remove(&process.id.pid);
    }
}
