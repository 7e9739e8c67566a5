// SPDX-License-Identifier: GPL-2.0

//! What a processor says about itself, and access to its registers.
//!
//! The drivers reach the processor only through [`CpuOps`] and perf. So a module that models a
//! processor can take its place, and the drivers that run over that are those that run on silicon.

mod cache_events;
mod capabilities;
mod cores;
mod feedback;
mod leaves;
pub(crate) mod msr;
mod options;
mod quirks;

pub use cache_events::CacheEvents;
pub(crate) use cache_events::MAX_PARTS;
pub use capabilities::{Allocation, Capabilities, Monitoring, Throttling};
pub use cores::{Core, Design, Kinds, StallEvents, Traits};
pub use feedback::TableLayout;
pub(crate) use feedback::{Scores, MAX_THREAD_CLASSES};
pub use options::RdtOptions;
pub use quirks::TrafficCorrection;

use core::num::NonZeroU64;
use corral_policy::CpuSet;
use kernel::{cpu::CpuId, prelude::*, sync::Arc};
use kernel_ext::{
    cpu,
    msr::{Msr, WritableMsr},
    physical,
};

/// The bit of `RMID_SNC_CONFIG` that Linux's resctrl clears as CPUs come online, mounted or not.
const RMIDS_NOT_SHARED: u64 = 1;

/// What the drivers ask of a processor, and of Linux about it.
///
/// CPUID and registers are those of the current CPU. They are accessed with interrupts off, perhaps
/// under a run-queue lock, and give `EIO` where the processor would fault.
pub trait CpuOps: Send + Sync + 'static {
    /// EAX, EBX, ECX and EDX.
    fn cpuid(&self, leaf: u32, subleaf: u32) -> [u32; 4];
    /// Reads a model-specific register.
    fn read_msr(&self, register: u32) -> Result<u64>;
    /// Writes one.
    fn write_msr(&self, register: u32, value: u64) -> Result;
    /// Reads the aligned word at a physical address that a register names. The caller may sleep.
    fn read_memory(&self, address: u64) -> Result<u64>;

    /// What `rdt=` says. The caller may sleep.
    fn rdt_options(&self) -> Result<RdtOptions> {
        RdtOptions::booted()
    }

    /// The NUMA nodes into which the CPUs of a package are divided.
    fn nodes_per_package(&self) -> u32 {
        cpu::nodes_per_package()
    }

    /// The NUMA node of `cpu`.
    fn node_of(&self, cpu: CpuId) -> u32 {
        cpu::topology(cpu).and_then(|place| place.node).unwrap_or(0)
    }

    /// The bandwidth in MB/s at which a socket's memory saturates. Only a model whose memory does
    /// not show on the clock states this; otherwise it is measured.
    fn peak_mbps(&self) -> Option<u32> {
        None
    }
}

struct Native;

impl CpuOps for Native {
    fn cpuid(&self, leaf: u32, subleaf: u32) -> [u32; 4] {
        cpu::cpuid(leaf, subleaf)
    }

    fn read_msr(&self, register: u32) -> Result<u64> {
        Msr(register).read()
    }

    fn write_msr(&self, register: u32, value: u64) -> Result {
        if !msr::is_writable(register) {
            return Err(EPERM);
        }
        // SAFETY: These registers only select monitors, cache ways and bandwidth limits, or turn
        // classes on. Those go to a table that is running already, whose address is not writable
        // here. It is assumed to be that of `intel_hfi`, which is never freed. Nothing tells it
        // from one that the kernel before a kexec left running, but the processor then overwrites
        // that memory with or without Corral.
        unsafe { WritableMsr::new(Msr(register)) }.write(value)
    }

    fn read_memory(&self, address: u64) -> Result<u64> {
        physical::read_word(address)
    }
}

/// A processor, real or modelled, and what CPUID says on its boot CPU.
pub(crate) struct CpuInfo {
    pub(crate) ops: Arc<dyn CpuOps>,
    pub(crate) is_modelled: bool,
    /// What a model states.
    pub(crate) peak_mbps: Option<u32>,
    pub(crate) capabilities: Capabilities,
    pub(crate) table_layout: Result<TableLayout, &'static str>,
}

impl CpuInfo {
    /// Asks `model`, or else the processor itself.
    pub(crate) fn new(model: Option<Arc<dyn CpuOps>>) -> Result<Arc<Self>> {
        let is_modelled = model.is_some();
        let ops: Arc<dyn CpuOps> = match model {
            Some(model) => model,
            None => Arc::new(Native, GFP_KERNEL)?,
        };
        let options = ops.rdt_options()?;
        // The caller may be on a core that knows nothing of the L3. Linux asks the boot CPU too.
        let info = cpu::run_on(CpuId::from_u32(0).ok_or(ENODEV)?, || {
            let cpuid = |leaf, subleaf| ops.cpuid(leaf, subleaf);
            let mut capabilities = Capabilities::decode(&cpuid, options, ops.nodes_per_package());
            let shares_rmids = || {
                let config = ops.read_msr(msr::RMID_SNC_CONFIG);
                config.is_ok_and(|config| config & RMIDS_NOT_SHARED == 0)
            };
            if capabilities
                .monitoring
                .is_ok_and(|shape| shape.nodes.get() > 1)
                && !shares_rmids()
            {
                capabilities.monitoring =
                    Err("with Sub-NUMA clustering it takes CONFIG_X86_CPU_RESCTRL");
            }
            Self {
                ops: ops.clone(),
                is_modelled,
                peak_mbps: ops.peak_mbps(),
                capabilities,
                table_layout: TableLayout::decode(&cpuid),
            }
        })?;
        Ok(Arc::new(info, GFP_KERNEL)?)
    }

    /// Asks `cpu` what kind of core it is, unless it is offline.
    pub(crate) fn identify(&self, cpu: CpuId) -> Option<Core> {
        let decode = || Core::decode(&|leaf, subleaf| self.ops.cpuid(leaf, subleaf));
        let mut core = cpu::run_on(cpu, decode).ok()?;
        // The memory of a node is cached only in that node's part of the L3.
        let nodes = NonZeroU64::from(self.capabilities.nodes_per_cache);
        core.cache_bytes = core.cache_bytes.map(|bytes| bytes / nodes);
        Some(core)
    }
}

/// The kernel's ids for `cpus`.
pub(crate) fn cpu_ids(cpus: &CpuSet) -> impl Iterator<Item = CpuId> + '_ {
    cpus.iter().filter_map(|cpu| CpuId::from_u32(cpu.number()))
}
