// SPDX-License-Identifier: GPL-2.0

//! Text for standard output.

use anyhow::{Context, Result};
use std::{
    fmt::Display,
    io::{self, Write},
};
use tabwriter::TabWriter;

/// Prints `text` and a newline. A reader that has gone away, as `head` does, is no error.
pub fn print(text: impl Display) -> Result<()> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        printed => printed.context("cannot write the report"),
    }
}

/// Aligns `rows` in columns that are two spaces apart. Users' text must already be escaped, so
/// that no cell holds a tab or a newline.
pub fn table<Row: IntoIterator<Item: Display>>(rows: impl IntoIterator<Item = Row>) -> String {
    let mut writer = TabWriter::new(Vec::new()).minwidth(0).padding(2);
    for row in rows {
        let cells = Vec::from_iter(row.into_iter().map(|cell| cell.to_string()));
        writeln!(writer, "{}", cells.join("\t")).expect("a Vec takes every write");
    }
    let bytes = writer.into_inner().expect("a Vec takes every write");
    let text = String::from_utf8_lossy(&bytes);
    Vec::from_iter(text.lines().map(str::trim_end)).join("\n")
}

#[cfg(test)]
mod tests {
    #[test]
    fn columns_align_by_their_width_on_screen() {
        let rows = [["NAME", "CPUS", ""], ["数据库", "0-3", "x"]];
        assert_eq!(super::table(rows), "NAME    CPUS\n数据库  0-3   x");
    }
}
