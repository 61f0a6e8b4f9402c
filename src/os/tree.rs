//! A job's process group and its descendants, and how they are ended.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use offpeak_core::model::process::ProcessId;
use rustix::process::{Signal, kill_process, kill_process_group};

use super::clock;
use super::process_table::{self, Entry};

/// How long to go on sending KILL. A process stuck in the kernel, or another user's, outlasts it.
const KILL_LIMIT: Duration = Duration::from_secs(3);

pub struct Tree<'a> {
    leader: &'a ProcessId,
    /// This process, if it adopts the job's orphans, and its one child that is not the job's.
    adopter: Option<(u32, Option<u32>)>,
    /// Pids and start times seen so far: a process loses its ancestry when its parent dies.
    known: HashSet<(u32, u64)>,
}

impl<'a> Tree<'a> {
    pub fn of_orphan(leader: &'a ProcessId) -> Self {
        Self { leader, adopter: None, known: HashSet::from([(leader.pid, leader.started)]) }
    }

    /// For the job's parent, which must not have reaped it.
    pub fn of_child(leader: &'a ProcessId, spare: Option<u32>) -> Self {
        Self { adopter: Some((std::process::id(), spare)), ..Self::of_orphan(leader) }
    }

    /// Sends `first`, allows `grace`, and kills what is left. `pause` passes up to the given time.
    pub fn end(mut self, first: Signal, grace: Duration, mut pause: impl FnMut(Duration)) {
        // A stopped process cannot act on a signal until it is continued.
        self.send(&[first, Signal::CONT]);
        for (limit, signals) in [(grace, &[][..]), (KILL_LIMIT, &[Signal::KILL][..])] {
            let began = clock::awake();
            loop {
                if !self.send(signals) {
                    return;
                }
                let spent = clock::awake().since(began);
                if spent >= limit {
                    break;
                }
                let step = spent.clamp(Duration::from_millis(2), Duration::from_millis(200));
                pause(step.min(limit - spent));
            }
        }
    }

    /// Sends each signal once to every living member, and says whether there was one.
    fn send(&mut self, signals: &[Signal]) -> bool {
        let members = self.members(&process_table::all());
        let (inside, outside): (Vec<&Entry>, Vec<_>) =
            members.iter().partition(|member| member.group == self.leader.pid);
        // Failure means that the process has just gone, or is not ours to signal.
        for signal in signals {
            if !inside.is_empty() {
                signal_group(self.leader.pid, *signal);
            }
            for pid in outside.iter().filter_map(|member| process_table::pid(member.pid)) {
                let _ = kill_process(pid, *signal);
            }
        }
        !members.is_empty()
    }

    fn members(&mut self, table: &[Entry]) -> Vec<Entry> {
        let leader = (self.leader.started, self.leader.pid);
        let pid_reused =
            table.iter().any(|entry| entry.pid == leader.1 && entry.started != leader.0);
        // An older child was left by an earlier command, or by the shell that became this process.
        let adopted = |entry: &Entry| {
            self.adopter.is_some_and(|(adopter, spare)| {
                entry.parent == adopter
                    && Some(entry.pid) != spare
                    && (entry.started, entry.pid) > leader
            })
        };
        let mut members = Vec::new();
        let mut children: HashMap<u32, Vec<Entry>> = HashMap::new();
        for entry in table {
            let grouped = entry.group == leader.1 && !pid_reused;
            match grouped || adopted(entry) || self.known.contains(&(entry.pid, entry.started)) {
                true => members.push(*entry),
                false => children.entry(entry.parent).or_default().push(*entry),
            }
        }
        let mut visited = 0;
        while let Some(member) = members.get(visited).copied() {
            self.known.insert((member.pid, member.started));
            members.extend(children.remove(&member.pid).unwrap_or_default());
            visited += 1;
        }
        members.retain(|member| !member.zombie && member.pid != std::process::id());
        members
    }
}

/// The caller must know that the group is still the job's.
pub(super) fn signal_group(leader: u32, signal: Signal) {
    // To `kill`, group 1 means every process.
    if let Some(group) = process_table::pid(leader).filter(|pid| !pid.is_init()) {
        let _ = kill_process_group(group, signal);
    }
}

/// While on, the orphans of this process's descendants become its children, so that all can be found.
pub(super) fn adopt_orphans(on: bool) {
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_child_subreaper(on.then(rustix::process::getpid));
    #[cfg(not(target_os = "linux"))]
    let _ = on;
}

#[cfg(test)]
mod tests {
    use super::*;

    // Above any real pid, so that none is taken for the test's own.
    const BASE: u32 = 1 << 30;

    fn entry(pid: u32, parent: u32, group: u32, started: u64) -> Entry {
        let parent = if parent == 0 { std::process::id() } else { BASE + parent };
        Entry {
            pid: BASE + pid,
            parent,
            group: BASE + group,
            started,
            zombie: false,
            suspended: false,
        }
    }

    fn pids(tree: &mut Tree, table: &[Entry]) -> Vec<u32> {
        let mut pids: Vec<_> = tree.members(table).iter().map(|entry| entry.pid - BASE).collect();
        pids.sort();
        pids
    }

    fn leader() -> ProcessId {
        ProcessId::new(String::new(), BASE + 10, 100)
    }

    #[test]
    fn adopted_orphans_belong_to_the_job_and_older_children_do_not() {
        let table = [
            entry(9, 0, 9, 100),
            entry(10, 0, 10, 100),
            entry(11, 0, 11, 100),
            entry(12, 0, 12, 101),
            entry(13, 12, 13, 102),
            entry(14, 9, 9, 103),
        ];
        assert_eq!(pids(&mut Tree::of_child(&leader(), Some(BASE + 11)), &table), [10, 12, 13]);
    }

    #[test]
    fn a_descendant_is_remembered_after_its_parent_and_a_reused_pid_is_not() {
        let leader = leader();
        let mut tree = Tree::of_orphan(&leader);
        assert_eq!(pids(&mut tree, &[entry(10, 1, 10, 100), entry(12, 10, 12, 101)]), [10, 12]);
        assert_eq!(pids(&mut tree, &[entry(10, 1, 10, 500), entry(12, 1, 12, 101)]), [12]);
    }
}
