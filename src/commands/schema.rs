use crate::context::Globals;
use crate::failure::{Result, SUCCESS, Status};
use crate::{config, output};

/// Print the JSON Schema of the jobs file
///
/// An editor that knows it completes keys, explains them and marks mistakes as you type.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak schema > ~/.config/offpeak/offpeak.schema.json

Then begin the jobs file with this line, for Taplo and Even Better TOML:
  #:schema ./offpeak.schema.json")]
pub struct Args {}

pub fn run(_args: Args, _globals: &Globals) -> Result<Status> {
    output::json(&config::schema())?;
    Ok(SUCCESS)
}
