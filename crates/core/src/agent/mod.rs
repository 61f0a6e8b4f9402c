//! Calls the client of a coding agent, and reads its stream of events.
//!
//! To add a client, add its word to `Client`, write its `Adapter` in a file of its own, and name
//! that in `clients.rs`.

mod adapter;
pub mod card;
mod claude;
mod clients;
pub mod codex;
mod gemini;
pub mod launch;
mod lines;
mod stream;
#[cfg(test)]
mod tests;
mod transcript;

pub use self::stream::StreamReader;
pub use self::transcript::{Transcript, Voice};
