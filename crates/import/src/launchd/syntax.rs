//! The bytes of a property list, XML or binary, into its keys.

use std::io::{self, Cursor, Read, Seek, SeekFrom};

use offpeak_core::model::text::{self, quoted};
use plist::{Dictionary, Value};

use crate::file::{File, too_large};
use crate::finding::{Finding, Kind, Place};

/// A binary list may use one object many times, so 200 bytes can stand for terabytes. The parser
/// reads an object again for each use, which makes the bytes read a measure of the whole.
const MOST_BYTES_READ: usize = 1024 * 1024;

/// A reader that fails once it has given `left` bytes, wherever it has sought.
struct Limited<'a> {
    bytes: Cursor<&'a [u8]>,
    left: Option<usize>,
}

impl Read for Limited<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.bytes.read(buffer)?;
        self.left = self.left.and_then(|left| left.checked_sub(count));
        self.left.map(|_| count).ok_or_else(|| io::ErrorKind::FileTooLarge.into())
    }
}

impl Seek for Limited<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.bytes.seek(to)
    }
}

/// Reads `<integer>２０</integer>` as 20. Every line keeps its number.
pub fn with_plain_integers(xml: &str) -> String {
    let plain = |part: &str| match part.split_once("</integer>") {
        Some((number, rest))
            if !number.contains('\n') && text::fold(number).trim().parse::<i64>().is_ok() =>
        {
            format!("{}</integer>{rest}", text::fold(number).trim())
        }
        _ => part.to_owned(),
    };
    xml.split_inclusive("<integer>").map(plain).collect()
}

/// `xml` is the file's text, or empty if it is binary.
pub fn parse(file: &File, xml: &str) -> Result<Dictionary, Finding> {
    let refuse = |line: Option<usize>, message: String| {
        Place::new(&file.name, line).finding(
            Kind::Unreadable,
            message,
            "check it with `plutil -lint`",
        )
    };
    if let Some((at, name)) = unknown_entity(xml) {
        let entity = quoted(&format!("&{name};"));
        return Err(Place::new(&file.name, line_at(xml, at)).finding(
            Kind::Unreadable,
            format!("the property list is malformed: it cannot have the entity {entity}"),
            "write the text out, and &amp; for each &",
        ));
    }
    let mut binary = Limited { bytes: Cursor::new(&file.bytes), left: Some(MOST_BYTES_READ) };
    let value = match xml.is_empty() {
        true => Value::from_reader(&mut binary),
        false => Value::from_reader_xml(xml.as_bytes()),
    };
    if binary.left.is_none() {
        let message =
            "the property list is larger than 1 MiB once its shared parts are written out";
        return Err(too_large(&file.name, message));
    }
    let value = value.map_err(|error| {
        // The crate gives the position only in its message: `Kind (offset 120)`.
        let shown = error.to_string();
        let (what, offset) = shown.rsplit_once(" (offset ").unwrap_or((&shown, ""));
        let offset = offset.trim_end_matches(')').parse().ok().filter(|_| !xml.is_empty());
        let what = match what {
            "InvalidIntegerString" => "an <integer> holds something other than a whole number",
            "UnexpectedXmlCharactersExpectedElement" => "text stands outside any <string>",
            "UnknownXmlElement" => "a tag is not one that property lists have",
            "InvalidXmlSyntax" => "a tag is not closed, or a bare & or < needs &amp; or &lt;",
            "UnclosedXmlElement" | "UnexpectedEof" | "UnexpectedEndOfEventStream" => {
                "it ends early"
            }
            "RecursiveObject" => "it holds itself",
            _ if what.starts_with("DepthLimit") => "it is nested too deeply",
            _ if what.starts_with("UnexpectedEventType") => "a <key> or its value is missing",
            _ => "it is damaged, or in no format of Apple's",
        };
        refuse(offset.map(|at| line_at(xml, at)), format!("the property list is malformed: {what}"))
    })?;
    let is_job = |keys: &Dictionary| {
        ["Label", "Program", "ProgramArguments"].iter().any(|key| keys.contains_key(key))
    };
    let not_a_job = || refuse(None, "this property list is no launchd job: it has no Label".into());
    value.into_dictionary().filter(is_job).ok_or_else(not_a_job)
}

pub fn line_at(xml: &str, offset: usize) -> usize {
    xml.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1
}

/// The first `&name;` that XML does not define, and its offset. launchd refuses such a file, and
/// the parser would drop the name from its string in silence.
fn unknown_entity(xml: &str) -> Option<(usize, &str)> {
    let mut rest = xml;
    loop {
        rest = &rest[rest.find(['<', '&'])?..];
        let mut verbatim = [("<!--", "-->"), ("<![CDATA[", "]]>")].into_iter();
        if let Some((_, end)) = verbatim.find(|(start, _)| rest.starts_with(start)) {
            rest = rest.split_once(end)?.1;
            continue;
        }
        let is_entity = rest.starts_with('&');
        rest = &rest[1..];
        let (name, after) =
            rest.split_at(rest.find(|it: char| !it.is_alphanumeric() && !"_-.".contains(it))?);
        if is_entity
            && after.starts_with(';')
            && !["amp", "apos", "gt", "lt", "quot"].contains(&name)
        {
            return Some((xml.len() - rest.len(), name));
        }
    }
}
