//! Shows a message on the desktop.

use std::path::Path;
use std::process::Command;

use super::escape::{Escape, PLAIN};
use super::message::Message;
use super::{Sent, command};
use crate::os::users;

/// A banner shows only a few lines.
const BODY_BYTES: usize = 600;

/// The body may be read as markup, and notify-send first undoes C escapes in it.
const NOTIFY_SEND: Escape = Escape {
    letter: |letter, text| match letter {
        '&' => text.push_str("&amp;"),
        '<' => text.push_str("&lt;"),
        '>' => text.push_str("&gt;"),
        '\\' => text.push_str(r"\\"),
        _ => text.push(letter),
    },
    link: None,
};

/// The script is fixed, and the text reaches it as arguments. The title comes first, and never
/// begins with `-`, so it ends the options.
fn osascript(message: &Message<'_>) -> Command {
    let mut command = Command::new("/usr/bin/osascript");
    command.args(["-e", "on run argv"]);
    command.args(["-e", "display notification (item 2 of argv) with title (item 1 of argv)"]);
    command.args(["-e", "end run"]);
    command.args([message.title(PLAIN), message.body(PLAIN, BODY_BYTES)]);
    command
}

fn notify_send(message: &Message<'_>) -> Command {
    const BUS: &str = "DBUS_SESSION_BUS_ADDRESS";
    let mut command = Command::new("notify-send");
    command.args(["--app-name=offpeak", "--"]);
    command.args([message.title(PLAIN), message.body(NOTIFY_SEND, BODY_BYTES)]);
    // Under cron nothing says where the user's session is.
    let socket = format!("/run/user/{}/bus", users::current_uid());
    if std::env::var_os(BUS).is_none() && Path::new(&socket).exists() {
        command.env(BUS, format!("unix:path={socket}"));
    }
    command
}

pub fn show(message: &Message<'_>) -> Sent {
    let build = if cfg!(target_os = "macos") { osascript } else { notify_send };
    command::run(&mut build(message), String::new(), command::TIME_LIMIT)
}

#[cfg(test)]
mod tests {
    use super::super::message::tests::about_failures;
    use super::*;

    fn arguments(build: fn(&Message<'_>) -> Command, job: &str) -> Vec<String> {
        let command = about_failures(&[job], build);
        command.get_args().map(|word| word.to_str().unwrap().into()).collect()
    }

    #[test]
    fn osascript_gets_the_same_script_whatever_the_text() {
        let (plain, odd) = (arguments(osascript, "a"), arguments(osascript, r#"" & 記事 \"#));
        assert_eq!(plain[..6], odd[..6]);
        assert_eq!(
            odd[6..],
            [r#"offpeak on mini: " & 記事 \ failed"#, r#"06:41 " & 記事 \ failed"#]
        );
    }

    #[test]
    fn notify_send_gets_no_markup_and_no_escapes() {
        let title = r"offpeak on mini: <b>\074 failed";
        let body = r"06:41 &lt;b&gt;\\074 failed";
        assert_eq!(arguments(notify_send, r"<b>\074"), ["--app-name=offpeak", "--", title, body]);
    }
}
