// SPDX-License-Identifier: GPL-2.0

//! Follows the lenders from CPU to CPU, and interrupts the borrowers that are in their way.

use super::{
    cpus::{CpuState, Cpus, LenderKind},
    Precedence, Tasks, ThreadEntry,
};
use crate::{
    tasks::times::{Times, Total},
    time::tick_ns,
};
use corral_policy::Lenders;
use kernel::{
    sync::{rcu, Arc, ArcBorrow},
    task::Task,
};
use kernel_ext::{
    compat::smp_mb, inline::Once, rcu_token::RcuReadToken, sched_hooks::Observer, spin_loop,
    task::TaskExt,
};

/// Apart from the hooks of [`Tasks`], so that those cost nothing more while no plan has a borrower.
pub(crate) struct YieldHooks(pub(crate) Arc<Tasks>);

/// What any task is to these hooks.
#[derive(Clone, Copy)]
enum Party<'a> {
    Lender(LenderKind),
    Borrower(ArcBorrow<'a, ThreadEntry>, Lenders),
    /// Linux alone decides between it and a borrower.
    Neutral,
    Idle,
}

impl YieldHooks {
    /// `None` while no application yields.
    #[inline]
    fn cpus(&self) -> Option<&Cpus> {
        let cpus = &*self.0.yielding.cpus;
        cpus.is_on().then_some(cpus)
    }

    fn party<'a>(&'a self, task: &Task, rcu: RcuReadToken<'a>) -> Party<'a> {
        match self.0.threads.get(task, rcu) {
            Some(thread) if thread.is_managed() => match thread.precedence.get() {
                Precedence::Lender => Party::Lender(LenderKind::Managed),
                Precedence::Yields(lenders) => Party::Borrower(thread, lenders),
                Precedence::Exempt | Precedence::Undecided => Party::Neutral,
            },
            _ if task.pid() == 0 => Party::Idle,
            _ if task.is_kernel_thread() || task.yields() => Party::Neutral,
            _ => Party::Lender(LenderKind::Unmanaged),
        }
    }

    /// Counts `task` on the run queue of `cpu`, if it is a lender.
    fn arrive(&self, task: &Task, cpu: u32, rcu: RcuReadToken<'_>) {
        let Some((cpus, cpu)) = self.cpus().and_then(|cpus| Some((cpus, cpus.get(cpu)?))) else {
            return;
        };
        // A task that is woken before it has left its CPU is counted still.
        if cpu.running.read_once() == task.as_ptr().addr() {
            return;
        }
        if let Party::Lender(kind) = self.party(task, rcu) {
            cpu.add(kind);
            if self.interrupt_running(cpus, cpu, rcu) {
                cpu.is_taken_back.write_once(true);
            }
        } else if task.is_kernel_thread() {
            // Linux takes a borrower's CPU for idle, yet with lazy preemption leaves the borrower
            // there until its next interrupt.
            if let Some(thread) = self.0.threads.get_at(cpu.running.read_once(), rcu) {
                if matches!(thread.precedence.get(), Precedence::Yields(_)) {
                    kick(&thread);
                }
            }
        }
    }

    /// Makes the task that runs on `cpu` yield if it has to, and says whether it has.
    fn interrupt_running(&self, cpus: &Cpus, cpu: &CpuState, rcu: RcuReadToken<'_>) -> bool {
        let Some(thread) = self.0.threads.get_at(cpu.running.read_once(), rcu) else {
            return false;
        };
        match thread.precedence.get() {
            Precedence::Yields(lenders) => interrupt(cpus, cpu, &thread, lenders),
            _ => false,
        }
    }

    /// Takes in that `party` runs on `cpu`, which is this one.
    fn run(&self, cpus: &Cpus, cpu: &CpuState, party: Party<'_>, rcu: RcuReadToken<'_>) {
        match party {
            Party::Lender(kind) => cpu.confirm(kind),
            Party::Borrower(thread, lenders) => {
                // Either this sees a lender that arrives from another CPU, or that sees `running`.
                smp_mb();
                let must_yield = interrupt(cpus, cpu, &thread, lenders);
                cpu.is_taken_back.write_once(must_yield);
            }
            Party::Idle => cpu.clear(),
            Party::Neutral => {}
        }

        let held = cpu.holds_core.read_once();
        if !held && matches!(party, Party::Lender(LenderKind::Managed)) {
            cpu.holds_core.write_once(true);
            for sibling in cpus.siblings(cpu) {
                // Pairs with the barrier above.
                smp_mb();
                if self.interrupt_running(cpus, sibling, rcu) {
                    cpu.is_taken_back.write_once(true);
                }
            }
        } else if held && !cpu.has(LenderKind::Managed) {
            cpu.holds_core.write_once(false);
            cpus.siblings(cpu).for_each(CpuState::wake_waiter);
        }
    }
}

/// Makes `thread`, which runs on `cpu`, yield if one of its `lenders` wants that. Says whether so.
fn interrupt(cpus: &Cpus, cpu: &CpuState, thread: &ThreadEntry, lenders: Lenders) -> bool {
    let must_yield = cpus.contention(cpu, lenders).is_some();
    if must_yield {
        kick(thread);
    }
    must_yield
}

/// Has `thread` enter the kernel, and look whether it must yield before it leaves again.
fn kick(thread: &ThreadEntry) {
    if let Some(work) = &thread.state.lock().yielder {
        work.queue();
    }
}

impl Observer for YieldHooks {
    fn started(&self, task: &Task, rcu: RcuReadToken<'_>) {
        self.woken(task, rcu);
    }

    fn woken(&self, task: &Task, rcu: RcuReadToken<'_>) {
        self.arrive(task, task.cpu(), rcu);
    }

    fn migrating(&self, task: &Task, to: u32) {
        // One that is moved as it wakes is counted after that.
        let Some(cpus) = self.cpus().filter(|_| task.is_runnable()) else {
            return;
        };
        let rcu = rcu::read_lock();
        let rcu = RcuReadToken::from(&rcu);
        if let (Party::Lender(kind), Some(from)) = (self.party(task, rcu), cpus.get(task.cpu())) {
            from.subtract(kind);
            self.arrive(task, to, rcu);
        }
    }

    fn switching(&self, previous: &Task, next: &Task, blocks: bool, rcu: RcuReadToken<'_>) {
        let Some(cpus) = self.cpus() else {
            return;
        };
        let cpu = cpus.local();
        cpu.running.write_once(next.as_ptr().addr());
        match self.party(previous, rcu) {
            Party::Lender(kind) if blocks => cpu.subtract(kind),
            Party::Lender(kind) => cpu.confirm(kind),
            _ => {}
        }
        let next = self.party(next, rcu);
        if matches!(next, Party::Lender(_)) {
            let turns = &cpu.lender_turns;
            turns.write_once(turns.read_once().wrapping_add(1));
        }
        self.run(cpus, cpu, next, rcu);
    }

    /// Catches up with a task that has not been switched since its precedence changed, ends the
    /// turn of a borrower that was starving, and takes a sample for the times of an application.
    fn tick(&self) {
        let Some(cpus) = self.cpus() else {
            return;
        };
        let (rcu, task) = (rcu::read_lock(), kernel::current!());
        let rcu = RcuReadToken::from(&rcu);
        let (cpu, party) = (cpus.local(), self.party(task, rcu));
        cpu.running.write_once(task.as_ptr().addr());
        // A CPU that another task keeps busy does not go idle, however wrong its counts are.
        for kind in LenderKind::ALL {
            match party {
                Party::Lender(running) if running != kind => cpu.forget(kind),
                Party::Borrower(_, Lenders::Managed) if kind == LenderKind::Unmanaged => {
                    cpu.forget(kind)
                }
                Party::Neutral => cpu.forget(kind),
                _ => {}
            }
        }
        self.run(cpus, cpu, party, rcu);

        let total: fn(&Times) -> &Total = match party {
            Party::Lender(LenderKind::Managed) if cpu.is_taken_back.read_once() => {
                |times| &times.taken_back
            }
            Party::Borrower(..) if spin_loop::is_interrupted() => |times| &times.spin,
            _ => return,
        };
        if let Some(thread) = self.0.threads.get(task, rcu) {
            if let Some(application) = &thread.state.lock().application {
                total(&application.times).add(tick_ns());
            }
        }
    }
}
