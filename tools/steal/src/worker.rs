// SPDX-License-Identifier: GPL-2.0 OR MIT

//! One thread of a team: it works, steals, mugs or sleeps.

use crate::{
    account::{State, Totals},
    cancel::{must_unwind, unwind_if_cancelled},
    core_tokens::{
        DoneFlag, TeamShared, WorkerId, CANCELLED, CONTENDED, MUGGABLE, SURPLUS, WANTS_WORKER,
    },
    deque, lock,
    runtime::{Runtime, WorkerShared},
    sync::full_fence,
    task::{catch, discard, Task},
    Preemption,
};
use std::{cell::Cell, hint, ptr, thread};

/// How many passes over all deques a thief makes before it sleeps, and before it starts to yield.
const MAX_ROUNDS: u32 = 64;
const SPIN_ROUNDS: u32 = 24;
/// It sleeps sooner if another job can use the core: after about as long as a switch takes.
const CONTENDED_ROUNDS: u32 = 12;

thread_local! {
    static CURRENT: Cell<*const ()> = const { Cell::new(ptr::null()) };
}

pub(crate) struct Worker<'a> {
    pub(crate) address: (&'a Runtime, WorkerId),
    deque: deque::Owner<'a>,
    team_shared: &'a TeamShared,
    /// The flags that a task boundary acts on.
    boundary_flags: u32,
    shared: &'a WorkerShared,
    /// Steal attempts that are not in the account yet.
    counted: Cell<Totals>,
}

impl<'a> Worker<'a> {
    /// The main function of a worker's thread.
    pub(crate) fn run(
        runtime: &'a Runtime,
        id: WorkerId,
        shared: &'a WorkerShared,
        deque: deque::Owner<'a>,
    ) {
        let worker = Self {
            address: (runtime, id),
            deque,
            team_shared: runtime.tokens.team_shared(id.team),
            boundary_flags: match runtime.settings.preemption {
                Preemption::TaskBoundary => WANTS_WORKER | CANCELLED | SURPLUS,
                Preemption::StealBoundary => WANTS_WORKER | CANCELLED,
            },
            shared,
            counted: Cell::default(),
        };
        CURRENT.set((&raw const worker).cast());
        if runtime.tokens.await_core(id) {
            while let Some(task) = worker.search(None) {
                task.run();
                worker.drain(None);
                runtime.tokens.begin_search(id.team);
            }
        }
        CURRENT.set(ptr::null());
    }

    /// The worker that runs on this thread.
    ///
    /// # Safety
    ///
    /// The reference must not outlive the task that the thread is running.
    #[inline]
    pub(crate) unsafe fn current() -> Option<&'a Self> {
        // SAFETY: `run` clears the pointer before its worker ends, which is after any task.
        unsafe { CURRENT.get().cast::<Self>().as_ref() }
    }

    /// Calls `work` with the worker of this thread, if it is one.
    #[inline]
    pub(crate) fn with<R>(work: impl for<'w> FnOnce(Option<&'w Worker<'w>>) -> R) -> R {
        // SAFETY: The reference cannot leave `work`.
        work(unsafe { Worker::current() })
    }

    /// Runs `work` as if this thread were no worker, and swallows its panic.
    pub(crate) fn outside(work: impl FnOnce()) {
        let current = CURRENT.replace(ptr::null());
        discard(catch(work));
        CURRENT.set(current);
    }

    pub(crate) fn belongs_to(&self, runtime: &Runtime, team: usize) -> bool {
        ptr::eq(self.address.0, runtime) && self.address.1.team == team
    }

    /// Unwinds, with the task queued, if the job is cancelled.
    #[inline]
    pub(crate) fn push(&self, task: Task) {
        let was_empty = self.deque.push(task.into_item());
        if was_empty {
            // A thief that goes to sleep now either sees the task, or is seen to be missing.
            full_fence();
        }
        self.boundary();
    }

    #[inline]
    pub(crate) fn pop(&self) -> Option<Task> {
        if self.team_shared.flags() & self.boundary_flags != 0 {
            self.handle_flags();
        }
        // SAFETY: Only `push` adds items, and the deque gives each out once.
        (self.deque.pop()).map(|item| unsafe { Task::from_item(item) })
    }

    /// Unwinds if the job is cancelled.
    #[inline]
    pub(crate) fn boundary(&self) {
        if self.team_shared.flags() & self.boundary_flags != 0 {
            self.handle_flags();
            unwind_if_cancelled(self);
        }
    }

    #[cold]
    fn handle_flags(&self) {
        let ((runtime, id), flags) = (self.address, self.team_shared.flags() & self.boundary_flags);
        if flags & SURPLUS != 0 {
            let on_sleep = || self.enter(State::Asleep);
            runtime.tokens.suspend(runtime, id, on_sleep);
            self.enter(State::Working);
        } else if self.deque.len() > self.team_shared.searchers() {
            runtime.tokens.notify_work(runtime, id.team);
        }
    }

    /// Runs other tasks until `flag` is set.
    #[cold]
    pub(crate) fn wait_for(&self, flag: &DoneFlag) {
        let (runtime, id) = self.address;
        loop {
            self.drain(Some(flag));
            if flag.is_set() {
                return;
            }
            runtime.tokens.begin_search(id.team);
            if let Some(task) = self.search(Some(flag)) {
                task.run();
            }
        }
    }

    fn drain(&self, awaited: Option<&DoneFlag>) {
        while !awaited.is_some_and(DoneFlag::is_set) && self.deque.len() > 0 {
            if let Some(task) = self.pop() {
                task.run();
            }
        }
    }

    /// Ends the search that the caller has begun: with a task, or once `awaited` is set or the
    /// runtime is closed.
    fn search(&self, awaited: Option<&DoneFlag>) -> Option<Task> {
        let (runtime, id) = self.address;
        self.enter(State::Stealing);
        let mut round = 0;
        let found = loop {
            let flags = self.team_shared.flags();
            let is_contended = flags & CONTENDED != 0;
            let max_rounds = if is_contended {
                CONTENDED_ROUNDS
            } else {
                MAX_ROUNDS
            };
            if awaited.is_some_and(DoneFlag::is_set) {
                break None;
            } else if flags & (SURPLUS | MUGGABLE) != 0 || round >= max_rounds {
                if flags & (SURPLUS | MUGGABLE) == MUGGABLE {
                    self.enter(State::Mugging);
                }
                let on_sleep = || self.enter(State::Asleep);
                if !runtime.tokens.park(runtime, id, awaited, on_sleep) {
                    return None;
                }
                self.enter(State::Stealing);
                round = 0;
            } else if let Some(task) = self.steal() {
                break Some(task);
            } else {
                round += 1;
                if round < SPIN_ROUNDS {
                    (0..round).for_each(|_| hint::spin_loop());
                } else {
                    thread::yield_now();
                }
            }
        };
        runtime.tokens.end_search(runtime, id.team);
        self.enter(State::Working);
        found
    }

    /// Tries each deque once, from a random one on, and then the injector.
    fn steal(&self) -> Option<Task> {
        let (runtime, id) = self.address;
        let team = &runtime.teams[id.team];
        let (last, first) = team
            .workers()
            .split_at(fastrand::usize(..=team.workers().len()));
        let mut counted = self.counted.get();
        let stolen = first.iter().chain(last).find_map(|victim| {
            let length = victim.deque.len();
            counted.attempts += 1;
            counted.seen += length as u64;
            // SAFETY: As in `pop`.
            let to_task = |item| unsafe { Task::from_item(item) };
            // A destructor that waits for its tasks could not unwind one that it stole meanwhile.
            (length > 0 && !must_unwind(self)).then(|| victim.deque.steal().map(to_task))?
        });
        self.counted.set(counted);
        stolen.or_else(|| (!team.injector.is_empty()).then(|| team.injector.steal().success())?)
    }

    fn enter(&self, state: State) {
        lock(&self.shared.account).enter(state, self.counted.take());
        if state == State::Asleep {
            self.address.0.tell(|listener| listener.core_released());
        }
    }
}
