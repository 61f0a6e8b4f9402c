//! The PATH of a crontab that sets none. Most crons fix one, but Ubuntu starts its own with `-P`,
//! so that jobs inherit the system's.

use super::line::{self, Line};
use crate::host::Host;

pub const FIXED: &str = "/usr/bin:/bin";

/// As in the `/etc/environment` that Ubuntu installs.
const UBUNTU: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/usr/games:\
                      /usr/local/games:/snap/bin";

/// The PATH that the jobs inherit, if the host or the file shows that they do.
pub fn inherited(lines: &[Line], host: &dyn Host) -> Option<String> {
    let value = |path: &str, wanted: &str| {
        let file = host.system_file(path)?;
        file.text().lines().rev().find_map(|text| match line::parse(text) {
            Line::Variable { name, value } if name == wanted => Some(value.to_owned()),
            _ => None,
        })
    };
    let mut systems = ["ID", "ID_LIKE"].into_iter().filter_map(|key| value("/etc/os-release", key));
    if systems.any(|names| names.split(' ').any(|name| name == "ubuntu")) {
        return Some(value("/etc/environment", "PATH").unwrap_or_else(|| UBUNTU.into()));
    }
    // Ubuntu's /etc/crontab says so of PATH.
    let says_so = |line: &Line| matches!(line, Line::Comment(text) if text.contains("inherit it from the environment"));
    lines.iter().any(says_so).then(|| UBUNTU.into())
}

pub fn assumption() -> String {
    format!("PATH is cron's usual one. If this crontab is from Ubuntu, its jobs had {UBUNTU}")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{File, NoHost};

    fn on_host(files: &[(&str, &str)]) -> Option<String> {
        let file =
            |(name, text): &(&str, &str)| File { name: (*name).into(), bytes: (*text).into() };
        inherited(&[], &NoHost(files.iter().map(file).collect()))
    }

    #[test]
    fn elsewhere_the_path_is_fixed_and_the_jobs_file_says_so() {
        let file = File { name: "jobs".into(), bytes: "@daily /a\n".into() };
        let source = crate::read(&file, None, &NoHost::default()).unwrap();
        assert_eq!(source.entries[0].env["PATH"], "/usr/bin:/bin");
        assert!(source.assumption.unwrap().contains("/snap/bin"));
    }

    #[test]
    fn only_ubuntus_cron_inherits_the_systems_path() {
        let environment = ("/etc/environment", "LANG=C\nPATH=\"/opt/bin:/bin\"\n");
        let system = |text| ("/etc/os-release", text);
        assert_eq!(on_host(&[system("ID=ubuntu\n"), environment]).unwrap(), "/opt/bin:/bin");
        assert_eq!(on_host(&[system("ID=pop\nID_LIKE=\"ubuntu debian\"\n")]).unwrap(), UBUNTU);
        assert_eq!(on_host(&[system("ID=debian\n"), environment]), None);
    }
}
