// SPDX-License-Identifier: GPL-2.0

//! Rows under a header, whose columns are found by their titles.

use super::{number, Row, Sheet, DELIMITERS};
use anyhow::{anyhow, bail, ensure, Result};
use corral_io::escape::quoted;
use std::ops::RangeInclusive;

const LONGEST_NAME: usize = 255;
/// As many as a spreadsheet holds.
const MAX_ROWS: usize = 1 << 20;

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

impl Sheet {
    /// Its tables: several, if files were joined. Whatever is above the first is a title.
    ///
    /// `keys` are the titles of a program's name, of a whole number, and of a value. Two of them
    /// make a header, so that an error can name the third.
    pub(crate) fn tables(&self, keys: [&'static str; 3]) -> Result<Vec<Table>> {
        let is_header = |row: &Row| {
            let has = |title| row.cells().any(|cell| is_title(cell, title));
            keys.into_iter().filter(|&it| has(it)).count() >= 2
        };
        let has_header = |&delimiter: &u8| self.rows(delimiter).any(|it| is_header(&it));
        let [name, number, _] = keys;
        let Some(delimiter) = DELIMITERS.into_iter().find(has_header) else {
            let cause = format!("no header with {name} and {number} was found");
            return Err(match self.rows(b',').next() {
                Some(row) => self.fault_at(row.line, cause),
                None => self.fault("it is empty"),
            });
        };

        let (mut tables, mut numbers) = (Vec::<Table>::new(), None);
        for (index, row) in self.rows(delimiter).enumerate() {
            if index == MAX_ROWS {
                let cause = format!("a file has at most {MAX_ROWS} rows");
                return Err(self.fault_at(row.line, cause));
            }
            self.check_quotes(&row)?;
            if is_header(&row) {
                let table = Table::under(row);
                numbers = table.optional(number).ok().flatten();
                tables.push(table);
            } else if let Some(table) = tables.last_mut() {
                let has_number = numbers.is_some_and(|it| it.cell(&row).parse::<u32>().is_ok());
                let is_comment = row.starts_with_hash() && !has_number;
                table.rows.extend((!is_comment).then_some(row));
            }
        }
        Ok(tables)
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
    pub(crate) fn check_width(&self, row: &Row) -> Result<()> {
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

    pub(crate) fn has_value(self, row: &Row) -> bool {
        !number::is_unknown(self.cell(row))
    }

    /// The one of `choices` that the cell names, in any case.
    pub(crate) fn choice<T: Copy>(self, row: &Row, choices: &[(&str, T)]) -> Result<T> {
        let (title, cell) = (self.title, self.cell(row));
        let chosen = choices
            .iter()
            .find(|(name, _)| cell.eq_ignore_ascii_case(name));
        chosen.map(|(_, value)| *value).ok_or_else(|| {
            let names = Vec::from_iter(choices.iter().map(|(name, _)| *name));
            anyhow!(
                "{title} {} is not one of: {}",
                quoted(cell),
                names.join(", ")
            )
        })
    }

    /// The name of a program.
    pub(crate) fn name(self, row: &Row) -> Result<String> {
        let (title, name) = (self.title, self.cell(row));
        ensure!(!name.is_empty(), "{title} has no value");
        ensure!(
            name.len() <= LONGEST_NAME,
            "{title} is longer than {LONGEST_NAME} bytes"
        );
        Ok(name.into())
    }

    /// A number, unless the cell says that there is none. `mark` is the table's decimal mark.
    pub(crate) fn optional_number(
        self,
        row: &Row,
        range: RangeInclusive<f64>,
        mark: char,
    ) -> Result<Option<f64>> {
        let (title, cell) = (self.title, self.cell(row));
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

    pub(crate) fn number(self, row: &Row, range: RangeInclusive<f64>, mark: char) -> Result<f64> {
        let number = self.optional_number(row, range, mark)?;
        number.ok_or_else(|| anyhow!("{} has no value", self.title))
    }

    pub(crate) fn whole(self, row: &Row, range: RangeInclusive<u32>, mark: char) -> Result<u32> {
        let (title, (least, most)) = (self.title, range.into_inner());
        let number = self.number(row, least.into()..=most.into(), mark)?;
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
        let letters = text.chars().filter(|it| it.is_alphanumeric());
        letters.map(|it| it.to_ascii_lowercase())
    }
    letters(cell).eq(letters(title))
}
