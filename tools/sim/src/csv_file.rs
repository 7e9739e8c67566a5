// SPDX-License-Identifier: GPL-2.0

//! CSV files as editors and spreadsheets save them.

mod number;
mod table;

pub(crate) use number::NO_DECIMAL_MARK;
pub(crate) use table::{is_title, Column, Rows, Table};

use anyhow::{anyhow, Error, Result};
use corral_io::escape::{printable_path, quoted};
use std::{fmt::Display, path::Path};

/// What may separate cells, the likeliest first.
pub(crate) const DELIMITERS: [u8; 4] = *b",;\t|";
const MAX_MEBIBYTES: u64 = 16;
/// The parser takes eight bytes for each cell of a row, even an empty one.
const MAX_LINE_BYTES: usize = 1 << 20;
/// The latest version of the formats, and that of a file which names none.
const VERSION: u32 = 1;

/// The text of a file, with `\n` ending its lines.
pub(crate) struct CsvFile {
    name: String,
    pub(crate) text: String,
}

/// A row with something in it. Its cells are trimmed.
pub(crate) struct Row {
    pub(crate) line: usize,
    /// The cells with a NUL between them, which no text has. A string for each would take up to
    /// thirty times the size of the file.
    cells: Box<str>,
    has_open_quote: bool,
}

impl Row {
    pub(crate) fn cells(&self) -> impl Iterator<Item = &str> + Clone {
        self.cells.split('\0')
    }

    /// Whether it may be a comment. A program's name can start so too.
    pub(crate) fn starts_with_hash(&self) -> bool {
        self.cells.starts_with('#')
    }
}

impl CsvFile {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let text = corral_io::read_text(path, MAX_MEBIBYTES)?;
        let name = printable_path(path);
        let file = Self { name, text };
        let is_long = |line: &str| line.len() > MAX_LINE_BYTES;
        if let Some(index) = file.text.lines().position(is_long) {
            return Err(file.error_at(index + 1, "it is longer than 1 MiB"));
        }
        file.check_version()?;
        Ok(file)
    }

    /// An error about the whole file.
    pub(crate) fn error(&self, cause: impl Display) -> Error {
        anyhow!("{}: {cause}", self.name)
    }

    /// An error about one line.
    pub(crate) fn error_at(&self, line: usize, cause: impl Display) -> Error {
        anyhow!("{}, line {line}: {cause}", self.name)
    }

    /// The rows, if `delimiter` is what separates cells.
    pub(crate) fn rows(&self, delimiter: u8) -> impl Iterator<Item = Row> + '_ {
        let mut reader = csv::ReaderBuilder::new()
            .delimiter(delimiter)
            .has_headers(false)
            .flexible(true)
            .from_reader(self.text.as_bytes());
        let (mut record, mut start, mut line) = (csv::StringRecord::new(), 0, 1);
        let rows = std::iter::from_fn(move || {
            // Valid UTF-8 in memory, with rows of any length, leaves nothing to go wrong.
            reader.read_record(&mut record).ok()?.then_some(())?;
            let end = reader.position().byte() as usize;
            // The reader's own line numbers leave out the blank lines before a row.
            let source = &self.text.as_bytes()[start..end];
            let count = |wanted| source.iter().filter(|&&byte| byte == wanted).count();
            let mut cells = String::new();
            for cell in &record {
                cells.extend([trim(cell), "\0"]);
            }
            cells.pop();
            let row = Row {
                line: line + source.iter().take_while(|&&byte| byte == b'\n').count(),
                cells: cells.into(),
                has_open_quote: count(b'"') % 2 == 1 && record.as_slice().contains('\n'),
            };
            (start, line) = (end, line + count(b'\n'));
            Some(row)
        });
        rows.filter(|row| row.cells().any(|cell| !cell.is_empty()))
    }

    /// Refuses a row that has swallowed the lines after it.
    pub(crate) fn check_quotes(&self, row: &Row) -> Result<()> {
        if row.has_open_quote {
            return Err(self.error_at(row.line, "a quotation mark is never closed"));
        }
        Ok(())
    }

    fn check_version(&self) -> Result<()> {
        for (line, text) in (1..).zip(self.text.lines()) {
            // A spreadsheet may have quoted the mark, and padded its row.
            let text = text.trim_matches([' ', '"', ',', ';', '\t']);
            let Some(version) = text.strip_prefix("# corral-format:").map(str::trim) else {
                continue;
            };
            if !matches!(version.parse(), Ok(1..=VERSION)) {
                let version = quoted(version);
                let cause = format!("format {version} is unknown; this release reads {VERSION}");
                return Err(self.error_at(line, cause));
            }
        }
        Ok(())
    }
}

/// Files that were joined with `cat` have byte-order marks in the middle.
fn trim(cell: &str) -> &str {
    cell.trim_matches(|mark: char| mark.is_whitespace() || matches!(mark, '\u{feff}' | '\u{200b}'))
}
