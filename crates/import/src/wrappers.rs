//! Programs such as `sudo` and `flock`, which take arguments of their own and then run a command.

struct Wrapper {
    names: &'static str,
    /// The options that take the next word as their value.
    valued: &'static str,
    /// Whether a user, a lock file or the like comes between its options and the command.
    has_operand: bool,
}

const fn wrapper(names: &'static str, valued: &'static str, has_operand: bool) -> Wrapper {
    Wrapper { names, valued, has_operand }
}

const WRAPPERS: [Wrapper; 19] = [
    wrapper("chronic cronic nohup run-one setsid unbuffer", "", false),
    wrapper("bash dash sh zsh", "-o", false),
    wrapper(
        "doas pkexec sudo",
        "-C -D -R -T -U -g -h -p -r -t -u --chdir --chroot --group --host --prompt --user",
        false,
    ),
    wrapper("runuser su", "-G -g -s -u -w --group --shell --supp-group --user", true),
    wrapper("gosu s6-setuidgid setlock setuidgid sg su-exec taskset", "", true),
    wrapper("chpst", "-L -U -b -e -l -m -n -u", false),
    wrapper("chroot", "--groups --userspec", true),
    wrapper("flock lockf", "-E -t -w --conflict-exit-code --timeout --wait", true),
    wrapper("gtimeout timeout", "-k -s --kill-after --signal", true),
    wrapper("ionice nice", "-c -n --adjustment --class --classdata", false),
    wrapper("chrt", "-D -P -T", true),
    wrapper("env", "-C -P -u --chdir --unset", false),
    wrapper("caffeinate", "-t -w", false),
    wrapper("stdbuf", "-e -i -o", false),
    wrapper("time", "-f -o --format --output", false),
    wrapper("xargs", "-I -L -P -a -d -n", false),
    wrapper("xvfb-run", "-e -f -n -s", false),
    wrapper("systemd-cat", "-p -t --identifier --priority", false),
    wrapper(
        "systemd-inhibit systemd-run",
        "-E -p -u --gid --mode --property --slice --uid --unit --what --who --why",
        false,
    ),
];

/// The shell's own words that come before a command.
const KEYWORDS: [&str; 8] = ["", "!", "{", "do", "else", "exec", "if", "then"];

fn find(word: &str) -> Option<&'static Wrapper> {
    WRAPPERS.iter().find(|wrapper| is_listed(word, wrapper.names))
}

pub fn is_one(word: &str) -> bool {
    find(word).is_some()
}

/// Whether `word` is in a list of words, whatever its directory or version: `/bin/python3.12`.
pub fn is_listed(word: &str, list: &str) -> bool {
    let program = word.rsplit('/').next().unwrap_or_default();
    let bare = program.trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '.');
    list.split_whitespace().any(|listed| listed == program || listed == bare)
}

/// The words from the program that does the work onwards.
pub fn inner_command<'a>(mut words: &'a [&'a str]) -> &'a [&'a str] {
    while let [first, rest @ ..] = words {
        words = match find(first) {
            _ if KEYWORDS.contains(first) || first.contains('=') => rest,
            Some(wrapper) => wrapper.skip_arguments(rest),
            None => break,
        };
    }
    words
}

impl Wrapper {
    fn skip_arguments<'a>(&self, mut words: &'a [&'a str]) -> &'a [&'a str] {
        let mut wants_operand = self.has_operand;
        while let [word, rest @ ..] = words {
            if !word.starts_with('-') && !std::mem::take(&mut wants_operand) {
                break;
            }
            let valued = self.valued_option(word);
            // `su -c COMMAND` and `runuser -u USER COMMAND` have no operand before the command.
            let gives_command =
                word.starts_with('-') && !word.starts_with("--") && word.ends_with('c');
            if is_listed("su", self.names) {
                wants_operand &= !gives_command
                    && *word != "--command"
                    && !word.starts_with("-u")
                    && !word.starts_with("--user");
            }
            words = if valued { rest.get(1..).unwrap_or_default() } else { rest };
        }
        words
    }

    /// In `-iu`, the first letter that takes a value takes the rest of the word, or else the next.
    fn valued_option(&self, word: &str) -> bool {
        let is_valued = |option: &str| self.valued.split(' ').any(|valued| valued == option);
        match word.strip_prefix('-') {
            Some(letters) if !letters.starts_with('-') => {
                let mut letters = letters.chars();
                letters.any(|letter| is_valued(&format!("-{letter}"))) && letters.next().is_none()
            }
            Some(_) => is_valued(word),
            None => false,
        }
    }
}
