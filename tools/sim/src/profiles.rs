// SPDX-License-Identifier: GPL-2.0

//! Files of profiles in PBBCache's format: a row for each program and number of ways.

mod columns;
mod writer;

pub use writer::{extended, write, Measurement};

use crate::{
    library::rows_of,
    sheet::{Sheet, Table},
    Library,
};
use anyhow::Result;
use columns::{Columns, Entry};
use corral_io::escape::quoted;
use corral_policy::Profile;
use std::{collections::BTreeMap, ops::Deref, path::Path};

/// The programs of one file, by name. There is at least one, and all have the same ways.
#[derive(Debug)]
pub struct Profiles {
    library: Library<Profile>,
    ways: u32,
    bandwidth_is_estimated: bool,
}

impl Deref for Profiles {
    type Target = Library<Profile>;

    fn deref(&self) -> &Self::Target {
        &self.library
    }
}

impl Profiles {
    /// The ways of the cache on which they were measured.
    pub fn ways(&self) -> u32 {
        self.ways
    }

    /// Whether some row had no bandwidth, so that its misses stand in for it.
    pub fn bandwidth_is_estimated(&self) -> bool {
        self.bandwidth_is_estimated
    }
}

/// The rows of one program by their number of ways, each with its line.
type Rows = BTreeMap<u32, (usize, Entry)>;

/// Reads a file of profiles. An error names the file, the line and the cause.
pub fn read(path: impl AsRef<Path>) -> Result<Profiles> {
    let sheet = Sheet::open(path.as_ref())?;
    let mut programs = BTreeMap::<String, Rows>::new();
    for table in sheet.tables([columns::NAME, columns::WAYS, columns::IPC])? {
        add(&sheet, &table, &mut programs)?;
    }

    let all_rows = || programs.values().flat_map(Rows::values);
    let widest = all_rows().min_by_key(|(line, it)| (u32::MAX - it.ways, *line));
    let (widest_line, widest) = widest.ok_or_else(|| sheet.fault("it has a header but no rows"))?;
    let (mut by_name, ways) = (BTreeMap::new(), widest.ways);
    for (name, rows) in &programs {
        let line = rows.values().map(|(line, _)| *line).min().unwrap_or(1);
        if let Some(missing) = (1..=ways).find(|it| !rows.contains_key(it)) {
            let cause = format!(
                "{} is missing the row with NR_WAYS {missing}; every program needs 1 to {ways}, \
                 as line {widest_line} has {ways}",
                quoted(name)
            );
            return Err(sheet.fault_at(line, cause));
        }
        let profile = Profile::new(rows.values().map(|(_, entry)| entry.point));
        let profile = profile.map_err(|error| sheet.fault_at(line, error))?;
        by_name.insert(name.clone(), profile);
    }
    let noun = "profile";
    Ok(Profiles {
        library: Library { by_name, noun },
        ways,
        bandwidth_is_estimated: all_rows().any(|(_, it)| it.bandwidth_is_estimated),
    })
}

fn add(sheet: &Sheet, table: &Table, programs: &mut BTreeMap<String, Rows>) -> Result<()> {
    let columns = Columns::of(table).map_err(|cause| sheet.fault_at(table.header.line, cause))?;
    for row in &table.rows {
        let at_row = |cause| sheet.fault_at(row.line, cause);
        table.check_width(row).map_err(at_row)?;
        let (name, entry) = columns.entry(row).map_err(at_row)?;
        let (rows, ways) = (rows_of(programs, &name).map_err(at_row)?, entry.ways);
        if let Some((earlier, _)) = rows.insert(ways, (row.line, entry)) {
            let name = quoted(&name);
            let cause = format!("{name} with NR_WAYS {ways} is a duplicate of line {earlier}");
            return Err(sheet.fault_at(row.line, cause));
        }
    }
    Ok(())
}
