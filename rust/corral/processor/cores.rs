// SPDX-License-Identifier: GPL-2.0

//! Which cores are big, small and slow.

use super::leaves::{bit, Leaves, Vendor, Zen, EXTENDED};
use corral_policy::{Cpu, CpuSet};

/// What a core is built for, the fastest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Design {
    /// Intel's P-cores, and AMD's classic ones.
    Performance,
    /// Intel's E-cores, and AMD's dense ones.
    Efficiency,
    /// AMD's low-power cores. Intel calls its own efficient, and leaves them outside the L3.
    LowPower,
}

/// The raw events for the issue slots that a core's front end and back end waste.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StallEvents {
    /// The front end's.
    pub frontend: u64,
    /// The back end's.
    pub backend: u64,
}

/// `de_no_dispatch_per_slot`. From Zen 2 on, perf has no generic event for the back end.
const ZEN4_STALLS: StallEvents = StallEvents {
    frontend: 0x1_0000_01a0,
    backend: 0x1_0000_1ea0,
};

/// What CPUID says about the core that it runs on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Core {
    /// `None` if the processor does not say.
    pub design: Option<Design>,
    /// The size of its L3, if it has one. The L3s of one processor may differ.
    pub cache_bytes: Option<u64>,
    /// Its part of its L2.
    pub private_bytes: Option<u64>,
    /// `None` where perf's generic events have to do.
    pub stall_events: Option<StallEvents>,
    /// Its row in Thread Director's table.
    pub table_row: u16,
}

impl Core {
    /// Asks `cpuid`, which takes a leaf and a subleaf.
    pub fn decode(cpuid: &dyn Fn(u32, u32) -> [u32; 4]) -> Self {
        let leaves = Leaves::new(cpuid);
        let (design, stall_events) = match leaves.vendor {
            Vendor::Intel => intel(leaves.get(0x1a, 0)[0]).unzip(),
            _ => (
                amd(leaves.get(EXTENDED + 0x26, 0)),
                (leaves.zen() >= Some(Zen::Four)).then_some(ZEN4_STALLS),
            ),
        };
        Self {
            design,
            cache_bytes: leaves.l3_bytes(),
            private_bytes: leaves.private_bytes(),
            stall_events,
            table_row: (leaves.get(6, 0)[3] >> 16) as u16,
        }
    }
}

fn intel(eax: u32) -> Option<(Design, StallEvents)> {
    const ATOM: u32 = 0x20;
    const CORE: u32 = 0x40;
    /// From this generation on, E-cores have the codes of P-cores.
    const SKYMONT: u32 = 3;

    let events = |frontend, backend| StallEvents { frontend, backend };
    match (eax >> 24, eax & 0xff_ffff) {
        (CORE, _) => Some((Design::Performance, events(0x019c, 0x02a4))),
        (ATOM, SKYMONT..) => Some((Design::Efficiency, events(0x019c, 0x02a4))),
        (ATOM, _) => Some((Design::Efficiency, events(0x0071, 0x0074))),
        _ => None,
    }
}

fn amd([eax, ebx, ..]: [u32; 4]) -> Option<Design> {
    let designs = [Design::Performance, Design::Efficiency, Design::LowPower];
    let is_heterogeneous = bit(eax, 30);
    let design = designs.get((ebx >> 28) as usize).copied();
    design.filter(|_| is_heterogeneous)
}

/// All that decides the kind of one CPU.
#[derive(Clone, Copy, Debug)]
pub struct Traits {
    /// The CPU.
    pub cpu: Cpu,
    /// What CPUID says there.
    pub core: Core,
    /// Its speed as the scheduler sees it.
    pub capacity: u32,
}

/// CPUs by kind. Those that are neither big nor slow are small.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Kinds {
    /// The fastest kind that there is.
    pub big: CpuSet,
    /// Those of the others that are low-power cores, or slower than the rest of them.
    pub slow: CpuSet,
    /// Those that have no L3 though others have one.
    pub outside_l3: CpuSet,
}

/// Favoured cores are a few percent faster than their peers, which makes no kind of its own.
fn is_clearly_below(capacity: u32, other: u32) -> bool {
    u64::from(capacity) * 8 < u64::from(other) * 7
}

impl Kinds {
    /// Goes by CPUID, and by capacity among the cores that CPUID does not tell apart.
    pub fn of(cpus: &[Traits]) -> Self {
        let those = |wanted: &dyn Fn(&Traits) -> bool| -> CpuSet {
            let matching = cpus.iter().filter(|traits| wanted(traits));
            matching.map(|traits| traits.cpu).collect()
        };
        let capacities = |set: CpuSet| {
            let members = cpus.iter().filter(move |traits| set.contains(traits.cpu));
            members.map(|traits| traits.capacity)
        };
        let has_l3 = cpus.iter().any(|traits| traits.core.cache_bytes.is_some());
        let outside_l3 = those(&|traits| has_l3 && traits.core.cache_bytes.is_none());
        let design = |traits: &Traits| match traits.core.design {
            Some(Design::Efficiency) if outside_l3.contains(traits.cpu) => Design::LowPower,
            design => design.unwrap_or(Design::Performance),
        };

        let (all, best) = (those(&|_| true), cpus.iter().map(design).min());
        let mut big = those(&|traits| Some(design(traits)) == best);
        if big == all {
            let most = capacities(all).max().unwrap_or(0);
            big = those(&|traits| !is_clearly_below(traits.capacity, most));
        }

        let rest = all.without(big);
        let least = capacities(rest).min().unwrap_or(0);
        let has_two_speeds = capacities(rest).any(|capacity| is_clearly_below(least, capacity));
        let is_slowest =
            |traits: &Traits| has_two_speeds && !is_clearly_below(least, traits.capacity);
        Self {
            big,
            slow: rest & those(&|traits| design(traits) == Design::LowPower || is_slowest(traits)),
            outside_l3,
        }
    }
}
