// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Which workers hold a core. `tests/loom.rs` checks this protocol.
//!
//! A core is a token, and a worker runs only while it has one. A worker without one is either
//! *suspended*, with frames on its stack or tasks in its deque, or a *sleeper* with nothing to do.
//! A stack cannot move to another thread, so to mug a suspended worker is to hand it one's token.
//! A token that comes free goes to a suspended worker before it wakes a sleeper.
//!
//! A team's *limit* is the cores that it may hold. That is its quota, unless it takes part in
//! lending: then the cores of its quota for which it has no task go to the other such teams, and
//! come back at their next boundary.
//!
//! Linux wakes a thread on the CPU where it last ran, unless it finds an idle one, and on a busy
//! machine it hardly looks. Two workers would then share a CPU for milliseconds, beside an idle one.
//! So of the workers that could be woken, one is chosen whose CPU has no other.
//!
//! Lock order: `CoreTokens::state`, then a `Parker`. Workers are woken after the first is dropped.

use crate::lock;
use crate::sync::{
    atomic::{AtomicU32, AtomicUsize, Ordering::*},
    full_fence, Condvar, Mutex, MutexGuard,
};
use crossbeam_utils::CachePadded;
use std::{collections::VecDeque, sync::PoisonError};

/// The team holds more cores than its limit.
pub(crate) const SURPLUS: u32 = 1;
/// The team could take another core, and has a worker for it.
pub(crate) const WANTS_WORKER: u32 = 2;
/// The team has a suspended worker.
pub(crate) const MUGGABLE: u32 = 4;
/// Another team has a task for a core that this one leaves idle.
pub(crate) const CONTENDED: u32 = 1 << 30;
/// The team's job is cancelled.
pub(crate) const CANCELLED: u32 = 1 << 31;

/// How many workers are considered for one core.
const MAX_CANDIDATES: usize = 64;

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
    /// Where the worker was when it last woke up or gave up its core. It is only a hint.
    cpu: std::sync::atomic::AtomicUsize,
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
    limit: usize,
    /// `Some` while it takes part in lending.
    lending: Option<Lending>,
    running: usize,
    spawned: usize,
    suspended: VecDeque<usize>,
    sleepers: Vec<usize>,
    is_cancelled: bool,
}

#[derive(Clone, Copy, Default)]
struct Lending {
    /// The cores for which the team has a worker or a task.
    demand: usize,
    /// Its limit would rise with its demand.
    can_grow: bool,
}

struct State {
    teams: Vec<TeamState>,
    /// The teams from this one on have no quota and no running worker, and need not be looked at.
    active: usize,
    /// The teams that take part in lending, with the first to borrow first.
    borrowers: Vec<usize>,
    /// One of them has more demand than its limit.
    is_contended: bool,
    cores: usize,
    /// The running workers of all teams.
    holders: Vec<WorkerId>,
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
            active: teams,
            borrowers: Vec::new(),
            is_contended: false,
            cores: 0,
            holders: Vec::new(),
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
        self.allot_and_lend(ops, cores, quota, &[]);
    }

    /// The same, and `borrowers` take part in lending, with the first to borrow first.
    pub(crate) fn allot_and_lend(
        &self,
        ops: &impl TeamOps,
        cores: usize,
        quota: impl Fn(usize) -> usize,
        borrowers: &[usize],
    ) {
        let mut state = lock(&self.state);
        state.cores = cores;
        borrowers.clone_into(&mut state.borrowers);
        for (team, workers) in state.teams.iter_mut().enumerate() {
            workers.quota = quota(team);
            (workers.limit, workers.lending) = (workers.quota, None);
        }
        let is_active = |workers: &TeamState| workers.quota + workers.running > 0;
        let last = state
            .teams
            .iter()
            .rposition(is_active)
            .max(borrowers.iter().copied().max());
        state.active = last.map_or(0, |last| last + 1);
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
        if workers.running > workers.limit && !state.is_closed {
            self.note_cpu(id);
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
        self.note_cpu(id);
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
        self.lend(ops, state);
        // Publish first, so that whoever queues a task or ends a search from now on dispatches too.
        self.publish(state);
        full_fence();
        for team in (first..state.active).chain(0..first.min(state.active)) {
            let workers = &mut state.teams[team];
            let mut queued = None;
            while workers.running < workers.limit && state.holders.len() < state.cores {
                let searchers = &self.teams[team].searchers;
                let (holders, parkers) = (&state.holders, &self.teams[team].parkers);
                let has_free_cpu = |&index: &usize| {
                    let cpu = parkers[index].cpu.load(Relaxed);
                    holders
                        .iter()
                        .all(|&holder| self.parker(holder).cpu.load(Relaxed) != cpu)
                };
                let resumed = take_suspended(&mut workers.suspended, has_free_cpu);
                let (index, wakeup) = if let Some(index) = resumed {
                    (index, Wakeup::Resume)
                } else if searchers.load(Relaxed) >= *queued.get_or_insert_with(|| ops.queued(team))
                {
                    break;
                } else if let Some(index) = take_sleeper(&mut workers.sleepers, has_free_cpu)
                    .or_else(|| self.spawn_worker(ops, team, workers))
                {
                    searchers.fetch_add(1, Relaxed);
                    (index, Wakeup::Search)
                } else {
                    break;
                };
                workers.running += 1;
                state.holders.push(WorkerId { team, index });
                wakeups.push((WorkerId { team, index }, wakeup));
            }
        }
        self.publish(state);
        drop(guard);
        for (id, wakeup) in wakeups {
            self.wake(id, wakeup);
        }
    }

    /// Sets the limits of the teams that take part in lending. A task that is queued meanwhile is
    /// noticed at its worker's next boundary, or by the next `allot`.
    fn lend(&self, ops: &impl TeamOps, state: &mut State) {
        state.is_contended = false;
        if state.borrowers.is_empty() {
            return;
        }
        for &team in &state.borrowers {
            let workers = &mut state.teams[team];
            let unclaimed = ops
                .queued(team)
                .saturating_sub(self.teams[team].searchers());
            let demand = workers.running + workers.suspended.len() + unclaimed;
            let demand = demand.min(self.teams[team].parkers.len());
            workers.limit = workers.quota.min(demand);
            workers.lending.get_or_insert_default().demand = demand;
        }
        let limits = state.teams[..state.active]
            .iter()
            .map(|workers| workers.limit);
        let mut idle = state.cores.saturating_sub(limits.sum());
        for &team in &state.borrowers {
            let workers = &mut state.teams[team];
            let lending = workers.lending.get_or_insert_default();
            let borrowed = (lending.demand - workers.limit).min(idle);
            workers.limit += borrowed;
            idle -= borrowed;
            lending.can_grow = workers.limit < workers.quota || idle > 0;
            state.is_contended |= workers.limit < lending.demand;
        }
    }

    fn publish(&self, state: &State) {
        for (workers, shared) in state.teams[..state.active].iter().zip(&self.teams) {
            let has_room = workers.running < workers.limit && state.holders.len() < state.cores;
            let has_room = has_room || workers.lending.is_some_and(|lending| lending.can_grow);
            let flags = (u32::from(workers.running > workers.limit) * SURPLUS)
                | (u32::from(state.is_contended && workers.lending.is_some()) * CONTENDED)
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

    fn parker(&self, id: WorkerId) -> &Parker {
        &self.teams[id.team].parkers[id.index]
    }

    fn note_cpu(&self, id: WorkerId) {
        // SAFETY: `sched_getcpu` has no requirements.
        let cpu = unsafe { libc::sched_getcpu() };
        self.parker(id).cpu.store(cpu as usize, Relaxed);
    }

    fn wake(&self, id: WorkerId, wakeup: Wakeup) {
        let parker = self.parker(id);
        *lock(&parker.wakeup) = Some(wakeup);
        parker.woken.notify_one();
    }

    fn sleep(&self, id: WorkerId) -> Wakeup {
        let Parker { wakeup, woken, .. } = self.parker(id);
        let mut slot = lock(wakeup);
        loop {
            if let Some(wakeup) = slot.take() {
                self.note_cpu(id);
                return wakeup;
            }
            slot = woken.wait(slot).unwrap_or_else(PoisonError::into_inner);
        }
    }
}

/// Takes the earliest suspended worker that is `preferred`, or else the earliest.
fn take_suspended(
    suspended: &mut VecDeque<usize>,
    preferred: impl Fn(&usize) -> bool,
) -> Option<usize> {
    let place = suspended.iter().take(MAX_CANDIDATES).position(preferred);
    suspended.remove(place.unwrap_or(0))
}

/// Takes the latest sleeper that is `preferred`, or else the latest.
fn take_sleeper(sleepers: &mut Vec<usize>, preferred: impl Fn(&usize) -> bool) -> Option<usize> {
    let last = sleepers.len().checked_sub(1)?;
    let age = sleepers
        .iter()
        .rev()
        .take(MAX_CANDIDATES)
        .position(preferred);
    Some(sleepers.remove(last - age.unwrap_or(0)))
}

impl State {
    fn release(&mut self, id: WorkerId) -> &mut TeamState {
        self.holders.retain(|&holder| holder != id);
        let workers = &mut self.teams[id.team];
        workers.running -= 1;
        workers
    }
}
