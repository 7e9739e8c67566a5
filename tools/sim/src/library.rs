// SPDX-License-Identifier: GPL-2.0

//! The programs that a file describes.

use anyhow::{anyhow, ensure, Result};
use corral_io::escape::quoted;
use std::collections::BTreeMap;

/// Each program takes a kilobyte while it is read, however short its rows are.
const MAX_PROGRAMS: usize = 65_536;

/// The rows that a reader has collected for the program `name`, which may be a new one.
pub(crate) fn rows_of<'a, T: Default>(
    programs: &'a mut BTreeMap<String, T>,
    name: &str,
) -> Result<&'a mut T> {
    ensure!(
        programs.len() < MAX_PROGRAMS || programs.contains_key(name),
        "a file has at most {MAX_PROGRAMS} programs"
    );
    Ok(programs.entry(name.into()).or_default())
}

/// A description `T` of each program, by name. There is at least one.
#[derive(Debug)]
pub struct Library<T> {
    pub(crate) by_name: BTreeMap<String, T>,
    /// What a `T` is called in an error.
    pub(crate) noun: &'static str,
}

impl<T> Library<T> {
    /// The description of the program `name`.
    pub fn get(&self, name: &str) -> Result<&T> {
        self.by_name.get(name).ok_or_else(|| {
            let mut names = self.by_name.keys();
            let similar = names.find(|it| it.eq_ignore_ascii_case(name));
            let hint = similar.map_or(String::new(), |it| format!(", but {} has", quoted(it)));
            anyhow!("{} has no {}{hint}", quoted(name), self.noun)
        })
    }

    /// Whether there is a program `name`.
    pub fn contains(&self, name: &str) -> bool {
        self.by_name.contains_key(name)
    }

    /// Every program, in order of name.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &T)> + Clone {
        self.by_name.iter().map(|(name, it)| (name.as_str(), it))
    }
}
