// SPDX-License-Identifier: GPL-2.0

//! The JSON files that a benchmark leaves: `NAME.json` has its figures, and `NAME-runs.json` the
//! raw runs behind them.

use crate::figures::Figures;
use anyhow::{Context, Result};
use serde::{de::DeserializeOwned, Serialize};
use serde_json::{Map, Value};
use std::fs;
use std::path::{self, Path, PathBuf};

/// Where the files go. If no folder is given, nothing is saved.
#[derive(clap::Args)]
pub struct ResultsFolder {
    /// Run the whole benchmark, and write its figures and runs into this folder.
    // Absolute, since most benchmarks change their working directory.
    #[arg(long, value_name = "FOLDER", value_parser = |folder: &str| path::absolute(folder))]
    results: Option<PathBuf>,
}

impl ResultsFolder {
    pub fn is_given(&self) -> bool {
        self.results.is_some()
    }

    /// `whole` for a run that is saved, and one for a quick run.
    pub fn repeats(&self, whole: usize) -> usize {
        self.results.as_ref().map_or(1, |_| whole)
    }

    pub fn has_figures(&self, name: &str) -> bool {
        self.file(name).is_some_and(|file| file.exists())
    }

    /// Benchmarks call this also after a failure, which the runs before it may explain.
    pub fn save_runs(&self, name: &str, runs: &impl Serialize) -> Result<()> {
        self.save(&format!("{name}-runs"), &serde_json::to_string(runs)?)
    }

    /// The runs that an earlier part has saved.
    pub fn read_runs<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        let file = self.file(&format!("{name}-runs"));
        read(&file.context("name the folder of the runs with --results")?)
    }

    /// Saves `figures` together with those that the earlier `parts` have saved.
    pub fn save_figures(&self, name: &str, figures: &Figures, parts: &[&str]) -> Result<()> {
        let mut all = Map::new();
        for file in parts.iter().filter_map(|part| self.file(part)) {
            all.extend(read::<Map<_, _>>(&file)?);
        }
        all.extend(figures.json());
        self.save(name, &format!("{:#}", Value::from(all)))
    }

    fn file(&self, name: &str) -> Option<PathBuf> {
        Some(self.results.as_ref()?.join(format!("{name}.json")))
    }

    fn save(&self, name: &str, json: &str) -> Result<()> {
        let Some((folder, file)) = self.results.as_ref().zip(self.file(name)) else {
            return Ok(());
        };
        fs::create_dir_all(folder)
            .and_then(|()| fs::write(&file, format!("{json}\n")))
            .with_context(|| format!("cannot write {}", file.display()))
    }
}

fn read<T: DeserializeOwned>(file: &Path) -> Result<T> {
    let read = || anyhow::Ok(serde_json::from_slice(&fs::read(file)?)?);
    read().with_context(|| format!("cannot read {}", file.display()))
}
