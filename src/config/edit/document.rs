//! Changes to a TOML text. Each replaces only the bytes that it is about, so comments and layout stay.

use std::ops::Range;

use offpeak_core::model::input::InputError;
use offpeak_core::model::text;
use toml_edit::{Document, Item, Key, Table, Value};

type Result<T> = std::result::Result<T, InputError>;

/// Standard TOML in which every line, the last too, ends with `\n`.
pub struct Toml(pub String);

/// The entries along `path`, as far as they exist.
fn trail<'d>(root: &'d Item, path: &[&str]) -> Vec<(&'d Key, &'d Item)> {
    let mut item = root;
    let step = |name: &&str| {
        let entry = item.as_table_like()?.get_key_value(name)?;
        item = entry.1;
        Some(entry)
    };
    path.iter().map_while(step).collect()
}

fn dotted(path: &[&str]) -> String {
    path.iter().map(|name| Key::new(*name).to_string()).collect::<Vec<_>>().join(".")
}

/// `a.b = 1`
pub fn assignment(path: &[&str], value: &Value) -> String {
    format!("{} = {value}", dotted(path))
}

fn span(found: Option<Range<usize>>) -> Range<usize> {
    found.expect("what was parsed has a span")
}

fn is_dotted(item: &Item) -> bool {
    item.as_table_like().is_some_and(|table| table.is_dotted())
}

/// The last value that is written in a table itself, and not under a later header.
fn last_value(table: &Item) -> Option<Range<usize>> {
    let values = table.as_table_like()?.get_values();
    values.into_iter().map(|(_, value)| span(value.span())).max_by_key(|span| span.end)
}

fn has_header(table: &Table) -> bool {
    !table.is_dotted() && !table.is_implicit()
}

impl Toml {
    pub fn parse(&self) -> Result<Document<&str>> {
        Document::parse(self.0.as_str()).map_err(|error| {
            InputError::new(format!("the edit does not fit the file: {}", error.message()))
                .with_hint("make this change in an editor")
        })
    }

    /// The whole lines that `span` touches.
    fn lines(&self, span: Range<usize>) -> Range<usize> {
        let start = self.0[..span.start].rfind('\n').map_or(0, |end| end + 1);
        start..self.0[span.end..].find('\n').map_or(self.0.len(), |end| span.end + end + 1)
    }

    /// Adds a table at the end, with `body` as its lines.
    pub fn append(&mut self, path: &[&str], body: &[String]) {
        if !self.0.is_empty() && !self.0.ends_with("\n\n") {
            self.0.push('\n');
        }
        self.0 += &format!("[{}]\n", dotted(path));
        body.iter().for_each(|line| self.0 += &format!("{line}\n"));
    }

    /// Replaces a value in place, or adds it after the last one of its table.
    pub fn set(&mut self, path: &[&str], value: &Value) -> Result<()> {
        let document = self.parse()?;
        let root = document.as_item();
        let found: Vec<&Item> = trail(root, path).into_iter().map(|(_, item)| item).collect();
        let last = found.last().copied().unwrap_or(root);
        if found.len() == path.len() {
            if !last.is_value() || is_dotted(last) {
                self.remove(path)?;
                return self.set(path, value);
            }
            let old = span(last.span());
            self.0.replace_range(old, &value.to_string());
            return Ok(());
        }
        if !last.is_table_like() {
            let key = text::quoted(path[found.len() - 1]);
            return Err(InputError::new(format!("{key} is not written as a table"))
                .with_hint("set the whole key, and not one entry of it"));
        }
        // The new key is written relative to the innermost table that has a header or braces.
        let depth = found.iter().rposition(|item| !is_dotted(item)).map_or(0, |index| index + 1);
        let (owner, new) =
            (found[..depth].last().copied().unwrap_or(root), assignment(&path[depth..], value));
        let (place, new) = match (owner, last_value(last)) {
            (Item::Table(table), _) if depth > 0 && !has_header(table) => {
                self.append(&path[..depth], &[new]);
                return Ok(());
            }
            (Item::Table(table), value) => {
                let above = self.lines(value.unwrap_or_else(|| span(table.span())));
                let line = &self.0[above.clone()];
                let indent = &line[..line.len() - line.trim_start_matches([' ', '\t']).len()];
                (above.end..above.end, format!("{indent}{new}\n"))
            }
            (_, Some(value)) => (value.end..value.end, format!(", {new}")),
            (_, None) => (span(owner.span()), format!("{{ {new} }}")),
        };
        self.0.replace_range(place, &new);
        Ok(())
    }

    /// Removes a value or a table, if it is there. The comments above it stay.
    pub fn remove(&mut self, path: &[&str]) -> Result<()> {
        let document = self.parse()?;
        let found = trail(document.as_item(), path);
        let Some(((_, item), above)) = found.split_last().filter(|_| found.len() == path.len())
        else {
            return Ok(());
        };
        if let Some(index) = above.iter().position(|(_, item)| item.is_value()) {
            let braces = span(above[index].1.span());
            let without = without_entry(&self.0[braces.clone()], &path[index + 1..]);
            self.0.replace_range(braces, &without.expect("the table was parsed with this entry"));
            return Ok(());
        }
        let mut doomed = Vec::new();
        self.find_lines(item, &mut doomed);
        doomed.sort_by_key(|lines| lines.start);
        doomed.dedup_by(|inner, outer| inner.end <= outer.end);
        for lines in doomed.into_iter().rev() {
            let at = lines.start;
            self.0.replace_range(lines, "");
            // One of the blank lines that stood around it goes too.
            match (&self.0[..at], self.0[at..].chars().next()) {
                ("", Some('\n')) => drop(self.0.remove(0)),
                (before, None | Some('\n')) if before.ends_with("\n\n") => {
                    self.0.remove(at - 1);
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// The lines of an entry, and of all the tables under it.
    fn find_lines(&self, item: &Item, found: &mut Vec<Range<usize>>) {
        let Item::Table(table) = item else { return found.push(self.lines(span(item.span()))) };
        if has_header(table) {
            let header = span(table.span());
            let end = last_value(item).map_or(header.end, |value| value.end);
            found.push(self.lines(header.start..end));
        }
        table.iter().for_each(|(_, inner)| self.find_lines(inner, found));
    }

    /// Gives the last key of `path` another name, wherever it is written.
    pub fn rename(&mut self, path: &[&str], new: &str) -> Result<()> {
        // The parser keeps one place of each key. Once that is renamed, it shows the next.
        loop {
            let document = self.parse()?;
            let Some((key, _)) = trail(document.as_item(), path).get(path.len() - 1).copied()
            else {
                return Ok(());
            };
            let place = span(key.span());
            self.0.replace_range(place, &dotted(&[new]));
        }
    }

    /// Puts `value` in each of `places`.
    pub fn replace_values(&mut self, mut places: Vec<Range<usize>>, value: &Value) {
        places.sort_by_key(|place| std::cmp::Reverse(place.start));
        places.into_iter().for_each(|place| self.0.replace_range(place, &value.to_string()));
    }
}

/// The table in `braces`, less the entry at `path`.
fn without_entry(braces: &str, path: &[&str]) -> Option<String> {
    let mut value: Value = braces.parse().ok()?;
    let (last, above) = path.split_last()?;
    let mut table = value.as_inline_table_mut()?;
    for name in above {
        table = table.get_mut(name)?.as_inline_table_mut()?;
    }
    table.remove(last)?;
    if !braces.contains('\n') {
        table.fmt();
    }
    Some(value.to_string())
}
