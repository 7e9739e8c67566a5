// SPDX-License-Identifier: GPL-2.0

//! The programs that a file describes.

use anyhow::{anyhow, Result};
use corral_io::escape::quoted;
use std::collections::BTreeMap;

/// A description `T` of each program, by name. There is at least one.
#[derive(Debug)]
pub struct ProgramMap<T> {
    pub(crate) by_name: BTreeMap<String, T>,
    /// What a `T` is called in an error.
    pub(crate) noun: &'static str,
}

impl<T> ProgramMap<T> {
    /// The description of the program `name`.
    pub fn get(&self, name: &str) -> Result<&T> {
        self.by_name.get(name).ok_or_else(|| {
            let mut names = self.by_name.keys();
            let similar = names.find(|other| other.eq_ignore_ascii_case(name));
            let hint = similar.map(|other| format!(", but {} has", quoted(other)));
            let (name, noun) = (quoted(name), self.noun);
            anyhow!("{name} has no {noun}{}", hint.unwrap_or_default())
        })
    }

    /// Whether there is a program `name`.
    pub fn contains(&self, name: &str) -> bool {
        self.by_name.contains_key(name)
    }

    /// Every program, in order of name.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &T)> + Clone {
        self.by_name.iter().map(|(name, value)| (&**name, value))
    }
}
