// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Which workers hold a core. `tests/loom.rs` checks this protocol.
//!
//! A core is a token, and a worker runs only while it has one. A worker without one is either
//! *suspended*, with frames on its stack or tasks in its deque, or a *sleeper* with nothing to do.
//! A stack cannot move to another thread, so to mug a suspended worker is to hand it one's token.
//! A token that comes free goes to a suspended worker before it wakes a sleeper.
//!
//! Lock order: `CoreTokens::state`, then a `Parker`. Workers are woken after the first is dropped.

use crate::lock;
use crate::sync::{
    atomic::{AtomicU32, AtomicUsize, Ordering::*},
    full_fence, Condvar, Mutex, MutexGuard,
};
use crossbeam_utils::CachePadded;
use std::{collections::VecDeque, sync::PoisonError};

/// The team holds more cores than its quota.
pub(crate) const SURPLUS: u32 = 1;
/// The team could take another core, and has a worker for it.
pub(crate) const WANTS_WORKER: u32 = 2;
/// The team has a suspended worker.
pub(crate) const MUGGABLE: u32 = 4;
/// The team's job is cancelled.
pub(crate) const CANCELLED: u32 = 1 << 31;

/// What [`CoreTokens`] needs from the runtime.
pub(crate) trait TeamOps {
    /// The tasks that wait in the team's queues.
    fn queued(&self, team: usize) -> usize;
    /// Starts a thread that begins with [`CoreTokens::await_core`]. Returns whether that worked.
    fn spawn_worker(&self, id: WorkerId) -> bool;
}

/// Identifies a worker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct WorkerId {
    pub(crate) team: usize,
    pub(crate) index: usize,
}

/// Why a worker was woken.
#[derive(Clone, Copy, PartialEq)]
enum Wakeup {
    Search,
    Resume,
    Exit,
}

#[derive(Default)]
struct Parker {
    wakeup: Mutex<Option<Wakeup>>,
    woken: Condvar,
}

/// The part of a team that is read without the lock.
pub(crate) struct TeamShared {
    flags: CachePadded<AtomicU32>,
    /// The workers that look for a task, or have been woken to.
    searchers: CachePadded<AtomicUsize>,
    parkers: Box<[Parker]>,
}

impl TeamShared {
    #[inline]
    pub(crate) fn flags(&self) -> u32 {
        self.flags.load(Relaxed)
    }

    pub(crate) fn searchers(&self) -> usize {
        self.searchers.load(Relaxed)
    }
}

#[derive(Default)]
struct TeamState {
    quota: usize,
    running: usize,
    spawned: usize,
    suspended: VecDeque<usize>,
    sleepers: Vec<usize>,
    is_cancelled: bool,
}

struct State {
    teams: Vec<TeamState>,
    cores: usize,
    /// The sum of the teams' running workers.
    in_use: usize,
    is_closed: bool,
}

pub(crate) struct CoreTokens {
    state: Mutex<State>,
    teams: Box<[TeamShared]>,
}

/// Tells the worker that waits for a task that it is done.
#[derive(Default)]
pub(crate) struct DoneFlag(AtomicU32);

impl DoneFlag {
    const AWAITED: u32 = 1;
    const SET: u32 = 2;

    #[inline]
    pub(crate) fn is_set(&self) -> bool {
        self.0.load(Acquire) & Self::SET != 0
    }

    /// Notes that the owner is about to sleep, and returns whether the flag is set already.
    fn is_set_or_mark_awaited(&self) -> bool {
        self.0.compare_exchange(0, Self::AWAITED, AcqRel, Acquire) == Err(Self::SET)
    }

    /// Returns whether the owner needs [`CoreTokens::wake_waiter`]. It may free the flag at once.
    pub(crate) fn set(&self) -> bool {
        self.0.swap(Self::SET, AcqRel) == Self::AWAITED
    }
}

impl CoreTokens {
    pub(crate) fn new(teams: usize, workers: usize) -> Self {
        let shared = |_| TeamShared {
            flags: CachePadded::default(),
            searchers: CachePadded::default(),
            parkers: (0..workers).map(|_| Parker::default()).collect(),
        };
        let state = State {
            teams: (0..teams).map(|_| TeamState::default()).collect(),
            cores: 0,
            in_use: 0,
            is_closed: false,
        };
        Self {
            state: Mutex::new(state),
            teams: (0..teams).map(shared).collect(),
        }
    }

    pub(crate) fn team_shared(&self, team: usize) -> &TeamShared {
        &self.teams[team]
    }

    pub(crate) fn suspended(&self, team: usize) -> usize {
        lock(&self.state).teams[team].suspended.len()
    }

    /// How many workers of `team` hold a core.
    pub(crate) fn running(&self, team: usize) -> usize {
        lock(&self.state).teams[team].running
    }

    pub(crate) fn set_cancelled(&self, team: usize, is_cancelled: bool) {
        let mut state = lock(&self.state);
        state.teams[team].is_cancelled = is_cancelled;
        self.publish(&state);
    }

    /// Starts the first worker of `team`. The others are optional, and start when they are needed.
    pub(crate) fn init_team(&self, ops: &impl TeamOps, team: usize) -> bool {
        let workers = &mut lock(&self.state).teams[team];
        let index = self.spawn_worker(ops, team, workers);
        workers.sleepers.extend(index);
        index.is_some()
    }

    /// Sets how many cores there are, and each team's quota of them.
    pub(crate) fn allot(&self, ops: &impl TeamOps, cores: usize, quota: impl Fn(usize) -> usize) {
        let mut state = lock(&self.state);
        state.cores = cores;
        for (team, workers) in state.teams.iter_mut().enumerate() {
            workers.quota = quota(team);
        }
        self.dispatch(ops, state, 0);
    }

    /// Finds workers for the tasks that `team` has queued.
    pub(crate) fn notify_work(&self, ops: &impl TeamOps, team: usize) {
        self.dispatch(ops, lock(&self.state), team);
    }

    /// Gives up the core of a busy worker if its team has one too many, until it is mugged.
    pub(crate) fn suspend(&self, ops: &impl TeamOps, id: WorkerId, on_sleep: impl FnOnce()) {
        let mut state = lock(&self.state);
        let workers = &state.teams[id.team];
        if workers.running > workers.quota && !state.is_closed {
            state.release(id).suspended.push_back(id.index);
            self.dispatch(ops, state, id.team);
            on_sleep();
            self.sleep(id);
        }
    }

    pub(crate) fn begin_search(&self, team: usize) {
        self.teams[team].searchers.fetch_add(1, Relaxed);
    }

    /// Ends a search. Another task may have been left to this searcher, and then needs a new one.
    pub(crate) fn end_search(&self, ops: &impl TeamOps, team: usize) {
        let shared = &self.teams[team];
        let others = shared.searchers.fetch_sub(1, Relaxed) - 1;
        // Pairs with the fence in `dispatch`.
        full_fence();
        if shared.flags() & WANTS_WORKER != 0 && ops.queued(team) > others {
            self.notify_work(ops, team);
        }
    }

    /// Gives up the core of a searcher whose deque is empty, until there is a task or `awaited` is
    /// set. It is a searcher again afterwards, unless the result is false and it must exit.
    pub(crate) fn park(
        &self,
        ops: &impl TeamOps,
        id: WorkerId,
        awaited: Option<&DoneFlag>,
        on_sleep: impl FnOnce(),
    ) -> bool {
        let mut state = lock(&self.state);
        if state.is_closed || awaited.is_some_and(DoneFlag::is_set_or_mark_awaited) {
            return !state.is_closed;
        }
        self.teams[id.team].searchers.fetch_sub(1, Relaxed);
        state.release(id).sleepers.push(id.index);
        self.dispatch(ops, state, id.team);
        on_sleep();
        self.await_core(id)
    }

    /// Returns true once the worker has a core and is a searcher, or false if it must exit.
    pub(crate) fn await_core(&self, id: WorkerId) -> bool {
        let wakeup = self.sleep(id);
        if wakeup == Wakeup::Resume {
            self.begin_search(id.team);
        }
        wakeup != Wakeup::Exit
    }

    /// Resumes a worker that sleeps on a flag which has now been set.
    pub(crate) fn wake_waiter(&self, ops: &impl TeamOps, id: WorkerId) {
        let mut state = lock(&self.state);
        let workers = &mut state.teams[id.team];
        if let Some(place) = workers.sleepers.iter().position(|&index| index == id.index) {
            workers.sleepers.remove(place);
            workers.suspended.push_back(id.index);
            self.dispatch(ops, state, id.team);
        }
    }

    /// Makes every worker exit once it has nothing to do. No task may be queued or awaited.
    pub(crate) fn close(&self) {
        let mut state = lock(&self.state);
        state.is_closed = true;
        for (team, workers) in state.teams.iter_mut().enumerate() {
            let sleepers = workers.sleepers.drain(..);
            for index in sleepers.chain(workers.suspended.drain(..)) {
                self.wake(WorkerId { team, index }, Wakeup::Exit);
            }
        }
    }

    /// Hands out the free cores, to the team `first` before the others, and updates all flags.
    fn dispatch(&self, ops: &impl TeamOps, mut guard: MutexGuard<'_, State>, first: usize) {
        let (state, mut wakeups) = (&mut *guard, Vec::new());
        if state.is_closed {
            return;
        }
        // Publish first, so that whoever queues a task or ends a search from now on dispatches too.
        self.publish(state);
        full_fence();
        for team in (first..self.teams.len()).chain(0..first) {
            let workers = &mut state.teams[team];
            let mut queued = None;
            while workers.running < workers.quota && state.in_use < state.cores {
                let searchers = &self.teams[team].searchers;
                let (index, wakeup) = if let Some(index) = workers.suspended.pop_front() {
                    (index, Wakeup::Resume)
                } else if searchers.load(Relaxed) >= *queued.get_or_insert_with(|| ops.queued(team))
                {
                    break;
                } else if let Some(index) = workers
                    .sleepers
                    .pop()
                    .or_else(|| self.spawn_worker(ops, team, workers))
                {
                    searchers.fetch_add(1, Relaxed);
                    (index, Wakeup::Search)
                } else {
                    break;
                };
                workers.running += 1;
                state.in_use += 1;
                wakeups.push((WorkerId { team, index }, wakeup));
            }
        }
        self.publish(state);
        drop(guard);
        for (id, wakeup) in wakeups {
            self.wake(id, wakeup);
        }
    }

    fn publish(&self, state: &State) {
        for (workers, shared) in state.teams.iter().zip(&self.teams) {
            let has_room = workers.running < workers.quota && state.in_use < state.cores;
            let flags = (u32::from(workers.running > workers.quota) * SURPLUS)
                | (u32::from(has_room && workers.running < shared.parkers.len()) * WANTS_WORKER)
                | (u32::from(workers.is_cancelled) * CANCELLED)
                | (u32::from(!workers.suspended.is_empty()) * MUGGABLE);
            // Every task reads this cache line, so it is not dirtied without need.
            if shared.flags() != flags {
                shared.flags.store(flags, Relaxed);
            }
        }
    }

    fn spawn_worker(
        &self,
        ops: &impl TeamOps,
        team: usize,
        workers: &mut TeamState,
    ) -> Option<usize> {
        let index = workers.spawned;
        let has_room = index < self.teams[team].parkers.len();
        let is_spawned = has_room && ops.spawn_worker(WorkerId { team, index });
        workers.spawned += usize::from(is_spawned);
        is_spawned.then_some(index)
    }

    fn wake(&self, id: WorkerId, wakeup: Wakeup) {
        let parker = &self.teams[id.team].parkers[id.index];
        *lock(&parker.wakeup) = Some(wakeup);
        parker.woken.notify_one();
    }

    fn sleep(&self, id: WorkerId) -> Wakeup {
        let Parker { wakeup, woken } = &self.teams[id.team].parkers[id.index];
        let mut slot = lock(wakeup);
        loop {
            if let Some(wakeup) = slot.take() {
                return wakeup;
            }
            slot = woken.wait(slot).unwrap_or_else(PoisonError::into_inner);
        }
    }
}

impl State {
    fn release(&mut self, id: WorkerId) -> &mut TeamState {
        self.in_use -= 1;
        let workers = &mut self.teams[id.team];
        workers.running -= 1;
        workers
    }
}
