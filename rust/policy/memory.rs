// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Where an application's memory is.

/// The memory of the process that has an application's busiest thread.
///
/// It is the default on a machine with one NUMA node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Memory {
    /// The id of the node that has most of it. `None` if that is unknown, or if it is spread.
    ///
    /// This is the node that it is bound to, or else the one that NUMA balancing has found, or else
    /// the one on which it ran while it last doubled in size.
    pub node: Option<u32>,
    /// Whether it stays behind when the threads go to another node. It does if NUMA balancing is
    /// off, if a memory policy or a cpuset restricts it, and if it has hugetlb pages.
    pub is_fixed: bool,
}
