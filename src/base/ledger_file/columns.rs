//! Which of a ledger's headings holds what.

use std::str::FromStr;

use offpeak_core::model::input::InputError;
use offpeak_core::model::text::{self, label};

use super::status::StatusColumn;

offpeak_core::word_enum! {
    pub enum Column ("a column of a ledger") {
        Platform = "platform",
        Account = "account",
        PublishedAt = "published_at",
        Id = "id",
        Source = "source",
        Cost = "cost",
        Status = "status",
    }
}

impl Column {
    /// Its headings, as [`label::key`] spells them. Where a ledger has several, the first wins.
    ///
    /// A heading such as `tweet_id` or `created_at` is not guessed: it may be of another post, or
    /// of the draft.
    fn headings(self) -> &'static str {
        match self {
            Self::Platform => "platform quota プラットフォーム 投稿先 媒体",
            Self::Account => "account アカウント",
            Self::PublishedAt => {
                "publishedat postedat 公開日時 投稿日時 公開日 投稿日 timestamp datetime date 日時 日付"
            }
            Self::Id => "id postid 記事id",
            Self::Source => "source ソース url",
            Self::Cost => "cost",
            Self::Status => "status state",
        }
    }
}

/// Objects inside a row that are about the post itself, unlike `user` or `image`.
const ENVELOPES: &str = "result response post tweet article data meta metadata info details record \
    payload attributes fields frontmatter publish";

/// `--column id=tweet_id`. With an empty heading, the ledger has no such column.
#[derive(Clone, Debug)]
pub struct NamedColumn {
    pub column: Column,
    pub heading: String,
}

impl FromStr for NamedColumn {
    type Err = InputError;

    fn from_str(typed: &str) -> Result<Self, InputError> {
        let (name, heading) = typed.split_once(['=', '＝']).ok_or_else(|| {
            InputError::new("there is no `=`").with_hint("write it like id=tweet_id")
        })?;
        let key = label::key(name);
        let column = match Column::ALL.iter().find(|it| label::is_in(&key, it.headings())) {
            Some(column) => *column,
            None => {
                let names: Vec<_> = Column::ALL.iter().map(|column| column.as_str()).collect();
                Column::ALL
                    [text::pick_word(name, "one of offpeak's columns, which come first", &names)?]
            }
        };
        Ok(Self { column, heading: heading.trim().into() })
    }
}

/// A heading as keys: `result.Tweet_ID` has the parent `result` and the name `tweetid`.
struct Heading {
    whole: String,
    parent: usize,
}

impl Heading {
    fn new(typed: &str) -> Self {
        let whole = label::key(typed);
        Self { parent: whole.rfind('.').map_or(0, |dot| dot + 1), whole }
    }

    fn parent(&self) -> &str {
        &self.whole[..self.parent]
    }

    fn name(&self) -> &str {
        &self.whole[self.parent..]
    }

    fn is_in_envelope(&self) -> bool {
        self.parent().split_terminator('.').all(|parent| label::is_in(parent, ENVELOPES))
    }
}

/// The place of each column among some headings.
pub struct ColumnIndexes {
    places: [Option<usize>; Column::ALL.len()],
    /// The columns that may say that a row was not posted, in order.
    pub status: Vec<StatusColumn>,
    /// Which of `status` is the post's own status.
    pub main_status: Option<usize>,
    /// The places that may hold the post's URL.
    pub urls: Vec<usize>,
}

impl ColumnIndexes {
    pub fn new(typed: &[&str], named: &[NamedColumn]) -> Self {
        let headings: Vec<_> = typed.iter().map(|typed| Heading::new(typed)).collect();
        let find = |names: &str, is_near: &dyn Fn(&Heading) -> bool| {
            let mut names = names.split_ascii_whitespace();
            names.find_map(|name| headings.iter().position(|it| it.name() == name && is_near(it)))
        };
        let given = |column| named.iter().rfind(|it| it.column == column);
        let mut places = [None; Column::ALL.len()];
        for (place, column) in places.iter_mut().zip(Column::ALL) {
            *place = match given(*column).map(|it| label::key(&it.heading)) {
                Some(key) if key.is_empty() => None,
                Some(key) => (headings.iter().position(|it| it.whole == key))
                    .or_else(|| find(&key, &Heading::is_in_envelope)),
                None if *column == Column::Status => None,
                None => find(column.headings(), &|it| it.parent == 0),
            };
        }

        let [_, _, date, id, source, ..] = &mut places;
        if date.is_none() && given(Column::PublishedAt).is_none() {
            *date = find(Column::PublishedAt.headings(), &Heading::is_in_envelope);
        }
        let anchors = [*date, *id, *source].map(|place| Some(headings[place?].parent()));
        let is_near = |it: &Heading| it.is_in_envelope() || anchors.contains(&Some(it.parent()));
        if id.or(*source).is_none() && given(Column::Id).or(given(Column::Source)).is_none() {
            (*id, *source) = (find(Column::Id.headings(), &is_near), find("url", &is_near));
        }

        let [values @ .., chosen] = places;
        let is_ignored = given(Column::Status).is_some_and(|it| it.heading.is_empty());
        let others = headings.iter().enumerate();
        let others = others.filter(|(place, _)| !is_ignored && !values.contains(&Some(*place)));
        let status = others.filter_map(|(place, heading)| {
            let column = StatusColumn::new(place, typed[place], heading.name(), is_near(heading));
            match chosen {
                Some(chosen) if chosen == place => Some(column.chosen()),
                Some(_) => column.outranks_status().then_some(column),
                None => Some(column),
            }
        });
        let status: Vec<_> = status.collect();
        let main_status = status.iter().position(StatusColumn::is_main);
        let urls = ["url posturl tweeturl", "permalink link"].map(|names| find(names, &is_near));
        let names = [Column::Id, Column::Source].map(|column| places[column as usize]);
        Self {
            places,
            status,
            main_status,
            urls: urls.into_iter().chain(names).flatten().collect(),
        }
    }

    pub fn of(&self, column: Column) -> Option<usize> {
        self.places[column as usize]
    }

    pub fn has_date(&self) -> bool {
        self.of(Column::PublishedAt).is_some()
    }

    pub fn has_name(&self) -> bool {
        self.of(Column::Id).or(self.of(Column::Source)).is_some()
    }

    pub fn found(&self) -> usize {
        self.places.iter().flatten().count()
    }
}

/// The error for headings that lack a date, or both an id and a source. It begins `no column`.
pub fn missing(headings: &[&str], has_date: bool, has_name: bool) -> InputError {
    let likely = |column: Column, endings: &str| {
        let ends_with = |heading: &str, ending: &str| match ending.is_ascii() {
            true => label::words(heading).last().is_some_and(|last| last == ending),
            false => label::key(heading).ends_with(ending),
        };
        let mut endings = endings.split_ascii_whitespace();
        let heading = endings.find_map(|end| headings.iter().find(|it| ends_with(it, end)));
        let word = heading.filter(|it| it.len() < 80).and_then(|it| shlex::try_quote(it).ok());
        format!("--column {column}={}", text::printable(word.as_deref().unwrap_or("HEADING")))
    };
    let mut lacks = Vec::new();
    if !has_date {
        let endings = "published posted date at time timestamp ts day created 日時 日 時刻";
        lacks.push(("published_at", likely(Column::PublishedAt, endings)));
    }
    if !has_name {
        let endings = "id slug permalink url uri link path file key 番号 title タイトル";
        lacks.push(("id or source", likely(Column::Id, endings)));
    }
    let (columns, flags): (Vec<_>, Vec<_>) = lacks.into_iter().unzip();
    InputError::new(format!(
        "no column {}: it has {}",
        columns.join(", and no "),
        text::listed(headings.iter().copied())
    ))
    .with_hint(format!("say which of its columns to use, as in `{}`", flags.join(" ")))
}
