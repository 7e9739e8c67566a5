// SPDX-License-Identifier: GPL-2.0

//! The command line of `corralctl replay`, and of `replay` in a plugin's own simulator.

use super::{json, player::play, text, Reader, Step};
use crate::{catalog::split_setting, Catalog, Warn};
use anyhow::{bail, ensure, Context, Result};
use corral_io::escape::printable_path;
use std::{
    fs::File,
    io::{self, BufReader, BufWriter, Write},
    mem,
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
        let reader = Reader::new(BufReader::new(file)).context(name.clone())?;

        let (out, mut is_first) = (&mut BufWriter::new(out), true);
        let mut written = out.write_all(if self.json { json::START } else { b"" });
        // The replay goes on after a failed write, since the exit status depends on all of it.
        let summary = play(catalog, self, reader, &mut |step: Step| match written {
            Ok(()) if self.json => written = json::write_step(out, step, mem::take(&mut is_first)),
            Ok(()) => written = text::write_step(out, step, self.plans),
            Err(_) => {}
        });
        let written = written.and_then(|()| {
            if self.json {
                json::write_summary(out, &summary)?;
            } else {
                text::write_summary(out, &summary)?;
            }
            out.flush()
        });

        let status = match summary.error {
            _ if summary.plugins.is_empty() => TROUBLE,
            _ if summary.plugins.values().any(|totals| totals.different > 0) => DIFFERENT,
            Some(_) => SAME_BUT_NOT_WHOLE,
            None => SAME,
        };
        match summary.error {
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
