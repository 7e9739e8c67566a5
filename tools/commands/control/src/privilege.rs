// SPDX-License-Identifier: GPL-2.0

//! Whether this process may operate Corral.

use rustix::thread::{capabilities, CapabilitySet};
use std::{fs, os::unix::fs::MetadataExt};

/// `USER_NS_INIT_INO` of `linux/nsfs.h`.
const INITIAL_USER_NAMESPACE: u64 = 0xefff_fffd;

/// Whether this process has `CAP_SYS_ADMIN` in the initial user namespace, as the kernel demands.
pub fn is_privileged() -> bool {
    // A kernel without user namespaces has no such file.
    let namespace = fs::metadata("/proc/self/ns/user");
    let is_nested = namespace.is_ok_and(|file| file.ino() != INITIAL_USER_NAMESPACE);
    !is_nested
        && capabilities(None).is_ok_and(|sets| sets.effective.contains(CapabilitySet::SYS_ADMIN))
}
