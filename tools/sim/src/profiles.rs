// SPDX-License-Identifier: GPL-2.0

//! Files of profiles in PBBCache's format: a row for each program and number of ways.

mod columns;
mod writer;

pub use writer::{write, Measurement};

use crate::{
    sheet::{number, Row, Sheet, DELIMITERS},
    untrusted::quoted,
};
use anyhow::{anyhow, Result};
use columns::{Columns, Entry};
use corral_policy::Profile;
use std::{collections::BTreeMap, path::Path};

/// The programs of one file, by name. There is at least one, and all have the same ways.
#[derive(Debug)]
pub struct Profiles {
    by_name: BTreeMap<String, Profile>,
    ways: u32,
    bandwidth_is_estimated: bool,
}

impl Profiles {
    /// The profile of the program `name`.
    pub fn get(&self, name: &str) -> Result<&Profile> {
        self.by_name.get(name).ok_or_else(|| {
            let mut names = self.by_name.keys();
            let similar = names.find(|it| it.eq_ignore_ascii_case(name));
            let hint = similar.map_or(String::new(), |it| format!(", but {} has", quoted(it)));
            anyhow!("{} has no profile{hint}", quoted(name))
        })
    }

    /// Whether there is a program `name`.
    pub fn contains(&self, name: &str) -> bool {
        self.by_name.contains_key(name)
    }

    /// Every program, in order of name.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Profile)> + Clone {
        self.by_name.iter().map(|(name, it)| (name.as_str(), it))
    }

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
    for (line, entry) in entries(&sheet)? {
        let (name, ways) = (quoted(&entry.name), entry.ways);
        let rows = programs.entry(entry.name.clone()).or_default();
        if let Some((earlier, _)) = rows.insert(ways, (line, entry)) {
            let cause = format!("{name} with NR_WAYS {ways} is a duplicate of line {earlier}");
            return Err(sheet.fault_at(line, cause));
        }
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
    Ok(Profiles {
        by_name,
        ways,
        bandwidth_is_estimated: all_rows().any(|(_, it)| it.bandwidth_is_estimated),
    })
}

fn entries(sheet: &Sheet) -> Result<Vec<(usize, Entry)>> {
    let has_header = |&delimiter: &u8| sheet.rows(delimiter).any(|it| Columns::is_header(&it));
    let Some(delimiter) = DELIMITERS.into_iter().find(has_header) else {
        return Err(match sheet.rows(b',').next() {
            Some(row) => sheet.fault_at(row.line, "no header with BENCH and NR_WAYS was found"),
            None => sheet.fault("it is empty"),
        });
    };

    // Whatever is above the first header is a title. A later header is that of a joined file.
    let mut tables = Vec::<(Columns, Vec<Row>)>::new();
    for row in sheet.rows(delimiter) {
        sheet.check_quotes(&row)?;
        if Columns::is_header(&row) {
            let columns = Columns::of(&row).map_err(|cause| sheet.fault_at(row.line, cause))?;
            tables.push((columns, Vec::new()));
        } else if let Some((columns, rows)) = tables.last_mut() {
            rows.extend((!columns.is_comment(&row)).then_some(row));
        }
    }

    let mut entries = Vec::new();
    for (columns, rows) in &tables {
        let mark = number::decimal_mark(rows.iter().map(|row| columns.ipc(row)));
        for row in rows {
            let entry = columns.entry(row, mark);
            entries.push((row.line, entry.map_err(|it| sheet.fault_at(row.line, it))?));
        }
    }
    Ok(entries)
}
