//! Writes text so that a service shows it as it is, within a size.

use offpeak_core::model::text::{links, printable};

/// A longer address is cut like other text.
const LONGEST_LINK_BYTES: usize = 400;

#[derive(Clone, Copy)]
pub struct Escape {
    /// Adds one character to a text.
    pub letter: fn(char, &mut String),
    /// Writes a web address, where the escapes of its letters would change where it leads.
    pub link: Option<fn(&str) -> String>,
}

pub const PLAIN: Escape = Escape { letter: |letter, text| text.push(letter), link: None };

/// One line of at most `most` bytes, cut between characters and never inside an escape or a link.
pub fn fit(text: &str, escape: Escape, most: usize) -> String {
    const CUT: &str = "…";
    let text = printable(text);
    let mut links = links(&text).filter(|link| link.len() <= LONGEST_LINK_BYTES).peekable();
    let (mut line, mut before_cut, mut read) = (String::new(), 0, 0);
    while let Some(letter) = text[read..].chars().next() {
        let link = links.next_if(|link| link.start == read);
        let part = &text[link.clone().unwrap_or(read..read + letter.len_utf8())];
        match link.and(escape.link) {
            Some(write) => line += &write(part),
            None => part.chars().for_each(|letter| (escape.letter)(letter, &mut line)),
        }
        read += part.len();
        if line.len() > most {
            line.truncate(before_cut);
            return line + CUT;
        }
        if line.len() + CUT.len() <= most {
            before_cut = line.len();
        }
    }
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_cut_between_letters_and_outside_escapes_and_links() {
        assert_eq!(fit("記事生成", PLAIN, 12), "記事生成");
        assert_eq!(fit("記事生成", PLAIN, 11), "記事…");
        let entities = Escape { letter: |_, text| text.push_str("&amp;"), link: None };
        assert_eq!(fit("&&&", entities, 12), "&amp;…");
        assert_eq!(fit("a\nb\u{1b}", PLAIN, 99), "a\\nb\\u{1b}");
        assert_eq!(fit("see https://example.com/1234", PLAIN, 27), "see …");
    }
}
