//! A run's log as plain text: what a terminal would have left on the screen, without its colours.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use offpeak_core::agent::Transcript;
use offpeak_core::model::agent::Client;

use crate::app::log_reader::decode;

/// A page shows between one and two of these. Its start moves in steps, so that what somebody is
/// reading does not slide with each new line.
const STEP: u64 = 64 * 1024;

#[derive(Default)]
pub struct Excerpt {
    pub text: String,
    /// Whether something comes before it.
    pub is_cut: bool,
}

pub fn whole(path: Option<&Path>, client: Option<Client>) -> io::Result<Excerpt> {
    read(path, client, |_| 0)
}

pub fn end(path: Option<&Path>, client: Option<Client>) -> io::Result<Excerpt> {
    read(path, client, |size| (size / STEP).saturating_sub(1) * STEP)
}

/// The stream of a `client` is given as a transcript.
fn read(
    path: Option<&Path>,
    client: Option<Client>,
    start: impl FnOnce(u64) -> u64,
) -> io::Result<Excerpt> {
    let Some(path) = path else { return Ok(Excerpt::default()) };
    let mut file = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Excerpt::default()),
        opened => opened?,
    };
    let mut bytes = Vec::new();
    let from = match client {
        // A line of a stream cannot be read from its middle.
        Some(client) => {
            file.read_to_end(&mut bytes)?;
            bytes = Transcript::of(client, &bytes).into();
            bytes.drain(..start(bytes.len() as u64) as usize).len() as u64
        }
        None => {
            let from = file.seek(SeekFrom::Start(start(file.metadata()?.len())))?;
            file.read_to_end(&mut bytes)?;
            from
        }
    };
    let is_cut = from > 0;
    let line = bytes.iter().take(1024).position(|byte| *byte == b'\n').map(|end| end + 1);
    let letter = || bytes.iter().position(|byte| byte & 0xc0 != 0x80);
    let skip = line.or_else(letter).filter(|_| is_cut).unwrap_or(0);
    Ok(Excerpt { text: plain(&decode(&bytes[skip..])), is_cut })
}

fn plain(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    for line in text.split_inclusive('\n') {
        // A progress bar writes over itself. An escape left open spoils only its own line.
        let last = line.trim_end_matches(['\r', '\n']).rsplit('\r').next().unwrap_or("");
        let letters = anstream::adapter::strip_str(last).flat_map(str::chars);
        plain.extend(letters.filter(|letter| *letter == '\t' || !letter.is_control()));
        plain.extend(line.ends_with('\n').then_some('\n'));
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_reads_as_it_looked() {
        let shift_jis = encoding_rs::SHIFT_JIS.encode("記事\r\n").0;
        for (bytes, text) in [
            (&b"\x1b[31mred\x1b[0m\0\n"[..], "red\n"),
            (b"10%\r50%\r100%\r\ndone", "100%\ndone"),
            (b"\x1b]0;never closed\nnext\n", "\nnext\n"),
            (&"記事".as_bytes()[..5], "記"),
            (&shift_jis, "記事\n"),
            (b"a\xffb", "a\u{fffd}b"),
        ] {
            assert_eq!(plain(&decode(bytes)), text);
        }
    }

    #[test]
    fn the_end_of_a_long_line_begins_at_a_letter() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "記".repeat(100_000) + "!").unwrap();
        let Excerpt { text, is_cut } = end(Some(file.path()), None).unwrap();
        assert!(is_cut && text.len() < 2 * STEP as usize);
        assert_eq!(text.trim_start_matches('記'), "!");
    }
}
