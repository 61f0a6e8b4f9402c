use crate::base::failure::{Result, SUCCESS, Status};
use crate::base::output;
use crate::config::globals::Globals;
use crate::mcp::registration::{Client, Registration};
use crate::mcp::{self, Allow};

/// Serve tools to an agent over MCP, on stdin and stdout
///
/// With no --allow the tools only read. `--allow define`, and `--allow run` on an agent job, let
/// the client run any code as you.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak mcp --print claude
  offpeak mcp --allow cards,run --print codex
  offpeak mcp --allow cards")]
pub struct Args {
    /// Also offer these tools: cards, run or define; may be repeated
    #[arg(long, value_name = "GROUP", value_delimiter = ',')]
    allow: Vec<Allow>,

    /// Print how to register this server with claude, codex or gemini, or as json for another client
    #[arg(long, value_name = "CLIENT")]
    print: Option<Client>,
}

pub fn run(Args { allow, print }: Args, globals: &Globals) -> Result<Status> {
    let allowed = allow.into_iter().collect();
    let Some(client) = print else { return mcp::serve(globals, allowed).map(|()| SUCCESS) };
    let registration = Registration::new(globals, &allowed)?;
    registration.warning.iter().for_each(output::warn);
    match registration.command(client).filter(|_| !globals.json) {
        Some(command) => output::line(command)?,
        None => output::json(&registration.json())?,
    }
    Ok(SUCCESS)
}
