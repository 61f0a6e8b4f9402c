//! One cell of a ledger, and the escaping that keeps a spreadsheet from reading it as a formula.

use std::borrow::Cow;

#[derive(Clone, Copy)]
pub enum Cell<'a> {
    Absent,
    Text(&'a str),
    Switch(bool),
    /// A JSON list or object that is not empty.
    Nested,
}

/// Spaces at either end are guarded too, since reading trims a plain cell.
fn needs_guard(text: &str) -> bool {
    let bare = text.trim_start_matches('\'');
    bare.starts_with(|first: char| "=+-@＝＋－＠".contains(first) || first.is_whitespace())
        || bare.ends_with(char::is_whitespace)
}

pub fn guard(text: &str) -> Cow<'_, str> {
    if needs_guard(text) { format!("'{text}").into() } else { text.into() }
}

pub fn unguard(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|text| needs_guard(text)).unwrap_or_else(|| cell.trim())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_guarded_cell_is_no_formula_and_reads_back() {
        for text in
            ["=1+1", "+1", "-1", "@SUM(A1)", "＝1", " =1", "'=1", "''=1", "'a", "a ", "a", ""]
        {
            let cell = guard(text);
            assert!(!cell.trim_start().starts_with(['=', '+', '-', '@', '＝']), "{cell}");
            assert_eq!(unguard(&cell), text);
        }
    }
}
