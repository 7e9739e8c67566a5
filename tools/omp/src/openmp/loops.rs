// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A thread's calls about a work-sharing loop.

use super::{shape::Shape, Binding, Context, Family, Member, Origin, Reply, Runtime};
use crate::process::Process;
use std::cell::Cell;

thread_local! {
    /// The binding of the thread's last call from outside the code of its region.
    static RECENT: Cell<Option<Binding>> = const { Cell::new(None) };
}

/// A thread that has called an entry point of one family.
pub(crate) struct Caller {
    runtime: &'static Runtime,
    /// Nothing, if the thread's region is another library's, or went through the other family.
    /// libomp calls its own entry points from those that it has for GCC.
    context: Context,
}

impl Caller {
    #[inline]
    pub(crate) fn new(family: &'static Family, origin: Origin) -> Self {
        Self::bind(family, origin, || None)
    }

    /// The same within a loop. The call that began it has looked its code up, so that the recent
    /// binding cannot be that of an object which was at the same address before.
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
        let known = rebind(context.binding()).or_else(|| rebind(recent()));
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

    #[inline]
    pub(crate) fn runtime(&self) -> &'static Runtime {
        self.runtime
    }

    /// Enters a loop, and returns whether it is AID's. This never parks.
    #[inline]
    pub(crate) fn begin(&self, shape: &Shape) -> bool {
        let Some(member) = self.context.member() else {
            // The page tells `corralctl status` that there is a runtime, even with no team.
            Process::get();
            return false;
        };
        member.is_innermost() && member.begin(shape)
    }

    /// The chunk size of a dynamic loop in which threads may park.
    pub(crate) fn dynamic_chunk(&self, shape: &Shape) -> Option<u64> {
        let member = self.context.member().filter(|member| member.may_park);
        member.and(shape.dynamic_chunk(self.runtime))
    }

    /// Returns whether there is another chunk, from AID or else from `real`.
    #[inline]
    pub(crate) fn next(&self, reply: &impl Reply, real: impl FnOnce(&Runtime) -> bool) -> bool {
        self.ask(reply, |runtime, dealt| {
            dealt().unwrap_or_else(|| real(runtime))
        })
    }

    /// Has `take` get a chunk once it is the thread's turn. Its second argument gets AID's, if the
    /// loop is AID's.
    #[inline]
    pub(crate) fn ask(
        &self,
        reply: &impl Reply,
        take: impl FnOnce(&Runtime, &dyn Fn() -> Option<bool>) -> bool,
    ) -> bool {
        let Some(member) = self.context.member() else {
            return take(self.runtime, &|| None);
        };
        if !member.seat.may_go_on() {
            member.await_turn();
        }
        if member.process.is_rigid() && member.seat.could_park() {
            member.claim();
        }
        let more = take(self.runtime, &|| Some(member.dealer()?.deal(reply)));
        if !more {
            member.finish();
        } else if member.is_probed() {
            member.count(reply.extent());
        }
        more
    }

    /// Leaves a loop that has been cancelled.
    pub(crate) fn leave(&self) {
        self.context.member().map(Member::finish);
    }
}
