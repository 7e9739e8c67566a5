// SPDX-License-Identifier: GPL-2.0

//! Files of programs that share CPUs: a row for each, with its threads, requests and priority.

use crate::{
    library::rows_of,
    sheet::{is_title, Column, Row, Sheet, Table, NO_DECIMAL_MARK},
    Library,
};
use anyhow::{bail, ensure, Result};
use corral_io::escape::quoted;
use corral_policy::{Role, SchedClass};
use std::{collections::BTreeMap, ops::RangeInclusive, path::Path};

/// The most threads of a program, and of a workload.
pub const MAX_THREADS: u32 = 4096;

const TITLES: [&str; 8] = [
    "bench", "threads", "rate", "work_us", "nice", "class", "weight", "role",
];

/// What a program does, and what its user has set.
#[derive(Clone, Copy, Debug, PartialEq)]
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
            requests: None,
            class: SchedClass::Normal,
            nice: 0,
            weight: None,
            role: Role::Lender,
        }
    }
}

/// Reads a file of programs. An error names the file, the line and the cause.
///
/// Most columns are optional, so `warn` is told of the first unknown one, which may be mistyped.
pub fn read(path: impl AsRef<Path>, warn: &dyn Fn(&str)) -> Result<Library<Program>> {
    let sheet = Sheet::open(path.as_ref())?;
    let [name, threads, rate, ..] = TITLES;
    let tables = sheet.tables([name, threads, rate])?;
    let is_known = |cell: &str| cell.is_empty() || TITLES.iter().any(|title| is_title(cell, title));
    let unknown = tables.iter().find_map(|table| {
        let title = table.header.cells().find(|cell| !is_known(cell))?;
        Some((table.header.line, quoted(title)))
    });
    if let Some((line, title)) = unknown {
        let cause = format!(
            "the column {title} is ignored; the known ones are {}",
            TITLES.join(", ")
        );
        warn(&sheet.fault_at(line, cause).to_string());
    }

    let mut programs = BTreeMap::<String, Option<(usize, Program)>>::new();
    for table in &tables {
        let columns =
            Columns::of(table).map_err(|cause| sheet.fault_at(table.header.line, cause))?;
        for row in &table.rows {
            let mut add = || {
                table.check_width(row)?;
                let (name, program) = (columns.name.name(row)?, columns.program(row)?);
                if let Some((line, _)) = rows_of(&mut programs, &name)?.replace((row.line, program))
                {
                    bail!("{} is a duplicate of line {line}", quoted(&name));
                }
                Ok(())
            };
            add().map_err(|cause| sheet.fault_at(row.line, cause))?;
        }
    }
    if programs.is_empty() {
        return Err(sheet.fault("it has a header but no rows"));
    }
    let programs = programs.into_iter();
    Ok(Library {
        by_name: programs
            .filter_map(|(name, row)| Some((name, row?.1)))
            .collect(),
        noun: "row among the programs",
    })
}

struct Columns {
    name: Column,
    threads: Column,
    rate: Option<Column>,
    work_us: Option<Column>,
    nice: Option<Column>,
    class: Option<Column>,
    weight: Option<Column>,
    role: Option<Column>,
}

impl Columns {
    fn of(table: &Table) -> Result<Self> {
        let [name, threads, rate, work_us, nice, class, weight, role] = TITLES;
        Ok(Self {
            name: table.required(name)?,
            threads: table.required(threads)?,
            rate: table.optional(rate)?,
            work_us: table.optional(work_us)?,
            nice: table.optional(nice)?,
            class: table.optional(class)?,
            weight: table.optional(weight)?,
            role: table.optional(role)?,
        })
    }

    fn program(&self, row: &Row) -> Result<Program> {
        let filled = |column: Option<Column>| column.filter(|column| column.has_value(row));
        let number = |column, range: RangeInclusive<f64>| {
            let number = filled(column).map(|column| column.number(row, range, NO_DECIMAL_MARK));
            number.transpose()
        };
        let requests = match (
            number(self.rate, 0.001..=1e6)?,
            number(self.work_us, 1.0..=1e8)?,
        ) {
            (Some(rate), Some(work_us)) => Some(Requests { rate, work_us }),
            (None, None) => None,
            _ => bail!("give both rate and work_us, or neither for threads that always run"),
        };
        let nice = number(self.nice, -20.0..=19.0)?.unwrap_or(0.0);
        ensure!(nice.fract() == 0.0, "nice {nice} is not a whole number");
        let weight =
            filled(self.weight).map(|column| column.whole(row, 1..=10_000, NO_DECIMAL_MARK));
        let classes = [("normal", SchedClass::Normal), ("idle", SchedClass::Idle)];
        let class = filled(self.class).map(|column| column.choice(row, &classes));
        let roles = [("lender", Role::Lender), ("borrower", Role::Borrower)];
        let role = filled(self.role).map(|column| column.choice(row, &roles));
        Ok(Program {
            threads: self.threads.whole(row, 1..=MAX_THREADS, NO_DECIMAL_MARK)?,
            requests,
            class: class.transpose()?.unwrap_or_default(),
            nice: nice as i8,
            weight: weight.transpose()?,
            role: role.transpose()?.unwrap_or_default(),
        })
    }
}
