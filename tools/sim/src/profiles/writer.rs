// SPDX-License-Identifier: GPL-2.0

//! Writes profiles.

use super::{BANDWIDTH, IPC, MISSES_PER_KILOCYCLE, MISSES_PER_KILOINSTRUCTION, NAME, WAYS};
use crate::csv_file::{is_title, CsvFile, Row};
use anyhow::{ensure, Result};
use std::{collections::BTreeMap, io, path::Path};

const TITLES: [&str; 9] = [
    NAME,
    WAYS,
    IPC,
    "llcrpki",
    MISSES_PER_KILOINSTRUCTION,
    "llcrpkc",
    MISSES_PER_KILOCYCLE,
    "llc_usage_kb",
    BANDWIDTH,
];

/// What one program did with some number of ways to itself. `None` is written as an empty cell.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Measurement {
    /// The program.
    pub name: String,
    /// The ways that it had.
    pub ways: u32,
    /// Instructions per cycle.
    pub ipc: f64,
    /// Last-level cache accesses per 1,000 instructions.
    pub references_per_kiloinstruction: Option<f64>,
    /// Those that missed.
    pub misses_per_kiloinstruction: f64,
    /// The cache that it held, in KiB.
    pub occupancy_kb: Option<f64>,
    /// Its memory traffic in MB/s.
    pub bandwidth_mbps: Option<f64>,
}

impl Measurement {
    /// In the order of [`TITLES`].
    fn cells(&self) -> Vec<String> {
        let references = self.references_per_kiloinstruction;
        let numbers = [
            Some(self.ipc),
            references,
            Some(self.misses_per_kiloinstruction),
            references.map(|references| references * self.ipc),
            Some(self.misses_per_kiloinstruction * self.ipc),
            self.occupancy_kb,
            self.bandwidth_mbps,
        ];
        let numbers = numbers.map(|cell| cell.map_or(String::new(), |value| format!("{value:.6}")));
        [&[self.name.clone(), self.ways.to_string()], &numbers[..]].concat()
    }
}

/// Writes a header and a row for each of `measurements`.
///
/// This is version 1 of the format. It gets no version mark, so that PBBCache reads it too.
pub fn write(out: impl io::Write, measurements: &[Measurement]) -> io::Result<()> {
    let mut out = csv::Writer::from_writer(out);
    out.write_record(TITLES)?;
    for measurement in measurements {
        out.write_record(measurement.cells())?;
    }
    out.flush()
}

/// The file at `path` with `measurements` added, as one table, since other tools read only one.
/// It keeps all its columns, and its comments stay where they are.
pub fn extended(path: &Path, measurements: &[Measurement]) -> Result<Vec<u8>> {
    let file = CsvFile::open(path)?;
    let tables = file.tables([NAME, WAYS, IPC])?;
    let (mut header, mut layouts) = (Vec::new(), Vec::new());
    for table in &tables {
        let is_this_header = |row: Row| row.cells().eq(table.header.cells());
        ensure!(
            file.rows(b',').any(is_this_header),
            file.error("its cells are not separated by commas")
        );
        layouts.push(place_columns(table.header.cells(), &mut header));
    }
    let own_layout = place_columns(TITLES, &mut header);

    // The new text of each line that belongs to a table.
    let mut replaced = BTreeMap::new();
    let mut replace = |row: &Row, text: Vec<u8>| {
        let line_breaks = row.cells().flat_map(|cell| cell.matches('\n')).count();
        replaced.extend((1..=line_breaks).map(|offset| (row.line + offset, Vec::new())));
        replaced.insert(row.line, text);
    };
    let mut header_text = record(&header)?;
    for (table, layout) in tables.iter().zip(&layouts) {
        replace(&table.header, std::mem::take(&mut header_text));
        for row in &table.rows {
            replace(row, record(&arranged(row.cells(), layout, header.len()))?);
        }
    }

    let mut text = Vec::new();
    for (number, line) in (1..).zip(file.text.lines()) {
        let unchanged = || format!("{line}\n").into();
        text.extend(replaced.remove(&number).unwrap_or_else(unchanged));
    }
    for measurement in measurements {
        let cells = arranged(measurement.cells().into_iter(), &own_layout, header.len());
        text.extend(record(&cells)?);
    }
    Ok(text)
}

/// The place of each of `titles` in `header`, which gets those that it lacks.
fn place_columns<'a>(
    titles: impl IntoIterator<Item = &'a str>,
    header: &mut Vec<String>,
) -> Vec<usize> {
    let mut places = Vec::new();
    for title in titles {
        let fits = |&place: &usize| is_title(&header[place], title) && !places.contains(&place);
        let place = (0..header.len()).find(fits).unwrap_or(header.len());
        if place == header.len() {
            header.push(title.into());
        }
        places.push(place);
    }
    places
}

/// A row of `width` cells, with each of `cells` at its index in `places`.
fn arranged(
    cells: impl Iterator<Item: Into<String>>,
    places: &[usize],
    width: usize,
) -> Vec<String> {
    let mut row = vec![String::new(); width];
    for (cell, &place) in cells.zip(places) {
        row[place] = cell.into();
    }
    row
}

fn record(cells: &[String]) -> Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(cells)?;
    Ok(writer.into_inner()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add_to(old: &str) -> Result<String> {
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, old)?;
        let new = Measurement {
            name: "new".into(),
            ways: 1,
            ipc: 2.0,
            ..Measurement::default()
        };
        Ok(String::from_utf8(extended(file.path(), &[new])?)?)
    }

    #[test]
    fn joined_tables_become_one_and_lose_nothing() {
        let old = "My runs\nipc,Bench,NR_WAYS,llcmpkc,note\n1,a,1,3,\"x,\ny\"\n# later\n\
                   BENCH,NR_WAYS,ipc,llcmpki\nb,1,4,5";
        let expected = "My runs\n\
            ipc,Bench,NR_WAYS,llcmpkc,note,llcmpki,llcrpki,llcrpkc,llc_usage_kb,bandwidth_mbps\n\
            1,a,1,3,\"x,\ny\",,,,,\n\
            # later\n\
            4,b,1,,,5,,,,\n\
            2.000000,new,1,0.000000,,0.000000,,,,\n";
        assert_eq!(add_to(old).unwrap(), expected);
    }

    #[test]
    fn a_file_with_another_delimiter_is_refused() {
        let refusal = add_to("BENCH;NR_WAYS;ipc;llcmpkc\na;1;1,5;2\n").unwrap_err();
        assert!(refusal.to_string().contains("not separated by commas"));
    }
}
