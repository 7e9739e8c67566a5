// SPDX-License-Identifier: GPL-2.0

//! Intel Thread Director, beside the kernel's `intel_hfi`.
//!
//! That driver owns the table, its address, and the bits for feedback, status and interrupts. This
//! one only sets the bits for classes that it finds off, and later clears those.

use super::{
    chip::cpu_ids,
    feedback::{Scores, TableLayout},
    Processor,
};
use corral_policy::{ClassScores, Cpu, CpuSet, Group, List};
use kernel::{cpu::CpuId, prelude::*, sync::Arc};
use kernel_ext::cpu;

const FEEDBACK_PTR: u32 = 0x17d0;
pub(super) const FEEDBACK_CONFIG: u32 = 0x17d1;
const THREAD_FEEDBACK_CHAR: u32 = 0x17d2;
pub(super) const THREAD_CONFIG: u32 = 0x17d4;

const POINTER_VALID: u64 = 1;
const POINTER_FLAGS: u64 = 0xfff;
const FEEDBACK_ON: u64 = 1;
const CLASSES_ON: u64 = 2;
const CLASSIFY: u64 = 1;
const CLASS_VALID: u64 = 1 << 63;

const NO_TABLE: &str =
    "intel_hfi runs no table; it does while a program such as thermald listens to thermal events";
const REFUSED: &str = "the processor refused an access to its registers";

/// The enable bits of one register that were off, and that Corral has set.
#[derive(Default)]
struct Borrowed(u64);

impl Borrowed {
    fn set(&mut self, processor: &dyn Processor, register: u32, bits: u64) -> Result {
        let value = processor.read_msr(register)?;
        if bits & !value != 0 {
            processor.write_msr(register, value | bits)?;
            self.0 |= bits & !value;
        }
        Ok(())
    }

    fn give_back(&mut self, processor: &dyn Processor, cpu: CpuId, register: u32) {
        let bits = self.0;
        let clear = || processor.write_msr(register, processor.read_msr(register)? & !bits);
        if bits == 0 || cpu::run_on(cpu, clear) == Ok(Ok(())) {
            self.0 = 0;
        } else {
            kernel::pr_warn_once!("cannot turn Thread Director off again\n");
        }
    }
}

/// The part that the CPUs of a package share.
struct Package {
    socket: Option<u32>,
    /// The one of its CPUs through which it was last reached.
    cpu: CpuId,
    /// The address of its table, if that was running at the last look.
    table: Option<u64>,
    enabled: Borrowed,
}

impl Package {
    /// Runs on one of its CPUs.
    fn follow(&mut self, processor: &dyn Processor, wanted: bool) -> Result<bool> {
        let pointer = processor.read_msr(FEEDBACK_PTR)?;
        // A stopped table stays so. Had Corral started it, it could not tell whether `intel_hfi`
        // has come to need it since, and so whether to stop it again.
        let is_running =
            pointer & POINTER_VALID != 0 && processor.read_msr(FEEDBACK_CONFIG)? & FEEDBACK_ON != 0;
        self.table = is_running.then_some(pointer & !POINTER_FLAGS);
        if wanted && is_running {
            (self.enabled).set(processor, FEEDBACK_CONFIG, CLASSES_ON)?;
        }
        Ok(is_running)
    }
}

pub(crate) struct Director {
    processor: Arc<dyn Processor>,
    layout: Result<TableLayout, &'static str>,
    packages: KVec<Package>,
    /// What the last look at the packages found in the way.
    hindrance: Option<&'static str>,
    is_on: bool,
    /// As last read.
    scores: Scores,
}

impl Director {
    /// This touches no register.
    pub(super) fn new(processor: Arc<dyn Processor>) -> Self {
        Self {
            layout: TableLayout::decode(&|leaf, subleaf| processor.cpuid(leaf, subleaf)),
            processor,
            packages: KVec::new(),
            hindrance: Some(NO_TABLE),
            is_on: false,
            scores: Default::default(),
        }
    }

    /// Why it cannot be used, if it cannot.
    pub(crate) fn obstacle(&self) -> Option<&'static str> {
        self.layout.err().or(self.hindrance)
    }

    pub(crate) fn is_on(&self) -> bool {
        self.is_on
    }

    /// Looks for the tables of `packages`, and has classes on there if `wanted`, and nowhere else.
    ///
    /// Call this before a CPU goes offline, and regularly: nothing says when a bit is cleared.
    pub(crate) fn follow(&mut self, packages: &[Group], wanted: bool) -> Result {
        if self.layout.is_err() {
            return Ok(());
        }
        let reserved = self.packages.reserve(packages.len(), GFP_KERNEL);
        reserved.inspect_err(|_| self.turn_off())?;
        self.hindrance = (packages.iter()).fold(None, |hindrance, group| {
            let outcome = self.follow_package(group, wanted && hindrance.is_none());
            hindrance.or(outcome.map_or(Some(REFUSED), |found| (!found).then_some(NO_TABLE)))
        });
        self.is_on = wanted && self.hindrance.is_none();
        self.give_back_all_but(if self.is_on { packages } else { &[] });
        Ok(())
    }

    pub(crate) fn turn_off(&mut self) {
        self.is_on = false;
        self.give_back_all_but(&[]);
    }

    fn give_back_all_but(&mut self, kept: &[Group]) {
        for package in &mut self.packages {
            if !kept.iter().any(|it| it.location.socket == package.socket) {
                (package.enabled).give_back(&*self.processor, package.cpu, FEEDBACK_CONFIG);
            }
        }
    }

    fn follow_package(&mut self, group: &Group, wanted: bool) -> Result<bool> {
        // The caller's own CPU needs no interrupt.
        let here = CpuId::current();
        let cpu = cpu_ids(&group.cpus).min_by_key(|&id| id != here);
        let (cpu, socket) = (cpu.ok_or(ENODEV)?, group.location.socket);
        if !self.packages.iter().any(|it| it.socket == socket) {
            self.packages.push_within_capacity(Package {
                socket,
                cpu,
                table: None,
                enabled: Borrowed::default(),
            })?;
        }
        let package = self.packages.iter_mut().find(|it| it.socket == socket);
        let (package, processor) = (package.ok_or(ENODEV)?, &*self.processor);
        package.cpu = cpu;
        cpu::run_on(cpu, || package.follow(processor, wanted))?
    }

    /// Each class's best score among the `big` CPUs of `packages`, and among the others. While the
    /// processor keeps rewriting a table, the last scores stay.
    pub(crate) fn scores(
        &mut self,
        packages: &[Group],
        big: &CpuSet,
        row_of: impl Fn(Cpu) -> u16,
    ) -> Result<List<ClassScores>> {
        let Some(layout) = self.layout.ok().filter(|_| self.is_on) else {
            return Ok(List::new());
        };
        let read = |best: Scores, group: &Group| {
            let mut known = self.packages.iter();
            let table = known.find(|it| it.socket == group.location.socket)?.table?;
            let rows = || group.cpus.iter().map(|it| (row_of(it), big.contains(it)));
            layout.raise(best, &*self.processor, table, rows)
        };
        let scores = packages.iter().try_fold(Scores::default(), read);
        self.scores = scores.unwrap_or(self.scores);
        Ok(List::collect(self.scores.into_iter().take(layout.classes))?)
    }
}

/// Has one CPU classify the threads that it runs. Dropping it sleeps, and the CPU must be online.
pub(crate) struct Classifier {
    processor: Arc<dyn Processor>,
    cpu: CpuId,
    enabled: Borrowed,
}

impl Classifier {
    /// The CPU is left alone until its first reading.
    pub(super) fn new(processor: Arc<dyn Processor>, cpu: CpuId) -> Self {
        Self {
            processor,
            cpu,
            enabled: Borrowed::default(),
        }
    }

    /// The class of the running thread, if it is valid. Call this on the classifier's CPU.
    pub(super) fn read(&mut self) -> Result<Option<u8>> {
        let feedback = self.processor.read_msr(THREAD_FEEDBACK_CHAR)?;
        if feedback & CLASS_VALID != 0 {
            return Ok(Some(feedback as u8));
        }
        // This may be the first reading, or the first since a suspend.
        (self.enabled).set(&*self.processor, THREAD_CONFIG, CLASSIFY)?;
        Ok(None)
    }
}

impl Drop for Classifier {
    fn drop(&mut self) {
        (self.enabled).give_back(&*self.processor, self.cpu, THREAD_CONFIG);
    }
}
