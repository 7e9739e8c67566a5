// SPDX-License-Identifier: GPL-2.0

//! Files of workloads: on each line, the names of programs that run together.

use crate::{
    sheet::{Row, Sheet, DELIMITERS},
    Library,
};
use anyhow::Result;
use corral_policy::{Cpu, Profile};
use std::{cmp::Reverse, path::Path};

/// Programs that run together. One may appear several times.
#[derive(Debug)]
pub struct Workload<'a, T = Profile> {
    /// Its line in the file.
    pub line: usize,
    /// At least one.
    pub names: Vec<String>,
    /// The description of each of `names`.
    pub programs: Vec<&'a T>,
}

/// Reads at least one workload of `library`. An error names the file, the line and the cause.
pub fn read<T>(path: impl AsRef<Path>, library: &Library<T>) -> Result<Vec<Workload<'_, T>>> {
    let sheet = Sheet::open(path.as_ref())?;
    let mut workloads = Vec::new();
    for row in sheet.rows(delimiter(&sheet, library)) {
        sheet.check_quotes(&row)?;
        if is_remark(&row, library) {
            continue;
        }
        let (line, mut names) = (row.line, row.cells);
        // A spreadsheet pads every row to the longest.
        names.retain(|name| !name.is_empty());
        if names.len() > Cpu::LIMIT as usize {
            let cause = format!("a workload has at most {} programs", Cpu::LIMIT);
            return Err(sheet.fault_at(line, cause));
        }
        let found: Result<_> = names.iter().map(|name| library.get(name)).collect();
        workloads.push(Workload {
            line,
            programs: found.map_err(|cause| sheet.fault_at(line, cause))?,
            names,
        });
    }
    match workloads.is_empty() {
        true => Err(sheet.fault("it is empty, but for any comments")),
        false => Ok(workloads),
    }
}

/// With no header to go by, the delimiter is the one that gives the most known names.
fn delimiter<T>(sheet: &Sheet, library: &Library<T>) -> u8 {
    let known = |&delimiter: &u8| {
        let cells = sheet.rows(delimiter).flat_map(|row| row.cells);
        Reverse(cells.filter(|name| library.contains(name)).count())
    };
    DELIMITERS.into_iter().min_by_key(known).unwrap_or(b',')
}

/// A comment, or the line in which Excel is told the delimiter.
fn is_remark<T>(row: &Row, library: &Library<T>) -> bool {
    let first = &row.cells[0];
    (row.starts_with_hash() || first.starts_with("sep=")) && !library.contains(first)
}
