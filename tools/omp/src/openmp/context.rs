// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Which region the calling thread is in.

use super::{Binding, Member, Runtime};
use std::{cell::Cell, ptr};

thread_local! {
    static CURRENT: Cell<Context> = const { Cell::new(Context::OUTSIDE) };
}

#[derive(Clone, Copy)]
pub(crate) struct Context {
    /// The binding of the region's code, which cannot be unloaded while it runs.
    pub(crate) binding: Option<Binding>,
    member: *const Member<'static>,
}

impl Context {
    const OUTSIDE: Self = Self {
        binding: None,
        member: ptr::null(),
    };

    #[inline]
    pub(crate) fn current() -> Self {
        CURRENT.get()
    }

    /// Puts the thread in a region, and returns the context before.
    ///
    /// # Safety
    ///
    /// `member` must stay in place until the result has been restored, and contexts must be
    /// restored in the reverse order of their entry.
    pub(crate) unsafe fn enter(binding: Binding, member: Option<&Member<'_>>) -> Self {
        CURRENT.replace(Self {
            binding: Some(binding),
            member: member.map_or(ptr::null(), |member| ptr::from_ref(member).cast()),
        })
    }

    pub(crate) fn restore(self) {
        CURRENT.set(self);
    }

    /// The context for a call to `runtime`: none, if the region is another library's.
    #[inline]
    pub(super) fn within(self, runtime: &Runtime) -> Self {
        match self.binding {
            Some(binding) if ptr::eq(binding.runtime, runtime) => self,
            _ => Self::OUTSIDE,
        }
    }

    /// The thread's membership of the innermost team, if that team can park.
    #[inline]
    pub(super) fn member(&self) -> Option<&Member<'_>> {
        // SAFETY: A context is used only during a call from within its region, and `enter`
        // demands that the member stay in place for as long as that.
        unsafe { self.member.cast::<Member<'_>>().as_ref() }
    }
}
