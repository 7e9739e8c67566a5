// SPDX-License-Identifier: GPL-2.0

//! Files of speedup factors: a row for each program and window of equally many instructions.

use crate::{
    library::rows_of,
    sheet::{Sheet, Table},
    Library,
};
use anyhow::Result;
use corral_io::escape::quoted;
use std::{collections::BTreeMap, ops::RangeInclusive, path::Path};

const NAME: &str = "bench";
const WINDOW: &str = "window";
const FACTORS: RangeInclusive<f64> = 0.01..=100.0;

/// The column that a policy is told.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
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

/// The rows of one program by their window's number, each with its line.
type Rows = BTreeMap<u32, (usize, Window)>;

/// Reads a file of traces. Of the estimates, only the chosen column is needed or looked at.
///
/// An error names the file, the line and the cause.
pub fn read(path: impl AsRef<Path>, estimates: Estimates) -> Result<Library<Trace>> {
    let sheet = Sheet::open(path.as_ref())?;
    let mut programs = BTreeMap::<String, Rows>::new();
    for table in sheet.tables([NAME, WINDOW, Estimates::Observed.title()])? {
        add(&sheet, &table, estimates, &mut programs)?;
    }

    // People count from 0 or from 1, but not both ways in one file.
    let firsts = programs.values().filter_map(|rows| rows.keys().next());
    let first = firsts.min().map(|&number| number.min(1));
    let first = first.ok_or_else(|| sheet.fault("it has a header but no rows"))?;
    let mut by_name = BTreeMap::new();
    for (name, rows) in programs {
        let gap = (first..)
            .zip(&rows)
            .find(|(due, (number, _))| due != *number);
        if let Some((missing, (number, (line, _)))) = gap {
            let name = quoted(&name);
            let cause = format!("{name} has {WINDOW} {number}, but is missing {WINDOW} {missing}");
            return Err(sheet.fault_at(*line, cause));
        }
        by_name.insert(name, rows.into_values().map(|(_, it)| it).collect());
    }
    let noun = "trace";
    Ok(Library { by_name, noun })
}

fn add(
    sheet: &Sheet,
    table: &Table,
    estimates: Estimates,
    programs: &mut BTreeMap<String, Rows>,
) -> Result<()> {
    let column =
        |title| (table.required(title)).map_err(|it| sheet.fault_at(table.header.line, it));
    let (names, numbers) = (column(NAME)?, column(WINDOW)?);
    let factors = column(Estimates::Observed.title())?;
    let estimates = column(estimates.title())?;
    let mark = table.decimal_mark(&[factors, estimates]);
    let entry = |row| {
        table.check_width(row)?;
        let (name, number) = (names.name(row)?, numbers.whole(row, 0..=999_999_999, mark)?);
        let window = Window {
            factor: factors.number(row, FACTORS, mark)?,
            estimate: estimates.number(row, FACTORS, mark)?,
        };
        anyhow::Ok((name, number, window))
    };
    for row in &table.rows {
        let (name, number, window) = entry(row).map_err(|it| sheet.fault_at(row.line, it))?;
        let rows = rows_of(programs, &name).map_err(|cause| sheet.fault_at(row.line, cause))?;
        if let Some((earlier, _)) = rows.insert(number, (row.line, window)) {
            let name = quoted(&name);
            let cause = format!("{name} with {WINDOW} {number} is a duplicate of line {earlier}");
            return Err(sheet.fault_at(row.line, cause));
        }
    }
    Ok(())
}
