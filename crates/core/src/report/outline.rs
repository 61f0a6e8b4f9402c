//! A report in sections, which can be shortened to fit a screen or a message.

/// How many characters of names stand for the entries that a section leaves out.
const NAME_CHARACTERS: usize = 240;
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
}

impl Mark {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Error => "!",
            Self::Warning => "?",
            Self::Plain => "-",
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
}

impl Section {
    fn lines(&self, shown: usize) -> impl Iterator<Item = Line<'_>> {
        let entries = self.entries[..shown].iter().flat_map(|entry| {
            let next_step = entry.next_step.as_deref().map(Line::NextStep);
            [Line::Entry(entry.mark, &entry.text)].into_iter().chain(next_step)
        });
        [Line::Title(&self.title)].into_iter().chain(entries).chain(self.rest(shown))
    }

    fn rest(&self, shown: usize) -> Option<Line<'_>> {
        let hidden = &self.entries[shown..];
        let count = hidden.len() as u64 + self.left_out;
        let (mut names, mut used) = (Vec::new(), 0);
        let room = if count > MOST_WORTH_NAMING { NAME_CHARACTERS / 5 } else { NAME_CHARACTERS };
        let mut is_cut = self.left_out > 0;
        for entry in hidden {
            if names.contains(&entry.name.as_str()) {
                continue;
            }
            used += entry.name.chars().count() + 2;
            if used > room {
                is_cut = true;
                break;
            }
            names.push(&entry.name);
        }
        names.extend(is_cut.then_some("…"));
        (count > 0).then(|| Line::Rest(format!("and {count} more: {}", names.join(", "))))
    }
}

impl Outline {
    fn lines_of(&self, shown: &[usize]) -> Vec<Line<'_>> {
        self.sections.iter().zip(shown).flat_map(|(section, shown)| section.lines(*shown)).collect()
    }

    /// Every line below the headline.
    pub fn lines(&self) -> Vec<Line<'_>> {
        self.lines_of(&Vec::from_iter(self.sections.iter().map(|section| section.entries.len())))
    }

    /// The lines that fit in `room`, where `size` measures one. Each section gets one entry, then the
    /// first section gets up to two thirds of the room, and then all take turns. A room too small
    /// for the titles and names alone is overrun.
    pub fn lines_within(&self, room: usize, size: impl Fn(&Line<'_>) -> usize) -> Vec<Line<'_>> {
        let total = |section: &Section, shown| section.lines(shown).map(|it| size(&it)).sum();
        let mut shown = vec![0; self.sections.len()];
        let mut sizes: Vec<usize> = self.sections.iter().map(|section| total(section, 0)).collect();
        let mut grow = |index: usize, most: usize| {
            let section = &self.sections[index];
            let others = sizes.iter().sum::<usize>() - sizes[index];
            // The last entries together may take less room than the line that names them.
            let steps = (shown[index] + 1..=section.entries.len()).take(2);
            let mut steps = steps.map(|count| (count, total(section, count)));
            let step = steps.find(|(_, size)| others + size <= room && *size <= most);
            step.map(|step| (shown[index], sizes[index]) = step).is_some()
        };
        let indexes = 0..self.sections.len();
        indexes.clone().for_each(|index| _ = grow(index, room));
        while !self.sections.is_empty() && grow(0, room * 2 / 3) {}
        while indexes.clone().filter(|index| grow(*index, room)).count() > 0 {}
        self.lines_of(&shown)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outline(counts: &[usize]) -> Outline {
        let entry = |number: usize| Entry {
            mark: Mark::Plain,
            name: format!("n{number}"),
            text: "text".into(),
            next_step: None,
        };
        let section = |count: &usize| Section {
            title: "title".into(),
            entries: (0..*count).map(entry).collect(),
            left_out: 0,
        };
        Outline { headline: String::new(), sections: counts.iter().map(section).collect() }
    }

    #[test]
    fn what_fits_is_shown_whole() {
        let outline = outline(&[3, 2]);
        assert_eq!(outline.lines_within(7, |_| 1), outline.lines());
    }

    #[test]
    fn the_first_section_gets_most_of_the_room_and_the_rest_is_named() {
        let outline = outline(&[100, 4, 1]);
        let lines = outline.lines_within(18, |_| 1);
        assert_eq!(lines.len(), 18);
        assert_eq!(lines[13], Line::Title("title"));
        assert!(matches!(&lines[12], Line::Rest(it) if it.starts_with("and 89 more: n11, n12, ")));
        assert!(matches!(&lines[12], Line::Rest(it) if it.ends_with(", …")));
        assert_eq!(lines[15], Line::Rest("and 3 more: n1, n2, n3".into()));
    }
}
