// SPDX-License-Identifier: GPL-2.0 OR MIT

//! One thread's way through the loops of its team.

use super::{
    history::SHORT,
    stall::{self, Stall},
    Gate, Host, Site, Team,
};
use std::{cell::Cell, time::Duration};

/// A loop whose chunks go to whichever thread asks.
#[derive(Clone, Copy, Default)]
pub(crate) struct Loop {
    pub(crate) site: Site,
    /// A thread holds its turn from chunk to chunk, so it can wait only before its first.
    pub(crate) ordered: bool,
}

#[derive(Clone, Copy)]
enum Role {
    /// In no loop that can adapt.
    Outside,
    /// In a loop, before its first chunk.
    Arriving,
    /// Holds a permit and stays to the end. It times the loop if there is a target.
    Keeper { since: Option<Duration> },
    /// Holds a permit, and gives it up if the target falls.
    Holder,
    /// Has no permit, because the loop is expected to end before parking would pay.
    Hurried { until: Duration, chunks: u32 },
    /// Has no permit, and works while the team's pulse stays at this value.
    StandIn { pulse: u64 },
    /// Has no permit and needs none: the loop has run out, or an outer loop's permit covers it.
    Free,
}

/// A thread's place in a team.
pub(crate) struct Seat<'a, H: Host> {
    gate: &'a Gate<H>,
    team: &'a Team,
    /// The thread started this team while it held a permit, and must not count twice.
    covered: bool,
    number: Cell<u64>,
    current: Cell<Loop>,
    role: Cell<Role>,
}

impl<'a, H: Host> Seat<'a, H> {
    pub(crate) fn new(gate: &'a Gate<H>, team: &'a Team, covered: bool) -> Self {
        Self {
            gate,
            team,
            covered,
            number: Cell::new(0),
            current: Cell::default(),
            role: Cell::new(Role::Outside),
        }
    }

    /// Whether the thread is counted as running.
    pub(crate) fn is_counted(&self) -> bool {
        self.covered || self.holds_permit()
    }

    /// Whether the thread would park if the target fell.
    pub(crate) fn could_park(&self) -> bool {
        matches!(self.role.get(), Role::Holder) && !self.current.get().ordered
    }

    fn holds_permit(&self) -> bool {
        matches!(self.role.get(), Role::Keeper { .. } | Role::Holder)
    }

    /// Notes the team's next loop, or with `None` one that cannot adapt. This never sleeps.
    pub(crate) fn begin(&self, next: Option<Loop>) {
        self.finish();
        self.number.set(self.number.get() + 1);
        if let Some(next) = next {
            self.current.set(next);
            self.role.set(Role::Arriving);
        }
    }

    /// Whether [`Self::await_turn`] has nothing to do. This is all that most chunks cost.
    #[inline]
    pub(crate) fn may_go_on(&self) -> bool {
        match self.role.get() {
            Role::Outside => true,
            Role::Keeper { .. } | Role::Free => !self.team.is_asked(),
            Role::Holder => !self.team.is_asked() && !self.gate.is_crowded(),
            _ => false,
        }
    }

    /// Returns when the thread should ask for a chunk. It calls `on_park` before it sleeps.
    pub(crate) fn await_turn(&self, on_park: &dyn Fn()) {
        if self.is_counted() {
            self.team.answer();
        }
        self.role.set(match self.role.get() {
            Role::Arriving => self.arrive(on_park),
            _ if self.current.get().ordered => return,
            Role::Holder if self.gate.try_shed() => self.park(on_park),
            Role::Hurried { until, chunks } => self.hurry(until, chunks + 1, on_park),
            Role::StandIn { pulse } if self.team.ask() != pulse => self.park(on_park),
            _ => return,
        });
    }

    /// Leaves the loop, which has run out or was cancelled.
    pub(crate) fn finish(&self) {
        let held_permit = self.holds_permit();
        match self.role.replace(Role::Outside) {
            Role::Outside => return,
            Role::Keeper { since: Some(since) } => {
                let duration = self.gate.host.now().saturating_sub(since);
                self.gate.history.record(self.current.get().site, duration);
            }
            _ => {}
        }
        // First, or a parked thread would take the permit only to find nothing left.
        self.team.set_drained(self.number.get());
        if held_permit {
            self.gate.release();
        }
        self.gate.bell.ring();
    }

    fn arrive(&self, on_park: &dyn Fn()) -> Role {
        let (gate, number) = (self.gate, self.number.get());
        if self.covered {
            self.team.elect_keeper(number);
            return Role::Free;
        }
        if !self.team.has_keeper(number) {
            // The permit comes first, so that whoever sees the keeper also counts it.
            gate.take();
            if self.team.elect_keeper(number) {
                let since = (gate.host.target() != u32::MAX).then(|| gate.host.now());
                return Role::Keeper { since };
            }
            if !gate.try_shed() {
                return Role::Holder;
            }
        }
        if let Some(role) = self.try_enter() {
            return role;
        }
        let Loop { site, ordered } = self.current.get();
        // A thread that joined an ordered loop could not park if the guess were wrong.
        if !ordered && gate.history.was_short(site) && !gate.is_capped() {
            let until = gate.host.now() + SHORT;
            return Role::Hurried { until, chunks: 0 };
        }
        self.park(on_park)
    }

    fn hurry(&self, until: Duration, chunks: u32, on_park: &dyn Fn()) -> Role {
        // The clock may cost more than a chunk, so it is read ever more rarely.
        let look = chunks.is_power_of_two() || chunks % 64 == 0;
        if look && self.gate.host.now() >= until {
            return self.park(on_park);
        }
        Role::Hurried { until, chunks }
    }

    fn try_enter(&self) -> Option<Role> {
        if self.team.is_drained(self.number.get()) {
            return Some(Role::Free);
        }
        self.gate.try_take().then_some(Role::Holder)
    }

    #[cold]
    fn park(&self, on_park: &dyn Fn()) -> Role {
        on_park();
        let Gate { host, bell, .. } = self.gate;
        let mut stall = Stall::new(host, self.team.ask());
        loop {
            let ticket = bell.listen();
            if let Some(role) = self.try_enter() {
                return role;
            }
            let pulse = self.team.ask();
            if stall.has_set_in(host, pulse) {
                return Role::StandIn { pulse };
            }
            bell.sleep(ticket, stall::PERIOD);
            // Listening again would cost the next thread that rings a system call.
            if let Some(role) = self.try_enter() {
                return role;
            }
        }
    }
}

/// A cancelled region can end without ending its loop.
impl<H: Host> Drop for Seat<'_, H> {
    fn drop(&mut self) {
        self.finish();
    }
}
