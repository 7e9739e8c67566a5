// SPDX-License-Identifier: GPL-2.0

//! The rules that say which processes are managed.

use crate::sysfs;
use std::{fmt, io};

/// Each is named as the file that adds a rule of its kind.
pub const KINDS: [&str; 3] = ["attach", "borrow", "exclude"];

/// The kernel's limit on the rules that name cgroups.
pub const MAX_PATH_RULES: usize = 1024;

/// A line of `rules`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rule {
    /// One of [`KINDS`].
    pub kind: &'static str,
    /// A cgroup's path or a pid.
    pub subject: String,
}

impl Rule {
    pub fn parse(line: &str) -> Option<Self> {
        let (word, subject) = line.split_once(' ')?;
        Some(Self {
            kind: KINDS.into_iter().find(|&kind| kind == word)?,
            subject: subject.into(),
        })
    }

    pub fn is_path(&self) -> bool {
        self.subject.starts_with('/')
    }

    pub fn is_exclusion(&self) -> bool {
        self.kind == "exclude"
    }

    /// Whether one makes a lender and the other a borrower of the same subject. The kernel keeps
    /// only the later of two such rules.
    pub fn contradicts(&self, other: &Self) -> bool {
        self.subject == other.subject
            && self.kind != other.kind
            && !self.is_exclusion()
            && !other.is_exclusion()
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.subject)
    }
}

/// The rules in force, those for cgroups first. Reading them takes privilege.
pub fn all() -> io::Result<Vec<Rule>> {
    let text = sysfs::read_verbatim("rules")?;
    Ok(text.lines().filter_map(Rule::parse).collect())
}

/// Those of them that name cgroups.
pub fn paths() -> io::Result<Vec<Rule>> {
    Ok(all()?.into_iter().filter(Rule::is_path).collect())
}
