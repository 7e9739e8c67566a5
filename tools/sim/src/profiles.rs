// SPDX-License-Identifier: GPL-2.0

//! Files of profiles in PBBCache's format: a row for each program and number of ways.

mod writer;

pub use writer::{extended, write, Measurement};

use crate::{
    csv_file::{Column, CsvFile, Row, Rows, Table},
    ProgramMap, CYCLES_PER_NS,
};
use anyhow::{bail, ensure, Result};
use corral_io::escape::quoted;
use corral_policy::{Point, Profile, Sample, WayMask};
use std::{cmp::Reverse, collections::BTreeMap, ops::Deref, path::Path};

const NAME: &str = "BENCH";
const WAYS: &str = "NR_WAYS";
const IPC: &str = "ipc";
const MISSES_PER_KILOINSTRUCTION: &str = "llcmpki";
const MISSES_PER_KILOCYCLE: &str = "llcmpkc";
const BANDWIDTH: &str = "bandwidth_mbps";

/// The programs of one file, by name. There is at least one, and all have the same ways.
#[derive(Debug)]
pub struct Profiles {
    programs: ProgramMap<Profile>,
    ways: u32,
    /// Whether some row had no bandwidth, so that its misses stand in for it.
    pub bandwidth_is_estimated: bool,
}

impl Deref for Profiles {
    type Target = ProgramMap<Profile>;

    fn deref(&self) -> &Self::Target {
        &self.programs
    }
}

impl Profiles {
    /// The ways of the cache on which they were measured.
    pub fn ways(&self) -> u32 {
        self.ways
    }
}

/// Reads a file of profiles. An error names the file, the line and the cause.
pub fn read(path: impl AsRef<Path>) -> Result<Profiles> {
    let file = CsvFile::open(path.as_ref())?;
    let tables = file.tables([NAME, WAYS, IPC])?;
    let programs = file.rows_by_program(&tables, (NAME, Some(WAYS)), parser_for)?;

    let all_rows = programs.values().flatten();
    let widest = all_rows.map(|(&ways, (line, _))| (ways, Reverse(*line)));
    let (ways, Reverse(widest_line)) = widest.max().unwrap_or_default();
    let mut by_name = BTreeMap::new();
    for (name, rows) in &programs {
        let line = rows.values().map(|(line, _)| *line).min().unwrap_or(1);
        if let Some(missing) = (1..=ways).find(|count| !rows.contains_key(count)) {
            let cause = format!(
                "{} is missing the row with NR_WAYS {missing}; every program needs 1 to {ways}, \
                 as line {widest_line} has {ways}",
                quoted(name)
            );
            return Err(file.error_at(line, cause));
        }
        let profile = Profile::new(rows.values().map(|(_, (point, _))| *point));
        let profile = profile.map_err(|error| file.error_at(line, error))?;
        by_name.insert(name.clone(), profile);
    }
    let (noun, mut all_rows) = ("profile", programs.values().flat_map(Rows::values));
    Ok(Profiles {
        programs: ProgramMap { by_name, noun },
        ways,
        bandwidth_is_estimated: all_rows.any(|(_, (_, is_estimated))| *is_estimated),
    })
}

/// A point of a profile, and whether its bandwidth is estimated.
type Entry = (Point, bool);

/// Finds the columns of `table`, and returns what reads a row's ways and entry.
fn parser_for(table: &Table) -> Result<impl Fn(&Row) -> Result<(u32, Entry)>> {
    let (ways, ipc) = (table.required(WAYS)?, table.required(IPC)?);
    let per_kiloinstruction = table.optional(MISSES_PER_KILOINSTRUCTION)?;
    let per_kilocycle = table.optional(MISSES_PER_KILOCYCLE)?;
    let (bandwidth, mark) = (table.optional(BANDWIDTH)?, table.decimal_mark(&[ipc]));
    ensure!(
        per_kilocycle.or(per_kiloinstruction).is_some(),
        "the column {MISSES_PER_KILOCYCLE} is missing, and so is {MISSES_PER_KILOINSTRUCTION}"
    );
    Ok(move |row: &Row| {
        let filled = |column| Column::filled(column, row);
        let ways = ways.whole(row, 1..=WayMask::LIMIT, mark)?;
        let ipc = ipc.number(row, 0.001..=100.0, mark)?;
        let misses = match (filled(per_kilocycle), filled(per_kiloinstruction)) {
            (Some(column), _) => column.number(row, 0.0..=1e4, mark)?,
            (_, Some(column)) => ipc * column.number(row, 0.0..=1e4, mark)?,
            _ => bail!("{MISSES_PER_KILOCYCLE} has no value"),
        };
        let mbps = match filled(bandwidth) {
            Some(column) => column.number(row, 0.0..=1e7, mark)?,
            None => misses * CYCLES_PER_NS * Sample::LINE_BYTES as f64,
        };
        let point = Point {
            ipc: ipc.into(),
            misses_per_kilocycle: misses.into(),
            bandwidth_mbps: mbps.into(),
        };
        Ok((ways, (point, filled(bandwidth).is_none())))
    })
}
