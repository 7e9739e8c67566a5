// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Which workers hold a core. `tests/loom.rs` checks this protocol.
//!
//! A core is a token, and a worker runs only while it has one. A worker without one is either
//! *suspended*, with frames on its stack or tasks in its deque, or a *sleeper* with nothing to do.
//! A stack cannot move to another thread, so to mug a suspended worker is to hand it one's token.
//! A token that comes free goes to a suspended worker before it wakes a sleeper.
//!
//! Locks: the roster's, then a bed's. Workers are woken after the first is dropped.

use crate::lock;
use crate::sync::{
    atomic::{fence, AtomicU32, AtomicUsize, Ordering::*},
    Condvar, Mutex, MutexGuard,
};
use crossbeam_utils::CachePadded;
use std::{collections::VecDeque, sync::PoisonError};

/// The team holds more cores than its quota.
pub(crate) const SURPLUS: u32 = 1;
/// It could take another core, and has a worker for that.
pub(crate) const HUNGRY: u32 = 2;
/// It has a suspended worker.
pub(crate) const MUGGABLE: u32 = 4;

/// What the roster needs to know of the teams.
pub(crate) trait Work {
    /// The tasks that wait in the team's queues.
    fn queued(&self, team: usize) -> usize;
    /// Starts a thread that begins with [`Roster::await_core`]. Says whether that worked.
    fn hire(&self, seat: Seat) -> bool;
}

/// Names a worker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Seat {
    pub(crate) team: usize,
    pub(crate) index: usize,
}

/// Why a worker was woken.
#[derive(Clone, Copy, PartialEq)]
enum Call {
    Search,
    Resume,
    Leave,
}

#[derive(Default)]
struct Bed {
    call: Mutex<Option<Call>>,
    called: Condvar,
}

/// The part of a team that is read without the lock.
pub(crate) struct Signals {
    flags: CachePadded<AtomicU32>,
    /// The workers that look for a task, or have been woken to.
    searchers: CachePadded<AtomicUsize>,
    beds: Box<[Bed]>,
}

impl Signals {
    #[inline]
    pub(crate) fn flags(&self) -> u32 {
        self.flags.load(Relaxed)
    }

    pub(crate) fn searchers(&self) -> usize {
        self.searchers.load(Relaxed)
    }
}

#[derive(Default)]
struct Crew {
    quota: usize,
    running: usize,
    hired: usize,
    suspended: VecDeque<usize>,
    sleepers: Vec<usize>,
}

struct State {
    crews: Vec<Crew>,
    cores: usize,
    /// The sum of the crews' running workers.
    taken: usize,
    is_closed: bool,
}

pub(crate) struct Roster {
    state: Mutex<State>,
    teams: Box<[Signals]>,
}

/// Tells the worker that waits for a task that it is done.
#[derive(Default)]
pub(crate) struct Flag(AtomicU32);

impl Flag {
    const AWAITED: u32 = 1;
    const SET: u32 = 2;

    #[inline]
    pub(crate) fn is_set(&self) -> bool {
        self.0.load(Acquire) & Self::SET != 0
    }

    /// Says whether the caller must [`Roster::rouse`] the owner, who may free the flag at once.
    pub(crate) fn set(&self) -> bool {
        self.0.swap(Self::SET, AcqRel) == Self::AWAITED
    }
}

impl Roster {
    pub(crate) fn new(teams: usize, workers: usize) -> Self {
        let signals = |_| Signals {
            flags: CachePadded::default(),
            searchers: CachePadded::default(),
            beds: (0..workers).map(|_| Bed::default()).collect(),
        };
        let state = State {
            crews: (0..teams).map(|_| Crew::default()).collect(),
            cores: 0,
            taken: 0,
            is_closed: false,
        };
        Self {
            state: Mutex::new(state),
            teams: (0..teams).map(signals).collect(),
        }
    }

    pub(crate) fn signals(&self, team: usize) -> &Signals {
        &self.teams[team]
    }

    pub(crate) fn suspended(&self, team: usize) -> usize {
        lock(&self.state).crews[team].suspended.len()
    }

    /// Gives `team` its first worker. It can do without the others, which are hired when needed.
    pub(crate) fn found(&self, work: &impl Work, team: usize) -> bool {
        let crew = &mut lock(&self.state).crews[team];
        let index = self.hire(work, team, crew);
        crew.sleepers.extend(index);
        index.is_some()
    }

    /// Sets how many cores there are, and each team's quota of them.
    pub(crate) fn allot(&self, work: &impl Work, cores: usize, quota: impl Fn(usize) -> usize) {
        let mut state = lock(&self.state);
        state.cores = cores;
        for (team, crew) in state.crews.iter_mut().enumerate() {
            crew.quota = quota(team);
        }
        self.dispatch(work, state, 0);
    }

    /// Finds workers for the tasks that `team` has queued.
    pub(crate) fn offer(&self, work: &impl Work, team: usize) {
        self.dispatch(work, lock(&self.state), team);
    }

    /// Gives up the core of a busy worker if its team has one too many, until it is mugged.
    pub(crate) fn suspend(&self, work: &impl Work, seat: Seat, on_sleep: impl FnOnce()) {
        let mut state = lock(&self.state);
        let crew = &state.crews[seat.team];
        if crew.running > crew.quota && !state.is_closed {
            state.release(seat).suspended.push_back(seat.index);
            self.dispatch(work, state, seat.team);
            on_sleep();
            self.sleep(seat);
        }
    }

    pub(crate) fn begin_search(&self, team: usize) {
        self.teams[team].searchers.fetch_add(1, Relaxed);
    }

    /// A task may have been left for this searcher, who has found another.
    pub(crate) fn end_search(&self, work: &impl Work, team: usize) {
        let signals = &self.teams[team];
        let others = signals.searchers.fetch_sub(1, Relaxed) - 1;
        // Pairs with the fence in `dispatch`.
        fence(SeqCst);
        if signals.flags() & HUNGRY != 0 && work.queued(team) > others {
            self.offer(work, team);
        }
    }

    /// Gives up the core of a searcher whose deque is empty, until there is a task or `awaited`
    /// is set. It is a searcher again afterwards, unless this says that it must leave.
    pub(crate) fn rest(
        &self,
        work: &impl Work,
        seat: Seat,
        awaited: Option<&Flag>,
        on_sleep: impl FnOnce(),
    ) -> bool {
        let mut state = lock(&self.state);
        let was_set = |flag: &Flag| flag.0.compare_exchange(0, Flag::AWAITED, AcqRel, Acquire);
        if state.is_closed || awaited.map(was_set) == Some(Err(Flag::SET)) {
            return !state.is_closed;
        }
        self.teams[seat.team].searchers.fetch_sub(1, Relaxed);
        state.release(seat).sleepers.push(seat.index);
        self.dispatch(work, state, seat.team);
        on_sleep();
        self.await_core(seat)
    }

    /// Returns true once the worker has a core and is a searcher, or false if it must leave.
    pub(crate) fn await_core(&self, seat: Seat) -> bool {
        let call = self.sleep(seat);
        if call == Call::Resume {
            self.begin_search(seat.team);
        }
        call != Call::Leave
    }

    /// What the worker waited for is done, so it has a frame to go on with.
    pub(crate) fn rouse(&self, work: &impl Work, seat: Seat) {
        let mut state = lock(&self.state);
        let crew = &mut state.crews[seat.team];
        if let Some(place) = crew.sleepers.iter().position(|&it| it == seat.index) {
            crew.sleepers.remove(place);
            crew.suspended.push_back(seat.index);
            self.dispatch(work, state, seat.team);
        }
    }

    /// Has every worker leave once it has nothing to do. No task may be queued or awaited.
    pub(crate) fn close(&self) {
        let mut state = lock(&self.state);
        state.is_closed = true;
        for (team, crew) in state.crews.iter_mut().enumerate() {
            for index in crew.sleepers.drain(..).chain(crew.suspended.drain(..)) {
                self.wake(Seat { team, index }, Call::Leave);
            }
        }
    }

    /// Hands out the free cores, to the team `first` before the others, and updates all flags.
    fn dispatch(&self, work: &impl Work, mut guard: MutexGuard<'_, State>, first: usize) {
        let (state, mut calls) = (&mut *guard, Vec::new());
        if state.is_closed {
            return;
        }
        // Published first: whoever queues a task or ends a search from now on comes back here.
        self.publish(state);
        fence(SeqCst);
        for team in (first..self.teams.len()).chain(0..first) {
            let crew = &mut state.crews[team];
            let mut queued = None;
            while crew.running < crew.quota && state.taken < state.cores {
                let searchers = &self.teams[team].searchers;
                let (index, call) = if let Some(index) = crew.suspended.pop_front() {
                    (index, Call::Resume)
                } else if searchers.load(Relaxed)
                    >= *queued.get_or_insert_with(|| work.queued(team))
                {
                    break;
                } else if let Some(index) =
                    crew.sleepers.pop().or_else(|| self.hire(work, team, crew))
                {
                    searchers.fetch_add(1, Relaxed);
                    (index, Call::Search)
                } else {
                    break;
                };
                crew.running += 1;
                state.taken += 1;
                calls.push((Seat { team, index }, call));
            }
        }
        self.publish(state);
        drop(guard);
        calls
            .into_iter()
            .for_each(|(seat, call)| self.wake(seat, call));
    }

    fn publish(&self, state: &State) {
        for (crew, signals) in state.crews.iter().zip(&self.teams) {
            let has_room = crew.running < crew.quota && state.taken < state.cores;
            let flags = (u32::from(crew.running > crew.quota) * SURPLUS)
                | (u32::from(has_room && crew.running < signals.beds.len()) * HUNGRY)
                | (u32::from(!crew.suspended.is_empty()) * MUGGABLE);
            // Every task reads this line, so it is not dirtied without need.
            if signals.flags() != flags {
                signals.flags.store(flags, Relaxed);
            }
        }
    }

    fn hire(&self, work: &impl Work, team: usize, crew: &mut Crew) -> Option<usize> {
        let index = crew.hired;
        let is_hired = index < self.teams[team].beds.len() && work.hire(Seat { team, index });
        crew.hired += usize::from(is_hired);
        is_hired.then_some(index)
    }

    fn wake(&self, seat: Seat, call: Call) {
        let bed = &self.teams[seat.team].beds[seat.index];
        *lock(&bed.call) = Some(call);
        bed.called.notify_one();
    }

    fn sleep(&self, seat: Seat) -> Call {
        let bed = &self.teams[seat.team].beds[seat.index];
        let mut slot = lock(&bed.call);
        loop {
            match slot.take() {
                Some(call) => return call,
                None => {
                    slot = bed
                        .called
                        .wait(slot)
                        .unwrap_or_else(PoisonError::into_inner)
                }
            }
        }
    }
}

impl State {
    fn release(&mut self, seat: Seat) -> &mut Crew {
        self.taken -= 1;
        let crew = &mut self.crews[seat.team];
        crew.running -= 1;
        crew
    }
}
