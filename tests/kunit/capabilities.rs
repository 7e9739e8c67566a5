// SPDX-License-Identifier: GPL-2.0

//! Decoding CPUID. The words of leaves 0x10.1 and 0xF.1 are from hwloc's dumps of real processors.

use corral::{policy::WayMask, processor::*};
use kernel::prelude::*;

const INTEL: u32 = u32::from_le_bytes(*b"Genu");
const AMD: u32 = u32::from_le_bytes(*b"Auth");

/// A processor with both facilities and the leaves in `more`, which come first.
fn decode(vendor: u32, more: &[((u32, u32), [u32; 4])]) -> Capabilities {
    let common = [
        ((0, 0), [0x20, vendor, 0, 0]),
        ((0x8000_0000, 0), [0x8000_0028, 0, 0, 0]),
        ((7, 0), [0, 1 << 12 | 1 << 15, 0, 0]),
        ((0xf, 0), [0, 0xff, 0, 2]),
        ((0x10, 0), [0, 2, 0, 0]),
    ];
    Capabilities::decode(&|leaf, subleaf| {
        let mut leaves = Iterator::chain(more.iter(), &common);
        leaves
            .find(|answer| answer.0 == (leaf, subleaf))
            .map_or([0; 4], |answer| answer.1)
    })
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
        found.monitoring.ok()?.traffic_bits?,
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
    fn misses_are_those_of_the_l3() {
        let misses = |vendor, signature| match decode(vendor, &[((1, 0), [signature, 0, 0, 0])])
            .cache_events
        {
            CacheEvents::Generic => Some(0),
            CacheEvents::Raw { misses, .. } => Some(misses),
            CacheEvents::Missing => None,
        };
        assert_eq!(misses(INTEL, 0x0005_0654), Some(0));
        // Zen 1, 2 and 4.
        assert_eq!(misses(AMD, 0x0080_0f12), None);
        assert_eq!(misses(AMD, 0x0083_0f10), Some(0x4843));
        assert_eq!(misses(AMD, 0x00a1_0f11), Some(0x4844));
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

        let absurd = Capabilities::decode(&|_, _| [u32::MAX; 4]);
        assert_eq!(
            absurd
                .allocation
                .map(|allocation| (allocation.ways, allocation.classes)),
            Ok((32, 64))
        );
        assert_eq!(
            absurd.monitoring.map(|monitoring| monitoring.traffic_bits),
            Ok(Some(24))
        );
    }
}
