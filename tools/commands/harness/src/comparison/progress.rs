// SPDX-License-Identifier: GPL-2.0

//! Shows on standard error how far a comparison has come: a bar on a terminal, and otherwise
//! a line for each trial.

use indicatif::{FormattedDuration, ProgressBar, ProgressDrawTarget, ProgressStyle};
use std::env;
use std::io::{self, Write};

/// The bar's positions within one trial.
const STEPS: u64 = 100;

/// The bar has no thread of its own and is seldom drawn, since that would disturb the programs.
pub(super) struct Progress(ProgressBar);

impl Progress {
    pub(super) fn new(trials: usize) -> Self {
        let style = ProgressStyle::with_template("[{bar:20}] {elapsed_precise} {wide_msg}");
        let style = style.expect("the template is valid").progress_chars("#.");
        let bar = ProgressBar::hidden().with_style(style);
        bar.set_length(trials as u64 * STEPS);
        if env::var_os("TERM").is_none_or(|terminal| terminal != "dumb") {
            bar.set_draw_target(ProgressDrawTarget::stderr_with_hz(1));
        }
        Self(bar)
    }

    /// `trial` counts from 0, and `title` is fit to print.
    pub(super) fn begin(&self, trial: usize, title: &str) {
        let trials = self.0.length().unwrap_or(0) / STEPS;
        let status = format!("{}/{trials} {title}", trial + 1);
        if self.0.is_hidden() {
            let elapsed = FormattedDuration(self.0.elapsed());
            // The comparison is worth finishing even if nobody is watching.
            let _ = writeln!(io::stderr(), "{elapsed} {status}");
        }
        self.0.set_position(trial as u64 * STEPS);
        self.0.set_message(status);
    }

    /// `part` of the current trial is done, from 0 to less than 1.
    pub(super) fn show(&self, part: f64) {
        let start = self.0.position() / STEPS * STEPS;
        self.0.set_position(start + (part * STEPS as f64) as u64);
    }
}
