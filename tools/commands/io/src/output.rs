// SPDX-License-Identifier: GPL-2.0

//! Text for standard output.

use anyhow::{Context, Result};
use std::{
    fmt::{Display, Write as _},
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
    let mut text = String::new();
    for row in rows {
        for (column, cell) in row.into_iter().enumerate() {
            text += if column == 0 { "" } else { "\t" };
            write!(text, "{cell}").expect("a String takes every write");
        }
        text.push('\n');
    }
    let mut writer = TabWriter::new(Vec::new()).minwidth(0).padding(2);
    write!(writer, "{text}").expect("a Vec takes every write");
    let bytes = writer.into_inner().expect("a Vec takes every write");
    let text = String::from_utf8(bytes).expect("only blanks were added");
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
