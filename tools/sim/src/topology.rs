// SPDX-License-Identifier: GPL-2.0

//! The groups and NUMA nodes of a simulated machine.

use corral_policy::{topology::Location, CoreType, Cpu, Group, GroupId, List, Node, Result, View};

/// A view of `count` groups of `size` consecutive big CPUs, with no applications yet. Each group
/// has a cache, node and socket of its own, at the distances that a two-socket server reports.
pub(crate) fn uniform_view(count: u32, size: u32) -> Result<View> {
    let mut view = View::default();
    for id in 0..count {
        let cpus = (id * size..(id + 1) * size).filter_map(Cpu::new).collect();
        view.cpus |= cpus;
        view.groups.push(Group {
            id: GroupId(id),
            cpus,
            location: Location {
                cache: Some(id),
                node: Some(id),
                socket: Some(id),
                core_type: Some(CoreType::Big),
            },
            cache_bytes: None,
            private_bytes: None,
        })?;
        let distances = List::collect((0..count).map(|other| if other == id { 10 } else { 21 }))?;
        view.nodes.push(Node {
            id,
            cpus,
            distances,
        })?;
    }
    view.big_cpus = view.cpus;
    Ok(view)
}
