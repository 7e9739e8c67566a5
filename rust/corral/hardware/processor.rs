// SPDX-License-Identifier: GPL-2.0

//! The processor's CPUID and registers, or a model of them.

use super::{director, registers};
use crate::{framework::Framework, FRAMEWORK};
use kernel::{prelude::*, sync::Arc};
use kernel_ext::{
    cpu,
    msr::{Msr, WritableMsr},
    physical,
};

/// What the drivers ask of a processor.
///
/// CPUID and registers are those of the current CPU. They are accessed with interrupts off, perhaps under a
/// run-queue lock, and give `EIO` where the processor would fault.
pub trait Processor: Send + Sync + 'static {
    /// EAX, EBX, ECX and EDX.
    fn cpuid(&self, leaf: u32, subleaf: u32) -> [u32; 4];
    /// Reads a model-specific register.
    fn read_msr(&self, register: u32) -> Result<u64>;
    /// Writes one.
    fn write_msr(&self, register: u32, value: u64) -> Result;
    /// Reads the aligned word at a physical address that a register names. The caller may sleep.
    fn read_memory(&self, address: u64) -> Result<u64>;
}

pub(crate) struct Native;

impl Processor for Native {
    fn cpuid(&self, leaf: u32, subleaf: u32) -> [u32; 4] {
        cpu::cpuid(leaf, subleaf)
    }

    fn read_msr(&self, register: u32) -> Result<u64> {
        Msr(register).read()
    }

    fn write_msr(&self, register: u32, value: u64) -> Result {
        let enables_feedback = matches!(
            register,
            director::FEEDBACK_CONFIG | director::THREAD_CONFIG
        );
        if !registers::is_writable(register) && !enables_feedback {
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

/// Keeps a model in the place of the processor; `features/` says `modelled` meanwhile.
///
/// Register the model's PMU first. Dropping this resets its registers and ends all calls to it.
pub struct StandIn(Arc<Framework>);

impl StandIn {
    /// Fails with `EBUSY` if there is a stand-in already.
    pub fn new(model: Arc<dyn Processor>) -> Result<Self> {
        let framework = FRAMEWORK.lock().clone().ok_or(ENODEV)?;
        framework.world.lock().replace_processor(Some(model))?;
        Ok(Self(framework))
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        // Going back to the native processor cannot fail.
        let _ = self.0.world.lock().replace_processor(None);
    }
}
