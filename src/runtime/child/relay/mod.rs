//! Copies a job's output to its log and, if it is attached, to the caller of offpeak.
//!
//! Nothing here blocks: a slow reader slows the job, as it would without offpeak, but never the
//! supervisor, whose timeout must still work.

mod outlet;

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use offpeak_core::model::clock::Awake;
use rustix::buffer::spare_capacity;
use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;

use self::outlet::Outlet;
use super::{Io, Log};
use crate::base::output;
use crate::os::clock;
use crate::os::output_drainer::{JobLock, OutputDrainer, OutputPipe};
use crate::os::signals::{Signal, Signals};
use crate::os::terminal::StandIn;

const CHUNK: usize = 64 * 1024;
/// The most that a pipe can hold. Anything more comes from a process left in the background.
const PIPE_MOST: usize = 1024 * 1024;
/// How long after the job's exit a filter, as in `exec > >(tee file)`, has for its last lines.
const LINGER: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel {
    Stdout,
    Stderr,
}

/// Whether some output shows that the job is at work, and so puts off its `idle_timeout`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    Active,
    Idle,
}

/// Reads a job's output as it comes.
pub trait OutputReader {
    /// `bytes` may begin and end in the middle of a line. It must not block.
    fn read(&mut self, channel: Channel, bytes: &[u8]) -> Activity;

    /// The command's time is up, and it is about to get a signal.
    fn note_timeout(&mut self) {}

    /// What a terminal shows in place of these bytes of stdout. `None` for the bytes themselves.
    fn for_terminal(&mut self, _: &[u8]) -> Option<String> {
        None
    }
}

/// Where a command's output goes, besides the caller of an attached one.
#[derive(Default)]
pub struct Output<'a> {
    pub log: Option<&'a mut Log>,
    /// With none, every byte counts as activity. With one, stdout and stderr are never merged.
    pub reader: Option<&'a mut dyn OutputReader>,
}

/// Stdout or stderr, or both if they lead to the same place, which keeps their order.
#[derive(Default)]
struct Stream {
    /// `None` at end of file.
    source: Option<OwnedFd>,
    stand_in: Option<StandIn>,
    outlet: Option<Outlet>,
}

impl Stream {
    /// Also returns the job's end.
    fn open(outlet: Option<Outlet>, owner: Option<u32>) -> io::Result<(Self, OwnedFd)> {
        let terminal = outlet.as_ref().filter(|outlet| outlet.is_terminal());
        let (stand_in, source, job_end) = match terminal.map(|real| StandIn::open(real.fd())) {
            Some(Ok((stand_in, source, job_end))) => (Some(stand_in), source, job_end),
            _ => io::pipe().map(|(source, job_end)| (None, source.into(), job_end.into()))?,
        };
        rustix::io::ioctl_fionbio(&source, true)?;
        if owner.is_some() {
            // Or `echo > /dev/stderr` would be refused to another user.
            let _ = std::os::unix::fs::fchown(&job_end, owner, None);
        }
        Ok((Self { source: Some(source), stand_in, outlet }, job_end))
    }

    fn is_backed_up(&self) -> bool {
        self.outlet.as_ref().is_some_and(Outlet::is_backed_up)
    }

    /// What must be ready before there is more to do.
    fn awaited(&self) -> Option<PollFd<'_>> {
        match &self.outlet {
            Some(outlet) if outlet.is_backed_up() => {
                Some(PollFd::from_borrowed_fd(outlet.fd(), PollFlags::OUT))
            }
            _ => self.source.as_ref().map(|source| PollFd::new(source, PollFlags::IN)),
        }
    }

    fn tap(&self) -> Option<OutputPipe<'_>> {
        // A pipe's reader waits for its end, so a process left behind must not keep it open.
        let outlet = self.outlet.as_ref().filter(|outlet| !outlet.is_pipe());
        Some(OutputPipe { source: self.source.as_ref()?.as_fd(), copy_to: outlet.map(Outlet::fd) })
    }
}

#[derive(Default)]
pub struct Relay<'a> {
    log: Option<&'a mut Log>,
    reader: Option<&'a mut dyn OutputReader>,
    active_at: Option<Awake>,
    streams: [Stream; 2],
    standby: Option<OutputDrainer>,
    buffer: Vec<u8>,
    lost_result: bool,
}

impl<'a> Relay<'a> {
    /// Also returns the job's stdin, stdout and stderr, each `None` if it shares this process's.
    pub fn open(
        io: Io,
        Output { log, reader }: Output<'a>,
        owner: Option<u32>,
    ) -> io::Result<(Self, [Option<OwnedFd>; 3])> {
        let null = || File::options().read(true).write(true).open("/dev/null").map(OwnedFd::from);
        let mut relay = Self::default();
        let stdin = (io == Io::Detached).then(null).transpose()?;
        let may_merge = reader.is_none();
        let (first, second) = match (io, log.is_some() || reader.is_some()) {
            (Io::Attached, false) => return Ok((relay, [None, None, None])),
            (Io::Detached, false) => return Ok((relay, [stdin, Some(null()?), Some(null()?)])),
            (Io::Attached, true) => {
                Outlet::standard(may_merge).map(|(out, err)| (Some(out), err))?
            }
            (Io::Detached, true) => (None, None),
        };
        let (stdout, stderr);
        (relay.streams[0], stdout) = Stream::open(first, owner)?;
        (relay.streams[1], stderr) = match second {
            None if may_merge => (Stream::default(), stdout.try_clone()?),
            _ => Stream::open(second, owner)?,
        };
        (relay.log, relay.reader) = (log, reader);
        Ok((relay, [stdin, Some(stdout), Some(stderr)]))
    }

    pub fn start_standby(&mut self, lock: Option<JobLock>) -> io::Result<()> {
        if let Some(log) = &mut self.log {
            self.standby = Some(OutputDrainer::start(
                self.streams.each_ref().map(Stream::tap),
                log.file(),
                lock,
            )?);
        }
        Ok(())
    }

    pub fn standby_pid(&self) -> Option<u32> {
        self.standby.as_ref().map(OutputDrainer::pid)
    }

    /// Whether stdout was a file of results, as in `-- pg_dump > backup.sql`, and is incomplete.
    pub fn lost_result(&self) -> bool {
        self.lost_result
    }

    /// Whether a reader has yet to take some of the output.
    pub fn is_backed_up(&self) -> bool {
        self.streams.iter().any(Stream::is_backed_up)
    }

    /// When the output last showed activity. A job that a slow reader holds up is not idle.
    pub fn active_at(&self) -> Option<Awake> {
        if self.is_backed_up() { Some(clock::awake()) } else { self.active_at }
    }

    pub fn note_timeout(&mut self) {
        if let Some(reader) = &mut self.reader {
            reader.note_timeout();
        }
    }

    pub fn note_activity(&mut self) {
        self.active_at = Some(clock::awake());
    }

    /// Whether the terminal has changed its size.
    pub fn follow_resize(&self) -> bool {
        let resized = self.streams.iter().filter(|stream| match stream {
            Stream { source: Some(source), stand_in: Some(_), outlet: Some(outlet) } => {
                StandIn::copy_size(outlet.fd(), source.as_fd())
            }
            _ => false,
        });
        resized.count() > 0
    }

    /// Waits up to `limit` for a signal or for output, and moves what can be moved.
    pub fn pump(&mut self, signals: &Signals, limit: Duration) {
        let awaited = self.streams.iter().enumerate();
        let (indexes, fds): (Vec<_>, _) =
            awaited.filter_map(|(index, stream)| Some((index, stream.awaited()?))).unzip();
        let ready = signals.sleep(fds, limit);
        for (index, _) in indexes.into_iter().zip(ready).filter(|(_, ready)| *ready) {
            if self.streams[index].is_backed_up() {
                self.note_activity();
            } else {
                self.read(index);
            }
            self.deliver(index);
        }
    }

    /// Once the job has exited: reads all that it wrote, however slow the reader.
    pub fn collect_rest(&mut self, signals: &Signals) {
        let until = clock::awake() + LINGER;
        let mut budgets = [PIPE_MOST; 2];
        loop {
            for (index, budget) in budgets.iter_mut().enumerate() {
                while *budget > 0
                    && let length @ 1.. = self.read(index)
                {
                    *budget = budget.saturating_sub(length);
                }
                self.deliver(index);
            }
            // The output drainer will write to the log and to files, but not to pipes.
            let streams = self.streams.iter().zip(budgets);
            let open: Vec<BorrowedFd> = streams
                .filter(|(stream, budget)| stream.outlet.is_some() && *budget > 0)
                .filter_map(|(stream, _)| stream.source.as_ref().map(AsFd::as_fd))
                .collect();
            let left = until.since(clock::awake());
            if open.is_empty() || left.is_zero() {
                return;
            }
            let fds = open.into_iter().map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
            signals.sleep(fds.collect(), left);
        }
    }

    /// Waits for the reader to take what was collected. Returns the signal that cut this short.
    pub fn deliver_rest(&mut self, signals: &Signals, patience: Duration) -> Option<Signal> {
        self.hand_over();
        let until = clock::awake() + patience;
        while self.is_backed_up() {
            let (stop, left) = (signals.take_stop(), until.since(clock::awake()));
            if stop.is_some() || left.is_zero() {
                if let Some(log) = &mut self.log {
                    log.note("the reader of the output stalled, and did not get the end of it");
                }
                return stop;
            }
            self.pump(signals, left);
        }
        None
    }

    /// Leaves any further output to the output drainer.
    fn hand_over(&mut self) {
        self.streams.iter_mut().for_each(|stream| stream.source = None);
        self.standby = None;
    }

    /// Returns how many bytes there were.
    fn read(&mut self, index: usize) -> usize {
        let stream = &mut self.streams[index];
        let Some(source) = &stream.source else { return 0 };
        self.buffer.clear();
        self.buffer.reserve(CHUNK);
        let result = rustix::io::read(source, spare_capacity(&mut self.buffer));
        if let (Some(stand_in), Some(outlet)) = (&mut stream.stand_in, &stream.outlet) {
            stand_in.copy_modes(source.as_fd(), outlet.fd());
        }
        match result {
            Err(Errno::AGAIN | Errno::INTR) => {}
            // A pseudo-terminal ends with an error.
            Ok(0) | Err(_) => stream.source = None,
            Ok(_) => {
                if let Some(log) = &mut self.log {
                    log.write(&self.buffer);
                }
                if let Some(outlet) = &mut stream.outlet {
                    let reader =
                        self.reader.as_mut().filter(|_| index == 0 && outlet.is_terminal());
                    let shown = reader.and_then(|reader| reader.for_terminal(&self.buffer));
                    outlet.queue(shown.as_ref().map_or(&self.buffer, |text| text.as_bytes()));
                }
                let channel = [Channel::Stdout, Channel::Stderr][index];
                let judged = self.reader.as_mut().map(|it| it.read(channel, &self.buffer));
                if judged != Some(Activity::Idle) {
                    self.note_activity();
                }
            }
        }
        self.buffer.len()
    }

    fn deliver(&mut self, index: usize) {
        let Some(Err(error)) = self.streams[index].outlet.as_mut().map(Outlet::flush) else {
            return;
        };
        let Some(outlet) = self.streams[index].outlet.take() else { return };
        if error.kind() == io::ErrorKind::BrokenPipe {
            // As in `yes | head`, the job must learn that its reader has gone.
            self.read(index);
            self.streams[index].source = None;
            if let Some(standby) = &self.standby {
                standby.close(index);
            }
        } else if !outlet.is_terminal() {
            self.lost_result |= outlet.holds_result();
            let message = format!("cannot pass the job's output on: {error}");
            output::warn(&message);
            if let Some(log) = &mut self.log {
                log.note(&message);
            }
        }
    }
}
