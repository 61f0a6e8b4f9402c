//! `pg_service.conf`, which gives a name to a set of parameters.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use offpeak_core::model::input::InputError;
use offpeak_core::model::text;

use super::keywords;

type Section = Vec<(&'static str, String)>;

/// The file that defines the service `name`, which is the first of `files` to do so, and the
/// parameters that it gives. `None` if none does.
pub fn find<'a>(
    name: &str,
    files: &'a [PathBuf],
) -> Result<Option<(&'a Path, Section)>, InputError> {
    for file in files {
        let unusable = |why: String| {
            InputError::new(format!("cannot use the service file {}: {why}", file.display()))
        };
        let bytes = match file.metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            Ok(found) if !found.is_file() => return Err(unusable("it is not a plain file".into())),
            _ => std::fs::read(file).map_err(|error| unusable(error.to_string()))?,
        };
        let lines = text::decode(&bytes).map_err(|error| unusable(error.message))?;
        let section = section(&lines, name)
            .map_err(|error| InputError { hint: error.hint, ..unusable(error.message) })?;
        if let Some(section) = section {
            return Ok(Some((file, section)));
        }
    }
    Ok(None)
}

/// No error quotes a line, which may hold a password.
fn section(file: &str, name: &str) -> Result<Option<Section>, InputError> {
    let header = format!("[{name}]");
    let mut lines = (1..).zip(file.lines().map(str::trim));
    if !lines.any(|(_, line)| line.starts_with(&header)) {
        return Ok(None);
    }
    let lines = lines.take_while(|(_, line)| !line.starts_with('['));
    let entries = lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    let entry = |(number, line): (u32, &str)| {
        let refuse = |problem: &str, hint: &str| {
            InputError::new(format!("line {number} {problem}")).with_hint(hint)
        };
        let Some((key, value)) = line.split_once('=') else {
            return Err(refuse("has no `=`", "write it like host=db.example.com"));
        };
        match keywords::named(key.trim_end()) {
            Some("service") => Err(refuse("names another service", "copy that one's lines here")),
            Some(key) => Ok((key, value.trim_start().to_owned())),
            None => Err(refuse("has an unknown parameter", &keywords::suggestion(key))),
        }
    };
    entries.map(entry).collect::<Result<_, _>>().map(Some)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_named_section_is_read() {
        let file =
            "[a]\r\nnonsense\r\n[ab]\r\n# ours\r\n host=db\r\n\r\npassword=p=#q\r\n[c]\r\nport=1";
        let expected = vec![("host", "db".to_owned()), ("password", "p=#q".to_owned())];
        assert_eq!(section(file, "ab"), Ok(Some(expected)));
        assert_eq!(section(file, "b"), Ok(None));
        assert_eq!(section(file, "a").unwrap_err().message, "line 2 has no `=`");
    }
}
