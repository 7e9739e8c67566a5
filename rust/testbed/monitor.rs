// SPDX-License-Identifier: GPL-2.0

//! The occupancy and traffic of one RMID on one cache.

use crate::{
    cpu::Total,
    emulator::Register,
    spec::{Abmc, Spec, Vendor},
};
use core::mem;
use corral::policy::Fixed;

/// The model's occupancy is reached in this time.
const FILL_NS: u64 = 2_000_000;
/// Lines outlast the threads that loaded them. Otherwise a thread that took a program's CPU to
/// read its occupancy would always find none.
const DRAIN_NS: u64 = 100_000_000;
/// How far from their wrap the counters start, if they are to start near it.
const BYTES_TO_WRAP: u64 = 256 << 20;

const OCCUPANCY: u8 = 1;
const TOTAL_TRAFFIC: u8 = 2;
const LOCAL_TRAFFIC: u8 = 3;

/// What `QM_CTR` reads as when the event or the RMID does not exist.
pub(crate) const ERROR: u64 = 1 << 63;
const UNAVAILABLE: u64 = 1 << 62;

#[derive(Clone, Default)]
pub(crate) struct Monitor {
    pub(crate) traffic_bytes: Total,
    /// As of `filled_ns`.
    occupancy_bytes: u64,
    filled_ns: u64,
    /// For total and for local traffic.
    was_read: [bool; 2],
}

impl Monitor {
    fn occupancy(&self, now_ns: u64) -> u64 {
        let left_ns = DRAIN_NS.saturating_sub(now_ns.saturating_sub(self.filled_ns));
        Fixed::ratio(left_ns, DRAIN_NS).of(self.occupancy_bytes)
    }

    /// Notes that its threads ran for `span_ns` from `start_ns`, with room for `bytes`.
    pub(crate) fn fill(&mut self, bytes: u64, start_ns: u64, span_ns: u64) {
        let new = Fixed::ratio(span_ns.min(FILL_NS), FILL_NS);
        self.occupancy_bytes = new.of(bytes) + (Fixed::ONE - new).of(self.occupancy(start_ns));
        self.filled_ns = start_ns + span_ns;
    }

    /// The value of `QM_CTR` for `event`, as `cpu` reads it for this monitor's `rmid`.
    pub(crate) fn read(
        &mut self,
        spec: &Spec,
        event: u8,
        now_ns: u64,
        (cpu, rmid): (u32, u32),
    ) -> u64 {
        // With Sub-NUMA clustering, a step stands for fewer bytes than CPUID says.
        let unit = u64::from(spec.monitor_unit / spec.snc).max(1);
        let (occupancy_bytes, traffic_bytes) = if spec.emulated {
            (
                Register::Occupancy.read(cpu, rmid),
                Register::Traffic.read(cpu, rmid),
            )
        } else {
            (self.occupancy(now_ns), self.traffic_bytes.count())
        };
        match event {
            OCCUPANCY if spec.counts_occupancy => occupancy_bytes / unit,
            // What silicon returns without an assigned counter is not documented. This is the worst.
            TOTAL_TRAFFIC | LOCAL_TRAFFIC if spec.abmc == Abmc::On => 0,
            TOTAL_TRAFFIC | LOCAL_TRAFFIC if spec.counts_traffic => {
                let was_read = &mut self.was_read[usize::from(event == LOCAL_TRAFFIC)];
                if !mem::replace(was_read, true) && spec.vendor == Vendor::Amd {
                    return UNAVAILABLE;
                }
                let head_start = u64::from(spec.near_wrap) * BYTES_TO_WRAP / unit;
                let traffic_bytes = match spec.miscount {
                    Some(error) if rmid > error.last_exact_rmid => {
                        (Fixed::ONE / error.factor).of(traffic_bytes)
                    }
                    _ => traffic_bytes,
                };
                let steps = (traffic_bytes / unit).wrapping_sub(head_start);
                steps & ((1 << spec.traffic_bits) - 1)
            }
            _ => ERROR,
        }
    }
}
