// SPDX-License-Identifier: GPL-2.0

//! Evidence of an RCU read-side critical section, of whatever kind.

use core::marker::PhantomData;
use kernel::sync::rcu;

/// No grace period that begins now ends during `'a`.
///
/// Code that cannot be preempted is a reader already, so the scheduler's hooks need no guard.
#[derive(Clone, Copy)]
pub struct RcuReadToken<'a>(PhantomData<&'a rcu::Guard>);

impl RcuReadToken<'_> {
    /// # Safety
    ///
    /// Preemption or interrupts must be off, and RCU be watching, for the reader's lifetime.
    #[inline]
    pub(crate) unsafe fn unpreempted() -> Self {
        Self(PhantomData)
    }
}

impl<'a> From<&'a rcu::Guard> for RcuReadToken<'a> {
    #[inline]
    fn from(_: &'a rcu::Guard) -> Self {
        Self(PhantomData)
    }
}
