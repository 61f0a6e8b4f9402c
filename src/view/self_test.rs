//! The result of `doctor --self-test`.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::json;

use crate::app::self_test::{SelfTest, TestResult, Verdict};
use crate::base::output::style;
use crate::view::View;

const VERSION: &str = env!("CARGO_PKG_VERSION");

impl View for SelfTest {
    fn json(&self) -> impl Serialize {
        json!({ "ok": self.is_ok(), "version": VERSION, "system": self.system, "tests": self.tests })
    }

    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "offpeak {VERSION} on {}\n", self.system)?;
        for TestResult { test, result, detail } in &self.tests {
            let word = format!("{:11}", result.as_str());
            let word = match result {
                Verdict::Ok => style::good(word),
                Verdict::Unavailable => style::caution(word),
                Verdict::Failed => style::bad(word),
            };
            writeln!(out, "{word}  {:17}  {detail}", test.replace('_', " "))?;
        }
        match self.is_ok() {
            true => writeln!(out, "\nno test failed"),
            false => writeln!(out, "\na test failed: please put this output in a bug report"),
        }
    }
}
