// SPDX-License-Identifier: GPL-2.0 OR MIT

//! One thread of a team: it works, steals, mugs or sleeps.

use crate::{
    account::{State, Totals},
    lock,
    roster::{Flag, Seat, Signals, HUNGRY, MUGGABLE, SURPLUS},
    runtime::{Desk, Runtime},
    task::{catch, discard, Task},
    Preemption,
};
use crossbeam_deque::{self as deque, Steal};
use std::{
    cell::Cell,
    hint, ptr,
    sync::atomic::{fence, Ordering::SeqCst},
    thread,
};

/// How often a thief goes round all deques before it sleeps, and before it starts to yield.
const ROUNDS: u32 = 64;
const EAGER_ROUNDS: u32 = 24;

thread_local! {
    static CURRENT: Cell<*const ()> = const { Cell::new(ptr::null()) };
}

pub(crate) struct Worker<'a> {
    pub(crate) address: (&'a Runtime, Seat),
    deque: deque::Worker<Task>,
    signals: &'a Signals,
    /// The flags that a task boundary acts on.
    heeded: u32,
    desk: &'a Desk,
    /// Steal attempts that are not in the account yet.
    counted: Cell<Totals>,
}

impl<'a> Worker<'a> {
    /// The whole life of the thread.
    pub(crate) fn run(
        runtime: &'a Runtime,
        seat: Seat,
        desk: &'a Desk,
        deque: deque::Worker<Task>,
    ) {
        let worker = Self {
            address: (runtime, seat),
            deque,
            signals: runtime.roster.signals(seat.team),
            heeded: match runtime.settings.preemption {
                Preemption::TaskBoundary => HUNGRY | SURPLUS,
                Preemption::StealBoundary => HUNGRY,
            },
            desk,
            counted: Cell::default(),
        };
        CURRENT.set((&raw const worker).cast());
        if runtime.roster.await_core(seat) {
            while let Some(task) = worker.search(None) {
                task.run();
                worker.drain(None);
                runtime.roster.begin_search(seat.team);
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

    pub(crate) fn is_of(&self, runtime: &Runtime, team: usize) -> bool {
        ptr::eq(self.address.0, runtime) && self.address.1.team == team
    }

    #[inline]
    pub(crate) fn push(&self, task: Task) {
        let was_empty = self.deque.is_empty();
        self.deque.push(task);
        if was_empty {
            // A thief that goes to sleep now either sees the task, or is seen to be missing.
            fence(SeqCst);
        }
        self.boundary();
    }

    #[inline]
    pub(crate) fn pop(&self) -> Option<Task> {
        self.boundary();
        self.deque.pop()
    }

    #[inline]
    pub(crate) fn boundary(&self) {
        if self.signals.flags() & self.heeded != 0 {
            self.attend();
        }
    }

    #[cold]
    fn attend(&self) {
        let ((runtime, seat), flags) = (self.address, self.signals.flags() & self.heeded);
        if flags & SURPLUS != 0 {
            runtime
                .roster
                .suspend(runtime, seat, || self.enter(State::Asleep));
            self.enter(State::Working);
        } else if self.deque.len() > self.signals.searchers() {
            runtime.roster.offer(runtime, seat.team);
        }
    }

    /// Runs other tasks until `flag` is set.
    #[cold]
    pub(crate) fn wait_for(&self, flag: &Flag) {
        let (runtime, seat) = self.address;
        loop {
            self.drain(Some(flag));
            if flag.is_set() {
                return;
            }
            runtime.roster.begin_search(seat.team);
            if let Some(task) = self.search(Some(flag)) {
                task.run();
            }
        }
    }

    fn drain(&self, awaited: Option<&Flag>) {
        while !awaited.is_some_and(Flag::is_set) && !self.deque.is_empty() {
            if let Some(task) = self.pop() {
                task.run();
            }
        }
    }

    /// Ends the search that the caller has begun: with a task, or once `awaited` is set or the
    /// runtime is closed.
    fn search(&self, awaited: Option<&Flag>) -> Option<Task> {
        let (runtime, seat) = self.address;
        self.enter(State::Stealing);
        let mut round = 0;
        let found = loop {
            let flags = self.signals.flags();
            if awaited.is_some_and(Flag::is_set) {
                break None;
            } else if flags & (SURPLUS | MUGGABLE) != 0 || round == ROUNDS {
                if flags & (SURPLUS | MUGGABLE) == MUGGABLE {
                    self.enter(State::Mugging);
                }
                if !(runtime.roster).rest(runtime, seat, awaited, || self.enter(State::Asleep)) {
                    return None;
                }
                self.enter(State::Stealing);
                round = 0;
            } else if let Some(task) = self.steal() {
                break Some(task);
            } else {
                round += 1;
                match round < EAGER_ROUNDS {
                    true => (0..round).for_each(|_| hint::spin_loop()),
                    false => thread::yield_now(),
                }
            }
        };
        runtime.roster.end_search(runtime, seat.team);
        self.enter(State::Working);
        found
    }

    /// Tries each deque once, from a random one on, and then the inbox.
    fn steal(&self) -> Option<Task> {
        let (runtime, seat) = self.address;
        let team = &runtime.teams[seat.team];
        let (last, first) = team
            .desks()
            .split_at(fastrand::usize(..=team.desks().len()));
        let mut counted = self.counted.get();
        let stolen = first.iter().chain(last).find_map(|victim| {
            let length = victim.stealer.len();
            counted.attempts += 1;
            counted.seen += length as u64;
            (length > 0).then(|| victim.stealer.steal().success())?
        });
        self.counted.set(counted);
        stolen.or_else(|| match team.inbox.is_empty() {
            true => None,
            false => Steal::success(team.inbox.steal()),
        })
    }

    fn enter(&self, state: State) {
        lock(&self.desk.account).enter(state, self.counted.take());
    }
}
