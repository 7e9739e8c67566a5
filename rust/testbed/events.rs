// SPDX-License-Identifier: GPL-2.0

//! The events that the PMUs have, and their codes.

use crate::{
    bindings::testbed_request,
    cpu::Core,
    emulator::Register,
    spec::{Spec, Vendor},
};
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
/// L1 loads are a cache event, which has no number in that enum.
const LOADS: u32 = u32::MAX;
const L1_READS: u64 = 0;

/// The raw codes of `CYCLES` to `BRANCH_MISSES`, in that order.
const INTEL_CODES: [u64; 6] = [0x003c, 0x00c0, 0x4f2e, 0x412e, 0x00c4, 0x00c5];
const AMD_CODES: [u64; 6] = [0x0076, 0x00c0, 0x5e44, 0x4844, 0x00c2, 0x00c3];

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
    let total = match kind {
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
        // On AMD the generic event counts the L2's misses, which are the L3's references.
        MISSES if spec.vendor == Vendor::Amd => Some(REFERENCES),
        kind @ CYCLES..=BRANCH_MISSES => Some(kind),
        kind @ (FRONTEND_STALLS | BACKEND_STALLS) if !spec.has_two_pmus() => Some(kind),
        _ => None,
    }
}

fn raw(spec: &Spec, small: bool, code: u64) -> Option<u32> {
    let codes = match spec.vendor {
        Vendor::Intel => &INTEL_CODES,
        Vendor::Amd => &AMD_CODES,
    };
    match (spec.has_two_pmus(), small, code) {
        (true, _, 0x81d0) => Some(LOADS),
        (true, false, 0x019c) | (true, true, 0x0071) => Some(FRONTEND_STALLS),
        (true, false, 0x02a4) | (true, true, 0x0074) => Some(BACKEND_STALLS),
        _ => (0..)
            .zip(codes)
            .find_map(|(kind, &known)| (known == code).then_some(kind)),
    }
}

/// The event that `request` asks for. `ENOENT` lets perf try its other PMUs.
pub(crate) fn kind(spec: &Spec, request: &testbed_request) -> Result<u32> {
    let kind = match request.config {
        config if request.generic => generic(spec, config),
        config if request.raw => raw(spec, request.small, config),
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
