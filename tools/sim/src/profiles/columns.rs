// SPDX-License-Identifier: GPL-2.0

//! The columns of a file of profiles, and what one row says in them.

use crate::{
    sheet::{number, Row},
    untrusted::quoted,
    CYCLES_PER_NS,
};
use anyhow::{anyhow, bail, ensure, Result};
use corral_policy::{Point, Sample, WayMask};
use std::ops::RangeInclusive;

pub(super) const NAME: &str = "BENCH";
pub(super) const WAYS: &str = "NR_WAYS";
pub(super) const IPC: &str = "ipc";
pub(super) const MISSES_PER_KILOINSTRUCTION: &str = "llcmpki";
pub(super) const MISSES_PER_KILOCYCLE: &str = "llcmpkc";
pub(super) const BANDWIDTH: &str = "bandwidth_mbps";

const LONGEST_NAME: usize = 255;

/// What one row says.
pub(super) struct Entry {
    pub(super) name: String,
    pub(super) ways: u32,
    pub(super) point: Point,
    pub(super) bandwidth_is_estimated: bool,
}

/// Where a header puts the columns that are read.
pub(super) struct Columns {
    count: usize,
    name: usize,
    ways: usize,
    ipc: usize,
    misses_per_kiloinstruction: Option<usize>,
    misses_per_kilocycle: Option<usize>,
    bandwidth: Option<usize>,
}

impl Columns {
    /// Two of three titles are enough, so that an error can name the third.
    pub(super) fn is_header(row: &Row) -> bool {
        let has = |title| row.cells.iter().any(|cell| is_title(cell, title));
        [NAME, WAYS, IPC].into_iter().filter(|&it| has(it)).count() >= 2
    }

    pub(super) fn of(header: &Row) -> Result<Self> {
        let optional = |title| {
            let mut found =
                (0..header.cells.len()).filter(|&it| is_title(&header.cells[it], title));
            let first = found.next();
            ensure!(found.next().is_none(), "the column {title} appears twice");
            Ok(first)
        };
        let required =
            |title| optional(title)?.ok_or_else(|| anyhow!("the column {title} is missing"));
        let padding = header.cells.iter().rev().take_while(|it| it.is_empty());
        let columns = Self {
            count: header.cells.len() - padding.count(),
            name: required(NAME)?,
            ways: required(WAYS)?,
            ipc: required(IPC)?,
            misses_per_kiloinstruction: optional(MISSES_PER_KILOINSTRUCTION)?,
            misses_per_kilocycle: optional(MISSES_PER_KILOCYCLE)?,
            bandwidth: optional(BANDWIDTH)?,
        };
        ensure!(
            columns.misses_per_kilocycle.is_some() || columns.misses_per_kiloinstruction.is_some(),
            "the column {MISSES_PER_KILOCYCLE} is missing, and so is {MISSES_PER_KILOINSTRUCTION}"
        );
        Ok(columns)
    }

    pub(super) fn is_comment(&self, row: &Row) -> bool {
        let ways = row.cells.get(self.ways);
        row.starts_with_hash() && ways.is_none_or(|it| it.parse::<u32>().is_err())
    }

    pub(super) fn ipc<'a>(&self, row: &'a Row) -> &'a str {
        row.cells.get(self.ipc).map_or("", String::as_str)
    }

    pub(super) fn entry(&self, row: &Row, decimal_mark: char) -> Result<Entry> {
        let (cells, count) = (&row.cells, self.count);
        ensure!(
            cells.len() >= count && cells[count..].iter().all(String::is_empty),
            "the header has {count} cells, but this row has {}",
            cells.len()
        );
        let value = |column: Option<usize>, title, range| {
            let cell = column.map_or("", |it| &cells[it]);
            value(cell, title, range, decimal_mark)
        };
        let missing = |title| anyhow!("{title} has no value");

        let name = cells[self.name].clone();
        ensure!(!name.is_empty(), missing(NAME));
        ensure!(
            name.len() <= LONGEST_NAME,
            "{NAME} is longer than {LONGEST_NAME} bytes"
        );
        let ways = value(Some(self.ways), WAYS, 1.0..=WayMask::LIMIT.into())?;
        let ways = ways.ok_or_else(|| missing(WAYS))?;
        ensure!(ways.fract() == 0.0, "{WAYS} {ways} is not a whole number");
        let ipc = value(Some(self.ipc), IPC, 0.001..=100.0)?.ok_or_else(|| missing(IPC))?;

        let misses = match value(self.misses_per_kilocycle, MISSES_PER_KILOCYCLE, 0.0..=1e4)? {
            Some(misses) => misses,
            None => {
                let column = self.misses_per_kiloinstruction;
                let misses = value(column, MISSES_PER_KILOINSTRUCTION, 0.0..=1e4)?;
                ipc * misses.ok_or_else(|| missing(MISSES_PER_KILOCYCLE))?
            }
        };
        let bandwidth = value(self.bandwidth, BANDWIDTH, 0.0..=1e7)?;
        let estimate = misses * CYCLES_PER_NS * Sample::LINE_BYTES as f64;
        Ok(Entry {
            name,
            ways: ways as u32,
            point: Point {
                ipc: ipc.into(),
                misses_per_kilocycle: misses.into(),
                bandwidth_mbps: bandwidth.unwrap_or(estimate).into(),
            },
            bandwidth_is_estimated: bandwidth.is_none(),
        })
    }
}

/// Ignores case, spaces and punctuation.
fn is_title(cell: &str, title: &str) -> bool {
    fn letters(text: &str) -> impl Iterator<Item = char> + '_ {
        let letters = text.chars().filter(|it| it.is_alphanumeric());
        letters.map(|it| it.to_ascii_lowercase())
    }
    letters(cell).eq(letters(title))
}

fn value(cell: &str, title: &str, range: RangeInclusive<f64>, mark: char) -> Result<Option<f64>> {
    if number::is_unknown(cell) {
        return Ok(None);
    }
    let (least, most) = (range.start(), range.end());
    match number::parse(cell, mark) {
        Ok(value) if range.contains(&value) => Ok(Some(value)),
        Ok(_) => bail!("{title} {} is not from {least} to {most}", quoted(cell)),
        Err(cause) => bail!("{title} {} {cause}", quoted(cell)),
    }
}
