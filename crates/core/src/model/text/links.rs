//! Finds the web addresses in a text.

use std::ops::Range;

/// The address with which `text` begins, without the punctuation of the sentence around it.
fn address(text: &str) -> &str {
    let (mut previous, mut open_brackets) = (' ', 0);
    let end = text.find(|letter: char| {
        open_brackets += i32::from(letter == '(') - i32::from(letter == ')');
        let is_part = match letter.is_ascii() {
            true => letter.is_ascii_alphanumeric() || "-._~:/?#@&=+%,;!$'()".contains(letter),
            // Japanese follows an address with no space, and may also be a part of its path.
            false => letter.is_alphanumeric() && ("/=".contains(previous) || !previous.is_ascii()),
        };
        previous = letter;
        !is_part || open_brackets < 0
    });
    text[..end.unwrap_or(text.len())].trim_end_matches(['.', ',', ':', ';', '!', '?', '\'', '('])
}

/// Where the `http` and `https` addresses are, in order.
pub fn links(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut end = 0;
    text.match_indices("http").filter_map(move |(start, _)| {
        let rest = Some(&text[start..]).filter(|_| start >= end)?;
        let after_scheme = rest.strip_prefix("https://").or(rest.strip_prefix("http://"))?;
        after_scheme.starts_with(char::is_alphanumeric).then(|| {
            end = start + address(rest).len();
            start..end
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_ends_where_a_reader_would_end_it() {
        for (text, found) in [
            ("see https://a.example/x_y#z.", &["https://a.example/x_y#z"][..]),
            (
                "[a](http://a.example/b_(c)) **https://b.example**",
                &["http://a.example/b_(c)", "https://b.example"],
            ),
            (
                "https://a.example/1を参照、https://a.example/記事。",
                &["https://a.example/1", "https://a.example/記事"],
            ),
            (
                "<https://a.example/?to=https://b.example|text>",
                &["https://a.example/?to=https://b.example"],
            ),
            ("http https:// httpd://a", &[]),
        ] {
            assert_eq!(Vec::from_iter(links(text).map(|it| &text[it])), found);
        }
    }
}
