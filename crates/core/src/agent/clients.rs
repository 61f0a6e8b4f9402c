//! The adapter of each client.

use super::adapter::Adapter;
use super::{claude, codex, gemini};
use crate::model::agent::Client;

pub fn adapter(client: Client) -> &'static Adapter {
    match client {
        Client::Claude => &claude::ADAPTER,
        Client::Codex => &codex::ADAPTER,
        Client::Gemini => &gemini::ADAPTER,
    }
}
