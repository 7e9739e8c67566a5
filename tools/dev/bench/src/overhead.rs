// SPDX-License-Identifier: GPL-2.0

//! The overhead benchmark: what Corral costs a task, and how that grows with the machine.
//!
//! `Documentation/results/methods.rst` gives the method.

mod hooks;
mod scale;

use crate::schedule::{load_figures, save};
use anyhow::Result;
use serde_json::{Map, Value};
use std::path::{self, Path, PathBuf};

const FILE: &str = "overhead.json";

type Figures = Map<String, Value>;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Part {
    /// Context switches and forks, in a guest that was started with --icount.
    Hooks,
    /// Rules, moves and sleepers, in a guest that was started with --icount.
    Scale,
    /// The policies at 1,024 CPUs. This loads no module, and runs on the host.
    Policies,
}

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    part: Part,
    /// Run the whole part, and add its figures to those in this folder.
    #[arg(long, value_name = "FOLDER", required_unless_present = "quick")]
    #[arg(conflicts_with = "quick")]
    results: Option<PathBuf>,
    /// Run everything once, and write no file.
    #[arg(long)]
    quick: bool,
}

pub fn run(options: &Options) -> Result<()> {
    let folder = options.results.as_ref().map(path::absolute).transpose()?;
    let folder = folder.as_deref();
    let figures = match options.part {
        Part::Hooks => hooks::run(folder)?,
        Part::Scale => scale::in_guest(folder)?,
        Part::Policies => scale::on_host(folder)?,
    };
    folder.map_or(Ok(()), |folder| add(folder, figures))
}

/// Adds `figures` to those of the parts that have run before.
fn add(folder: &Path, mut figures: Figures) -> Result<()> {
    if folder.join(FILE).exists() {
        let mut earlier = load_figures(folder, FILE)?;
        earlier.append(&mut figures);
        figures = earlier;
    }
    save(folder, FILE, &figures.into())
}
