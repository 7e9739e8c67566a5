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

/// The rules that name cgroups.
#[derive(Debug, PartialEq)]
pub struct PathRules {
    pub listed: Vec<Rule>,
    /// False if there may be more than the kernel had room to list.
    pub is_complete: bool,
}

impl PathRules {
    /// Only root may.
    pub fn read() -> io::Result<Self> {
        Ok(Self::parse(&sysfs::read_verbatim("rules")?))
    }

    fn parse(text: &str) -> Self {
        let (mut listed, mut is_complete) = (Vec::new(), true);
        for (word, subject) in text.lines().filter_map(|line| line.split_once(' ')) {
            match KINDS.into_iter().find(|&kind| kind == word) {
                // The pids come after all paths.
                Some(_) if !subject.starts_with('/') => break,
                Some(kind) => listed.push(Rule {
                    kind,
                    subject: subject.into(),
                }),
                None => is_complete = false,
            }
        }
        Self {
            listed,
            is_complete,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_omitted_paths_make_the_list_incomplete() {
        let cut_in_pids = PathRules::parse("exclude /a b\nattach 7\n# 3 more\n");
        assert_eq!(cut_in_pids.listed.len(), 1);
        assert_eq!(cut_in_pids.listed[0].subject, "/a b");
        assert!(cut_in_pids.is_complete);
        assert!(!PathRules::parse("attach /a\n# 3 more\n").is_complete);
    }
}
