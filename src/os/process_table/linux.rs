//! The process table, from `/proc`.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;

use super::Entry;

pub fn boot_id() -> io::Result<String> {
    Ok(fs::read_to_string("/proc/sys/kernel/random/boot_id")?.trim().to_owned())
}

/// `PIDS.TIMES`: the numbers of this process's pid and time namespaces, each 0 if there is none.
pub fn namespace() -> String {
    let number = |kind| fs::metadata(format!("/proc/self/ns/{kind}")).map_or(0, |it| it.ino());
    format!("{}.{}", number("pid"), number("time"))
}

/// Whether `entry` is the process that has `pid` in a container of its own.
pub fn is_seen_from_outside(entry: &Entry, pid: u32) -> bool {
    let Ok(status) = fs::read(format!("/proc/{}/status", entry.pid)) else { return true };
    let status = String::from_utf8_lossy(&status);
    let pids = status.lines().find_map(|line| line.strip_prefix("NSpid:"));
    pids.and_then(|pids| pids.split_whitespace().last()?.parse().ok()) == Some(pid)
}

pub fn find(pid: u32) -> Option<Entry> {
    let mut line = [0; 1024];
    let length = File::open(format!("/proc/{pid}/stat")).ok()?.read(&mut line).ok()?;
    parse(pid, &line[..length])
}

/// The variables that it began with, each ended by a NUL.
pub fn environment(pid: u32) -> Option<Vec<u8>> {
    fs::read(format!("/proc/{pid}/environ")).ok()
}

pub fn all() -> Vec<Entry> {
    let files = fs::read_dir("/proc").into_iter().flatten().flatten();
    files.filter_map(|file| find(file.file_name().to_str()?.parse().ok()?)).collect()
}

fn parse(pid: u32, line: &[u8]) -> Option<Entry> {
    // The name, in brackets, may hold any bytes, brackets and spaces among them.
    let name_ends = line.iter().rposition(|byte| *byte == b')')?;
    let fields: Vec<_> = str::from_utf8(&line[name_ends + 1..]).ok()?.split_whitespace().collect();
    // Numbered as in proc(5).
    let field = |number: usize| fields.get(number - 3).copied();
    Some(Entry {
        pid,
        parent: field(4)?.parse().ok()?,
        group: field(5)?.parse().ok()?,
        started: field(22)?.parse().ok()?,
        // A process whose first thread has ended shows `Z` while its other threads work on.
        zombie: matches!(field(3)?, "Z" | "X") && matches!(field(20)?, "0" | "1"),
        suspended: field(3)? == "T",
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(state: &str, threads: u8) -> Vec<u8> {
        let rest = format!(") {state} 5 6 6 0 -1 0 0 0 0 0 0 0 0 0 20 0 {threads} 0 999 0 0\n");
        [b"7 (a) Z 1 \xff", rest.as_bytes()].concat()
    }

    #[test]
    fn a_name_cannot_pass_for_other_fields() {
        let entry =
            Entry { pid: 7, parent: 5, group: 6, started: 999, zombie: false, suspended: false };
        assert_eq!(parse(7, &line("S", 1)), Some(entry));
    }

    #[test]
    fn a_process_lives_while_any_thread_does() {
        assert!(parse(7, &line("Z", 1)).unwrap().zombie);
        assert!(!parse(7, &line("Z", 2)).unwrap().zombie);
    }
}
