// SPDX-License-Identifier: GPL-2.0

//! The rules that say which processes are managed.

use crate::sysfs;
use std::{fmt, io};

/// The kinds of rule. Each is named as the file that adds a rule of its kind.
pub const KINDS: [&str; 3] = ["attach", "borrow", "exclude"];

/// The kernel's limit on the rules that name cgroups.
pub const MAX_PATH_RULES: usize = 1024;

/// A line of `rules`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Rule {
    /// One of [`KINDS`].
    pub kind: &'static str,
    /// A cgroup's path or a pid.
    pub subject: String,
}

impl Rule {
    pub fn new(kind: &'static str, subject: impl Into<String>) -> Self {
        let subject = subject.into();
        Self { kind, subject }
    }

    pub fn parse(line: &str) -> Option<Self> {
        let (word, subject) = line.split_once(' ')?;
        let kind = KINDS.into_iter().find(|&kind| kind == word)?;
        Some(Self::new(kind, subject))
    }

    pub fn is_exclusion(&self) -> bool {
        self.kind == "exclude"
    }

    /// The rule that gives the same subject the other role, of lender and borrower. The kernel
    /// keeps only the later of the two.
    pub fn opposite(&self) -> Option<Self> {
        match self.kind {
            "attach" => Some(Self::new("borrow", &self.subject)),
            "borrow" => Some(Self::new("attach", &self.subject)),
            _ => None,
        }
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

/// The rules in force that name cgroups.
pub fn paths() -> io::Result<Vec<Rule>> {
    let is_path = |rule: &Rule| rule.subject.starts_with('/');
    Ok(all()?.into_iter().filter(is_path).collect())
}
