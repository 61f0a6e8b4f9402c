//! Whether a row describes a post that was published.
//!
//! Both mistakes are costly: a failure that counts hides the later post with its id, and a post
//! that does not count frees its date. So whatever is unclear is refused.

use std::str::FromStr;

use offpeak_core::model::input::InputError;
use offpeak_core::model::text::{label, quoted};

use super::cell::Cell;
use super::when::parse_when;

/// `started` and `unknown` may have been published, and count as a card in those states does.
/// A post that was deleted later has used the limit.
const POSTED: &str = "posted published done success succeeded successful ok sent complete completed \
    uploaded tweeted delivered live public publish created started unknown 成功 完了 公開 公開済 \
    公開済み 公開中 公開完了 投稿済 投稿済み 投稿完了 投稿成功 送信済 送信済み 配信済 配信済み \
    deleted removed 削除 削除済 削除済み";
const FAILED: &str = "failed failure fail error errored rejected ratelimited 失敗 エラー 投稿失敗";
const WITHDRAWN: &str = "draft cancelled canceled skipped aborted unpublished \
    unposted unsent notposted notpublished 下書き 下書 取消 取り消し 取消済み \
    キャンセル 中止 スキップ 未投稿 未公開 未送信";
const DRY_RUN: &str = "dryrun simulated ドライラン";
/// Too common to mean anything outside a column of statuses.
const FAILED_AS_STATUS: &str = "ng err blocked denied duplicate invalid";
const WITHDRAWN_AS_STATUS: &str = "pending queued waiting ready todo planned new skip expired test \
    preview trash notyet テスト 保留 待機 待機中 投稿待ち 公開待ち 未着手 執筆中";

const STATUS_HEADINGS: &str = "status state result outcome poststatus publishstatus \
    publicationstatus uploadstatus tweetstatus sendstatus deliverystatus httpstatus statuscode \
    postresult 状態 ステータス 結果 状況 成否 投稿状態 公開状態 投稿状況 公開状況 投稿結果 \
    投稿ステータス 公開ステータス";
const SUCCESS_HEADINGS: &str = "success succeeded successful ok posted published sent done \
    uploaded tweeted completed 成功 公開 完了";
const ERROR_HEADINGS: &str = "error errors err errormessage errormsg errorcode errorreason exception \
    failed failure failedat failurereason exitcode returncode エラー エラー内容 エラーメッセージ 失敗 \
    失敗理由";
const WITHDRAWAL_HEADINGS: &str = "cancelled canceled cancelledat canceledat skipped skip dryrun \
    simulated test unpublished 取消 キャンセル 中止 スキップ テスト ドライラン";
const DELETION_HEADINGS: &str = "deleted deletedat removed removedat 削除 削除日 削除日時";
/// A cell such as `draft` is the user's own text here.
const TEXT_HEADINGS: &str = "title text body name slug tag tags topic category タイトル 本文 タグ";

/// Longer cells are sentences, not statuses.
const WORD_BYTES: usize = 40;

#[derive(Clone, Debug, PartialEq)]
pub enum RowStatus {
    Counts,
    /// With the column that says so.
    NotPosted(String),
    Unclear(InputError),
}

/// `--status scheduled=yes`.
#[derive(Clone, Debug)]
pub struct StatusWord {
    key: String,
    counts: bool,
}

impl FromStr for StatusWord {
    type Err = InputError;

    fn from_str(typed: &str) -> Result<Self, InputError> {
        let read = |(word, counts)| {
            Some(Self { key: label::key(word), counts: label::yes_or_no(&label::key(counts))? })
        };
        typed.rsplit_once(['=', '＝']).and_then(read).ok_or_else(|| {
            InputError::new("it does not end with =yes or =no")
                .with_hint("write it like scheduled=yes")
        })
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum PostStatus {
    Posted,
    Failed,
    /// It was not posted or was withdrawn, even if the attempt was a success.
    Withdrawn,
    Unknown,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Status,
    Success,
    Error,
    Withdrawal,
    /// It is read only if the user names it as the status.
    Deletion,
    /// It may hold a status, or any other name.
    Event,
    /// Yes or no, but as often the draft's own text or path.
    Draft,
    Text,
    Other,
}

pub struct StatusColumn {
    pub place: usize,
    heading: String,
    kind: Kind,
    /// It is about the post, and not perhaps about its image or its author.
    is_of_post: bool,
    /// Only a word of its heading is known, so it can refuse a row but not leave one out.
    is_guessed: bool,
    is_chosen: bool,
}

/// What the words of a heading such as `last_error` or `job_status` suggest.
fn guess_kind(heading: &str) -> Option<Kind> {
    let name = heading.rsplit('.').next()?;
    let words = label::words(name);
    // Japanese has no spaces to find a word by.
    let has = |list: &str| {
        words.iter().any(|word| label::is_in(word, list))
            || list.split(' ').any(|word| !word.is_ascii() && name.contains(word))
    };
    match () {
        () if has("image media thumbnail user author 画像 id ids url rate") => None,
        () if has("error errors err exception fail failed failure failures エラー 失敗") => {
            Some(Kind::Error)
        }
        () if has("exit return") && has("status code") => Some(Kind::Error),
        () if has("at date time text count 日時") => None,
        () if has("success succeeded successful ok 成功") => Some(Kind::Success),
        () if has("status state result outcome ステータス 状態 結果") => {
            Some(Kind::Status)
        }
        () if has("http response") && has("code") => Some(Kind::Status),
        () => has("event action").then_some(Kind::Event),
    }
}

/// An empty status counts, unless other rows say that they were posted.
#[derive(Default)]
pub struct SeenStatuses {
    empty: std::cell::Cell<bool>,
    posted: std::cell::Cell<bool>,
}

impl SeenStatuses {
    /// For a row that would otherwise count.
    pub fn note(&self, column: &StatusColumn, cell: Cell<'_>, words: &[StatusWord]) -> RowStatus {
        let cell = if matches!(cell, Cell::Absent) { Cell::Text("") } else { cell };
        let is_empty = matches!(cell, Cell::Text(text) if label::key(text).is_empty());
        let contrast = match (column.reads(cell, words), is_empty) {
            (Some(PostStatus::Withdrawn), _) => {
                return RowStatus::NotPosted(column.with_cell(cell));
            }
            (None, true) => {
                self.empty.set(true);
                self.posted.get().then_some("an earlier row says that it was posted")
            }
            (Some(PostStatus::Posted), false) => (!self.posted.replace(true) && self.empty.get())
                .then_some("it is empty in an earlier row"),
            _ => None,
        };
        contrast.map_or(RowStatus::Counts, |contrast| {
            let error = InputError::new(format!("{}, but {contrast}", column.with_cell(cell)));
            RowStatus::Unclear(error.with_hint(
                "say whether rows with an empty status count, with `--status =yes` or `--status =no`",
            ))
        })
    }
}

impl StatusColumn {
    pub fn new(place: usize, heading: &str, key: &str, is_of_post: bool) -> Self {
        let subject = label::subject(key);
        let kinds = [
            (STATUS_HEADINGS, Kind::Status),
            (SUCCESS_HEADINGS, Kind::Success),
            (ERROR_HEADINGS, Kind::Error),
            (WITHDRAWAL_HEADINGS, Kind::Withdrawal),
            (DELETION_HEADINGS, Kind::Deletion),
            ("draft 下書き", Kind::Draft),
            (TEXT_HEADINGS, Kind::Text),
        ];
        let mut is_guessed = false;
        let (kind, is_of_post) = match kinds.iter().find(|(list, _)| label::is_in(subject, list)) {
            Some((_, kind)) => (*kind, is_of_post),
            None if subject != key && label::is_in(subject, "投稿 送信") => {
                (Kind::Success, is_of_post)
            }
            None if label::is_in(subject, "enabled active valid 有効") => (Kind::Success, false),
            None => {
                let kind = guess_kind(heading).filter(|_| is_of_post);
                is_guessed = kind.is_some();
                (kind.unwrap_or(Kind::Other), false)
            }
        };
        Self { place, heading: quoted(heading), kind, is_of_post, is_guessed, is_chosen: false }
    }

    /// The user has named it as the status.
    pub fn chosen(self) -> Self {
        let kind = match self.kind {
            Kind::Text | Kind::Event | Kind::Other => Kind::Status,
            Kind::Deletion => Kind::Withdrawal,
            known => known,
        };
        Self { kind, is_of_post: true, is_guessed: false, is_chosen: true, ..self }
    }

    pub fn is_main(&self) -> bool {
        self.is_of_post && self.kind == Kind::Status
    }

    /// A dry run may well have the status `ok`.
    pub fn outranks_status(&self) -> bool {
        self.is_of_post && matches!(self.kind, Kind::Withdrawal | Kind::Draft)
    }

    fn reads(&self, cell: Cell<'_>, user_words: &[StatusWord]) -> Option<PostStatus> {
        let text = match cell {
            _ if self.kind == Kind::Text => return None,
            Cell::Text(text) if self.kind == Kind::Other && text.len() > WORD_BYTES => return None,
            Cell::Text(text) => text,
            Cell::Switch(true) => "true",
            Cell::Switch(false) => "false",
            Cell::Nested => return (self.kind == Kind::Error).then_some(PostStatus::Failed),
            Cell::Absent => return None,
        };
        let key = label::key(text);
        let switch = label::yes_or_no(&key);
        let is_none = switch == Some(false) || label::is_in(&key, "none null nil nan n/a ok");
        let is_time = || parse_when(text).is_ok();
        match self.kind {
            Kind::Error | Kind::Withdrawal | Kind::Draft if is_none || key.is_empty() => None,
            Kind::Error => Some(PostStatus::Failed),
            Kind::Withdrawal | Kind::Draft if switch == Some(true) => Some(PostStatus::Withdrawn),
            Kind::Withdrawal if is_time() => Some(PostStatus::Withdrawn),
            Kind::Withdrawal => match user_status(&key, user_words).or(in_any_column(&key)) {
                Some(PostStatus::Posted) => None,
                says => says.or(Some(PostStatus::Unknown)),
            },
            Kind::Other | Kind::Draft => {
                in_any_column(&key).map(|it| user_status(&key, user_words).unwrap_or(it))
            }
            Kind::Text | Kind::Deletion => None,
            Kind::Event => Some(status(text, user_words)).filter(|it| *it != PostStatus::Unknown),
            Kind::Status if key.is_empty() => user_status(&key, user_words),
            // As an exit status, 0 is a success.
            Kind::Status if key == "0" || key == "1" => {
                user_status(&key, user_words).or(Some(PostStatus::Unknown))
            }
            Kind::Status | Kind::Success => Some(match status(text, user_words) {
                PostStatus::Unknown if self.kind == Kind::Success && is_time() => {
                    PostStatus::Posted
                }
                says => says,
            }),
        }
    }

    fn with_cell(&self, cell: Cell<'_>) -> String {
        match cell {
            // An error's text may quote a token.
            _ if self.kind == Kind::Error => format!("{} is set", self.heading),
            Cell::Text(text) if text.trim().is_empty() => format!("{} is empty", self.heading),
            Cell::Text(text) => format!("{} is {}", self.heading, quoted(text)),
            Cell::Switch(switch) => format!("{} is {switch}", self.heading),
            Cell::Nested | Cell::Absent => format!("{} is set", self.heading),
        }
    }
}

fn user_status(key: &str, user_words: &[StatusWord]) -> Option<PostStatus> {
    let word = user_words.iter().rfind(|word| word.key == key)?;
    Some(if word.counts { PostStatus::Posted } else { PostStatus::Withdrawn })
}

fn in_any_column(key: &str) -> Option<PostStatus> {
    match label::is_in(key, FAILED) {
        true => Some(PostStatus::Failed),
        false => (label::is_in(key, WITHDRAWN) || label::is_in(key, DRY_RUN))
            .then_some(PostStatus::Withdrawn),
    }
}

fn one_word(key: &str) -> Option<PostStatus> {
    let http =
        key.parse().ok().filter(|code| (200..300).contains(code) || (400..600).contains(code));
    match label::yes_or_no(key).or(http.map(|code: u16| code < 300)) {
        Some(true) => Some(PostStatus::Posted),
        Some(false) => Some(PostStatus::Failed),
        None if label::is_in(key, POSTED) => Some(PostStatus::Posted),
        None if label::is_in(key, FAILED_AS_STATUS) => Some(PostStatus::Failed),
        None if label::is_in(key, WITHDRAWN_AS_STATUS) => Some(PostStatus::Withdrawn),
        None => in_any_column(key),
    }
}

/// What a status says: `posted`, `post_failed`, `❌ 失敗` or `error: 429`.
pub fn status(text: &str, user_words: &[StatusWord]) -> PostStatus {
    let key = label::key(text);
    let head = text.split([':', '(', '：', '（']).next().unwrap_or_default();
    let of_parts = || {
        let words = label::words(head);
        if let Some(says) = one_word(&words.concat()) {
            return Some(says);
        }
        if let [subject, outcome] = &words[..]
            && label::is_in(subject, "post tweet publish upload send")
            && label::is_in(outcome, POSTED)
        {
            return Some(PostStatus::Posted);
        }
        let negative = [words.first()?, words.last()?].into_iter().find_map(|it| in_any_column(it));
        let is_mixed = |word: &String| {
            label::is_in(word, POSTED) || label::is_in(word, "no not partial partly")
        };
        negative.filter(|_| !words.iter().any(is_mixed))
    };
    let address = || text.starts_with("https://").then_some(PostStatus::Posted);
    user_status(&key, user_words)
        .or(one_word(&key))
        .or_else(address)
        .or_else(of_parts)
        .unwrap_or(PostStatus::Unknown)
}

/// Combines the status columns of a row.
pub fn standing<'s, 'c>(
    cells: impl Iterator<Item = (&'s StatusColumn, Cell<'c>)>,
    has_url: bool,
    user_words: &[StatusWord],
) -> RowStatus {
    let (mut posted, mut failed, mut unknown, mut doubt, mut dry_run) =
        (None, None, None, None, None);
    let (mut error, mut guessed_failure) = (None, None);
    for (column, cell) in cells {
        let slot = match (column.reads(cell, user_words), column.is_of_post, cell) {
            (Some(PostStatus::Withdrawn), true, _) => {
                return RowStatus::NotPosted(column.with_cell(cell));
            }
            (Some(PostStatus::Posted), true, _) => &mut posted,
            (Some(PostStatus::Failed), true, _)
                if column.kind == Kind::Error && !column.is_chosen =>
            {
                &mut error
            }
            (Some(PostStatus::Failed), true, _) => &mut failed,
            (Some(PostStatus::Failed), ..) if column.is_guessed => &mut guessed_failure,
            (Some(PostStatus::Unknown), ..) if column.is_guessed => &mut unknown,
            (Some(PostStatus::Unknown), true, _) => &mut unknown,
            (Some(PostStatus::Withdrawn), false, Cell::Text(text))
                if label::is_in(&label::key(text), DRY_RUN) =>
            {
                &mut dry_run
            }
            (Some(PostStatus::Failed | PostStatus::Withdrawn), false, _) => &mut doubt,
            _ => continue,
        };
        slot.get_or_insert((column, cell));
    }
    let unclear =
        |message: String, hint: &str| RowStatus::Unclear(InputError::new(message).with_hint(hint));
    let choose = "name the column that decides with `--column status=HEADING`, \
                  or count every row with `--column status=`";
    let shown = |(column, cell): (&StatusColumn, Cell)| column.with_cell(cell);
    if let (Some(error), None, true) = (error, failed, has_url) {
        return unclear(format!("{}, but the row has a URL", shown(error)), choose);
    }
    let doubt = dry_run.or(guessed_failure).or(doubt.filter(|_| posted.is_none()));
    match (posted, failed.or(error), unknown, doubt) {
        (Some(yes), Some(no), ..) => unclear(format!("{}, but {}", shown(yes), shown(no)), choose),
        (None, Some(no), ..) => RowStatus::NotPosted(shown(no)),
        (.., Some(it)) => unclear(format!("{}, so it may not have been posted", shown(it)), choose),
        (None, None, Some(it), None) => unclear(
            format!("{}, which does not say whether it was posted", shown(it)),
            "say whether such rows count, with `--status WORD=yes` or `--status WORD=no`; \
             `--column status=` counts every row",
        ),
        _ => RowStatus::Counts,
    }
}
