//! The inside of a unit's values: quoted words, escapes and `%` specifiers.

use std::cell::Cell;
use std::str::Chars;

use offpeak_core::model::input::InputError;

use crate::host::Host;

#[derive(Debug, PartialEq)]
pub enum Token {
    Word(String),
    /// A lone `;`, which separates two commands on one line.
    Separator,
}

/// Splits at white space, removing quotes and reading C escapes.
pub fn tokens(text: &str) -> Result<Vec<Token>, InputError> {
    let mut tokens = Vec::new();
    let mut rest = text.trim_ascii_start();
    while !rest.is_empty() {
        let mut letters = rest.chars();
        let word = word(&mut letters)?;
        let typed = &rest[..rest.len() - letters.as_str().len()];
        tokens.push(match typed.trim_ascii_end() {
            ";" => Token::Separator,
            "\\;" => Token::Word(";".into()),
            _ => Token::Word(word),
        });
        rest = letters.as_str().trim_ascii_start();
    }
    Ok(tokens)
}

pub fn words(text: &str) -> Result<Vec<String>, InputError> {
    let word = |token| if let Token::Word(word) = token { word } else { ";".into() };
    Ok(tokens(text)?.into_iter().map(word).collect())
}

fn word(letters: &mut Chars) -> Result<String, InputError> {
    let (mut bytes, mut quote) = (Vec::new(), None);
    while let Some(letter) = letters.next() {
        match (letter, quote) {
            ('\\', _) => bytes.extend(escape(letters)),
            ('"' | '\'', None) => quote = Some(letter),
            (_, Some(open)) if letter == open => quote = None,
            (_, None) if letter.is_ascii_whitespace() => break,
            _ => bytes.extend(letter.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
    match quote {
        Some(open) => {
            Err(InputError::new(format!("a {open} is never closed")).with_hint("close it"))
        }
        None => String::from_utf8(bytes)
            .map_err(|_| InputError::new("an escape makes bytes that are not UTF-8")),
    }
}

/// What the letters after a backslash stand for. systemd keeps an unknown escape as it is.
fn escape(letters: &mut Chars) -> Vec<u8> {
    let rest = letters.as_str();
    let number = |digits: std::ops::Range<usize>, radix| {
        let length = digits.end;
        let digits = rest.get(digits).filter(|digits| !digits.starts_with('+'))?;
        Some((u32::from_str_radix(digits, radix).ok().filter(|value| *value > 0)?, length))
    };
    let byte = |(value, length)| Some((vec![u8::try_from(value).ok()?], length));
    let letter = |(value, length)| Some((char::from_u32(value)?.to_string().into_bytes(), length));
    let Some(first) = letters.next() else { return b"\\".into() };
    let known = match first {
        'x' => number(1..3, 16).and_then(byte),
        '0'..='7' => number(0..3, 8).and_then(byte),
        'u' => number(1..5, 16).and_then(letter),
        'U' => number(1..9, 16).and_then(letter),
        _ => "abfnrtvs\\\"'".find(first).map(|at| (vec![b"\x07\x08\x0c\n\r\t\x0b \\\"'"[at]], 1)),
    };
    match known {
        Some((bytes, length)) => {
            *letters = rest[length..].chars();
            bytes
        }
        None => format!("\\{first}").into_bytes(),
    }
}

/// The parts of `backup@home.service`.
#[derive(Clone, Debug)]
pub struct UnitName {
    pub prefix: String,
    /// Empty for a template.
    pub instance: Option<String>,
    pub ending: String,
}

impl UnitName {
    pub fn new(name: &str) -> Self {
        let (stem, ending) = name.rsplit_once('.').unwrap_or((name, "timer"));
        let (prefix, instance) = stem.split_once('@').map_or((stem, None), |(p, i)| (p, Some(i)));
        Self { prefix: prefix.into(), instance: instance.map(String::from), ending: ending.into() }
    }

    pub fn stem(&self) -> String {
        match &self.instance {
            Some(instance) => format!("{}@{instance}", self.prefix),
            None => self.prefix.clone(),
        }
    }

    pub fn whole(&self) -> String {
        format!("{}.{}", self.stem(), self.ending)
    }

    pub fn is_template(&self) -> bool {
        self.instance.as_deref() == Some("")
    }

    /// The template that this is an instance of.
    pub fn template(&self) -> Option<String> {
        self.instance.as_ref().filter(|instance| !instance.is_empty())?;
        Some(format!("{}@.{}", self.prefix, self.ending))
    }
}

/// What the `%` specifiers of one unit stand for.
pub struct Specifiers<'a> {
    pub name: &'a UnitName,
    /// Whether a user's own systemd runs the unit, and not the system's.
    pub is_personal: bool,
    pub host: &'a dyn Host,
    /// How many more bytes the specifiers may stand for, so that a small unit stays small.
    room: Cell<usize>,
}

impl<'a> Specifiers<'a> {
    pub fn new(name: &'a UnitName, is_personal: bool, host: &'a dyn Host) -> Self {
        Self { name, is_personal, host, room: Cell::new(1024 * 1024) }
    }

    pub fn expand(&self, text: &str) -> Result<String, InputError> {
        let mut expanded = String::new();
        let mut letters = text.chars().peekable();
        while let Some(letter) = letters.next() {
            let is_specifier =
                |next: &char| letter == '%' && (next.is_ascii_alphanumeric() || *next == '%');
            match letters.next_if(is_specifier) {
                None => expanded.push(letter),
                Some(specifier) => expanded += &self.counted_value(specifier)?,
            }
        }
        Ok(expanded)
    }

    fn counted_value(&self, specifier: char) -> Result<String, InputError> {
        let value = self.value(specifier).ok_or_else(|| {
            InputError::new(format!(
                "systemd takes `%{specifier}` as a specifier, whose value offpeak cannot tell"
            ))
            .with_hint("write %% for a plain %, as in `date +%%F`, or else write the value out")
        })?;
        let room = self.room.get().checked_sub(value.len()).ok_or_else(|| {
            InputError::new("the unit's `%` specifiers stand for more than 1 MiB")
                .with_hint("use fewer of them")
        })?;
        self.room.set(room);
        Ok(value)
    }

    fn value(&self, specifier: char) -> Option<String> {
        let instance = self.name.instance.as_deref().unwrap_or_default();
        let last_part = self.name.prefix.rsplit('-').next().unwrap_or_default();
        let place = |system: &str, personal: &str| match self.is_personal {
            true => Some(format!("{}{personal}", self.host.home(None)?)),
            false => Some(system.to_owned()),
        };
        Some(match specifier {
            '%' => "%".into(),
            'i' | 'I' if self.name.is_template() => format!("%{specifier}"),
            'i' => instance.into(),
            'I' => unescaped(instance),
            'f' => {
                format!("/{}", unescaped(self.name.instance.as_ref().unwrap_or(&self.name.prefix)))
            }
            'n' => self.name.whole(),
            'N' => self.name.stem(),
            'p' => self.name.prefix.clone(),
            'P' => unescaped(&self.name.prefix),
            'j' => last_part.into(),
            'J' => unescaped(last_part),
            'h' => place("/root", "")?,
            'C' => place("/var/cache", "/.cache")?,
            'E' => place("/etc", "/.config")?,
            'L' => place("/var/log", "/.local/state/log")?,
            'S' => place("/var/lib", "/.local/state")?,
            'T' => "/tmp".into(),
            'V' => "/var/tmp".into(),
            't' if !self.is_personal => "/run".into(),
            'u' | 'g' if !self.is_personal => "root".into(),
            'U' | 'G' if !self.is_personal => "0".into(),
            _ => return None,
        })
    }
}

/// Undoes `systemd-escape`.
fn unescaped(name: &str) -> String {
    let (mut bytes, mut letters) = (Vec::new(), name.chars());
    while let Some(letter) = letters.next() {
        match letter {
            '\\' => bytes.extend(escape(&mut letters)),
            '-' => bytes.push(b'/'),
            _ => bytes.extend(letter.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
    String::from_utf8_lossy(&bytes).into_owned()
}
