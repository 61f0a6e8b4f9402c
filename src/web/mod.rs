//! The dashboard. It reads the store and the logs, and with `--allow-actions` it has buttons.
//!
//! One thread serves HTTP and refuses unauthorised requests. The caller's thread reads the store and writes
//! the pages, one request at a time, so everything but this file is ordinary synchronous code. An
//! action has a thread of its own, because a stop waits for its job to end.

mod acting;
mod action;
mod guard;
mod log;
mod metrics;
mod pages;
mod reply;
mod route;
mod source;

use std::net::TcpListener;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{self, SyncSender};

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode, Uri};
use tokio::sync::oneshot;

pub use self::acting::Actor;
use self::action::Pressed;
pub use self::guard::{Guard, Token};
use self::reply::Reply;
use self::route::Links;
pub use self::source::Source;
use crate::base::failure::{Failure, Result};

/// How many requests may wait for the store.
const MOST_QUEUED: usize = 256;
const MOST_FORM_BYTES: usize = 16 * 1024;

struct Server {
    guard: Guard,
    links: Links,
    /// `None` without `--allow-actions`.
    actor: Option<Arc<Actor>>,
    queue: SyncSender<(Uri, oneshot::Sender<Reply>)>,
}

/// Serves until the process is ended.
pub fn serve(
    listener: TcpListener,
    guard: Guard,
    mut source: Source,
    actor: Option<Actor>,
) -> Result<()> {
    let links = Links::new(guard.token().clone()).with_actions(actor.is_some());
    let (queue, requests) = mpsc::sync_channel(MOST_QUEUED);
    let state = Server { guard, links: links.clone(), actor: actor.map(Arc::new), queue };
    let router = Router::new().fallback(admit).with_state(Arc::new(state));
    let server = std::thread::spawn(move || {
        listener.set_nonblocking(true)?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(async {
            axum::serve(tokio::net::TcpListener::from_std(listener)?, router).await
        })
    });
    for (uri, reply_to) in requests.iter().filter(|(_, reply_to)| !reply_to.is_closed()) {
        // A panic in one page must not stop the server.
        let answer = AssertUnwindSafe(|| pages::answer(&uri, &links, &mut source));
        if let Ok(reply) = catch_unwind(answer) {
            let _ = reply_to.send(reply);
        }
    }
    let ended = server.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    ended.map_err(|error| Failure::cannot("serve the dashboard", error))
}

async fn admit(State(server): State<Arc<Server>>, request: Request) -> Reply {
    let (request, body) = request.into_parts();
    if let Some(refusal) = server.guard.refusal(&request) {
        return refusal;
    }
    if let Some(name) = request.uri.path().strip_prefix(action::PATH) {
        return act(&server, name, &request, body).await;
    }
    if !matches!(request.method, Method::GET | Method::HEAD) {
        return Reply::wrong_method("GET, HEAD", "This page is read-only.\n");
    }
    if let Some(asset) = asset(request.uri.path()) {
        return asset;
    }
    let (reply_to, reply) = oneshot::channel();
    if server.queue.try_send((request.uri, reply_to)).is_err() {
        return Reply::text(StatusCode::SERVICE_UNAVAILABLE, "Too many requests are waiting.\n");
    }
    reply.await.unwrap_or_else(|_| bug())
}

async fn act(server: &Server, name: &str, request: &Parts, body: Body) -> Reply {
    let Some(actor) = server.actor.clone() else {
        let words = "Nothing was changed: the dashboard is read-only.\n\
                     For buttons, start `offpeak web` with --allow-actions.\n";
        return Reply::text(StatusCode::FORBIDDEN, words);
    };
    if request.method != Method::POST {
        return Reply::wrong_method("POST", "Nothing was changed: an action is a POST.\n");
    }
    if let Some(refusal) = Guard::refusal_to_act(request) {
        return refusal;
    }
    let Ok(form) = to_bytes(body, MOST_FORM_BYTES).await else {
        let words = "Nothing was changed: the form is too long, or was cut off.\n";
        return Reply::text(StatusCode::BAD_REQUEST, words);
    };
    let pressed = match Pressed::parse(name, &form) {
        Ok(pressed) => pressed,
        Err(error) => return pages::answers::bad_form(&server.links, error),
    };
    let links = server.links.clone();
    let work = move || pages::answers::reply(&links, &pressed.action, actor.answer(&pressed));
    tokio::task::spawn_blocking(work).await.unwrap_or_else(|_| bug())
}

fn bug() -> Reply {
    Reply::text(StatusCode::INTERNAL_SERVER_ERROR, "This is a bug in offpeak: see its stderr.\n")
}

fn asset(path: &str) -> Option<Reply> {
    const CSS: &str = "text/css; charset=utf-8";
    const JS: &str = "text/javascript; charset=utf-8";
    let (kind, content) = match path {
        "/page.css" => (CSS, include_str!("assets/page.css")),
        "/charts.css" => (CSS, include_str!("assets/charts.css")),
        "/queue.css" => (CSS, include_str!("assets/queue.css")),
        "/live.js" => (JS, include_str!("assets/live.js")),
        "/timeline.js" => (JS, include_str!("assets/timeline.js")),
        "/actions.css" => (CSS, include_str!("assets/actions.css")),
        "/actions.js" => (JS, include_str!("assets/actions.js")),
        "/log.css" => (CSS, include_str!("assets/log.css")),
        "/log.js" => (JS, include_str!("assets/log.js")),
        "/icon.svg" => ("image/svg+xml", include_str!("assets/icon.svg")),
        _ => return None,
    };
    Some(Reply::new(kind, content))
}
