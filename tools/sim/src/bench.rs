// SPDX-License-Identifier: GPL-2.0

//! What the simulated benchmarks have in common: their tables and their files.

mod estimate;

use anyhow::{Context, Result};
use estimate::Estimate;
use serde_json::{json, Map, Value};
use std::{
    fs,
    io::{self, Write},
    path::Path,
};

/// The figures of a benchmark, and the raw runs behind them.
#[derive(Default)]
pub struct Results {
    figures: Map<String, Value>,
    runs: Vec<Value>,
}

impl Results {
    /// Records the mean of `values`, one for each mix, and its interval. Returns them as a cell.
    pub fn figure(&mut self, name: String, values: &[f64]) -> String {
        let estimate = Estimate::of(values);
        self.figures.extend([
            (format!("{name}_low"), estimate.low.into()),
            (format!("{name}_high"), estimate.high.into()),
            (name, estimate.mean.into()),
        ]);
        estimate.to_string()
    }

    /// Records a raw run.
    pub fn keep(&mut self, run: Value) {
        self.runs.push(run);
    }

    /// Writes `NAME.json` and `NAME-runs.json`.
    pub fn write(self, folder: &Path, name: &str) -> Result<()> {
        fs::create_dir_all(folder).with_context(|| format!("cannot make {folder:?}"))?;
        let runs = json!({"version": 1, "evidence": "simulated", "runs": self.runs});
        for (suffix, text) in [
            ("-runs", format!("{runs}\n")),
            ("", format!("{:#}\n", Value::from(self.figures))),
        ] {
            let path = folder.join(format!("{name}{suffix}.json"));
            fs::write(&path, text).with_context(|| format!("cannot write {path:?}"))?;
        }
        Ok(())
    }
}

/// Prints `text` and a newline. A reader that has gone is no error: the files are still wanted.
pub fn print(text: &str) -> Result<()> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        printed => printed.context("cannot print"),
    }
}

/// A line of a table.
pub fn row(name: &str, cells: &[String]) -> String {
    let cells = Vec::from_iter(cells.iter().map(|cell| format!("{cell:24}")));
    let line = format!("  {name:13} {}", cells.concat());
    format!("{}\n", line.trim_end())
}
