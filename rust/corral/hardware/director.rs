// SPDX-License-Identifier: GPL-2.0

//! Intel Thread Director, beside the kernel's `intel_hfi`.
//!
//! That driver owns the table, its address, and the bits for feedback, status and interrupts. This
//! one only sets the bits for classes that it finds off, and later clears those.
//!
//! The two drivers share `FEEDBACK_CONFIG` but no lock. `intel_hfi` changes it on the first online
//! CPU of the package with interrupts off, or while Corral does not use the package. Corral changes
//! it on the same CPU with interrupts off, so neither can undo the other's change.

use crate::{
    machine::Topology,
    processor::{
        cpu_ids,
        msr::{FEEDBACK_CONFIG, FEEDBACK_PTR, THREAD_CONFIG, THREAD_FEEDBACK_CHAR},
        CpuInfo, CpuOps, Scores,
    },
};
use corral_policy::{ClassScores, CpuSet, Group, List};
use kernel::{cpu::CpuId, prelude::*, sync::Arc};
use kernel_ext::cpu;

const POINTER_VALID: u64 = 1;
const POINTER_FLAGS: u64 = 0xfff;
const FEEDBACK_ON: u64 = 1;
const CLASSES_ON: u64 = 2;
const CLASSIFY: u64 = 1;
const CLASS_VALID: u64 = 1 << 63;

pub(super) const NO_TABLE: &str = "intel_hfi runs no table, even for a listener to thermal events";
const REFUSED: &str = "the processor refused an access to its registers";

/// The enable bits of one register that were off, and that Corral has set.
#[derive(Default)]
struct OwnedBits(u64);

impl OwnedBits {
    fn set(&mut self, processor: &dyn CpuOps, register: u32, bits: u64) -> Result {
        let value = processor.read_msr(register)?;
        if bits & !value != 0 {
            processor.write_msr(register, value | bits)?;
            self.0 |= bits & !value;
        }
        Ok(())
    }

    /// Runs on a CPU that has `register`.
    fn clear(&mut self, processor: &dyn CpuOps, register: u32) {
        let clear = |value| processor.write_msr(register, value & !self.0);
        if self.0 == 0 || processor.read_msr(register).and_then(clear).is_ok() {
            self.0 = 0;
        } else {
            kernel::pr_warn_once!("cannot turn Thread Director off again\n");
        }
    }
}

/// The part that the CPUs of a package share.
struct Package {
    socket: Option<u32>,
    /// Its first online CPU at the last look, usable or not.
    first_cpu: CpuId,
    /// The address of its table, if that was running then.
    table: Option<u64>,
    enabled: OwnedBits,
}

impl Package {
    /// Says whether its table runs. Only a change needs another CPU than `reader`.
    fn update(&mut self, processor: &dyn CpuOps, reader: CpuId, wanted: bool) -> Result<bool> {
        let read = || [FEEDBACK_PTR, FEEDBACK_CONFIG].map(|register| processor.read_msr(register));
        let [pointer, config] = cpu::run_on(reader, read)?;
        let (pointer, config) = (pointer?, config?);
        // A stopped table stays so. Had Corral started it, it could not tell whether `intel_hfi`
        // has come to need it since, and so whether to stop it again.
        let is_running = pointer & POINTER_VALID != 0 && config & FEEDBACK_ON != 0;
        self.table = is_running.then_some(pointer & !POINTER_FLAGS);
        if wanted && is_running && config & CLASSES_ON == 0 {
            cpu::run_on(self.first_cpu, || {
                self.enabled.set(processor, FEEDBACK_CONFIG, CLASSES_ON)
            })??;
        }
        Ok(is_running)
    }
}

pub(super) struct ThreadDirector {
    processor: Arc<CpuInfo>,
    packages: KVec<Package>,
    /// What the last look at the packages found in the way.
    conflict: Option<&'static str>,
    is_on: bool,
    /// As last read.
    scores: Scores,
}

impl ThreadDirector {
    /// This touches no register.
    pub(super) fn new(processor: Arc<CpuInfo>) -> Self {
        Self {
            processor,
            packages: KVec::new(),
            conflict: Some(NO_TABLE),
            is_on: false,
            scores: Default::default(),
        }
    }

    /// Starts afresh if `processor` is another one.
    pub(super) fn set_processor(&mut self, processor: Arc<CpuInfo>) {
        if !Arc::ptr_eq(&self.processor, &processor) {
            self.turn_off();
            *self = Self::new(processor);
        }
    }

    pub(super) fn unavailable_reason(&self) -> Option<&'static str> {
        self.processor.table_layout.err().or(self.conflict)
    }

    pub(super) fn is_present(&self) -> bool {
        self.processor.table_layout.is_ok()
    }

    pub(super) fn is_on(&self) -> bool {
        self.is_on
    }

    /// Looks for the tables of the packages that have `usable` CPUs, and has classes on there if
    /// `wanted`, and nowhere else.
    ///
    /// Call this before a CPU goes offline, and regularly: nothing says when a bit is cleared.
    pub(super) fn update(&mut self, topology: &Topology, usable: &CpuSet, wanted: bool) -> Result {
        if self.processor.table_layout.is_err() {
            return Ok(());
        }
        let packages = &topology.packages;
        let reserved = self.packages.reserve(packages.len(), GFP_KERNEL);
        reserved.inspect_err(|_| self.turn_off())?;
        let packages = || packages.iter().filter(|group| group.cpus.overlaps(usable));
        let mut conflict = None;
        for group in packages() {
            match self.update_package(
                group,
                &topology.online,
                usable,
                wanted && conflict.is_none(),
            ) {
                Ok(true) => {}
                Ok(false) => conflict = conflict.or(Some(NO_TABLE)),
                Err(_) => conflict = conflict.or(Some(REFUSED)),
            }
        }
        self.conflict = conflict;
        let is_on = wanted && self.conflict.is_none();
        self.is_on = is_on;
        self.clear_packages(&|socket| {
            !is_on || packages().all(|group| group.location.socket != socket)
        });
        Ok(())
    }

    pub(super) fn turn_off(&mut self) {
        self.is_on = false;
        self.clear_packages(&|_| true);
    }

    fn clear_packages(&mut self, is_unwanted: &dyn Fn(Option<u32>) -> bool) {
        let ops = &*self.processor.ops;
        for package in &mut self.packages {
            if package.enabled.0 != 0 && is_unwanted(package.socket) {
                // A package is cleared before the last of its CPUs goes offline.
                let _ = cpu::run_on(package.first_cpu, || {
                    package.enabled.clear(ops, FEEDBACK_CONFIG)
                });
            }
        }
    }

    fn update_package(
        &mut self,
        group: &Group,
        online: &CpuSet,
        usable: &CpuSet,
        wanted: bool,
    ) -> Result<bool> {
        // The caller's own CPU needs no interrupt.
        let here = CpuId::current();
        let reader = cpu_ids(&(group.cpus & *usable)).min_by_key(|&id| id != here);
        let (reader, socket) = (reader.ok_or(ENODEV)?, group.location.socket);
        let is_in_package = |id: &CpuId| cpu::topology(*id).map(|place| place.socket) == socket;
        let first_cpu = cpu_ids(online).find(is_in_package).ok_or(ENODEV)?;
        let is_same = |package: &Package| package.socket == socket;
        if !self.packages.iter().any(is_same) {
            self.packages.push_within_capacity(Package {
                socket,
                first_cpu,
                table: None,
                enabled: OwnedBits::default(),
            })?;
        }
        let package = self.packages.iter_mut().find(|known| is_same(known));
        let (package, ops) = (package.ok_or(ENODEV)?, &*self.processor.ops);
        package.first_cpu = first_cpu;
        package.update(ops, reader, wanted)
    }

    /// Each class's best score among the big CPUs, and among the others. While the processor keeps
    /// rewriting a table, the last scores stay.
    pub(super) fn scores(&mut self, topology: &Topology) -> Result<List<ClassScores>> {
        let (Ok(layout), true) = (self.processor.table_layout, self.is_on) else {
            return Ok(List::new());
        };
        let read = |best: Scores, group: &Group| {
            let is_same = |package: &&Package| package.socket == group.location.socket;
            let table = self.packages.iter().find(is_same)?.table?;
            let row = |cpu| (topology.core(cpu).table_row, topology.big.contains(cpu));
            let rows = || group.cpus.iter().map(row);
            layout.raise(best, &*self.processor.ops, table, rows)
        };
        let scores = topology.packages.iter().try_fold(Scores::default(), read);
        self.scores = scores.unwrap_or(self.scores);
        Ok(List::collect(self.scores.into_iter().take(layout.classes))?)
    }
}

/// Has one CPU classify the threads that it runs. Its methods run on that CPU.
#[derive(Default)]
pub(super) struct Classifier(OwnedBits);

impl Classifier {
    /// The class of the running thread, if it is valid.
    pub(super) fn read(&mut self, processor: &dyn CpuOps) -> Result<Option<u8>> {
        let feedback = processor.read_msr(THREAD_FEEDBACK_CHAR)?;
        if feedback & CLASS_VALID != 0 {
            return Ok(Some(feedback as u8));
        }
        // This may be the first reading, or the first since a suspend.
        self.0.set(processor, THREAD_CONFIG, CLASSIFY)?;
        Ok(None)
    }

    pub(super) fn is_on(&self) -> bool {
        self.0 .0 != 0
    }

    pub(super) fn turn_off(&mut self, processor: &dyn CpuOps) {
        self.0.clear(processor, THREAD_CONFIG);
    }
}
