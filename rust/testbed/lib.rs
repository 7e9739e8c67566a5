// SPDX-License-Identifier: GPL-2.0

//! Modelled counters, RDT, PQoS and hybrid cores for guests; see `Documentation/develop/testbed.rst`.
//!
//! A `machine` has caches, and a `cache` has cores. What they count follows from the `program` of
//! each running thread, from the `registers` and from [`corral_algorithms::contention`].
//! Under an `emulator` that models caches, it comes from there.
//!
//! Lock order: run queue, perf context, a thread's progress, a cache.

#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod bindings;
mod cache;
mod cpu;
mod cpuid;
mod director;
mod dump;
mod emulator;
mod events;
mod library;
mod machine;
mod monitor;
mod msr;
mod pmu;
mod program;
mod registers;
mod resctrl;
mod spec;
mod sysfs;
mod trace;

use kernel::{new_mutex, prelude::*, sync::Mutex};
use kernel_ext::{
    hotplug,
    sched_hooks::{Hook, Hooks},
    sysfs::Directory,
};
use machine::Machine;

module! {
    type: Testbed,
    name: "corral_testbed",
    description: "Modelled counters and cache allocation for testing Corral",
    license: "GPL",
    params: {
        amd: u32 { default: 0, description: "Have AMD's PQoS in place of Intel's RDT", },
        signature: u32 { default: 0, description: "Family, model and stepping, as in CPUID", },
        mhz: u32 { default: 2000, description: "Clock rate", },
        counters: u32 { default: 8, description: "Counters of each CPU; 0 for no PMU", },
        extra_counters: u32 { default: 2, description: "How many more Intel's big cores have", },
        big: u32 { default: 0, description: "How many of the first CPUs are big; 0 for all", },
        slow: u32 { default: 0, description: "How many of the last CPUs are outside the L3", },
        thread_classes: u32 { default: 4, description: "Thread Director's classes; 0 for none", },
        hfi: u32 { default: 2, description: "Its table: 0 absent, 1 off, 2 on, 3 on demand", },
        zero_scores: u32 { default: 0, description: "Small cores score 0 in that table", },
        ways: u32 { default: 11, description: "Ways of each cache", },
        way_kb: u32 { default: 2560, description: "Size of a way in KiB", },
        other_way_kb: u32 { default: 0, description: "The same outside CPU 0's cache; 0 for alike", },
        snc: u32 { default: 1, description: "NUMA nodes of each cache", },
        snc_sharing: u32 { default: 1, description: "Linux has had those share the RMIDs", },
        classes: u32 { default: 16, description: "Classes of service", },
        throttles: u32 { default: 0, description: "Classes that have a throttle; 0 for all", },
        limit_bits: u32 { default: 11, description: "Width of AMD's bandwidth limits", },
        rmids: u32 { default: 176, description: "Monitoring ids", },
        monitor_unit: u32 { default: 0, description: "Bytes of a count; 0 for the vendor's", },
        traffic_bits: u32 { default: 0, description: "Width of traffic counts; 0 for the vendor's", },
        abmc: u32 { default: 0, description: "Assignable counters are 0 absent, 1 off or 2 on", },
        shareable: u32 { default: 0, description: "Mask of the ways shared with devices", },
        sparse_masks: u32 { default: 0, description: "Intel's masks may have gaps", },
        widen: u32 { default: 0, description: "A mask on one shareable way gets them all", },
        cache_allocation: u32 { default: 1, description: "Have way masks", },
        cache_monitoring: u32 { default: 1, description: "Have occupancy counters", },
        bandwidth_allocation: u32 { default: 1, description: "Have throttles", },
        bandwidth_monitoring: u32 { default: 1, description: "Have traffic counters", },
        peak_mbps: u32 { default: 76000, description: "Peak bandwidth behind each cache", },
        core_mbps: u32 { default: 10000, description: "What Intel's throttles are shares of", },
        near_wrap: u32 { default: 1, description: "Start traffic counters near their wrap", },
        noise: u32 { default: 3, description: "Largest random change of a rate, in percent", },
        seed: u64 { default: 1, description: "Seed of the noise", },
    },
}

/// The fields are dropped in this order: first the users of the machine, then its hooks.
struct Testbed {
    /// They also keep the machine in the place of Corral's processor.
    _files: Directory,
    _resctrl: Option<resctrl::Registration>,
    _pmu: Option<pmu::Registration>,
    _hotplug: hotplug::Registration<Machine>,
    /// Behind a lock only because a module must be `Sync`.
    _hooks: Pin<KBox<Mutex<Hooks<Machine>>>>,
}

impl kernel::Module for Testbed {
    fn init(_module: &'static ThisModule) -> Result<Self> {
        let machine = Machine::new(spec::Spec::from_parameters()?)?;
        let mut hooks = Hooks::new(machine.clone());
        for hook in [Hook::Exiting, Hook::Forked, Hook::Switching] {
            hooks.enable(hook, !machine.spec.emulated)?;
        }
        let hooks = KBox::pin_init(new_mutex!(hooks), GFP_KERNEL)?;
        // This runs a thread on each CPU, so a switch then tells the model which task is there.
        let hotplug = hotplug::Registration::new(c"corral_testbed:online", machine.clone())?;
        // SAFETY: This runs once.
        let pmu = (machine.spec.counters > 0).then(|| unsafe { pmu::Registration::new(&machine) });
        let pmu = pmu.transpose()?;
        // SAFETY: This runs once.
        let resctrl = unsafe { resctrl::Registration::new(&machine) }?;
        Ok(Self {
            _files: sysfs::directory(&machine)?,
            _resctrl: resctrl,
            _pmu: pmu,
            _hotplug: hotplug,
            _hooks: hooks,
        })
    }
}
