// SPDX-License-Identifier: GPL-2.0

//! Writes profiles.

use super::columns::{
    BANDWIDTH, IPC, MISSES_PER_KILOCYCLE, MISSES_PER_KILOINSTRUCTION, NAME, WAYS,
};
use std::io;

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

/// Writes a header and a row for each of `measurements`.
///
/// This is version 1 of the format. It gets no version mark, so that PBBCache reads it too.
pub fn write(out: impl io::Write, measurements: &[Measurement]) -> io::Result<()> {
    let mut out = csv::Writer::from_writer(out);
    out.write_record([
        NAME,
        WAYS,
        IPC,
        "llcrpki",
        MISSES_PER_KILOINSTRUCTION,
        "llcrpkc",
        MISSES_PER_KILOCYCLE,
        "llc_usage_kb",
        BANDWIDTH,
    ])?;
    for row in measurements {
        let references = row.references_per_kiloinstruction;
        let numbers = [
            Some(row.ipc),
            references,
            Some(row.misses_per_kiloinstruction),
            references.map(|it| it * row.ipc),
            Some(row.misses_per_kiloinstruction * row.ipc),
            row.occupancy_kb,
            row.bandwidth_mbps,
        ];
        let numbers = numbers.map(|it| it.map_or(String::new(), |it| format!("{it:.6}")));
        let key = [row.name.clone(), row.ways.to_string()];
        out.write_record(key.iter().chain(&numbers))?;
    }
    out.flush()
}
