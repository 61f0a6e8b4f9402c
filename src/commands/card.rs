// PLACEHOLDER
use crate::context::Globals;
use crate::failure::{Failure, Result, Status};

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_args: Args, _globals: &Globals) -> Result<Status> {
    Err(Failure::input("not built yet"))
}
