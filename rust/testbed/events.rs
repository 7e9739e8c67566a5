// SPDX-License-Identifier: GPL-2.0

//! The events that the PMUs have, and their codes.

use crate::{bindings::testbed_request, cpu::Core, emulator::Register, spec::Spec};
use kernel::prelude::*;
use kernel_ext::compat::EOPNOTSUPP;

// Events go by their numbers in `enum perf_hw_id`.
const CYCLES: u32 = 0;
const INSTRUCTIONS: u32 = 1;
const REFERENCES: u32 = 2;
const MISSES: u32 = 3;
const BRANCHES: u32 = 4;
const BRANCH_MISSES: u32 = 5;
const FRONTEND_STALLS: u32 = 7;
const BACKEND_STALLS: u32 = 8;
// These have no number in that enum.
const LOADS: u32 = 100;
/// AMD's L1 misses that also miss the L2, and the lines that its L2 prefetches from the L3.
const L2_MISSES: u32 = 101;
const L2_PREFETCHES_FROM_L3: u32 = 102;
/// Its misses by who asked: the L2's prefetcher, the L1's, a load or store, and the last two.
const L2_PREFETCHES_FROM_MEMORY: u32 = 103;
const L1_PREFETCHES_FROM_MEMORY: u32 = 104;
const L1_DEMANDS_FROM_MEMORY: u32 = 105;
const L1_FILLS_FROM_MEMORY: u32 = 106;

const L1_READS: u64 = 0;

/// The raw codes of `CYCLES` to `BRANCH_MISSES`, in that order.
const INTEL_CODES: [u64; 6] = [0x003c, 0x00c0, 0x4f2e, 0x412e, 0x00c4, 0x00c5];

/// The emulator's counter for an event, if it has one.
fn emulated(kind: u32) -> Option<Register> {
    match kind {
        CYCLES => Some(Register::Cycles),
        INSTRUCTIONS => Some(Register::Instructions),
        REFERENCES => Some(Register::References),
        MISSES => Some(Register::Misses),
        _ => None,
    }
}

pub(crate) fn total(spec: &Spec, core: &Core, kind: u32) -> u64 {
    if spec.emulated {
        return emulated(kind).map_or(0, |counter| counter.read(core.cpu, 0));
    }
    let totals = &core.totals;
    // The share of each prefetcher is invented, and the same for all programs.
    let (misses, hits) = (
        totals.misses.count(),
        totals.references.without(totals.misses).count(),
    );
    let total = match kind {
        L2_MISSES => return misses / 4 + hits / 2,
        L2_PREFETCHES_FROM_L3 => return hits / 2,
        L2_PREFETCHES_FROM_MEMORY => return misses - misses / 4,
        L1_PREFETCHES_FROM_MEMORY | L1_DEMANDS_FROM_MEMORY => return misses / 8,
        L1_FILLS_FROM_MEMORY => return misses / 4,
        CYCLES => totals.cycles,
        INSTRUCTIONS => totals.instructions,
        REFERENCES => totals.references,
        MISSES => totals.misses,
        BRANCHES => totals.branches,
        BRANCH_MISSES => totals.branch_misses,
        FRONTEND_STALLS => totals.frontend_stalls,
        BACKEND_STALLS => totals.backend_stalls,
        _ => totals.loads,
    };
    total.count()
}

fn generic(spec: &Spec, config: u64) -> Option<u32> {
    match config.try_into().ok()? {
        MISSES if spec.zen() > 0 => Some(L2_MISSES),
        BACKEND_STALLS if spec.zen() >= 2 => None,
        kind @ CYCLES..=BRANCH_MISSES => Some(kind),
        kind @ (FRONTEND_STALLS | BACKEND_STALLS) if !spec.has_two_pmus() => Some(kind),
        _ => None,
    }
}

fn amd_raw(zen: u32, code: u64) -> Option<u32> {
    Some(match (code, zen) {
        (0x0076, _) => CYCLES,
        (0x00c0, _) => INSTRUCTIONS,
        (0x00c2, _) => BRANCHES,
        (0x00c3, _) => BRANCH_MISSES,
        (0x0964, _) => L2_MISSES,
        (0xff71, _) => L2_PREFETCHES_FROM_L3,
        (0xff72, _) => L2_PREFETCHES_FROM_MEMORY,
        (0x4843, 2..) => L1_DEMANDS_FROM_MEMORY,
        (0x485a, 2..) => L1_PREFETCHES_FROM_MEMORY,
        (0x4844, 3..) => L1_FILLS_FROM_MEMORY,
        (0x1_0000_01a0, 4..) => FRONTEND_STALLS,
        (0x1_0000_1ea0, 4..) => BACKEND_STALLS,
        (0x1_0000_de65, 5..) => REFERENCES,
        (0x1_0000_4865, 5..) => MISSES,
        _ => return None,
    })
}

fn intel_raw(spec: &Spec, small: bool, code: u64) -> Option<u32> {
    match (spec.has_two_pmus(), small, code) {
        (true, _, 0x81d0) => Some(LOADS),
        (true, false, 0x019c) | (true, true, 0x0071) => Some(FRONTEND_STALLS),
        (true, false, 0x02a4) | (true, true, 0x0074) => Some(BACKEND_STALLS),
        _ => (0..)
            .zip(INTEL_CODES)
            .find_map(|(kind, known)| (known == code).then_some(kind)),
    }
}

/// The event that `request` asks for. `ENOENT` lets perf try its other PMUs.
pub(crate) fn kind(spec: &Spec, request: &testbed_request) -> Result<u32> {
    let kind = match request.config {
        config if request.generic => generic(spec, config),
        config if request.raw && spec.zen() > 0 => amd_raw(spec.zen(), config),
        config if request.raw => intel_raw(spec, request.small, config),
        L1_READS if request.cache => Some(LOADS),
        _ => None,
    };
    let kind = kind.filter(|&kind| !spec.emulated || emulated(kind).is_some());
    let kind = kind.ok_or(ENOENT)?;
    // The model knows no privilege levels, and counts everything as the user's.
    if request.sampling || request.exclude_user {
        return Err(EOPNOTSUPP);
    }
    Ok(kind)
}
