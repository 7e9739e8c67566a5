// SPDX-License-Identifier: GPL-2.0

//! Which hardware works at the moment, and if not, why.

use super::World;
use crate::{
    counters::Counter,
    hardware::{cpu_ids, Chip, Native, Processor, Registers, Throttling},
};
use corral_policy::{self as policy, CpuSet, Facilities};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Full, Relaxed},
        Arc,
    },
};
use kernel_ext::{cpu, filesystem, perf};

pub(crate) const RESCTRL: &CStr = c"resctrl";

/// The processor in use, and what was found out about it.
pub(crate) struct Platform {
    native: Chip,
    model: Option<Chip>,
    /// Looking for a filesystem that the kernel lacks runs `modprobe`, so that is done once.
    has_resctrl: bool,
    /// `None` while memory is too short to ask perf.
    pub(super) has_counters: Option<bool>,
    /// Why the registers are left alone, until a plugin is next activated.
    pub(super) conflict: Option<&'static str>,
}

impl Platform {
    // Keeps its copies of the chips out of the caller's stack frame.
    #[inline(never)]
    pub(super) fn new() -> Result<KBox<Self>> {
        let native = Chip::new(Arc::new(Native, GFP_KERNEL)?)?;
        let platform = Self {
            has_resctrl: native.registers.exist() && filesystem::is_mounted(RESCTRL).is_some(),
            native,
            model: None,
            has_counters: None,
            conflict: None,
        };
        Ok(KBox::new(platform, GFP_KERNEL)?)
    }

    pub(crate) fn is_modelled(&self) -> bool {
        self.model.is_some()
    }

    pub(super) fn chip(&self) -> &Chip {
        self.model.as_ref().unwrap_or(&self.native)
    }

    pub(super) fn chip_mut(&mut self) -> &mut Chip {
        self.model.as_mut().unwrap_or(&mut self.native)
    }

    pub(super) fn registers(&self) -> &Registers {
        &self.chip().registers
    }

    fn is_resctrl_mounted(&self) -> bool {
        (self.has_resctrl || self.is_modelled()) && filesystem::is_mounted(RESCTRL) == Some(true)
    }
}

/// Whether `facility` has its registers among those that resctrl manages.
fn is_of_the_caches(facility: Facilities) -> bool {
    !matches!(facility, Facilities::COUNTERS | Facilities::THREAD_DIRECTOR)
}

impl World {
    /// Puts `model` in the place of the processor, or the processor back in its place.
    pub(crate) fn replace_processor(&mut self, model: Option<Arc<dyn Processor>>) -> Result {
        if model.is_some() && self.platform.is_modelled() {
            return Err(EBUSY);
        }
        let model = model.map(Chip::new).transpose()?;
        self.release_caches();
        self.drop_meters();
        self.platform.chip_mut().director.turn_off();
        self.platform.model = model;
        self.platform.has_counters = None;
        if self.rebuild_machine().is_err() {
            self.out_of_memory();
        }
        self.probe_counters();
        self.platform.conflict = None;
        if self.tenures.memory().is_some() {
            self.probe_registers();
        }
        self.adapt_to_machine();
        Ok(())
    }

    /// A lack of memory says nothing about the hardware, and leaves the last answer standing.
    pub(crate) fn probe_counters(&mut self) {
        let cpus = self.machine.usable.non_empty();
        let cpu = cpu_ids(&cpus.unwrap_or(self.machine.online)).next();
        match cpu.ok_or(ENODEV).and_then(perf::Counter::pmu_of) {
            Err(error) if error == ENOMEM => self.out_of_memory(),
            pmu => self.platform.has_counters = Some(pmu.is_ok()),
        }
    }

    /// Holds the cache registers while a plugin owns memory, unless they are about to lose power.
    pub(super) fn follow_registers(&mut self) -> Result {
        if self.is_asleep() {
            self.release_caches();
            return Ok(());
        }
        let were_ours = self.partitions.is_some();
        let followed = self.follow_caches();
        if were_ours && self.partitions.is_none() && self.tracker.ports.yielded.load(Relaxed) {
            self.tracker.counters.bump(Counter::YieldedRegisters);
        }
        followed
    }

    /// Looks again whether someone else has the cache registers, unless they are ours already.
    pub(crate) fn probe_registers(&mut self) {
        if self.partitions.is_some() && self.rival().is_none() {
            return;
        }
        self.release_caches();
        self.platform.conflict = None;
        // Cleared first, so that a mount from now on is not lost.
        self.tracker.ports.yielded.xchg(false, Full);
        self.look_for_resctrl();
        if !self.are_registers_at_defaults() {
            self.platform.conflict =
                Some("another program has set cache masks or bandwidth limits");
        }
    }

    /// Catches a mount that was under way when the hook for mounts was installed.
    pub(super) fn look_for_resctrl(&self) {
        if self.platform.is_resctrl_mounted() {
            self.tracker.ports.yield_to_resctrl();
        }
    }

    fn are_registers_at_defaults(&self) -> bool {
        let registers = self.platform.registers();
        let is_default = |number| {
            let class = registers.read_class(number).ok();
            class.is_none_or(|class| class == registers.default_class())
        };
        let inspect = || (0..registers.classes()).all(is_default);
        let mut cpus = self
            .machine
            .caches
            .iter()
            .filter_map(super::partitions::first_cpu);
        registers.classes() == 0
            || cpus.all(|cpu| self.tracker.ports.inspect(cpu, inspect) != Some(false))
    }

    /// Who or what keeps Corral from the cache registers.
    pub(super) fn rival(&self) -> Option<&'static str> {
        if self.platform.is_resctrl_mounted() {
            Some("resctrl is mounted")
        } else if self.tenures.memory().is_some() && self.tracker.ports.yielded.load(Relaxed) {
            Some("resctrl was mounted after the plugin started")
        } else {
            self.platform.conflict
        }
    }

    /// Why `facility` cannot be used, if it cannot.
    pub(crate) fn obstacle(&self, facility: Facilities) -> Option<&'static str> {
        let rival = || is_of_the_caches(facility).then(|| self.rival()).flatten();
        self.lack(facility).or_else(rival)
    }

    /// Whether a cap on one thread holds back another on its core. Any user can earn a cap, by
    /// using much bandwidth, and picks the core with their own affinity.
    fn slows_siblings(&self, throttling: Throttling) -> bool {
        let has_sibling = |id| CpuSet(cpu::siblings(id)).count() > 1;
        matches!(throttling, Throttling::Delay { per_thread, .. } if !per_thread)
            && cpu_ids(&self.machine.usable).any(has_sibling)
    }

    fn lack(&self, facility: Facilities) -> Option<&'static str> {
        let capabilities = &self.platform.registers().capabilities;
        let unless = |present: bool, reason| (!present).then_some(reason);
        let monitors = |present: fn(crate::hardware::Monitoring) -> bool, reason| {
            (capabilities.monitoring).map_or_else(Some, |it| unless(present(it), reason))
        };
        match facility {
            Facilities::COUNTERS => match self.platform.has_counters {
                Some(present) => unless(present, "perf has no hardware counters here"),
                None => Some("memory is too short to ask perf"),
            },
            Facilities::THREAD_DIRECTOR => self.platform.chip().director.obstacle(),
            Facilities::CACHE_ALLOCATION => capabilities.allocation.err(),
            Facilities::BANDWIDTH_ALLOCATION => match capabilities.throttling {
                Ok(throttling) => unless(
                    self.user_limits || !self.slows_siblings(throttling),
                    "a cap would slow other users' hyperthreads too; user_limits allows that",
                ),
                Err(reason) => Some(reason),
            },
            Facilities::CACHE_MONITORING => monitors(
                |it| it.occupancy,
                "the processor does not monitor occupancy",
            ),
            _ => monitors(
                |it| it.traffic_bits.is_some(),
                "the processor does not monitor memory traffic",
            ),
        }
    }

    pub(super) fn facilities(&self) -> Facilities {
        let is_free = self.platform.registers().exist() && self.rival().is_none();
        let works =
            |it: &Facilities| self.lack(*it).is_none() && (is_free || !is_of_the_caches(*it));
        let all = Facilities::NAMED.into_iter().map(|(facility, _)| facility);
        all.filter(works).fold(Facilities::NONE, Facilities::and)
    }

    /// Names the first of `needs` that is missing.
    pub(crate) fn require(&self, needs: Facilities) -> policy::Result {
        let mut needed = Facilities::NAMED
            .into_iter()
            .filter(|(it, _)| needs.contains(*it));
        needed.try_for_each(|(it, facility)| match self.obstacle(it) {
            Some(reason) => Err(policy::Error::Missing { facility, reason }),
            None => Ok(()),
        })
    }
}
