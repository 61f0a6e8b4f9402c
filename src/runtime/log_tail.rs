//! The end of what a run printed, as plain lines for a message.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use offpeak_core::agent::Transcript;
use offpeak_core::model::agent::Client;
use offpeak_core::model::run::Run;
use offpeak_core::model::text;

/// More than any channel takes.
const TAIL_BYTES: u64 = 64 * 1024;

pub struct Tail {
    /// Never empty. They have no colours, and none is a line of offpeak's own.
    pub lines: Vec<String>,
    /// Whether there were earlier lines.
    pub is_cut: bool,
}

/// The last `most` lines. `None` if the run printed nothing that can be read on this machine. An
/// agent prints a stream of events, which may repeat its prompt. Its answer stands for them, or else
/// its transcript.
pub fn read(log: Option<&Path>, run: &Run, most: usize) -> Option<Tail> {
    let (text, is_cut) = match run.result.summary.as_ref().filter(|_| run.agent.is_some()) {
        Some(answer) => (answer.to_string(), false),
        None => read_end(log?, run.client()).ok()?,
    };
    let plain = |line: &str| anstream::adapter::strip_str(line).to_string().replace('\t', "  ");
    let mut lines = Vec::from_iter(text.lines().map(plain));
    lines.retain(|line| !(line.starts_with("[offpeak: ") && line.ends_with(']')));
    lines.truncate(lines.iter().rposition(|line| !line.trim().is_empty())? + 1);
    let left_out = lines.drain(..lines.len().saturating_sub(most)).count();
    Some(Tail { lines, is_cut: is_cut || left_out > 0 })
}

/// With whether the file has more before it.
fn read_end(log: &Path, client: Option<Client>) -> io::Result<(String, bool)> {
    let (mut file, mut bytes) = (File::open(log)?, Vec::new());
    let start = file.metadata()?.len().saturating_sub(TAIL_BYTES);
    file.seek(SeekFrom::Start(start))?;
    file.take(TAIL_BYTES).read_to_end(&mut bytes)?;
    if let Some(client) = client {
        // The rest of an event would be taken for a line of text.
        let mut parts = bytes.splitn(2, |byte| *byte == b'\n');
        let whole = if start > 0 { parts.nth(1).unwrap_or_default() } else { &bytes };
        return Ok((Transcript::of(client, whole), start > 0));
    }
    // The first line may begin in the middle of a character. A very long one is kept all the same.
    let first_end = bytes.iter().take(bytes.len() / 2).position(|byte| *byte == b'\n');
    let whole = first_end.filter(|_| start > 0).map_or(0, |end| end + 1);
    Ok((text::decode_lossy(&bytes[whole..]).0.into_owned(), start > 0))
}
