// SPDX-License-Identifier: GPL-2.0

//! Files of programs that share CPUs: a row for each, with its threads, requests and priority.

use crate::{
    csv_file::{is_title, Column, CsvFile, Row, Table, NO_DECIMAL_MARK},
    ProgramMap, Warn,
};
use anyhow::{bail, ensure, Result};
use corral_io::escape::quoted;
use corral_policy::{Role, SchedClass};
use std::path::Path;

/// The most threads of a program, and of a workload.
pub const MAX_THREADS: u32 = 4096;

const TITLES: [&str; 8] = [
    "bench", "threads", "rate", "work_us", "nice", "class", "weight", "role",
];
const CLASSES: [(&str, SchedClass); 2] =
    [("normal", SchedClass::Normal), ("idle", SchedClass::Idle)];
const ROLES: [(&str, Role); 2] = [("lender", Role::Lender), ("borrower", Role::Borrower)];

/// What a program does, and what its user has set.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Program {
    /// At least one.
    pub threads: u32,
    /// Without requests, its threads always run.
    pub requests: Option<Requests>,
    /// The class of its threads: normal or idle.
    pub class: SchedClass,
    /// Their nice value.
    pub nice: i8,
    /// The `cpu.weight` of a cgroup of its own. Without one it is in the root.
    pub weight: Option<u32>,
    /// A borrower follows a thread target.
    pub role: Role,
}

/// The load on a service. Both the gaps between requests and their work are exponential.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Requests {
    /// How many arrive in a second.
    pub rate: f64,
    /// The mean CPU time of one, on a core that runs nothing else.
    pub work_us: f64,
}

impl Program {
    /// An ordinary program whose `threads` always run.
    pub fn busy(threads: u32) -> Self {
        Self {
            threads,
            ..Self::default()
        }
    }
}

/// Reads a file of programs. An error names the file, the line and the cause.
///
/// Most columns are optional, so `warn` is told of the first unknown one, which may be mistyped.
pub fn read(path: impl AsRef<Path>, warn: Warn) -> Result<ProgramMap<Program>> {
    let file = CsvFile::open(path.as_ref())?;
    let [name, threads, rate, ..] = TITLES;
    let tables = file.tables([name, threads, rate])?;
    let is_known = |cell: &str| cell.is_empty() || TITLES.iter().any(|title| is_title(cell, title));
    let unknown = tables.iter().find_map(|table| {
        let title = table.header.cells().find(|cell| !is_known(cell))?;
        Some((table.header.line, quoted(title), TITLES.join(", ")))
    });
    if let Some((line, title, known)) = unknown {
        let cause = format!("the column {title} is ignored; the known ones are {known}");
        warn(&file.error_at(line, cause).to_string());
    }

    let programs = file.rows_by_program(&tables, (name, None), parser_for)?;
    let programs = programs.into_iter().map(|(name, rows)| (name, rows[&0].1));
    Ok(ProgramMap {
        by_name: programs.collect(),
        noun: "row among the programs",
    })
}

/// Finds the columns of `table`, and returns what reads a row. Each is its program's row 0.
fn parser_for(table: &Table) -> Result<impl Fn(&Row) -> Result<(u32, Program)>> {
    let [_, threads, optional @ ..] = TITLES;
    let threads = table.required(threads)?;
    let [rate, work_us, nice, class, weight, role] = optional.map(|title| table.optional(title));
    let optional = [rate?, work_us?, nice?, class?, weight?, role?];
    Ok(move |row: &Row| {
        let [rate, work_us, nice, class, weight, role] =
            optional.map(|column| Column::filled(column, row));
        let mut program = Program::busy(threads.whole(row, 1..=MAX_THREADS, NO_DECIMAL_MARK)?);
        program.requests = match (rate, work_us) {
            (Some(rate), Some(work_us)) => Some(Requests {
                rate: rate.number(row, 0.001..=1e6, NO_DECIMAL_MARK)?,
                work_us: work_us.number(row, 1.0..=1e8, NO_DECIMAL_MARK)?,
            }),
            (None, None) => None,
            _ => bail!("give both rate and work_us, or neither for threads that always run"),
        };
        if let Some(nice) = nice {
            let nice = nice.number(row, -20.0..=19.0, NO_DECIMAL_MARK)?;
            ensure!(nice.fract() == 0.0, "nice {nice} is not a whole number");
            program.nice = nice as i8;
        }
        if let Some(class) = class {
            program.class = class.choice(row, &CLASSES)?;
        }
        if let Some(weight) = weight {
            program.weight = Some(weight.whole(row, 1..=10_000, NO_DECIMAL_MARK)?);
        }
        if let Some(role) = role {
            program.role = role.choice(row, &ROLES)?;
        }
        Ok((0, program))
    })
}
