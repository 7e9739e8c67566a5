// SPDX-License-Identifier: GPL-2.0

//! A value of a TOML file, with its key and its line.

use anyhow::{anyhow, Error, Result};
use corral_io::escape::{printable, quoted};
use corral_policy::parameters::Kind;
use std::{
    fmt::{self, Display},
    sync::Arc,
};

/// A line of a file. It prints as `FILE:LINE`.
#[derive(Clone, Debug, PartialEq)]
pub struct Place {
    pub(super) file: Arc<str>,
    pub line: usize,
}

impl Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

impl Place {
    pub fn error(&self, reason: impl Display) -> Error {
        anyhow!("{self}: {reason:#}")
    }

    /// Puts this place before the error of `result`.
    pub fn blame<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|error| self.error(error))
    }
}

#[derive(Clone, Debug)]
pub enum Value {
    Text(String),
    Integer(i64),
    Float(f64),
    Flag(bool),
    Date,
    /// Its entries have the key of the list.
    List(Vec<Entry>),
    /// In the order of the file.
    Table(Vec<Entry>),
}

#[derive(Clone, Debug)]
pub struct Entry {
    /// As the user wrote it, so not yet fit to print. Empty for the top table.
    pub key: String,
    pub place: Place,
    pub value: Value,
}

impl Entry {
    /// Says that this should have been `wanted`, such as "a string".
    pub fn mistyped(&self, wanted: &str) -> Error {
        let found = match self.value {
            Value::Text(_) => "a string",
            Value::Integer(_) => "a whole number",
            Value::Float(_) => "a fraction",
            Value::Flag(_) => "true or false",
            Value::Date => "a date",
            Value::List(_) => "a list",
            Value::Table(_) => "a table",
        };
        let key = printable(&self.key);
        (self.place).error(format!("{key:.60} must be {wanted}, not {found}"))
    }

    pub fn text(&self) -> Result<&str> {
        match &self.value {
            Value::Text(text) => Ok(text),
            _ => Err(self.mistyped("a string")),
        }
    }

    pub fn integer(&self) -> Result<i64> {
        match self.value {
            Value::Integer(number) => Ok(number),
            _ => Err(self.mistyped("a whole number")),
        }
    }

    pub fn number(&self) -> Result<f64> {
        match self.value {
            Value::Integer(number) => Ok(number as f64),
            Value::Float(number) => Ok(number),
            _ => Err(self.mistyped("a number")),
        }
    }

    pub fn flag(&self) -> Result<bool> {
        match self.value {
            Value::Flag(flag) => Ok(flag),
            _ => Err(self.mistyped("true or false")),
        }
    }

    /// The value as it is written to sysfs, where true is 1.
    pub fn sysfs_text(&self) -> Result<String> {
        match &self.value {
            Value::Text(text) => Ok(text.clone()),
            Value::Integer(number) => Ok(number.to_string()),
            Value::Flag(flag) => Ok(u8::from(*flag).to_string()),
            _ => Err(self.mistyped("a whole number, a string, true or false")),
        }
    }

    /// The same, if it is a value of `kind`.
    pub fn of_kind(&self, kind: Kind) -> Result<String> {
        let wanted = match kind {
            Kind::Flag => "true or false".into(),
            _ => kind.to_string(),
        };
        let text = match (&self.value, kind) {
            (Value::Text(_) | Value::Integer(_), _) | (Value::Flag(_), Kind::Flag) => {
                self.sysfs_text()?
            }
            _ => return Err(self.mistyped(&wanted)),
        };
        match kind.parse(&text) {
            Ok(_) => Ok(text),
            Err(_) => {
                let (key, text) = (printable(&self.key), quoted(&text));
                Err(self
                    .place
                    .error(format!("{key} must be {wanted}, not {text}")))
            }
        }
    }

    pub fn list(&self) -> Result<&[Self]> {
        match &self.value {
            Value::List(entries) => Ok(entries),
            _ => Err(self.mistyped("a list")),
        }
    }

    /// The entries of a list, or else this one alone.
    pub fn one_or_many(&self) -> &[Self] {
        self.list().unwrap_or(std::slice::from_ref(self))
    }

    pub fn table(&self) -> Result<&[Self]> {
        match &self.value {
            Value::Table(entries) => Ok(entries),
            _ => Err(self.mistyped("a table")),
        }
    }

    /// The entry `key`, if this is a table that has it.
    pub fn get(&self, key: &str) -> Option<&Self> {
        self.table().ok()?.iter().find(|entry| entry.key == key)
    }

    pub fn require(&self, key: &str) -> Result<&Self> {
        self.table()?;
        (self.get(key)).ok_or_else(|| self.place.error(format!("the key {key} is missing")))
    }

    /// Refuses anything but a table with some of these `keys`.
    pub fn allow_only(&self, keys: &[&str]) -> Result<()> {
        match self.table()?.iter().find(|it| !keys.contains(&&*it.key)) {
            None => Ok(()),
            Some(stranger) => Err(stranger.place.error(format!(
                "unknown key {}; the keys here are: {}",
                quoted(&stranger.key),
                keys.join(", ")
            ))),
        }
    }
}
