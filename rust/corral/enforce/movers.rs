// SPDX-License-Identifier: GPL-2.0

//! The threads `corral_move`, which start a migration at once even if every CPU is busy.
//!
//! A worker of a workqueue is an ordinary thread, and often waits for the end of another's time
//! slice. A mover has a real-time priority. It also starts on the CPU where the migrating thread
//! runs, which preempts that thread, so the kernel can move it without waking a stopper.

use super::migrations::Migration;
use corral_policy::{Cpu, CpuSet};
use kernel::{
    cpu::nr_cpu_ids,
    new_condvar, new_mutex,
    prelude::*,
    sync::{Arc, CondVar, Mutex},
    task::Task,
};
use kernel_ext::{
    affinity,
    kthread::{Body, KThread},
    task::TaskExt,
};

/// A migration takes as long as it takes to start several more, so few are in flight together.
const MAX_MOVERS: u32 = 8;

/// Dropping this waits for the threads, so a [`Migration`] must not hold the last reference to it.
pub(super) struct Movers(KVec<KThread<Mover>>);

#[pin_data]
struct Mover {
    #[pin]
    state: Mutex<State>,
    #[pin]
    changed: CondVar,
}

#[derive(Default)]
struct State {
    /// From when the mover is given a migration until it has dropped that.
    is_busy: bool,
    due: Option<Migration>,
    is_stopping: bool,
}

impl Movers {
    pub(super) fn start() -> Result<Self> {
        let count = nr_cpu_ids().min(MAX_MOVERS) as usize;
        let mut movers = Self(KVec::with_capacity(count, GFP_KERNEL)?);
        for _ in 0..count {
            let mover = pin_init!(Mover {
                state <- new_mutex!(State::default()),
                changed <- new_condvar!(),
            });
            let thread = KThread::spawn(c"corral_move", 0, Arc::pin_init(mover, GFP_KERNEL)?)?;
            thread.set_real_time();
            // There is room, so this cannot fail.
            movers.0.push(thread, GFP_KERNEL)?;
        }
        Ok(movers)
    }

    /// Has an idle mover run `migration`, or gives it back if there is none.
    pub(super) fn offer(&self, migration: Migration) -> Option<Migration> {
        for thread in &self.0 {
            let mover = thread.body();
            let Some(mut state) = mover.state.try_lock().filter(|state| !state.is_busy) else {
                continue;
            };
            let task = migration.thread.task();
            let cpu = Cpu::new(task.cpu()).filter(|_| task.is_on_cpu());
            (state.is_busy, state.due) = (true, Some(migration));
            wake_on(thread.task(), cpu, || mover.changed.notify_all());
            return None;
        }
        Some(migration)
    }

    /// Waits until each mover has been idle.
    pub(super) fn flush(&self) {
        for mover in self.0.iter().map(KThread::body) {
            let mut state = mover.state.lock();
            while state.is_busy {
                mover.changed.wait(&mut state);
            }
        }
    }
}

/// Calls `wake` so that `mover` starts on `cpu`, if it may run there. It does not stay bound to
/// that CPU, where a task of a higher priority could starve it. Callers must exclude each other.
#[inline(never)]
fn wake_on(mover: &Task, cpu: Option<Cpu>, wake: impl FnOnce()) {
    let own = affinity::with_allowed(mover, |allowed| CpuSet(*allowed));
    let only: CpuSet = cpu.filter(|&cpu| own.contains(cpu)).into_iter().collect();
    let is_bound = !only.is_empty() && affinity::set(mover, &only.0).is_ok();
    wake();
    if is_bound {
        // This fails only if all those CPUs have gone offline, and then Linux has picked others.
        let _ = affinity::set(mover, &own.0);
    }
}

impl Drop for Movers {
    fn drop(&mut self) {
        for mover in self.0.iter().map(KThread::body) {
            mover.state.lock().is_stopping = true;
            mover.changed.notify_all();
        }
    }
}

impl Body for Mover {
    fn run(&self) {
        let mut state = self.state.lock();
        loop {
            if let Some(migration) = state.due.take() {
                drop(state);
                migration.run();
                state = self.state.lock();
                state.is_busy = false;
                self.changed.notify_all();
            } else if state.is_stopping {
                return;
            } else {
                // No signal reaches a kernel thread. This sleep does not count as load.
                let _ = self.changed.wait_interruptible(&mut state);
            }
        }
    }
}
