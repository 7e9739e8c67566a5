// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A thread of a team of more than one, in a process that has a page.

use super::{dispatcher::ChunkDispatcher, loop_spec::LoopSpec, runtime::Runtime};
use crate::{
    device::DeviceHandle,
    parking::{Loop, LoopKey, ThreadState},
    process::Process,
    region_times::Site,
};
use std::ffi::c_int;

pub(crate) struct Member<'a> {
    pub(super) state: ThreadState<'a, DeviceHandle>,
    /// `Some` if the user has asked for AID.
    pub(super) dispatcher: Option<ChunkDispatcher<'a>>,
    pub(super) process: &'static Process,
    pub(super) runtime: &'static Runtime,
    /// The address of the region's body.
    pub(super) code: usize,
    /// `Some` in an outermost region.
    pub(super) site: Option<&'static Site>,
    pub(super) number: u32,
    pub(super) team_size: u32,
    pub(super) level: c_int,
    /// False in a bound team, whose running threads could not move to the CPUs that it is given.
    pub(super) may_park: bool,
}

impl<'a> Member<'a> {
    /// False within a `target` region that runs on the host, whose loops are not the team's.
    pub(super) fn is_innermost(&self) -> bool {
        self.runtime.level() == self.level
    }

    /// Enters the team's next loop, and returns whether AID schedules it. This never parks.
    pub(super) fn begin(&self, spec: &LoopSpec) -> bool {
        let dispatcher = self.dispatcher.as_ref();
        let is_aid = dispatcher.is_some_and(|dispatcher| dispatcher.begin(spec, self.runtime));
        let can_adapt = self.may_park && (is_aid || spec.can_adapt(self.runtime));
        self.state.begin(can_adapt.then(|| Loop {
            key: LoopKey::new(self.code, spec.range),
            ordered: spec.ordered,
        }));
        // An ordered loop cannot shrink once under way, which is too little to be called malleable.
        if can_adapt && !spec.ordered {
            self.process.raise_claim(self.team_size);
            self.site.inspect(|site| site.parks.set());
        }
        is_aid
    }

    /// Whether its chunks should be counted.
    #[inline]
    pub(super) fn is_probed(&self) -> bool {
        let progress = &self.process.estimator.progress;
        self.site.is_some_and(|site| progress.watches(site))
    }

    #[inline(never)]
    pub(super) fn count(&self, extent: u64) {
        self.process.estimator.progress.add(self.number, extent);
    }

    /// The dispatcher, if AID schedules the caller's loop.
    #[inline]
    pub(super) fn dispatcher(&self) -> Option<&ChunkDispatcher<'a>> {
        let dispatcher = self.dispatcher.as_ref()?;
        (dispatcher.is_in_loop() && self.is_innermost()).then_some(dispatcher)
    }

    #[inline(never)]
    pub(super) fn await_turn(&self) {
        if self.is_innermost() {
            let on_park = || self.dispatcher().map_or((), ChunkDispatcher::park);
            self.state.await_turn(&on_park);
        }
    }

    #[inline(never)]
    pub(super) fn finish(&self) {
        if self.is_innermost() {
            self.dispatcher.iter().for_each(ChunkDispatcher::finish);
            self.state.finish();
        }
    }
}
