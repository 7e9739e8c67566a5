// SPDX-License-Identifier: GPL-2.0

//! CPU masks as plain values, where each CPU is, and running code on one.

use crate::bindings;
use kernel::{cpu::CpuId, error::to_result, prelude::*, sync::rcu};

/// How many CPUs fit in [`CpuBits`].
pub const MAX_CPUS: u32 = 1024;

/// A CPU mask that needs no allocation and is an eighth of a distribution's `struct cpumask`.
pub type CpuBits = [u64; MAX_CPUS as usize / 64];

/// Copies the first [`MAX_CPUS`] bits of `mask`.
///
/// # Safety
///
/// `mask` must point to a valid CPU mask.
pub(crate) unsafe fn read_mask(mask: *const bindings::cpumask) -> CpuBits {
    let mut bits = CpuBits::default();
    // SAFETY: `mask` is valid by the caller's promise, and `bits` holds `MAX_CPUS` bits.
    unsafe { bindings::shim_cpumask_read(mask, bits.as_mut_ptr().cast(), MAX_CPUS) };
    bits
}

/// The CPUs that tasks may be moved to right now.
pub fn active() -> CpuBits {
    // SAFETY: The mask is a static.
    unsafe { read_mask(bindings::shim_cpu_active_mask()) }
}

/// The CPUs that can ever be online.
pub fn possible() -> CpuBits {
    // SAFETY: The mask is a static.
    unsafe { read_mask(bindings::shim_cpu_possible_mask()) }
}

/// Whether `cpu` can ever be online. Only such a CPU has per-CPU data.
pub(crate) fn is_possible(cpu: CpuId) -> bool {
    let cpu = cpu.as_u32();
    // SAFETY: The mask is a static, and `CpuId` is below `nr_cpu_ids`.
    unsafe { bindings::cpumask_test_cpu(cpu as i32, bindings::shim_cpu_possible_mask().cast_mut()) }
}

/// Whether `cpu` is kept out of load balancing. `nohz_full` alone does not do that.
pub fn is_isolated(cpu: CpuId) -> bool {
    let _rcu = rcu::read_lock();
    // SAFETY: `CpuId` is below `nr_cpu_ids`, and RCU protects the housekeeping masks.
    unsafe { bindings::shim_cpu_isolated(cpu.as_u32()) }
}

/// The online CPUs that share the core of `cpu`, itself among them.
pub fn siblings(cpu: CpuId) -> CpuBits {
    // SAFETY: A possible CPU has a mask, which is never freed.
    let read = || unsafe { read_mask(bindings::shim_cpu_sibling_mask(cpu.as_u32())) };
    is_possible(cpu).then(read).unwrap_or_default()
}

/// Where a CPU is. This is known only once the CPU has been online.
pub struct Topology {
    /// The id of its last-level cache, if the processor says.
    pub cache: Option<u32>,
    /// Its NUMA node.
    pub node: Option<u32>,
    /// Its package.
    pub socket: u32,
    /// Its speed as the scheduler sees it; the fastest CPU has 1,024.
    pub capacity: u32,
}

/// Looks up where `cpu` is.
pub fn topology(cpu: CpuId) -> Option<Topology> {
    const BAD_APICID: u32 = 0xffff;

    // SAFETY: A possible CPU has per-CPU data.
    let raw = is_possible(cpu).then(|| unsafe { bindings::shim_cpu_topology(cpu.as_u32()) })?;
    Some(Topology {
        cache: (raw.llc_id != BAD_APICID).then_some(raw.llc_id),
        node: raw.node.try_into().ok(),
        socket: raw.package_id,
        capacity: raw.capacity,
    })
}

/// The distance from the node of `from` to that of `to`, where a node is 10 from itself.
pub fn node_distance(from: CpuId, to: CpuId) -> Option<u8> {
    // SAFETY: Both CPUs are possible, so they have per-CPU data.
    let distance = || unsafe { bindings::shim_cpu_node_distance(from.as_u32(), to.as_u32()) };
    (is_possible(from) && is_possible(to))
        .then(distance)?
        .try_into()
        .ok()
}

/// The NUMA nodes into which the firmware divides the CPUs of a package.
pub fn nodes_per_package() -> u32 {
    // SAFETY: It has no preconditions.
    unsafe { bindings::shim_nodes_per_package() }
}

/// What CPUID answers on the caller's CPU: EAX, EBX, ECX and EDX.
pub fn cpuid(leaf: u32, subleaf: u32) -> [u32; 4] {
    let mut words = [0; 4];
    // SAFETY: The instruction takes any leaf, and `words` has room for four.
    unsafe { bindings::shim_cpuid(leaf, subleaf, words.as_mut_ptr()) };
    words
}

/// Runs `work` on `cpu` with interrupts off, and waits for it. Fails if `cpu` is offline. The
/// caller must be a task with interrupts on.
pub fn run_on<F: FnOnce() -> R + Send, R: Send>(cpu: CpuId, work: F) -> Result<R> {
    /// # Safety
    ///
    /// `call` must point to such a pair, which nothing else uses meanwhile.
    unsafe extern "C" fn entry<F: FnOnce() -> R, R>(call: *mut c_void) {
        // SAFETY: The caller promises it.
        let (work, result) = unsafe { &mut *call.cast::<(Option<F>, Option<R>)>() };
        *result = work.take().map(|work| work());
    }

    let mut call: (Option<F>, Option<R>) = (Some(work), None);
    // SAFETY: This waits for `entry` to return, so `call` is lent to it alone.
    to_result(unsafe {
        bindings::shim_call_on_cpu(cpu.as_u32(), Some(entry::<F, R>), (&raw mut call).cast())
    })?;
    call.1.ok_or(ENXIO)
}
