// SPDX-License-Identifier: GPL-2.0

//! One cache with its cores, advanced through time by the contention model.
//!
//! Rates change only at a switch, a register write or the end of a phase. So there is no timer:
//! each access first advances all cores of the cache to the present.

use crate::{
    cpu::{Core, CoreTask},
    director::Package,
    emulator,
    monitor::Monitor,
    registers::{Controls, Limit},
    spec::Spec,
};
use core::mem;
use corral::policy::{Fixed, Profile};
use corral_algorithms::contention::{self, Tenant};
use kernel::{cpu::nr_cpu_ids, prelude::*, sync::Arc};

/// The least time for which a draw of the noise holds.
const NOISE_NS: u64 = 10_000_000;
/// Bounds the time with interrupts off. After this many phase ends, the current phases run on.
const MAX_STEPS: u32 = 64;
/// How far, for each core of the cache, counters and registers may lag. An advance takes a
/// lockstep CPU a quarter of that, so the lock stays free when all cores read at every tick.
const MAX_LAG_PER_CORE_NS: u64 = 10_000;
/// A cache with no more cores needs no lag, which would falsify the short turns of rotated events.
const MAX_EXACT_CORES: usize = 8;

pub(crate) struct Cache {
    pub(crate) spec: Spec,
    pub(crate) id: u32,
    /// The time up to which everything has been counted.
    pub(crate) now_ns: u64,
    pub(crate) controls: Controls,
    pub(crate) package: Package,
    pub(crate) monitors: KVVec<Monitor>,
    /// Like `tenants`, it has room for every CPU, and so never allocates.
    pub(crate) cores: KVVec<Core>,
    pub(crate) tenants: KVVec<Tenant<Arc<Profile>>>,
    /// The tasks or the registers have changed since the rates were set.
    has_outdated_rates: bool,
    noise_drawn_ns: u64,
    random: u64,
}

impl Cache {
    pub(crate) fn new(spec: &Spec, id: u32, now_ns: u64) -> Result<Self> {
        Ok(Self {
            spec: *spec,
            id,
            now_ns,
            controls: Controls::new(spec),
            package: Package::new(spec, id),
            monitors: KVVec::from_elem(Monitor::default(), spec.rmids as usize, GFP_KERNEL)?,
            cores: KVVec::with_capacity(nr_cpu_ids() as usize, GFP_KERNEL)?,
            tenants: KVVec::with_capacity(nr_cpu_ids() as usize, GFP_KERNEL)?,
            has_outdated_rates: false,
            noise_drawn_ns: now_ns,
            random: spec.seed ^ u64::from(id) << 32,
        })
    }

    /// Counts all that has happened up to `now_ns`.
    pub(crate) fn advance(&mut self, now_ns: u64) {
        if self.spec.emulated {
            return;
        }
        for steps_left in (0..MAX_STEPS).rev() {
            if mem::take(&mut self.has_outdated_rates) {
                self.set_rates();
            }
            let span = now_ns.saturating_sub(self.now_ns);
            if span == 0 {
                break;
            }
            let first_end = self.cores.iter().filter_map(Core::phase_ns).min();
            let first_end = first_end.filter(|_| steps_left > 0);
            self.run(first_end.map_or(span, |end| end.min(span)));
        }
        if self.now_ns - self.noise_drawn_ns >= NOISE_NS {
            self.noise_drawn_ns = self.now_ns;
            for core in &mut self.cores {
                core.set_noise(&self.spec, split_mix(&mut self.random));
            }
        }
    }

    /// The same, unless the last advance was a moment ago.
    pub(crate) fn advance_if_lagging(&mut self, now_ns: u64) {
        let cores = self.cores.len();
        if cores <= MAX_EXACT_CORES || now_ns >= self.now_ns + MAX_LAG_PER_CORE_NS * cores as u64 {
            self.advance(now_ns);
        }
    }

    /// The time at which `advance` next draws new noise.
    pub(crate) fn next_draw_ns(&self) -> u64 {
        self.noise_drawn_ns + NOISE_NS
    }

    fn run(&mut self, ns: u64) {
        for (index, core) in self.cores.iter().enumerate() {
            let rmid = core.physical_rmid(&self.spec);
            let Some(monitor) = self.monitors.get_mut(rmid as usize) else {
                continue;
            };
            monitor.traffic_bytes.add(core.bytes_per_ns(), ns);
            let fills =
                |other: &Core| other.physical_rmid(&self.spec) == rmid && other.tenant.is_some();
            if fills(core) && self.cores.iter().position(fills) == Some(index) {
                let sharers = self.cores.iter().filter(|other| fills(other));
                monitor.fill(
                    sharers.map(|sharer| sharer.occupancy_bytes).sum(),
                    self.now_ns,
                    ns,
                );
            }
        }
        let mut phase_ended = false;
        for core in &mut self.cores {
            phase_ended |= core.run(ns);
        }
        self.now_ns += ns;
        if phase_ended {
            self.predict();
        }
    }

    /// Puts `task` on `core`, and returns the previous task.
    pub(crate) fn replace(&mut self, core: usize, task: CoreTask) -> CoreTask {
        let Some(core) = self.cores.get_mut(core) else {
            return task;
        };
        let previous = mem::replace(&mut core.task, task);
        if core.tenant.is_some() || core.progress().is_some() {
            self.predict();
        } else {
            core.set_uncached_rates(&self.spec);
        }
        previous
    }

    /// Has the next advance set the rates again, so that a burst of changes costs one prediction.
    pub(crate) fn predict(&mut self) {
        if self.spec.emulated {
            return (0..self.cores.len()).for_each(|core| self.control_emulator(core));
        }
        self.has_outdated_rates = true;
    }

    /// Sets the rates of every core from the running tasks and the registers.
    fn set_rates(&mut self) {
        self.gather_tenants();
        contention::share_cache(&mut self.tenants);
        self.apply_throttles();
        contention::share_bandwidth(&mut self.tenants, Some(self.spec.peak_mbps));
        for core in &mut self.cores {
            match core.tenant.and_then(|index| self.tenants.get(index)) {
                Some(tenant) => core.set_rates(&self.spec, tenant),
                None => core.set_uncached_rates(&self.spec),
            }
        }
    }

    /// Passes the registers of one core on to the emulator, if that models the caches.
    pub(crate) fn control_emulator(&self, core: usize) {
        if let (Some(core), true) = (self.cores.get(core), self.spec.emulated) {
            let (ways, delay) = (
                self.controls.mask(core.class),
                self.controls.throttle(core.class),
            );
            emulator::control(core.cpu, ways, core.rmid, delay);
        }
    }

    /// The threads of a process that have one profile and one class are one tenant.
    fn gather_tenants(&mut self) {
        let identity = |core: &Core| {
            let profile = Arc::as_ptr(&core.cached()?.profile);
            Some((core.progress()?.process, profile, core.class))
        };
        self.tenants.clear();
        for index in 0..self.cores.len() {
            let (earlier, core) = (&self.cores[..index], &self.cores[index]);
            let sibling = earlier
                .iter()
                .find(|other| identity(other) == identity(core));
            let tenant = sibling.and_then(|sibling| sibling.tenant).or_else(|| {
                let ways = self.controls.mask(core.class);
                let tenant = Tenant::new(core.cached()?.profile.clone(), 0, ways.into());
                self.tenants.push_within_capacity(tenant).ok()?;
                Some(self.tenants.len() - 1)
            });
            if let Some(tenant) = tenant.and_then(|index| self.tenants.get_mut(index)) {
                tenant.threads += 1;
            }
            self.cores[index].tenant = tenant;
        }
    }

    fn apply_throttles(&mut self) {
        for core in &self.cores {
            let Some(index) = core.tenant else { continue };
            let demand = |core: &Core| {
                let tenant = self.tenants.get(core.tenant?)?;
                Some(tenant.profile.bandwidth_mbps.between(tenant.occupied_ways))
            };
            let each_core = match self.controls.limit(&self.spec, core.class) {
                Limit::None => continue,
                Limit::EachCore(mbps) => Fixed::whole(mbps),
                Limit::WholeClass(mbps) => {
                    let class = self.cores.iter().filter(|other| other.class == core.class);
                    let total: Fixed = class.filter_map(demand).sum();
                    Fixed::whole(mbps) * (demand(core).unwrap_or_default() / total)
                }
            };
            if let Some(tenant) = self.tenants.get_mut(index) {
                // Rounded up, so that a class within its limit is not slowed.
                let cap = (each_core * Fixed::whole(tenant.threads)).floor();
                tenant.allotment.cap_mbps = Some(cap.saturating_add(1));
            }
        }
    }

    /// Gives the masks and throttles their reset values.
    pub(crate) fn reset_controls(&mut self) {
        self.controls = Controls::new(&self.spec);
        self.predict();
    }

    /// Whether every control register is as it was at load.
    pub(crate) fn is_pristine(&self) -> bool {
        self.controls == Controls::new(&self.spec)
            && self.package.is_pristine(&self.spec, self.id)
            && self
                .cores
                .iter()
                .all(|core| core.class == 0 && core.rmid == 0 && !core.classifies)
    }
}

/// The SplitMix64 generator.
pub(crate) fn split_mix(state: &mut u64) -> u64 {
    *state = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let bits = (*state ^ (*state >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}
