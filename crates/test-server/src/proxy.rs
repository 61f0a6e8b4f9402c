//! A proxy in front of the server, which breaks a connection at a chosen statement.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;

/// The server's `ReadyForQuery` message when no transaction is open.
const READY_AND_IDLE: &[u8] = b"Z\0\0\0\x05I";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cut {
    /// The connection closes, and the server never gets the statement.
    Request,
    /// The server runs it and ends its transaction, and the connection closes in place of the reply.
    Reply,
    /// As `Reply`, and no new connection gets through until [`Proxy::mend`].
    ReplyAndStayDown,
    /// Both ends stay open, and nothing more passes.
    Silence,
}

#[derive(Default)]
struct Plan {
    next: Mutex<Option<(u32, &'static str, Cut)>>,
    is_down: AtomicBool,
    has_refused: AtomicBool,
}

pub struct Proxy {
    port: u16,
    plan: Arc<Plan>,
}

impl Proxy {
    pub fn to(port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { port: listener.local_addr().unwrap().port(), plan: Arc::default() };
        let plan = Arc::clone(&proxy.plan);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                if plan.is_down.load(SeqCst) {
                    plan.has_refused.store(true, SeqCst);
                    continue;
                }
                let plan = Arc::clone(&plan);
                thread::spawn(move || {
                    relay(client, TcpStream::connect(("127.0.0.1", port))?, &plan)
                });
            }
        });
        proxy
    }

    pub fn url(&self) -> String {
        crate::url_at(self.port)
    }

    /// Cuts, once, the first round trip in which a client sends `words`.
    pub fn cut_at(&self, words: &'static str, cut: Cut) {
        self.cut_after(0, words, cut);
    }

    /// As [`Self::cut_at`], once so many such round trips have passed.
    pub fn cut_after(&self, passed: u32, words: &'static str, cut: Cut) {
        self.plan.has_refused.store(false, SeqCst);
        *self.plan.next.lock().unwrap() = Some((passed, words, cut));
    }

    pub fn has_refused(&self) -> bool {
        self.plan.has_refused.load(SeqCst)
    }

    pub fn has_cut(&self) -> bool {
        self.plan.next.lock().unwrap().is_none()
    }

    pub fn restore(&self) {
        self.plan.is_down.store(false, SeqCst);
    }
}

fn relay(mut client: TcpStream, mut server: TcpStream, plan: &Plan) -> io::Result<()> {
    let drops_reply = AtomicBool::new(false);
    let (mut to_client, mut from_server) = (client.try_clone()?, server.try_clone()?);
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let is_silent = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            let mut buffer = vec![0; 1 << 16];
            while let Ok(length @ 1..) = from_server.read(&mut buffer) {
                let reply = &buffer[..length];
                let is_over = match drops_reply.load(SeqCst) {
                    // Each statement of a pipeline has its own reply, so wait for the commit's.
                    true => reply.ends_with(READY_AND_IDLE),
                    false => !is_silent.load(SeqCst) && to_client.write_all(reply).is_err(),
                };
                if is_over {
                    break;
                }
            }
            if !is_silent.load(SeqCst) {
                let _ = to_client.shutdown(Shutdown::Both);
            }
        });
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = client.read(&mut buffer) {
            let request = &buffer[..length];
            let is_in = |words: &str| request.windows(words.len()).any(|at| at == words.as_bytes());
            let cut = plan.next.lock().unwrap().take_if(|(to_pass, words, _)| {
                is_in(words) && to_pass.checked_sub(1).map(|left| *to_pass = left).is_none()
            });
            match cut.map(|(_, _, cut)| cut) {
                Some(Cut::Request) => break,
                Some(Cut::Silence) => is_silent.store(true, SeqCst),
                Some(cut) => {
                    plan.is_down.store(cut == Cut::ReplyAndStayDown, SeqCst);
                    drops_reply.store(true, SeqCst);
                }
                None => {}
            }
            if !is_silent.load(SeqCst) && server.write_all(request).is_err() {
                break;
            }
        }
        // A silent link does not tell the server that the client has gone, either.
        if is_silent.load(SeqCst) { Ok(()) } else { server.shutdown(Shutdown::Both) }
    })
}
