// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Core groups: the machine's CPUs, divided by what they share.

use crate::{Cpu, CpuSet, List, Result};

/// The class of a core. On a machine with one class, every core is big.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CoreType {
    /// The fastest class.
    #[default]
    Big,
    /// Any slower class.
    Small,
}

/// What the CPUs of a group have in common.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum GroupBy {
    /// The last-level cache and the node.
    #[default]
    Auto,
    /// The last-level cache.
    Llc,
    /// The NUMA node.
    Numa,
    /// The package.
    Socket,
    /// The class of core.
    CoreType,
}

impl GroupBy {
    /// Every choice.
    pub const ALL: [Self; 5] = [
        Self::Auto,
        Self::Llc,
        Self::Numa,
        Self::Socket,
        Self::CoreType,
    ];
    /// Their names in sysfs.
    pub const NAMES: [&'static str; 5] = ["auto", "llc", "numa", "socket", "core_type"];

    fn joins(self, one: &Location, other: &Location) -> bool {
        match self {
            Self::Auto => one.cache == other.cache && one.node == other.node,
            Self::Llc => one.cache == other.cache,
            Self::Numa => one.node == other.node,
            Self::Socket => one.socket == other.socket,
            Self::CoreType => one.core_type == other.core_type,
        }
    }
}

/// A NUMA node.
#[derive(Debug, Default)]
pub struct Node {
    /// Linux's number for it.
    pub id: u32,
    /// Its part of [`crate::View::cpus`].
    pub cpus: CpuSet,
    /// How far its CPUs are from the memory of each of [`crate::View::nodes`], in that order. The
    /// unit is the firmware's, in which a node is 10 from itself.
    pub distances: List<u8>,
}

/// Where one or more CPUs are. Ids are sparse; `None` is unknown, or not the same for all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Location {
    /// The id of the last-level cache.
    pub cache: Option<u32>,
    /// The NUMA node.
    pub node: Option<u32>,
    /// The package.
    pub socket: Option<u32>,
    /// The class of core.
    pub core_type: Option<CoreType>,
}

impl Location {
    fn narrow_to_common(&mut self, other: &Self) {
        self.cache = self.cache.filter(|&id| Some(id) == other.cache);
        self.node = self.node.filter(|&id| Some(id) == other.node);
        self.socket = self.socket.filter(|&id| Some(id) == other.socket);
        self.core_type = self.core_type.filter(|&kind| Some(kind) == other.core_type);
    }
}

/// The number of a group, as under `groups/` in sysfs. It holds until the topology changes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct GroupId(pub u32);

/// CPUs that share a cache, node, socket or core type.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Group {
    /// Counts from 0 in the order of each group's first CPU.
    pub id: GroupId,
    /// Never empty.
    pub cpus: CpuSet,
    /// What all of its CPUs share.
    pub location: Location,
    /// The size of its last-level cache, or of the smallest if it has several, if the processor says.
    pub cache_bytes: Option<u64>,
    /// The cache that each of its CPUs has to itself, at least, if the processor says.
    pub private_bytes: Option<u64>,
}

/// Divides `cpus` into groups. CPUs whose id is unknown form one group. No cache has a size yet.
pub fn group(cpus: impl IntoIterator<Item = (Cpu, Location)>, by: GroupBy) -> Result<List<Group>> {
    let mut groups = List::<Group>::new();
    for (cpu, location) in cpus {
        match groups
            .iter_mut()
            .find(|group| by.joins(&group.location, &location))
        {
            Some(group) => {
                group.cpus.insert(cpu);
                group.location.narrow_to_common(&location);
            }
            None => groups.push(Group {
                id: GroupId(groups.len() as u32),
                cpus: CpuSet::from_iter([cpu]),
                location,
                cache_bytes: None,
                private_bytes: None,
            })?,
        }
    }
    Ok(groups)
}
