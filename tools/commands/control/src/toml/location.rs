// SPDX-License-Identifier: GPL-2.0

//! Finds the line of a value, for the errors that come after decoding.

use super::{line_at, Document};
use anyhow::{anyhow, Error, Result};
use corral_io::escape::{printable, quoted};
use std::fmt::{self, Display};
use toml_edit::{Item, Key, Value};

/// The path of a value in a document. It prints as `FILE:LINE`.
///
/// `Spanned` cannot do this job, since it refuses the tables that dotted keys make.
#[derive(Clone)]
pub struct Location {
    document: Document,
    path: Vec<Step>,
}

#[derive(Clone)]
enum Step {
    Key(String),
    Index(usize),
}

impl Document {
    pub fn top(&self) -> Location {
        let (document, path) = (self.clone(), Vec::new());
        Location { document, path }
    }

    pub fn at(&self, key: &str) -> Location {
        self.top().at(key)
    }

    pub fn has(&self, key: &str) -> bool {
        self.tree.contains_key(key)
    }
}

impl Location {
    pub fn document(&self) -> &Document {
        &self.document
    }

    /// The entry `key` of this table. One that is absent has the table's line.
    pub fn at(&self, key: &str) -> Self {
        self.join(Step::Key(key.into()))
    }

    /// Pairs the decoded `elements` of this list with their locations.
    pub fn zip<T>(self, elements: impl IntoIterator<Item = T>) -> impl Iterator<Item = (T, Self)> {
        let locations = (0..).map(move |index| self.join(Step::Index(index)));
        elements.into_iter().zip(locations)
    }

    fn join(&self, step: Step) -> Self {
        let mut child = self.clone();
        child.path.push(step);
        child
    }

    /// The last key and the value that the path leads to. Steps that lead nowhere are skipped, so
    /// a single value is also the first element of a list.
    fn resolve(&self) -> (Option<&Key>, &Item) {
        let top = (None, self.document.tree.as_item());
        self.path.iter().fold(top, |(key, item), step| {
            let child = match step {
                Step::Key(name) => item
                    .as_table_like()
                    .and_then(|table| table.get_key_value(name))
                    .map(|(key, child)| (Some(key), child)),
                Step::Index(index) => item.get(index).map(|element| (key, element)),
            };
            child.unwrap_or((key, item))
        })
    }

    /// The first value below this one that `matches`, given its key and itself.
    pub(super) fn find(&self, matches: &impl Fn(Option<&Key>, &Item) -> bool) -> Option<Self> {
        let (_, item) = self.resolve();
        let entries = item
            .as_table_like()
            .into_iter()
            .flat_map(|table| table.iter());
        let keys = entries.map(|(key, _)| Step::Key(key.into()));
        let indices = (0..).map_while(|index| item.get(index).map(|_| Step::Index(index)));
        keys.chain(indices).find_map(|step| {
            let child = self.join(step);
            let (key, item) = child.resolve();
            if matches(key, item) {
                return Some(child);
            }
            child.find(matches)
        })
    }

    fn key(&self) -> &str {
        self.resolve().0.map_or("", Key::get)
    }

    pub fn error(&self, cause: impl Display) -> Error {
        anyhow!("{self}: {cause:#}")
    }

    /// Puts this location before the error of `result`.
    pub fn annotate<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|error| self.error(error))
    }

    /// Says that the value here is not what is `expected`, such as "a string".
    pub fn must_be(&self, expected: impl Display) -> Error {
        let found = match self.resolve().1 {
            Item::Value(Value::String(text)) => format!("the string {}", quoted(text.value())),
            Item::Value(Value::Integer(number)) => number.value().to_string(),
            Item::Value(Value::Boolean(flag)) => flag.value().to_string(),
            Item::Value(Value::Float(_)) => "a fraction".into(),
            Item::Value(Value::Datetime(_)) => "a date".into(),
            Item::Value(Value::Array(_)) | Item::ArrayOfTables(_) => "a list".into(),
            _ => "a table".into(),
        };
        let key = printable(self.key());
        self.error(format!("{key:.60} must be {expected}, not {found}"))
    }

    /// Says that the key here is none of the `known` ones.
    pub fn unknown_key(&self, known: &str) -> Error {
        let key = quoted(self.key());
        self.error(format!("unknown key {key}; the keys here are: {known}"))
    }

    /// Refuses a value that is not a table. serde would fill a struct from a list, too.
    pub fn require_table(&self) -> Result<()> {
        if self.resolve().1.is_table_like() {
            return Ok(());
        }
        Err(self.must_be("a table"))
    }
}

impl Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (key, item) = self.resolve();
        let span = item.span().or_else(|| key?.span()).unwrap_or_default();
        let line = line_at(self.document.tree.raw(), span.start);
        write!(f, "{}:{line}", self.document.name)
    }
}
