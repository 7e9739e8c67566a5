// SPDX-License-Identifier: GPL-2.0

//! Rules that name a cgroup v2 by its path.

use crate::error::{error_msg, MsgResult, Quoted};
use core::{fmt, iter};
use kernel::{prelude::*, str::CString, sync::rcu, task::Task};
use kernel_ext::{
    cgroup::{self, Cgroup},
    compat::ENAMETOOLONG,
    worker,
};

const MAX_PATH_BYTES: usize = 1023;
const MOUNT_POINT: &str = "/sys/fs/cgroup";

/// `/a/b`, which is one application, or `/a/*`, where each child of `/a` is one.
pub(crate) struct PathRule {
    /// Each component after a slash, so empty for the root. Valid UTF-8.
    prefix: KVec<u8>,
    each_child: bool,
}

fn components(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    path.split(|&byte| byte == b'/')
        .filter(|component| !component.is_empty())
}

impl PathRule {
    /// Reads a path that starts with a slash.
    pub(crate) fn parse(text: &str) -> MsgResult<Self> {
        let path = Quoted(text);
        if text.len() > MAX_PATH_BYTES {
            return Err(error_msg!(
                ENAMETOOLONG,
                "{path} is longer than {MAX_PATH_BYTES} bytes"
            ));
        } else if text.starts_with(MOUNT_POINT) {
            return Err(error_msg!(EINVAL, "write {path} without {MOUNT_POINT}"));
        }
        let parent = text.trim_end_matches('/').strip_suffix("/*");
        let mut prefix = KVec::new();
        for component in components(parent.unwrap_or(text).as_bytes()) {
            if matches!(component, b"." | b"..") {
                return Err(error_msg!(EINVAL, "{path} has a . or .. component"));
            } else if component.contains(&b'*') {
                return Err(error_msg!(
                    EINVAL,
                    "{path} may have * only as its whole last component"
                ));
            }
            prefix.push(b'/', GFP_KERNEL)?;
            prefix.extend_from_slice(component, GFP_KERNEL)?;
        }
        Ok(Self {
            prefix,
            each_child: parent.is_some(),
        })
    }

    /// The key by which rules are sorted.
    pub(super) fn key(&self) -> (&[u8], bool) {
        (&self.prefix, self.each_child)
    }

    /// The path of the subtree that it concerns.
    pub(crate) fn subtree(&self) -> Result<SubtreePath> {
        Ok(SubtreePath {
            path: CString::try_from_fmt(format_args!("{}/", self.prefix_text()))?,
            depth: components(&self.prefix).count(),
        })
    }

    fn prefix_text(&self) -> &str {
        core::str::from_utf8(&self.prefix).unwrap_or_default()
    }
}

pub(crate) struct SubtreePath {
    path: CString,
    depth: usize,
}

impl SubtreePath {
    /// Finds the cgroup, if any task is in or below it.
    pub(crate) fn find(&self) -> Option<Subtree> {
        // A worker is in the initial cgroup namespace, as the paths of rules are.
        let id = worker::run(|| cgroup::find_populated(&self.path).ok_or(ENOENT)).ok()?;
        let depth = self.depth;
        Some(Subtree { id, depth })
    }
}

/// A cgroup and all below it.
pub(crate) struct Subtree {
    id: u64,
    depth: usize,
}

impl Subtree {
    pub(crate) fn contains(&self, task: &Task) -> bool {
        Cgroup::of(task, &rcu::read_lock()).ancestor_id(self.depth) == Some(self.id)
    }
}

/// The paths of the root, which is empty, of each further ancestor of `path`, and of `path` itself.
pub(super) fn ancestors(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    let lengths = components(path).scan(0, |length, component| {
        *length += component.len() + 1;
        Some(*length)
    });
    Iterator::chain(iter::once(0), lengths).filter_map(|length| path.get(..length))
}

impl fmt::Display for PathRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let prefix = self.prefix_text();
        match (prefix, self.each_child) {
            (_, true) => write!(f, "{prefix}/*"),
            ("", false) => f.write_str("/"),
            (_, false) => f.write_str(prefix),
        }
    }
}
