//! A report in sections, which can be shortened to fit a screen or a message.

/// How many bytes of names stand for the entries that a section leaves out, as room allows.
const NAME_BYTES: [usize; 4] = [48, 120, 240, 420];
/// Of more entries than this, a few names say as much as many.
const MOST_WORTH_NAMING: u64 = 50;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outline {
    pub headline: String,
    /// The most important first.
    pub sections: Vec<Section>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Section {
    pub title: String,
    /// The most important first.
    pub entries: Vec<Entry>,
    /// How many more there are.
    pub left_out: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub mark: Mark,
    /// What stands for it when there is no room for its text.
    pub name: String,
    pub text: String,
    pub next_step: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    Error,
    Warning,
    Plain,
    /// A success. The end of its text may be cut off.
    Done,
}

impl Mark {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Error => "!",
            Self::Warning => "?",
            Self::Plain | Self::Done => "-",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Line<'a> {
    Title(&'a str),
    Entry(Mark, &'a str),
    NextStep(&'a str),
    /// The count and the names of the entries that have no line.
    Rest(String),
    /// A section with no room for an entry: its title, and then its count and names.
    Folded(&'a str, String),
}

/// How much of a section is shown.
#[derive(Clone, Copy, Default)]
struct Extent {
    entries: usize,
    /// An index of [`NAME_BYTES`].
    names: usize,
}

impl Section {
    fn is_of_problems(&self) -> bool {
        self.entries.first().is_some_and(|it| matches!(it.mark, Mark::Error | Mark::Warning))
    }

    fn lines(&self, extent: Extent) -> Vec<Line<'_>> {
        let count = (self.entries.len() - extent.entries) as u64 + self.left_out;
        let names = self.names(extent, count);
        if extent.entries == 0 {
            return vec![Line::Folded(&self.title, format!("({count}): {names}"))];
        }
        let entries = self.entries[..extent.entries].iter().flat_map(|entry| {
            let next_step = entry.next_step.as_deref().map(Line::NextStep);
            [Line::Entry(entry.mark, &entry.text)].into_iter().chain(next_step)
        });
        let rest = (count > 0).then(|| Line::Rest(format!("and {count} more: {names}")));
        [Line::Title(&self.title)].into_iter().chain(entries).chain(rest).collect()
    }

    /// The names of the `count` entries that have no line.
    fn names(&self, extent: Extent, count: u64) -> String {
        let room = NAME_BYTES[if count > MOST_WORTH_NAMING { 0 } else { extent.names }];
        let (mut names, mut used) = (Vec::new(), 0);
        let mut is_cut = self.left_out > 0;
        for entry in &self.entries[extent.entries..] {
            if names.contains(&entry.name.as_str()) {
                continue;
            }
            used += entry.name.len() + 2;
            if used > room {
                is_cut = true;
                break;
            }
            names.push(&entry.name);
        }
        names.extend(is_cut.then_some("…"));
        names.join(", ")
    }
}

/// The sections of an outline, as each is given more of the room.
struct Layout<'a, Size> {
    sections: &'a [Section],
    extents: Vec<Extent>,
    room: usize,
    size: Size,
}

impl<Size: Fn(&Line<'_>) -> usize> Layout<'_, Size> {
    fn size_of(&self, index: usize, extent: Extent) -> usize {
        self.sections[index].lines(extent).iter().map(&self.size).sum()
    }

    /// Gives the section the first of `extents` that fits.
    fn extend(&mut self, index: usize, mut extents: impl Iterator<Item = Extent>) -> bool {
        let others = self.extents.iter().enumerate().filter(|(other, _)| *other != index);
        let taken: usize = others.map(|(other, extent)| self.size_of(other, *extent)).sum();
        let found = extents.find(|extent| taken + self.size_of(index, *extent) <= self.room);
        found.map(|extent| self.extents[index] = extent).is_some()
    }

    fn add_entry(&mut self, index: usize) -> bool {
        let extent = self.extents[index];
        // The last two entries may take less room than one of them and the name of the other.
        let counts = (extent.entries + 1..=self.sections[index].entries.len()).take(2);
        self.extend(index, counts.map(|entries| Extent { entries, ..extent }))
    }

    fn add_names(&mut self, index: usize) {
        let extent = self.extents[index];
        self.extend(index, (0..NAME_BYTES.len()).rev().map(|names| Extent { names, ..extent }));
    }
}

impl Outline {
    /// Every line below the headline.
    pub fn lines(&self) -> Vec<Line<'_>> {
        let whole = |section: &Section| Extent { entries: section.entries.len(), names: 0 };
        self.sections.iter().flat_map(|section| section.lines(whole(section))).collect()
    }

    /// The lines that fit in `room`, where `size` measures one. Problems take all the room that they
    /// need. Then each other section gets one entry, then its names, and then they take turns. A room
    /// too small for a line on each section is overrun.
    pub fn lines_within(&self, room: usize, size: impl Fn(&Line<'_>) -> usize) -> Vec<Line<'_>> {
        let sections = &self.sections[..];
        let extents = vec![Extent::default(); sections.len()];
        let mut layout = Layout { sections, extents, room, size };
        let (problems, others): (Vec<_>, Vec<_>) =
            (0..sections.len()).partition(|index| sections[*index].is_of_problems());
        for index in problems {
            layout.add_entry(index);
            layout.add_names(index);
            while layout.add_entry(index) {}
        }
        others.iter().for_each(|index| _ = layout.add_entry(*index));
        others.iter().for_each(|index| layout.add_names(*index));
        while others.iter().filter(|index| layout.add_entry(**index)).count() > 0 {}
        sections.iter().zip(layout.extents).flat_map(|(it, extent)| it.lines(extent)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outline(sections: &[(Mark, usize)]) -> Outline {
        let section = |&(mark, count): &(Mark, usize)| {
            let entry = |number: usize| Entry {
                mark,
                name: format!("n{number}"),
                text: "text".into(),
                next_step: None,
            };
            Section { title: "title".into(), entries: (0..count).map(entry).collect(), left_out: 0 }
        };
        Outline { headline: String::new(), sections: sections.iter().map(section).collect() }
    }

    #[test]
    fn what_fits_is_shown_whole() {
        let outline = outline(&[(Mark::Error, 3), (Mark::Done, 2)]);
        assert_eq!(outline.lines_within(7, |_| 1), outline.lines());
    }

    #[test]
    fn problems_take_the_room_that_they_need_and_the_rest_is_named() {
        let outline = outline(&[(Mark::Error, 100), (Mark::Done, 4), (Mark::Plain, 1)]);
        let lines = outline.lines_within(15, |_| 1);
        assert_eq!(lines.len(), 15);
        assert!(matches!(&lines[12], Line::Rest(it) if it.starts_with("and 89 more: n11, n12, ")));
        assert!(matches!(&lines[12], Line::Rest(it) if it.ends_with(", …")));
        assert_eq!(lines[13], Line::Folded("title", "(4): n0, n1, n2, n3".into()));
    }

    #[test]
    fn the_other_sections_take_turns() {
        let outline = outline(&[(Mark::Plain, 9), (Mark::Plain, 9)]);
        let lines = outline.lines_within(10, |_| 1);
        assert_eq!(lines[4], Line::Rest("and 6 more: n3, n4, n5, n6, n7, n8".into()));
        assert_eq!(lines[..5], lines[5..]);
    }
}
