//! The real side of an agent's run: its prompt, its stream, and the files that its client keeps.

use std::cell::RefCell;
use std::fs;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::Duration;

use offpeak_core::agent::{StreamReader, Transcript, codex, launch};
use offpeak_core::model::agent::{Agent, Client, Prompt, checksum};
use offpeak_core::model::agent_run::{AgentRun, Session, SessionId, StreamReport};
use offpeak_core::model::job::{Command, Job};
use offpeak_core::model::process::Exit;
use offpeak_core::model::quota::Quotas;
use offpeak_core::model::run::Run;
use offpeak_core::model::text::printable;
use offpeak_core::model::zone::{self, Zone};

use crate::base::files;
use crate::os::clock;
use crate::os::signals::Signals;
use crate::runtime::child::{
    self, Activity, Channel, Io, Output, OutputReader, Prepared, RunLimits,
};

/// Gives an agent's job that has no `needs` its provider, as this process's environment decides it.
pub fn set_default_needs(job: &mut Job) {
    if let Some(agent) = job.agent.as_ref().filter(|agent| agent.needs_provider) {
        let variable = |name: &str| Prepared::variable_of(&job.launch, name);
        job.needs = Vec::from_iter(launch::provider(agent.name.client, variable));
    }
}

pub fn with_default_needs(job: &Job) -> Job {
    let mut job = job.clone();
    set_default_needs(&mut job);
    job
}

/// The job with all that its supervisor must find out about its agent.
pub fn for_supervisor(job: &Job) -> Job {
    let mut job = with_default_needs(job);
    if let Some(agent) = &mut job.agent
        && let Some(Prompt::File(path)) = &agent.prompt
        // A pipe or a descriptor can be read only once.
        && path.is_file()
        && !path.starts_with("/dev")
    {
        agent.file_checksum = files::peek(path).ok().map(|bytes| checksum(&bytes));
    }
    job
}

fn continued(run: &Run) -> Option<&Session> {
    run.agent.as_ref()?.session.as_ref()
}

/// The command of `run`, and its stdin. An agent never gets the caller's stdin: Codex would wait
/// for the end of it.
pub fn call(
    (job, agent): (&Job, &Agent),
    run: &Run,
    quotas: &Quotas,
    input: Option<&[u8]>,
) -> Result<(Command, Vec<u8>), Exit> {
    let stdin = match (launch::continuation(agent, continued(run)), &agent.prompt) {
        (Some(words), _) => words.into(),
        (None, None) => launch::stdin(None, input),
        (None, Some(Prompt::Text(text))) => launch::stdin(Some(text), input),
        (None, Some(Prompt::File(path))) => {
            let text = files::read_text(path).map_err(|it| Exit::CannotRun(it.to_string()))?;
            launch::stdin(Some(&text), input)
        }
    };
    if agent.is_script {
        return Ok((job.command.clone(), stdin));
    }
    if String::from_utf8_lossy(&stdin).trim().is_empty() {
        return Err(Exit::CannotRun(format!("the prompt for {} is empty", agent.name)));
    }
    Ok((launch::command(agent, continued(run), quotas.reservation(&job.quota)), stdin))
}

/// Reads the stream of a running agent.
pub struct Stream<'a> {
    agent: &'a Agent,
    reader: RefCell<StreamReader>,
    transcript: RefCell<Transcript>,
}

impl<'a> Stream<'a> {
    pub fn new(agent: &'a Agent, run: &Run) -> Self {
        let reader = StreamReader::new(agent.name.client, continued(run).cloned());
        Self { agent, reader: reader.into(), transcript: Transcript::new(agent.name.client).into() }
    }

    /// `prepared` is the environment that the client had.
    pub fn report(&self, exit: &Exit, prepared: &Prepared) -> StreamReport {
        let mut reader = self.reader.borrow_mut();
        if self.agent.name.client == Client::Codex
            && let Some(tail) = reader.session().and_then(|id| rollout_tail(prepared, id))
        {
            reader.add_windows(codex::windows_in_rollout(&tail));
        }
        let client_exit = match exit {
            Exit::Code(code) if !self.agent.is_script => Some(*code),
            _ => None,
        };
        let own_zone = prepared.variable("TZ").and_then(|name| zone::rules_named(name.to_str()?));
        let zone = own_zone.map_or_else(clock::host_zone, Zone::of_host);
        reader.report(client_exit, clock::now(), &zone)
    }
}

impl OutputReader for &Stream<'_> {
    fn read(&mut self, channel: Channel, bytes: &[u8]) -> Activity {
        let is_active = match channel {
            Channel::Stdout => self.reader.borrow_mut().read_stdout(bytes),
            Channel::Stderr => self.reader.borrow_mut().read_stderr(bytes),
        };
        if is_active { Activity::Active } else { Activity::Idle }
    }

    fn note_timeout(&mut self) {
        // A script may have more to do after the client's last turn.
        if !self.agent.is_script {
            self.reader.borrow_mut().note_timeout();
        }
    }

    fn for_terminal(&mut self, bytes: &[u8]) -> Option<String> {
        Some(self.transcript.borrow_mut().feed(bytes))
    }
}

/// What the log of a run says, for a run whose supervisor was lost.
pub fn stream_in_log(agent: &AgentRun, log: &Path) -> Option<StreamReport> {
    let mut reader = StreamReader::new(agent.name.client, agent.session.clone());
    reader.read_stdout(&fs::read(log).ok()?);
    Some(reader.report(None, clock::now(), &clock::host_zone()))
}

/// The entries of a folder, the last name first.
fn newest_first(dir: PathBuf) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    let mut paths = Vec::from_iter(entries.map(|entry| entry.path()));
    paths.sort();
    paths.into_iter().rev()
}

/// The end of `sessions/YEAR/MONTH/DAY/rollout-TIME-SESSION.jsonl`, which is Codex's own record.
fn rollout_tail(prepared: &Prepared, session: &SessionId) -> Option<Vec<u8>> {
    const TAIL: u64 = 256 * 1024;
    const MOST_DAYS: usize = 40;
    let home = match prepared.variable("CODEX_HOME") {
        Some(home) => PathBuf::from(home),
        None => Path::new(prepared.variable("HOME")?).join(".codex"),
    };
    let days = newest_first(home.join("sessions")).flat_map(newest_first).flat_map(newest_first);
    let ending = format!("-{session}.jsonl");
    let is_it = |path: &PathBuf| path.to_string_lossy().ends_with(&ending) && path.is_file();
    let mut file = fs::File::open(days.take(MOST_DAYS).flat_map(newest_first).find(is_it)?).ok()?;
    file.seek(SeekFrom::Start(file.metadata().ok()?.len().saturating_sub(TAIL))).ok()?;
    let mut tail = Vec::new();
    file.take(TAIL).read_to_end(&mut tail).ok().map(|_| tail)
}

/// The first line of `CLIENT --version`, run as the job would run it.
pub fn version(prepared: &Prepared, client: Client, signals: &Signals) -> Result<String, Exit> {
    const LIMIT: Duration = Duration::from_secs(30);
    const LONGEST: usize = 200;
    struct Head(Vec<u8>);
    impl OutputReader for Head {
        fn read(&mut self, channel: Channel, bytes: &[u8]) -> Activity {
            if channel == Channel::Stdout {
                self.0.extend(bytes.iter().take(LONGEST - self.0.len()));
            }
            Activity::Active
        }
    }
    let command = Command::Argv(vec![client.to_string(), "--version".into()]);
    let mut head = Head(Vec::new());
    let output = Output { log: None, reader: Some(&mut head) };
    let held = child::spawn_held(prepared, &command, &[], (Io::Detached, None), output, None)?;
    let limits = RunLimits { timeout: Some(LIMIT), ..RunLimits::default() };
    let exit = held.release()?.wait(&limits, signals, &|_| {}).exit;
    let printed = String::from_utf8_lossy(&head.0);
    let line = printable(printed.trim().lines().next().unwrap_or_default()).into_owned();
    if exit == Exit::SUCCESS { Ok(line) } else { Err(exit) }
}
