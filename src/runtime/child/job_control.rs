//! Making an attached job behave as if the shell had started it: Ctrl-C, Ctrl-Z, `fg` and `bg`.

use offpeak_core::model::process::Exit;

use crate::os::signals::{Override, Signal, Signals};
use crate::os::spawn::Child;
use crate::os::terminal::Terminal;

/// Signals that mean nothing to a supervisor, and may to its job.
const PASSED_ON: [Signal; 5] =
    [Signal::USR1, Signal::USR2, Signal::ALARM, Signal::WINCH, Signal::TSTP];

pub struct JobControl {
    terminal: Option<Terminal>,
    /// The job should be in the foreground whenever this process is.
    wants_terminal: bool,
    _caught: Vec<Override>,
}

impl JobControl {
    pub fn begin(child: &Child) -> Self {
        let mut terminal = Terminal::share_with(child.pid());
        let wants_terminal = terminal.is_some() && Terminal::is_all_ours();
        if let Some(terminal) = terminal.as_mut().filter(|_| wants_terminal) {
            child.make_group();
            terminal.lend();
        }
        Self { terminal, wants_terminal, _caught: PASSED_ON.map(Override::catch).into() }
    }

    /// Neither `fg` on a running job nor a resize of a lent terminal sends this process a signal.
    pub fn needs_polling(&self) -> bool {
        self.wants_terminal
    }

    pub fn attend(&mut self, child: &Child, signals: &Signals) {
        for signal in PASSED_ON.into_iter().filter(|signal| signals.take(*signal)) {
            child.signal_group(signal);
        }
        if self.lend() {
            child.signal_group(Signal::CONT);
        }
    }

    pub fn job_stopped(&mut self, child: &Child, signal: Signal) {
        let Some(lent) = self.terminal.as_ref().map(Terminal::is_lent) else { return };
        let asks_for_terminal = matches!(signal, Signal::TTIN | Signal::TTOU);
        if signal == Signal::STOP && !lent {
            // The process that stopped it will continue it. Meanwhile its timeout must work.
            return;
        }
        self.wants_terminal |= asks_for_terminal;
        if !(asks_for_terminal && (lent || self.lend())) {
            if let Some(terminal) = &self.terminal {
                terminal.suspend(if asks_for_terminal { signal } else { Signal::TSTP });
            }
            if !self.lend() && asks_for_terminal {
                // Still in the background, where it would only stop again.
                return;
            }
        }
        child.signal_group(Signal::CONT);
    }

    /// Takes the terminal back. Returns the signal that the keyboard seems to have ended the job
    /// with, which went to the job alone while it was in the foreground.
    pub fn end(self, exit: &Exit) -> Option<Signal> {
        let terminal = self.terminal.filter(Terminal::is_lent)?;
        if !matches!(exit, Exit::Code(_)) {
            terminal.restore_modes();
        }
        let ended_by = |signal: &Signal| i32::from(exit.code()) == 128 + signal.as_raw();
        [Signal::INT, Signal::QUIT].into_iter().find(ended_by)
    }

    fn lend(&mut self) -> bool {
        self.wants_terminal && self.terminal.as_mut().is_some_and(Terminal::lend)
    }
}
