// SPDX-License-Identifier: GPL-2.0

//! Decoding CPUID. The words of leaves 0x10.1 and 0xF.1 are from hwloc's dumps of real processors.

use corral::{policy::WayMask, processor::*};
use kernel::prelude::*;

const INTEL: u32 = u32::from_le_bytes(*b"Genu");
const AMD: u32 = u32::from_le_bytes(*b"Auth");

const BROADWELL: u32 = 0x0004_06f1;
const SKYLAKE: u32 = 0x0005_0654;
const CASCADE_LAKE: u32 = 0x0005_0657;
const ICE_LAKE: u32 = 0x0006_06a6;
const GRANITE_RAPIDS: u32 = 0x000a_06d1;

type Leaf = ((u32, u32), [u32; 4]);

fn decode(vendor: u32, more: &[Leaf]) -> Capabilities {
    decode_booted(vendor, more, b"", 1)
}

/// An Intel processor with all parts of RDT, and 96 KiB for each count of its monitors.
fn xeon(signature: u32, rmids: u32, command_line: &[u8], nodes: u32) -> Capabilities {
    let leaves = [
        ((1, 0), [signature, 0, 0, 0]),
        ((0xf, 1), [0, 96 << 10, rmids - 1, 7]),
        ((0x10, 0), [0, 10, 0, 0]),
        ((0x10, 1), [10, 0, 0, 15]),
        ((0x10, 3), [89, 0, 4, 7]),
    ];
    decode_booted(INTEL, &leaves, command_line, nodes)
}

/// Whether such a processor has masks, caps, occupancy and traffic.
fn parts(signature: u32, command_line: &[u8]) -> [bool; 4] {
    let found = xeon(signature, 144, command_line, 1);
    [
        found.allocation.is_ok(),
        found.throttling.is_ok(),
        found.monitoring.is_ok_and(|shape| shape.occupancy.is_ok()),
        found
            .monitoring
            .is_ok_and(|shape| shape.traffic_bits.is_ok()),
    ]
}

/// A processor with both facilities and the leaves in `more`, which come first.
fn decode_booted(vendor: u32, more: &[Leaf], command_line: &[u8], nodes: u32) -> Capabilities {
    let common = [
        ((0, 0), [0x20, vendor, 0, 0]),
        ((0x8000_0000, 0), [0x8000_0028, 0, 0, 0]),
        ((7, 0), [0, 1 << 12 | 1 << 15, 0, 0]),
        ((0xf, 0), [0, 0xff, 0, 2]),
        ((0x10, 0), [0, 2, 0, 0]),
    ];
    let cpuid = |leaf, subleaf| {
        let mut leaves = Iterator::chain(more.iter(), &common);
        leaves
            .find(|answer| answer.0 == (leaf, subleaf))
            .map_or([0; 4], |answer| answer.1)
    };
    Capabilities::decode(&cpuid, RdtOptions::default().with(command_line), nodes)
}

/// The ways, the classes and the bits of the traffic counters.
fn shape(vendor: u32, masks: [u32; 4], extra_bits: u32) -> Option<(u32, u32, u32)> {
    let found = decode(
        vendor,
        &[((0x10, 1), masks), ((0xf, 1), [extra_bits, 64, 0xff, 7])],
    );
    let allocation = found.allocation.ok()?;
    Some((
        allocation.ways,
        allocation.classes,
        found.monitoring.ok()?.traffic_bits.ok()?,
    ))
}

#[kunit_tests(corral_capabilities)]
mod tests {
    use super::*;

    #[test]
    fn real_processors() {
        // Xeon E5-2650L v4, Xeon Max 9460 and EPYC 9654.
        assert_eq!(shape(INTEL, [0x13, 0xc0000, 4, 0xf], 0), Some((20, 16, 24)));
        assert_eq!(shape(INTEL, [0xe, 0x6000, 4, 0xe], 8), Some((15, 15, 32)));
        assert_eq!(shape(AMD, [0xf, 0, 4, 0xf], 0x14), Some((16, 16, 44)));
        // Earlier EPYCs state no width.
        assert_eq!(shape(AMD, [0xf, 0, 4, 0xf], 0), Some((16, 16, 44)));
    }

    #[test]
    fn masks_have_a_shape() {
        let found = decode(INTEL, &[((0x10, 1), [0x13, 0xc0000, 4, 0xf])]);
        let expected = Allocation {
            ways: 20,
            classes: 16,
            shareable: WayMask(0xc0000),
            sparse_masks: false,
        };
        assert_eq!(found.allocation, Ok(expected));
    }

    #[test]
    fn throttles_have_their_vendors_unit() {
        let masks = ((0x10, 1), [10, 0, 0, 15]);
        let intel = |words| {
            decode(
                INTEL,
                &[masks, ((0x10, 0), [0, 10, 0, 0]), ((0x10, 3), words)],
            )
        };
        let delay = Throttling::Delay {
            classes: 8,
            step_percent: 10,
            per_thread: false,
        };
        assert_eq!(intel([89, 0, 4, 7]).throttling, Ok(delay));
        let newer = intel([89, 0, 5, 7]).throttling;
        assert!(matches!(newer, Ok(Throttling::Delay { per_thread, .. }) if per_thread));
        assert!(intel([89, 0, 0, 7]).throttling.is_err());

        let limits = ((0x8000_0020, 1), [11, 0, 0, 15]);
        let amd = decode(AMD, &[masks, limits, ((0x8000_0008, 0), [0, 1 << 6, 0, 0])]);
        assert_eq!(
            amd.throttling,
            Ok(Throttling::Absolute {
                classes: 16,
                unlimited: 2048
            })
        );
    }

    #[test]
    fn misses_are_those_of_the_l3_with_prefetches() {
        let events =
            |vendor, signature| decode(vendor, &[((1, 0), [signature, 0, 0, 0])]).cache_events;
        let misses = |signature| match events(AMD, signature) {
            CacheEvents::Raw { misses, .. } => misses,
            _ => &[],
        };
        assert_eq!(events(INTEL, SKYLAKE), CacheEvents::Generic);
        // Zen 1, Hygon's Dhyana, and Zen 2 to 5.
        assert_eq!(events(AMD, 0x0080_0f12), CacheEvents::Missing);
        assert_eq!(
            events(u32::from_le_bytes(*b"Hygo"), 0x0090_0f01),
            CacheEvents::Missing
        );
        assert_eq!(misses(0x0083_0f10), [0x4843, 0x485a, 0xff72]);
        assert_eq!(misses(0x00a0_0f11), [0x4844, 0xff72]);
        assert_eq!(misses(0x00a1_0f11), [0x4844, 0xff72]);
        assert_eq!(misses(0x00b0_0f21), [0x1_0000_4865]);
    }

    #[test]
    fn what_linux_turns_off_stays_off() {
        assert_eq!(parts(BROADWELL, b""), [true; 4]);
        assert_eq!(parts(SKYLAKE, b""), [false; 4]);
        assert_eq!(parts(CASCADE_LAKE, b""), [false, false, true, true]);
        assert_eq!(
            parts(SKYLAKE, b"ro rdt=l3cat,cmt\n"),
            [true, true, true, false]
        );
        assert_eq!(
            parts(ICE_LAKE, b"rdt=!mba rdt=\"!cmt\""),
            [true, false, false, true]
        );
        assert_eq!(
            parts(ICE_LAKE, b"rdt=!l3cat,!mbmtotal"),
            [false, false, true, false]
        );
        // As in Linux, on beats off in either order.
        assert_eq!(parts(ICE_LAKE, b"rdt=l3cat,!l3cat,!mba,mba"), [true; 4]);
        let for_others = b"x.rdt=!cmt y=\"a rdt=!mba\" rdt=!l3cdp -- rdt=!l3cat";
        assert_eq!(parts(ICE_LAKE, for_others), [true; 4]);
    }

    #[test]
    fn high_rmids_are_corrected_where_they_miscount() {
        let kib = |signature, rmids, rmid| {
            let monitoring = xeon(signature, rmids, b"", 1).monitoring.ok()?;
            Some(monitoring.traffic_bytes(rmid, 10) >> 10)
        };
        assert_eq!(kib(CASCADE_LAKE, 144, 127), Some(960));
        assert_eq!(kib(CASCADE_LAKE, 144, 128), Some(1137));
        assert_eq!(kib(BROADWELL, 176, 160), Some(1396));
        assert_eq!(kib(BROADWELL, 128, 127), Some(960));
        assert_eq!(kib(ICE_LAKE, 144, 128), Some(960));
    }

    #[test]
    fn sub_numa_nodes_divide_the_monitors() {
        let shape = |signature, nodes, node| {
            let found = xeon(signature, 512, b"", nodes).monitoring.ok()?;
            Some((
                found.monitors,
                found.unit_bytes >> 10,
                found.physical_rmid(5, node),
            ))
        };
        assert_eq!(shape(GRANITE_RAPIDS, 1, 1), Some((512, 96, 5)));
        assert_eq!(shape(GRANITE_RAPIDS, 3, 3), Some((170, 32, 5)));
        assert_eq!(shape(GRANITE_RAPIDS, 3, 5), Some((170, 32, 345)));
        assert_eq!(shape(GRANITE_RAPIDS, 5, 0), None);
        assert_eq!(shape(BROADWELL, 2, 0), None);
        assert_eq!(decode_booted(AMD, &[], b"", 4).nodes_per_cache.get(), 1);
    }

    #[test]
    fn missing_and_absurd_leaves() {
        // A Core i7-1370P, and a processor whose leaves end before those that it echoes.
        assert!(decode(INTEL, &[((0x10, 0), [0; 4])]).allocation.is_err());
        let old = decode(
            INTEL,
            &[((0, 0), [0xd, INTEL, 0, 0]), ((0x10, 1), [10, 0, 0, 15])],
        );
        assert!(old.allocation.is_err() && old.monitoring.is_err());

        let absurd = Capabilities::decode(&|_, _| [u32::MAX; 4], RdtOptions::default(), 1);
        assert_eq!(
            absurd
                .allocation
                .map(|allocation| (allocation.ways, allocation.classes)),
            Ok((32, 64))
        );
        assert_eq!(
            absurd.monitoring.map(|monitoring| monitoring.traffic_bits),
            Ok(Ok(24))
        );
    }
}
