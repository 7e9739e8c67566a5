// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Parallel regions. Wrapping their body gives a team shared state without knowing the library's.

use super::{dealer::Dealer, shape::Shape, Binding, Context, Member, Runtime};
use crate::{
    aid,
    ledger::{Lead, Site},
    parking::{Seat, Team},
    process::Process,
    shrinking::Sized,
    slot::OwnSlot,
    waiting::{Waiting, Watched},
};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// What the program asked for.
pub(crate) struct Request {
    /// That of the region's body.
    pub(crate) binding: Binding,
    /// The address of the region's body.
    pub(crate) code: usize,
    /// The team's size, if a clause names it.
    pub(crate) threads: Option<u32>,
    /// A loop that the body is in from the start.
    pub(crate) combined: Option<Shape>,
    /// The body runs sections, of which one may wait for another.
    pub(crate) has_sections: bool,
}

/// One run of a region.
pub(crate) struct Region {
    pub(crate) binding: Binding,
    code: usize,
    combined: Option<Shape>,
    process: Option<&'static Process>,
    is_bound: bool,
    team: Team,
    aid_team: aid::Team,
    /// The master is in an outer team, and whether it counts as running there.
    outer: Option<bool>,
    /// What the team added to the threads of the process.
    added_threads: AtomicU32,
    /// Only an outermost region has any of these.
    site: Option<&'static Site>,
    lead: Option<Lead>,
    sized: Option<Sized>,
    _watched: Option<Watched>,
}

impl Region {
    pub(crate) fn open(request: Request) -> Self {
        let runtime = request.binding.runtime;
        let process = Process::get().filter(|_| runtime.is_native);
        let mut region = Self {
            binding: request.binding,
            code: request.code,
            combined: request.combined,
            process,
            is_bound: process.is_some() && runtime.binds_threads(),
            team: Team::default(),
            aid_team: aid::Team::default(),
            outer: (Context::current().member()).map(|outer| outer.seat.is_counted()),
            added_threads: AtomicU32::new(0),
            site: None,
            lead: None,
            sized: None,
            _watched: None,
        };
        if let Some(process) = region.process {
            if region.outer.is_none() && runtime.level() == 0 {
                region.open_outermost(process, &request);
            }
        }
        region
    }

    pub(crate) fn runtime(&self) -> &'static Runtime {
        self.binding.runtime
    }

    fn open_outermost(&mut self, process: &'static Process, request: &Request) {
        OwnSlot::get(&process.gate.host).favour();
        if request.threads == Some(1) {
            return;
        }
        if let Some(spinning) = &self.runtime().spinning {
            let team_size = (request.threads).unwrap_or_else(|| self.runtime().max_threads());
            // SAFETY: The program is in a call of the library until the region is dropped.
            self._watched = unsafe { Waiting::open(process, spinning, team_size) };
        }
        let site = *self.site.insert(process.ledger.site(self.code));
        let is_exact = process.estimator.is_on(&process.gate.host);
        self.lead = process.ledger.lead(site, is_exact);
        let may_shrink = request.threads.is_none() && !request.has_sections && !self.is_bound;
        if let (Some(shrinker), true) = (&process.shrinker, may_shrink) {
            let parks = (self.combined).is_some_and(|shape| shape.can_adapt(self.runtime()));
            if parks {
                site.note_parking();
            }
            self.sized = shrinker.size(process, site, self.code, self.runtime());
        }
    }

    /// The size that the team should have, unless that is left to the library.
    pub(crate) fn size(&self) -> Option<u32> {
        self.sized.as_ref()?.threads
    }

    /// Has `start` run the region with a team of the given size, whose threads call [`Self::work`].
    pub(crate) fn run<T>(&self, start: impl Fn(Option<u32>) -> T) -> T {
        // libgomp calls its own `GOMP_parallel_end`, which must come back to the same copy.
        // SAFETY: There is no member, and the context is restored below.
        let outer = unsafe { Context::enter(self.binding, None) };
        let trial = (self.process.zip(self.lead.as_ref())).and_then(|(process, lead)| {
            (process.estimator).try_out(process, lead.site, &|| drop(start(Some(1))))
        });
        let result = start(self.size());
        drop(trial);
        outer.restore();
        result
    }

    /// Runs one thread's part of the region.
    #[inline]
    pub(crate) fn work(&self, body: impl FnOnce()) {
        let member = self.join();
        // SAFETY: `member` stays in place until the context is restored below.
        let outer = unsafe { Context::enter(self.binding, member.as_ref()) };
        body();
        outer.restore();
    }

    /// The calling thread's membership of the team, if that can park.
    pub(crate) fn join(&self) -> Option<Member<'_>> {
        let process = self.process?;
        let team_size = self.runtime().team_size();
        if team_size == 1 {
            return None;
        }
        let number = self.runtime().thread_number();
        process.roster.enter(process, number != 0);
        // A team that can shrink has been counted at its full size.
        if number == 0 && self.sized.is_none() {
            let added = team_size - u32::from(self.outer.is_some());
            self.added_threads.store(added, Relaxed);
            process.add_threads(added);
        }
        if let (0, Some(shrinker), Some(_)) = (number, &process.shrinker, self.site) {
            shrinker.note_team(team_size);
        }
        let covered = number == 0 && self.outer == Some(true);
        let member = Member {
            seat: Seat::new(&process.gate, &self.team, covered),
            dealer: (process.aid.as_ref())
                .map(|aid| Dealer::new(aid, &process.gate.host, &self.aid_team, team_size)),
            process,
            runtime: self.runtime(),
            code: self.code,
            site: self.site,
            number,
            team_size,
            level: self.runtime().level(),
            may_park: !self.is_bound,
        };
        // This must not wait yet: the body may have a barrier before it asks for a chunk.
        if let Some(shape) = &self.combined {
            member.begin(shape);
        }
        Some(member)
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        if let Some(process) = self.process {
            process.remove_threads(*self.added_threads.get_mut());
        }
    }
}
