// SPDX-License-Identifier: GPL-2.0

//! Kinds of core and Thread Director's table, on the shapes of real processors.
//!
//! The words of CPUID are put together from its documented fields, and the capacities are examples.

use corral::{
    policy::{Cpu, CpuSet, List, Siblings},
    processor::*,
};
use kernel::prelude::*;

type Leaf = ((u32, u32), [u32; 4]);

const INTEL: Leaf = ((0, 0), [0x20, u32::from_le_bytes(*b"Genu"), 0, 0]);
const AMD: Leaf = ((0, 0), [0x10, u32::from_le_bytes(*b"Auth"), 0, 0]);
const EXTENDED: Leaf = ((0x8000_0000, 0), [0x8000_0028, 0, 0, 0]);
const GOLDEN_COVE: u32 = 0x4000_0001;
const GRACEMONT: u32 = 0x2000_0001;
const CRESTMONT: u32 = 0x2000_0002;
const SKYMONT: u32 = 0x2000_0003;

fn cpuid(leaves: &[Leaf]) -> impl Fn(u32, u32) -> [u32; 4] + '_ {
    |leaf, subleaf| {
        let found = leaves.iter().find(|answer| answer.0 == (leaf, subleaf));
        found.map_or([0; 4], |answer| answer.1)
    }
}

fn intel(model: u32, last_cache_level: u32) -> Core {
    let cache = ((4, 0), [3 | last_cache_level << 5, 0, 0, 0]);
    Core::decode(&cpuid(&[INTEL, cache, ((0x1a, 0), [model, 0, 0, 0])]))
}

fn amd(is_heterogeneous: bool, kind: u32) -> Core {
    let words = [u32::from(is_heterogeneous) << 30, kind << 28, 0, 0];
    Core::decode(&cpuid(&[AMD, EXTENDED, ((0x8000_0026, 0), words)]))
}

fn set(list: &str) -> CpuSet {
    CpuSet::parse(list).unwrap_or(CpuSet::ALL)
}

/// Whether CPUs with those cores and capacities are `big`, `slow` and outside the L3 as listed.
fn are(shape: &[(&str, Core, u32)], [big, slow, outside_l3]: [&str; 3]) -> bool {
    let mut cpus = List::new();
    for &(list, core, capacity) in shape {
        for cpu in set(list).iter() {
            if cpus
                .push(Traits {
                    cpu,
                    core,
                    capacity,
                })
                .is_err()
            {
                return false;
            }
        }
    }
    let kinds = Kinds::of(&cpus);
    (kinds.big, kinds.slow, kinds.outside_l3) == (set(big), set(slow), set(outside_l3))
}

fn layout(eax: u32, classes: u32, edx: u32) -> Result<TableLayout, &'static str> {
    TableLayout::decode(&cpuid(&[INTEL, ((6, 0), [eax, 0, classes << 8, edx])]))
}

#[kunit_tests(corral_cores)]
mod tests {
    use super::*;

    #[test]
    fn intels_kinds() {
        let (p, e, low) = (
            intel(GOLDEN_COVE, 3),
            intel(GRACEMONT, 3),
            intel(CRESTMONT, 2),
        );
        // Core i9-12900K, Core Ultra 7 155H, and Lunar Lake, whose E-cores are all outside the L3.
        assert!(are(
            &[("0-15", p, 1024), ("16-23", e, 1024)],
            ["0-15", "", ""]
        ));
        let meteor_lake = [("0-11", p, 1024), ("12-19", e, 1024), ("20-21", low, 1024)];
        assert!(are(&meteor_lake, ["0-11", "20-21", "20-21"]));
        let lunar_lake = [("0-1", p, 1005), ("2-3", p, 1024), ("4-7", low, 676)];
        assert!(are(&lunar_lake, ["0-3", "4-7", "4-7"]));
        // Without P-cores, and without any L3.
        assert!(are(&[("0-3", e, 1024)], ["0-3", "", ""]));
        assert!(are(&meteor_lake[1..], ["12-19", "20-21", "20-21"]));
        assert!(are(&[("0-3", low, 1024)], ["0-3", "", ""]));
    }

    #[test]
    fn amds_kinds() {
        let [classic, dense, low] = [0, 1, 2].map(|kind| amd(true, kind));
        // Ryzen AI 9 HX 370, whose sibling threads are numbered last.
        let strix = [("0-3,12-15", classic, 1024), ("4-11,16-23", dense, 1024)];
        assert!(are(&strix, ["0-3,12-15", "", ""]));
        let three = [("0", classic, 1024), ("1", dense, 1024), ("2", low, 1024)];
        assert!(are(&three, ["0", "2", ""]));
        assert_eq!(amd(false, 1).design, None);
    }

    #[test]
    fn each_core_has_its_own_l3s_size() {
        let size = |vendor, leaf, ways: u32, sets: u32| {
            let l3 = ((leaf, 0), [3 << 5 | 3, (ways - 1) << 22 | 63, sets - 1, 0]);
            Core::decode(&cpuid(&[vendor, EXTENDED, l3])).cache_bytes
        };
        assert_eq!(size(INTEL, 4, 20, 28_672), Some(35 << 20));
        assert_eq!(size(AMD, 0x8000_001d, 16, 8192), Some(8 << 20));
        assert_eq!(intel(CRESTMONT, 2).cache_bytes, None);
        // Two hyperthreads share 1 MiB.
        let l2 = ((4, 0), [1 << 14 | 2 << 5 | 3, 15 << 22 | 63, 1023, 0]);
        let core = Core::decode(&cpuid(&[INTEL, EXTENDED, l2]));
        assert_eq!(core.private_bytes, Some(512 << 10));
    }

    #[test]
    fn capacity_decides_where_cpuid_does_not() {
        let any = Core::default();
        let three = [
            ("0", any, 1024),
            ("1", any, 980),
            ("2-5", any, 620),
            ("1023", any, 400),
        ];
        assert!(are(&three, ["0-1", "1023", ""]));
        assert!(are(&three[..3], ["0-1", "", ""]));
        assert!(are(&three[..2], ["0-1", "", ""]));
        assert!(are(&[], ["", "", ""]));
        let (p, e) = (intel(GOLDEN_COVE, 3), intel(GRACEMONT, 3));
        assert!(are(&[("0", e, 1024), ("1", p, 700)], ["1", "", ""]));
    }

    #[test]
    fn only_big_cores_have_siblings() {
        let threads = |cpu: Cpu| -> CpuSet {
            let number = cpu.number();
            let other = if number < 4 { number ^ 1 } else { number };
            [number, other].into_iter().filter_map(Cpu::new).collect()
        };
        let later = |cpus| Siblings::new(&cpus, threads).unwrap().later(&cpus);
        assert_eq!(later(set("0-7")), set("1,3"));
        assert_eq!(later(set("1-7")), set("3"));
    }

    #[test]
    fn stall_events_go_by_generation() {
        let codes = |core: Core| {
            core.stall_events
                .map(|events| (events.frontend, events.backend))
        };
        assert_eq!(codes(intel(GOLDEN_COVE, 3)), Some((0x019c, 0x02a4)));
        assert_eq!(codes(intel(CRESTMONT, 2)), Some((0x71, 0x74)));
        assert_eq!(codes(intel(SKYMONT, 3)), Some((0x019c, 0x02a4)));
        assert_eq!(codes(intel(0, 3)), None);
        let zen = |signature| Core::decode(&cpuid(&[AMD, ((1, 0), [signature, 0, 0, 0])]));
        assert_eq!(codes(zen(0x00a0_0f11)), None);
        assert_eq!(
            codes(zen(0x00b0_0f21)),
            Some((0x1_0000_01a0, 0x1_0000_1ea0))
        );
    }

    #[test]
    fn classes_must_fit_the_kernels_rows() {
        let (feedback, both) = (1 << 19, 1 << 19 | 1 << 23);
        let shape =
            layout(both, 4, 0x9_0103).map(|table| (table.classes, table.capabilities, table.bytes));
        assert_eq!(shape, Ok((4, 2, 8192)));
        assert!(layout(both, 8, 1).is_ok());
        assert!(layout(both, 5, 3).is_err());
        assert!(layout(both, 4, 2).is_err());
        assert!(layout(both, 0, 3).is_err());
        assert!(layout(feedback, 4, 3).is_err());
    }
}
