// SPDX-License-Identifier: GPL-2.0

//! The CPUID leaves that tell of cores, caches, RDT and PQoS. All others read as zero.

use crate::{
    director,
    registers::INTEL_MAX_DELAY,
    spec::{
        Abmc, Kind, Spec,
        Vendor::{Amd, Intel},
    },
};
use corral::policy::Sample;

const DATA: u32 = 1;
const CODE: u32 = 2;
const UNIFIED: u32 = 3;
const GOLDEN_COVE: u32 = 0x4000_0001;
const GRACEMONT: u32 = 0x2000_0001;
const PERFORMANCE_AND_EFFICIENCY: u32 = 3;

fn bit(number: u32, set: bool) -> u32 {
    u32::from(set) << number
}

/// EAX, EBX, ECX and EDX on `cpu`.
pub(crate) fn answer(spec: &Spec, cpu: u32, leaf: u32, subleaf: u32) -> [u32; 4] {
    let (monitors, masks, throttles) = (spec.rmids > 0, spec.masks > 0, spec.throttles > 0);
    let (is_hybrid, kind) = (spec.big > 0, spec.kind(cpu));
    let word = |text: &[u8; 4]| u32::from_le_bytes(*text);
    match (spec.vendor, leaf, subleaf) {
        (Intel, 0, _) => [0x20, word(b"Genu"), word(b"ntel"), word(b"ineI")],
        (Amd, 0, _) => [0x10, word(b"Auth"), word(b"cAMD"), word(b"enti")],
        (_, 1, _) => [spec.signature, 0, 0, 0],
        (Intel, 4, _) | (Amd, 0x8000_001d, _) => cache(spec, cpu, subleaf),
        (Intel, 6, _) if spec.thread_classes > 0 => {
            let (pages, row) = (director::TABLE_PAGES - 1, director::row_of(spec, cpu));
            let table = row << 16 | pages << 8 | PERFORMANCE_AND_EFFICIENCY;
            [
                bit(19, true) | bit(23, true),
                0,
                spec.thread_classes << 8,
                table,
            ]
        }
        (Intel, 0x1a, 0) if is_hybrid && kind == Kind::Big => [GOLDEN_COVE, 0, 0, 0],
        (Intel, 0x1a, 0) if is_hybrid => [GRACEMONT, 0, 0, 0],
        (Amd, 0x8000_0026, 0) if is_hybrid => [bit(30, true), (kind as u32) << 28, 0, 0],
        (_, 7, 0) => [0, bit(12, monitors) | bit(15, masks || throttles), 0, 0],
        (_, 0xf, 0) if monitors => [0, spec.rmids - 1, 0, bit(1, true)],
        (_, 0xf, 1) if monitors => {
            let traffic = bit(1, spec.counts_traffic) | bit(2, spec.counts_traffic);
            let events = bit(0, spec.counts_occupancy) | traffic;
            [
                spec.traffic_bits - 24,
                spec.monitor_unit,
                spec.rmids - 1,
                events,
            ]
        }
        (_, 0x10, 0) => {
            let delays = throttles && spec.vendor == Intel;
            [0, bit(1, masks) | bit(3, delays), 0, 0]
        }
        (_, 0x10, 1) if masks => [
            spec.ways - 1,
            spec.shareable.0,
            bit(3, spec.sparse_masks),
            spec.masks - 1,
        ],
        (Intel, 0x10, 3) if throttles => {
            let linear = bit(2, true);
            [INTEL_MAX_DELAY - 1, 0, linear, spec.throttles - 1]
        }
        (Intel, 0x8000_0000, _) => [0x8000_0008, 0, 0, 0],
        (Amd, 0x8000_0000, _) => [0x8000_0026, word(b"Auth"), word(b"cAMD"), word(b"enti")],
        (Amd, 0x8000_0008, _) => [0, bit(6, throttles), 0, 0],
        (Amd, 0x8000_0020, 0) => [
            0,
            bit(1, throttles) | bit(5, spec.abmc != Abmc::Absent),
            0,
            0,
        ],
        (Amd, 0x8000_0020, 1) if throttles => [spec.limit_bits, 0, 0, spec.throttles - 1],
        _ => [0; 4],
    }
}

/// The cache with that `index`, in the layout that both vendors use.
fn cache(spec: &Spec, cpu: u32, index: u32) -> [u32; 4] {
    let (kind, level, ways, sets) = match index {
        0 => (DATA, 1, 8, 64),
        1 => (CODE, 1, 8, 64),
        // The emulator has only one level of private cache.
        2 if spec.emulated => (UNIFIED, 2, 8, 64),
        2 => (UNIFIED, 2, 16, 1024),
        3 if spec.kind(cpu) != Kind::Slow => (
            UNIFIED,
            3,
            spec.ways,
            spec.way_bytes(cpu) / Sample::LINE_BYTES,
        ),
        _ => return [0; 4],
    };
    let shape = (ways - 1) << 22 | (Sample::LINE_BYTES as u32 - 1);
    [kind | level << 5, shape, sets as u32 - 1, 0]
}
