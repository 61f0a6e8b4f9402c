//! Finds the lines that have every word, whatever its case or width.

use std::ops::Range;

use unicode_normalization::UnicodeNormalization;

pub struct Search(Vec<String>);

fn plain(text: &str) -> String {
    match text.is_ascii() {
        true => text.to_ascii_lowercase(),
        false => text.chars().flat_map(plain_letter).collect(),
    }
}

fn plain_letter(letter: char) -> impl Iterator<Item = char> {
    letter.nfkd().flat_map(char::to_lowercase)
}

impl Search {
    pub fn new(typed: &str) -> Self {
        Self(typed.split_whitespace().map(plain).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, line: &str) -> bool {
        let line = plain(line);
        self.0.iter().all(|word| line.contains(word))
    }

    /// Where its words are in `line`, in order and without overlaps.
    pub fn hits(&self, line: &str) -> Vec<Range<usize>> {
        if self.is_empty() || !self.matches(line) {
            return Vec::new();
        }
        let folded = plain(line);
        let found = self.0.iter().flat_map(|word| folded.match_indices(word));
        let mut is_found = vec![false; folded.len()];
        found.for_each(|(at, word)| is_found[at..at + word.len()].fill(true));

        let (mut hits, mut at) = (Vec::<Range<usize>>::new(), 0);
        for (start, letter) in line.char_indices() {
            let (end, length) = (
                start + letter.len_utf8(),
                plain_letter(letter).map(char::len_utf8).sum::<usize>(),
            );
            if is_found[at..at + length].contains(&true) {
                let start = hits.pop_if(|hit| hit.end == start).map_or(start, |hit| hit.start);
                hits.push(start..end);
            }
            at += length;
        }
        hits
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_are_found_in_any_order_case_and_width() {
        let line = "ＥＲＲＯＲ: ﾛｸﾞ is full (error 28)";
        let found =
            |typed| Vec::from_iter(Search::new(typed).hits(line).into_iter().map(|it| &line[it]));
        assert_eq!(found("ログ　Error"), ["ＥＲＲＯＲ", "ﾛｸﾞ", "error"]);
        assert_eq!(found("ful ull"), ["full"]);
        assert!(found("error disk").is_empty() && found(" ").is_empty());
    }
}
