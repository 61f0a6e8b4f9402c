//! A job's user, directory and environment, resolved before any seat or quota is taken.

use std::collections::BTreeMap;
use std::ffi::{NulError, OsStr, OsString};
use std::path::{Path, PathBuf};

use offpeak_core::advice::{Kind, Warning};
use offpeak_core::model::input::InputError;
use offpeak_core::model::job::{Command, Launch};
use offpeak_core::model::process::Exit;
use offpeak_core::model::text::{printable, quoted};

use super::diagnosis::Attempt;
use super::env_file;
use crate::base::output;
use crate::os::c_strings::{assignments, c_string};
use crate::os::spawn::{Credentials, Program};
use crate::os::users::{self, User};

/// Where a program is looked for when there is no PATH at all.
const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

type Variables = BTreeMap<OsString, OsString>;

/// It holds secrets, so it has no `Debug`.
pub struct Prepared {
    shell: Vec<String>,
    dir: Option<PathBuf>,
    variables: Variables,
    credentials: Option<Credentials>,
}

impl Prepared {
    /// The job's whole environment.
    pub fn variables(&self) -> impl Iterator<Item = (&OsString, &OsString)> {
        self.variables.iter()
    }

    pub fn variable(&self, name: &str) -> Option<&OsStr> {
        self.variables.get(OsStr::new(name)).map(|value| &**value)
    }

    /// One variable of the environment that `launch` would have. A file with a fault is passed over.
    pub fn variable_of(launch: &Launch, name: &str) -> Option<String> {
        let in_files = || {
            let files = launch.env_files.iter().filter_map(|path| env_file::read(path).ok());
            files.flat_map(|file| file.variables).rfind(|it| it.name == name)
        };
        let own = launch.env.get(name).cloned().or_else(|| in_files().map(|it| it.value));
        own.or_else(|| std::env::var(name).ok())
    }

    /// The shell of a command that is text, with its options.
    pub fn shell(&self) -> &[String] {
        &self.shell
    }

    /// Where a program with a bare name is looked for.
    pub fn search_path(&self) -> &OsStr {
        self.variables.get(OsStr::new("PATH")).map_or(DEFAULT_PATH.as_ref(), |path| path)
    }

    /// For a run. It warns on stderr of each value that may not be what its file meant.
    pub fn new(launch: &Launch) -> Result<Self, InputError> {
        let (prepared, warnings) = Self::with_warnings(launch)?;
        for Warning { message, hint, .. } in warnings {
            output::warn(format_args!("{message}; {hint}"));
        }
        Ok(prepared)
    }

    /// What `offpeak check` says of an `env_file`.
    pub fn review_env_file(path: &Path) -> Vec<Warning> {
        match env_file::read(path) {
            Ok(file) => file.encoding.into_iter().chain(file.expansion).collect(),
            Err(InputError { message, hint }) => {
                vec![Warning::new(Kind::Spelling, printable(&message), hint.unwrap_or_default())]
            }
        }
    }

    pub fn with_warnings(launch: &Launch) -> Result<(Self, Vec<Warning>), InputError> {
        let user = launch.user.as_deref().map(find_user).transpose()?;
        let mut variables: Variables = std::env::vars_os().collect();
        let other = user.filter(|user| user.uid != users::current_uid());
        match &other {
            Some(user) => become_user(&mut variables, user),
            None => fill_in_user(&mut variables),
        }
        if let Some(dir) = &launch.dir {
            variables.insert("PWD".into(), dir.into());
        }
        let mut warnings = Vec::new();
        for path in &launch.env_files {
            let file = env_file::read(path)?;
            // The encoding of comments makes no difference to the job.
            let is_ascii =
                file.variables.iter().all(|it| it.name.is_ascii() && it.value.is_ascii());
            warnings.extend(file.encoding.filter(|_| !is_ascii).into_iter().chain(file.expansion));
            variables
                .extend(file.variables.into_iter().map(|it| (it.name.into(), it.value.into())));
        }
        variables.extend(launch.env.iter().map(|(name, value)| (name.into(), value.into())));
        let credentials =
            other.map(|user| Credentials { uid: user.uid, gid: user.gid, groups: user.groups() });
        let shell = crate::config::shell_words(launch.shell.as_deref().unwrap_or("/bin/sh"));
        Ok((Self { shell, dir: launch.dir.clone(), variables, credentials }, warnings))
    }

    pub(super) fn program(
        &self,
        command: &Command,
        extra: &[(&str, OsString)],
    ) -> Result<(Program, Attempt), Exit> {
        let words: Vec<&str> = match command {
            Command::Shell(text) => {
                self.shell.iter().map(String::as_str).chain(["-c", text]).collect()
            }
            Command::Argv(words) => words.iter().map(String::as_str).collect(),
        };
        let mut variables: BTreeMap<&OsStr, &OsStr> =
            self.variables.iter().map(|(name, value)| (&**name, &**value)).collect();
        variables.extend(extra.iter().map(|(name, value)| (OsStr::new(name), &**value)));

        let name = words.first().copied().unwrap_or_default();
        let search = (!name.contains('/')).then(|| self.search_path().to_owned());
        let attempt = Attempt { name: name.to_owned(), search, dir: self.dir.clone() };
        let build = || -> Result<Program, NulError> {
            Ok(Program {
                paths: attempt.paths().iter().map(c_string).collect::<Result<_, _>>()?,
                argv: words.iter().map(c_string).collect::<Result<_, _>>()?,
                env: assignments(&variables)?,
                dir: self.dir.as_ref().map(c_string).transpose()?,
                credentials: self.credentials.clone(),
                stdio: [None, None, None],
                detached: false,
            })
        };
        match build() {
            Ok(program) => Ok((program, attempt)),
            Err(_) => Err(attempt.cannot_run("its words or variables hold a NUL character")),
        }
    }
}

fn find_user(name: &str) -> Result<User, InputError> {
    let user = users::find(name).ok_or_else(|| {
        InputError::new(format!("there is no user {} on this host", quoted(name)))
            .with_hint("correct `user`, or create the account")
    })?;
    if ![0, user.uid].contains(&users::current_uid()) {
        return Err(InputError::new(format!("only root can run a job as user {}", quoted(name)))
            .with_hint("run offpeak as root or as that user, or remove `user`"));
    }
    Ok(user)
}

fn become_user(variables: &mut Variables, user: &User) {
    // These lead to the caller's own files and session, which the other user cannot open.
    variables.retain(|name, _| {
        let name = name.to_string_lossy();
        let personal = ["MAIL", "TMPDIR", "SSH_AUTH_SOCK", "DBUS_SESSION_BUS_ADDRESS"];
        !(personal.contains(&&*name) || name.starts_with("XDG_") && !name.ends_with("_DIRS"))
    });
    variables.insert("HOME".into(), user.home.clone().into());
    variables.insert("USER".into(), user.name.clone());
    variables.insert("LOGNAME".into(), user.name.clone());
}

/// cron sets no USER, and a container may set none of the three.
fn fill_in_user(variables: &mut Variables) {
    let account = std::cell::LazyCell::new(users::current);
    let given =
        |name: &str| variables.get(OsStr::new(name)).filter(|text| !text.is_empty()).cloned();
    let name = given("USER")
        .or_else(|| given("LOGNAME"))
        .or_else(|| account.as_ref().map(|user| user.name.clone()))
        .unwrap_or_else(|| users::current_uid().to_string().into());
    let login = given("LOGNAME").unwrap_or_else(|| name.clone());
    let home = given("HOME").or_else(|| account.as_ref().map(|user| user.home.clone().into()));
    variables.insert("HOME".into(), home.unwrap_or_else(|| "/".into()));
    variables.insert("USER".into(), name);
    variables.insert("LOGNAME".into(), login);
}
