// SPDX-License-Identifier: GPL-2.0

//! Rules that name a cgroup v2 by its path.

use crate::refusal::{refusal, Outcome, Quoted};
use core::fmt;
use kernel::prelude::*;
use kernel_ext::compat::ENAMETOOLONG;

const LONGEST_PATH: usize = 1023;
const MOUNT_POINT: &str = "/sys/fs/cgroup";

/// `/a/b`, which is one application, or `/a/*`, where each child of `/a` is one.
#[derive(PartialEq)]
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
    pub(crate) fn parse(text: &str) -> Outcome<Self> {
        let path = Quoted(text);
        if text.len() > LONGEST_PATH {
            return Err(refusal!(
                ENAMETOOLONG,
                "{path} is longer than {LONGEST_PATH} bytes"
            ));
        } else if text.starts_with(MOUNT_POINT) {
            return Err(refusal!(EINVAL, "write {path} without {MOUNT_POINT}"));
        }
        let parent = text.trim_end_matches('/').strip_suffix("/*");
        let mut prefix = KVec::new();
        for component in components(parent.unwrap_or(text).as_bytes()) {
            if matches!(component, b"." | b"..") {
                return Err(refusal!(EINVAL, "{path} has a . or .. component"));
            } else if component.contains(&b'*') {
                return Err(refusal!(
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

    /// If the rule covers the cgroup at `path`, the depth of the ancestor that is the application.
    pub(super) fn depth_in(&self, path: &[u8]) -> Option<usize> {
        let below = path.strip_prefix(self.prefix.as_slice())?;
        let covered = match components(below).next() {
            Some(_) => below.starts_with(b"/"),
            None => !self.each_child,
        };
        covered.then(|| components(&self.prefix).count() + usize::from(self.each_child))
    }
}

/// The path of the ancestor of `path` at `depth`.
pub(super) fn ancestor(path: &[u8], depth: usize) -> &[u8] {
    let length: usize = components(path).take(depth).map(|it| it.len() + 1).sum();
    path.get(..length.max(1)).unwrap_or(path)
}

impl fmt::Display for PathRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let prefix = core::str::from_utf8(&self.prefix).map_err(|_| fmt::Error)?;
        match (prefix, self.each_child) {
            (_, true) => write!(f, "{prefix}/*"),
            ("", false) => f.write_str("/"),
            (_, false) => f.write_str(prefix),
        }
    }
}
