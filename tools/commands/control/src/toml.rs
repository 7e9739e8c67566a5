// SPDX-License-Identifier: GPL-2.0

//! Reads a TOML file so that every complaint about it has a line.
//!
//! ```
//! let file = corral_control::toml::parse("mix.toml", "\nrepeats = 'five'")?;
//! file.allow_only(&["repeats"])?;
//! let error = file.require("repeats")?.integer().unwrap_err();
//! assert_eq!(error.to_string(), "mix.toml:2: repeats must be a whole number, not a string");
//! # anyhow::Ok(())
//! ```

mod entry;
mod lookalike;
#[cfg(test)]
mod tests;

pub use entry::{Entry, Place, Value};

use anyhow::{anyhow, ensure, Context, Result};
use corral_io::escape::{printable, printable_name};
use std::{fs::File, io::Read, ops::Range, os::unix::ffi::OsStrExt, path::Path, sync::Arc};
use toml_edit::{ImDocument, Item, TableLike};

/// The size of the largest file.
pub const MAX_BYTES: usize = 1 << 20;

/// The top table of the file at `path`.
pub fn read(path: &Path) -> Result<Entry> {
    parse(&name_of(path), &read_text(path)?)
}

/// What errors call the file at `path`.
pub fn name_of(path: &Path) -> String {
    printable_name(path.as_os_str().as_bytes())
}

/// The text of the file at `path`, not yet parsed.
pub fn read_text(path: &Path) -> Result<String> {
    let name = name_of(path);
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {name}"))?;
    ensure!(
        bytes.len() <= MAX_BYTES,
        "{name} is larger than the limit of 1 MiB"
    );
    String::from_utf8(bytes).map_err(|error| {
        let place = Lines::new(&name, error.as_bytes()).at(error.utf8_error().valid_up_to());
        place.error("this is not UTF-8 text; save the file as UTF-8")
    })
}

/// The top table of `text`, which errors call `name`.
pub fn parse(name: &str, text: &str) -> Result<Entry> {
    let text = text.trim_start_matches('\u{feff}');
    let lines = Lines::new(name, text.as_bytes());
    let document = ImDocument::parse(text).map_err(|error| {
        let offset = error.span().map_or(0, |span| span.start);
        let place = lines.at(offset);
        let reason = lookalike::explain(text, offset)
            .unwrap_or_else(|| printable(&error.message().trim().replace('\n', "; ")));
        anyhow!("{place}: this is not valid TOML: {reason:.200}")
    })?;
    Ok(Entry {
        key: String::new(),
        place: lines.at(0),
        value: lines.table(document.as_table(), &lines.at(0)),
    })
}

/// Finds the line of an offset, and with that makes entries of what the parser found.
struct Lines {
    file: Arc<str>,
    ends: Vec<usize>,
}

impl Lines {
    fn new(file: &str, bytes: &[u8]) -> Self {
        Self {
            file: file.into(),
            ends: (0..bytes.len()).filter(|&at| bytes[at] == b'\n').collect(),
        }
    }

    fn at(&self, offset: usize) -> Place {
        Place {
            file: self.file.clone(),
            line: 1 + self.ends.partition_point(|&end| end < offset),
        }
    }

    fn entry(
        &self,
        key: &str,
        span: Option<Range<usize>>,
        parent: &Place,
        value: impl FnOnce(&Place) -> Value,
    ) -> Entry {
        let place = span.map_or_else(|| parent.clone(), |span| self.at(span.start));
        Entry {
            key: key.into(),
            value: value(&place),
            place,
        }
    }

    fn table(&self, table: &dyn TableLike, place: &Place) -> Value {
        let entries = table.iter().map(|(key, item)| {
            let span = table.key(key).and_then(|it| it.span());
            self.entry(key, span, place, |place| self.item(key, item, place))
        });
        Value::Table(entries.collect())
    }

    fn item(&self, key: &str, item: &Item, place: &Place) -> Value {
        match item {
            Item::None => Value::Table(Vec::new()),
            Item::Value(value) => self.value(key, value, place),
            Item::Table(table) => self.table(table, place),
            Item::ArrayOfTables(tables) => {
                Value::List(Vec::from_iter((tables.iter()).map(|it| {
                    self.entry(key, it.span(), place, |at| self.table(it, at))
                })))
            }
        }
    }

    fn value(&self, key: &str, value: &toml_edit::Value, place: &Place) -> Value {
        use toml_edit::Value as Parsed;
        match value {
            Parsed::String(it) => Value::Text(it.value().clone()),
            Parsed::Integer(it) => Value::Integer(*it.value()),
            Parsed::Float(it) => Value::Float(*it.value()),
            Parsed::Boolean(it) => Value::Flag(*it.value()),
            Parsed::Datetime(_) => Value::Date,
            Parsed::InlineTable(table) => self.table(table, place),
            Parsed::Array(values) => {
                Value::List(Vec::from_iter((values.iter()).map(|it| {
                    self.entry(key, it.span(), place, |at| self.value(key, it, at))
                })))
            }
        }
    }
}
