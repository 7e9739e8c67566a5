// SPDX-License-Identifier: GPL-2.0

//! What each CPU knows of the lenders that want it.
//!
//! The counts are estimates, since the scheduler announces no throttling and a thread's precedence
//! can change at any time. Both kinds of error are repaired. A lender that was missed is counted
//! once it runs. A count that is too high makes the borrowers sleep, and so the CPU goes idle,
//! which clears it.

use corral_policy::{Cpu, Lenders, Siblings};
use kernel::{
    cpu::{nr_cpu_ids, CpuId},
    prelude::*,
    sync::{
        atomic::{Atomic, Full, Relaxed},
        Arc,
    },
};
use kernel_ext::{compat::smp_mb, doorbell::Doorbell, inline::Once, percpu::PerCpu};

/// Bounds the walk over a core, whose links may be changing.
const MAX_SIBLINGS: usize = 7;
/// The reason of [`CpuState::released`].
pub(super) const RELEASED: u32 = 1;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum LenderKind {
    Managed,
    Unmanaged,
}

impl LenderKind {
    pub(super) const ALL: [Self; 2] = [Self::Managed, Self::Unmanaged];
}

/// Why a borrower may not run on a CPU.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Contention {
    /// A lender is on its run queue.
    Here,
    /// A lender runs on another CPU of its core.
    OnSibling,
}

pub(super) struct Cpus {
    /// Some application yields. Otherwise the hooks do nothing, and the states are stale.
    is_on: Atomic<bool>,
    /// A managed lender keeps its whole core.
    keeps_cores: Atomic<bool>,
    states: PerCpu<CpuState>,
}

#[pin_data]
pub(super) struct CpuState {
    number: u32,
    /// The next CPU of its core. The last leads back to the first.
    next_sibling: Atomic<u32>,
    /// The runnable lenders, indexed by [`LenderKind`].
    lenders: [Atomic<u32>; 2],
    /// The address of the task that runs, or 0.
    pub(super) running: Atomic<usize>,
    /// How often a lender has been switched in.
    pub(super) lender_turns: Atomic<u32>,
    /// A managed lender has run here, and keeps the siblings until none is runnable.
    pub(super) holds_core: Atomic<bool>,
    /// A lender has taken this CPU or its sibling from a borrower, and it has not been idle since.
    pub(super) is_taken_back: Atomic<bool>,
    /// The borrowers that wait for it.
    pub(super) waiters: Atomic<u32>,
    /// Wakes one of those that sleep.
    #[pin]
    pub(super) released: Doorbell,
}

impl Cpus {
    pub(super) fn new() -> Result<Arc<Self>> {
        let cpus = Self {
            is_on: Atomic::new(false),
            keeps_cores: Atomic::new(false),
            states: PerCpu::new(|cpu| CpuState::new(cpu.as_u32()))?,
        };
        Ok(Arc::new(cpus, GFP_KERNEL)?)
    }

    pub(super) fn configure(&self, is_on: bool, keeps_cores: bool) {
        self.keeps_cores.write_once(keeps_cores);
        if is_on && !self.is_on() {
            for cpu in self.states.iter() {
                cpu.clear();
                cpu.holds_core.write_once(false);
            }
            smp_mb();
        }
        self.is_on.write_once(is_on);
    }

    pub(super) fn set_siblings(&self, siblings: &Siblings) {
        for cpu in (0..nr_cpu_ids()).filter_map(Cpu::new) {
            if let Some(state) = self.get(cpu.number()) {
                let next = siblings.core(cpu).nth(1).unwrap_or(cpu);
                state.next_sibling.write_once(next.number());
            }
        }
    }

    #[inline]
    pub(super) fn is_on(&self) -> bool {
        self.is_on.read_once()
    }

    #[inline]
    pub(super) fn local(&self) -> &CpuState {
        self.states.local()
    }

    pub(super) fn get(&self, cpu: u32) -> Option<&CpuState> {
        self.states.get(CpuId::from_u32(cpu)?)
    }

    /// The other CPUs of the core of `cpu`.
    pub(super) fn siblings<'a>(&'a self, cpu: &'a CpuState) -> impl Iterator<Item = &'a CpuState> {
        let next = move |last: &&CpuState| {
            let number = last.next_sibling.read_once();
            (number != cpu.number).then(|| self.get(number)).flatten()
        };
        core::iter::successors(next(&cpu), next).take(MAX_SIBLINGS)
    }

    pub(super) fn keeps_cores(&self) -> bool {
        self.keeps_cores.read_once()
    }

    /// Why a borrower that yields to `lenders` may not run on `cpu`, if it may not.
    pub(super) fn contention(&self, cpu: &CpuState, lenders: Lenders) -> Option<Contention> {
        let holds_core = |sibling: &CpuState| sibling.holds_core.read_once();
        if cpu.has(LenderKind::Managed)
            || (lenders == Lenders::All && cpu.has(LenderKind::Unmanaged))
        {
            Some(Contention::Here)
        } else if self.keeps_cores() && self.siblings(cpu).any(holds_core) {
            Some(Contention::OnSibling)
        } else {
            None
        }
    }
}

impl CpuState {
    fn new(number: u32) -> impl PinInit<Self> {
        pin_init!(Self {
            next_sibling: Atomic::new(number),
            number,
            lenders: LenderKind::ALL.map(|_| Atomic::new(0)),
            running: Atomic::new(0),
            lender_turns: Atomic::new(0),
            holds_core: Atomic::new(false),
            is_taken_back: Atomic::new(false),
            waiters: Atomic::new(0),
            released <- Doorbell::new(),
        })
    }

    #[inline]
    pub(super) fn has(&self, kind: LenderKind) -> bool {
        self.lenders[kind as usize].read_once() != 0
    }

    /// Fully ordered: either the caller sees a borrower that is switched in, or that sees this.
    pub(super) fn add(&self, kind: LenderKind) {
        self.lenders[kind as usize].fetch_add(1, Full);
    }

    pub(super) fn subtract(&self, kind: LenderKind) {
        let count = &self.lenders[kind as usize];
        let mut old = count.read_once();
        while let Err(found) = count.cmpxchg(old, old.saturating_sub(1), Relaxed) {
            old = found;
        }
        if old <= 1 {
            self.wake_waiter();
        }
    }

    /// A lender of `kind` is known to be runnable here.
    pub(super) fn confirm(&self, kind: LenderKind) {
        if !self.has(kind) {
            self.add(kind);
        }
    }

    /// None of `kind` is taken to be.
    pub(super) fn forget(&self, kind: LenderKind) {
        if self.has(kind) {
            self.lenders[kind as usize].write_once(0);
            self.wake_waiter();
        }
    }

    /// The CPU has nothing to run.
    pub(super) fn clear(&self) {
        LenderKind::ALL
            .into_iter()
            .for_each(|kind| self.forget(kind));
        self.is_taken_back.write_once(false);
    }

    /// Follows a change that may let a borrower run.
    pub(super) fn wake_waiter(&self) {
        // Either a new waiter sees the change, or this sees the waiter.
        smp_mb();
        if self.waiters.read_once() != 0 {
            self.released.ring(RELEASED);
        }
    }
}
