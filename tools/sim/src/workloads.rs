// SPDX-License-Identifier: GPL-2.0

//! Files of workloads: on each line, the names of programs that run together.

use crate::{
    csv_file::{is_title, CsvFile, Row, DELIMITERS},
    ProgramMap,
};
use anyhow::Result;
use corral_policy::{Cpu, Profile};
use std::{cmp::Reverse, path::Path};

/// The results of a whole file are in memory at once, some kilobytes for each of these.
const MAX_WORKLOADS: usize = 20_000;
const MAX_NAMES: usize = 100_000;

/// What a header calls a column of programs, and one that labels the workloads. Each may have a
/// number or a letter after it.
const PROGRAM_TITLES: [&str; 9] = [
    "app",
    "application",
    "bench",
    "benchmark",
    "job",
    "process",
    "prog",
    "program",
    "task",
];
const LABEL_TITLES: [&str; 4] = ["id", "mix", "name", "workload"];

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

/// Reads at least one workload of `known` programs.
///
/// An error names the file, the line and the cause.
pub fn read<T>(path: impl AsRef<Path>, known: &ProgramMap<T>) -> Result<Vec<Workload<'_, T>>> {
    let file = CsvFile::open(path.as_ref())?;
    let mut rows = rows(&file, delimiter(&file, known), known).peekable();
    let header = rows.next_if(|row| is_header(row, known));
    let label_columns = usize::from(header.as_ref().is_some_and(has_label_column));
    let (mut workloads, mut total_names) = (Vec::new(), 0);
    for row in rows {
        file.check_quotes(&row)?;
        let line = row.line;
        // A spreadsheet pads every row to the longest.
        let names = names_in(&row, label_columns, known);
        let count = names.clone().count();
        total_names += count;
        if count > Cpu::LIMIT as usize {
            let cause = format!("a workload has at most {} programs", Cpu::LIMIT);
            return Err(file.error_at(line, cause));
        } else if count == 0 {
            return Err(file.error_at(line, "it has a label but no programs"));
        } else if workloads.len() == MAX_WORKLOADS || total_names > MAX_NAMES {
            let limits = format!("{MAX_WORKLOADS} workloads, with {MAX_NAMES} names in all");
            return Err(file.error_at(line, format!("a file has at most {limits}; split it")));
        }
        // Such a row is not skipped, because it may be a workload whose names are all mistyped.
        let may_be_title = workloads.is_empty() && !has_program(&row, known);
        let found: Result<_> = names.clone().map(|name| known.get(name)).collect();
        let programs = found.map_err(|cause| {
            let hint = may_be_title.then_some("; if this is a title, start it with #");
            file.error_at(line, format!("{cause}{}", hint.unwrap_or_default()))
        })?;
        workloads.push(Workload {
            line,
            programs,
            names: names.map(String::from).collect(),
        });
    }
    if workloads.is_empty() {
        return Err(file.error("it is empty, but for any header or comments"));
    }
    Ok(workloads)
}

/// The rows that are neither comments nor the line in which Excel is told the delimiter.
fn rows<'a, T>(
    file: &'a CsvFile,
    delimiter: u8,
    known: &'a ProgramMap<T>,
) -> impl Iterator<Item = Row> + 'a {
    file.rows(delimiter).filter(|row| {
        let first = row.cells().next().unwrap_or_default();
        let is_remark = row.starts_with_hash() || first.starts_with("sep=");
        // One with an open quote has swallowed other lines, and must be refused.
        !is_remark || known.contains(first) || file.check_quotes(row).is_err()
    })
}

/// The first delimiter with which all names are known, or else the one that gives the most. Spaces
/// come last, because a name may have them.
fn delimiter<T>(file: &CsvFile, known: &ProgramMap<T>) -> u8 {
    let misfit = |&delimiter: &u8| {
        let (mut found, mut missing) = (0, 0);
        let rows = rows(file, delimiter, known).take(MAX_WORKLOADS);
        for row in rows.skip_while(|row| is_header(row, known)) {
            for name in names_in(&row, 0, known) {
                let is_known = known.contains(name);
                found += u32::from(is_known);
                missing += u32::from(!is_known);
            }
        }
        (missing > 0 || found == 0).then_some(Reverse(found))
    };
    let candidates = DELIMITERS.into_iter().chain([b' ']);
    candidates.min_by_key(misfit).unwrap_or(b',')
}

/// The names in the cells after the first `labels`. A cell may list several known ones with spaces.
fn names_in<'a, T>(
    row: &'a Row,
    labels: usize,
    known: &'a ProgramMap<T>,
) -> impl Iterator<Item = &'a str> + Clone {
    let cells = row.cells().skip(labels).flat_map(|cell| {
        let is_list =
            !known.contains(cell) && cell.split_whitespace().all(|name| known.contains(name));
        cell.split(move |letter: char| is_list && letter.is_whitespace())
    });
    cells.filter(|name| !name.is_empty())
}

fn has_program<T>(row: &Row, known: &ProgramMap<T>) -> bool {
    row.cells().any(|name| known.contains(name))
}

fn is_header<T>(row: &Row, known: &ProgramMap<T>) -> bool {
    let fits = |cell| is_among(cell, &PROGRAM_TITLES) || is_among(cell, &LABEL_TITLES);
    row.cells().filter(|cell| !cell.is_empty()).all(fits) && !has_program(row, known)
}

/// Whether `header` is such as `mix,app1,app2`, whose first column names no program.
fn has_label_column(header: &Row) -> bool {
    let mut titles = header.cells();
    is_among(titles.next().unwrap_or_default(), &LABEL_TITLES)
        && titles.any(|title| is_among(title, &PROGRAM_TITLES))
}

fn is_among(cell: &str, titles: &[&str]) -> bool {
    let word = cell.trim_end_matches(char::is_numeric);
    let stem = word.strip_suffix(char::is_alphabetic).unwrap_or(word);
    let fits = |title: &&str| is_title(word, title) || is_title(stem, title);
    titles.iter().any(fits)
}
