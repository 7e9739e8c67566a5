// SPDX-License-Identifier: GPL-2.0

//! A processor, real or modelled, with what its CPUID has said.

use super::{director::Director, leaves::Leaves, Core, Processor, Registers};
use corral_policy::{ClassScores, Cpu, CpuSet, Group, List};
use kernel::{
    cpu::{nr_cpu_ids, CpuId},
    prelude::*,
    sync::Arc,
};
use kernel_ext::cpu;

pub(crate) struct Chip {
    pub(crate) processor: Arc<dyn Processor>,
    pub(crate) registers: Registers,
    pub(crate) director: Director,
    /// The size of the boot CPU's L3.
    pub(crate) cache_bytes: Option<u64>,
    /// Indexed by CPU. Only the CPU itself can tell, so it is asked once.
    cores: KVec<Option<Core>>,
}

impl Chip {
    pub(crate) fn new(processor: Arc<dyn Processor>) -> Result<Self> {
        // The caller may be on a core that knows nothing of the L3. Linux asks the boot CPU too.
        let boot_cpu = CpuId::from_u32(0).ok_or(ENODEV)?;
        let (registers, director, cache_bytes) = cpu::run_on(boot_cpu, || {
            let registers = Registers::new(processor.clone());
            let cpuid = |leaf, subleaf| processor.cpuid(leaf, subleaf);
            (
                registers,
                Director::new(processor.clone()),
                Leaves::new(&cpuid).l3_bytes(),
            )
        })?;
        Ok(Self {
            processor,
            registers,
            director,
            cache_bytes,
            cores: KVec::from_elem(None, nr_cpu_ids() as usize, GFP_KERNEL)?,
        })
    }

    /// Asks those of `cpus` that have not answered yet what they are.
    pub(crate) fn identify(&mut self, cpus: &CpuSet) {
        let processor = &*self.processor;
        let decode = || Core::decode(&|leaf, subleaf| processor.cpuid(leaf, subleaf));
        for id in cpu_ids(cpus) {
            if let Some(core @ None) = self.cores.get_mut(id.as_u32() as usize) {
                *core = cpu::run_on(id, decode).ok();
            }
        }
    }

    pub(crate) fn core(&self, cpu: Cpu) -> Core {
        core_of(&self.cores, cpu)
    }

    /// See [`Director::scores`].
    pub(crate) fn class_scores(
        &mut self,
        packages: &[Group],
        big: &CpuSet,
    ) -> Result<List<ClassScores>> {
        let row_of = |cpu| core_of(&self.cores, cpu).table_row;
        self.director.scores(packages, big, row_of)
    }
}

fn core_of(cores: &[Option<Core>], cpu: Cpu) -> Core {
    let known = cores.get(cpu.number() as usize);
    known.copied().flatten().unwrap_or_default()
}

pub(crate) fn cpu_ids(cpus: &CpuSet) -> impl Iterator<Item = CpuId> + '_ {
    cpus.iter().filter_map(|cpu| CpuId::from_u32(cpu.number()))
}
