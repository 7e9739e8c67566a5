// SPDX-License-Identifier: GPL-2.0

//! Shows on standard error how far a comparison has come: a bar on a terminal, and otherwise
//! a line for each trial.

use std::io::{self, IsTerminal, Write};
use std::{env, time::Instant};

const BAR_WIDTH: usize = 20;
const ERASE_LINE: &str = "\r\x1b[K";
/// A line that wrapped could not be erased.
const WRAP_OFF: &str = "\x1b[?7l";
const WRAP_ON: &str = "\x1b[?7h";

pub(super) struct Progress {
    is_terminal: bool,
    trials: usize,
    begun: usize,
    title: String,
    start: Instant,
    shown: String,
}

impl Progress {
    pub(super) fn new(trials: usize) -> Self {
        let is_dumb = env::var_os("TERM").is_some_and(|it| it == "dumb");
        Self {
            is_terminal: io::stderr().is_terminal() && !is_dumb,
            trials,
            begun: 0,
            title: String::new(),
            start: Instant::now(),
            shown: String::new(),
        }
    }

    /// `title` is fit to print.
    pub(super) fn begin(&mut self, title: String) {
        self.begun += 1;
        self.title = title;
        if !self.is_terminal {
            write(&format!("{}\n", self.status()));
        }
    }

    /// `part` of the current trial is done.
    pub(super) fn show(&mut self, part: f64) {
        let done = (self.begun as f64 - 1.0 + part) / self.trials as f64;
        let filled = "#".repeat((done * BAR_WIDTH as f64) as usize);
        let line = format!("[{filled:.<BAR_WIDTH$}] {}", self.status());
        if self.is_terminal && line != self.shown {
            write(&format!("{ERASE_LINE}{WRAP_OFF}{line}{WRAP_ON}"));
            self.shown = line;
        }
    }

    fn status(&self) -> String {
        let Self {
            begun,
            trials,
            title,
            ..
        } = self;
        let seconds = self.start.elapsed().as_secs();
        format!(
            "{begun}/{trials} {}:{:02} {title}",
            seconds / 60,
            seconds % 60
        )
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.is_terminal {
            write(ERASE_LINE);
        }
    }
}

fn write(text: &str) {
    // The comparison is worth finishing even if nobody is watching.
    let _ = io::stderr().write_all(text.as_bytes());
}
