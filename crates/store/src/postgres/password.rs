//! Finds the password in the address, or else in `~/.pgpass`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use offpeak_core::model::secret::Secret;
use offpeak_core::model::text;

use super::address::{Address, Server};
use super::error::PgError;

pub fn find(address: &Address, server: &Server) -> Result<Secret, PgError> {
    if let Some(password) = &address.password {
        return Ok(password.clone());
    }
    let none =
        || PgError::refused("it asks for a password", "put one in ~/.pgpass, or set PGPASSWORD");
    let path = &address.locate(address.password_file.as_ref().ok_or_else(none)?);
    let shown = path.display();
    let unreadable = |why: String| {
        PgError::refused(format!("cannot read {shown}: {why}"), "mend it, or set PGPASSWORD")
    };
    let metadata = fs::metadata(path).map_err(|error| unreadable(error.to_string()))?;
    if !metadata.is_file() {
        return Err(unreadable("it is not a plain file".into()));
    }
    if metadata.permissions().mode() & 0o077 != 0 {
        let problem = format!("{shown} is not used, because others can read it");
        return Err(PgError::refused(problem, format!("run `chmod 600 {shown}`")));
    }
    let bytes = fs::read(path).map_err(|error| unreadable(error.to_string()))?;
    let lines = text::decode(&bytes).map_err(|error| unreadable(error.message))?;
    lines.lines().find_map(|line| password_in(line, address, server)).ok_or_else(none)
}

/// A line is `host:port:database:user:password`. A field may be `*`, and `\` escapes.
fn password_in(line: &str, address: &Address, server: &Server) -> Option<Secret> {
    let (mut fields, mut letters) = (vec![String::new()], line.chars());
    while let Some(letter) = letters.next() {
        match letter {
            ':' => fields.push(String::new()),
            '\\' => fields.last_mut()?.push(letters.next().unwrap_or('\\')),
            _ => fields.last_mut()?.push(letter),
        }
    }
    let [host, port, database, user, password, ..] = fields.as_slice() else { return None };
    let fits = |field: &str, wanted: &str| field == "*" || field == wanted;
    let is_for_us = (fits(host, &server.host) || server.is_socket() && host == "localhost")
        && fits(port, &server.port.to_string())
        && fits(database, &address.database)
        && fits(user, &address.user);
    is_for_us.then(|| Secret::new(password))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_counts_only_if_every_field_fits() {
        let address = Address::parse("postgres://u@db/x", &|_| None).unwrap();
        for (line, password) in [
            (r"db:5432:x:u:a\:b\\c", Some(r"a:b\c")),
            ("*:*:*:*: p ", Some(" p ")),
            ("db:6432:x:u:p", None),
            ("#db:5432:x:u:p", None),
            ("db:5432:x:u", None),
        ] {
            assert_eq!(
                password_in(line, &address, &address.servers[0]).as_deref(),
                password,
                "{line}"
            );
        }
    }
}
