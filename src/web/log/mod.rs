//! A run's log as lines for a person: what a terminal would have left on its screen, or an agent's
//! transcript.

mod screen;
mod search;
mod style;

use std::ops::Range;

use offpeak_core::agent::{Transcript, Voice};
use offpeak_core::model::agent::Client;

pub use self::screen::Line;
use self::screen::Screen;
pub use self::search::Search;
use crate::app::log_reader::decode;

/// No more of one line is shown than this.
pub const MOST_LINE_BYTES: usize = 8000;
const PART_LINES: usize = 500;
const PART_BYTES: usize = 64 * 1024;

/// The stream of a `client` is given as a transcript.
pub fn lines(log: &[u8], client: Option<Client>) -> Vec<Line> {
    let mut screen = Screen::default();
    match client {
        Some(client) => {
            Transcript::lines(client, log)
                .iter()
                .for_each(|(voice, line)| screen.feed(line, *voice));
        }
        None => {
            decode(log).split_inclusive('\n').for_each(|line| screen.feed(line, Voice::Program))
        }
    }
    screen.finish()
}

/// The lines to show around the one with this `index`, or else at the end. They are whole parts,
/// counted from the top, so that what somebody is reading does not slide with each new line.
pub fn window(lines: &[Line], index: Option<usize>) -> Range<usize> {
    let (mut starts, mut bytes) = (vec![0], 0);
    for (at, line) in lines.iter().enumerate() {
        if bytes >= PART_BYTES || at - starts[starts.len() - 1] == PART_LINES {
            starts.push(at);
            bytes = 0;
        }
        bytes += line.text.len().min(MOST_LINE_BYTES);
    }
    let part = starts.partition_point(|start| *start <= index.unwrap_or(usize::MAX)) - 1;
    starts[part.saturating_sub(1)]..starts.get(part + 2).copied().unwrap_or(lines.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_reads_as_it_looked() {
        let shift_jis = encoding_rs::SHIFT_JIS.encode("記事\r\n").0;
        for (bytes, text) in [
            (&b"\x1b[31mred\x1b[0m\0\n"[..], "red"),
            (b"10%\r50%\r100%\r\n\ndone", "100%\n\ndone"),
            (b"kept\r\x1b[0m\nalso\r\x1b[K\nlast\r\x1b[2K", "kept\nalso\nlast"),
            (b"wait |\x08/\x08-\x08ok\x08\n", "wait ok"),
            (b"a 1\x1b[2K\x1b[1Ga 2\x1b[2K\x1b[Ga 3\n", "a 3"),
            (b"10%\x1b[3D20%\x1b[999D\x1b[Kend\n", "end"),
            (b"top\na 1\nb 1\n\x1b[2Aa 2\nb 2\nend\n", "top\na 2\nb 2\nend"),
            (b"top\na\nb\n\x1b[2K\x1b[1A\x1b[2K\x1b[1A\x1b[2K\x1b[Gdone\n", "top\ndone"),
            (b"top\na\nb\n\x1b[2F\x1b[Jdone\n", "top\ndone"),
            (b"\x1b[9Aonly\n\x1b[H\x1b[2Jnext\n", "only\nnext"),
            (b"\x1b]0;never closed\nnext\n", "\nnext"),
            (b"\x1b]8;;http://example.com\x1b\\link\x1b]8;;\x1b\\\n", "link"),
            ("\x1b[1m記事\x08者\u{9b}\n".as_bytes(), "記者"),
            (&"記事".as_bytes()[..5], "記"),
            (&shift_jis, "記事"),
            (b"a\xffb", "a\u{fffd}b"),
        ] {
            let shown = Vec::from_iter(lines(bytes, None).into_iter().map(|line| line.text));
            assert_eq!(shown.join("\n"), text);
        }
    }

    #[test]
    fn a_colour_lasts_until_it_is_changed() {
        let log = b"a\x1b[1;31mb\nc\x1b[22;38;5;46md\x1b[38;2;40;90;250me\x1b[38:2::250:200:0mf\x1b[0;41mg\x1b[mh";
        let lines = lines(log, None);
        let pieces = lines.iter().flat_map(|line| {
            line.pieces(0..line.text.len(), &[])
                .map(|it| format!("{}:{}", it.text, it.style.class()))
        });
        assert_eq!(
            Vec::from_iter(pieces),
            [
                "a:",
                "b:red bold",
                "c:red bold",
                "d:green",
                "e:blue",
                "f:yellow",
                "g:red filled",
                "h:"
            ]
        );
    }

    #[test]
    fn any_bytes_can_be_shown_and_searched() {
        let words = [
            "\x1b[", "\x1b]", "\r", "\n", "\x08", "31m", "38;5;", "2", "A", "B", "D", "J", "K",
            "記", "ｶﾞ",
        ];
        let (mut rng, search) = (fastrand::Rng::with_seed(1), Search::new("記 ガ a"));
        for _ in 0..2000 {
            let log = String::from_iter((0..40).map(|_| words[rng.usize(..words.len())]));
            for line in lines(log.as_bytes(), None) {
                let hits = search.hits(&line.text);
                let pieces = line.pieces(0..line.text.len(), &hits).map(|piece| piece.text);
                assert_eq!(String::from_iter(pieces), line.text, "{log:?}");
                assert!(!line.text.contains(char::is_control), "{log:?}");
            }
        }
    }

    #[test]
    fn a_window_moves_in_steps_and_holds_its_line() {
        let log = |count| lines("line\n".repeat(count).as_bytes(), None);
        assert_eq!(window(&log(0), None), 0..0);
        assert_eq!(window(&log(1000), None), 0..1000);
        assert_eq!(window(&log(1001), None), 500..1001);
        assert_eq!(window(&log(1499), None), 500..1499);
        assert_eq!(window(&log(3000), Some(1200)), 500..2000);
        assert_eq!(window(&log(3000), Some(9000)), 2000..3000);
    }
}
