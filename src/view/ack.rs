//! The result of `ack`.

use std::io::{self, Write};

use serde::Serialize;

use super::View;
use crate::app::ack::Acked;

impl View for Acked {
    fn json(&self) -> impl Serialize {
        &self.cleared
    }

    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        if self.cleared.is_empty() {
            writeln!(out, "there was no failure, miss or starvation to clear")?;
        }
        self.cleared.iter().try_for_each(|concern| writeln!(out, "cleared: {}", concern.message))
    }

    fn notes(&self) -> Vec<String> {
        let left = self.left.iter();
        left.map(|it| format!("not cleared: {}; next: {}", it.message, it.next_step)).collect()
    }
}
