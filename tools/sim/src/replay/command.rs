// SPDX-License-Identifier: GPL-2.0

//! The command line of `corralctl replay`, and of `replay` in a plugin's own simulator.

use super::{json, player::play, text, Plugins, Reader, Step};
use crate::{catalog::split_setting, Catalog, Warn};
use anyhow::{bail, ensure, Context, Result};
use corral_io::escape::printable_path;
use std::{
    fs::File,
    io::{self, BufReader, BufWriter, Write},
    path::PathBuf,
    process::ExitCode,
};

/// The exit statuses. The first three are those of `diff`.
const SAME: u8 = 0;
const DIFFERENT: u8 = 1;
const TROUBLE: u8 = 2;
const SAME_BUT_NOT_WHOLE: u8 = 3;

/// What to replay, and what to print.
#[derive(clap::Args)]
pub struct Arguments {
    /// A file from `corralctl record`
    file: PathBuf,
    /// The policy to feed [default: each recorded plugin's own]
    #[arg(long, value_name = "NAME")]
    pub(super) policy: Option<String>,
    /// Override a parameter of the policy; may be repeated
    #[arg(long, value_name = "PARAMETER=VALUE")]
    pub(super) set: Vec<String>,
    /// Replay only what this plugin saw
    #[arg(long, value_name = "PLUGIN")]
    pub(super) only: Option<String>,
    /// Also replay a decision in which the plugin panicked or stalled, as it may do again
    #[arg(long)]
    pub(super) unanswered: bool,
    /// Show every plan, not only the differences
    #[arg(long, conflicts_with = "summary")]
    pub(super) plans: bool,
    /// Show no plans, and only count the differences
    #[arg(long)]
    pub(super) summary: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

/// A replay that a report drives, so that it can write each step as it comes.
pub(super) struct Replay<'a> {
    /// Empty unless a decision was replayed.
    pub(super) plugins: Plugins,
    /// Why the replay did not reach the end of a whole recording.
    pub(super) error: Option<String>,
    arguments: &'a Arguments,
    catalog: &'a Catalog,
    reader: Reader<BufReader<File>>,
}

impl Replay<'_> {
    /// Goes on to the end even after `show` has failed, since the exit status depends on all.
    pub(super) fn run<E>(&mut self, mut show: impl FnMut(Step) -> Result<(), E>) -> Result<(), E> {
        let mut shown = Ok(());
        let observer = &mut |step: Step| {
            if shown.is_ok() {
                shown = show(step);
            }
        };
        let played = play(self.catalog, self.arguments, &mut self.reader, observer);
        (self.plugins, self.error) =
            played.unwrap_or_else(|error| (Plugins::new(), Some(error.to_string())));
        shown
    }

    fn status(&self) -> u8 {
        match self.error {
            _ if self.plugins.is_empty() => TROUBLE,
            _ if self.plugins.values().any(|totals| totals.different > 0) => DIFFERENT,
            Some(_) => SAME_BUT_NOT_WHOLE,
            None => SAME,
        }
    }
}

impl Arguments {
    /// Replays, and prints the report. `warn` gets what went wrong.
    pub fn run(&self, catalog: &Catalog, warn: impl Fn(&str)) -> ExitCode {
        self.run_into(io::stdout(), catalog, warn).into()
    }

    /// The same, but the report goes to `out`.
    pub fn run_into(&self, mut out: impl Write, catalog: &Catalog, warn: impl Fn(&str)) -> u8 {
        let status = self.replay(&mut out, catalog, &warn);
        status.unwrap_or_else(|error| {
            warn(&format!("{error:#}"));
            TROUBLE
        })
    }

    fn replay(&self, out: &mut dyn Write, catalog: &Catalog, warn: Warn) -> Result<u8> {
        if let Some(name) = &self.policy {
            catalog.find(name)?;
        }
        for setting in &self.set {
            ensure!(
                split_setting(setting)?.0.rsplit('.').next() != Some("period_ms"),
                "period_ms cannot be set, because a replay decides when the plugin did"
            );
        }
        let name = printable_path(&self.file);
        let file = File::open(&self.file).with_context(|| format!("cannot open {name}"))?;
        let mut replay = Replay {
            plugins: Plugins::new(),
            error: None,
            arguments: self,
            catalog,
            reader: Reader::new(BufReader::new(file)).context(name.clone())?,
        };
        let mut out = BufWriter::new(out);
        let written = if self.json {
            json::write(&mut out, &mut replay)
        } else {
            text::write(&mut out, &mut replay, self.plans)
        };
        let written = written.and_then(|()| out.flush());
        let status = replay.status();
        match replay.error {
            Some(error) if status == TROUBLE => warn(&format!("{name}: {error}")),
            Some(error) => warn(&format!("{name}: {error}; all before that was replayed")),
            None => {}
        }
        match written {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                bail!("cannot write the report: {error}")
            }
            _ => Ok(status),
        }
    }
}
