// SPDX-License-Identifier: GPL-2.0

//! A real processor's answers to CPUID, which take the place of those in `cpuid`.

use crate::{director, program::ErrorMsg, spec::Spec};
use kernel::{
    cpu::{nr_cpu_ids, CpuId},
    prelude::*,
    sync::SetOnce,
};
use kernel_ext::percpu::PerCpu;

/// A leaf, a subleaf, and EAX to EDX.
type Leaf = [u32; 6];

pub(crate) struct Dump(PerCpu<SetOnce<KVec<Leaf>>>);

fn parse_leaf(word: &str) -> Option<Leaf> {
    let (mut leaf, mut numbers) = (Leaf::default(), word.split(','));
    for number in &mut leaf {
        *number = u32::from_str_radix(numbers.next()?, 16).ok()?;
    }
    numbers.next().is_none().then_some(leaf)
}

impl Dump {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self(PerCpu::new(|_| SetOnce::new())?))
    }

    /// Takes all leaves of one CPU.
    pub(crate) fn add(&self, text: &str) -> Result<(), ErrorMsg> {
        const USAGE: ErrorMsg = ErrorMsg(EINVAL, "write CPU LEAF,SUBLEAF,EAX,EBX,ECX,EDX ...");
        let mut words = text.split_ascii_whitespace();
        let cpu = words
            .next()
            .and_then(|word| word.parse().ok())
            .ok_or(USAGE)?;
        let slot = CpuId::from_u32(cpu).and_then(|cpu| self.0.get(cpu));
        let slot = slot.ok_or(ErrorMsg(ENXIO, "there is no such CPU"))?;
        let mut leaves = KVec::new();
        for word in words {
            leaves.push(parse_leaf(word).ok_or(USAGE)?, GFP_KERNEL)?;
        }
        if !slot.populate(leaves) {
            return Err(ErrorMsg(EEXIST, "that CPU has its leaves already"));
        }
        Ok(())
    }

    /// Whether every possible CPU has its leaves.
    pub(crate) fn is_complete(&self) -> bool {
        let cpus = (0..nr_cpu_ids()).filter_map(CpuId::from_u32);
        cpus.filter_map(|cpu| self.0.get(cpu))
            .all(|slot| slot.as_ref().is_some())
    }

    /// EAX to EDX on `cpu`, if that has its leaves. Those that it was not given are zero.
    pub(crate) fn answer(
        &self,
        spec: &Spec,
        cpu: CpuId,
        leaf: u32,
        subleaf: u32,
    ) -> Option<[u32; 4]> {
        let leaves = self.0.get(cpu)?.as_ref()?;
        let found = leaves.iter().find(|known| known[..2] == [leaf, subleaf]);
        let [_, _, eax, ebx, ecx, mut edx] = found.copied().unwrap_or_default();
        if leaf == 6 && spec.thread_classes > 0 {
            // Thread Director's table has rows for the guest's CPUs, not for the dump's.
            edx = director::row_of(spec, cpu.as_u32()) << 16 | edx & 0xffff;
        }
        Some([eax, ebx, ecx, edx])
    }
}
