// SPDX-License-Identifier: GPL-2.0

//! One modelled core: its task, its event rates and its totals.

use crate::{
    program::{Cached, Progress, Work},
    spec::{Kind, Spec},
    trace::Window,
};
use core::num::NonZeroU64;
use corral::policy::{Fixed, Profile, Sample};
use corral_algorithms::contention::Tenant;
use kernel::sync::Arc;

/// What every unbound task does. It occupies nothing, and nothing slows it.
const UNBOUND_IPC: Fixed = Fixed::ONE;
const UNBOUND_REFERENCES_PER_CYCLE: Fixed = Fixed::ratio(1, 1000);
const UNBOUND_MISSES_PER_CYCLE: Fixed = Fixed::ratio(1, 10_000);

/// A count that keeps its fraction, so that many short steps add up to one long one.
#[derive(Clone, Copy, Default)]
pub(crate) struct Total(u128);

impl Total {
    pub(crate) fn add(&mut self, per_ns: Fixed, ns: u64) {
        let gain = u128::from(per_ns.to_bits().unsigned_abs()) * u128::from(ns);
        self.0 = self.0.wrapping_add(gain);
    }

    pub(crate) fn without(self, part: Self) -> Self {
        Self(self.0.saturating_sub(part.0))
    }

    pub(crate) fn count(self) -> u64 {
        (self.0 >> Fixed::ONE.to_bits().trailing_zeros()) as u64
    }
}

/// A value for each event that the model drives.
#[derive(Clone, Copy, Default)]
pub(crate) struct Events<T> {
    pub(crate) instructions: T,
    pub(crate) cycles: T,
    pub(crate) references: T,
    pub(crate) misses: T,
    pub(crate) loads: T,
    pub(crate) branches: T,
    pub(crate) branch_misses: T,
    pub(crate) frontend_stalls: T,
    pub(crate) backend_stalls: T,
}

impl Events<Fixed> {
    /// The rates of a program that follows no trace.
    fn ordinary(instructions: Fixed, cycles: Fixed, references: Fixed, misses: Fixed) -> Self {
        Self {
            instructions,
            cycles,
            references,
            misses,
            loads: instructions / Fixed::whole(4),
            branches: instructions / Fixed::whole(5),
            branch_misses: instructions / Fixed::whole(250),
            frontend_stalls: cycles / Fixed::whole(10),
            backend_stalls: cycles / Fixed::whole(2),
        }
    }
}

#[derive(Default)]
pub(crate) enum CoreTask {
    #[default]
    Idle,
    Unbound,
    Bound(Progress),
}

#[derive(Default)]
pub(crate) struct Core {
    /// Linux's number for it.
    pub(crate) cpu: u32,
    pub(crate) kind: Kind,
    pub(crate) online: bool,
    /// Whether Thread Director is on for it.
    pub(crate) classifies: bool,
    pub(crate) task: CoreTask,
    /// The two halves of `PQR_ASSOC`.
    pub(crate) class: u32,
    pub(crate) rmid: u32,
    pub(crate) event_select: u64,
    pub(crate) counters_in_use: u32,
    pub(crate) totals: Events<Total>,
    /// The index of its task among the cache's tenants.
    pub(crate) tenant: Option<usize>,
    pub(crate) occupancy_bytes: u64,
    per_ns: Events<Fixed>,
    bytes_per_ns: Fixed,
    /// The present relative errors of the speed and of the miss rate.
    speed_noise: Fixed,
    miss_noise: Fixed,
}

impl Core {
    pub(crate) fn new(cpu: u32, kind: Kind) -> Self {
        Self {
            cpu,
            kind,
            ..Self::default()
        }
    }

    pub(crate) fn progress(&self) -> Option<&Progress> {
        match &self.task {
            CoreTask::Bound(progress) => Some(progress),
            _ => None,
        }
    }

    /// The monitor that counts for it. Each node of a cache has its own share of them.
    pub(crate) fn physical_rmid(&self, spec: &Spec) -> u32 {
        let each = spec.rmids / spec.snc;
        self.rmid.checked_rem(each).unwrap_or(0) + each * spec.node_in_cache(self.cpu)
    }

    /// The profile by which its task shares the L3.
    pub(crate) fn cached(&self) -> Option<&Cached> {
        match &self.progress()?.phase()?.work {
            Work::Cached(cached) if self.kind != Kind::Slow => Some(cached),
            _ => None,
        }
    }

    pub(crate) fn window(&self) -> Option<&Window> {
        match &self.progress()?.phase()?.work {
            Work::Cached(_) => None,
            Work::Traced(window) => Some(window),
        }
    }

    /// Sets the rates of a task that does not share the L3.
    pub(crate) fn set_uncached_rates(&mut self, spec: &Spec) {
        let cycles = match self.task {
            CoreTask::Idle => Fixed::ZERO,
            _ => Fixed::ratio(spec.mhz.into(), 1000),
        };
        self.per_ns = match self.window() {
            Some(window) => window.counts(self.kind, cycles),
            None => Events::ordinary(
                cycles * UNBOUND_IPC,
                cycles,
                cycles * UNBOUND_REFERENCES_PER_CYCLE,
                cycles * UNBOUND_MISSES_PER_CYCLE,
            ),
        };
        self.bytes_per_ns = self.per_ns.misses * Fixed::ratio(Sample::LINE_BYTES, 1);
        self.occupancy_bytes = 0;
    }

    /// Sets the rates of one thread of `tenant`.
    pub(crate) fn set_rates(&mut self, spec: &Spec, tenant: &Tenant<Arc<Profile>>) {
        let Some(phase) = self.cached() else { return };
        let (profile, ways) = (&tenant.profile, tenant.occupied_ways);
        let (thousand, threads) = (Fixed::whole(1000), Fixed::whole(tenant.threads));
        let cycles = Fixed::ratio(spec.mhz.into(), 1000);
        let instructions = cycles * phase.best_ipc / tenant.slowdown;
        // A thread that waits for bandwidth misses as often for each instruction as before.
        let pace = profile.slowdown.between(ways) / tenant.slowdown;
        let misses = cycles * pace * profile.misses_per_kilocycle.between(ways) / thousand;
        let references = (instructions * phase.references_per_instruction).max(misses);
        self.per_ns = Events::ordinary(instructions, cycles, references, misses);
        self.bytes_per_ns = tenant.bandwidth_mbps / threads / thousand;
        self.occupancy_bytes =
            (ways / threads).of(spec.way_bytes(self.cpu) / NonZeroU64::from(spec.snc));
    }

    /// Draws the noise, uniformly, from the bits of `random`.
    pub(crate) fn set_noise(&mut self, spec: &Spec, random: u64) {
        let amplitude = Fixed::ratio(spec.noise_percent.into(), 100);
        let draw = |bits: u16| (Fixed::ratio(bits.into(), 1 << 15) - Fixed::ONE) * amplitude;
        self.speed_noise = draw(random as u16);
        self.miss_noise = draw((random >> 16) as u16);
    }

    /// The time until its task's phase ends, if it does.
    pub(crate) fn phase_ns(&self) -> Option<u64> {
        let left = self.progress()?.left()?;
        let per_ns = self.per_ns.instructions * (Fixed::ONE + self.speed_noise);
        Some((Fixed::ONE / per_ns).of(left))
    }

    pub(crate) fn bytes_per_ns(&self) -> Fixed {
        self.bytes_per_ns * (Fixed::ONE + self.miss_noise)
    }

    /// Counts for `ns`, and says whether that ended a phase.
    pub(crate) fn run(&mut self, ns: u64) -> bool {
        let ends = self.phase_ns().is_some_and(|left| left <= ns);
        let (speed, misses) = (Fixed::ONE + self.speed_noise, Fixed::ONE + self.miss_noise);
        let (totals, per_ns) = (&mut self.totals, &self.per_ns);
        let before = totals.instructions.count();
        totals.instructions.add(per_ns.instructions * speed, ns);
        totals.cycles.add(per_ns.cycles, ns);
        totals.references.add(per_ns.references * misses, ns);
        totals.misses.add(per_ns.misses * misses, ns);
        totals.loads.add(per_ns.loads * speed, ns);
        totals.branches.add(per_ns.branches * speed, ns);
        totals.branch_misses.add(per_ns.branch_misses * speed, ns);
        totals.frontend_stalls.add(per_ns.frontend_stalls, ns);
        totals.backend_stalls.add(per_ns.backend_stalls, ns);
        if let CoreTask::Bound(progress) = &mut self.task {
            let retired = totals.instructions.count().wrapping_sub(before);
            progress.retired = progress.retired.saturating_add(retired);
            if ends {
                progress.next_phase();
            }
        }
        ends
    }
}
