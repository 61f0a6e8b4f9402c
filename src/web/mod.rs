//! The dashboard. It reads the store and the logs, and changes nothing.
//!
//! One thread serves HTTP and refuses unauthorised requests. The caller's thread reads the store and writes
//! the pages, one request at a time, so everything but this file is ordinary synchronous code.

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
use axum::extract::{Request, State};
use axum::http::{Method, StatusCode, Uri};
use tokio::sync::oneshot;

pub use self::guard::{Guard, Token};
use self::reply::Reply;
use self::route::Links;
pub use self::source::Source;
use crate::base::failure::{Failure, Result};

/// How many requests may wait for the store.
const MOST_QUEUED: usize = 256;

struct Server {
    guard: Guard,
    queue: SyncSender<(Uri, oneshot::Sender<Reply>)>,
}

/// Serves until the process is ended.
pub fn serve(listener: TcpListener, guard: Guard, mut source: Source) -> Result<()> {
    let links = Links::new(guard.token().clone());
    let (queue, requests) = mpsc::sync_channel(MOST_QUEUED);
    let router = Router::new().fallback(admit).with_state(Arc::new(Server { guard, queue }));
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
    let (request, _) = request.into_parts();
    if let Some(refusal) = server.guard.refusal(&request) {
        return refusal;
    }
    if !matches!(request.method, Method::GET | Method::HEAD) {
        return Reply::text(StatusCode::METHOD_NOT_ALLOWED, "The dashboard is read-only.\n");
    }
    if let Some(asset) = asset(request.uri.path()) {
        return asset;
    }
    let (reply_to, reply) = oneshot::channel();
    if server.queue.try_send((request.uri, reply_to)).is_err() {
        return Reply::text(StatusCode::SERVICE_UNAVAILABLE, "Too many requests are waiting.\n");
    }
    reply.await.unwrap_or_else(|_| {
        Reply::text(
            StatusCode::INTERNAL_SERVER_ERROR,
            "This is a bug in offpeak: see its stderr.\n",
        )
    })
}

fn asset(path: &str) -> Option<Reply> {
    const CSS: &str = "text/css; charset=utf-8";
    const JS: &str = "text/javascript; charset=utf-8";
    let (kind, content) = match path {
        "/page.css" => (CSS, include_str!("assets/page.css")),
        "/charts.css" => (CSS, include_str!("assets/charts.css")),
        "/live.js" => (JS, include_str!("assets/live.js")),
        "/timeline.js" => (JS, include_str!("assets/timeline.js")),
        "/icon.svg" => ("image/svg+xml", include_str!("assets/icon.svg")),
        _ => return None,
    };
    Some(Reply::new(kind, content))
}
