// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Names and paths that a view takes from the kernel.

use crate::{List, Result};
use core::fmt::{self, Write};

/// A command name or a cgroup's path. Its owner chooses the bytes, so they need not be UTF-8.
///
/// It compares equal to a `str` with the same bytes, and prints with all but printable ASCII
/// escaped.
#[derive(Default)]
pub struct Name(pub(crate) List<u8>);

impl Name {
    /// A copy of `bytes`.
    pub fn new(bytes: impl AsRef<[u8]>) -> Result<Self> {
        List::collect(bytes.as_ref().iter().copied()).map(Self)
    }

    /// Its bytes.
    pub fn bytes(&self) -> &[u8] {
        &self.0
    }
}

impl PartialEq for Name {
    fn eq(&self, other: &Self) -> bool {
        self.bytes() == other.bytes()
    }
}

impl PartialEq<&str> for Name {
    fn eq(&self, other: &&str) -> bool {
        self.bytes() == other.as_bytes()
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut escaped = self.bytes().escape_ascii();
        escaped.try_for_each(|byte| f.write_char(byte.into()))
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{self}\"")
    }
}
