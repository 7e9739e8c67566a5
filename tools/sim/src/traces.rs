// SPDX-License-Identifier: GPL-2.0

//! Files of speedup factors: a row for each program and window of equally many instructions.

use crate::{
    csv_file::{CsvFile, Row},
    ProgramMap,
};
use anyhow::Result;
use corral_io::escape::quoted;
use std::{collections::BTreeMap, ops::RangeInclusive, path::Path};

const NAME: &str = "bench";
const WINDOW: &str = "window";
const FACTORS: RangeInclusive<f64> = 0.01..=100.0;

/// The column that a policy is told.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Estimates {
    /// The measured factor, sf_observed
    #[default]
    Observed,
    /// Thread Director's, sf_thread_director
    Td,
    /// The counter model's, sf_big_model
    Model,
}

impl Estimates {
    /// What the command line calls it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Observed => "observed",
            Self::Td => "td",
            Self::Model => "model",
        }
    }

    /// The title of its column.
    pub fn title(self) -> &'static str {
        match self {
            Self::Observed => "sf_observed",
            Self::Td => "sf_thread_director",
            Self::Model => "sf_big_model",
        }
    }
}

/// One window of a program.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Window {
    /// Its speed on a big core over that on a small one.
    pub factor: f64,
    /// What the chosen [`Estimates`] make of that.
    pub estimate: f64,
}

/// The windows of one run of a program, in order. There is at least one.
pub type Trace = Vec<Window>;

/// Reads a file of traces. Of the estimates, only the chosen column is needed or looked at.
///
/// An error names the file, the line and the cause.
pub fn read(path: impl AsRef<Path>, estimates: Estimates) -> Result<ProgramMap<Trace>> {
    let (file, observed) = (CsvFile::open(path.as_ref())?, Estimates::Observed.title());
    let tables = file.tables([NAME, WINDOW, observed])?;
    let programs = file.rows_by_program(&tables, (NAME, Some(WINDOW)), |table| {
        let (numbers, factors) = (table.required(WINDOW)?, table.required(observed)?);
        let estimates = table.required(estimates.title())?;
        let mark = table.decimal_mark(&[factors, estimates]);
        Ok(move |row: &Row| {
            let number = numbers.whole(row, 0..=999_999_999, mark)?;
            let factor = factors.number(row, FACTORS, mark)?;
            let estimate = estimates.number(row, FACTORS, mark)?;
            Ok((number, Window { factor, estimate }))
        })
    })?;

    // People count from 0 or from 1, but not both ways in one file.
    let first = u32::from(!programs.values().any(|rows| rows.contains_key(&0)));
    let mut by_name = BTreeMap::new();
    for (name, rows) in programs {
        let mut trace = Vec::new();
        for (due, (number, (line, window))) in (first..).zip(rows) {
            if number != due {
                let name = quoted(&name);
                let cause = format!("{name} has {WINDOW} {number}, but is missing {WINDOW} {due}");
                return Err(file.error_at(line, cause));
            }
            trace.push(window);
        }
        by_name.insert(name, trace);
    }
    let noun = "trace";
    Ok(ProgramMap { by_name, noun })
}
