// SPDX-License-Identifier: GPL-2.0

//! `corralctl metrics`.

mod exposition;
mod families;
#[cfg(test)]
mod tests;

use crate::{
    destination::AtomicFile,
    failure::Failure,
    snapshot::{Extent, Snapshot},
};
use corral_io::print;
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

pub(crate) fn run(arguments: &Arguments) -> Result<(), Failure> {
    let snapshot = Snapshot::read(Extent::Everything);
    // After an error too, or a collector would go on serving the last good figures.
    let known = snapshot.as_ref().ok().and_then(Option::as_ref);
    let metrics = families::of(known, !arguments.no_applications);
    let text = match arguments.json {
        true => metrics.to_json(),
        false => metrics.to_text(),
    };
    match &arguments.output {
        Some(path) => save(path, &text)?,
        None => print(&text)?,
    }
    snapshot.map(drop).map_err(|error| Failure::new(1, error))
}

fn save(path: &Path, text: &str) -> anyhow::Result<()> {
    let destination = AtomicFile::new(path)?;
    destination.replace_with(destination.draft(format!("{text}\n").as_bytes())?)
}
