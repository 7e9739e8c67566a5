// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A thread's calls about a work-sharing loop.

use super::{loop_spec::LoopSpec, Binding, Context, Family, Member, Origin, Reply, Runtime};
use crate::process::Process;
use std::cell::Cell;

/// The kind of a cancellation that ends a loop, in both libraries.
const CANCEL_LOOP: i32 = 2;

thread_local! {
    /// The binding of the thread's last call from outside the code of its region.
    static RECENT: Cell<Option<Binding>> = const { Cell::new(None) };
}

/// A thread that has called an entry point of one family.
pub(crate) struct Caller {
    pub(crate) runtime: &'static Runtime,
    /// Empty if the thread's region is another library's, or went through the other family. libomp
    /// calls its own entry points from those that it has for GCC.
    context: Context,
}

impl Caller {
    #[inline]
    pub(crate) fn new(family: &'static Family, origin: Origin) -> Self {
        Self::bind(family, origin, || None)
    }

    /// As [`Self::new`], within a loop. The call that began the loop has refreshed `RECENT`, which
    /// therefore cannot belong to an unloaded object that had the same address.
    #[inline]
    pub(crate) fn in_loop(family: &'static Family, origin: Origin) -> Self {
        Self::bind(family, origin, || RECENT.get())
    }

    #[inline]
    fn bind(
        family: &'static Family,
        origin: Origin,
        recent: impl FnOnce() -> Option<Binding>,
    ) -> Self {
        let context = Context::current();
        let rebind = |binding: Option<Binding>| binding?.rebind(family, origin);
        let known = rebind(context.binding).or_else(|| rebind(recent()));
        let Binding { runtime, .. } = known.unwrap_or_else(|| {
            let binding = family.bind(origin);
            RECENT.set(Some(binding));
            binding
        });
        Self {
            runtime,
            context: context.within(runtime),
        }
    }

    /// Enters a loop, and returns whether AID schedules it. This never parks.
    #[inline]
    pub(crate) fn begin(&self, spec: &LoopSpec) -> bool {
        let Some(member) = self.context.member() else {
            // The page tells `corralctl status` that there is a runtime, even with no team.
            Process::get();
            return false;
        };
        member.is_innermost() && member.begin(spec)
    }

    /// The chunk size of a dynamic loop in which threads may park.
    pub(crate) fn dynamic_chunk(&self, spec: &LoopSpec) -> Option<u64> {
        let member = self.context.member().filter(|member| member.may_park);
        member.and(spec.dynamic_chunk(self.runtime))
    }

    /// Returns whether there is another chunk, from AID or else from `real`.
    #[inline]
    pub(crate) fn next(&self, reply: &impl Reply, real: impl FnOnce(&Runtime) -> bool) -> bool {
        self.ask(reply, |runtime, from_aid| {
            from_aid().unwrap_or_else(|| real(runtime))
        })
    }

    /// Calls `take` for a chunk once the thread may run. The second argument of `take` hands out
    /// AID's chunk, or returns `None` if AID does not schedule the loop.
    #[inline]
    pub(crate) fn ask(
        &self,
        reply: &impl Reply,
        take: impl FnOnce(&Runtime, &dyn Fn() -> Option<bool>) -> bool,
    ) -> bool {
        let Some(member) = self.context.member() else {
            return take(self.runtime, &|| None);
        };
        if !member.state.may_continue() {
            member.await_turn();
        }
        if member.process.is_rigid() && member.state.could_park() {
            member.process.raise_claim(member.team_size);
        }
        let more = take(self.runtime, &|| {
            Some(member.dispatcher()?.next_chunk(reply))
        });
        if !more {
            member.finish();
        } else if member.is_probed() {
            member.count(reply.extent());
        }
        more
    }

    /// Leaves the loop if it has been cancelled, since the thread will never see it run out.
    pub(crate) fn after_cancel(&self, kind: i32, is_cancelled: bool) {
        if is_cancelled && kind == CANCEL_LOOP {
            self.context.member().map(Member::finish);
        }
    }
}
