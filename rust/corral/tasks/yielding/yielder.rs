// SPDX-License-Identifier: GPL-2.0

//! How a borrower waits while a lender wants its CPU.
//!
//! It first yields and stays runnable, so that Linux can move it to another CPU. It sleeps if that
//! does not let the lender run: when the lender is on a sibling, and when Linux picks the borrower
//! again because it is the turn of its cgroup.

use super::{
    cpus::{Contention, CpuState, Cpus, RELEASED},
    Application,
};
use crate::time::{now_ns, tick_ns};
use corral_policy::Lenders;
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, AtomicFlag, Full, Relaxed},
        Arc,
    },
};
use kernel_ext::{
    inline::Once,
    resume_work::Callback,
    task::{self, TaskExt},
};

/// A thread that has waited this long for each waiter on its CPU gets a turn, since it may hold a
/// lock on which the lender spins.
const STARVATION_NS: u64 = 250_000_000;
/// That turn ends at the first tick or wake-up after this much CPU time.
const TURN_NS: u64 = 1_000_000;

/// A sleep lasts a tick for each waiter, so that many disturb the lender no more than one. Only a
/// release ends it sooner, so this is how long a kill, a suspend or an unload may wait for it.
const MAX_SLEEP_NS: u64 = 100_000_000;

/// The part of a borrower's thread that yields.
pub(crate) struct Yielder {
    cpus: Arc<Cpus>,
    application: Arc<Application>,
    lenders: Lenders,
    is_revoked: AtomicFlag,
    /// The CPU time of the thread at which its turn ends. Only the thread uses it.
    turn_end_ns: Atomic<u64>,
}

impl Yielder {
    pub(super) fn new(cpus: Arc<Cpus>, application: Arc<Application>, lenders: Lenders) -> Self {
        Self {
            cpus,
            application,
            lenders,
            is_revoked: AtomicFlag::new(false),
            turn_end_ns: Atomic::new(0),
        }
    }

    pub(super) fn is_for(&self, application: &Arc<Application>, lenders: Lenders) -> bool {
        Arc::ptr_eq(&self.application, application) && self.lenders == lenders
    }

    /// Ends a wait that is going on, the next time that the thread looks.
    pub(super) fn revoke(&self) {
        self.is_revoked.store(true, Relaxed);
    }

    /// A signal that the thread handles waits with it, or a timer would keep it from yielding. The
    /// threads of io_uring do their work with a lock held that other tasks need.
    fn is_excused(&self) -> bool {
        let task = current!();
        self.is_revoked.load(Relaxed)
            || !self.cpus.is_on()
            || task.must_halt()
            || task.runs_real_time()
            || task.is_io_worker()
            || task.is_exiting()
            || task.run_time_ns() < self.turn_end_ns.read_once()
    }

    /// Waits once, as one of `waiters` on `cpu`.
    fn wait(&self, cpu: &CpuState, waiters: u64) {
        let contention = || self.cpus.contention(cpu, self.lenders);
        if contention() == Some(Contention::Here) {
            let turns = cpu.lender_turns.read_once();
            task::yield_now();
            if cpu.lender_turns.read_once() != turns || !core::ptr::eq(cpu, self.cpus.local()) {
                return;
            }
        }
        if contention().is_some() {
            // Each wake-up is a chance to follow a new mask, or to find an idle CPU.
            let start_ns = now_ns();
            cpu.released.wait(
                RELEASED,
                start_ns + MAX_SLEEP_NS.min(tick_ns() * waiters),
                0,
            );
            self.application.times.wait.add(now_ns() - start_ns);
        }
    }
}

impl Callback for Yielder {
    fn run(&self) {
        let mut start_ns = None;
        while !self.is_excused() {
            let cpu = self.cpus.local();
            if self.cpus.contention(cpu, self.lenders).is_none() {
                return;
            }
            let now_ns = now_ns();
            let waited_ns = now_ns - *start_ns.get_or_insert(now_ns);
            if waited_ns > STARVATION_NS * u64::from(cpu.waiters.read_once() + 1) {
                let turn_end_ns = current!().run_time_ns() + TURN_NS;
                return self.turn_end_ns.write_once(turn_end_ns);
            }
            // Fully ordered, to pair with `CpuState::wake_waiter`.
            self.wait(cpu, u64::from(cpu.waiters.fetch_add(1, Full) + 1));
            cpu.waiters.fetch_sub(1, Relaxed);
            // A release wakes one sleeper, which wakes the next.
            if self.cpus.contention(cpu, self.lenders).is_none() {
                cpu.wake_waiter();
            }
        }
    }
}
