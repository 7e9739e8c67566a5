// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Parallel regions. A wrapper around the body gives each team shared state of the preload's own.

use super::{dispatcher::ChunkDispatcher, loop_spec::LoopSpec, Binding, Context, Member, Runtime};
use crate::{
    aid,
    parking::{Team, ThreadState},
    process::Process,
    region_times::{LeadTimer, Site},
    shrinking::TeamSize,
    slot::OwnSlot,
    wait_policy::{WaitPolicy, WaitPolicyGuard},
};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// What a region is combined with.
#[derive(Clone, Copy)]
pub(crate) enum Construct {
    Plain,
    /// A loop that the body is in from the start, with no call to enter it.
    Loop(LoopSpec),
    /// Sections, of which one may wait for another.
    Sections,
}

/// One run of a region.
pub(crate) struct Region {
    pub(crate) binding: Binding,
    code: usize,
    construct: Construct,
    process: Option<&'static Process>,
    is_bound: bool,
    team: Team,
    aid_team: aid::Team,
    /// `Some` if the master is in an outer team, with whether it counts as running there.
    outer: Option<bool>,
    /// What the team added to the threads of the process.
    added_threads: AtomicU32,
    /// Only an outermost region has any of these.
    site: Option<&'static Site>,
    lead: Option<LeadTimer>,
    sizing: Option<TeamSize>,
    _wait_policy: Option<WaitPolicyGuard>,
}

impl Region {
    /// `code` is the address of the body, and `threads` the team's size if a clause names it.
    pub(crate) fn open(
        binding: Binding,
        code: usize,
        threads: Option<u32>,
        construct: Construct,
    ) -> Self {
        let runtime = binding.runtime;
        let process = Process::get();
        let process = if runtime.is_native { process } else { None };
        let outer = Context::current();
        let mut region = Self {
            binding,
            code,
            construct,
            process,
            is_bound: process.is_some() && runtime.binds_threads(),
            team: Team::default(),
            aid_team: aid::Team::default(),
            outer: outer.member().map(|member| member.state.is_counted()),
            added_threads: AtomicU32::new(0),
            site: None,
            lead: None,
            sizing: None,
            _wait_policy: None,
        };
        if let Some(process) = process {
            if region.outer.is_none() && runtime.level() == 0 {
                region.open_outermost(process, threads);
            }
        }
        region
    }

    pub(crate) fn runtime(&self) -> &'static Runtime {
        self.binding.runtime
    }

    fn open_outermost(&mut self, process: &'static Process, threads: Option<u32>) {
        OwnSlot::get(process.device()).request_big_core();
        if threads == Some(1) {
            return;
        }
        if let Some(spinning) = &self.runtime().spinning {
            let default_size = || self.runtime().max_threads();
            let team_size = threads.unwrap_or_else(default_size);
            // SAFETY: The program is in a call of the library until the region is dropped.
            self._wait_policy = unsafe { WaitPolicy::open(process, spinning, team_size) };
        }
        let site = *self.site.insert(process.region_times.site(self.code));
        let is_exact = process.estimator.is_on(process.device());
        self.lead = process.region_times.lead(site, is_exact);
        let has_sections = matches!(self.construct, Construct::Sections);
        let may_shrink = threads.is_none() && !has_sections && !self.is_bound;
        if let (Some(shrinker), true) = (&process.shrinker, may_shrink) {
            if matches!(self.construct, Construct::Loop(spec) if spec.can_adapt(self.runtime())) {
                site.parks.set();
            }
            self.sizing = shrinker.size(process, site, self.code, self.runtime());
        }
    }

    /// The size that the team should have, unless that is left to the library.
    pub(crate) fn size(&self) -> Option<u32> {
        self.sizing.as_ref()?.threads
    }

    /// Calls `start` to run the region with a team of the given size, which calls [`Self::work`].
    pub(crate) fn run<T>(&self, start: impl Fn(Option<u32>) -> T) -> T {
        // libgomp calls its own `GOMP_parallel_end`, which must come back to the same copy.
        // SAFETY: There is no member, and the context is restored below.
        let outer = unsafe { Context::enter(self.binding, None) };
        let timed = self.process.zip(self.lead.as_ref());
        let serially = || drop(start(Some(1)));
        let trial = timed.and_then(|(process, lead)| {
            process.estimator.begin_trial(process, lead.site, &serially)
        });
        let probed = timed.filter(|(process, lead)| process.estimator.progress.watches(lead.site));
        let result = match probed {
            Some((process, _)) => process
                .estimator
                .progress
                .time_run(process, || start(self.size())),
            None => start(self.size()),
        };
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
        process.registry.enter(process, number != 0);
        // A team that can shrink has been counted at its full size.
        if number == 0 && self.sizing.is_none() {
            let added = team_size - u32::from(self.outer.is_some());
            self.added_threads.store(added, Relaxed);
            process.add_threads(added);
        }
        if let (0, Some(shrinker), Some(_)) = (number, &process.shrinker, self.site) {
            shrinker.note_team(team_size);
        }
        let covered = number == 0 && self.outer == Some(true);
        let member = Member {
            state: ThreadState::new(&process.semaphore, &self.team, covered),
            dispatcher: ChunkDispatcher::new(process, &self.aid_team, team_size),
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
        if let Construct::Loop(spec) = &self.construct {
            member.begin(spec);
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
