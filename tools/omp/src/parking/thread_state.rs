// SPDX-License-Identifier: GPL-2.0 OR MIT

//! One thread's state in the loops of its team.

use super::{
    history::MAX_SHORT_LOOP,
    stall::{self, StallDetector},
    Host, LoopKey, Semaphore, Team,
};
use std::{cell::Cell, time::Duration};

/// A loop whose chunks go to whichever thread asks.
#[derive(Clone, Copy, Default)]
pub(crate) struct Loop {
    pub(crate) key: LoopKey,
    /// A thread holds its turn from chunk to chunk, so it can wait only before its first.
    pub(crate) ordered: bool,
}

#[derive(Clone, Copy)]
enum State {
    /// In no loop that can adapt.
    Outside,
    /// In a loop, before its first chunk.
    Arriving,
    /// Holds a permit and stays to the end. It times the loop if there is a target.
    Leader { since: Option<Duration> },
    /// Holds a permit, and gives it up if the target falls.
    HasPermit,
    /// Has no permit, because the loop is expected to end before parking would pay.
    ShortLoop { until: Duration, chunks: u32 },
    /// Has no permit, and works because the others have stalled, until they answer this `ping`.
    StallRecovery { ping: u64 },
    /// Has no permit and needs none: the loop has run out, or an outer loop's permit covers it.
    Free,
}

/// A thread's state in a team.
pub(crate) struct ThreadState<'a, H: Host> {
    semaphore: &'a Semaphore<H>,
    team: &'a Team,
    /// The thread started this team while it held a permit, and must not count twice.
    covered: bool,
    number: Cell<u64>,
    current: Cell<Loop>,
    state: Cell<State>,
}

impl<'a, H: Host> ThreadState<'a, H> {
    pub(crate) fn new(semaphore: &'a Semaphore<H>, team: &'a Team, covered: bool) -> Self {
        Self {
            semaphore,
            team,
            covered,
            number: Cell::new(0),
            current: Cell::default(),
            state: Cell::new(State::Outside),
        }
    }

    /// Whether the thread is counted as running.
    pub(crate) fn is_counted(&self) -> bool {
        self.covered || self.holds_permit()
    }

    /// Whether the thread would park if the target fell.
    pub(crate) fn could_park(&self) -> bool {
        matches!(self.state.get(), State::HasPermit) && !self.current.get().ordered
    }

    fn holds_permit(&self) -> bool {
        matches!(self.state.get(), State::Leader { .. } | State::HasPermit)
    }

    /// Notes the team's next loop, or with `None` one that cannot adapt. This never sleeps.
    pub(crate) fn begin(&self, next: Option<Loop>) {
        self.finish();
        self.number.set(self.number.get() + 1);
        if let Some(next) = next {
            self.current.set(next);
            self.state.set(State::Arriving);
        }
    }

    /// Whether [`Self::await_turn`] has nothing to do. This is all that most chunks cost.
    #[inline]
    pub(crate) fn may_continue(&self) -> bool {
        match self.state.get() {
            State::Outside => true,
            State::Leader { .. } | State::Free => !self.team.is_pinged(),
            State::HasPermit => !self.team.is_pinged() && !self.semaphore.is_oversubscribed(),
            _ => false,
        }
    }

    /// Returns when the thread should ask for a chunk. It calls `on_park` before it sleeps.
    pub(crate) fn await_turn(&self, on_park: &dyn Fn()) {
        if self.is_counted() {
            self.team.answer_ping();
        }
        self.state.set(match self.state.get() {
            State::Arriving => self.arrive(on_park),
            _ if self.current.get().ordered => return,
            State::HasPermit if self.semaphore.try_release_surplus() => self.park(on_park),
            State::ShortLoop { until, chunks } => {
                self.continue_short_loop(until, chunks + 1, on_park)
            }
            State::StallRecovery { ping } if self.team.send_ping() != ping => self.park(on_park),
            _ => return,
        });
    }

    /// Leaves the loop, which has run out or was cancelled.
    pub(crate) fn finish(&self) {
        let held_permit = self.holds_permit();
        match self.state.replace(State::Outside) {
            State::Outside => return,
            State::Leader { since: Some(since) } => {
                let duration = self.semaphore.host.now().saturating_sub(since);
                let key = self.current.get().key;
                self.semaphore.history.record(key, duration);
            }
            _ => {}
        }
        // Mark the loop first, or a parked thread would take the permit only to find no work.
        self.team.set_drained(self.number.get());
        if held_permit {
            self.semaphore.release();
        }
        self.semaphore.wakeups.notify_all();
    }

    fn arrive(&self, on_park: &dyn Fn()) -> State {
        let (semaphore, number) = (self.semaphore, self.number.get());
        if self.covered {
            self.team.elect_leader(number);
            return State::Free;
        }
        if !self.team.has_leader(number) {
            // The permit comes first, so that whoever sees the leader also counts it.
            semaphore.force_acquire();
            if self.team.elect_leader(number) {
                let since = (semaphore.host.target() != u32::MAX).then(|| semaphore.host.now());
                return State::Leader { since };
            }
            if !semaphore.try_release_surplus() {
                return State::HasPermit;
            }
        }
        if let Some(state) = self.try_enter() {
            return state;
        }
        let Loop { key, ordered } = self.current.get();
        // A thread that joined an ordered loop could not park if the guess were wrong.
        if !ordered && semaphore.history.was_short(key) && !semaphore.is_capped() {
            let until = semaphore.host.now() + MAX_SHORT_LOOP;
            return State::ShortLoop { until, chunks: 0 };
        }
        self.park(on_park)
    }

    fn continue_short_loop(&self, until: Duration, chunks: u32, on_park: &dyn Fn()) -> State {
        // The clock may cost more than a chunk, so it is read ever more rarely.
        let is_due = chunks.is_power_of_two() || chunks % 64 == 0;
        if is_due && self.semaphore.host.now() >= until {
            return self.park(on_park);
        }
        State::ShortLoop { until, chunks }
    }

    fn try_enter(&self) -> Option<State> {
        if self.team.is_drained(self.number.get()) {
            return Some(State::Free);
        }
        self.semaphore.try_acquire().then_some(State::HasPermit)
    }

    #[cold]
    fn park(&self, on_park: &dyn Fn()) -> State {
        on_park();
        let Semaphore { host, wakeups, .. } = self.semaphore;
        let mut stall = StallDetector::new(host, self.team.send_ping());
        loop {
            let key = wakeups.prepare_wait();
            if let Some(state) = self.try_enter() {
                return state;
            }
            let ping = self.team.send_ping();
            if stall.is_stalled(host, ping) {
                return State::StallRecovery { ping };
            }
            wakeups.wait(key, stall::PERIOD);
            // Another `prepare_wait` would cost the next notifier a system call.
            if let Some(state) = self.try_enter() {
                return state;
            }
        }
    }
}

/// A cancelled region can end without ending its loop.
impl<H: Host> Drop for ThreadState<'_, H> {
    fn drop(&mut self) {
        self.finish();
    }
}
