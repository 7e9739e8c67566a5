// SPDX-License-Identifier: GPL-2.0

//! Reads a TOML file into serde types. Every error has the form `FILE:LINE: cause`.
//!
//! ```
//! #[derive(Debug, serde::Deserialize)]
//! struct Mix {
//!     warm_up: bool,
//! }
//! let document = corral_control::toml::parse("mix.toml", "\nwarm_up = 1")?;
//! let error = document.decode::<Mix>().unwrap_err();
//! assert_eq!(error.to_string(), "mix.toml:2: warm_up must be true or false, not 1");
//! # anyhow::Ok(())
//! ```

mod location;
mod lookalike;
#[cfg(test)]
mod tests;
mod value;

pub use location::Location;
pub use value::{OneOrMany, Table, Value};

use anyhow::{anyhow, Error, Result};
use corral_io::escape::{printable, printable_path};
use serde::de::DeserializeOwned;
use std::{path::Path, sync::Arc};
use toml_edit::{de, ImDocument};

/// The size of the largest file.
pub const MAX_MEBIBYTES: u64 = 1;

/// A file that is valid TOML.
#[derive(Clone)]
pub struct Document {
    name: Arc<str>,
    tree: Arc<ImDocument<String>>,
}

pub fn read(path: &Path) -> Result<Document> {
    let text = corral_io::read_text(path, MAX_MEBIBYTES)?;
    parse(&printable_path(path), &text)
}

/// Parses `text`, which errors call `name`.
pub fn parse(name: &str, text: &str) -> Result<Document> {
    let text = text.trim_start_matches('\u{feff}');
    let tree = ImDocument::parse(text.to_owned()).map_err(|error| {
        let offset = error.span().map_or(0, |span| span.start);
        let cause = lookalike::explain(text, offset).unwrap_or_else(|| match error.message() {
            "" => "the line is incomplete".into(),
            message => printable(&message.trim().replace('\n', "; ")),
        });
        let line = line_at(text, offset);
        anyhow!("{name}:{line}: this is not valid TOML: {cause:.200}")
    })?;
    let (name, tree) = (name.into(), tree.into());
    Ok(Document { name, tree })
}

fn line_at(text: &str, offset: usize) -> usize {
    let before = text.bytes().take(offset);
    1 + before.filter(|&byte| byte == b'\n').count()
}

impl Document {
    /// Refuses a `version` other than `supported`. Call this first, since another version may
    /// have other keys.
    pub fn check_version(&self, supported: i64) -> Result<()> {
        match self.tree.get("version").map(|item| item.as_integer()) {
            Some(None) => Err(self.at("version").must_be("a whole number")),
            Some(Some(version)) if version != supported => Err(self.at("version").error(format!(
                "this is version {version} of the format, and this corralctl reads {supported}"
            ))),
            _ => Ok(()),
        }
    }

    /// A type refuses a value with the error `expected X`, which becomes `KEY must be X, not Y`.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T> {
        // No key takes a date, and serde would pass it on as a table.
        if let Some(date) = self.top().find(&|_, item| item.is_datetime()) {
            return Err(date.error("no key takes a date or a time; put it in quotes"));
        }
        de::from_document(ImDocument::clone(&self.tree)).map_err(|error| self.explain(&error))
    }

    /// Rewords serde's messages, which speak of fields, maps and booleans.
    fn explain(&self, error: &de::Error) -> Error {
        let start = error.span().map(|span| span.start);
        let location = self.top().find(&|key, item| {
            let spans = [key.and_then(|key| key.span()), item.span()];
            spans.iter().flatten().any(|span| Some(span.start) == start)
        });
        let (location, message) = (location.unwrap_or_else(|| self.top()), error.message());
        let rest = |marker| message.rsplit(marker).next().unwrap_or_default();
        match message.split(' ').next() {
            Some("unknown") => location.unknown_key(&rest("one of ").replace('`', "")),
            Some("missing") => {
                let key = rest("field ").trim_matches('`');
                location.error(format!("the key {key} is missing"))
            }
            Some("invalid" | "expected") => location.must_be(match rest("expected ") {
                "a boolean" => "true or false",
                "a map" => "a table",
                expected => expected,
            }),
            _ => location.error(message),
        }
    }
}
