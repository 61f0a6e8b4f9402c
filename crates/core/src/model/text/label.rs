//! The headings and one-word cells of other people's tables.

use super::fold;

/// A heading or a word without its case, width and separators: `Dry-Run` is `dryrun`.
pub fn key(label: &str) -> String {
    // Folding would take the long-vowel mark for a dash.
    let words: Vec<_> = label.split('ー').map(fold).collect();
    let letters = words.join("ー").to_lowercase();
    letters.replace(|letter: char| letter.is_whitespace() || "_-#\"".contains(letter), "")
}

/// The lower-case words of `minIntervalMinutes` or `min_interval_minutes`.
pub fn words(label: &str) -> Vec<String> {
    let (mut spaced, mut after_lower) = (String::new(), false);
    for letter in label.chars() {
        if after_lower && letter.is_uppercase() {
            spaced.push(' ');
        }
        spaced.push(if letter.is_alphanumeric() { letter } else { ' ' });
        after_lower = letter.is_lowercase();
    }
    spaced.split_whitespace().map(key).collect()
}

/// What a yes-or-no column is about: the [`key`] `isholiday` or `holidayflag` gives `holiday`.
pub fn subject(key: &str) -> &str {
    let key = key.trim_end_matches('?');
    let bare = ["is", "was", "has"].iter().find_map(|verb| key.strip_prefix(verb)).unwrap_or(key);
    let marks = ["flag", "flg", "フラグ", "済み", "済"];
    marks.iter().find_map(|mark| bare.strip_suffix(mark)).unwrap_or(bare)
}

/// Whether `key` is one of the space-separated words of `list`.
pub fn is_in(key: &str, list: &str) -> bool {
    list.split_ascii_whitespace().any(|word| word == key)
}

/// What a [`key`] says, if it is one of the ways to write yes or no.
pub fn yes_or_no(key: &str) -> Option<bool> {
    const YES: &str = "true t yes y 1 1.0 on ○ ◯ 〇 ● ✓ ✔ ✅ ☑ はい 済 済み 有 あり 是";
    const NO: &str = "false f no n 0 0.0 off × ✕ ✗ ✘ ❌ ☐ いいえ 未 無 なし 否";
    let key = key.trim_end_matches('\u{fe0f}');
    [(YES, true), (NO, false)].into_iter().find(|(list, _)| is_in(key, list)).map(|(_, says)| says)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_compare_without_their_spelling() {
        assert_eq!(subject(&key("Ｉｓ_Working Day")), "workingday");
        assert_eq!(subject(&key("エラーフラグ")), "エラー");
        assert_eq!(words("minInterval_minutes"), ["min", "interval", "minutes"]);
        assert_eq!(
            ["ＴＲＵＥ", "×", "maybe"].map(|cell| yes_or_no(&key(cell))),
            [Some(true), Some(false), None]
        );
    }
}
