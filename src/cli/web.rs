use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::PathBuf;

use offpeak_core::model::input::InputError;
use offpeak_core::model::text;

use crate::base::failure::{Failure, Result, SUCCESS, Status};
use crate::base::output;
use crate::config::globals::Globals;
use crate::web::{self, Actor, Guard, Source, Token};

/// Serve a dashboard, and Prometheus metrics
///
/// The first line on stdout is the address to open. It holds a random token, without which every
/// request is refused. A script may send it as `?token=` or as `Authorization: Bearer`. It
/// only reads, unless you give --allow-actions.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak web
  offpeak web --allow-actions
  offpeak web --listen 127.0.0.1:0
  offpeak web --token-file ~/.config/offpeak/web-token")]
pub struct Args {
    /// The address and port; port 0 takes any that is free
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:7707", value_parser = address)]
    listen: SocketAddr,

    /// Keep the token in this file, so that bookmarks and scrapers outlive a restart
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,

    /// Also answer to this host name, such as a reverse proxy's
    #[arg(long, value_name = "NAME")]
    allow_host: Vec<String>,

    /// Add buttons to retry, run, stop, pause and ack, and to settle or move a card
    #[arg(long)]
    allow_actions: bool,
}

/// No name but `localhost` is looked up, and a bare port stays on this machine.
fn address(typed: &str) -> Result<SocketAddr, InputError> {
    let folded = text::fold(typed);
    let folded = folded.trim();
    let port = folded.strip_prefix("localhost:").or(folded.strip_prefix(':')).unwrap_or(folded);
    let local = port.parse().map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port)));
    local.or_else(|_| folded.parse()).map_err(|_| {
        InputError::new(format!("{} is not an address and port", text::quoted(typed)))
            .with_hint("write it like `127.0.0.1:7707` or `[::1]:7707`")
    })
}

pub fn run(args: Args, globals: &Globals) -> Result<Status> {
    let source = Source::open(globals)?;
    let token = args.token_file.as_deref().map_or_else(Token::random, Token::kept_in)?;
    let cannot_listen = |error| {
        Failure::cannot(format_args!("listen on {}", args.listen), error)
            .with_hint("choose another with --listen; 127.0.0.1:0 takes any free port")
    };
    let listener = TcpListener::bind(args.listen).map_err(cannot_listen)?;
    let bound = listener.local_addr().map_err(cannot_listen)?;
    let guard = Guard::new(token, bound, &args.allow_host)?;

    let url = guard.address();
    match globals.json {
        true => output::line(serde_json::json!({"url": url, "token": guard.token().as_str()}))?,
        false => output::line(url)?,
    }
    if !bound.ip().is_loopback() {
        let power = if args.allow_actions { ", which can start and stop jobs," } else { "" };
        output::warn(format_args!(
            "{} is not a loopback address: the token{power} and the logs cross the network \
             unencrypted; an SSH tunnel or a TLS proxy is safer",
            bound.ip()
        ));
    }
    if output::is_watched() {
        output::say("open that address in a browser; Ctrl-C stops the dashboard");
    }
    web::serve(listener, guard, source, args.allow_actions.then(|| Actor::new(globals)))?;
    Ok(SUCCESS)
}
