use offpeak_core::input::InputError;
use offpeak_core::name::JobName;
use offpeak_core::schedule::{offset_minute, parse_time};
use offpeak_core::text;
use serde_json::json;

use crate::context::Globals;
use crate::failure::{Result, SUCCESS, Status};
use crate::{config, output};

/// Print a name's own minute of the hour
///
/// The minute is the POSIX cksum of the name modulo 60, plus 7 if that gives 0, 15, 30 or 45. It
/// is the same on every machine, unless the jobs file has a `salt`.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak offset blog-verify        # prints 13
  offpeak offset blog-verify 20     # prints 20:13
  echo \"$(offpeak offset backup) 3 * * * backup.sh\"")]
pub struct Args {
    /// A job's name; it need not be in the jobs file
    name: JobName,

    /// An hour from 0 to 23, to print a time of day
    #[arg(value_parser = hour, allow_negative_numbers = true)]
    hour: Option<i8>,
}

fn hour(typed: &str) -> Result<i8, InputError> {
    let time = parse_time(&format!("{}:00", typed.trim()));
    time.ok().filter(|_| !text::fold(typed).contains(':')).map(|time| time.hour()).ok_or_else(
        || {
            InputError::new(format!("{} is not an hour", text::quoted(typed)))
                .with_hint("use a number from 0 to 23")
        },
    )
}

pub fn run(Args { name, hour }: Args, globals: &Globals) -> Result<Status> {
    let minute = offset_minute(&name, config::settings(globals)?.salt.as_deref());
    let time = hour.map(|hour| format!("{hour:02}:{minute:02}"));
    match globals.json {
        true => output::json(&json!({"name": name, "minute": minute, "hour": hour, "time": time})),
        false => output::line(time.unwrap_or_else(|| minute.to_string())),
    }?;
    Ok(SUCCESS)
}
