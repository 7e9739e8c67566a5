// SPDX-License-Identifier: GPL-2.0

//! `corralctl metrics`.

mod exposition;
mod families;
#[cfg(test)]
mod tests;

use crate::format::ascii_json;
use crate::snapshot::{Purpose, Snapshot};
use anyhow::Result;
use corral_io::{print, AtomicFile};
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
#[command(after_help = "\
Without the module it prints `corral_up 0`, and succeeds. Root sees every application,
and other users their own.

Example, for the node exporter's textfile collector:
  corralctl metrics --output /var/lib/prometheus/node-exporter/corral.prom")]
pub(crate) struct Arguments {
    /// Replace this file, whole or not at all, instead of printing
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Leave out the series of each application
    #[arg(long)]
    no_applications: bool,
    /// Give the same samples as one JSON object
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let snapshot = Snapshot::read(Purpose::Metrics);
    // After an error too, or a collector would go on serving the last good figures.
    let known = snapshot.as_ref().ok().and_then(Option::as_ref);
    let metrics = families::of(known, !arguments.no_applications);
    let text = if arguments.json {
        ascii_json(&metrics)
    } else {
        metrics.to_string()
    };
    match &arguments.output {
        Some(path) => save(path, text)?,
        None => print(text)?,
    }
    Ok(snapshot.map(drop)?)
}

fn save(path: &Path, text: String) -> Result<()> {
    AtomicFile::new(path)?.write((text + "\n").as_bytes())
}
