// SPDX-License-Identifier: GPL-2.0

//! Rows under a header, whose columns are found by their titles.

use super::{number, CsvFile, Row, DELIMITERS};
use anyhow::{anyhow, bail, ensure, Result};
use corral_io::escape::quoted;
use std::{collections::BTreeMap, ops::RangeInclusive};

const MAX_NAME_BYTES: usize = 255;
/// As many as a spreadsheet holds.
const MAX_ROWS: usize = 1 << 20;
/// Each program takes a kilobyte while it is read, however short its rows are.
const MAX_PROGRAMS: usize = 65_536;

/// What the rows of one program say, by their numbers, each with its line.
pub(crate) type Rows<T> = BTreeMap<u32, (usize, T)>;

/// A header, and the rows down to the next.
pub(crate) struct Table {
    pub(crate) header: Row,
    pub(crate) rows: Vec<Row>,
    /// The cells of the header, without the empty ones at its end.
    width: usize,
}

/// A column of a [`Table`].
#[derive(Clone, Copy)]
pub(crate) struct Column {
    title: &'static str,
    index: usize,
}

impl CsvFile {
    /// Its tables: several, if files were joined. Whatever is above the first is a title.
    ///
    /// `keys` are the titles of a program's name, of a whole number, and of a value. Two of them
    /// make a header, so that an error can name the third.
    pub(crate) fn tables(&self, keys: [&'static str; 3]) -> Result<Vec<Table>> {
        let is_header = |row: &Row| {
            let has = |title: &&str| row.cells().any(|cell| is_title(cell, title));
            keys.into_iter().filter(has).count() >= 2
        };
        let has_header = |&delimiter: &u8| self.rows(delimiter).any(|row| is_header(&row));
        let [name, number, _] = keys;
        let Some(delimiter) = DELIMITERS.into_iter().find(has_header) else {
            let cause = format!("no header with {name} and {number} was found");
            return Err(match self.rows(b',').next() {
                Some(row) => self.error_at(row.line, cause),
                None => self.error("it is empty"),
            });
        };

        let (mut tables, mut numbers) = (Vec::<Table>::new(), None);
        for (index, row) in self.rows(delimiter).enumerate() {
            if index == MAX_ROWS {
                let cause = format!("a file has at most {MAX_ROWS} rows");
                return Err(self.error_at(row.line, cause));
            }
            self.check_quotes(&row)?;
            if is_header(&row) {
                let table = Table::under(row);
                numbers = table.optional(number).ok().flatten();
                tables.push(table);
            } else if let Some(table) = tables.last_mut() {
                let has_number = numbers.is_some_and(|key| key.cell(&row).parse::<u32>().is_ok());
                let is_comment = row.starts_with_hash() && !has_number;
                table.rows.extend((!is_comment).then_some(row));
            }
        }
        Ok(tables)
    }

    /// The rows of `tables` by the name in the column `name`. There is at least one.
    ///
    /// `parser_for` finds the other columns of a table, and returns what reads a row's number and
    /// value. `number` is the title of the numbers, unless each program has one row.
    pub(crate) fn rows_by_program<T, P: Fn(&Row) -> Result<(u32, T)>>(
        &self,
        tables: &[Table],
        (name, number): (&'static str, Option<&str>),
        parser_for: impl Fn(&Table) -> Result<P>,
    ) -> Result<BTreeMap<String, Rows<T>>> {
        let mut programs = BTreeMap::<String, Rows<T>>::new();
        for table in tables {
            let in_header = |cause| self.error_at(table.header.line, cause);
            let names = table.required(name).map_err(in_header)?;
            let parse = parser_for(table).map_err(in_header)?;
            let mut add = |row: &Row| {
                table.check_width(row)?;
                let (name, (key, value)) = (names.name(row)?, parse(row)?);
                let rows = programs.entry(name.into()).or_default();
                if let Some((line, _)) = rows.insert(key, (row.line, value)) {
                    let key = number.map_or(String::new(), |title| format!(" with {title} {key}"));
                    bail!("{}{key} is a duplicate of line {line}", quoted(name));
                }
                ensure!(
                    programs.len() <= MAX_PROGRAMS,
                    "a file has at most {MAX_PROGRAMS} programs"
                );
                Ok(())
            };
            for row in &table.rows {
                add(row).map_err(|cause| self.error_at(row.line, cause))?;
            }
        }
        ensure!(
            !programs.is_empty(),
            self.error("it has a header but no rows")
        );
        Ok(programs)
    }
}

impl Table {
    fn under(header: Row) -> Self {
        let titles = (1..).zip(header.cells());
        let last = titles.filter(|(_, title)| !title.is_empty()).last();
        Self {
            width: last.map_or(0, |(width, _)| width),
            rows: Vec::new(),
            header,
        }
    }

    pub(crate) fn optional(&self, title: &'static str) -> Result<Option<Column>> {
        let cells = self.header.cells().enumerate();
        let mut found = cells.filter(|(_, cell)| is_title(cell, title));
        let first = found.next();
        ensure!(found.next().is_none(), "the column {title} appears twice");
        Ok(first.map(|(index, _)| Column { title, index }))
    }

    pub(crate) fn required(&self, title: &'static str) -> Result<Column> {
        let column = self.optional(title)?;
        column.ok_or_else(|| anyhow!("the column {title} is missing"))
    }

    /// Refuses a row whose cells may have slipped into other columns.
    fn check_width(&self, row: &Row) -> Result<()> {
        let (count, found) = (self.width, row.cells().count());
        ensure!(
            found >= count && row.cells().skip(count).all(str::is_empty),
            "the header has {count} cells, but this row has {found}"
        );
        Ok(())
    }

    /// The decimal mark of `columns`, whose numbers must be below 1,000.
    pub(crate) fn decimal_mark(&self, columns: &[Column]) -> char {
        let cells = |column: Column| self.rows.iter().map(move |row| column.cell(row));
        number::decimal_mark(columns.iter().copied().flat_map(cells))
    }
}

impl Column {
    fn cell(self, row: &Row) -> &str {
        row.cells().nth(self.index).unwrap_or_default()
    }

    /// The optional `column`, if it is there and has a value in `row`.
    pub(crate) fn filled(column: Option<Self>, row: &Row) -> Option<Self> {
        column.filter(|column| !number::is_unknown(column.cell(row)))
    }

    /// The one of `choices` that the cell names, in any case.
    pub(crate) fn choice<T: Copy>(self, row: &Row, choices: &[(&str, T)]) -> Result<T> {
        let (title, cell) = (self.title, self.cell(row));
        let is_named = |(name, _): &&(&str, T)| cell.eq_ignore_ascii_case(name);
        if let Some((_, value)) = choices.iter().find(is_named) {
            return Ok(*value);
        }
        let names = Vec::from_iter(choices.iter().map(|(name, _)| *name)).join(", ");
        bail!("{title} {} is not one of: {names}", quoted(cell))
    }

    /// The name of a program.
    fn name(self, row: &Row) -> Result<&str> {
        let (title, name) = (self.title, self.cell(row));
        ensure!(!name.is_empty(), "{title} has no value");
        ensure!(
            name.len() <= MAX_NAME_BYTES,
            "{title} is longer than {MAX_NAME_BYTES} bytes"
        );
        Ok(name)
    }

    /// The number in the cell. `mark` is the table's decimal mark.
    pub(crate) fn number(self, row: &Row, range: RangeInclusive<f64>, mark: char) -> Result<f64> {
        let (title, cell) = (self.title, self.cell(row));
        ensure!(!number::is_unknown(cell), "{title} has no value");
        let (min, max) = (range.start(), range.end());
        match number::parse(cell, mark) {
            Ok(value) if range.contains(&value) => Ok(value),
            Ok(_) => bail!("{title} {} is not from {min} to {max}", quoted(cell)),
            Err(cause) => bail!("{title} {} {cause}", quoted(cell)),
        }
    }

    pub(crate) fn whole(self, row: &Row, range: RangeInclusive<u32>, mark: char) -> Result<u32> {
        let (title, (min, max)) = (self.title, range.into_inner());
        let number = self.number(row, min.into()..=max.into(), mark)?;
        ensure!(
            number.fract() == 0.0,
            "{title} {number} is not a whole number"
        );
        Ok(number as u32)
    }
}

/// Ignores case, spaces and punctuation.
pub(crate) fn is_title(cell: &str, title: &str) -> bool {
    fn letters(text: &str) -> impl Iterator<Item = char> + '_ {
        let letters = text.chars().filter(|letter| letter.is_alphanumeric());
        letters.map(|letter| letter.to_ascii_lowercase())
    }
    letters(cell).eq(letters(title))
}
