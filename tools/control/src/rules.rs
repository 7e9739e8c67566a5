// SPDX-License-Identifier: GPL-2.0

//! The rules that say which processes are managed.

use crate::sysfs;
use std::io;

/// Each is named as the file that adds a rule of its kind.
pub const KINDS: [&str; 2] = ["attach", "exclude"];

/// A line of `rules`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rule {
    /// One of [`KINDS`].
    pub kind: &'static str,
    /// A cgroup's path or a pid.
    pub subject: String,
}

impl Rule {
    pub fn is_path(&self) -> bool {
        self.subject.starts_with('/')
    }
}

/// As many rules as the kernel has room to list, the paths first.
#[derive(Debug)]
pub struct Listing {
    pub rules: Vec<Rule>,
    is_cut: bool,
}

impl Listing {
    /// Only root may.
    pub fn read() -> io::Result<Self> {
        Ok(Self::parse(&sysfs::read_verbatim("rules")?))
    }

    fn parse(text: &str) -> Self {
        let rules = text.lines().filter_map(|line| {
            let (word, subject) = line.split_once(' ')?;
            Some(Rule {
                kind: KINDS.into_iter().find(|&kind| kind == word)?,
                subject: subject.into(),
            })
        });
        Self {
            rules: rules.collect(),
            is_cut: text.lines().any(|line| line.starts_with('#')),
        }
    }

    pub fn is_whole(&self) -> bool {
        !self.is_cut
    }

    pub fn has_all_paths(&self) -> bool {
        !self.is_cut || !self.rules.iter().all(Rule::is_path)
    }

    pub fn paths(&self) -> impl Iterator<Item = &Rule> {
        self.rules.iter().filter(|rule| rule.is_path())
    }

    /// The rules that name `subject`.
    pub fn of<'a>(&'a self, subject: &'a str) -> impl Iterator<Item = &'a Rule> {
        self.rules.iter().filter(move |it| it.subject == subject)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_that_is_cut_among_the_pids_has_all_paths() {
        let listing = Listing::parse("exclude /a b\nattach 7\n# 3 more\n");
        assert_eq!(
            Vec::from_iter(listing.paths().map(|it| &it.subject)),
            ["/a b"]
        );
        assert!(listing.has_all_paths() && !listing.is_whole());
        assert!(!Listing::parse("attach /a\n# 3 more\n").has_all_paths());
    }
}
