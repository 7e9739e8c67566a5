// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Which region the calling thread is in.

use super::{Family, Member, Runtime};
use std::{cell::Cell, ptr};

thread_local! {
    static CURRENT: Cell<Context> = const { Cell::new(Context::OUTSIDE) };
}

#[derive(Clone, Copy)]
pub(crate) struct Context {
    runtime: Option<&'static Runtime>,
    member: *const Member<'static>,
}

impl Context {
    const OUTSIDE: Self = Self {
        runtime: None,
        member: ptr::null(),
    };

    #[inline]
    pub(crate) fn current() -> Self {
        CURRENT.get()
    }

    /// Makes the thread's calls go to `runtime` and `member`, and returns the context before.
    ///
    /// # Safety
    ///
    /// `member` must stay in place until the result has been restored, and contexts must be
    /// restored in the reverse order of their entry.
    pub(crate) unsafe fn enter(runtime: &'static Runtime, member: Option<&Member<'_>>) -> Self {
        CURRENT.replace(Self {
            runtime: Some(runtime),
            member: member.map_or(ptr::null(), |member| ptr::from_ref(member).cast()),
        })
    }

    pub(crate) fn restore(self) {
        CURRENT.set(self);
    }

    /// What there is of it for an entry point of `family`.
    #[inline]
    pub(super) fn within(self, family: &Family) -> Self {
        match self.runtime {
            Some(runtime) if ptr::eq(runtime.family, family) => self,
            _ => Self::OUTSIDE,
        }
    }

    #[inline]
    pub(super) fn runtime(&self) -> Option<&'static Runtime> {
        self.runtime
    }

    /// The thread's membership of the innermost team, if that team can park.
    #[inline]
    pub(super) fn member(&self) -> Option<&Member<'_>> {
        // SAFETY: A context is used only during a call from within its region, and `enter`
        // demands that the member stay in place for as long as that.
        unsafe { self.member.cast::<Member<'_>>().as_ref() }
    }
}
