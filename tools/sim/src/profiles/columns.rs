// SPDX-License-Identifier: GPL-2.0

//! The columns of a file of profiles, and what one row says in them.

use crate::{
    sheet::{Column, Row, Table},
    CYCLES_PER_NS,
};
use anyhow::{anyhow, ensure, Result};
use corral_policy::{Point, Sample, WayMask};

pub(super) const NAME: &str = "BENCH";
pub(super) const WAYS: &str = "NR_WAYS";
pub(super) const IPC: &str = "ipc";
pub(super) const MISSES_PER_KILOINSTRUCTION: &str = "llcmpki";
pub(super) const MISSES_PER_KILOCYCLE: &str = "llcmpkc";
pub(super) const BANDWIDTH: &str = "bandwidth_mbps";

/// What one row says about its program.
pub(super) struct Entry {
    pub(super) ways: u32,
    pub(super) point: Point,
    pub(super) bandwidth_is_estimated: bool,
}

/// Where a header puts the columns that are read.
pub(super) struct Columns {
    name: Column,
    ways: Column,
    ipc: Column,
    misses_per_kiloinstruction: Option<Column>,
    misses_per_kilocycle: Option<Column>,
    bandwidth: Option<Column>,
    decimal_mark: char,
}

impl Columns {
    pub(super) fn of(table: &Table) -> Result<Self> {
        let columns = Self {
            name: table.required(NAME)?,
            ways: table.required(WAYS)?,
            ipc: table.required(IPC)?,
            misses_per_kiloinstruction: table.optional(MISSES_PER_KILOINSTRUCTION)?,
            misses_per_kilocycle: table.optional(MISSES_PER_KILOCYCLE)?,
            bandwidth: table.optional(BANDWIDTH)?,
            decimal_mark: table.decimal_mark(&[table.required(IPC)?]),
        };
        ensure!(
            columns.misses_per_kilocycle.is_some() || columns.misses_per_kiloinstruction.is_some(),
            "the column {MISSES_PER_KILOCYCLE} is missing, and so is {MISSES_PER_KILOINSTRUCTION}"
        );
        Ok(columns)
    }

    /// The name of the row's program, and the rest.
    pub(super) fn entry(&self, row: &Row) -> Result<(String, Entry)> {
        let mark = self.decimal_mark;
        let value = |column: Option<Column>, most| {
            column.map_or(Ok(None), |it| it.optional_number(row, 0.0..=most, mark))
        };
        let name = self.name.name(row)?;
        let ways = self.ways.whole(row, 1..=WayMask::LIMIT, mark)?;
        let ipc = self.ipc.number(row, 0.001..=100.0, mark)?;
        let misses = match value(self.misses_per_kilocycle, 1e4)? {
            Some(misses) => misses,
            None => {
                let misses = value(self.misses_per_kiloinstruction, 1e4)?;
                ipc * misses.ok_or_else(|| anyhow!("{MISSES_PER_KILOCYCLE} has no value"))?
            }
        };
        let bandwidth = value(self.bandwidth, 1e7)?;
        let estimate = misses * CYCLES_PER_NS * Sample::LINE_BYTES as f64;
        let entry = Entry {
            ways,
            point: Point {
                ipc: ipc.into(),
                misses_per_kilocycle: misses.into(),
                bandwidth_mbps: bandwidth.unwrap_or(estimate).into(),
            },
            bandwidth_is_estimated: bandwidth.is_none(),
        };
        Ok((name, entry))
    }
}
